"""The quadratic programme behind Mallows and jackknife weights."""

import functools

import numpy as np
from scipy import linalg, optimize

from ..._checks import Floats

#: Sets how nearly linear the square that stands in for the linear term is. Larger costs digits.
_LEVER = 8.0
#: Slopes and singular values this close, for their size, differ by rounding alone.
_TIE = 1e-10
_NEGLIGIBLE_WEIGHT = 1e-13
#: A model with residuals this many times the best one's holds too little weight to be worth sharing out.
_HOPELESS = 1e5


def simplex_minimiser(residuals: Floats, linear: Floats | float) -> Floats:
    """The least-norm minimiser of `|residuals @ w|^2 + linear @ w` over w >= 0 with sum(w) = 1."""
    count = residuals.shape[1]
    # What all models share cannot move the minimiser, and would only cost digits.
    residuals = residuals[(residuals != residuals[:, :1]).any(axis=1)]
    linear = np.zeros(count) + (linear - np.min(linear))
    size = np.sqrt(np.einsum("im,im->m", residuals, residuals) + linear)
    if not size.any():
        return np.full(count, 1 / count)
    unit = size[size > 0].min()
    residuals, linear, size = residuals / unit, linear / unit / unit, np.maximum(size / unit, 1.0)

    weights = _any_minimiser(residuals, linear)
    slope = 2 * (residuals @ weights) @ residuals + linear
    tied = ((slope - slope @ weights <= _TIE * size) | (weights > 0)) & (size < _HOPELESS)
    if tied.sum() > 1 and weights[tied].any():
        invariants = np.vstack([residuals[:, tied], linear[tied], np.ones(tied.sum())])
        weights[tied] = _least_norm(invariants, weights[tied])
    return weights / weights.sum()


def _nearest_to_origin(points: Floats) -> Floats:
    """Weights of the point of least norm in the convex hull of the columns.

    Non-negative least squares with a row of ones gives them exactly, up to their sum.
    """
    system = np.vstack([points, np.ones(points.shape[1])])
    norms = np.linalg.norm(system, axis=0)
    target = np.zeros(len(system))
    target[-1] = 1.0
    system /= norms
    scaled = optimize.nnls(system, target, maxiter=30 * sum(system.shape))[0]
    descent = (target - system @ scaled) @ system
    if max(descent.max(), -descent @ scaled) > _TIE:
        # SciPy's nnls can return a wrong answer, unflagged, where models tie exactly. BVLS is slower.
        scaled = optimize.lsq_linear(system, target, (0, np.inf), method="bvls", tol=1e-15).x
    weights = np.where(scaled > _NEGLIGIBLE_WEIGHT * scaled.max(), scaled / norms, 0.0)
    return weights / weights.sum()


def _any_minimiser(residuals: Floats, linear: Floats) -> Floats:
    """A minimiser, where the best single model scores at most 1 and `linear` is not negative.

    With c = linear @ w, the square of a + (c - t) / 2a has slope 1 in c at c = t. So one more row
    stands in for the linear term, exactly at the t that its own solution reproduces.
    """
    if not linear.any():
        return _nearest_to_origin(residuals)

    @functools.cache
    def solution(t: float) -> Floats:
        return _nearest_to_origin(np.vstack([residuals, _LEVER + (linear - t) / (2 * _LEVER)]))

    return solution(optimize.brentq(lambda t: linear @ solution(t) - t, -1.0, 2.0, xtol=1e-11))


def _least_norm(invariants: Floats, weights: Floats) -> Floats:
    """The shortest non-negative vector with the same `invariants @ weights`."""
    norms = np.linalg.norm(invariants, axis=0)
    _, singular, directions = np.linalg.svd(invariants / norms, full_matrices=False)
    directions = directions[singular > _TIE * singular[0]]
    if len(directions) == len(weights):
        return weights
    # Pivoted QR keeps small rows accurate beside huge ones if the huge ones come first.
    order = np.argsort(-norms, kind="stable")
    basis = np.empty(directions.T.shape)
    basis[order] = linalg.qr((directions * norms).T[order], mode="economic", pivoting=True)[0]
    total = weights.sum()
    target = weights @ basis / total

    # The answer is max(0, basis @ multipliers). The dual has as many unknowns as the rank,
    # however many models tie: in an orthogonal design, all of them do.
    def dual(multipliers: Floats) -> tuple[float, Floats]:
        trial = np.maximum(basis @ multipliers, 0.0)
        return trial @ trial / 2 - target @ multipliers, trial @ basis - target

    def curvature(multipliers: Floats) -> Floats:
        rows = basis[basis @ multipliers > 0]
        return rows.T @ rows + 1e-14 * np.eye(len(target))

    found = optimize.minimize(dual, target, jac=True, hess=curvature, method="trust-exact", tol=1e-14)
    shortest = basis @ found.x
    while True:
        support = shortest > _NEGLIGIBLE_WEIGHT
        shortest = np.zeros(len(weights))
        shortest[support] = np.linalg.lstsq(basis[support].T, target, rcond=_TIE)[0]
        if shortest[support].min() > _NEGLIGIBLE_WEIGHT:
            return shortest * total
