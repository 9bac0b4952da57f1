"""Mallows and jackknife weights on hard designs, against optimality conditions and closed forms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import akaike


def subsets(p):
    return np.array(list(itertools.product([False, True], repeat=p)))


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
    table = akaike.average_arrays(x, y, criterion=kind).table(top=None)
    names = [" + ".join(f"x{j}" for j in np.flatnonzero(row)) or "1" for row in subsets(x.shape[1])]
    return table.loc[names, "weight"].to_numpy()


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
