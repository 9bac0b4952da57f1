"""Each model's limits by their normal scores, for quantities whose limits have no closed form.

A model's limits over Wald regions of growing radius form a table of z(x), the normal score at which its
interval reaches x. The table is interpolated, and refined where it is read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import Bools, Floats, Integers

#: From (some, models, entries) radii and the entries' positions, to the least and the greatest values.
Ranges = Callable[[Floats, Integers], Floats]

#: With z the level's normal score, a table starts with rows at z times `_WITHIN`, and at z plus `_BEYOND`.
_WITHIN, _BEYOND = (0.5, 1.0), (1.0, 2.5, 5.5)
#: Where the slope changes between two rows by more than the square of this, as near a pole, a row is added
#: halfway.
_MOST_SLOPE_CHANGE = 4.0
#: Rows whose scores are closer than this would give a slope that is mostly rounding error.
_LEAST_GAP = 1e-8
#: The step of a central difference in the radius.
_DIFFERENCE = 1e-2
#: The error allowed in the score at which that difference is taken.
_LOCATED = 1e-3
#: Smooth limits need two or three refinements. The rest are for bisection near a pole or a jump.
MAX_REFINEMENTS = 20


class Interpolation(NamedTuple):
    """A table, read at some values. Each field is (some, models, entries)."""

    score: Floats
    #: The derivative of the score with respect to the value.
    slope: Floats
    #: The scores of the rows on either side.
    start: Floats
    end: Floats
    #: Their limits.
    low: Floats
    high: Floats
    #: Whether the interpolation is not to be trusted.
    is_rough: Bools

    @property
    def error_bound(self) -> Floats:
        """A generous bound on the score's error."""
        nearest = np.minimum(self.score - self.start, self.end - self.score)
        return np.where(self.is_rough, self.end - self.start, nearest)

    def take(self, columns: Integers) -> "Interpolation":
        return Interpolation._make(field.take(columns, axis=-1) for field in self)


class QuantileTable(NamedTuple):
    """For each model and entry, the limits at some normal scores. Negative scores have lower limits."""

    ranges: Ranges
    #: (models,)
    df: Floats
    #: The positions of the entries that the table holds.
    entries: Integers
    #: (rows, models, entries), both from the lowest up.
    scores: Floats
    limits: Floats

    @classmethod
    def of(cls, ranges: Ranges, values: Floats, df: Floats, z: float) -> "QuantileTable":
        """Around these (models, entries) estimates. It has rows at the scores -`z` and `z`."""
        grid = np.array([*(z * np.array(_WITHIN)), *(z + np.array(_BEYOND))])
        distinct, places = np.unique(df, return_inverse=True)
        radii, entries = _t_radii(grid[:, None], distinct)[:, places, None], np.arange(values.shape[1])
        ends = ranges(np.broadcast_to(radii, (len(grid), *values.shape)), entries)
        lower, upper = [values], [values]
        # A region holds every smaller one, even where the function turns back or is undefined.
        for least, greatest in zip(*ends, strict=True):
            lower.append(np.fmin(lower[-1], least))
            upper.append(np.fmax(upper[-1], greatest))
        limits = np.array(lower[:0:-1] + upper)
        scores = np.concatenate([-grid[::-1], [0.0], grid])[:, None, None] * np.ones(values.shape)
        return cls(ranges, df, entries, scores, limits)

    @property
    def varies(self) -> Bools:
        return self.limits[0] < self.limits[-1]

    def row(self, score: float) -> Floats:
        """The limits at one of the first scores, before any refinement."""
        return np.asarray(self.limits[np.searchsorted(self.scores[:, 0, 0], score)])

    def take(self, columns: Integers) -> "QuantileTable":
        if len(columns) == len(self.entries):
            return self
        scores, limits = (field.take(columns, axis=-1) for field in (self.scores, self.limits))
        return self._replace(entries=self.entries[columns], scores=scores, limits=limits)

    def read(self, x: Floats) -> Interpolation:
        """At (some, entries) values, by a ratio of linear functions through three rows, which is monotone."""
        x, count, cells = x[:, None], len(self.limits), self.limits[0].size
        # How many rows lie at or below each value.
        passed = (self.limits[:, None] <= x).view(np.uint8).sum(axis=0, dtype=np.uint8)
        row = passed.clip(1, count - 1)
        # The next row up, as an index into the flattened table.
        above = row.astype(np.intp) * cells + np.arange(cells).reshape(self.limits.shape[1:])
        before, start, end, after = (self.scores.take(above + k * cells, mode="clip") for k in (-2, -1, 0, 1))
        # The third row is the nearer of the next two.
        is_before = (row == count - 1) | ((row > 1) & (start - before < after - end))
        third = above + cells - is_before * (3 * cells)
        low, high, far = (self.limits.take(at) for at in (above - cells, above, third))
        far_score, rise, width = self.scores.take(third), high - low, end - start
        # The square root of the ratio of the curve's slopes at the two rows. It is 1 on a straight line.
        slope_change = (far - low) / (far - high) * (far_score - end) / (far_score - start)
        bounded = np.fmax(np.fmin(slope_change, _MOST_SLOPE_CHANGE), 1 / _MOST_SLOPE_CHANGE)
        share = np.fmax(np.fmin((x - low) / rise, 1.0), 0.0)
        divisor, is_inside = share + bounded * (1 - share), passed == row
        slope = width * bounded / (rise * divisor**2)
        slope[~is_inside] = 0.0
        share[passed == 0] = 0.0
        score, is_rough = start + width * share / divisor, is_inside & (bounded != slope_change)
        return Interpolation(score, slope, start, end, low, high, is_rough)

    def refined(self, near: Interpolation) -> "QuantileTable":
        """With a new row for each value that was read."""
        is_halved = near.is_rough | (near.error_bound < _LEAST_GAP)
        new_scores = np.where(is_halved, (near.start + near.end) / 2, near.score)
        found, is_upper = self._at_radii(_t_radii(new_scores, self.df[:, None])), new_scores > 0
        # A region holds every smaller one, so its limit is no nearer to the estimate than theirs.
        found = np.where(is_upper, np.fmax(found, near.low), np.fmin(found, near.high))
        scores, limits = self.scores, self.limits
        for score, limit, low, high in zip(new_scores, found, near.low, near.high, strict=True):
            if ((limit < low) | (limit > high)).any():
                limits = np.where((scores > score) & (score > 0), np.fmax(limits, limit), limits)
                limits = np.where((scores < score) & (score < 0), np.fmin(limits, limit), limits)
            scores, limits = _inserted(scores, score), _inserted(limits, limit)
        return self._replace(scores=scores, limits=limits)

    def _at_radii(self, radii: Floats) -> Floats:
        """The greatest values, or for negative radii the least."""
        lower, upper = self.ranges(np.abs(radii), self.entries)
        return np.where(radii > 0, upper, lower)

    def errors_at(self, x: Floats) -> Floats:
        """How fast each model's limit moves with its radius, where it passes each entry's `x`.

        Unlike standard errors at each model's own estimate, their ratios are the same on any scale.
        """
        table, scores = self, np.empty(self.limits.shape[1:])
        for _ in range(MAX_REFINEMENTS):
            near = table.read(x[None, table.entries])
            scores[:, table.entries] = near.score[0]
            if not len(unsettled := np.flatnonzero((near.error_bound[0] > _LOCATED).any(axis=0))):
                break
            table = table.take(unsettled).refined(near.take(unsettled))
        radii = _t_radii(scores, self.df[:, None])
        behind, ahead = self._at_radii(np.array([radii - _DIFFERENCE, radii + _DIFFERENCE]))
        return np.asarray((ahead - behind) / (2 * _DIFFERENCE))


def _inserted(rows: Floats, new: Floats) -> Floats:
    """Sorted columns, each with one more number in its place."""
    merged = np.empty((len(rows) + 1, *new.shape))
    np.minimum(rows, new, out=merged[:-1])
    merged[-1] = new
    np.maximum(merged[1:], rows, out=merged[1:])
    return merged


def _t_radii(scores: Floats, df: Floats) -> Floats:
    """The quantiles of t that have the same tails as these normal scores."""
    from scipy import special

    if np.isinf(df).all():
        return scores + np.zeros(df.shape)
    return np.where(
        np.isinf(df), scores, np.copysign(special.stdtrit(df, special.ndtr(-np.abs(scores))), scores)
    )
