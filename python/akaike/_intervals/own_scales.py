"""Quantities whose estimate in each model is normal on a scale of its own, or on none."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._checks import Floats, Integers
from .._sources.records import Batch
from .._sources.stored import StoredSource
from .by_model import ByModel, OwnEstimate
from .pooled_tables import pooled_limits
from .quantile_table import QuantileTable
from .quantities import CELLS
from .student import critical_value

#: Models with less than this share of the weight, times alpha, move no limit.
_NEGLIGIBLE = 1e-12
#: About the most scores that a table comes to hold for one model and entry.
_TABLE_LENGTH = 64


class WithLimits(OwnEstimate, Protocol):
    """One model's estimate, which finds its own confidence limits."""

    def ranges(self, radii: Floats, entries: Integers) -> Floats:
        """For (some, entries) radii: the least and the greatest values over those Wald regions."""


class OwnRegions(NamedTuple):
    """Stands for the `WaldRegions` of one model."""

    estimate: WithLimits
    size: int

    def ranges(self, radii: Floats) -> Floats:
        return self.estimate.ranges(radii * np.ones((1, self.size)), np.arange(self.size))


class OwnScales(ByModel):
    """Predictions across links or curves, or a focus by each model's own formula."""

    is_linear = False

    def __init__(self, source: StoredSource, estimates: Sequence[WithLimits], size: int) -> None:
        super().__init__(source, estimates, size)
        self._with_limits = estimates

    def wald_regions(self, models: Batch) -> OwnRegions:  # type: ignore[override]
        return OwnRegions(self._with_limits[self.places(models)[0]], self.size)

    def mixture_limits(self, alpha: float) -> Floats:
        """(2, entries): the `mixture` interval, from a table of each model's own limits."""
        (models,) = self.source.mixture_batches(factors=False, by_term=False)
        models = models.take(np.flatnonzero(models.log_weight > np.log(_NEGLIGIBLE * alpha)))
        estimates = [self._with_limits[place] for place in self.places(models)]
        values, errors = self.values(models), self.errors(models)
        solved, step = np.empty((2, self.size)), max(CELLS // (_TABLE_LENGTH * len(estimates)), 1)
        for start in range(0, self.size, step):

            def ranges(radii: Floats, entries: Integers, start: int = start) -> Floats:
                own = [each.ranges(radii[:, m], start + entries) for m, each in enumerate(estimates)]
                return np.stack(own, axis=2)

            run = slice(start, start + step)
            with np.errstate(all="ignore"):
                table = QuantileTable.of(ranges, values[:, run], models.df_resid, critical_value(alpha))
                comparable = _comparable_errors(table, models.log_weight, errors[:, run])
                solved[:, run] = pooled_limits(table, models.log_weight, comparable, alpha)
        return solved


def _comparable_errors(table: QuantileTable, log_weight: Floats, errors: Floats) -> Floats:
    """The models' standard errors at one common value: the estimate of the heaviest in which it varies."""
    if len(log_weight) == 1:
        return errors
    heaviest = np.where(table.varies, log_weight[:, None], -np.inf).argmax(axis=0)
    se = table.errors_at(table.row(0.0)[heaviest, table.entries])
    # A model whose interval never reaches that estimate keeps its own error.
    return np.where((se > 0) & (se < np.inf), se, errors)
