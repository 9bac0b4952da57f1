"""How `compare` scores statsmodels results, and which it refuses."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.base._penalties import L2
from statsmodels.discrete.truncated_model import TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.feasible_gls import GLSHet
from statsmodels.sandbox.regression.penalized import TheilGLS

from akaike import AkaikeError, compare
from compare_data import k_and_loglik, make_data

# The counts are negative binomial, and some tests fit them as Poisson.
pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore:overdispersion"
)
LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def data():
    return make_data()


def test_ols_and_a_gaussian_glm_count_the_variance(data):
    ols = smf.ols("y ~ x", data).fit()
    for result in (ols, smf.glm("y ~ x", data).fit(), smf.glm("y ~ x", data).fit(scale=3.0)):
        assert k_and_loglik(result) == pytest.approx((3, ols.llf))
    assert k_and_loglik(smf.gls("y ~ x", data, sigma=np.eye(len(data))).fit()) == pytest.approx((3, ols.llf))


def test_rows_of_weight_zero_are_not_rows(data):
    weights = data["w"].where(data.index >= 10, 0)
    absent = smf.wls("y ~ x", data[10:], weights=weights[10:]).fit()
    fits = [smf.wls("y ~ x", data, weights=weights).fit(), smf.glm("y ~ x", data, var_weights=weights).fit()]
    comparison = compare([*fits, absent], criterion="bic")
    assert_allclose(comparison.table()["score"], -2 * absent.llf + 3 * np.log(110))
    assert_allclose(comparison.average().bse, absent.bse)


def test_frequency_weights_repeat_rows(data):
    family = sm.families.Gamma(LOG)
    weighted = smf.glm("positive ~ x", data, family=family, freq_weights=data["w"]).fit()
    repeated = smf.glm("positive ~ x", data.loc[data.index.repeat(data["w"])], family=family).fit()
    assert_allclose(*(compare([fit], criterion="bic").table() for fit in (weighted, repeated)))


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (sm.families.Gamma, lambda mean, phi: stats.gamma(1 / phi, scale=mean * phi)),
        (sm.families.InverseGaussian, lambda mean, phi: stats.invgauss(mean * phi, scale=1 / phi)),
        (sm.families.Gaussian, lambda mean, phi: stats.norm(mean, np.sqrt(phi))),
    ],
)
def test_dispersions_are_at_their_maximum_likelihood(data, family, law):
    result = smf.glm("positive ~ x", data, family=family(LOG), var_weights=data["w"]).fit()
    best = optimize.minimize_scalar(
        lambda t: -law(result.mu, np.exp(t) / data["w"]).logpdf(data["positive"]).sum()
    )
    assert k_and_loglik(result) == pytest.approx((3, -best.fun), rel=1e-10)


def test_a_pearson_scale_changes_neither_score_nor_errors(data):
    plain = smf.poisson("count ~ x", data).fit(disp=0)
    scaled = smf.glm("count ~ x", data, family=sm.families.Poisson()).fit(scale="X2")
    assert k_and_loglik(scaled) == pytest.approx((2, plain.llf))
    for result in (plain, scaled):
        assert_allclose(compare([result]).average().bse, plain.bse, rtol=1e-5)
        quasi = compare([result], c_hat="pearson")
        assert quasi.table()["score"].item() == pytest.approx(-2 * plain.llf / scaled.scale + 6)
        assert_allclose(quasi.average().bse, scaled.bse, rtol=1e-5)


def test_every_way_to_write_a_binomial_agrees(data):
    family = sm.families.Binomial()
    pairs = smf.glm("successes + failures ~ x", data, family=family).fit()
    shares = smf.glm("I(successes / trials) ~ x", data, family=family, var_weights=data["trials"]).fit()
    expected = stats.binom(data["trials"], pairs.mu).logpmf(data["successes"]).sum()
    assert_allclose(compare([pairs, shares]).table()["loglik"], expected)
    binary = [smf.logit("binary ~ x", data).fit(disp=0), smf.glm("binary ~ x", data, family=family).fit()]
    assert_allclose(compare(binary).table()["score"], binary[0].aic)


def test_a_negative_binomial_alpha_counts_where_it_was_estimated(data):
    discrete = smf.negativebinomial("count ~ x", data).fit(disp=0)

    def glm(formula, alpha):
        return smf.glm(formula, data, family=sm.families.NegativeBinomial(alpha=alpha)).fit()

    alpha = discrete.params["alpha"]
    assert k_and_loglik(discrete) == pytest.approx((3, discrete.llf))
    assert k_and_loglik(glm("count ~ x", alpha)) == pytest.approx((3, discrete.llf))
    assert k_and_loglik(glm("count ~ x", 1.0)) == pytest.approx((2, glm("count ~ x", 1.0).llf))
    shared = compare([glm("count ~ x", alpha), glm("count ~ 1", alpha)])
    assert shared.table()["k"].to_dict() == {"count ~ x": 3, "count ~ 1": 2}
    assert list(compare([discrete]).average().params.index) == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("fit", "k"),
    [
        (lambda d: smf.probit("binary ~ x", d).fit(disp=0), 2),
        (lambda d: smf.logit("binary ~ 0 + x", d).fit(disp=0), 1),
        (lambda d: smf.mnlogit("level ~ x", d).fit(disp=0), 4),
        (lambda d: sm.ZeroInflatedPoisson.from_formula("count ~ x", d, inflation="probit").fit(disp=0), 3),
        (lambda d: sm.GeneralizedPoisson.from_formula("count ~ x", d).fit(disp=0), 3),
        (lambda d: sm.NegativeBinomialP.from_formula("count ~ x", d).fit(disp=0), 3),
        (lambda d: smf.poisson("count ~ x + z", d).fit_constrained("x = z", disp=0), 2),
        (lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(reml=False), 4),
        (lambda d: smf.phreg("positive ~ x + z", d, status=d["binary"]).fit(), 2),
    ],
)
def test_other_models_count_their_parameters_and_keep_their_estimates(data, fit, k):
    result = fit(data)
    assert k_and_loglik(result) == pytest.approx((k, result.llf))
    average = compare([result]).average()
    count = len(average.params)
    params, bse = (np.ravel(figures, order="F")[:count] for figures in (result.params, result.bse))
    assert_allclose(
        sorted(zip(average.params, average.bse, strict=True)), sorted(zip(params, bse, strict=True))
    )


def test_aliased_columns_are_not_counted(data):
    twins = smf.ols("y ~ x + I(2 * x)", data).fit()
    assert k_and_loglik(twins) == pytest.approx(k_and_loglik(smf.ols("y ~ x", data).fit()))
    with pytest.raises(AkaikeError, match="rank-deficient"):
        compare([twins]).average()
    unused_level = data.assign(f=pd.Categorical(data["f"], list("abcd")))
    average = compare([smf.ols("y ~ f", unused_level).fit()]).average()
    assert average.params.to_dict() == pytest.approx(smf.ols("y ~ f", data).fit().params.to_dict())


def test_other_rows_are_refused_even_where_counts_and_responses_agree(data):
    ordered = data.sort_values("binary", ignore_index=True)
    holes = ordered.assign(x=ordered["x"].mask(ordered.index == 3), z=ordered["z"].mask(ordered.index == 4))
    for response in ("y", "binary"):
        with pytest.raises(AkaikeError, match="different rows"):
            compare([smf.ols(f"{response} ~ {name}", holes).fit() for name in "xz"])
    arrays = [sm.OLS(holes["binary"].to_numpy(), holes[[name]].to_numpy(), missing="drop") for name in "xz"]
    with pytest.raises(AkaikeError, match="different rows"):
        compare([arrays[0].fit()]).add([arrays[1].fit()])


def test_the_same_rows_are_accepted_in_any_order_or_container(data):
    fits = [
        smf.logit("binary ~ x", data).fit(disp=0),
        smf.logit("binary ~ x", data.sample(frac=1, random_state=0)).fit(disp=0),
    ]
    assert_allclose(compare(fits).table()["weight"], 0.5)
    plain = sm.Logit(data["binary"].to_numpy(), sm.add_constant(data["x"].to_numpy())).fit(disp=0)
    assert list(compare([fits[0], plain]).table().index.sort_values(key=lambda i: i.map(str))) == [
        1,
        "binary ~ x",
    ]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: smf.ols("np.log(y) ~ x", d).fit(), "same scale"),
        (lambda d: smf.ols("y ~ x", d[1:]).fit(), "different rows"),
        (lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(), "refit by ML"),
        (lambda d: smf.phreg("y ~ x", d).fit(), "partial likelihood"),
        (lambda d: smf.gee("y ~ x", "group", d).fit(), "not a plain maximum-likelihood"),
        (lambda d: smf.quantreg("y ~ x", d).fit(), "not a plain maximum-likelihood"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1), "not a plain maximum-likelihood"),
        (lambda d: smf.glm("y ~ x", d, family=sm.families.Tweedie()).fit(), "Tweedie"),
        (lambda d: smf.ols("y ~ I(2 * y)", d).fit(), "perfectly"),
        (lambda d: smf.ols("y ~ x", d), r"call its fit\(\)"),
    ],
)
def test_invalid_comparisons_are_refused(data, other, message):
    with pytest.raises(AkaikeError, match=message):
        compare([smf.ols("y ~ x", data).fit(), other(data)])


def test_reml_fits_compare_only_with_the_same_fixed_effects(data):
    model = smf.mixedlm("y ~ x", data, groups="group")
    by_ml = model.fit(reml=False)
    by_reml = model.fit()
    assert k_and_loglik(by_ml)[1] == pytest.approx(
        smf.mixedlm("y ~ x", data, groups="group").fit(reml=False).llf
    )
    regrouped = smf.mixedlm("y ~ x", data, groups=data["group"] // 2).fit()
    assert_allclose(compare([by_reml, regrouped]).table()["loglik"], [by_reml.llf, regrouped.llf])
    with pytest.raises(AkaikeError, match="refit by ML"):
        compare([by_reml, smf.mixedlm("y ~ z", data, groups="group").fit()])


@pytest.mark.parametrize("index", [["f", "z"], "day", "name"])
def test_any_kind_of_index_identifies_rows(data, index):
    days = pd.date_range("2020-01-01", periods=len(data), tz="UTC")
    indexed = data.assign(day=days, name=days.astype(str)).set_index(index)
    fits = [smf.poisson("count ~ x", frame).fit(disp=0) for frame in (indexed, indexed[::-1])]
    assert_allclose(compare(fits).table()["weight"], 0.5)


@pytest.mark.parametrize("model", [smf.ols, smf.glm, smf.gls, smf.logit])
def test_k_is_the_same_in_any_units(data, model):
    options = {"disp": 0} if model is smf.logit else {}
    plain = model("binary ~ x + z", data).fit(**options)
    scaled = model("binary ~ x + z", data.assign(x=data["x"] * 1e11, z=data["z"] / 1e3)).fit(**options)
    assert k_and_loglik(scaled) == pytest.approx(k_and_loglik(plain))


@pytest.mark.parametrize("model", [smf.ols, smf.glm, smf.gls])
def test_a_fit_that_lost_a_column_to_rounding_is_no_maximum(data, model):
    result = model("y ~ x + z", data.assign(x=data["x"] / 1e10, z=data["z"] * 1e10)).fit()
    with pytest.raises(AkaikeError, match="scaled columns"):
        compare([result])


@pytest.mark.parametrize(
    ("continuous", "discrete"),
    [
        (lambda d: smf.ols("count ~ x", d), lambda d: smf.negativebinomial("count ~ x", d)),
        (
            lambda d: smf.glm("trials ~ x", d, family=sm.families.Gamma(LOG)),
            lambda d: smf.poisson("trials ~ x", d),
        ),
        (lambda d: smf.ols("level ~ x", d), lambda d: OrderedModel.from_formula("level ~ x", d)),
        (lambda d: BetaModel.from_formula("share ~ x", d), lambda d: smf.logit("share ~ x", d)),
        (lambda d: TLinearModel.from_formula("count ~ x", d), lambda d: smf.poisson("count ~ x", d)),
    ],
)
def test_densities_and_probabilities_are_not_compared(data, continuous, discrete):
    with pytest.raises(AkaikeError, match="density"):
        compare([model(data).fit(disp=0) for model in (continuous, discrete)])


def test_a_cox_model_has_its_events_for_n(data):
    result = smf.phreg("positive ~ x + z", data, status="binary").fit()
    comparison, events = compare([result], criterion="bic"), data["binary"].sum()
    assert comparison.table()["score"].item() == pytest.approx(-2 * result.llf + 2 * np.log(events))
    assert f"with {events} events" in repr(comparison)


def arrays(data):
    return data["y"].to_numpy(), sm.add_constant(data["x"].to_numpy())


def test_a_logit_of_fractions_has_the_likelihood_that_it_maximised(data):
    glm = smf.glm("share ~ x", data, family=sm.families.Binomial()).fit()
    assert k_and_loglik(smf.logit("share ~ x", data).fit(disp=0)) == pytest.approx((2, glm.llf))


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda d: smf.ols("y ~ x", d, offset=d["z"]).fit(), "ignores it"),
        (lambda d: smf.wls("y ~ x", d, offset=d["z"]).fit(), "ignores it"),
        (lambda d: smf.ols("y ~ x", d, weights=d["w"]).fit(), "use WLS"),
        (lambda d: BetaModel.from_formula("share ~ x", d, offset=d["z"]).fit(), "ignores it"),
        (lambda d: sm.MixedLM(*arrays(d), d["group"]).fit_regularized(alpha=5.0), "not a plain"),
        (lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(fe_pen=L2()), "not a plain"),
        (lambda d: TheilGLS(*arrays(d)).fit(), "not a plain"),
        (lambda d: GLSHet(*arrays(d), exog_var=arrays(d)[1]).iterative_fit(), "not a plain"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.01, refit=True), "not a plain"),
        (lambda d: smf.phreg("positive ~ x", d).fit_regularized(alpha=0.01), "not a plain"),
        (lambda d: smf.mnlogit("level ~ x", d).fit_regularized(alpha=1.0, disp=0), "not a plain"),
        (lambda d: smf.negativebinomial("count ~ x", d).fit_regularized(alpha=1.0, disp=0), "not a plain"),
        (
            lambda d: sm.ZeroInflatedPoisson(d["count"], d[["w"]]).fit_regularized(alpha=1.0, disp=0),
            "not a plain",
        ),
    ],
)
def test_what_is_not_plain_maximum_likelihood_is_refused(data, fit, message):
    with pytest.raises(AkaikeError, match=message):
        compare([fit(data)])


def test_a_truncated_model_needs_its_exposure_as_an_offset(data):
    exog, seen = sm.add_constant(data["x"]), data[data["count"] > 0]
    result = TruncatedLFPoisson(data["count"], exog, offset=np.log(data["trials"])).fit(disp=0)
    law = stats.poisson(seen["trials"] * np.exp(result.params["const"] + result.params["x"] * seen["x"]))
    assert k_and_loglik(result) == pytest.approx((2, np.sum(law.logpmf(seen["count"]) - law.logsf(0))))
    with pytest.raises(AkaikeError, match="twice"):
        compare([TruncatedLFPoisson(data["count"], exog, exposure=data["trials"]).fit(disp=0)])


def test_a_response_category_without_rows_is_refused(data):
    gappy = data.assign(level=pd.Categorical(2 * data["level"], range(5), ordered=True))
    with pytest.raises(AkaikeError, match="remove_unused_categories"):
        compare([OrderedModel.from_formula("level ~ x", gappy).fit(disp=0)])


def test_the_summary_names_the_success_and_opposite_outcomes_are_refused(data):
    labelled = data.assign(answer=np.where(data["binary"], "yes", "no"))
    by_label = smf.glm("answer ~ x", labelled, family=sm.families.Binomial()).fit()
    assert "answer (success: no)" in repr(compare([by_label]))
    assert "answer (success: no)" in repr(compare([by_label]).average().summary())
    with pytest.raises(AkaikeError, match="opposite outcomes"):
        compare([by_label, smf.logit("binary ~ x", data).fit(disp=0)])
    # The dead and the living are the same numbers, in opposite orders.
    doses = pd.DataFrame({"dead": [1, 3, 5, 7, 9], "alive": [9, 7, 5, 3, 1], "dose": range(5)})
    formulas = ("dead + alive ~ dose", "alive + dead ~ 1")
    with pytest.raises(AkaikeError, match="opposite outcomes"):
        compare([smf.glm(formula, doses, family=sm.families.Binomial()).fit() for formula in formulas])


def test_a_negative_binomial_glm_may_have_fractional_counts(data):
    fractions = data.assign(count=data["count"] * 17.3)
    result = smf.glm("count ~ x", fractions, family=sm.families.NegativeBinomial(alpha=0.4)).fit()
    assert k_and_loglik(result) == pytest.approx((2, result.llf), rel=1e-10)


def test_a_negative_count_has_no_likelihood(data):
    negative = data.assign(count=data["count"].mask(data.index == 0, -1))
    with np.errstate(all="ignore"):
        result = smf.poisson("count ~ x", negative).fit(disp=0)
    with pytest.raises(AkaikeError):
        compare([result])
