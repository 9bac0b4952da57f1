"""Intervals for a new observation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import akaike
from akaike import AkaikeError, AkaikeWarning

LISTED = [["a"], ["b"], []]
DRAWS = {
    "gaussian": lambda rng, eta: 5 * np.exp(eta) + 0.5 * rng.normal(size=eta.shape),
    "poisson": lambda rng, eta: rng.poisson(200 * np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(4, 10 * np.exp(eta))),
    "binomial": lambda rng, eta: rng.binomial(400, special.expit(eta)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta)),
    "inverse_gaussian": lambda rng, eta: rng.wald(np.exp(eta), 6),
}


def simulated(family="gaussian", n=40, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    return pd.DataFrame({"a": a, "b": b, "w": rng.integers(1, 5, n), "y": DRAWS[family](rng, 0.3 * a)})


NEW = pd.DataFrame({"a": [0, 1, -4, 2], "b": [0, -1, 5, 2], "w": [1, 2, 3, 4]}, index=list("pqrs"))


@pytest.mark.parametrize("method", [None, "largest", "mixture"])
def test_one_linear_candidate_equals_statsmodels(method):
    data, options = simulated(), {"keep": ["a", "b"]}
    weighted = smf.wls("y ~ a + b", data, weights=data["w"]).fit()
    robust = smf.ols("y ~ a + b", data).fit(cov_type="HC3", use_t=True)
    cases = [
        ({"cov_type": "HC3"}, {}, robust.get_prediction(NEW)),
        ({}, {}, smf.ols("y ~ a + b", data).fit().get_prediction(NEW)),
        (
            {"var_weights": "w"},
            {"var_weights": "w"},
            weighted.get_prediction(NEW, weights=NEW["w"]),
        ),
        (
            {"freq_weights": "w"},
            {},
            smf.ols("y ~ a + b", data.loc[data.index.repeat(data["w"])]).fit().get_prediction(NEW),
        ),
    ]
    for fitted, new, usual in cases:
        prediction = akaike.average("y ~ a + b", data, **options, **fitted).get_prediction(NEW, **new)
        frame = prediction.summary_frame(0.1, obs=True, method=method)
        columns = ["mean", "mean_se", "obs_ci_lower", "obs_ci_upper"]
        assert_allclose(frame, usual.summary_frame(0.1)[columns], rtol=1e-9)
        assert list(frame.index) == list("pqrs")


def test_the_fitted_rows_keep_their_own_weights():
    data = simulated()
    fit = akaike.average("y ~ a + b", data, var_weights="w")
    usual = smf.wls("y ~ a + b", data, weights=data["w"]).fit().get_prediction()
    assert_allclose(fit.get_prediction().conf_int(obs=True), usual.conf_int(obs=True), rtol=1e-9)


def test_a_linear_mixture_pools_the_models_own_intervals():
    data = simulated(seed=3).assign(y=lambda d: d["y"] - 1.4 * d["a"])
    fits = [smf.ols(f"y ~ {terms}", data).fit() for terms in ("a", "b", "1")]
    k = np.array([3, 3, 2])
    weights = special.softmax(-(-2 * np.array([f.llf for f in fits]) + 2 * k * 40 / (40 - k - 1)) / 4)
    mean, se = np.array([[(p := f.get_prediction(NEW)).predicted_mean[2], p.se_obs[2]] for f in fits]).T

    def quantile(weights, level):
        return optimize.brentq(
            lambda y: weights @ stats.t.cdf(y, 41 - k, mean, se) / weights.sum() - level, -50, 50
        )

    both = np.array([[quantile(w, level) for level in (0.025, 0.975)] for w in (weights, weights * se**2)])
    found = akaike.average("y ~ a + b", data, candidates=LISTED).get_prediction(NEW).conf_int(obs=True)
    assert_allclose(found.loc["r"], [both[:, 0].min(), both[:, 1].max()], rtol=1e-8)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts_are_quantiles_of_the_predictive_distribution(family):
    data, new = simulated(family), pd.concat([NEW, NEW * 6])
    if family == "poisson":
        fit = akaike.average("y ~ a + b", data, family=family, keep=["a", "b"]).get_prediction(new)
        usual, law = (
            smf.glm("y ~ a + b", data, family=sm.families.Poisson()),
            lambda eta: stats.poisson(np.exp(eta)),
        )
    else:
        fit = akaike.average("y ~ a + b", data, family=family, keep=["a", "b"], trials=400)
        fit = fit.get_prediction(new, trials=900)
        usual = smf.glm("y + I(400 - y) ~ a + b", data, family=sm.families.Binomial())
        law = lambda eta: stats.binom(900, special.expit(eta))  # noqa: E731
    linear = usual.fit().get_prediction(new, which="linear")
    scores = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    counts = law(linear.predicted + linear.se * scores)
    lower, upper = fit.conf_int(obs=True).to_numpy().T
    for limit, level in ((lower, 0.025), (upper, 0.975)):
        assert (limit % 1 == 0).all()
        assert (counts.cdf(limit - 1).mean(axis=0) < level + 1e-4).all()
        assert (counts.cdf(limit).mean(axis=0) > level - 1e-4).all()


@pytest.mark.parametrize("candidates", ["all", LISTED], ids=["largest", "mixture"])
@pytest.mark.parametrize("family", DRAWS)
def test_coverage(family, candidates):
    rng, covered = np.random.default_rng(1), []
    options = {"trials": 400} if family == "binomial" else {}
    link = "log" if family == "gaussian" else None
    for seed in range(100, 140):
        data = simulated(family, 40, seed)
        fit = akaike.average(
            "y ~ a + b", data, family=family, link=link, candidates=candidates, **options,
            c_hat=1.0 if family in ("poisson", "binomial") else None,
        )  # fmt: skip
        lower, upper = fit.get_prediction(NEW[:2], **options).conf_int(0.1, obs=True).to_numpy().T
        y = DRAWS[family](rng, np.tile(0.3 * NEW["a"][:2], (500, 1)))
        covered.append([np.mean(y >= lower), np.mean(y <= upper)])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.018)


def test_overdispersion_and_variance_weights_scale_the_spread():
    data = simulated("poisson", n=2000)

    def length(c_hat, **new):
        fit = akaike.average("y ~ a", data, family="poisson", c_hat=c_hat)
        return np.diff(fit.get_prediction(NEW[:2], **new).conf_int(obs=True)).ravel()

    assert_allclose(length(4.0), 2 * length(1.0), rtol=0.04)
    assert_allclose(length(4.0, var_weights=4), length(1.0), atol=1)


def test_binary_responses_missing_rows_and_separation():
    data = simulated(n=400).assign(y=lambda d: 1 * (d["y"] > 5))
    new = pd.DataFrame({"a": [-3, 0, 3, np.nan], "b": 0.0})
    prediction = akaike.average("y ~ a + b", data, family="binomial").get_prediction(new)
    assert_array_equal(prediction.conf_int(obs=True), [[0, 0], [0, 1], [1, 1], [np.nan, np.nan]])
    with pytest.warns(AkaikeWarning, match="separation"):
        fit = akaike.average("y ~ a", data.assign(y=1 * (data["a"] > 0)), family="binomial")
    assert_array_equal(fit.get_prediction(new[:1], trials=5).conf_int(obs=True), [[0, 5]])
    for family in ("gaussian", "gamma"):
        fit = akaike.average("y ~ a + b", simulated(family), family=family)
        limits = fit.get_prediction(new, var_weights=[1, np.nan, 1, 1]).conf_int(obs=True)
        assert limits.isna().all(axis=1).tolist() == [False, True, False, True]
        assert fit.get_prediction(new[:0]).conf_int(obs=True).shape == (0, 2)


def test_a_binomial_frame_is_in_successes_and_keeps_its_trials():
    fit = akaike.average("y ~ a + b", simulated("binomial"), family="binomial", trials=400)
    trials = np.array([10.0, 100.0, 1000.0, 50.0])
    prediction, expected = fit.get_prediction(NEW, trials=trials), fit.predict(NEW) * trials
    trials[:] = 1
    frame = pickle.loads(pickle.dumps(prediction)).summary_frame(obs=True)
    assert_allclose(frame["estimate"], expected)
    assert ((frame["lower"] < expected) & (expected < frame["upper"])).all()


def test_refusals():
    data = simulated("binomial").assign(g=np.arange(40) % 5, event=1)
    linear = akaike.average("y ~ a", data, var_weights="w")
    binomial = akaike.average("y ~ a", data, family="binomial", trials=400)
    for estimate, message in (
        (linear, "not for coefficients"),
        (linear.focus({"a": 1}), "a focus"),
        (linear.get_prediction(NEW), "had var_weights"),
        (binomial.get_prediction(NEW), "had trials"),
        (binomial.get_prediction(which="linear"), 'which="mean"'),
        (akaike.average("y ~ a + (1 | g)", data).get_prediction(NEW), "mixed models"),
        (akaike.average("Surv(y, event) ~ a", data, family="cox").get_prediction(NEW), "Cox"),
        (akaike.compare([smf.ols("y ~ a", data).fit()]).average(), "made elsewhere"),
    ):
        with pytest.raises(AkaikeError, match=message):
            estimate.conf_int(obs=True)
    for call, message in (
        (lambda: linear.get_prediction().conf_int(obs=True, method="revised"), "not for a new observation"),
        (lambda: linear.get_prediction().conf_int(obs="yes"), "True or False"),
        (lambda: linear.get_prediction().conf_int(2, obs=True), "alpha"),
        (lambda: linear.get_prediction(NEW, trials=3), "only to family='binomial'"),
        (lambda: linear.get_prediction(NEW, var_weights=0), "positive"),
        (lambda: linear.get_prediction(NEW, var_weights=[1, 2]), "4 rows"),
        (lambda: linear.get_prediction(var_weights=2), "goes with new data"),
        (lambda: binomial.get_prediction(NEW, trials=2.5), "whole number"),
        (lambda: binomial.get_prediction(NEW, trials="n"), "no column 'n'"),
    ):
        with pytest.raises(AkaikeError, match=message):
            call()
