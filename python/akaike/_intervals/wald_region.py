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
#: The most numbers in a working array.
_CELLS = 2**20


class WaldRegions(NamedTuple):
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
            models = np.arange(start, min(start + step, len(radii))).repeat(radii.shape[1])
            regions = WaldRegions(self.function, self.center[models], self.root[models])
            with np.errstate(all="ignore"):
                parts.append(regions._range(radii[start : start + step].ravel()))
        return np.concatenate(parts, axis=1).reshape(2, *radii.shape)

    def errors_at(self, params: Floats) -> Floats:
        """Each model's standard error by the delta method, with the gradient at this one point."""
        widths = _DIFFERENCE * np.linalg.norm(self.root, axis=1).max(axis=0)
        return np.linalg.norm(self.root @ self._gradient(params[None], widths[None])[0], axis=1)

    def _range(self, radius: Floats) -> Floats:
        (top, lowest_seen), (bottom, highest_seen) = self._ascend(1.0, radius), self._ascend(-1.0, radius)
        return np.array([np.minimum(-bottom, lowest_seen), np.maximum(top, -highest_seen)])

    def _ascend(self, sign: float, radius: Floats) -> tuple[Floats, Floats]:
        """The maximum of `sign` times the function, and the least value met on the way to it."""
        se = np.linalg.norm(self.root, axis=1)
        point, height = np.zeros(self.root.shape[:2]), sign * self.function(self.center)
        at_center = height.copy()
        # The best of the centre and each parameter's own limits is the start.
        for column in range(se.shape[1]):
            limit = np.nan_to_num(self.root[:, :, column] * (radius / se[:, column])[:, None])
            for trial in (limit, -limit):
                value = sign * self.function(self.center + np.einsum("nk,nkp->np", trial, self.root))
                better = value > height
                point[better], height[better] = trial[better], value[better]

        lowest, length = at_center.copy(), 4 * radius
        milestones = np.full((len(_MILESTONES), len(radius)), np.nan)
        active = np.flatnonzero(np.isfinite(height))
        for _ in range(_MAX_STEPS):
            if not len(active):
                break
            center, root, step = self.center[active], self.root[active], length[active]
            params = center + np.einsum("nk,nkp->np", point[active], root)
            widths = se[active] * np.minimum(_DIFFERENCE, step / 100)[:, None]
            direction = sign * np.einsum("nkp,np->nk", root, self._gradient(params, widths))
            direction /= np.abs(direction).max(axis=1, initial=0)[:, None]
            trial = point[active] + direction * (step / np.linalg.norm(direction, axis=1))[:, None]
            trial *= np.minimum(radius[active] / np.linalg.norm(trial, axis=1), 1)[:, None]
            is_flat = np.isnan(trial).any(axis=1)
            value = sign * self.function(center + np.einsum("nk,nkp->np", np.nan_to_num(trial), root))

            gain, rise = value - height[active], height[active] - at_center[active]
            better = gain > 0
            point[active[better]], height[active[better]] = trial[better], value[better]
            lowest[active] = np.fmin(lowest[active], value)
            length[active[~better]] /= 4
            for heights, milestone in zip(milestones, _MILESTONES, strict=True):
                heights[active] = np.where(
                    step >= milestone, np.nan, np.fmin(heights[active], height[active])
                )
            settled = np.abs(gain) <= _CONVERGED * rise + 4 * np.spacing(np.abs(value))
            active = active[~(settled | is_flat | np.isinf(height[active]) | (step < _MILESTONES[-1]))]

        # An ascent may also end early, when rounding leaves no point nearer to the singularity.
        first, second = milestones[1] - milestones[0], height - milestones[1]
        unbounded = (second > _STILL_RISING * first) & (first > _LEAST_RISE * (milestones[0] - at_center))
        # Steps that overshot a pole saw whether the function comes back from minus infinity.
        changes_sign = unbounded & (at_center - lowest > milestones[0] - at_center)
        return np.where(unbounded, np.inf, height), np.where(changes_sign, -np.inf, lowest)

    def _gradient(self, params: Floats, widths: Floats) -> Floats:
        """By central differences; one-sided at the edge of the function's domain."""
        gradient = np.zeros_like(params)
        for column, width in enumerate(widths.T):
            move = np.outer(width, np.arange(params.shape[1]) == column)
            ahead, behind = self.function(params + move), self.function(params - move)
            change = (ahead - behind) / 2
            if np.isnan(change).any():
                here = self.function(params)
                change = np.where(np.isnan(change), np.fmax(ahead - here, here - behind), change)
            gradient[:, column] = np.where(width > 0, change / width, 0.0)
        return gradient
