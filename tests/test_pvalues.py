"""P-values, against statsmodels and against the intervals that define them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import akaike
from akaike import AkaikeError, AkaikeWarning
from akaike._intervals.pvalues import searched_pvalues

LISTED = [["a"], ["a", "b"], ["b", "c"], ["c"], []]


def simulated(seed=0, n=60):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n)) + 0.8 * rng.normal(size=n)
    site = np.arange(n) % 6
    data = pd.DataFrame({"a": a, "b": b, "c": c, "site": site, "level": rng.normal(size=6)[site]})
    eta = 0.3 + 0.35 * a - 0.15 * b + 0.3 * rng.normal(size=6)[site]
    return data.assign(
        y=eta + rng.normal(size=n),
        count=rng.poisson(np.exp(eta)),
        event=1 * (rng.random(n) < special.expit(eta)),
        time=rng.exponential(np.exp(-eta)),
        size=rng.gamma(5, 1 / (5 * (3 + 0.3 * a))),
        twin=2 * b,
    )


@pytest.fixture(autouse=True)
def _without_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AkaikeWarning)
        yield


def assert_agree(estimate, null=0.0, margin=1e-4):
    """The null is inside the interval just below each p-value, and outside just above it."""
    p = estimate.pvalues.to_numpy()
    assert (np.isnan(p) == estimate.conf_int()["lower"].isna()).all()
    assert not ((p < 0) | (p > 1)).any()
    near = np.outer(p[p > 1e-10], [1 - margin, 1 + margin]).ravel()
    for alpha in [1e-4, 0.05, 0.5, 0.99, *near[near < 1]]:
        limits = estimate.conf_int(alpha)
        excludes = (limits["lower"] > null) | (limits["upper"] < null)
        assert (excludes == (p < alpha)).all(), (alpha, p, limits)


def test_one_candidate_has_the_usual_p_values():
    data = simulated()
    for response, family, usual in (("y", "gaussian", smf.ols), ("count", "poisson", smf.poisson)):
        formula = f"{response} ~ a + b + c"
        fit = akaike.average(formula, data, family=family, keep=["a", "b", "c"])
        assert_allclose(fit.pvalues, usual(formula, data).fit().pvalues, rtol=1e-5)
        assert list(fit.pvalues.index) == list(fit.params.index)


@pytest.mark.parametrize("n", [6, 24, 44, 300])
@pytest.mark.parametrize(("t", "digits"), [(0.5, 1e-9), (4, 1e-9), (30, 1e-3)])
def test_a_mixture_of_like_fits_has_students_tail(n, t, digits):
    fits = [akaike.Fit(-9, 2, n, {"a": t, name: 1}, np.eye(2), df_resid=n - 3) for name in "bc"]
    assert_allclose(akaike.compare(fits).average().pvalues["a"], 2 * stats.t.sf(t, n - 3), rtol=digits)


def test_tiny_p_values_keep_their_digits():
    data = simulated().assign(y=lambda d: d["y"] + 30 * d["a"])
    usual = smf.ols("y ~ a + b", data).fit().pvalues["a"]
    assert usual < 1e-60
    fit = akaike.average("y ~ a + b", data)
    assert_allclose([fit.pvalues["a"], fit.focus(lambda b: b["a"] ** 3).pvalues.iloc[0]], usual, rtol=1e-6)


@pytest.mark.parametrize("candidates", ["all", LISTED], ids=["largest", "mixture"])
@pytest.mark.parametrize(
    ("formula", "options", "null_mean"),
    [
        ("y ~ a + b + c", {}, 0),
        ("y ~ a + b + c", {"criterion": "mallows"}, 0),
        ("count ~ a + b + c", {"family": "poisson", "c_hat": 1.5}, 1),
        ("y ~ a + b + c", {"cov_type": "HC3"}, 0),
        ("count ~ a + b + c", {"family": "poisson", "cov_type": "cluster", "groups": "site"}, 1),
        ("event ~ a + b + c", {"family": "binomial"}, 0.5),
        ("Surv(time, event) ~ a + b + c", {"family": "cox"}, 1),
        ("y ~ a + b + c + level + (1 | site)", {"keep": ["level"]}, 0),
        ("count ~ a + b + c + level + (1 | site)", {"family": "poisson", "keep": ["level"]}, 1),
    ],
)
def test_they_agree_with_the_default_interval(formula, options, null_mean, candidates):
    data = simulated(len(formula))
    fit = akaike.average(formula, data, candidates=candidates, **options)
    assert_agree(fit)
    assert_agree(fit.scaled)
    assert_agree(fit.focus({"a": 1, "b": -1}))
    assert_agree(fit.get_prediction(data[:6]), null_mean)


@pytest.mark.parametrize("candidates", ["all", LISTED], ids=["largest", "mixture"])
@pytest.mark.parametrize("formula", ["y ~ a + b + c", "count ~ a + b + c + (1 | site)"])
def test_a_nonlinear_focus(formula, candidates):
    family = "poisson" if "count" in formula else "gaussian"
    fit = akaike.average(formula, simulated(3), family=family, candidates=candidates)
    shifted = fit.focus(lambda b: np.exp(b["a"]) - 1)
    assert_agree(shifted)
    assert_allclose(shifted.pvalues, fit.pvalues["a"], rtol=1e-6)
    if family == "gaussian":
        assert_agree(fit.focus(lambda b: b["a"] * np.exp(b["b"]) - 0.1))


@pytest.mark.parametrize("function", [np.square, np.abs, lambda a: np.maximum(a, 0)])
def test_a_focus_that_only_touches_its_null(function):
    fit = akaike.average("y ~ a + b + c", simulated())
    assert_allclose(fit.focus(lambda b: function(b["a"])).pvalues, fit.pvalues["a"], rtol=1e-3)


@pytest.mark.parametrize("candidates", ["all", LISTED], ids=["largest", "mixture"])
def test_searching_the_interval_gives_the_same(candidates):
    data = simulated()
    fit = akaike.average("y ~ a + b + c", data, candidates=candidates)
    for estimate in (fit, fit.get_prediction(data[:3].assign(a=[np.nan, 0, 9]))):
        searched = searched_pvalues(estimate._quantity, np.zeros(len(estimate.params)))
        assert_allclose(searched, estimate.pvalues, rtol=1e-5)


def test_a_ratio_whose_interval_can_be_infinite():
    fit = akaike.average("y ~ a + b + c", simulated(1), keep=["a", "b"])
    assert_agree(fit.focus(lambda b: b["a"] / b["b"]), margin=1e-3)
    assert_agree(fit.focus(lambda b: b["b"] / b["a"]), margin=1e-3)


def test_an_average_on_the_other_side_of_the_null_is_never_significant():
    rng = np.random.default_rng(0)
    a = rng.normal(size=100)
    b = a + 0.3 * rng.normal(size=100)
    data = pd.DataFrame({"a": a, "b": b, "y": 2 * b - a + rng.normal(size=100)})
    fit = akaike.average("y ~ a + b", data, keep=["a"], criterion=200)
    assert fit.params["a"] > 0 > fit.conf_int(method="largest").loc["a", "upper"]
    assert fit.pvalues["a"] == 1
    assert_agree(fit)


def test_aliased_absent_and_unscored_terms():
    data = simulated().assign(flat=1.0)
    for formula, candidates in (
        ("y ~ a + b + twin", "all"),
        ("y ~ a + b + flat", "all"),
        ("y ~ a + b + c", [["a"], ["b"]]),
        ("y ~ a + b + c", [["a"], ["a", "b"]]),
    ):
        fit = akaike.average(formula, data, candidates=candidates)
        for estimate in (fit, fit.scaled, fit.get_prediction(data[:3].assign(twin=[0, np.nan, 1]))):
            assert_agree(estimate)


def test_separation():
    data = simulated().assign(sure=lambda d: d["event"] * (d["c"] > 0.5))
    fit = akaike.average("event ~ a + sure", data, family="binomial")
    assert fit.params["sure"] == np.inf
    assert_agree(fit)
    assert_agree(fit.scaled)
    assert_agree(fit.get_prediction(data[:8]), 0.5)


def test_the_inverse_link_has_an_infinite_null_mean():
    data = simulated()
    fit = akaike.average("size ~ a + b", data, family="gamma", link="inverse")
    assert_agree(fit.get_prediction(data[:2].assign(a=[-3, -5])), np.inf)


def test_a_sampled_mixture():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 45))
    fit = akaike.average_arrays(x, x[:, 0] + rng.normal(size=30), candidates=akaike.Subsets(max_size=3))
    assert_agree(fit.focus({fit.params.index[1]: 1}), margin=1e-2)


@pytest.mark.parametrize("candidates", ["all", [["mean"], ["sd"], []]])
def test_a_likelihood_is_tested_at_its_null_values(candidates):
    y = np.random.default_rng(0).normal(0.3, 1.3, size=50)
    fit = akaike.average_likelihood(
        lambda b: stats.norm.logpdf(y, b[0], b[1]).sum(),
        {"mean": 0.0, "sd": 1.0},
        null={"sd": 1.0},
        n=50,
        candidates=candidates,
    )
    assert_agree(fit, np.array([0.0, 1.0]))
    assert_agree(fit.scaled, np.array([0.0, 1.0]))
    assert "the parameter's null value" in " ".join(fit.summary().notes)


def test_outside_fits():
    data = simulated()
    fit = akaike.compare([smf.ols(f"y ~ {terms}", data).fit() for terms in ("a", "a + b", "c")]).average()
    assert_agree(fit)
    bare = akaike.compare([akaike.Fit(-10, 1, params={"a": 1.0})]).average()
    with pytest.raises(AkaikeError, match="no covariance"):
        _ = bare.pvalues


def test_they_cannot_be_changed_and_survive_a_pickle():
    fit = akaike.average("y ~ a + b", simulated())
    before, changed = fit.pvalues.tolist(), fit.pvalues
    changed[:] = 0
    assert fit.pvalues.tolist() == pickle.loads(pickle.dumps(fit)).pvalues.tolist() == before
