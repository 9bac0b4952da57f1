"""The default interval: which rule it takes, the mixture against its formula, and a focus's range."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import akaike
from akaike import AkaikeWarning, Subsets
from reference import fit_all, glm, least_squares, simulate, subsets

EXCLUSIVE = Subsets(exclusive=[("x0", "x1")])


def allowed(p):
    """The rows of `EXCLUSIVE`."""
    return subsets(p)[~subsets(p)[:, :2].all(axis=1)]


def mixture_limits(scores, values, se, df, alpha=0.05, extend=True):
    weights, varies = special.softmax(-scores / 4), se > 0

    def excess(x, target, weights):
        tails = stats.t.cdf((x - values[varies]) / se[varies], df[varies])
        return np.average(tails, weights=weights) - target

    ratios = np.minimum(se[varies] / stats.gmean(se[varies], weights=weights[varies]), 3)
    roots = [
        optimize.brentq(excess, -99, 99, (tail, weights[varies] * factor), 1e-13)
        for tail in (alpha / 2, 1 - alpha / 2)
        for factor in (1, ratios**2)
    ]
    lower, upper = min(roots), max(roots)
    if extend and weights[~varies].sum() > alpha / 2:
        return min(lower, 0), max(upper, 0)
    return lower, upper


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "largest"),
        ({"candidates": "nested"}, "largest"),
        ({"candidates": Subsets(max_size=1)}, "largest"),
        ({"candidates": [[0], [1], [0, 1, 2]]}, "largest"),
        ({"candidates": [[0], [1], [0, 1]]}, "largest"),
        ({"candidates": EXCLUSIVE, "keep": ["x0"]}, "largest"),
        ({"candidates": [[0], [1, 2]]}, "mixture"),
        ({"candidates": EXCLUSIVE}, "mixture"),
    ],
)
def test_the_rule(options, method):
    fit = akaike.average_arrays(*simulate("gaussian", 60, 3), **options)
    assert fit.conf_int().attrs["method"] == method and f"({method})" in str(fit)


def test_the_largest_candidate_need_not_have_every_term(frame):
    fit = akaike.average("y ~ x + z + t", frame, candidates=[[], ["x"], ["x", "z"]])
    limits = fit.conf_int(method="largest")
    assert_allclose(limits[:3], smf.ols("y ~ x + z", frame).fit().conf_int())
    assert (limits.loc["t"] == 0).all()


def test_more_terms_than_rows_get_the_mixture():
    fit = akaike.average_arrays(*simulate("gaussian", 20, 25), candidates=Subsets(max_size=2))
    assert fit.conf_int().attrs["method"] == "mixture" and "more columns" in fit.conf_int().attrs["note"]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("options", [{}, {"criterion": "bic", "prior": 0.01}, {"criterion": 30}])
def test_the_mixture_has_its_own_weights(family, options):
    x, y = simulate(family, 70, 5, effect=0.6)
    linear = family == "gaussian"
    models = fit_all(
        x, y, allowed(5), least_squares if linear else glm(family, "log"), "aicc" if linear else "aic"
    )
    fit = akaike.average_arrays(x, y, family=family, candidates=EXCLUSIVE, **options)
    for estimate in (fit, fit.scaled):
        expected = [
            mixture_limits(models.score, values, se, models.df, extend=estimate is fit)
            for values, se in zip(models.params.T, models.se.T, strict=True)
        ]
        limits = estimate.conf_int(method="mixture")
        assert_allclose(limits, expected, atol=1e-6)
        stretched = np.minimum(limits["lower"], estimate.params), np.maximum(limits["upper"], estimate.params)
        assert_allclose(estimate.conf_int().T, stretched)
    row = np.array([1, 0.5, -1, 2, 0, 1])
    se = np.sqrt(np.einsum("p,mpq,q->m", row, models.cov, row))
    limits = fit.get_prediction(row[None, 1:], which="linear").conf_int(method="mixture")
    assert_allclose(
        limits.iloc[0], mixture_limits(models.score, models.params @ row, se, models.df), atol=1e-6
    )


def test_the_mixture_with_c_hat_has_qaic_weights():
    x, y = simulate("poisson", 70, 3, effect=0.4)
    models = fit_all(x, y, allowed(3), glm("poisson", "log"))
    fit = akaike.average_arrays(x, y, family="poisson", candidates=EXCLUSIVE, c_hat=2.5)
    scores, se = -2 * models.loglik / 2.5 + 2 * models.k, models.se[:, 1] * np.sqrt(2.5)
    expected = mixture_limits(scores, models.params[:, 1], se, 70 - models.k)
    assert_allclose(fit.conf_int(method="mixture").loc["x0"], expected, atol=1e-6)


@pytest.mark.parametrize("effect", [0, 0.3, 1])
def test_a_sample_of_the_models_stands_for_them_all(effect):
    x, y = simulate("gaussian", 120, 15, effect=effect)
    models, fit = (
        fit_all(x, y, allowed(15), criterion="aicc"),
        akaike.average_arrays(x, y, candidates=EXCLUSIVE),
    )
    row = np.r_[1, x[0]]
    values = np.column_stack([models.params, models.params @ row])
    se = np.column_stack([models.se, np.sqrt(np.einsum("p,mpq,q->m", row, models.cov, row))])
    expected = np.array(
        [mixture_limits(models.score, *pair, models.df) for pair in zip(values.T, se.T, strict=True)]
    )
    limits = np.vstack([estimate.conf_int(method="mixture") for estimate in (fit, fit.get_prediction(x[:1]))])
    assert (np.abs(limits - expected) < 0.01 * np.diff(expected)).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("candidates", ["all", [[0], [1]], Subsets(max_size=1)])
def test_estimates_lie_in_their_default_intervals(family, candidates):
    x, y = simulate(family, 400, 4, effect=1)
    fit = akaike.average_arrays(x, y, family=family, candidates=candidates, criterion="bic", prior=0.001)
    for estimate in (fit, fit.get_prediction(), fit.focus(lambda b: np.exp(b["x0"] - b["x1"]))):
        table = estimate.summary_frame()
        assert table["estimate"].between(table["lower"], table["upper"]).all()


def test_aliased_columns_leave_the_largest_model_for_the_rest(frame):
    with pytest.warns(AkaikeWarning):
        fit = akaike.average("y ~ x + z + twin", frame.assign(twin=2 * frame["z"] + 1))
    largest, limits = smf.ols("y ~ x + z", frame).fit(), fit.conf_int()
    assert_allclose(limits.loc["x"], largest.conf_int().loc["x"])
    assert_allclose(limits.loc[["z", "twin"]], fit.conf_int(method="mixture").loc[["z", "twin"]])
    assert_allclose(fit.focus({"z": 1, "twin": 2}).conf_int().iloc[0], largest.conf_int().loc["z"])
    assert_allclose(fit.get_prediction().conf_int(), largest.get_prediction().conf_int())
    assert fit.conf_int(method="largest").loc[["Intercept", "z", "twin"]].isna().all(axis=None)


def test_rival_curves_both_lie_in_the_interval():
    fits = [akaike.Fit(-3, 3, 40, {"half": half}, [[0.25]]) for half in (4.0, 9.0)]
    margin = 0.5 * stats.norm.ppf(0.95)
    assert_allclose(akaike.compare(fits).average().conf_int().iloc[0], [4 - margin, 9 + margin])


def test_outside_fits_get_the_mixture(frame):
    fits = [
        smf.ols(formula, frame.assign(y=frame.y + frame.x)).fit()
        for formula in ("y ~ x", "y ~ t", "y ~ x + z")
    ]
    limits = akaike.compare(fits).average().conf_int()
    scores = np.array([fit.aic + 2 * (k := fit.df_model + 2) * (k + 1) / (89 - k) for fit in fits])
    for name in ("x", "t", "z"):
        values, se = (
            np.array([getattr(fit, part).get(name, 0) for fit in fits]) for part in ("params", "bse")
        )
        df = np.array([fit.df_resid for fit in fits])
        assert_allclose(limits.loc[name], mixture_limits(scores, values, se, df), atol=1e-8)
    assert limits.attrs["method"] == "mixture"


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("candidates", ["all", EXCLUSIVE])
@pytest.mark.parametrize("function", [np.exp, special.expit, lambda b: -(b**3), lambda b: np.exp(-9 * b)])
def test_a_monotone_focus_has_the_function_of_the_limits(family, candidates, function):
    fit = akaike.average_arrays(*simulate(family, 40, 4, effect=0.8), family=family, candidates=candidates)
    for contrast in ({"x0": 1}, {"x3": 1}, {"x2": 1, "x3": -2}):
        focus = fit.focus(
            lambda b, contrast=contrast: function(sum(b[name] * contrast[name] for name in contrast))
        )
        ends = [*function(fit.focus(contrast).conf_int().iloc[0]), focus.params.iloc[0]]
        assert_allclose(focus.conf_int().iloc[0], [min(ends), max(ends)], rtol=1e-6, atol=1e-9)


def one_model(params, cov):
    return akaike.compare([akaike.Fit(0, 3, 50, dict(zip("ab", params, strict=True)), cov)]).average()


@pytest.mark.parametrize("method", ["largest", "mixture"])
@pytest.mark.parametrize("b", [5, 2.1, -2.5, 1.9, 0.3])
def test_a_ratio_has_fiellers_interval(method, b):
    a, covariance, c = 3, 0.4, stats.norm.ppf(0.975)
    focus = one_model([a, b], [[2, covariance], [covariance, 1]]).focus(lambda p: p["a"] / p["b"])
    roots = np.sort(np.roots([b * b - c * c, -2 * (a * b - c * c * covariance), a * a - 2 * c * c]))
    expected = roots if abs(b) > c else [-np.inf, np.inf]
    assert_allclose(focus.conf_int(method=method).iloc[0], expected, rtol=1e-6)


@pytest.mark.parametrize("method", ["largest", "mixture"])
def test_no_limit_leaves_the_functions_range(method):
    fit, top = one_model([1.0, 0.5], np.eye(2)), 1 + stats.norm.ppf(0.975)
    for function, expected in [
        (lambda p: p["a"] ** 2, [0, top**2]),
        (lambda p: np.sqrt(p["a"]), [0, np.sqrt(top)]),
        (lambda p: np.log(p["a"]), [-np.inf, np.log(top)]),
        (lambda p: 1 / p["a"] ** 2, [top**-2, np.inf]),
        (lambda p: np.hypot(p["a"], p["b"]), [0, top - 1 + np.hypot(1, 0.5)]),
        (lambda p: np.sin(p["a"]), [np.sin(2 - top), 1]),
    ]:
        assert_allclose(fit.focus(function).conf_int(method=method).iloc[0], expected, rtol=1e-6, atol=1e-5)


def test_a_term_that_no_candidate_could_estimate_is_undefined(frame):
    frame = frame.assign(treated=1.0 * (frame["f"] == "b"))
    with pytest.warns(AkaikeWarning):
        fit = akaike.average("y ~ x + treated + f", frame, keep="f")
    without, boot = akaike.average("y ~ x + f", frame, keep="f"), fit.bootstrap(20, rng=0)
    for estimate in (fit, fit.scaled, boot):
        assert estimate.summary_frame().loc["treated"].isna().all()
    for focus in ({"treated": 1, "x": 1}, lambda b: np.exp(b["treated"])):
        assert fit.focus(focus).summary_frame().isna().all(axis=None)
    assert np.isnan([fit.importance["treated"], boot.importance["treated"]]).all() and "nan" in str(fit)
    assert fit.cov_params()["treated"].isna().all()
    pd.testing.assert_frame_equal(fit.summary_frame().drop("treated"), without.summary_frame())
    assert_allclose(fit.get_prediction(frame).summary_frame(), without.get_prediction(frame).summary_frame())
    assert np.isfinite(boot.get_prediction(frame).conf_int()).all(axis=None)


def test_the_summary_explains_main_effects(frame):
    text = " ".join(str(akaike.average("y ~ x * f + z", frame)).split())
    assert "Averaged with an interaction: x, f." in text and "center(x)" in text
    assert "interaction" not in str(akaike.average("y ~ x + f", frame))
