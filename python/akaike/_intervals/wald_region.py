"""The range of a function over each model's Wald region.

The region of radius c is the ellipsoid {center + u @ root: |u| <= c}, where root' root is the covariance.
For a monotone function of one contrast, the range is the function of the contrast's Wald limits, and for a
ratio it is Fieller's (1954) interval. Each end is found by projected gradient ascent, for all models at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import Floats

#: The step of a central difference, in standard errors.
_DIFFERENCE = 1e-5
#: An ascent ends when a step changes the function by this little, beside its rise from the centre.
_CONVERGED = 1e-12
#: The function is recorded as the step shrinks past each of these lengths. An ascent that needs steps so
#: short is closing in on a singularity, and the records tell whether the function is bounded there.
_MILESTONES = (1e-5, 1e-9, 1e-13)
#: A logarithm rises equally from each milestone to the next, a pole by more, and a bounded function by less.
_STILL_RISING = 0.6
#: Between milestones, a rise below this share of the whole is that of an ordinary maximum.
_LEAST_RISE = 1e-3
_MAX_STEPS = 300
#: The most numbers in a working array, so that it stays in the cache.
_CELLS = 2**16


class WaldRegions(NamedTuple):
    """A function, and the centre and shape of each model's region."""

    #: From (points, parameters) to (points,). NaN where it is undefined.
    function: Callable[[Floats], Floats]
    #: (models, parameters)
    center: Floats
    #: (models, directions, parameters)
    root: Floats

    def ranges(self, radii: Floats) -> Floats:
        """The least and the greatest value, (2, models, radii), given radii of that shape."""
        step = max(_CELLS // (radii.shape[1] * max(self.root[0].size, 1)), 1)
        parts = []
        for start in range(0, len(radii), step):
            center, root = (
                np.moveaxis(field[start : start + step], 0, -1).repeat(radii.shape[1], axis=-1)
                for field in (self.center, self.root)
            )
            with np.errstate(all="ignore"):
                parts.append(_Ascent(self.function, center, root).range(radii[start : start + step].ravel()))
        return np.concatenate(parts, axis=1).reshape(2, *radii.shape)

    def errors_at(self, params: Floats) -> Floats:
        """Each model's standard error by the delta method, with the gradient at this one point."""
        widths = _DIFFERENCE * np.linalg.norm(self.root, axis=1).max(axis=0)
        return np.linalg.norm(
            self.root @ _gradient(self.function, params[:, None], widths[:, None])[:, 0], axis=1
        )


class _Ascent(NamedTuple):
    """The fields of `WaldRegions`, with the regions on the last axis, along which NumPy is quickest."""

    function: Callable[[Floats], Floats]
    center: Floats
    root: Floats

    def range(self, radius: Floats) -> Floats:
        (top, lowest_seen), (bottom, highest_seen) = self._ascend(1.0, radius), self._ascend(-1.0, radius)
        return np.array([np.minimum(-bottom, lowest_seen), np.maximum(top, -highest_seen)])

    def _ascend(self, sign: float, radius: Floats) -> tuple[Floats, Floats]:
        """The maximum of `sign` times the function, and the least value met on the way to it."""
        se = _lengths(self.root)
        point, height = np.zeros((len(self.root), len(radius))), sign * self.function(self.center.T)
        at_center = height.copy()
        # The best of the centre and each parameter's own limits is the start.
        for column, error in enumerate(se):
            limit = np.nan_to_num(self.root[:, column] * (radius / error))
            for trial in (limit, -limit):
                value = sign * self.function(_params(self.center, self.root, trial).T)
                better = value > height
                point, height = np.where(better, trial, point), np.where(better, value, height)

        lowest, length = at_center.copy(), 4 * radius
        milestones = np.full((len(_MILESTONES), len(radius)), np.nan)
        active = np.flatnonzero(np.isfinite(height))
        for _ in range(_MAX_STEPS):
            if not len(active):
                break
            center, root, here, errors, step = (
                field.take(active, axis=-1) for field in (self.center, self.root, point, se, length)
            )
            # Differences must be much shorter than the step, or they would straddle a singularity.
            widths = errors * np.minimum(_DIFFERENCE, step / 100)
            gradient = _gradient(self.function, _params(center, root, here), widths)
            direction = sign * (root * gradient).sum(axis=1)
            direction /= np.abs(direction).max(axis=0, initial=0)
            trial = here + direction * (step / _lengths(direction))
            trial *= np.minimum(radius[active] / _lengths(trial), 1)
            is_flat = np.isnan(trial).any(axis=0)
            value = sign * self.function(_params(center, root, np.where(np.isnan(trial), 0.0, trial)).T)

            gain, rise = value - height[active], height[active] - at_center[active]
            better = gain > 0
            point[:, active] = np.where(better, trial, here)
            height[active] = np.where(better, value, height[active])
            lowest[active] = np.fmin(lowest[active], value)
            length[active] = np.where(better, step, step / 4)
            for heights, milestone in zip(milestones, _MILESTONES, strict=True):
                past = active[step < milestone]
                heights[past] = np.fmin(heights[past], height[past])
            settled = np.abs(gain) <= _CONVERGED * rise + 4 * np.spacing(np.abs(value))
            active = active[~(settled | is_flat | np.isinf(height[active]) | (step < _MILESTONES[-1]))]

        # An ascent may also end early, when rounding leaves no point nearer to the singularity.
        first, second = milestones[1] - milestones[0], height - milestones[1]
        unbounded = (second > _STILL_RISING * first) & (first > _LEAST_RISE * (milestones[0] - at_center))
        # Steps that overshot a pole saw whether the function comes back from minus infinity.
        changes_sign = unbounded & (at_center - lowest > milestones[0] - at_center)
        return np.where(unbounded, np.inf, height), np.where(changes_sign, -np.inf, lowest)


def _params(center: Floats, root: Floats, point: Floats) -> Floats:
    return np.asarray(center + (root * point[:, None]).sum(axis=0))


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.square(vectors).sum(axis=0))


def _gradient(function: Callable[[Floats], Floats], params: Floats, widths: Floats) -> Floats:
    """(parameters, points), by central differences; one-sided at the edge of the function's domain."""
    gradient = np.zeros_like(params)
    for column, width in enumerate(widths):
        move = np.outer(np.arange(len(params)) == column, width)
        ahead, behind = function((params + move).T), function((params - move).T)
        change = (ahead - behind) / 2
        if np.isnan(change).any():
            here = function(params.T)
            change = np.where(np.isnan(change), np.fmax(ahead - here, here - behind), change)
        gradient[column] = np.where(width > 0, change / width, 0.0)
    return gradient
