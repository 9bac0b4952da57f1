"""Model-averaged tail areas (Turek and Fletcher 2012)."""

from collections.abc import Callable, Iterable

import numpy as np

from .. import _core
from .._checks import Floats
from .quantities import Quantity, Values
from .request import Interval, Request, critical_value

#: Halley's method cubes its error, so a step this small, in standard errors, leaves about 1e-12.
_LAST_STEP = 1e-4
_MAX_PASSES = 200
_SIDES = np.array([[-1.0], [1.0]])


def mata(quantity: Quantity, request: Request) -> Interval:
    lower, upper = tail_limits(quantity.stream, quantity.estimate, request.alpha)
    return Interval(lower, upper, note="These intervals assume that the true model is one of the candidates.")


def tail_limits(stream: Callable[[], Iterable[Values]], estimate: Floats, alpha: float) -> Floats:
    """(2, entries): where the weighted mean of the models' tail areas is `alpha` / 2.

    A model in which an entry is constant has no tails, and is left out of that entry's mean.
    """
    origin = np.nan_to_num(estimate, posinf=0.0, neginf=0.0)
    surveys = np.tile([-np.inf, 0, 0, 0, 0, 0, np.inf, -np.inf], (len(estimate), 1))
    for values in stream():
        _core.survey_laws(values, origin, critical_value(alpha, values.df_resid.min()), surveys)
    scale, mass, *sums, low, high = surveys.T

    with np.errstate(all="ignore"):
        gap, square, sharpness, per_df = sums / mass
        typical_df = 1 / np.nanmax(per_df, initial=0.0)
        start = (
            origin + gap + _SIDES * critical_value(alpha, typical_df) * np.sqrt(np.abs(square - gap * gap))
        )
        # Where the models' laws are narrow, only a short step is sure to be the last.
        last_step = _LAST_STEP / np.cbrt(sharpness)
        limits = _solve(stream, alpha, scale, mass, np.clip(start, low, high), (low, high), last_step)
    limits[:, mass == 0] = estimate[mass == 0]
    limits[:, high == np.inf] = _SIDES * np.inf
    return limits


def _solve(
    stream: Callable[[], Iterable[Values]],
    alpha: float,
    scale: Floats,
    mass: Floats,
    limits: Floats,
    bracket: tuple[Floats, Floats],
    last_step: Floats,
) -> Floats:
    """Both limits, by Halley's method kept within a bracket. Each step is one pass over the models."""
    (low, high), unsettled = bracket, np.isfinite(limits)
    for _ in range(_MAX_PASSES):
        if not unsettled.any():
            break
        # An infinite scale leaves every model of a settled entry out of the sums.
        points = np.column_stack([np.where(unsettled.any(axis=0), scale, np.inf), *limits])
        sums = np.zeros((len(scale), 2, 3))
        for values in stream():
            _core.add_tails(values, points, sums)
        tail, density, bend = sums.T / mass
        excess = _SIDES * (alpha / 2 - tail)
        low, high = np.where(excess < 0, limits, low), np.where(excess < 0, high, limits)
        newton = excess / density
        step = newton / np.clip(1 - newton * bend / (2 * density), 0.5, 2.0)
        settled = (np.abs(step) <= last_step) | (high - low <= 4 * np.spacing(np.abs(limits)))
        inside = (limits - step >= low) & (limits - step <= high)
        moved = np.where(inside, limits - step, np.where(settled, limits, (low + high) / 2))
        limits, unsettled = np.where(unsettled, moved, limits), unsettled & ~settled
    return limits
