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
    """For each model, a table of the function's limits by their normal scores, from the lowest up."""

    def __init__(self, regions: WaldRegions, df: Floats, scores: Floats) -> None:
        self._regions, self._df = regions, df[:, None]
        self._scores, self._limits = np.zeros((len(df), 1)), regions.function(regions.center)[:, None]
        self._add(scores)
        self.is_constant = self._limits[:, 0] == self._limits[:, -1]

    def _add(self, scores: Floats) -> None:
        from scipy import special

        radii = np.where(np.isinf(self._df), scores, -special.stdtrit(self._df, special.ndtr(-scores)))
        self._scores = np.sort(np.hstack([self._scores, -scores, scores]))
        # Limits rise with their scores, so sorting each keeps them paired.
        self._limits = np.sort(np.hstack([self._limits, *self._regions.ranges(radii)]))

    def _locate(self, side: int, x: float) -> tuple[Floats, Floats]:
        """Each model's score at `x`, by interpolation, and that halfway between its neighbours.

        With a `side` of -1 the function is negated.
        """
        order, rows = slice(None, None, side), np.arange(len(self._df))
        scores, limits = side * self._scores[:, order], side * self._limits[:, order]
        above = (limits <= x).sum(axis=1).clip(1, limits.shape[1] - 1)
        low, high = limits[rows, above - 1], limits[rows, above]
        with np.errstate(all="ignore"):
            share = np.nan_to_num(np.where(x >= high, 1.0, (x - low) / (high - low)), nan=1.0).clip(0, 1)
        start, width = scores[rows, above - 1], scores[rows, above] - scores[rows, above - 1]
        return start + share * width, start + width / 2

    def limit(self, side: int, weights: Floats, alpha: float) -> float:
        """The lower limit for a `side` of 1, and the upper for -1."""
        from scipy import optimize, special

        def excess(x: float) -> float:
            return weights @ special.ndtr(self._locate(side, x)[0]) - alpha / 2

        knots = np.unique(side * self._limits[weights > 0])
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
        self._add(np.abs(np.column_stack(scores)))
