"""Predictions and derived quantities across links and curves, against brute force."""

import math
import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from akaike import AkaikeError, Fit, Subsets, average_fits, compare
from compare_data import make_data

DATA = make_data()
NEW = pd.DataFrame({"x": [-12.0, -1.0, 0.5, 6.0]})
LINKS = {name: getattr(sm.families.links, name)() for name in ("Logit", "Probit", "CLogLog")}
RESULTS = {
    name: smf.glm("successes + failures ~ x", DATA, family=sm.families.Binomial(link)).fit()
    for name, link in LINKS.items()
}


def tail_limits(comparison, scores, errors, bracket, alpha=0.05):
    """By the definition of the mixture. `scores(x)` are the models' t statistics of the value x."""
    weights = np.sqrt(comparison.table()["weight"][list(RESULTS)].to_numpy())
    ratios = errors / np.exp(np.average(np.log(errors), weights=weights))

    def limit(each, area):
        return optimize.brentq(
            lambda x: np.average(special.ndtr(scores(x)), weights=each) - area, *bracket, xtol=1e-15
        )

    both = (weights, weights * np.minimum(ratios, 3) ** 2)
    return min(limit(each, alpha / 2) for each in both), max(limit(each, 1 - alpha / 2) for each in both)


def linear_predictor(result, x):
    return result.params @ [1, x], math.sqrt([1, x] @ result.cov_params().to_numpy() @ [1, x])


def test_predictions_across_links():
    comparison = compare(RESULTS)
    table = comparison.get_prediction(NEW).summary_frame()
    weights = comparison.table()["weight"][list(RESULTS)].to_numpy()
    own = [result.get_prediction(NEW) for result in RESULTS.values()]
    means, errors = np.array([each.predicted_mean for each in own]), np.array([each.se_mean for each in own])
    assert_allclose(table["estimate"], weights @ means)
    assert_allclose(table["se"], np.sqrt(weights @ (errors**2 + (means - weights @ means) ** 2)))
    for row, x in enumerate(NEW["x"]):
        eta, se = np.array([linear_predictor(result, x) for result in RESULTS.values()]).T
        center = means[weights.argmax(), row]
        slopes = np.array([1 / link.deriv(center) for link in LINKS.values()])

        def scores(p, eta=eta, se=se):
            return (np.array([link(p) for link in LINKS.values()]) - eta) / se

        expected = tail_limits(comparison, scores, se * slopes, (1e-15, 1 - 1e-15))
        assert_allclose(table.iloc[row, 2:], expected, rtol=1e-4)
    assert table.attrs["method"] == "mixture"
    far = comparison.get_prediction({"x": [-1e4, -80, 80, 1e4, np.nan]}).conf_int(1e-4).to_numpy()
    assert ((far[:4] >= 0) & (far[:4] <= 1)).all()
    assert np.isnan(far[4]).all()


def ed50(link):
    return lambda b: (link(0.5) - b["Intercept"]) / b["x"]


def test_an_ed50_across_links_pools_fiellers_intervals():
    comparison = compare(RESULTS)
    functions = {name: ed50(link) for name, link in LINKS.items()}
    focus = comparison.focus(functions)
    weights = comparison.table()["weight"][list(RESULTS)].to_numpy()
    values = np.array([functions[name](result.params) for name, result in RESULTS.items()])
    errors = np.array(
        [
            linear_predictor(each, x)[1] / each.params["x"]
            for each, x in zip(RESULTS.values(), values, strict=True)
        ]
    )
    assert focus.params["focus"] == pytest.approx(weights @ values)
    assert focus.bse["focus"] == pytest.approx(
        np.sqrt(weights @ (errors**2 + (values - weights @ values) ** 2))
    )

    def scores(x):
        eta, se = np.array([linear_predictor(result, x) for result in RESULTS.values()]).T
        return (eta - [link(0.5) for link in LINKS.values()]) / se

    center = values[weights.argmax()]
    slopes = (scores(center + 1e-5) - scores(center - 1e-5)) / 2e-5
    limits = focus.conf_int(0.3).to_numpy()[0]
    assert_allclose(limits, tail_limits(comparison, scores, 1 / slopes, (-3, 3), 0.3), rtol=1e-4)
    exponential = comparison.focus({name: lambda b, f=f: np.exp(f(b)) for name, f in functions.items()})
    assert_allclose(exponential.conf_int(0.3).to_numpy()[0], np.exp(limits), rtol=1e-4)
    shifted = comparison.focus({name: lambda b, f=f: f(b) - limits[0] for name, f in functions.items()})
    assert shifted.pvalues["focus"] == pytest.approx(0.3, rel=1e-4)


@pytest.mark.parametrize("function", [lambda b: np.exp(b.get("z", 0)), lambda b: b["x"] + b.get("z", 0)])
def test_one_focus_for_all_is_that_of_the_average(function):
    results = [smf.ols(f"y ~ {right}", DATA).fit() for right in ("x", "x + z", "x + z + f")]
    comparison = compare(results, prior=[1, 2, 3])
    expected = comparison.average().focus(function)
    assert_allclose(comparison.focus(function).summary_frame(), expected.summary_frame(), rtol=1e-6)
    assert_allclose(comparison.focus(function).pvalues, expected.pvalues, rtol=1e-4, atol=1e-130)


def test_a_ratio_whose_denominator_may_be_zero_is_unbounded():
    comparison = compare([Fit(-1, 2, 50, {"a": 3, "b": 0.5}, np.eye(2))])
    assert list(comparison.focus(lambda b: b["a"] / b["b"]).conf_int().iloc[0]) == [-np.inf, np.inf]


def logistic(params, new):
    return special.expit(params["Intercept"] + params["x"] * new["x"])


def by_matrix(params, new):
    return special.expit(np.column_stack([np.ones(len(new)), new["x"]]) @ list(params.values()))


def by_math(params, new):
    return [1 / (1 + math.exp(-params["Intercept"] - params["x"] * x)) for x in new["x"]]


def as_fit(result, predict):
    return Fit(result.llf, 2, result.nobs, result.params, result.cov_params(), predict=predict)


@pytest.mark.parametrize("c_hat", [None, 1.5])
@pytest.mark.parametrize("predict", [logistic, by_matrix, by_math])
def test_a_users_function_is_as_good_as_the_result(predict, c_hat):
    expected = compare(RESULTS, c_hat=c_hat).get_prediction(NEW).summary_frame()
    comparison = compare(RESULTS | {"Logit": as_fit(RESULTS["Logit"], predict)}, c_hat=c_hat)
    new = NEW.copy()
    prediction = pickle.loads(pickle.dumps(comparison)).get_prediction(new)
    new.loc[:, "x"] = 0.0
    assert_allclose(prediction.summary_frame(), expected, rtol=1e-5)


def saturating(params, x):
    return params["top"] * x / (params["half"] + x)


def test_a_curves_limits_are_its_range_over_the_wald_region():
    params, cov, x = (
        {"top": 10.0, "half": 2.0},
        np.array([[1.0, 0.3], [0.3, 0.25]]),
        np.array([0, 0.3, 2, 30]),
    )
    comparison = compare([Fit(-5, 3, 12, params, cov, df_resid=10, predict=saturating)])
    angles = np.linspace(0, 2 * np.pi, 20_000)
    edge = stats.t.ppf(0.975, 10) * np.linalg.cholesky(cov) @ [np.cos(angles), np.sin(angles)]
    values = saturating({"top": 10 + edge[0], "half": 2 + edge[1]}, x[:, None])
    expected = np.column_stack([values.min(axis=1), values.max(axis=1)])
    assert_allclose(comparison.get_prediction(x).conf_int(), expected, rtol=1e-3)
    assert_allclose(comparison.average().get_prediction(x).conf_int(method="largest"), expected, rtol=1e-3)


def test_curves_that_disagree_get_an_interval_that_holds_both():
    fits = [
        Fit(-10, 1, 50, {"a": 10.0}, [[0.25]], predict=lambda b, new: b["a"]),
        Fit(-10, 1, 50, {"a": 10.0}, [[0.25]], predict=lambda b, new: b["a"] * new["x"]),
    ]
    table = compare(fits).get_prediction({"x": np.array([3.0])}).summary_frame()
    assert table["estimate"][0] == pytest.approx(20)
    assert table["lower"][0] == pytest.approx(10 + 0.5 * special.ndtri(0.05))
    assert 32 < table["upper"][0] < 33
    assert_allclose(compare(fits[:1]).predict(NEW), [10] * 4)


def test_a_function_may_give_a_column_for_each_category():
    def both(params, new):
        return pd.DataFrame({"no": 1 - logistic(params, new), "yes": logistic(params, new)})

    average = compare([as_fit(RESULTS["Logit"], both)]).average()
    assert average.predict(NEW).shape == (4, 2)
    expected = compare([RESULTS["Logit"]]).get_prediction(NEW).summary_frame()
    assert_allclose(average.get_prediction(NEW).summary_frame().xs("yes", level=1), expected, rtol=1e-6)


def test_without_a_covariance_there_are_only_estimates():
    comparison = compare([Fit(-1, 2, 9, {"top": 4, "half": 1}, predict=saturating)])
    for estimate in (comparison.get_prediction(np.ones(1)), comparison.focus(lambda b: b["top"] / 2)):
        assert list(estimate.params) == [2]
        assert estimate.bse.isna().all()
        with pytest.raises(AkaikeError, match="no covariance"):
            estimate.conf_int()


def test_a_pickle_holds_what_pickles():
    comparison = compare({"own": as_fit(RESULTS["Logit"], lambda b, new: logistic(b, new))})
    assert_allclose(deepcopy(comparison).predict(NEW), comparison.predict(NEW))
    loaded = pickle.loads(pickle.dumps(comparison))
    assert loaded.table().equals(comparison.table())
    with pytest.raises(
        AkaikeError, match="'own' cannot predict: its predict function was left out of a pickle"
    ):
        loaded.predict(NEW)
    for estimate in (comparison.get_prediction(NEW), comparison.focus(lambda b: b["x"])):
        table = estimate.summary_frame()
        loaded = pickle.loads(pickle.dumps(estimate))
        assert loaded.summary_frame().equals(table)
        with pytest.raises(AkaikeError, match="left out of a pickle"):
            loaded.conf_int(0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.focus({"Logit": ed50(LINKS["Logit"])}), "no function for model"),
        (lambda c: c.focus({"logit": ed50(LINKS["Logit"])}), "did you mean 'Logit'"),
        (lambda c: c.focus({"x": 1}), "must be a function"),
        (lambda c: c.focus(lambda b: b["dose"]), "cannot give the focus: the focus names 'dose'"),
        (lambda c: c.focus(lambda b: math.exp(b["x"])), "use NumPy"),
        (lambda c: c.get_prediction(NEW).conf_int(method="largest"), "does not match the models' parameters"),
        (lambda c: c.predict(NEW, which="response"), "which must be one of"),
        (lambda c: c.add({"own": as_fit(RESULTS["Logit"], logistic)}).predict(NEW, offset=0), "offset"),
        (lambda c: compare([as_fit(RESULTS["Logit"], logistic)]).predict(), "pass them as `new`"),
        (lambda c: compare([as_fit(RESULTS["Logit"], logistic)]).predict({"z": 1}), "raised KeyError"),
        (
            lambda c: compare([as_fit(RESULTS["Logit"], lambda b, new: [1, 2])]).predict(NEW),
            "of the 4 in new",
        ),
        (lambda c: compare([as_fit(RESULTS["Logit"], lambda b, new: "a")]).predict(NEW), "real numbers"),
        (lambda c: compare([as_fit(RESULTS["Logit"], lambda b, new: None)]).predict(NEW), "returned None"),
        (lambda c: Fit(-1, 1, predict=logistic), "predict needs params"),
        (lambda c: Fit(-1, 1, params={}, predict=3), "predict must be a function"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(AkaikeError, match=message):
        call(compare(RESULTS))


def test_intervals_across_curves_cover():
    """Either of two curves is true."""
    rng, x, at = np.random.default_rng(3), np.repeat([0.5, 1, 2, 4, 8], 3), np.array([0.25, 3, 16])
    curves = {"saturating": saturating, "rising": lambda b, x: -b["top"] * np.expm1(-x / b["half"])}

    def fitted(curve, y):
        def mean(x, top, half):
            return curve({"top": top, "half": half}, x)

        params, cov = optimize.curve_fit(mean, x, y, [10, 2])
        loglik = -len(x) / 2 * np.log(np.mean((y - mean(x, *params)) ** 2))
        return Fit(loglik, 3, len(x), dict(zip(("top", "half"), params, strict=True)), cov, len(x) - 2, curve)

    covered = []
    for curve in [*curves.values()] * 30:
        y = curve({"top": 10, "half": 2}, x) + rng.normal(0, 0.5, len(x))
        comparison = compare({name: fitted(each, y) for name, each in curves.items()}, "aicc")
        lower, upper = comparison.get_prediction(at).conf_int(0.1).to_numpy().T
        truth = curve({"top": 10, "half": 2}, at)
        covered.append((lower < truth) & (truth < upper))
    assert 0.84 < np.mean(covered) < 0.99


@pytest.mark.parametrize("candidates", ["all", Subsets(max_size=1)])
@pytest.mark.parametrize(
    "fitter",
    [
        lambda formula, data: smf.glm(formula, data, family=sm.families.Poisson()).fit(),
        lambda formula, data: smf.mnlogit(formula, data).fit(disp=0),
    ],
)
def test_a_fitters_average_predicts_with_the_largest_models_intervals(fitter, candidates):
    new = NEW.assign(z=1.0)
    fit = average_fits(fitter, "level ~ x + z", DATA, candidates=candidates)
    table = fit.table()
    own = [fitter("level ~ " + " + ".join(["1", *terms]), DATA).predict(new) for terms in table["terms"]]
    assert_allclose(fit.predict(new), np.tensordot(table["weight"], own, 1))
    largest = compare([fitter("level ~ x + z", DATA)]).get_prediction(new).conf_int()
    assert_allclose(fit.get_prediction(new).conf_int(method="largest"), largest, rtol=1e-6)
