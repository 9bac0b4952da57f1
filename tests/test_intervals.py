"""Each interval method against a direct transcription of its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import akaike
from akaike import AkaikeError, Subsets
from akaike._sources.regression import passes
from reference import fit_all, glm, least_squares, simulate, subsets

ROWS = np.array([[1, 0.5, -1, 2, 0], [1, 0, 0, 0.3, 1]])


@pytest.fixture(scope="module", params=["gaussian", "binomial"])
def case(request):
    """A fit that keeps x0, and its models."""
    family = request.param
    x, y = simulate(family, 120, 4, effect=0.7 if family == "binomial" else 0.4)
    x += 1
    fitter = least_squares if family == "gaussian" else glm(family, "logit")
    return akaike.average_arrays(x, y, family=family, keep="x0"), fit_all(x, y, subsets(4)[8:], fitter)


def quantities(fit, models):
    """Each estimate, with its values (models, entries), gradients (models, entries, p) and weights."""
    b, w = models.params, models.weight[:, None]
    identity = np.broadcast_to(np.eye(5), (8, 5, 5))
    yield fit, b, identity, w
    yield fit.scaled, b, identity, models.scaled_weights
    yield fit.get_prediction(ROWS[:, 1:], which="linear"), b @ ROWS.T, np.broadcast_to(ROWS, (8, 2, 5)), w
    yield (
        fit.focus({"x0": 1, "x1": -2}),
        b @ [[0], [1], [-2], [0], [0]],
        np.tile([[[0, 1, -2, 0, 0]]], (8, 1, 1)),
        w,
    )
    value = np.exp(b[:, [1]]) * (1 + b[:, [4]])
    gradient = value * np.eye(5)[1] + np.exp(b[:, [1]]) * np.eye(5)[4]
    yield fit.focus(lambda b: np.exp(b["x0"]) * (1 + b["x3"])), value, gradient[:, None], w


def law(df):
    return stats.norm if df == np.inf else stats.t(df)


def mata_limits(weights, values, se, df, alpha):
    varies = se > 0

    def excess(x, target):
        tails = [
            law(d).cdf((x - v) / s) for d, v, s in zip(df[varies], values[varies], se[varies], strict=True)
        ]
        return np.average(tails, weights=weights[varies]) - target

    return [optimize.brentq(excess, -99, 99, (target,), 1e-13) for target in (alpha / 2, 1 - alpha / 2)]


def test_formulas(case):
    fit, models = case
    z, c = stats.norm.ppf(0.95), law(models.df[-1]).ppf(0.95)
    information = np.linalg.inv(models.cov[-1])
    tolerance = 1e-8 if models.df[-1] < np.inf else 1e-6
    for estimate, values, gradients, weights in quantities(fit, models):
        se = np.sqrt(np.einsum("mjp,mpq,mjq->mj", gradients, models.cov, gradients))
        mean = (weights * values).sum(axis=0)
        squares = se**2 + (values - mean) ** 2
        omega = (
            information[2:, :2] @ np.linalg.solve(information[:2, :2], gradients[-1].T[:2])
            - gradients[-1].T[2:]
        )
        corrected = models.weight @ values - omega.T @ (models.params[-1] - models.full()[0])[2:]
        centred = {
            "revised": (mean, z * np.sqrt((weights * squares).sum(axis=0))),
            "buckland": (mean, z * (weights * np.sqrt(squares)).sum(axis=0)),
            "largest": (values[-1], c * se[-1]),
            "hjort-claeskens": (corrected, c * se[-1]),
        }
        if estimate._quantity.is_linear:
            low, high = np.minimum(values[-1] - c * se[-1], mean), np.maximum(values[-1] + c * se[-1], mean)
            centred[None] = (low + high) / 2, (high - low) / 2
        else:
            del centred["largest"]
        assert_allclose(estimate.params, mean, atol=tolerance)
        assert_allclose(estimate.bse, centred["revised"][1] / z, rtol=tolerance)
        for method, (center, margin) in centred.items():
            limits = estimate.conf_int(0.1, method=method)
            assert limits.attrs["method"] == (method or "largest")
            assert_allclose(limits, np.c_[center - margin, center + margin], atol=tolerance)
        expected = [
            mata_limits(models.weight, *entry, models.df, 0.1) for entry in zip(values.T, se.T, strict=True)
        ]
        assert_allclose(estimate.conf_int(0.1, method="MATA"), expected, atol=tolerance)


@pytest.mark.parametrize("n", [8, 46, 20_000])
def test_mata_with_few_degrees_of_freedom_and_far_apart_models(n):
    x, y = simulate("gaussian", n, 4)
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    y += 50 * x[:, 0]
    models = fit_all(x, y)
    limits = akaike.average_arrays(x, y).conf_int(method="mata").to_numpy()
    for (lower, upper), values, se in zip(limits, models.params.T, models.se.T, strict=True):
        z = (np.array([[lower], [upper]]) - values[se > 0]) / se[se > 0]
        tails = np.average(stats.t.cdf(z, models.df[se > 0]), axis=1, weights=models.weight[se > 0])
        assert_allclose(tails, [0.025, 0.975], atol=1e-9)


def test_hjort_claeskens_equals_largest_for_optional_coefficients(case):
    fit = case[0]
    assert_allclose(
        fit.conf_int(method="hjort-claeskens").iloc[2:], fit.conf_int(method="largest").iloc[2:], rtol=1e-12
    )


def test_cement(cement):
    row = akaike.average("y ~ x1 + x2 + x3 + x4", cement, criterion="aicc").summary_frame().loc["x1"]
    assert row.round(2).tolist() == [1.44, 0.24, -0.17, 3.27]


def test_means_average_on_the_response_scale_with_intervals_from_the_link():
    x, y = simulate("binomial", 100, 4, effect=1)
    fit, models = (
        akaike.average_arrays(x, y, family="binomial"),
        fit_all(x, y, fitter=glm("binomial", "logit")),
    )
    means = special.expit(models.params @ ROWS.T)
    se = means * (1 - means) * np.sqrt(np.einsum("jp,mpq,jq->mj", ROWS, models.cov, ROWS))
    prediction, linear = (fit.get_prediction(ROWS[:, 1:], which=which) for which in ("mean", "linear"))
    assert_allclose(prediction.params, models.weight @ means, rtol=1e-8)
    assert_allclose(
        prediction.bse**2, models.weight @ (se**2 + (means - models.weight @ means) ** 2), rtol=1e-6
    )
    for method in (
        "hjort-claeskens",
        "largest",
        "buckland",
        "revised",
        "mata",
        "mixture",
        "asymptotic",
        "post-aic",
    ):
        options = {"method": method, "rng": 0, "n_draws": 200}
        assert_allclose(prediction.conf_int(**options), special.expit(linear.conf_int(**options)))


def test_an_inverse_link_reverses_and_clips_the_limits():
    x, y = simulate("gamma", 40, 2)
    fit, new = akaike.average_arrays(x, y, family="gamma", link="inverse"), [[0, 0], [3, 9]]
    linear, mean = (
        fit.get_prediction(new, which=which).conf_int().to_numpy() for which in ("linear", "mean")
    )
    assert linear[1, 0] < 0
    assert_allclose(mean, [1 / linear[0, ::-1], [1 / linear[1, 1], np.inf]])


def test_streaming_in_small_batches_changes_nothing(monkeypatch):
    x, y = simulate("poisson", 80, 7)

    def figures():
        fit = akaike.average_arrays(x, y, family="poisson")
        estimates = (fit, fit.scaled, fit.get_prediction(x[:3]), fit.focus(lambda b: np.exp(b["x1"])))
        return np.vstack(
            [e.summary_frame(method=method) for e in estimates for method in ("mata", "buckland")]
        )

    whole = figures()
    monkeypatch.setattr(passes, "_BATCH_CELLS", 200)
    monkeypatch.setattr(passes, "_KEPT_CELLS", 0)
    assert_allclose(figures(), whole, rtol=1e-6, atol=1e-7)


def limit_draws(models, rows, count):
    """For the models in `rows`: errors (draws, models, p) and Q (draws, models)."""
    information = np.linalg.inv(models.cov[-1])
    u = np.random.default_rng(9).multivariate_normal(np.zeros(len(information)), information, count)
    errors = np.zeros((count, len(rows), len(information)))
    for m, columns in enumerate(models.present[rows]):
        errors[:, m, columns] = np.linalg.solve(information[np.ix_(columns, columns)], u[:, columns].T).T
    return errors, np.einsum("dmp,dp->dm", errors, u)


@pytest.mark.parametrize("criterion", ["aic", 4, "bic"])
@pytest.mark.parametrize("candidates", ["all", "nested"])
def test_asymptotic(criterion, candidates):
    x, y = simulate("gaussian", 150, 5, effect=0.5)
    rows = subsets(5) if candidates == "all" else np.tri(6, 5, -1, bool)
    fit, models = (
        akaike.average_arrays(x, y, criterion=criterion, candidates=candidates),
        fit_all(x, y, rows, criterion=criterion),
    )
    true = models.present[np.argmin(-2 * models.loglik + np.log(150) * models.k)]
    overfitted = np.flatnonzero(models.present[:, true].all(axis=1))
    errors, gains = limit_draws(models, overfitted, 100_000)
    logs = (gains - {"aic": 2, "bic": 1000}.get(criterion, criterion) * models.k[overfitted])[:, :, None] / 2
    for estimate, mask in [(fit, True), (fit.scaled, models.present[overfitted])]:
        draws = (special.softmax(np.where(mask, logs, -np.inf), axis=1) * errors).sum(axis=1)
        limits = estimate.conf_int(method="asymptotic", n_draws=100_000, rng=1)
        tails = (draws[:, :, None] > estimate.params.to_numpy()[:, None] - limits.to_numpy()).mean(axis=0)
        if criterion == "bic" and estimate is fit:
            assert limits[~true].isna().all(axis=None) and "scaled" in limits.attrs["note"]
            tails = tails[true]
        # Four Monte Carlo errors of the difference between two simulations.
        assert_allclose(tails - [0.025, 0.975], 0, atol=4 * np.sqrt(2 * 0.025 * 0.975 / 100_000))
    named = fit.conf_int(method="asymptotic", true_model=[f"x{j}" for j in np.flatnonzero(true[1:])], rng=2)
    assert named.equals(fit.conf_int(method="asymptotic", rng=2))


def test_post_aic_equals_rejection_sampling(case):
    fit, models = case
    errors, gains = limit_draws(models, np.arange(8), 400_000)
    best = models.score.argmin()
    chosen = errors[(gains - 2 * models.k).argmax(axis=1) == best, best]
    limits, inside = fit.conf_int(method="post-aic", n_draws=20_000, rng=3), models.present[best]
    assert inside[2:].any() and limits[~inside].isna().all(axis=None)
    assert_allclose(limits[inside].mean(axis=1), models.params[best, inside], atol=1e-7)
    assert_allclose(
        np.diff(limits[inside])[:, 0] / 2, np.quantile(np.abs(chosen), 0.95, axis=0)[inside], rtol=0.025
    )


def test_post_aic_with_ten_terms_chosen():
    # On orthogonal columns each term is chosen on its own, when |z| exceeds the root of 2.
    rng = np.random.default_rng(4)
    x = np.linalg.qr(np.column_stack([np.ones(200), rng.normal(size=(200, 10))]))[0][:, 1:]
    fit = akaike.average_arrays(x, 8 * x.sum(axis=1) + rng.normal(size=200))
    margins = np.diff(fit.conf_int(method="post-aic", n_draws=2000, rng=5))[1:, 0]
    se = np.diff(fit.conf_int(method="largest"))[1:, 0] / stats.t.ppf(0.975, 189)
    exact = stats.norm.isf(0.05 * stats.norm.sf(np.sqrt(2)))
    assert_allclose(margins / se, exact, rtol=0.07)
    assert np.mean(margins / se) == pytest.approx(exact, rel=0.02)


def test_the_limit_law_holds_at_large_n():
    rng = np.random.default_rng(6)
    x, truth = simulate("gaussian", 4000, 3)[0], np.array([1, 0.5, 0, 0])
    fits = [
        [akaike.average_arrays(x, y, criterion=c) for c in ("aic", "bic")]
        for y in 1 + 0.5 * x[:, 0] + rng.normal(size=(500, 4000))
    ]
    models = fit_all(x, x[:, 0] + rng.normal(size=4000))
    errors, gains = limit_draws(models, np.arange(4, 8), 20_000)
    weights = special.softmax(gains / 2 - models.k[4:], axis=1)
    assert (
        stats.ks_2samp([aic.importance["x1"] for aic, _ in fits], weights @ models.present[4:, 2]).pvalue
        > 0.01
    )
    simulated = np.array([aic.params for aic, _ in fits]) - truth
    for found, expected in zip(simulated.T, np.einsum("dm,dmp->pd", weights, errors), strict=True):
        assert stats.ks_2samp(found, expected).pvalue > 0.01
    assert np.median([bic.table(1)["weight"].get("x0", 0) for _, bic in fits]) > 0.93
    table = fits[0][0].coverage(800, params=truth, methods=["asymptotic"], rng=7)
    assert_allclose(table["coverage"], 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 800))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_default_covers_weak_effects(family):
    x, y = simulate(family, 200, 4)
    fit = akaike.average_arrays(x, y, family=family, keep="x0")
    se = np.diff(fit.conf_int(method="largest"))[:, 0] / 3.92
    table = fit.coverage(2000, params=se * [2, 5, 1, 2, 3], methods=["default", "revised"], rng=8)
    assert table.loc["default", "coverage"].min() >= 0.935 > table.loc["revised", "coverage"].min()


def test_undefined_methods_say_why_and_what_is():
    x, y = simulate("gaussian", 40, 3)
    fit = akaike.average_arrays(x, y, candidates=Subsets(exclusive=[("x0", "x1")]))
    assert fit.conf_int().attrs["method"] == "mixture" and "true model" in fit.conf_int().attrs["note"]
    with pytest.raises(AkaikeError, match=r"ruled out by `exclusive`.*'buckland', 'revised', 'mata'"):
        fit.conf_int(method="largest")
    with pytest.raises(AkaikeError, match="AIC or AICc"):
        akaike.average_arrays(x, y, criterion="bic").conf_int(method="post-aic")
    for options in ({"alpha": 95}, {"method": "wald"}, {"n_draws": 1}, {"true_model": ["x0"]}):
        with pytest.raises(AkaikeError, match=next(iter(options))):
            fit.conf_int(**options)


def test_bad_focus():
    fit = akaike.average_arrays(*simulate("gaussian", 40, 3))
    for focus, message in [
        (lambda b: b["x0"] / b["x1"], "keep"),
        (lambda b: b["x_1"], "mean 'x1'"),
        (lambda b: b["x1"].sum(), "elementwise"),
        ({"x9": 1}, "x9"),
        ("x1", "function"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            fit.focus(focus)


@pytest.mark.parametrize("method", ["asymptotic", "post-aic"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("candidates", ["all", "nested"])
def test_seeded_intervals_do_not_depend_on_the_order_of_rows(method, family, candidates):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)) + rng.normal(size=(60, 1))
    y = rng.poisson(np.exp(0.3 * x[:, 1]))
    limits = []
    for rows in (rng.permutation(60) for _ in range(6)):
        fit = akaike.average_arrays(x[rows], y[rows], family=family, keep="x0", candidates=candidates)
        limits.append(fit.conf_int(method=method, n_draws=400, rng=0).loc[["Intercept", "x0", "x1"]])
    assert np.isfinite(limits).all()
    assert_allclose(limits[1:], limits[:1] * 5, atol=1e-6)
