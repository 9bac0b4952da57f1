"""The simplex solver, against its optimality conditions and against closed forms."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from akaike._sources.regression.simplex import simplex_minimiser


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
@pytest.mark.parametrize("effects", [[0], [0.3, 0, 0.1], [1e6, 0.2, 0], [1e12, 0.2, 0]])
@pytest.mark.parametrize("seed", range(3))
def test_all_subsets_satisfy_the_optimality_conditions(kind, effects, seed):
    residuals, linear = problem(*regression(seed, 6, effects), kind)
    weights = simplex_minimiser(residuals, linear)
    assert_optimal(residuals, linear, weights)
    assert np.count_nonzero(weights) < 16


@pytest.mark.parametrize("scale", [1e-120, 1e-9, 1e9, 1e120])
@pytest.mark.parametrize("kind", ["mallows", "jackknife"])
def test_the_scale_of_the_response_changes_nothing(kind, scale):
    residuals, linear = problem(*regression(1, 5, [0.3, 0, 0.1]), kind)
    expected = simplex_minimiser(residuals, linear)
    assert_allclose(simplex_minimiser(residuals * scale, linear * scale**2), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["mallows", "jackknife"])
def test_repeated_models_share_their_weight_equally(kind):
    residuals, linear = problem(*regression(2, 4, [0.3, 0, 0.1]), kind)
    single = simplex_minimiser(residuals, linear)
    tripled = simplex_minimiser(np.tile(residuals, 3), np.tile(linear, 3))
    assert_allclose(tripled, np.tile(single / 3, 3), atol=1e-10)
    assert np.array_equal(tripled > 0, np.tile(single > 0, 3))


@pytest.mark.parametrize(("p", "strongest"), [(2, 2.0), (5, 3.0), (8, 30.0), (12, 2.0), (6, 1e6)])
def test_an_orthogonal_design_shrinks_each_effect_as_theory_says(p, strongest):
    effects = np.append(np.random.default_rng(p).uniform(0.8, 3, p - 1), strongest)
    included = subsets(p)
    residuals = np.vstack([(~included * effects).T, np.full(2**p, 1e3)])
    linear = 2.0 * included.sum(axis=1)
    weights = simplex_minimiser(residuals, linear)
    assert_allclose(weights @ included, np.maximum(0, 1 - 1 / effects**2), atol=1e-9)
    assert_least_norm((~included).T, linear, weights)


@pytest.mark.parametrize("seed", [*range(40), 629])
def test_degenerate_lattices_get_the_least_norm(seed):
    rng = np.random.default_rng(seed)
    residuals = rng.integers(-1, 3, size=(rng.integers(1, 5), rng.integers(2, 30))).astype(float)
    linear = rng.integers(0, 2, residuals.shape[1]) * float(seed % 2)
    weights = simplex_minimiser(residuals, linear)
    slope = 2 * (residuals @ weights) @ residuals + linear
    assert slope.min() == pytest.approx(slope @ weights, abs=1e-9)
    assert_least_norm(residuals, linear, weights)


def test_the_smallest_problems():
    assert simplex_minimiser(np.ones((3, 1)), np.ones(1)).tolist() == [1]
    assert simplex_minimiser(np.zeros((3, 4)), 0.0).tolist() == [0.25] * 4
    assert simplex_minimiser(np.ones((3, 2)), np.array([2.0, 1.0])).tolist() == [0, 1]
    assert simplex_minimiser(np.array([[0.0, 1.0]]), 0.0).tolist() == [1, 0]
