"""`compare` on results that did not converge, are separated or saturated, or are overdispersed."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.discrete.truncated_model import HurdleCountModel, TruncatedLFPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel

import akaike
from akaike import AkaikeError, AkaikeWarning, Fit, compare
from compare_data import k_and_loglik, make_data

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore::RuntimeWarning:statsmodels"
)


@pytest.fixture(scope="module")
def data():
    return make_data()


@pytest.mark.parametrize(
    "fit",
    [
        lambda side, d, **options: smf.negativebinomial(f"count ~ {side}", d).fit(disp=0, **options),
        lambda side, d, **options: smf.logit(f"binary ~ {side}", d).fit(disp=0, method="bfgs", **options),
        lambda side, d, **options: smf.phreg(f"positive ~ {side}", d).fit(method="bfgs", **options),
        lambda side, d, **options: HurdleCountModel.from_formula(f"count ~ {side}", d).fit(disp=0, **options),
        lambda side, d, **options: OrderedModel.from_formula(f"level ~ {side}", d).fit(disp=0, **options),
    ],
)
def test_an_unconverged_fit_that_could_matter_raises_unless_skipped(data, fit):
    fits = {"done": fit("z", data), "stopped": fit("x + z", data, maxiter=1)}
    with pytest.raises(AkaikeError, match=r"'stopped' did not converge.*any share.*failures=.skip"):
        compare(fits)
    with pytest.raises(AkaikeError, match=r"could hold \d"):
        compare(fits | {"outer": fit("x + z + w", data, maxiter=2000)})
    with pytest.warns(AkaikeWarning, match="'stopped' did not converge"):
        comparison = compare({"done": fits["done"]}, failures="skip").add({"stopped": fits["stopped"]})
    assert comparison.table()["weight"].to_dict() == {"done": 1, "stopped": 0}
    assert np.isnan(comparison.average().params["x"])


def test_an_unconverged_fit_that_cannot_matter_is_skipped(data):
    data = data.assign(signal=data["binary"] + data["z"] / 2)
    fits = {side: smf.logit(f"binary ~ {side}", data).fit(disp=0) for side in ("signal", "x + w")}
    fits["x"] = smf.logit("binary ~ x", data).fit(disp=0, method="bfgs", maxiter=1)
    with pytest.warns(AkaikeWarning, match="'x' did not converge"):
        assert compare(fits).table()["weight"]["x"] == 0
    with pytest.raises(AkaikeError, match=r"could hold \d"):
        compare(fits, prior=[1e-30, 1, 1])
    with pytest.raises(AkaikeError, match="any share"):
        compare(fits | {"x + w": smf.probit("binary ~ x + w", data).fit(disp=0)})
    with pytest.raises(AkaikeError, match="failures"):
        compare(fits, failures="ignore")


def test_a_false_report_of_success_is_not_believed(data):
    result = OrderedModel.from_formula("level ~ x", data).fit([2, -1, 1], disp=0, xtol=1, ftol=1)
    assert result.mle_retvals["converged"]
    with pytest.raises(AkaikeError, match="did not converge"):
        compare([result])


def test_a_negative_binomial_without_overdispersion_scores_as_the_poisson(data):
    poisson = smf.poisson("trials ~ x", data).fit(disp=0)
    spread = smf.negativebinomial("trials ~ x", data).fit(disp=0, maxiter=200)
    assert k_and_loglik(spread) == pytest.approx((3, poisson.llf))
    assert_allclose(compare([spread]).average().bse, poisson.bse, rtol=1e-4)
    stuck = smf.negativebinomial("count ~ x", data).fit([1, 0.2, 1e-9], disp=0)
    assert stuck.params["alpha"] < 1e-8
    with pytest.raises(AkaikeError, match="did not converge"):
        compare([stuck])


def test_a_probability_above_one_is_no_maximum():
    rows = pd.DataFrame({"y": [0, 1, 0, 0, 1, 0, 1, 1, 1, 1], "x": np.arange(10.0)})
    family = sm.families.Binomial(sm.families.links.Log())
    result = smf.glm("y ~ x", rows, family=family).fit([-1.2, 0.2], maxiter=0)
    assert result.mu.max() > 1.01
    with pytest.raises(AkaikeError, match="did not converge"):
        compare([result])


def test_a_best_model_without_an_aicc_raises(data):
    few = data[:5].assign(y=lambda d: d["x"] + d["z"] + d["w"] + [0, 0, 1e-3, 0, 0])
    fits = [smf.ols(f"y ~ {side}", few).fit() for side in ("x", "x + z + w")]
    with pytest.raises(AkaikeError, match="AICc"):
        compare(fits)
    assert compare(fits, criterion="aicc").best == "y ~ x"
    with pytest.raises(AkaikeError, match="AICc"):
        compare([Fit(9.0, 5, 5, df_resid=1), Fit(-3.0, 3, 5, df_resid=3)])
    table = pd.DataFrame({"n": [10, 40, 35, 12], "a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    assert compare([smf.poisson(f"n ~ a {op} b", table).fit(disp=0) for op in "+*"]).best == "n ~ a * b"


def test_a_separated_fit_is_scored_at_its_supremum(data):
    separated = data.assign(rare=1.0 * (data.index < 9), binary=data["binary"].mask(data.index < 9, 0))
    result = smf.logit("binary ~ x + rare", separated).fit(disp=0)
    assert not result.converged
    assert k_and_loglik(result) == pytest.approx((3, smf.logit("binary ~ x", data[9:]).fit(disp=0).llf))
    glm = smf.glm("binary ~ x + rare", separated, family=sm.families.Binomial()).fit()
    with pytest.warns(AkaikeWarning, match="separation.*rare"):
        built_in = akaike.average("binary ~ x + rare", separated, family="binomial", keep="x")
    for largest in (result, glm):
        with pytest.warns(AkaikeWarning, match="separation.*rare"):
            fit = compare([smf.logit("binary ~ x", separated).fit(disp=0), largest]).average()
        assert_allclose(fit.summary_frame(), built_in.summary_frame(), rtol=1e-5)


def separated_params(result):
    with pytest.warns(AkaikeWarning, match="separation"):
        return compare([result]).average().params


def inflated(d, **options):
    return sm.ZeroInflatedPoisson.from_formula("count ~ x + rare", d, **options)


@pytest.mark.parametrize(
    ("response", "value", "model", "expected"),
    [
        ("binary", 1, lambda d: smf.probit("binary ~ x + rare", d), {"rare": np.inf}),
        ("count", 0, lambda d: smf.negativebinomial("count ~ x + rare", d), {"rare": -np.inf}),
        ("count", 0, inflated, {"rare": -np.inf}),
        (
            "count",
            0,
            lambda d: inflated(d, exog_infl=sm.add_constant(d[["rare"]])),
            {"rare": np.nan, "inflate_rare": np.nan},
        ),
        ("count", 1, lambda d: TruncatedLFPoisson.from_formula("count ~ x + rare", d), {"rare": -np.inf}),
        ("count", 4, lambda d: HurdleCountModel.from_formula("count ~ x + rare", d), {"zm_rare": np.inf}),
        ("level", 2, lambda d: OrderedModel.from_formula("level ~ x + rare", d), {"rare": np.inf}),
        ("level", 0, lambda d: smf.mnlogit("level ~ x + rare", d), {"rare[1]": -np.inf, "rare[2]": -np.inf}),
        ("level", 1, lambda d: smf.mnlogit("level ~ x + rare", d), {"rare[1]": np.inf, "rare[2]": np.nan}),
        ("binary", 0, lambda d: smf.phreg("positive ~ x + rare", d, status="binary"), {"rare": -np.inf}),
    ],
)
def test_separation_is_found_in_every_kind_of_result(data, response, value, model, expected):
    rare = data.index < 9
    data = data.assign(rare=1.0 * rare, **{response: data[response].mask(rare, value)})
    params = separated_params(model(data).fit(disp=0, method="bfgs", maxiter=500, gtol=1e-7))
    assert params[~np.isfinite(params)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_a_sign_needs_every_separating_direction_to_agree():
    rows = pd.DataFrame(
        {"x": [-3.0, -2, -1, 1, 2, 3], "z": [0.2, -0.3, 0.1, 0.3, -0.2, 0.1], "y": [0, 0, 0, 1, 1, 1]}
    )
    params = separated_params(smf.glm("y ~ x + z", rows, family=sm.families.Binomial()).fit())
    assert params.to_dict() == pytest.approx({"Intercept": np.nan, "x": np.inf, "z": np.nan}, nan_ok=True)


def test_a_distant_origin_does_not_hide_the_signs():
    # Both outcomes occur at x = 0, so the only separating direction turns about that point.
    x, y = np.array([-2.0, -1, 0, 0, 1, 2]), np.array([0, 0, 0, 1, 1, 1])
    result = sm.GLM(y, sm.add_constant(x + 1e6), family=sm.families.Binomial()).fit()
    assert separated_params(result).tolist() == [-np.inf, np.inf]


def test_no_excess_zeros_is_an_infinite_inflation_coefficient(data):
    result = sm.ZeroInflatedPoisson.from_formula("trials ~ x", data).fit(disp=0, maxiter=200)
    params = separated_params(result)
    assert params["inflate_const"] == -np.inf
    assert params["x"] == pytest.approx(smf.poisson("trials ~ x", data).fit(disp=0).params["x"], abs=1e-4)


def test_an_extreme_row_is_not_separation(data):
    far = data.assign(x=data["x"].mask(data.index == data["binary"].idxmax(), 1e9))
    result = smf.logit("binary ~ x", far).fit(disp=0, start_params=[0, 0.4])
    assert_allclose(compare([result]).average().params, result.params)


def test_cox_separation_agrees_with_every_pair_at_risk():
    rng, found = np.random.default_rng(3), 0
    for _ in range(60):
        time, status = rng.integers(2, 8, 7) * 1.0, np.append(1, rng.integers(0, 2, 6))
        entry, x = rng.integers(0, time) + 0.5, rng.integers(0, 3, (7, 1)) * 1.0
        gaps = (x - x.T)[(status[:, None] == 1) & (entry < time[:, None]) & (time >= time[:, None])]
        if not gaps.any():
            continue
        result = sm.PHReg(time, x, status=status, entry=entry).fit(method="bfgs", gtol=1e-7)
        if gaps.min() < 0 < gaps.max():
            assert_allclose(compare([result]).average().params, result.params)
        else:
            assert separated_params(result).item() == np.copysign(np.inf, gaps.sum())
            found += 1
    assert found > 5


def test_an_estimated_c_hat_is_at_least_one(data):
    result = smf.poisson("trials ~ x", data).fit(disp=0)
    assert np.sum(result.resid_pearson**2) < result.df_resid
    assert compare([result], c_hat="pearson").average().c_hat == 1


def test_overdispersion_warns_unless_a_model_or_c_hat_allows_for_it(data):
    rng = np.random.default_rng(1)
    data = data.assign(count=rng.negative_binomial(1, 0.2, len(data)), hits=rng.binomial(20, data["share"]))
    poisson = smf.poisson("count ~ x", data).fit(disp=0)
    binomial = smf.glm("hits + I(20 - hits) ~ x", data, family=sm.families.Binomial()).fit()
    for result in (poisson, binomial):
        with pytest.warns(AkaikeWarning, match="c_hat.*negative_binomial"):
            summary = repr(compare([result]).average().summary())
        assert f"{np.sum(result.resid_pearson**2) / result.df_resid:.3g} (Pearson" in summary
        assert compare([result], c_hat="pearson").average().c_hat > 2
    assert compare({"P": poisson, "NB": smf.negativebinomial("count ~ x", data).fit(disp=0)}).best == "NB"


@pytest.mark.parametrize("mean", [0.02, 1, 50])
def test_well_specified_counts_do_not_warn(mean):
    rng = np.random.default_rng(2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(40):
            x = rng.normal(size=300)
            compare([sm.Poisson(rng.poisson(mean * np.exp(x)), sm.add_constant(x)).fit(disp=0)])
    assert not [warning for warning in caught if "overdispersion" in str(warning.message)]


@pytest.mark.parametrize("distr", ["logit", "probit"])
def test_an_ordinal_fit_is_judged_by_its_score_and_not_its_report(distr):
    rng = np.random.default_rng(0)
    x, offset = rng.normal(size=(2, 300))
    y = np.digitize(x + offset + rng.logistic(size=300), [-1, 0, 2])
    model = OrderedModel(y, x[:, None], offset=offset, distr=distr)
    best, hasty = (model.fit(method="bfgs", gtol=gtol, disp=0) for gtol in (1e-7, 0.1))
    assert hasty.mle_retvals["converged"] and hasty.llf < best.llf - 0.1
    best.mle_retvals["converged"] = False
    assert akaike.compare([best]).table()["loglik"].iloc[0] == pytest.approx(best.llf)
    with pytest.raises(AkaikeError, match="did not converge"):
        akaike.compare([hasty])
