"""Tail areas averaged with the square roots of the AIC weights.

AIC weights are too sure of the best model for `mata` to hold its level, and their square roots are not. A
model in which the quantity is constant, as a coefficient is where it is omitted, has no tail area. If such
models hold more than alpha / 2 of the weight, the interval is extended to their constant. Models that
are sure of a quantity tend to be those that omit a weak effect, so each limit is the outer of two: one by
those weights, and one with each of them multiplied by the model's variance.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._checks import Bools, Floats, Integers
from .._sources.records import Batch
from .few_groups import widened
from .mata import tail_limits
from .own_scales import OwnScales
from .pooled_tables import pooled_limits
from .quantile_table import QuantileTable
from .quantities import CELLS, Quantity, Values
from .request import Interval, Request
from .student import critical_value
from .wald_region import WaldRegions

NOTE = (
    "The intervals pool the candidates' own, with the square roots of their AIC weights. They assume that "
    "the true model is one of the candidates."
)


def mixture(quantity: Quantity, request: Request) -> Interval:
    if isinstance(quantity, OwnScales):
        lower, upper = quantity.mixture_limits(request.alpha)
    elif quantity.is_linear:
        stream = kept_values(quantity, lambda: batches(quantity, request.alpha))
        lower, upper = tail_limits(quantity, stream, request.alpha, is_mixture=True)
    else:
        lower, upper = _smooth_limits(quantity, batches(quantity, request.alpha), request.alpha)
    return Interval(lower, upper, note=NOTE)


def batches(quantity: Quantity, alpha: float | None = None) -> Iterator[Batch]:
    """The models with their weights. Given `alpha`, mixed models' errors are widened for that level."""
    factors = quantity.needs_factors(True)
    for models in quantity.source.mixture_batches(factors=factors, by_term=quantity.can_be_constant):
        yield models if alpha is None else widened(quantity.source, models, alpha)


def kept_values(quantity: Quantity, models: Callable[[], Iterator[Batch]]) -> Callable[[], Iterator[Values]]:
    """A stream of the models' values for several passes. If they take little room, the first is cached."""
    kept: list[Values] = []
    room = 4 * CELLS

    def stream() -> Iterator[Values]:
        nonlocal room
        if kept:
            yield from kept
            return
        for values in quantity.in_models(models()):
            if (room := room - values.value.size) >= 0:
                kept.append(values)
            else:
                kept.clear()
            yield values

    return stream


def joined_regions(quantity: Quantity, batches: Iterable[Batch]) -> tuple[WaldRegions, Floats, Floats]:
    """All the models' Wald regions, log weights and degrees of freedom."""
    parts = [(quantity.wald_regions(batch), batch.log_weight, batch.df_resid) for batch in batches]
    regions, log_weights, dfs = zip(*parts, strict=True)
    center = np.concatenate([each.center for each in regions])
    root = np.concatenate([each.root for each in regions])
    return WaldRegions(regions[0].function, center, root), np.concatenate(log_weights), np.concatenate(dfs)


def comparable_errors(regions: WaldRegions, log_weight: Floats, varies: Bools) -> Floats:
    """(models, 1): each model's standard error of a nonlinear focus, with the gradient at one common point.

    That point is the weighted mean of the parameters, over the models in which the focus `varies`.
    """
    with np.errstate(all="ignore"):
        log_weight = np.where(varies, log_weight, -np.inf) if varies.any() else log_weight
        weights = np.exp(log_weight - log_weight.max())
        return regions.errors_at(weights @ regions.center / weights.sum())[:, None]


def _smooth_limits(quantity: Quantity, batches: Iterable[Batch], alpha: float) -> Floats:
    """A model's tail area beyond x is that of the radius at which its Wald region first reaches x."""
    regions, log_weight, df = joined_regions(quantity, batches)

    def ranges(radii: Floats, _: Integers) -> Floats:
        return regions.ranges(radii[:, :, 0].T).swapaxes(1, 2)[..., None]

    with np.errstate(all="ignore"):
        table = QuantileTable.of(ranges, regions.function(regions.center)[:, None], df, critical_value(alpha))
        return pooled_limits(
            table, log_weight, comparable_errors(regions, log_weight, table.varies[:, 0]), alpha
        )
