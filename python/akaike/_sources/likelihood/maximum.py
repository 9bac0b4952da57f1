"""One model's maximum likelihood and observed information.

SciPy's BFGS minimises the negative log-likelihood (nll) in coordinates where the information is near the
identity. The Hessian H is then measured, the coordinates are whitened by it, and BFGS runs again. The fit has
converged when H is near the identity and the Newton decrement g' H^-1 g is negligible, whatever BFGS reports.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ..._checks import Bools, Floats
from .objective import MAX_NOISE, Objective, rounding

#: Rounds of BFGS in all, and in a row without progress.
_MAX_ROUNDS, _MAX_IDLE_ROUNDS = 40, 4
#: The Hessian is trusted once its eigenvalues, in the current coordinates, are within this factor of 1.
_WHITENED = 8.0
#: Smaller eigenvalues cannot be told from 0 by differences, and lower ones than `_SADDLE` are truly negative.
_LEAST_EIGENVALUE, _SADDLE = 1e-6, -0.01
#: A change of log-likelihood that no weight would show.
_NO_CHANGE = 1e-7
#: Multiples of the noise: a smaller change may be chance, and a smaller gain is not worth another round.
_BEYOND_NOISE, _PROGRESS = 10, 100
#: The Newton decrement of a converged fit, which is then within 1e-4 standard errors of the maximum.
_DECREMENT = 1e-8
#: A noisy function cannot get so close. It stops at this multiple of its noise, but at no more than this.
_DECREMENT_PER_NOISE, _NOISY_DECREMENT = 1e3, 0.1
#: BFGS sees a plateau where the nll is above its start by 1 and this share of its size.
_PLATEAU = 1e-3
#: In standard errors, the steps that are tried away from a saddle, and in from a bound.
_SADDLE_STEPS, _INWARD_STEPS = np.array([1, -1, 0.1, -0.1]), 0.1 ** np.arange(6)
#: The log-likelihood falls by about 1/2 over a standard error. If by less than this, it has an asymptote.
_LEAST_FALL = 1e-4

NOT_FINITE = (
    "a log-likelihood that is not finite at the start, with the omitted parameters at their null values"
)
NOT_IDENTIFIED = "parameters that are not identified"
NOT_CONVERGED = "no convergence"


class Maximum(NamedTuple):
    #: Finite, even where the estimate diverges.
    theta: Floats
    nll: float
    #: Parameters by directions: the covariance is `factor @ factor.T`.
    factor: Floats
    #: The error in the nll's values near `theta`.
    noise: float
    #: 0 for a parameter with an estimate; +-inf where the likelihood rises for ever; else NaN.
    divergence: Floats


def maximise(
    objective: Objective, theta: Floats, free: Bools, basis: Floats | None = None, noise: float = 0.0
) -> Maximum | str:
    """The maximum over the free parameters, or why there is none. `basis` and `noise` make a warm start."""
    objective = objective.restricted(free)
    theta = objective.clip(theta)
    found, outcome = _iterate(objective, theta, free, basis, noise)
    if outcome is None:
        return found
    if outcome == NOT_IDENTIFIED and basis is None:
        return _at_supremum(objective, theta, found, free)
    return outcome


def _iterate(
    objective: Objective, theta: Floats, free: Bools, basis: Floats | None = None, noise: float = 0.0
) -> tuple[Maximum, str | None]:
    """The best point found, and why it is not a regular maximum if it is not."""
    nll, finite = objective.nll(theta), np.zeros(len(theta))
    no_factor = np.zeros((len(theta), 0))
    noise = max(noise, rounding(nll))
    if nll == math.inf or not free.any():
        return Maximum(theta, nll, no_factor, noise, finite), NOT_FINITE if nll == math.inf else None
    moving, idle_rounds = free, 0
    for attempt in range(_MAX_ROUNDS):
        before, is_cold = nll, basis is None
        if basis is None:
            basis = objective.axes(theta, nll, moving)
            noise = objective.noise(theta, nll, basis)
        theta, nll = _bfgs(objective, theta, nll, basis, noise)
        theta, nll = _leave_bounds(objective, theta, nll, free, noise)
        inside = free & ~objective.on_bound(theta)
        if not inside.any():
            return _with_bounds(objective, Maximum(theta, nll, no_factor, noise, finite), free), None
        if is_cold or not np.array_equal(inside, moving):
            moving, basis = inside, objective.axes(theta, nll, inside)
        if is_cold or attempt:
            noise = objective.noise(theta, nll, basis)

        gradient, hessian = objective.derivatives(theta, nll, basis, noise)
        idle_rounds = idle_rounds + 1 if before - nll < _NO_CHANGE + _PROGRESS * noise else 0
        if not np.isfinite(hessian + gradient).all():
            basis = None
        else:
            values, vectors = np.linalg.eigh(hessian)
            whiten = vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))
            basis, gradient = basis @ whiten, gradient @ whiten
            is_white = values[0] > 1 / _WHITENED and values[-1] < _WHITENED
            if is_white and gradient @ gradient < _tolerance(noise):
                newton = objective.clip(theta - basis @ gradient)
                if (polished := objective.nll(newton)) <= nll + _BEYOND_NOISE * noise:
                    theta, nll = newton, polished
                if _is_peak(objective, theta, nll, basis):
                    return _with_bounds(objective, Maximum(theta, nll, basis, noise, finite), free), None
                idle_rounds = _MAX_IDLE_ROUNDS  # An asymptote, which more rounds would only follow.
            elif values[0] < _SADDLE:
                # The gradient is 0 at a saddle, so step along the direction of negative curvature.
                exits = objective.clip(theta + np.outer(_SADDLE_STEPS, basis[:, 0]))
                theta, nll = _lowest(objective, theta, nll, exits)
        if idle_rounds >= _MAX_IDLE_ROUNDS:
            break
    stalled = idle_rounds >= _MAX_IDLE_ROUNDS and noise < MAX_NOISE
    return Maximum(theta, nll, no_factor, noise, finite), NOT_IDENTIFIED if stalled else NOT_CONVERGED


def _tolerance(noise: float) -> float:
    """For the Newton decrement."""
    return max(_DECREMENT, min(_DECREMENT_PER_NOISE * noise, _NOISY_DECREMENT))


def _bfgs(
    objective: Objective, theta: Floats, nll: float, basis: Floats, noise: float
) -> tuple[Floats, float]:
    """The best point that BFGS visits. Points beyond a bound count as on it."""
    best = theta, nll
    # A plateau in place of overflow and undefined values lets the line search back away from them.
    plateau = nll + 1 + _PLATEAU * abs(nll)

    def nll_and_gradient(position: Floats) -> tuple[float, Floats]:
        nonlocal best
        point = theta + basis @ position
        value = objective.nll(objective.clip(point)) if position.any() else nll
        if not value < plateau:
            return plateau, np.zeros(len(position))
        if value < best[1]:
            best = objective.clip(point), value
        gradient = objective.gradient(point, value, basis, noise)
        return value, np.where(np.isfinite(gradient), gradient, 0.0)

    size = basis.shape[1]
    options = {"gtol": math.sqrt(_tolerance(noise)) / 4, "norm": 2, "maxiter": 40 + 10 * size}
    optimize.minimize(nll_and_gradient, np.zeros(size), jac=True, method="BFGS", options=options)
    return best


def _lowest(objective: Objective, theta: Floats, nll: float, points: Floats) -> tuple[Floats, float]:
    """The best of `theta` and these points, with its nll."""
    nlls = objective.nlls(points)
    return (points[nlls.argmin()], nlls.min()) if nlls.min() < nll else (theta, nll)


def _leave_bounds(
    objective: Objective, theta: Floats, nll: float, free: Bools, noise: float
) -> tuple[Floats, float]:
    """Release each parameter that does better just inside its bound than on it."""
    bound = free & objective.on_bound(theta)
    if bound.any():
        inward = objective.axes(theta, nll, bound).T * np.where(theta <= objective.low, 1, -1)
        for direction in inward:
            point, value = _lowest(objective, theta, nll, theta + np.outer(_INWARD_STEPS, direction))
            if value < nll - _BEYOND_NOISE * noise:
                theta, nll = point, value
    return theta, nll


def _is_peak(objective: Objective, theta: Floats, nll: float, basis: Floats) -> bool:
    """Whether the likelihood falls on both sides of the least certain direction, as no asymptote does."""
    errors = np.linalg.norm(basis, axis=1)
    correlated = basis[errors > 0] / errors[errors > 0, None]
    weakest = basis @ np.linalg.eigh(correlated.T @ correlated)[1][:, -1]
    sides = np.array([theta + weakest, theta - weakest])
    within = (objective.clip(sides) == sides).all(axis=1)
    return bool((objective.nlls(sides[within]) > nll + _LEAST_FALL).all())


def _with_bounds(objective: Objective, found: Maximum, free: Bools) -> Maximum:
    """Extend the covariance to the parameters that lie on a bound."""
    bound = free & ~found.factor.any(axis=1)
    if not bound.any():
        return found
    basis = np.hstack([found.factor, objective.axes(found.theta, found.nll, bound)])
    _, hessian = objective.derivatives(found.theta, found.nll, basis, found.noise)
    if np.isfinite(hessian).all():
        values, vectors = np.linalg.eigh(hessian)
        # On a bound the information need not be positive. Each axis then keeps its own scale.
        if values[0] > _LEAST_EIGENVALUE:
            basis = basis @ vectors / np.sqrt(values)
    return found._replace(factor=basis)


def _at_supremum(objective: Objective, start: Floats, found: Maximum, free: Bools) -> Maximum | str:
    """Tell a likelihood that rises for ever (separation) from one that is merely flat.

    The profile likelihood of each parameter is tried further on, and back where the search began.
    """
    divergence = np.zeros(len(start))
    tolerance = _PROGRESS * (_NO_CHANGE + found.noise)
    lengths = objective.axes(start, objective.nll(start), free).sum(axis=1)
    for index in np.flatnonzero(free):
        axis = np.arange(len(start)) == index
        travel = found.theta[index] - start[index]
        push = math.copysign(max(abs(travel), lengths[index]), travel) * axis
        onward, back = (
            _iterate(objective, objective.clip(found.theta + step), free & ~axis)[0]
            for step in (push / 2, -push)
        )
        if back.nll < found.nll - tolerance:
            # The search had overshot the maximum on to a plateau.
            again, outcome = _iterate(objective, back.theta, free)
            return again if outcome is None else NOT_CONVERGED
        if onward.nll < found.nll + tolerance:
            divergence[index] = (
                math.nan if back.nll < found.nll + tolerance else math.copysign(math.inf, travel)
            )
    if not divergence.any():
        return NOT_CONVERGED
    if not np.isinf(divergence).any():
        # Separating directions can disagree on every sign. The parameters then diverge only together.
        together = (found.theta - start) * (divergence != 0)
        onward, back = (
            _iterate(objective, objective.clip(found.theta + step), free & (divergence == 0))[0]
            for step in (together / 2, -together)
        )
        if not onward.nll < found.nll + tolerance < back.nll:
            return NOT_IDENTIFIED
    # Fix as few diverging parameters as leave a regular maximum, so that the rest keep their variances.
    for index in np.flatnonzero(divergence):
        free = free & (np.arange(len(start)) != index)
        held, outcome = _iterate(objective, found.theta, free)
        if outcome is None:
            return held._replace(divergence=divergence)
    return NOT_CONVERGED
