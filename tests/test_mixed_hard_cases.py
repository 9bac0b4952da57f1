"""Mixed models that are refused, singular, separated or aliased."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import akaike
from akaike import AkaikeError, AkaikeWarning
from mixed_data import (
    CONVERGED,
    FAMILIES,
    FORMULA,
    assert_same,
    dense_fit,
    only,
    simulate,
)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + (1 | one)", "gaussian", r"only one group.*\(1 \| one\)"),
        ("y ~ x + (1 | row)", "gaussian", "an effect for every row"),
        ("y ~ x + (1 | row)", "binomial", "response is constant within each group"),
        ("half ~ x + (1 | cell)", "binomial", "response is constant within each group"),
        ("w ~ x + (1 | g)", "gaussian", "response is constant within each group"),
        ("y ~ x + (w | g)", "poisson", "'w' is constant within each group"),
        ("y ~ x + (I(g % 2 - 0.5) || g)", "poisson", "cannot be told from each other"),
        ("y ~ x + (1 | g) + (x | g)", "gaussian", r"\(1 \| g\) \+ \(1 \+ x \| g\) cannot be told"),
        ("y ~ x + (x | g) + (z | g)", "binomial", "cannot be told"),
        ("y ~ x + (1 | g) + (1 | w)", "gaussian", "cannot be told"),
        ("y ~ x + (1 | g) + (0 + f | g)", "gaussian", "cannot be told"),
        ("y ~ x + (x + I(2 * x) || g)", "gaussian", "cannot be told"),
        ("y ~ x + (0 + C(row % 10) || g)", "gaussian", "from the residual variance"),
        ("y ~ x + (x + I(2 * x) | g)", "gaussian", "linearly dependent"),
        ("y ~ x + (y | g)", "gaussian", "response 'y' is also in"),
        ("y ~ x + (1 | y)", "poisson", "response 'y' is also in"),
        ("y ~ x + (. | g)", "gaussian", "name the columns"),
        ("y ~ x + (1 | site)", "gaussian", "'site', which is not a column"),
        ("y ~ x + 1 | g", "gaussian", "in parentheses"),
        ("y ~ x + (0 + C(h) * f | g)", "gaussian", "171 variances and correlations, and the limit is 100"),
        ("I(x > w) ~ x + z + (1 | g)", "binomial", "separation within groups"),
    ],
)
def test_refusals(formula, family, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(formula, simulate(family), family=family)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "these families and links"),
        ({"family": "poisson", "link": "identity"}, "these families and links"),
        ({"criterion": "mallows"}, "no random effects"),
        ({"criterion": "jackknife"}, "no random effects"),
    ],
)
def test_options_without_a_meaning(options, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(FORMULA, simulate("poisson").eval("y = y + 1"), **options)


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=60_000), "a": rng.choice(8000, 60_000), "b": rng.choice(8000, 60_000)}
    with pytest.raises(AkaikeError, match="limit is about 5,000"):
        akaike.average("y ~ (1 | a) + (1 | b)", data)


def test_an_uncorrelated_slope_that_is_constant_within_groups_scales_their_variance():
    data = simulate(seed=1, n_groups=20).assign(x=lambda d: d.w, y=lambda d: d.y + d.w * (d.g % 3 - 1) * 2)
    fit, expected = only("y ~ z + (x || g)", data), dense_fit(data, ["z"], "(x || g)")
    assert_allclose(fit.variance_components.sd, expected.sds, atol=1e-3)
    assert expected.sds[1] > 1


def test_a_missing_group_drops_its_row():
    data = simulate()
    with pytest.warns(AkaikeWarning, match="dropped 3 of 100 rows.*'g'"):
        fit = akaike.average(FORMULA, data.assign(g=data.g.astype(str).where(data.row > 2)))
    assert_same(fit, akaike.average(FORMULA, data[3:]))


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_a_variance_of_zero_gives_the_model_without_it(family):
    group = simulate(family, n_groups=1, size=30)
    data = pd.concat(group.assign(g=g) for g in range(6))
    fit, plain = (akaike.average(f"y ~ x + z{part}", data, family=family) for part in (" + (1 | g)", ""))
    assert_allclose(fit.table().loglik, plain.table().loglik, rtol=0, atol=1e-7)
    assert_array_equal(fit.table().k, plain.table().k + 1)
    assert_allclose(fit.params, plain.params, atol=CONVERGED)
    assert fit.variance_components.sd["g", "Intercept"] < CONVERGED
    assert_allclose(fit.random_effects["g"], 0, atol=1e-7)
    assert np.isfinite(fit.conf_int()).all(axis=None)


def test_counts_without_overdispersion_get_the_poisson_fit():
    data = simulate("binomial")
    fit, poisson = (akaike.average(FORMULA, data, family=name) for name in ("negative_binomial", "poisson"))
    assert_allclose(fit.table().loglik, poisson.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(fit.bse, poisson.bse, rtol=1e-3)


def test_overdispersion_is_judged_given_the_groups():
    akaike.average(FORMULA, simulate("poisson", n_groups=40), family="poisson")
    with pytest.warns(AkaikeWarning, match="overdispersion"):
        akaike.average(FORMULA, simulate("negative_binomial", n_groups=40), family="poisson")


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_a_level_of_zeros_is_scored_at_the_supremum(family):
    data = simulate(family, n_groups=20).assign(c=lambda d: 1.0 * (d.f == "c"), y=lambda d: d.y * (1 - d.c))
    with pytest.warns(AkaikeWarning, match="separation.* c"):
        fit = only("y ~ x + c + (1 | g)", data, family=family)
    rest = only("y ~ x + (1 | g)", data[data.c == 0], family=family)
    assert fit.table().loglik.item() == pytest.approx(rest.table().loglik.item(), abs=1e-6)
    assert_allclose(fit.params, [*rest.params, -np.inf], atol=CONVERGED)
    assert_allclose(fit.bse["x"], rest.bse["x"], rtol=1e-3)
    assert_allclose(fit.predict(random=True), rest.predict(data, random=True) * (1 - data.c), atol=1e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_groups_of_zeros_are_shrunk(family):
    data = simulate(family).assign(y=lambda d: d.y * (d.g > 2))
    fit, expected = only("y ~ x + (1 | g)", data, family=family), dense_fit(data, ["x"], family=family)
    assert_allclose(fit.predict(random=True, which="linear"), expected.eta, atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_aliased_columns(family):
    data = simulate(family).assign(twin=lambda d: d.x)
    with pytest.warns(AkaikeWarning, match="rank-deficient.*x, twin"):
        fit = akaike.average("y ~ x + twin + w + (1 | g)", data, family=family)
    assert fit.n_skipped == 2 and fit.importance["x"] == pytest.approx(fit.importance["twin"])
    expected = akaike.average("y ~ x + w + (1 | g)", data, family=family).conf_int(method="largest")
    assert_allclose(fit.conf_int(method="largest").loc["w"], expected.loc["w"], atol=CONVERGED)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nearly_collinear_columns(family):
    data = simulate(family).assign(near=lambda d: d.x + 1e-7 * d.z)
    fit, expected = (only(f"y ~ x + {name} + (1 | g)", data, family=family) for name in ("near", "z"))
    assert fit.table().loglik.item() == pytest.approx(expected.table().loglik.item(), abs=1e-6)
    assert_allclose(fit.conf_int().loc["near"] * 1e-7, expected.conf_int().loc["z"], atol=1e-3)


def test_more_terms_than_rows():
    data, rng = simulate(n_groups=6, size=5), np.random.default_rng(0)
    data = data.assign(**{f"v{j}": rng.normal(size=30) for j in range(40)})
    formula = f"y ~ {' + '.join(f'v{j}' for j in range(40))} + (1 | g)"
    fit = akaike.average(formula, data, candidates=akaike.Subsets(max_size=2))
    best = fit.table().iloc[0]
    assert best.loglik == pytest.approx(dense_fit(data, best.terms).loglik, abs=1e-6)
    assert fit.conf_int().attrs["method"] == "mixture" and np.isfinite(fit.conf_int()).all(axis=None)


def test_complete_separation_is_scored_at_the_supremum():
    with pytest.warns(akaike.AkaikeWarning, match="separation"):
        fit = akaike.average("I(x > 0) ~ x + z + (1 | g)", simulate(), family="binomial")
    assert fit.params["x"] == np.inf and fit.n_skipped == 0
    assert_allclose(fit.table().loglik[["x", "x + z"]], 0, atol=1e-8)


def test_a_separated_level_with_a_random_slope():
    data = simulate("poisson", size=30).assign(y=lambda d: d.y.where(d.f != "c", 0))
    with pytest.warns(akaike.AkaikeWarning, match="separation"):
        fit = akaike.average("y ~ x + f + (f | g)", data, family="poisson", keep=["f"])
    rest = akaike.average("y ~ x + f + (f | g)", data[data.f != "c"], family="poisson", keep=["f"])
    assert fit.params["f[T.c]"] == -np.inf
    assert_allclose(fit.table().loglik, rest.table().loglik, atol=1e-5)


@pytest.mark.parametrize(
    "formula",
    [
        "I(x + w) ~ x + z + (1 | g)",
        "I(2 * x) ~ x + z + (1 | g)",
        "I(w * x) ~ z + (x | g)",
        "I(w + h**2) ~ z + (1 | g) + (1 | h)",
        "I(y + 1e8 * w) ~ x + (1 | g)",
        "I(y + 1e7 * w) ~ x + (1 | g/half)",
    ],
)
def test_a_perfect_fit_given_the_groups_is_refused(formula):
    with pytest.raises(akaike.AkaikeError, match=r"perfect fit.*groups' effects"):
        akaike.average(formula, simulate())


def test_a_refusal_suggests_no_option_that_is_refused_too():
    fit = akaike.average("y ~ x + (1 | g) + (1 | h)", simulate("binomial"), family="binomial", var_weights=2)
    for kind in ("pairs", "parametric"):
        with pytest.raises(akaike.AkaikeError, match="has no bootstrap"):
            fit.bootstrap(9, kind=kind)
    with pytest.raises(akaike.AkaikeError, match="drop groups"):
        fit.bootstrap(9, kind="parametric", groups="g")
    with pytest.raises(akaike.AkaikeError, match="random must be True"):
        fit.predict(random=["g"])
