"""A user's negative log-likelihood (nll), and its derivatives by finite differences.

Directions come as the columns of a `basis`, each about one standard error long, so one step size suits every
parameter whatever its units. Steps balance truncation against the function's `noise`, which is measured from
a high-order difference: noise^(1/2) for a forward difference, noise^(1/3) for a central one, and noise^(1/4)
for a second difference.
"""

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
#: Two steps, and a little more, so that rounding cannot carry a point past a bound.
_TWO_STEPS = 2.001
#: A second difference must be this many times the rounding error to be trusted.
_ABOVE_ROUNDING = 1e6
#: In standard errors: so close that the smooth part of a fifth difference is below rounding.
_NOISE_SPACING = 1e-4
#: In the search for an axis's length: the most trials, and the most that one may change the squared length.
_MAX_TRIALS, _MAX_RESCALING = 40, 1e6
#: That search ends once the second difference is within this factor of 1.
_NEAR_ONE = 10
_EPSILON = float(np.finfo(np.float64).eps)


class Objective(NamedTuple):
    """A log-likelihood within bounds. The nll is +inf wherever the log-likelihood is not finite."""

    loglik: Callable[[Floats], Any]
    loglik_gradient: Callable[[Floats], Any] | None
    low: Floats
    high: Floats

    def restricted(self, free: Bools) -> "Objective":
        """Without bounds on the omitted parameters, whose null values may lie outside them."""
        return self._replace(low=np.where(free, self.low, -np.inf), high=np.where(free, self.high, np.inf))

    def clip(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.low), self.high)

    def on_bound(self, theta: Floats) -> Bools:
        return (theta <= self.low) | (theta >= self.high)

    def nll(self, theta: Floats) -> float:
        try:
            value = float(self.loglik(theta.copy()))
        except _DOMAIN_ERRORS:
            return math.inf
        return -value if math.isfinite(value) else math.inf

    def nlls(self, points: Floats) -> Floats:
        return np.array([self.nll(point) for point in points])

    def exact_gradient(self, theta: Floats, basis: Floats) -> Floats:
        """From the user's gradient, whose entries for unmoved parameters may be anything."""
        assert self.loglik_gradient is not None
        moved = basis.any(axis=1)
        try:
            return -np.asarray(self.loglik_gradient(theta.copy()), np.float64)[moved] @ basis[moved]
        except _DOMAIN_ERRORS:
            return np.full(basis.shape[1], np.nan)

    def gradient(self, theta: Floats, nll: float, basis: Floats, noise: float) -> Floats:
        """Of `nll(clip(theta))`: exact if the user gave a gradient, else by forward differences."""
        inside = self.clip(theta)
        basis = basis * (inside == theta)[:, None]
        if self.loglik_gradient is not None:
            return self.exact_gradient(inside, basis)
        step = 2 * math.sqrt(noise)
        gradient = (self.nlls(self.clip(inside + step * basis.T)) - nll) / step
        blocked = np.isinf(gradient)
        if blocked.any():
            gradient[blocked] = (nll - self.nlls(self.clip(inside - step * basis.T[blocked]))) / step
        return gradient

    def derivatives(self, theta: Floats, nll: float, basis: Floats, noise: float) -> tuple[Floats, Floats]:
        """The gradient and Hessian by central differences, taken just inside the bounds if need be."""
        step = min(4 * noise**0.25, 0.25) if self.loglik_gradient is None else 4 * noise ** (1 / 3)
        extent = _TWO_STEPS * np.abs(basis).max(axis=1)
        step = min(step, float(np.min((self.high - self.low) / (2 * extent))))
        center = np.clip(theta, self.low + step * extent, self.high - step * extent)
        shifted = not np.array_equal(center, theta)
        moves = step * basis.T
        if self.loglik_gradient is not None:
            change = [
                self.exact_gradient(center + m, basis) - self.exact_gradient(center - m, basis) for m in moves
            ]
            hessian = np.array(change) / (2 * step)
            return self.exact_gradient(theta, basis), (hessian + hessian.T) / 2

        middle = self.nll(center) if shifted else nll
        ahead, behind = self.nlls(center + moves), self.nlls(center - moves)
        second = ahead + behind - 2 * middle
        hessian = np.diag(second)
        i, j = _pairs(len(moves))
        diagonal = moves[i] + moves[j]
        mixed = self.nlls(center + diagonal) + self.nlls(center - diagonal) - 2 * middle
        hessian[i, j] = hessian[j, i] = (mixed - second[i] - second[j]) / 2
        gradient, hessian = (ahead - behind) / (2 * step), hessian / step**2
        if shifted:
            moved = extent > 0
            gradient += hessian @ np.linalg.solve(basis[moved], (theta - center)[moved])
        return gradient, hessian

    def axes(self, theta: Floats, nll: float, free: Bools) -> Floats:
        """A basis of the free parameters' own axes, each about one standard error long."""
        basis = np.eye(len(theta))[:, free]
        return basis * np.array([self._axis_length(theta, nll, int(j)) for j in np.flatnonzero(free)])

    def _axis_length(self, theta: Floats, nll: float, index: int) -> float:
        """About one standard error: a step whose second difference is near 1, by bisecting its logarithm."""
        axis = np.eye(1, len(theta), index)[0]
        room_below, room_above = theta[index] - self.low[index], self.high[index] - theta[index]
        longest = max(room_below, room_above) / _TWO_STEPS
        target = max(1.0, _ABOVE_ROUNDING * rounding(nll))
        first = step = min(0.1 * abs(theta[index]) or 0.1, longest)
        short, long = 0.0, math.inf
        for _ in range(_MAX_TRIALS):
            # A central difference if there is room, and else one on the side with more.
            side = 0 if step < min(room_below, room_above) else 1 if room_above > room_below else -1
            a, b, c = (self.nll(theta + n * step * axis) if n else nll for n in (side - 1, side, side + 1))
            second = abs(a - 2 * b + c) / target if math.isfinite(a + b + c) else math.inf
            if 1 / _NEAR_ONE < second < _NEAR_ONE or (second < 1 and step == longest):
                return step
            short, long = (step, long) if second < 1 else (short, step)
            if long < 2 * short:
                return short
            if short > 0 and long < math.inf:
                step = math.sqrt(short * long)
            else:
                step = min(step / math.sqrt(min(max(second, 1 / _MAX_RESCALING), _MAX_RESCALING)), longest)
        return first

    def noise(self, theta: Floats, nll: float, basis: Floats) -> float:
        """The nll's error near `theta`: the part of it that no smooth curve explains."""
        line = theta + np.outer(np.arange(10), _NOISE_SPACING * basis.sum(axis=1))
        if (self.clip(line) != line).any():
            return rounding(nll)
        # A fifth difference of independent errors has 252 times their variance.
        measured = float(np.sqrt(np.mean(np.diff(self.nlls(line), 5) ** 2) / 252))
        return max(rounding(nll), measured if measured < MAX_NOISE else 0.0)


def rounding(nll: float) -> float:
    """The least error that an nll of this size has."""
    return _EPSILON * (abs(nll) + 1)


@functools.cache
def _pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(count, 1)
