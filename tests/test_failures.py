"""Fits with no ordinary maximum: aliased, separated, saturated, on an edge, or one of several."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import akaike
from akaike import AkaikeWarning
from akaike._sources.regression.separation import limit_signs
from akaike._sources.source import Batch
from reference import glm, least_squares, simulate


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AkaikeWarning)
        return akaike.average_arrays(*arguments, **options)


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


@pytest.mark.parametrize(
    ("family", "fitter"), [("gaussian", least_squares), ("poisson", glm("poisson", "log"))]
)
def test_the_largest_model_omits_aliased_columns(family, fitter):
    x, y = simulate(family, 50, 5)
    x[:, 3] = 7 + x[:, 0] - 2 * x[:, 2]
    source = quietly(x, y, family=family)._source
    fields, null_space = source.problem.search.largest()
    model, (loglik, k, params, cov, df) = Batch._make(fields), fitter(with_ones(x[:, [0, 1, 2, 4]]), y)
    assert_allclose([model.loglik[0], model.k[0], model.df_resid[0]], [loglik, k, df])
    assert_allclose(source.coordinates.to_user(model.params[0]), np.insert(params, 4, 0), rtol=1e-6)
    assert_allclose(model.se[0], np.insert(np.sqrt(cov.diagonal()), 4, 0), rtol=1e-6)
    assert_allclose(source.coordinates.to_working(with_ones(x)) @ null_space.T, 0, atol=1e-12)
    assert_array_equal(null_space[:, 1:] != 0, [[True, False, True, True, False]])


def sign_by_linear_programs(x, y, combination):
    """Over the directions that take every row towards its response, or leave it."""
    signed = x * (2 * y - 1)[:, None]
    least = [
        optimize.linprog(side * combination, -signed, np.zeros(len(x)), bounds=(-1, 1)).fun
        for side in (1, -1)
    ]
    falls, rises = np.array(least) < -1e-8
    return np.nan if falls and rises else float(rises) - falls


@pytest.mark.parametrize("seed", range(12))
def test_signs_under_separation(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 3)) if seed % 2 else rng.integers(-1, 2, (25, 3)).astype(float)
    score = x[:, 0] - (seed % 3) * x[:, 1]
    y = np.where(score == 0, rng.random(25) < 0.5, score > 0)
    fit = quietly(x, y, family="binomial", keep=[0, 1, 2])
    rows = np.vstack([np.eye(4), with_ones(x), with_ones(rng.normal(size=(20, 3)))])
    expected = np.array([sign_by_linear_programs(with_ones(x), y, row) for row in rows])
    assert_array_equal(np.sign(fit.params) * ~np.isfinite(fit.params), expected[:4])
    source, moves = fit._source, expected != 0
    found = limit_signs(source.problem, source.best_fit(), source.coordinates.to_working(rows), moves[None])
    assert_array_equal(found[0, moves], expected[moves])
