"""The `mixture` interval where each model's estimate is normal on a scale of its own, or on none.

As in `quantile_table`, a model's limits at growing radii form a table of z_m(x), the normal score at which
its interval reaches x, and a limit solves sum_m w_m Phi(z_m(x)) = alpha / 2. Here the models share no
parameters, and many entries are solved at once.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .._sources.source import Batch
from .._sources.stored import StoredSource
from .by_model import ByModel, OwnEstimate
from .quantile_table import t_radii
from .quantities import CELLS
from .request import critical_value

#: The first scores of a table: multiples of the level's own, and then that plus these.
_WITHIN, _BEYOND = (0.5, 1.0), (1.0, 2.5, 5.5)
#: Refinement ends when the limits move by this much of their distance from the heaviest model's estimate.
_SETTLED = 1e-7
_MAX_REFINEMENTS = 10
#: The refinements that find a model's score at a given value, and the step of a central difference there.
_LOCATING_STEPS, _DIFFERENCE = 5, 1e-2
#: Models with less than this share of the weight, times alpha, move no limit.
_NEGLIGIBLE = 1e-12
#: About the most scores that a table comes to hold for one model and entry.
_TABLE_LENGTH = 64


class WithLimits(OwnEstimate, Protocol):
    def limits(self, radii: Floats, entries: slice) -> Floats:
        """For (some, entries) radii: the greatest value over the Wald region, or if negative the least."""


class Ranges(NamedTuple):
    """Stands for the `WaldRegions` of one model."""

    estimate: WithLimits
    size: int

    def ranges(self, radii: Floats) -> Floats:
        signed = np.array([[-1.0], [1.0]]) * radii * np.ones(self.size)
        return self.estimate.limits(signed, slice(None))[:, None]


class OwnScales(ByModel):
    """Predictions across links or curves, or a focus by each model's own formula."""

    is_linear = False

    def __init__(self, source: StoredSource, estimates: Sequence[WithLimits], size: int) -> None:
        super().__init__(source, estimates, size)
        self._with_limits = estimates

    def wald_regions(self, models: Batch) -> Ranges:  # type: ignore[override]
        return Ranges(self._with_limits[self.places(models)[0]], self.size)

    def mixture_limits(self, alpha: float) -> Floats:
        """(2, entries)"""
        (models,) = self.source.mixture_batches(factors=False, by_term=False)
        models = models.take(np.flatnonzero(models.log_weight > np.log(_NEGLIGIBLE * alpha)))
        estimates = [self._with_limits[place] for place in self.places(models)]
        values, errors = self.values(models), self.errors(models)
        weights = np.exp(models.log_weight - models.log_weight.max())
        solved, step = np.empty((2, self.size)), max(CELLS // (_TABLE_LENGTH * len(estimates)), 1)
        for entries in (slice(start, start + step) for start in range(0, self.size, step)):
            with np.errstate(all="ignore"):
                table = _Table(estimates, entries, values[:, entries], models.df_resid, critical_value(alpha))
                solved[:, entries] = _limits(table, weights / weights.sum(), errors[:, entries], alpha)
        return np.where(np.isnan(values).any(axis=0), np.nan, solved)


class _Table:
    """Each model's limits by their normal scores: (scores, models, entries), from the lowest up."""

    def __init__(
        self, estimates: Sequence[WithLimits], entries: slice, values: Floats, df: Floats, z: float
    ) -> None:
        self._estimates, self._entries, self._df, self.values = estimates, entries, df[:, None], values
        self._scores, self._limits = np.zeros((1, *values.shape)), values[None]
        grid = np.array([*(z * np.array(_WITHIN)), *(z + np.array(_BEYOND))])
        self.add(np.concatenate([-grid, grid])[:, None, None] * np.ones(values.shape))
        self.varies: Bools = self._limits[0] < self._limits[-1]

    def _limits_at(self, radii: Floats) -> Floats:
        limits = [each.limits(radii[:, m], self._entries) for m, each in enumerate(self._estimates)]
        return np.stack(limits, axis=1)

    def add(self, scores: Floats) -> None:
        limits = np.concatenate([self._limits, self._limits_at(t_radii(scores, self._df))])
        scores = np.concatenate([self._scores, scores])
        order = np.argsort(scores, axis=0, kind="stable")
        self._scores, limits = (np.take_along_axis(each, order, axis=0) for each in (scores, limits))
        # A region holds every smaller one, even where the function turns back or is undefined.
        limits = np.where(self._scores == 0, self.values, limits)
        upper = np.fmax.accumulate(np.where(self._scores >= 0, limits, np.nan))
        lower = np.fmin.accumulate(np.where(self._scores <= 0, limits, np.nan)[::-1])[::-1]
        self._limits = np.where(self._scores > 0, upper, lower)

    def locate(self, x: Floats) -> tuple[Floats, Floats]:
        """For (some, entries) values: each model's interpolated score, and that between its neighbours."""
        count, cells = len(self._limits), self.values.size
        passed = (self._limits[:, None] <= x[:, None]).sum(axis=0, dtype=np.int16).clip(1, count - 1)
        above = passed.astype(np.intp) * cells + np.arange(cells).reshape(self.values.shape)
        low, high, start, end = (
            table.take(at) for table in (self._limits, self._scores) for at in (above - cells, above)
        )
        with np.errstate(all="ignore"):
            share = np.where(x[:, None] >= high, 1.0, (x[:, None] - low) / (high - low))
        return start + np.fmin(share, 1.0).clip(0) * (end - start), (start + end) / 2

    def errors_at(self, x: Floats) -> Floats:
        """How fast each model's limit moves with its radius, where it passes `x`.

        Unlike standard errors at each model's own estimate, their ratios are the same on any scale.
        """
        for _ in range(_LOCATING_STEPS):
            self.add(np.concatenate(self.locate(x[None])))
        radii = t_radii(self.locate(x[None])[0], self._df) + np.array([-1, 1])[:, None, None] * _DIFFERENCE
        return np.asarray(np.diff(self._limits_at(radii), axis=0)[0] / (2 * _DIFFERENCE))


def _center(table: _Table, weights: Floats) -> Floats:
    """The estimate of the heaviest model in which the entry varies."""
    return np.take_along_axis(table.values, (weights[:, None] * table.varies).argmax(axis=0)[None], axis=0)[0]


def _weightings(table: _Table, weights: Floats, errors: Floats) -> Floats:
    """(2, models, entries), of the models in which an entry varies: weights, and those times variances."""
    plain = np.nan_to_num(weights[:, None] * table.varies / (weights @ table.varies))
    if len(weights) == 1:
        return plain[None]
    se = table.errors_at(_center(table, weights))
    # A model whose interval never reaches the centre keeps its own error.
    se = np.where((se > 0) & (se < np.inf), se, errors)
    is_known = table.varies & (se > 0) & (se < np.inf)
    log_se = np.log(np.where(is_known, se, 1.0))
    typical = (plain * log_se).sum(axis=0) / (plain * is_known).sum(axis=0)
    ratios = np.where(is_known, np.exp(log_se - typical), 1.0)
    by_variance = plain * np.minimum(ratios, _core.MOST_ERROR_RATIO) ** 2
    return np.array([plain, np.nan_to_num(by_variance / by_variance.sum(axis=0))])


def _limits(table: _Table, weights: Floats, errors: Floats, alpha: float) -> Floats:
    varies, center, weightings = table.varies, _center(table, weights), _weightings(table, weights, errors)
    limits = np.full((len(weightings), 2, len(center)), np.nan)
    for _ in range(_MAX_REFINEMENTS):
        last, limits = limits, np.where(varies.any(axis=0), _solve(table, weightings, alpha), center)
        if (
            (np.abs(limits - last) <= _SETTLED * np.abs(limits - center))
            | (limits == last)
            | np.isnan(center)
        ).all():
            break
        table.add(np.concatenate(table.locate(limits.reshape(-1, len(center)))))
    constants = np.where(~varies & (weights @ ~varies > alpha / 2), table.values, np.nan)
    return np.array(
        [np.fmin.reduce([*limits[:, 0], *constants]), np.fmax.reduce([*limits[:, 1], *constants])]
    )


def _solve(table: _Table, weightings: Floats, alpha: float) -> Floats:
    """(weightings, 2, entries): the limits.

    Bisects the floats in their order, which takes 64 steps whatever a limit's size, and finds infinite ones.
    """
    from scipy import special

    sides = np.array([1.0, -1.0])[:, None]
    count, _, size = weightings.shape
    low, high = (np.full((count, 2, size), _rank(np.array(end))) for end in (-np.inf, np.inf))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        # The upper limit is negated, so that both are lower limits.
        scores = table.locate((sides * _rank(middle).view(float)).reshape(-1, size))[0]
        areas = special.ndtr(sides[:, None] * scores.reshape(count, 2, -1, size))
        is_past = np.einsum("wme,wsme->wse", weightings, areas) >= alpha / 2
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    limits = _rank(high).view(float)
    limits = np.where(np.abs(limits) < np.finfo(float).tiny, 0.0, limits)
    return np.asarray(sides * np.where(limits <= -np.finfo(float).max, -np.inf, limits) + 0.0)


def _rank(bits: np.ndarray) -> np.ndarray:
    """From a float's bits to an integer that sorts as it does, and back."""
    bits = bits.view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
