"""`compare` on statsmodels' time series models, against densities worked out here."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, stats
from statsmodels.tsa.api import ARIMA, SARIMAX, AutoReg, ETSModel
from statsmodels.tsa.arima_process import arma_acovf, arma_generate_sample

import akaike

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
N = 120


@pytest.fixture(scope="module")
def y():
    noise = np.random.default_rng(0).standard_normal
    values = 20 + arma_generate_sample([1, -0.6], [1, 0.3], N, distrvs=noise, burnin=50)
    return pd.Series(values, pd.period_range("1990Q1", periods=N, freq="Q"), name="y")


def rows(models, criterion="aic"):
    return akaike.compare(models, criterion).table().loc[list(models)]


def arma_density(values, result):
    b = result.params
    acov = arma_acovf([1, -b.get("ar.L1", 0)], [1, b.get("ma.L1", 0)], len(values), b["sigma2"])
    return stats.multivariate_normal.logpdf(values - b.get("const", 0), cov=linalg.toeplitz(acov))


@pytest.mark.parametrize("d", [0, 1])
def test_arima_is_the_density_of_the_differences(y, d):
    fits = {f"{p}{q}": ARIMA(y, order=(p, d, q)).fit() for p, q in [(1, 0), (0, 1), (1, 1)]}
    table = rows(fits, "bic")
    assert_allclose(table["loglik"], [arma_density(np.diff(y, d), fit) for fit in fits.values()], atol=1e-3)
    assert_allclose(table["score"], [fit.bic for fit in fits.values()])
    average = akaike.compare(fits, "bic").average()
    assert_allclose(
        average.params["ar.L1"], table["weight"] @ [f.params.get("ar.L1", 0) for f in fits.values()]
    )
    assert "sigma2" not in average.params


def test_every_form_of_one_arima_has_one_score(y):
    fits = {
        "plain": ARIMA(y, order=(1, 1, 0)).fit(),
        "innovations": ARIMA(y, order=(1, 1, 0)).fit(method="innovations_mle"),
        "concentrated": ARIMA(y, order=(1, 1, 0), concentrate_scale=True).fit(),
        "differenced": SARIMAX(y, order=(1, 1, 0), simple_differencing=True).fit(disp=0),
        "exact": SARIMAX(y, order=(1, 1, 0), use_exact_diffuse=True).fit(disp=0),
    }
    assert_allclose(rows(fits, "bic")["score"], fits["plain"].bic, atol=1e-2)


def test_fixed_parameters_do_not_count(y):
    fit = ARIMA(y, order=(1, 0, 1)).fit_constrained({"ma.L1": 0.3})
    assert_allclose(rows({"a": fit})["score"], fit.aic)


def test_autoreg_is_a_regression_on_the_same_rows(y):
    lagged = sm.OLS(y, sm.add_constant(y.shift(1)), missing="drop").fit()
    table = rows({"ar": AutoReg(y, 1).fit(), "ols": lagged}, "aicc")
    assert_allclose(table["weight"], 0.5)
    fits = {str(p): AutoReg(y, p, hold_back=3).fit() for p in range(4)}
    assert_allclose(rows(fits, "bic")["score"], [fit.bic for fit in fits.values()])


def test_unequal_starts_are_refused_and_the_way_out_works(y):
    differenced = ARIMA(y, order=(0, 1, 1)).fit()
    for other in [ARIMA(y, order=(1, 0, 0)).fit(), AutoReg(y, 2).fit(), ETSModel(y).fit(disp=0)]:
        with pytest.raises(akaike.AkaikeError, match=r"hold_back=.*loglikelihood_burn="):
            akaike.compare([differenced, other])
    level = ARIMA(y, order=(1, 0, 0))
    level.loglikelihood_burn = 1
    fits = {
        "d": differenced,
        "level": level.fit(),
        "ar": AutoReg(y, 1).fit(),
        "ets": ETSModel(y[1:]).fit(disp=0),
    }
    table = rows(fits)
    # Given the first observation, these two are one model.
    assert_allclose(table.loc["level", "score"], table.loc["ar", "score"], atol=1e-3)


def test_other_series_and_other_estimators_are_refused(y):
    with pytest.raises(akaike.AkaikeError, match="responses"):
        akaike.compare([ARIMA(y, order=(1, 0, 0)).fit(), ARIMA(np.log(y), order=(1, 0, 0)).fit()])
    for fit in [ARIMA(y, order=(1, 0, 0)).filter([20, 0.1, 1]), AutoReg(y[:40], 1).fit().apply(y)]:
        with pytest.raises(akaike.AkaikeError, match="not the maximum-likelihood"):
            akaike.compare([fit])


def test_an_unconverged_arima_has_no_score(y):
    stopped = ARIMA(y, order=(1, 0, 1)).fit([15, 0, 0, 9], method_kwargs={"maxiter": 1})
    with pytest.raises(akaike.AkaikeError, match="did not converge"):
        akaike.compare([stopped, ARIMA(y, order=(1, 0, 0)).fit()])


def test_ets(y):
    fits = {
        "ANN": ETSModel(y).fit(disp=0),
        "MNN": ETSModel(y, error="mul").fit(disp=0),
        "ANA": ETSModel(y, seasonal="add").fit(disp=0),
        "heuristic": ETSModel(y, initialization_method="heuristic").fit(disp=0),
    }
    table = rows(fits)
    assert table["k"].tolist() == [3, 3, 7, 3]
    for name, fit in fits.items():
        scale = fit.fittedvalues if name == "MNN" else 1.0
        sd = np.sqrt(np.mean(((y - fit.fittedvalues) / scale) ** 2))
        assert_allclose(table.loc[name, "loglik"], stats.norm.logpdf(y, fit.fittedvalues, sd * scale).sum())
