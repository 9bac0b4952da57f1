"""Mixed models' intervals and bootstraps, against exact tests and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import akaike
from akaike import AkaikeError
from helpers import quietly
from mixed_data import (
    CONVERGED,
    FAMILIES,
    FORMULA,
    RANDOM_PARTS,
    dense_fit,
    only,
    simulate,
)


def test_a_balanced_design_gets_its_exact_t_intervals():
    data = simulate().assign(x=lambda d: d.x - d.groupby("g").x.transform("mean"))
    limits = akaike.average("y ~ x + w + (1 | g)", data).conf_int(0.1, method="largest")
    between = smf.ols("y ~ w", data.groupby("g")[["y", "w"]].mean()).fit().conf_int(0.1)
    within = smf.ols("y ~ x + C(g)", data).fit().conf_int(0.1)
    assert_allclose(limits.loc[["Intercept", "w"]], between, atol=CONVERGED)
    assert_allclose(limits.loc["x"], within.loc["x"], atol=CONVERGED)


def test_balanced_slopes_get_the_t_interval_of_the_groups_own_slopes(dataset):
    data = dataset("sleepstudy")
    slopes = [np.polyfit(each.days, each.reaction, 1)[0] for _, each in data.groupby("subject")]
    limits = akaike.average("reaction ~ days + (days | subject)", data).conf_int().loc["days"]
    assert_allclose(limits, stats.ttest_1samp(slopes, 0).confidence_interval(), rtol=CONVERGED)


@pytest.mark.parametrize("random", RANDOM_PARTS)
def test_unbalanced_designs_get_reml_with_satterthwaites_rule(random):
    data = simulate(seed=3, slopes=0.7).sample(80, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 80)
    fit = akaike.average(f"y ~ x + w + {random}", data, var_weights=weights)
    expected = dense_fit(data, ["x", "w"], random, weights=weights, restricted=True)
    assert_allclose(fit.conf_int(method="largest"), [expected.limits(row) for row in np.eye(3)], atol=1e-3)
    contrast = fit.focus({"x": 1, "w": -2}).conf_int(method="largest")
    assert_allclose(np.ravel(contrast), expected.limits(np.array([0, 1, -2])), atol=1e-3)
    prediction = fit.get_prediction({"x": [2], "w": [1]}).conf_int(method="largest")
    assert_allclose(np.ravel(prediction), expected.limits(np.array([1, 2, 1])), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize("method", ["largest", "mixture"])
def test_generalised_models_widen_what_only_groups_replicate(family, method):
    fit = only("y ~ x + w + (1 | g)", simulate(family), family=family)
    limits = fit.conf_int(method=method).loc[["x", "w"]]
    margins = fit.bse[["x", "w"]] * [stats.norm.ppf(0.975), np.sqrt(10 / 8) * stats.t.ppf(0.975, 8)]
    centers = fit.params[["x", "w"]]
    assert_allclose(limits, np.transpose([centers - margins, centers + margins]), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_that_barely_varies_within_groups_is_widened_too(family):
    data = simulate(family, n_groups=8)
    fits = [only(FORMULA, data.assign(w=data.w + noise * data.half), family=family) for noise in (0, 1e-4)]
    assert_allclose(*(fit.conf_int(method="mixture") for fit in fits), atol=2e-3)


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_coverage_for_a_column_that_varies_mostly_between_groups(noise):
    """Wald's intervals cover about 85%."""
    data = simulate("poisson", seed=1, n_groups=8).assign(w=lambda d: d.w + noise * d.z)
    fit = akaike.average("y ~ x + w + (1 | g)", data, family="poisson")
    assert 0.92 <= fit.coverage(600, methods=["default"], rng=0).coverage["default", "w"] <= 0.99


def test_a_random_slope_is_replicated_by_its_groups():
    fit = only("y ~ x + (x | g)", simulate("poisson", slopes=0.3), family="poisson")
    margin = np.sqrt(10 / 9) * stats.t.ppf(0.975, 9) * fit.bse["x"]
    assert_allclose(fit.conf_int().loc["x"], fit.params["x"] + np.array([-margin, margin]), atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_transformed_coefficient_gets_the_transformed_limits(family):
    fit = akaike.average(FORMULA, simulate(family), family=family)
    limits = fit.focus(lambda b: np.exp(b["w"])).conf_int(method="largest")
    assert_allclose(np.ravel(limits), np.exp(fit.conf_int(method="largest").loc["w"]), rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    "method",
    ["largest", "mixture", "hjort-claeskens", "mata", "revised", "buckland", "asymptotic", "post-aic"],
)
def test_every_method_for_a_sure_effect_in_many_groups(family, method):
    data = simulate(family, n_groups=300)
    fit = akaike.average("y ~ x + z + (1 | g)", data, family=family)
    largest = only("y ~ x + z + (1 | g)", data, family=family)
    standardised = (fit.conf_int(method=method, rng=0).loc["x"] - largest.params["x"]) / largest.bse["x"]
    # post-aic takes the law given that AIC chose x, which it does beyond sqrt(2) standard errors.
    limit = stats.norm.isf(0.025 * (stats.chi2.sf(2, 1) if method == "post-aic" else 1))
    assert_allclose(standardised, [-limit, limit], atol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_coverage_with_eight_groups(family):
    fit = akaike.average("y ~ x + w + (1 | g)", simulate(family, seed=1, n_groups=8), family=family)
    coverage = fit.coverage(400, methods=["default", "hjort-claeskens"], rng=0).coverage
    assert 0.92 <= coverage["default", "w"] <= 0.99
    assert coverage["hjort-claeskens", "w"] < 0.91


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_the_bootstrap_varies_the_groups(family, kind):
    """Resampling single rows would halve the standard error of w."""
    fit = only("y ~ x + w + (1 | g)", simulate(family, n_groups=60), family=family)
    boot = fit.bootstrap(200, kind=kind, rng=0)
    assert boot.n_failed == 0
    assert_allclose(boot.bse, fit.bse, rtol=0.25)


def test_a_group_drawn_twice_counts_as_two():
    data = simulate(n_groups=3)
    formula, groups = "y ~ x + (1 | g/half)", [each for _, each in data.groupby("g")]
    draws = {tuple(sorted(draw)) for draw in np.ndindex(3, 3, 3)}
    resamples = [pd.concat(groups[g].assign(g=new) for new, g in enumerate(draw)) for draw in draws]
    possible = np.array([akaike.average(formula, each).params for each in resamples])
    replicates = np.asarray(akaike.average(formula, data).bootstrap(40, rng=0).replicates)
    gaps = np.abs(replicates[:, None] - possible).max(axis=2)
    assert gaps.min(axis=1).max() < CONVERGED and len(set(gaps.argmin(axis=1))) > 5


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        ("(1 | g) + (1 | h)", {}, "'g' cross 'h'.*parametric"),
        ("(1 | g)", {"groups": "cell"}, "cross those given"),
        ("(1 | g)", {"kind": "wild"}, "no random effects"),
        ("(1 | g)", {"kind": "residual"}, "no random effects"),
    ],
)
def test_bootstraps_that_would_split_groups_are_refused(random, options, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(f"y ~ x + {random}", simulate()).bootstrap(20, **options)


@pytest.mark.parametrize("random", ["(1 | g)", "(x | g)"])
def test_intervals_with_a_huge_group_variance(random):
    data = simulate(slopes=0.5)
    small, large = (only(f"I(y + {size} * w) ~ x + {random}", data).conf_int() for size in (1e3, 5e4))
    assert_allclose(large.loc["Intercept"] / 5e4, small.loc["Intercept"] / 1e3, rtol=0.02)
    assert_allclose(large.loc["x"], small.loc["x"], atol=0.01)


@pytest.mark.parametrize("method", ["largest", "mixture"])
def test_intervals_do_not_depend_on_how_the_slopes_are_written(method):
    data = simulate("poisson", n_groups=8, size=20, slopes=0.3)

    def limits(formula):
        return quietly(akaike.average, formula, data, family="poisson").conf_int(method=method).to_numpy()

    plain = limits("y ~ x + (x | g)")
    for formula in ("y ~ center(x) + (x | g)", "y ~ x + (scale(x) | g)"):
        assert_allclose(limits(formula)[1], plain[1], rtol=1e-4)
    assert_allclose(limits("y ~ f + (0 + f | g)"), limits("y ~ f + (f | g)"), atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "n_groups", "name"),
    [
        ("y ~ x + treated + (1 | g)", 2, "treated"),
        ("y ~ x + C(g) + (1 | g)", 8, "C(g)[T.1]"),
        ("y ~ x + treated + (1 | g/h)", 2, "treated"),
        ("y ~ x * treated + (0 + x | g)", 2, "x:treated"),
    ],
)
def test_an_effect_that_no_group_replicates_is_never_significant(formula, n_groups, name):
    for seed in range(10):
        rng, g = np.random.default_rng(seed), np.arange(80) % n_groups
        data = pd.DataFrame({"g": g, "h": np.arange(80) // 16, "treated": g % 2, "x": rng.normal(size=80)})
        data["y"] = rng.normal(size=n_groups)[g] * (data["x"] if "0 +" in formula else 1) + rng.normal(
            size=80
        )
        fit = akaike.average(formula, data)
        lower, upper = fit.conf_int().loc[name]
        assert lower < -100 and upper > 100 and fit.pvalues[name] > 0.3
        assert "0 +" in formula or np.ptp(fit.conf_int().loc["x"]) < 1
