"""`compare` and `average_fits` on lifelines' results."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import akaike

lifelines = pytest.importorskip("lifelines")


@pytest.fixture
def veteran(dataset):
    return dataset("veteran")


def cox(data, formula="karno + age", penalizer=0.0, **options):
    return lifelines.CoxPHFitter(penalizer=penalizer).fit(data, "time", "status", formula=formula, **options)


@pytest.mark.parametrize("strata", [None, "trt"])
def test_cox_subsets_match_the_built_in_model(veteran, strata):
    def fitter(formula, data):
        if (terms := formula.partition("~ ")[2]) == "1":  # lifelines has no formula for the null model.
            return cox(data.filter(["time", "status", strata]), None, strata=strata)
        return cox(data, terms, strata=strata)

    formula = "Surv(time, status) ~ karno + age + celltype"
    fit = pickle.loads(pickle.dumps(akaike.average_fits(fitter, formula, veteran, criterion="aicc")))
    expected = akaike.average(
        formula + " + strata(trt)" * bool(strata), veteran, family="cox", criterion="aicc"
    )
    assert fit.nobs == expected.nobs
    assert_allclose(fit.importance, expected.importance, atol=1e-5)
    assert_allclose(fit.params[expected.params.index], expected.params, atol=1e-4)
    assert_allclose(fit.conf_int().loc[expected.params.index], expected.conf_int(), atol=1e-4)
    assert_allclose(fit.predict(veteran[:5]), expected.predict(veteran[:5]), rtol=1e-4)


def test_cox_fits_of_two_libraries_agree(veteran):
    def phreg(ties):
        return sm.PHReg.from_formula("time ~ karno + age", veteran, status="status", ties=ties).fit()

    assert_allclose(
        akaike.compare({"a": cox(veteran), "b": phreg("efron")}).table()["weight"], 0.5, atol=1e-5
    )
    with pytest.raises(akaike.AkaikeError, match="Breslow"):
        akaike.compare([cox(veteran), phreg("breslow")])


def test_time_varying_cox(dataset):
    def fitter(formula, data):
        return lifelines.CoxTimeVaryingFitter().fit(data, "event", "start", "stop", formula=formula[1:])

    heart, terms = dataset("heart"), "~ age + year + surgery"
    fit = akaike.average_fits(fitter, terms, heart, keep="age")
    expected = akaike.average(f"Surv(start, stop, event) {terms}", heart, family="cox", keep="age")
    assert_allclose(fit.params, expected.params, atol=1e-4)
    assert_allclose(fit.bse, expected.bse, atol=1e-4)


def test_parametric_fits_are_densities_of_the_times(veteran):
    time, event = veteran["time"], veteran["status"] == 1
    fits = {
        "weibull": lifelines.WeibullFitter().fit(time, event),
        "lognormal": lifelines.LogNormalAFTFitter().fit(veteran, "time", "status", formula="karno"),
        "spline": lifelines.CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2).fit(
            veteran, "time", "status", formula="karno"
        ),
    }
    b = fits["lognormal"].params_
    laws = {
        "weibull": stats.weibull_min(fits["weibull"].rho_, scale=fits["weibull"].lambda_),
        "lognormal": stats.lognorm(
            np.exp(b["sigma_", "Intercept"]),
            scale=np.exp(b["mu_", "Intercept"] + b["mu_", "karno"] * veteran["karno"]),
        ),
    }
    table = akaike.compare(fits).table()
    for name, law in laws.items():
        assert_allclose(table.loc[name, "loglik"], np.where(event, law.logpdf(time), law.logsf(time)).sum())
    assert_allclose(table.loc[list(fits), "score"], [fit.AIC_ for fit in fits.values()])


def test_an_accelerated_failure_time_model_is_averaged_by_term(veteran):
    def fitter(formula, data):
        return lifelines.WeibullAFTFitter().fit(data, "time", "status", formula=formula[1:])

    fit = akaike.average_fits(fitter, "~ age", veteran)
    both = [fitter(formula, veteran) for formula in ("~ 1", "~ age")]
    weight = akaike.weights([each.AIC_ for each in both])[1]
    assert_allclose(fit.params["age"], weight * both[1].params_["lambda_", "age"])
    assert_allclose(fit.scaled.bse["age"], both[1].standard_errors_["lambda_", "age"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: cox(d, penalizer=0.1), "penalised"),
        (
            lambda d: lifelines.WeibullAFTFitter(penalizer=0.1).fit(d, "time", "status", formula="age"),
            "penalised",
        ),
        (lambda d: lifelines.KaplanMeierFitter().fit(d["time"]), "no likelihood"),
        (lambda d: lifelines.CoxPHFitter(), "fit"),
        (lambda d: cox(d[1:]), "different rows"),
        (lambda d: cox(d, strata="trt"), "strata differ"),
        (lambda d: cox(d.assign(status=1)), "events"),
        (lambda d: cox(d.assign(w=0.5), weights_col="w", robust=True), "whole numbers"),
        (lambda d: lifelines.WeibullFitter().fit(d["time"], d["status"]), "cannot be compared"),
    ],
)
def test_refusals(veteran, other, message):
    with pytest.raises(akaike.AkaikeError, match=message):
        akaike.compare({"a": cox(veteran), "b": other(veteran)})
