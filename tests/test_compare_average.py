"""How `compare` lines up the coefficients of statsmodels results, and their intervals."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import akaike
from akaike import AkaikeError, Fit, compare
from compare_data import k_and_loglik, make_data

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
LOG = sm.families.links.Log()
RIGHT_SIDES = ["1", "x", "f", "x + f"]


@pytest.fixture(scope="module")
def data():
    return make_data()


def test_coefficients_that_mean_different_things_are_not_averaged(data):
    links = compare([smf.logit("binary ~ x", data).fit(disp=0), smf.probit("binary ~ x", data).fit(disp=0)])
    with pytest.raises(AkaikeError, match="different links"):
        links.average()
    unnamed = compare([sm.OLS(data["y"].to_numpy(), data[[name]].to_numpy()).fit() for name in "xz"])
    with pytest.raises(AkaikeError, match="'x1' is one column"):
        unnamed.average()
    with pytest.raises(AkaikeError, match="binomial and Poisson"):
        compare([smf.ols("y ~ x", data).fit()], c_hat=2)


def test_two_spellings_are_one_parameter(data):
    spelt = [smf.ols(formula, data).fit() for formula in ("y ~ x * z", "y ~ z * x")]
    columns = sm.add_constant(data[["z", "x"]].assign(**{"x:z": data["x"] * data["z"]}))
    average = compare([*spelt, sm.OLS(data["y"], columns).fit()]).average()
    assert average.params.to_dict() == pytest.approx(spelt[0].params.to_dict())


@pytest.mark.parametrize(
    ("response", "name", "family", "c_hat"),
    [
        ("y", "gaussian", sm.families.Gaussian(), None),
        ("count", "poisson", sm.families.Poisson(), "pearson"),
        ("positive", "gamma", sm.families.Gamma(LOG), None),
        ("positive", "inverse_gaussian", sm.families.InverseGaussian(LOG), None),
    ],
)
def test_outside_fits_agree_with_the_built_in_families(data, response, name, family, c_hat):
    fits = [
        smf.glm(f"{response} ~ {side}", data, family=family).fit(tol=1e-11, tol_criterion="params")
        for side in RIGHT_SIDES
    ]
    outside = compare(fits, criterion="aicc", c_hat=c_hat).average()
    inside = akaike.average(f"{response} ~ x + f", data, family=name, criterion="aicc", c_hat=c_hat)
    columns = ["k", "loglik", "score", "weight"]
    assert_allclose(outside.table()[columns], inside.table()[columns], rtol=1e-6)
    assert outside.importance.to_dict() == pytest.approx(inside.importance.to_dict())
    for method in ("largest", "mixture"):
        expected = inside.summary_frame(method=method)
        assert_allclose(outside.summary_frame(method=method).loc[expected.index], expected, atol=1e-6)


def weighted_by_hand(results, values):
    weights = special.softmax([-result.aic / 2 for result in results])
    return weights @ values


@pytest.mark.parametrize("other", ["C(f)", "C(f, Treatment('a'))", "copy", "f_b + f_c"])
def test_one_factor_under_two_names_is_one_term(data, other):
    data = data.assign(copy=data["f"].str.upper()).join(pd.get_dummies(data["f"], prefix="f", dtype=float))
    renamed = compare([smf.ols(f"y ~ {side}", data).fit() for side in ("x + f", other, "x")]).average()
    plain = compare([smf.ols(f"y ~ {side}", data).fit() for side in ("x + f", "f", "x")]).average()
    pd.testing.assert_frame_equal(renamed.summary_frame(), plain.summary_frame())
    pd.testing.assert_series_equal(renamed.importance, plain.importance)


@pytest.mark.parametrize(
    "sides",
    [
        ("f", "x + C(f, Treatment('b'))"),
        ("f", "x + C(f, Sum)"),
        ("f", "x + relevelled"),
        ("f", "0 + x + f"),
        ("f", "f_a + f_c"),
        ("f_b + f_c", "x + f_a + f_c"),
        ("x + x:f", "x + x:C(f, Treatment('b'))"),
        ("x + x:f", "x:f"),
    ],
)
def test_one_factor_under_two_codings_is_ranked_but_not_averaged(data, sides):
    data = data.assign(relevelled=pd.Categorical(data["f"], list("bac")))
    data = data.join(pd.get_dummies(data["f"], prefix="f", dtype=float))
    comparison = compare([smf.ols(f"y ~ {side}", data).fit() for side in sides])
    with pytest.raises(AkaikeError, match="one factor in two ways"):
        comparison.average()


def test_factors_that_only_resemble_each_other_stay_apart():
    # a and b have the same table against y, and c is never true together with a.
    cells = pd.DataFrame(
        itertools.product([0, 1], [False, True], [False, True], range(4)), columns=list("yabr")
    )
    cells = cells.assign(c=~cells["a"] & (cells["r"] == 0))
    average = compare([smf.ols(f"y ~ {side}", cells).fit() for side in ("a", "b", "a + c")]).average()
    assert set(average.importance.index) == {"a", "b", "c"}


def test_different_offsets_are_not_averaged(data):
    fits = [smf.ols("y ~ x", data).fit(), smf.glm("y ~ 1", data, offset=data["x"]).fit()]
    with pytest.raises(AkaikeError, match="different offsets"):
        compare(fits).average()


def test_hurdle_models_keep_the_names_of_their_columns(data):
    results = [HurdleCountModel.from_formula(f"count ~ {side}", data).fit(disp=0) for side in ("x", "z + x")]
    small, large = (np.asarray(result.params) for result in results)
    expected = weighted_by_hand(results, [np.insert(small, [1, 3], 0), large])
    names = ["zm_Intercept", "zm_z", "zm_x", "Intercept", "z", "x"]
    assert compare(results).average().params.to_dict() == pytest.approx(
        dict(zip(names, expected, strict=True))
    )


def test_ordinal_thresholds_are_on_the_scale_of_the_predictor(data):
    result = OrderedModel(data["level"], None, distr="logit").fit(method="newton", disp=0)
    average = compare([result]).average()
    below = np.array([np.mean(data["level"] <= level) for level in (0, 1)])
    assert_allclose(average.params[["0/1", "1/2"]], special.logit(below), rtol=1e-5)
    assert_allclose(average.bse[["0/1", "1/2"]], (len(data) * below * (1 - below)) ** -0.5, rtol=1e-4)
    assert k_and_loglik(result) == pytest.approx((2, result.llf))


def test_multinomial_coefficients_are_named_by_category(data):
    result = sm.MNLogit(data["f"], sm.add_constant(data["x"])).fit(disp=0)
    average = compare([result]).average()
    assert_allclose(average.params[["x[b]", "x[c]"]], result.params.loc["x"])
    assert "f (reference: a)" in repr(average.summary())


def test_beta_models_with_any_precision_average_their_means(data):
    options = [
        {},
        {"link_precision": sm.families.links.Identity()},
        {"exog_precision_formula": "~ z"},
        {"exog_precision_formula": "~ w"},
    ]
    results = [BetaModel.from_formula("share ~ x", data, **option).fit() for option in options]
    average = compare(results).average()
    assert list(average.params.index) == ["Intercept", "x"]
    assert_allclose(average.params, weighted_by_hand(results, [result.params[:2] for result in results]))
    twins = BetaModel.from_formula("share ~ x", data, exog_precision_formula="~ z + I(2 * z)").fit()
    assert k_and_loglik(twins) == pytest.approx((4, results[2].llf))


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
@pytest.mark.parametrize("model", [smf.ols, smf.glm, smf.logit])
def test_a_robust_fit_keeps_its_own_intervals(data, model, cov_type, use_t):
    options = {"cov_kwds": {"groups": data["group"]}} if cov_type == "cluster" else {}
    result = model("binary ~ x", data).fit(cov_type=cov_type, use_t=use_t, disp=0, **options)
    assert_allclose(compare([result]).average().conf_int(), result.conf_int(), atol=1e-6)


@pytest.mark.parametrize("c_hat", [3, "pearson"])
def test_c_hat_leaves_a_sandwich_alone(data, c_hat):
    result = smf.poisson("count ~ x", data).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": data["group"]}
    )
    assert_allclose(compare([result], c_hat=c_hat).average().conf_int(), result.conf_int(), atol=1e-6)


def test_the_largest_model_has_every_other_for_a_restriction(data):
    small, large = (smf.negativebinomial(f"count ~ {side}", data).fit(disp=0) for side in ("x", "x + z"))
    limits = compare([small, large]).average().conf_int(method="largest")
    assert_allclose(limits, large.conf_int()[:3])
    not_nested = [
        [small, smf.poisson("count ~ x + z + f", data).fit(disp=0)],
        [smf.wls("y ~ x", data, weights=data["w"]).fit(), smf.ols("y ~ x + z", data).fit()],
        [Fit(-10, 2, 50, {"ed50": value}, [[1.0]]) for value in (10.0, 30.0)],
    ]
    for fits in not_nested:
        with pytest.raises(AkaikeError, match="no restriction"):
            compare(fits).average().conf_int(method="largest")
