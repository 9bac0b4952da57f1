"""Tail areas averaged with the square roots of the AIC weights.

AIC weights are too sure of the best model for `mata` to hold its level, and their square roots are not. A
model in which the quantity is constant, as a coefficient is where it is omitted, has no tail area. If such
models hold more than alpha / 2 of the weight, the interval is extended to their constant. Models that
are sure of a quantity tend to be those that omit a weak effect, so each limit is the outer of two: one by
those weights, and one with each of them multiplied by the model's variance.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .._sources.source import Batch
from .few_groups import widened
from .mata import tail_limits
from .own_scales import OwnScales
from .quantile_table import QuantileTable
from .quantities import CELLS, Quantity, Values
from .request import Interval, Request, critical_value
from .wald_region import WaldRegions

NOTE = (
    "The intervals pool the candidates' own, with the square roots of their AIC weights. They assume that "
    "the true model is one of the candidates."
)
#: Between the normal scores at which a model's limits are first found, and how far those go past the level's.
_GRID_STEP, _GRID_BEYOND = 0.5, 4.0
#: Refinement ends when the limits move by this much of the distance between them.
_SETTLED = 1e-8
_MAX_REFINEMENTS = 12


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


def kept_values(quantity: Quantity, batches: Callable[[], Iterator[Batch]]) -> Callable[[], Iterator[Values]]:
    """For several passes over the models: values that take little room are worked out once."""
    kept: list[Values] = []
    room = 4 * CELLS

    def stream() -> Iterator[Values]:
        nonlocal room
        if kept:
            yield from kept
            return
        for values in quantity.in_models(batches()):
            if (room := room - values.value.size) >= 0:
                kept.append(values)
            else:
                kept.clear()
            yield values

    return stream


def joined_regions(quantity: Quantity, batches: Iterable[Batch]) -> tuple[WaldRegions, Floats, Floats]:
    """All the models' Wald regions, log weights and degrees of freedom."""
    parts = [(quantity.wald_regions(batch), batch.log_weight, batch.df_resid) for batch in batches]
    center, root = (np.concatenate([part[0][field] for part in parts]) for field in (1, 2))
    log_weight, df = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
    return WaldRegions(parts[0][0].function, center, root), log_weight, df


def weightings(regions: WaldRegions, log_weight: Floats, varies: Bools) -> list[Floats]:
    """Of the models in which a nonlinear focus `varies`: their weights, and those times their variances."""
    weights = np.exp(np.where(varies, log_weight - log_weight[varies].max(), -np.inf))
    plain = weights / weights.sum()
    with np.errstate(all="ignore"):
        se = regions.errors_at(plain @ regions.center)
        ratios = se / np.exp(plain[varies] @ np.log(se[varies]))
        by_variance = weights * np.minimum(ratios, _core.MOST_ERROR_RATIO) ** 2
        return [plain, by_variance / by_variance.sum()] if by_variance.sum() > 0 else [plain]


def _smooth_limits(quantity: Quantity, batches: Iterable[Batch], alpha: float) -> Floats:
    """A model's tail area beyond x is that of the radius at which its Wald region first reaches x."""
    regions, log_weight, df = joined_regions(quantity, batches)
    grid = np.arange(_GRID_STEP, critical_value(alpha) + _GRID_BEYOND, _GRID_STEP)
    table = QuantileTable(regions, df, grid)
    value, varies = regions.function(regions.center), ~table.is_constant
    if not varies.any():
        return np.array([[value.min()], [value.max()]])
    weights = weightings(regions, log_weight, varies)
    limits = np.full(2, np.nan)
    for _ in range(_MAX_REFINEMENTS):
        found = np.array([[table.limit(side, each, alpha) for each in weights] for side in (1, -1)])
        last, limits = limits, np.array([found[0].min(), found[1].max()])
        finite = np.isfinite(limits)
        unit = np.abs(limits[finite] - weights[0] @ np.nan_to_num(value))
        if not np.isnan(last).any() and (np.abs(limits[finite] - last[finite]) <= _SETTLED * unit).all():
            break
        table.refine(limits)
    if np.exp(log_weight[~varies]).sum() > alpha / 2 * np.exp(log_weight).sum():
        limits = np.array([min(limits[0], value[~varies].min()), max(limits[1], value[~varies].max())])
    return limits[:, None]
