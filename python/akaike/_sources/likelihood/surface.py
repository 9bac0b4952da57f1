"""A user's log-likelihood as a function to minimise, and what differences of it tell."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Bools, Floats

#: What `math` and linear algebra raise outside a function's domain.
_DOMAIN_ERRORS = (ArithmeticError, ValueError)
#: A log-likelihood that is less exact than this cannot be maximised by differences.
MAX_NOISE = 1e-3
_EPSILON = float(np.finfo(np.float64).eps)


class Surface(NamedTuple):
    """The cost is minus the log-likelihood, and +inf wherever that is not finite.

    Directions come as the columns of a `basis`, each about one standard error long. So one step size
    suits every parameter, whatever its units.
    """

    loglik: Callable[[Floats], Any]
    gradient: Callable[[Floats], Any] | None
    low: Floats
    high: Floats

    def restricted(self, free: Bools) -> "Surface":
        """Without bounds on the omitted parameters, whose null values may lie outside them."""
        return self._replace(low=np.where(free, self.low, -np.inf), high=np.where(free, self.high, np.inf))

    def clip(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.low), self.high)

    def on_bound(self, theta: Floats) -> Bools:
        return (theta <= self.low) | (theta >= self.high)

    def cost(self, theta: Floats) -> float:
        try:
            value = float(self.loglik(theta.copy()))
        except _DOMAIN_ERRORS:
            return math.inf
        return -value if math.isfinite(value) else math.inf

    def costs(self, points: Floats) -> Floats:
        return np.array([self.cost(point) for point in points])

    def exact_slope(self, theta: Floats, basis: Floats) -> Floats:
        """From the user's gradient, whose entries for unmoved parameters may be anything."""
        assert self.gradient is not None
        moved = basis.any(axis=1)
        try:
            return -np.asarray(self.gradient(theta.copy()), np.float64)[moved] @ basis[moved]
        except _DOMAIN_ERRORS:
            return np.full(basis.shape[1], np.nan)

    def slope(self, theta: Floats, cost: float, basis: Floats, noise: float) -> Floats:
        """The slope of `cost(clip(theta))`, as cheaply as an optimiser can use it."""
        inside = self.clip(theta)
        basis = basis * (inside == theta)[:, None]
        if self.gradient is not None:
            return self.exact_slope(inside, basis)
        step = 2 * math.sqrt(noise)
        slope = (self.costs(self.clip(inside + step * basis.T)) - cost) / step
        blocked = np.isinf(slope)
        if blocked.any():
            slope[blocked] = (cost - self.costs(self.clip(inside - step * basis.T[blocked]))) / step
        return slope

    def quadratic(self, theta: Floats, cost: float, basis: Floats, noise: float) -> tuple[Floats, Floats]:
        """Slope and curvature by central differences, taken just inside the bounds if need be."""
        step = min(4 * noise**0.25, 0.25) if self.gradient is None else 4 * noise ** (1 / 3)
        reach = 2.001 * np.abs(basis).max(axis=1)
        step = min(step, float(np.min((self.high - self.low) / (2 * reach))))
        center = np.clip(theta, self.low + step * reach, self.high - step * reach)
        shifted = not np.array_equal(center, theta)
        moves = step * basis.T
        if self.gradient is not None:
            change = [
                self.exact_slope(center + m, basis) - self.exact_slope(center - m, basis) for m in moves
            ]
            curvature = np.array(change) / (2 * step)
            return self.exact_slope(theta, basis), (curvature + curvature.T) / 2

        middle = self.cost(center) if shifted else cost
        ahead, behind = self.costs(center + moves), self.costs(center - moves)
        bend = ahead + behind - 2 * middle
        curvature = np.diag(bend)
        i, j = _pairs(len(moves))
        diagonal = moves[i] + moves[j]
        both = self.costs(center + diagonal) + self.costs(center - diagonal) - 2 * middle
        curvature[i, j] = curvature[j, i] = (both - bend[i] - bend[j]) / 2
        slope, curvature = (ahead - behind) / (2 * step), curvature / step**2
        if shifted:
            moved = reach > 0
            slope += curvature @ np.linalg.solve(basis[moved], (theta - center)[moved])
        return slope, curvature

    def axes(self, theta: Floats, cost: float, free: Bools) -> Floats:
        """A basis of the free parameters' own axes."""
        basis = np.eye(len(theta))[:, free]
        return basis * np.array([self._axis_length(theta, cost, int(j)) for j in np.flatnonzero(free)])

    def _axis_length(self, theta: Floats, cost: float, index: int) -> float:
        """A step over which the cost bends by about 1, found by bisecting its logarithm."""
        axis = np.eye(1, len(theta), index)[0]
        room_below, room_above = theta[index] - self.low[index], self.high[index] - theta[index]
        longest = max(room_below, room_above) / 2.001
        target = max(1.0, 1e6 * rounding(cost))
        first = step = min(0.1 * abs(theta[index]) or 0.1, longest)
        short, long = 0.0, math.inf
        for _ in range(40):
            side = 0 if step < min(room_below, room_above) else 1 if room_above > room_below else -1
            a, b, c = (self.cost(theta + n * step * axis) if n else cost for n in (side - 1, side, side + 1))
            bend = abs(a - 2 * b + c) / target if math.isfinite(a + b + c) else math.inf
            if 0.1 < bend < 10 or (bend < 1 and step == longest):
                return step
            short, long = (step, long) if bend < 1 else (short, step)
            if long < 2 * short:
                return short
            if short > 0 and long < math.inf:
                step = math.sqrt(short * long)
            else:
                step = min(step / math.sqrt(min(max(bend, 1e-6), 1e6)), longest)
        return first

    def noise(self, theta: Floats, cost: float, basis: Floats) -> float:
        """The cost's error near `theta`: the part of it that no smooth curve explains."""
        line = theta + np.outer(np.arange(10), 1e-4 * basis.sum(axis=1))
        if (self.clip(line) != line).any():
            return rounding(cost)
        # A fifth difference of independent errors has 252 times their variance.
        measured = float(np.sqrt(np.mean(np.diff(self.costs(line), 5) ** 2) / 252))
        return max(rounding(cost), measured if measured < MAX_NOISE else 0.0)


def rounding(cost: float) -> float:
    """The least error that a cost of this size has."""
    return _EPSILON * (abs(cost) + 1)


@functools.cache
def _pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(count, 1)
