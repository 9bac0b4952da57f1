"""Mallows and jackknife averages, against optimality conditions and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import akaike
from akaike import AkaikeError
from reference import fit_all, simulate, subsets


def weights_by_row(fit, rows):
    table = fit.table(top=None)
    assert table["relative_likelihood"].isna().all() and table["weight"].is_monotonic_decreasing
    return table.loc[[" + ".join(f"x{j}" for j in np.flatnonzero(row)) or "1" for row in rows]]


@pytest.mark.parametrize("criterion", ["mallows", "jackknife"])
@pytest.mark.parametrize("candidates", ["all", "nested"])
def test_weights_meet_their_kkt_conditions(criterion, candidates):
    x, y = simulate("gaussian", 50, 6)
    rows = subsets(6) if candidates == "all" else np.tri(7, 6, -1, bool)
    fit, models = akaike.average_arrays(x, y, criterion=criterion, candidates=candidates), fit_all(x, y, rows)
    design = np.column_stack([np.ones(50), x])
    residuals = y[:, None] - design @ models.params.T
    linear = 2 * (residuals[:, -1] @ residuals[:, -1]) / 43 * (models.k - 1) * (criterion == "mallows")
    if criterion == "jackknife":
        residuals /= (
            1 - np.array([(np.linalg.qr(design[:, row])[0] ** 2).sum(axis=1) for row in models.present]).T
        )
    table = weights_by_row(fit, rows)
    weights = table["weight"].to_numpy()
    slopes = 2 * residuals.T @ (residuals @ weights) + linear
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-12)
    assert_allclose(slopes[weights > 0], slopes.min(), rtol=1e-9)
    assert_allclose(table["score"], (residuals**2).sum(axis=0) + linear, rtol=1e-10)
    assert_allclose(fit.params, weights @ models.params, atol=1e-12)
    assert_allclose(fit.conf_int(), akaike.average_arrays(x, y).conf_int(), atol=1e-10)


@pytest.mark.parametrize("criterion", ["mallows", "jackknife"])
def test_weighted_rows(criterion):
    x, y = simulate("gaussian", 40, 3)
    counts, weights = 1 + np.arange(40) % 3, np.linspace(0.5, 2, 40)
    fit = akaike.average_arrays(x, y, criterion=criterion, freq_weights=counts, var_weights=weights)
    scaled = (np.column_stack([np.ones(40), x, y]) * np.sqrt(weights)[:, None]).repeat(counts, axis=0)
    plain = akaike.average_arrays(
        scaled[:, :-1], scaled[:, -1], intercept=False, keep=[0], criterion=criterion
    )
    assert_allclose(fit.summary_frame(), plain.summary_frame(), atol=1e-8)


def test_nested_limit_law():
    x, y = simulate("gaussian", 100, 3)
    fit, models = (
        akaike.average_arrays(x, y, criterion="mallows", candidates="nested"),
        fit_all(x, y, np.tri(4, 3, -1, bool)),
    )
    information = np.linalg.inv(models.cov[-1])
    u = np.random.default_rng(0).multivariate_normal(np.zeros(4), information, 20_000)
    errors = np.stack([u @ np.pad(np.linalg.inv(information[:k, :k]), (0, 4 - k)) for k in (2, 3, 4)], axis=1)
    gains = np.einsum("dmp,dp->dm", errors, u)
    grid = np.array([(a, b, 30 - a - b) for a in range(31) for b in range(31 - a)]) / 30
    quadratic = gains[:, -1, None, None] - np.maximum(gains[:, :, None], gains[:, None, :])
    criterion = quadratic.reshape(-1, 9) @ (grid[:, :, None] * grid[:, None, :]).reshape(
        -1, 9
    ).T + 2 * grid @ [2, 3, 4]
    draws = np.einsum("dm,dmp->dp", grid[criterion.argmin(axis=1)], errors)
    expected = fit.params.to_numpy()[:, None] - np.quantile(draws, [0.975, 0.025], axis=0).T
    limits = fit.conf_int(method="asymptotic", true_model=["x0"], n_draws=20_000, rng=1)
    assert_allclose((limits - expected) / np.diff(expected), 0, atol=0.035)


def test_refusals():
    x, y = simulate("gaussian", 60, 13)
    with pytest.raises(AkaikeError, match="4,096 models, not 8,192"):
        akaike.average_arrays(x, y, criterion="mallows")
    with pytest.raises(AkaikeError, match="Gaussian"):
        akaike.average_arrays(x[:, :2], y > 0, family="binomial", criterion="jackknife")
    with pytest.raises(AkaikeError, match="nested"):
        akaike.average_arrays(x[:, :2], y, criterion="mallows").conf_int(method="asymptotic")


def regression(seed, p, effects, n=60):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    return x, x @ np.resize(effects, p) + rng.normal(size=n)


def problem(x, y, kind):
    columns = []
    included = subsets(x.shape[1])
    for row in included:
        q = linalg.orth(np.column_stack([np.ones(len(y)), x[:, row]]))
        residual = y - q @ (q.T @ y)
        columns.append(residual if kind == "mallows" else residual / (1 - (q**2).sum(axis=1)))
    residuals = np.column_stack(columns)
    variance = residuals[:, -1] @ residuals[:, -1] / (len(y) - x.shape[1] - 1)
    return residuals, 2 * variance * (included.sum(axis=1) + 1) * (kind == "mallows")


def fitted_weights(x, y, kind):
    """In the order of `subsets`."""
    return weights_by_row(akaike.average_arrays(x, y, criterion=kind), subsets(x.shape[1]))[
        "weight"
    ].to_numpy()


def assert_optimal(residuals, linear, weights):
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-14)
    average = residuals @ weights
    slope = 2 * average @ residuals + linear
    excess = (slope - slope @ weights) / (
        np.linalg.norm(residuals, axis=0) * np.linalg.norm(average) + linear
    )
    assert excess.min() > -1e-9
    assert np.abs(excess[weights > 0]).max() < 1e-9


def assert_least_norm(residuals, linear, weights):
    """No other minimiser lies in a direction that shortens the weights: a linear programme."""
    rows = linalg.orth(np.vstack([residuals, linear, np.ones(len(weights))]).T, rcond=1e-10).T
    found = optimize.linprog(weights, A_eq=rows, b_eq=rows @ weights)
    assert found.fun == pytest.approx(weights @ weights, abs=1e-8)


@pytest.mark.parametrize("kind", ["mallows", "jackknife"])
@pytest.mark.parametrize("effects", [[0], [0.3, 0, 0.1], [1e4, 0.2, 0]])
@pytest.mark.parametrize("seed", range(3))
def test_all_subsets_satisfy_the_optimality_conditions(kind, effects, seed):
    x, y = regression(seed, 6, effects)
    weights = fitted_weights(x, y, kind)
    assert_optimal(*problem(x, y, kind), weights)
    assert np.count_nonzero(weights) < 16


@pytest.mark.parametrize("scale", [1e-120, 1e-9, 1e9, 1e120])
@pytest.mark.parametrize("kind", ["mallows", "jackknife"])
def test_the_scale_of_the_response_changes_nothing(kind, scale):
    x, y = regression(1, 5, [0.3, 0, 0.1])
    assert_allclose(fitted_weights(x, y * scale, kind), fitted_weights(x, y, kind), atol=1e-9)


@pytest.mark.parametrize(("p", "strongest"), [(2, 2.0), (5, 3.0), (8, 30.0), (12, 2.0), (6, 1e6)])
def test_an_orthogonal_design_shrinks_each_effect_as_theory_says(p, strongest):
    effects = np.append(np.random.default_rng(p).uniform(0.8, 3, p - 1), strongest)
    columns = linalg.hadamard(16) / 4
    # The largest model's variance estimate is 1, so the effects are t statistics.
    x, noise = columns[:, 1 : p + 1], columns[:, -1] * np.sqrt(15 - p)
    included, weights = subsets(p), fitted_weights(x, x @ effects + noise, "mallows")
    assert_allclose(weights @ included, np.maximum(0, 1 - 1 / effects**2), atol=1e-9)
    assert_least_norm((~included).T, 2.0 * included.sum(axis=1), weights)
