"""One model's maximum likelihood and observed information.

SciPy's BFGS climbs in coordinates where the information is near the identity. The information is then
measured, and the climb repeats in the new coordinates until the two agree and no Newton step gains
anything. That test, and not the optimiser's flag, is what counts as convergence.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from ..._checks import Bools, Floats
from .surface import MAX_NOISE, Surface, rounding

_ROUNDS = 40
#: The information is trusted once its eigenvalues, in the coordinates of measurement, are this near 1.
_SETTLED = 8.0
#: A change of log-likelihood that no weight would show.
_NO_CHANGE = 1e-7

NOT_FINITE = (
    "a log-likelihood that is not finite at the start, with the omitted parameters at their null values"
)
NOT_IDENTIFIED = "parameters that are not identified"
NOT_CONVERGED = "no convergence"


class Maximum(NamedTuple):
    #: Finite, even for a parameter that drifts.
    theta: Floats
    cost: float
    #: Parameters by directions: the covariance is `factor @ factor.T`.
    factor: Floats
    noise: float
    #: 0 for a parameter with an estimate; +-inf where the likelihood rises for ever; else NaN.
    drift: Floats


def maximise(
    surface: Surface, theta: Floats, free: Bools, basis: Floats | None = None, noise: float = 0.0
) -> Maximum | str:
    """The maximum over the free parameters, or why there is none. `basis` and `noise` make a warm start."""
    surface = surface.restricted(free)
    theta = surface.clip(theta)
    found, outcome = _search(surface, theta, free, basis, noise)
    if outcome is None:
        return found
    if outcome == NOT_IDENTIFIED and basis is None:
        return _at_supremum(surface, theta, found, free)
    return outcome


def _search(
    surface: Surface, theta: Floats, free: Bools, basis: Floats | None = None, noise: float = 0.0
) -> tuple[Maximum, str | None]:
    """The best point found, and why it is not a regular maximum if it is not."""
    cost, no_drift = surface.cost(theta), np.zeros(len(theta))
    no_factor = np.zeros((len(theta), 0))
    noise = max(noise, rounding(cost))
    if cost == math.inf or not free.any():
        return Maximum(theta, cost, no_factor, noise, no_drift), NOT_FINITE if cost == math.inf else None
    moving, idle_rounds = free, 0
    for attempt in range(_ROUNDS):
        before, cold = cost, basis is None
        if basis is None:
            basis = surface.axes(theta, cost, moving)
            noise = surface.noise(theta, cost, basis)
        theta, cost = _climb(surface, theta, cost, basis, noise)
        theta, cost = _leave_bounds(surface, theta, cost, free, noise)
        inside = free & ~surface.on_bound(theta)
        if not inside.any():
            return _with_bounds(surface, Maximum(theta, cost, no_factor, noise, no_drift), free), None
        if cold or not np.array_equal(inside, moving):
            moving, basis = inside, surface.axes(theta, cost, inside)
        if cold or attempt:
            noise = surface.noise(theta, cost, basis)

        slope, curvature = surface.quadratic(theta, cost, basis, noise)
        idle_rounds = idle_rounds + 1 if before - cost < _NO_CHANGE + 100 * noise else 0
        if not np.isfinite(curvature + slope).all():
            basis = None
        else:
            values, vectors = np.linalg.eigh(curvature)
            whiten = vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))
            basis, slope = basis @ whiten, slope @ whiten
            if values[0] > 1 / _SETTLED and values[-1] < _SETTLED and slope @ slope < _tolerance(noise):
                newton = surface.clip(theta - basis @ slope)
                if (polished := surface.cost(newton)) <= cost + 10 * noise:
                    theta, cost = newton, polished
                if _is_peak(surface, theta, cost, basis):
                    return _with_bounds(surface, Maximum(theta, cost, basis, noise, no_drift), free), None
                idle_rounds = _ROUNDS
            elif values[0] < -0.01:
                # A saddle has no slope to climb.
                exits = surface.clip(theta + np.outer([1, -1, 0.1, -0.1], basis[:, 0]))
                theta, cost = _lowest(surface, theta, cost, exits)
        if idle_rounds >= 4:
            break
    stalled = idle_rounds >= 4 and noise < MAX_NOISE
    return Maximum(theta, cost, no_factor, noise, no_drift), NOT_IDENTIFIED if stalled else NOT_CONVERGED


def _tolerance(noise: float) -> float:
    """For the squared distance to the maximum, in standard errors."""
    return max(1e-8, 1e3 * min(noise, MAX_NOISE / 10))


def _climb(surface: Surface, theta: Floats, cost: float, basis: Floats, noise: float) -> tuple[Floats, float]:
    """The best point that BFGS visits. Points beyond a bound count as on it."""
    best = theta, cost
    # A plateau in place of overflow and undefined values lets the line search back away from them.
    plateau = cost + 1 + 1e-3 * abs(cost)

    def objective(position: Floats) -> tuple[float, Floats]:
        nonlocal best
        point = theta + basis @ position
        value = surface.cost(surface.clip(point)) if position.any() else cost
        if not value < plateau:
            return plateau, np.zeros(len(position))
        if value < best[1]:
            best = surface.clip(point), value
        slope = surface.slope(point, value, basis, noise)
        return value, np.where(np.isfinite(slope), slope, 0.0)

    size = basis.shape[1]
    options = {"gtol": math.sqrt(_tolerance(noise)) / 4, "norm": 2, "maxiter": 40 + 10 * size}
    optimize.minimize(objective, np.zeros(size), jac=True, method="BFGS", options=options)
    return best


def _lowest(surface: Surface, theta: Floats, cost: float, points: Floats) -> tuple[Floats, float]:
    costs = surface.costs(points)
    return (points[costs.argmin()], costs.min()) if costs.min() < cost else (theta, cost)


def _leave_bounds(
    surface: Surface, theta: Floats, cost: float, free: Bools, noise: float
) -> tuple[Floats, float]:
    """Release each parameter that does better just inside its bound than on it."""
    bound = free & surface.on_bound(theta)
    if bound.any():
        inward = surface.axes(theta, cost, bound).T * np.where(theta <= surface.low, 1, -1)
        for direction in inward:
            point, value = _lowest(surface, theta, cost, theta + np.outer(0.1 ** np.arange(6), direction))
            if value < cost - 10 * noise:
                theta, cost = point, value
    return theta, cost


def _is_peak(surface: Surface, theta: Floats, cost: float, basis: Floats) -> bool:
    """Whether the likelihood falls on both sides of the least certain direction, as no asymptote does."""
    errors = np.linalg.norm(basis, axis=1)
    correlated = basis[errors > 0] / errors[errors > 0, None]
    weakest = basis @ np.linalg.eigh(correlated.T @ correlated)[1][:, -1]
    sides = np.array([theta + weakest, theta - weakest])
    within = (surface.clip(sides) == sides).all(axis=1)
    return bool((surface.costs(sides[within]) > cost + 1e-4).all())


def _with_bounds(surface: Surface, found: Maximum, free: Bools) -> Maximum:
    """Extend the covariance to the parameters that lie on a bound."""
    bound = free & ~found.factor.any(axis=1)
    if not bound.any():
        return found
    basis = np.hstack([found.factor, surface.axes(found.theta, found.cost, bound)])
    _, curvature = surface.quadratic(found.theta, found.cost, basis, found.noise)
    if np.isfinite(curvature).all():
        values, vectors = np.linalg.eigh(curvature)
        # On a bound the information need not be positive. Each axis then keeps its own scale.
        if values[0] > 1e-6:
            basis = basis @ vectors / np.sqrt(values)
    return found._replace(factor=basis)


def _at_supremum(surface: Surface, start: Floats, found: Maximum, free: Bools) -> Maximum | str:
    """Tell a likelihood that rises for ever (separation) from one that is merely flat.

    Each parameter is pushed on, and back, while the others follow as best they can.
    """
    drift = np.zeros(len(start))
    slack = 100 * (_NO_CHANGE + found.noise)
    lengths = surface.axes(start, surface.cost(start), free).sum(axis=1)
    for index in np.flatnonzero(free):
        axis = np.arange(len(start)) == index
        travel = found.theta[index] - start[index]
        push = math.copysign(max(abs(travel), lengths[index]), travel) * axis
        onward, back = (
            _search(surface, surface.clip(found.theta + step), free & ~axis)[0] for step in (push / 2, -push)
        )
        if back.cost < found.cost - slack:
            # The search had overshot the maximum on to a plateau.
            again, outcome = _search(surface, back.theta, free)
            return again if outcome is None else NOT_CONVERGED
        if onward.cost < found.cost + slack:
            drift[index] = math.nan if back.cost < found.cost + slack else math.copysign(math.inf, travel)
    if not drift.any():
        return NOT_CONVERGED
    if not np.isinf(drift).any():
        # Separating directions can disagree on every sign. The parameters then drift only together.
        together = (found.theta - start) * (drift != 0)
        onward, back = (
            _search(surface, surface.clip(found.theta + step), free & (drift == 0))[0]
            for step in (together / 2, -together)
        )
        if not onward.cost < found.cost + slack < back.cost:
            return NOT_IDENTIFIED
    # Hold as few as leave a regular maximum, so that finite combinations of the rest keep their variance.
    for index in np.flatnonzero(drift):
        free = free & (np.arange(len(start)) != index)
        held, outcome = _search(surface, found.theta, free)
        if outcome is None:
            return held._replace(drift=drift)
    return NOT_CONVERGED
