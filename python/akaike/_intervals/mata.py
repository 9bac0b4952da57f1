"""Model-averaged tail areas (Turek and Fletcher 2012).

The lower limit solves sum_m w_m F_m((limit - estimate_m) / se_m) = alpha / 2, where F_m is model m's t or
normal distribution function. The upper limit is its mirror image.
"""

from collections.abc import Callable, Iterable

import numpy as np

from .. import _core
from .._checks import Floats, Integers
from .quantities import Quantity, Values
from .request import Interval, Request
from .student import critical_value


def mata(quantity: Quantity, request: Request) -> Interval:
    lower, upper = tail_limits(quantity, quantity.stream, request.alpha, is_mixture=False)
    return Interval(lower, upper, note="These intervals assume that the true model is one of the candidates.")


def tail_limits(
    quantity: Quantity, stream: Callable[[], Iterable[Values]], alpha: float, *, is_mixture: bool
) -> Floats:
    """(2, entries): where the weighted mean of the models' tail areas is `alpha` / 2."""
    origins = np.nan_to_num(quantity.estimate, posinf=0.0, neginf=0.0)
    areas = _core.TailAreas(origins, alpha=alpha, z=critical_value(alpha), is_mixture=is_mixture)
    _add_all(areas, stream, is_mixture and quantity.source.is_mixture_sampled)
    limits = areas.limits(is_mixture and not quantity.scaled).T
    return np.where(np.isnan(quantity.estimate) & (limits[0] == limits[1]), np.nan, limits)


def tail_levels(
    quantity: Quantity,
    stream: Callable[[], Iterable[Values]],
    null: Floats,
    entries: Integers | slice = slice(None),
) -> Floats:
    """(2, entries): the alphas at which the `mixture` limits are at the null. `stream` has these entries."""
    areas = _core.TailAreas.at(null[entries])
    _add_all(areas, stream, is_sample=False)
    levels = areas.levels(not quantity.scaled).T
    # What varies in no model has its estimate for an interval.
    return np.where(np.isnan(levels) & ~np.isnan(quantity.estimate[entries]), 0.0, levels)


def _add_all(areas: _core.TailAreas, stream: Callable[[], Iterable[Values]], is_sample: bool) -> None:
    """Feeds the models to the core's solver for as many passes as it asks."""
    while True:
        for values in stream():
            areas.add(values, values.entries.start or 0)
        if not areas.next_pass(is_sample):
            return
