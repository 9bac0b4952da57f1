"""The `mixture` interval of a nonlinear focus.

In each model, the focus's limits over Wald regions of growing radius form a table of z_m(x), the normal score
at which the model's interval reaches x. A limit solves sum_m w_m Phi(z_m(x)) = alpha / 2, with z_m
interpolated. The tables are then refined near that solution.
"""

from bisect import bisect_left

import numpy as np

from .._checks import Floats
from .wald_region import WaldRegions

#: A root is found to this share of its bracket, which is near the rounding error of the interpolation.
_ROOT_TOLERANCE = 1e-13


class QuantileTable:
    """A column for each model, of the function's limits by their normal scores, from the lowest up."""

    def __init__(self, regions: WaldRegions, df: Floats, scores: Floats) -> None:
        """Every model starts with these `scores`."""
        self._regions, self._df = regions, df
        self._scores, self._limits = np.zeros((1, len(df))), regions.function(regions.center)[None]
        distinct, places = np.unique(df, return_inverse=True)
        self._add(scores[:, None].repeat(len(df), axis=1), t_radii(scores[:, None], distinct)[:, places])
        self.is_constant = self._limits[0] == self._limits[-1]

    def _add(self, scores: Floats, radii: Floats) -> None:
        self._scores = np.sort(np.vstack([self._scores, -scores, scores]), axis=0)
        # Limits rise with their scores, so sorting each keeps them paired.
        self._limits = np.sort(
            np.vstack([self._limits, *self._regions.ranges(radii.T).swapaxes(1, 2)]), axis=0
        )
        self._scores, self._limits = map(np.ascontiguousarray, (self._scores, self._limits))

    def _locate(self, side: int, x: float) -> tuple[Floats, Floats]:
        """Each model's score at `x`, by interpolation, and that halfway between its neighbours.

        With a `side` of -1 the function is negated, and so each column is read from its end.
        """
        count, models = self._limits.shape
        is_passed = self._limits <= x if side == 1 else self._limits >= -x
        passed = is_passed.sum(axis=0, dtype=np.int16).clip(1, count - 1).astype(int)
        above = (passed if side == 1 else count - 1 - passed) * models + np.arange(models)
        low, high, start, end = (
            side * table.take(at)
            for table in (self._limits, self._scores)
            for at in (above - side * models, above)
        )
        with np.errstate(all="ignore"):
            share = np.fmin(np.where(x >= high, 1.0, (x - low) / (high - low)), 1.0).clip(0, 1)
        return start + share * (end - start), (start + end) / 2

    def limit(self, side: int, weights: Floats, alpha: float) -> float:
        """The lower limit for a `side` of 1, and the upper for -1."""
        from scipy import optimize, special

        def excess(x: float) -> float:
            return weights @ special.ndtr(self._locate(side, x)[0]) - alpha / 2

        knots = np.unique(side * self._limits[:, weights > 0])
        if (knots := knots[np.isfinite(knots)]).size == 0 or excess(-np.finfo(float).max) > 0:
            return -side * np.inf
        above = bisect_left(knots.tolist(), 0.0, key=excess)
        if above in (0, len(knots)):
            return side * knots[min(above, len(knots) - 1)]
        low, high = knots[above - 1 : above + 1]
        return side * optimize.brentq(excess, low, high, xtol=max(_ROOT_TOLERANCE * (high - low), 1e-300))

    def refine(self, limits: Floats) -> None:
        """Adds entries near these two limits, by false position and by bisection."""
        scores = [*self._locate(1, limits[0]), *self._locate(-1, -limits[1])]
        self._add(sizes := np.abs(scores), t_radii(sizes, self._df))


def t_radii(scores: Floats, df: Floats) -> Floats:
    """The quantiles of t that have the same tails as these normal scores."""
    from scipy import special

    return np.where(
        np.isinf(df), scores, np.copysign(special.stdtrit(df, special.ndtr(-np.abs(scores))), scores)
    )
