"""Model-averaged tail areas (Turek and Fletcher 2012)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._checks import Floats
from .quantities import Quantity
from .request import Interval, Request, critical_value

#: Halley's method cubes its error, so a step this small, in standard errors, leaves about 1e-12.
_LAST_STEP = 1e-4
_MAX_PASSES = 200
#: From here on, `_student_tail` is right to 1e-12.
_MANY_DF = 40
#: Models lighter than this, beside the best for their entry, cannot move a tail area.
_NEGLIGIBLE = -45.0


class _Mixture(NamedTuple):
    """For each entry, over the models in which it varies."""

    #: The best model's log weight, and the total weight relative to it.
    scale: Floats
    mass: Floats
    mean: Floats
    spread: Floats
    least_se: Floats
    #: Every model's own interval lies between these.
    low: Floats
    high: Floats
    least_df: float


def mata(quantity: Quantity, request: Request) -> Interval:
    with np.errstate(all="ignore"):
        mixture = _survey(quantity, request.alpha)
        limits = _solve(quantity, mixture, request.alpha)
    constant, unbounded = mixture.mass == 0, mixture.high == np.inf
    limits[:, constant] = quantity.estimate[constant]
    limits[:, unbounded] = [[-np.inf], [np.inf]]
    return Interval(
        limits[0], limits[1], note="These intervals assume that the true model is one of the candidates."
    )


def _survey(quantity: Quantity, alpha: float) -> _Mixture:
    origin = np.nan_to_num(quantity.estimate, posinf=0.0, neginf=0.0)
    sums, least_df = np.zeros((3, quantity.size)), np.inf
    scale, high = np.full((2, quantity.size), -np.finfo(float).max)
    least_se, low = np.full((2, quantity.size), np.inf)
    for log_weight, df, value, se in quantity.stream():
        varies = se > 0
        log_weights = np.where(varies, log_weight[:, None], -np.inf)
        previous, scale = scale, np.maximum(scale, log_weights.max(axis=0))
        weights, gap = np.exp(log_weights - scale), value - origin
        terms = (weights, weights * gap, weights * (gap * gap + se * se))
        sums = sums * np.exp(previous - scale) + [term.sum(axis=0) for term in terms]
        least_df = min(least_df, df.min())
        reach = critical_value(alpha, least_df) * se
        least_se = np.minimum(least_se, se.min(axis=0, where=varies, initial=np.inf))
        low = np.fmin(low, (value - reach).min(axis=0, where=varies, initial=np.inf))
        high = np.fmax(
            high, np.where(np.isinf(se), np.inf, value + reach).max(axis=0, where=varies, initial=-np.inf)
        )
    gap = sums[1] / sums[0]
    spread = np.sqrt(np.abs(sums[2] / sums[0] - gap * gap))
    return _Mixture(scale, sums[0], origin + gap, spread, least_se, low, high, least_df)


def _solve(quantity: Quantity, mixture: _Mixture, alpha: float) -> Floats:
    """Both limits, by Halley's method kept within a bracket. Each step is one pass over the models."""
    sides = np.array([[-1.0], [1.0]])
    low, high = np.tile(mixture.low, (2, 1)), np.tile(mixture.high, (2, 1))
    limits = np.clip(
        mixture.mean + sides * critical_value(alpha, mixture.least_df) * mixture.spread, low, high
    )
    unsettled = np.isfinite(limits)
    for _ in range(_MAX_PASSES):
        if not unsettled.any():
            break
        tail, density, bend = sum(_tails(quantity, mixture.scale, limits, unsettled)) / mixture.mass
        excess = sides * (alpha / 2 - tail)
        low, high = np.where(excess < 0, limits, low), np.where(excess < 0, high, limits)
        newton = excess / density
        step = newton / np.clip(1 - newton * bend / (2 * density), 0.5, 2.0)
        settled = (np.abs(step) <= _LAST_STEP * mixture.least_se) | (
            high - low <= 4 * np.spacing(np.abs(limits))
        )
        inside = (limits - step >= low) & (limits - step <= high)
        moved = np.where(inside, limits - step, np.where(settled, limits, (low + high) / 2))
        limits, unsettled = np.where(unsettled, moved, limits), unsettled & ~settled
    return limits


def _tails(quantity: Quantity, scale: Floats, limits: Floats, unsettled: np.ndarray) -> Iterator[Floats]:
    """For each piece of the stream: the weighted tail beyond each limit, density, and density's slope."""
    for log_weight, df, value, se in quantity.stream():
        counts = (se > 0) & (log_weight[:, None] - scale > _NEGLIGIBLE) & unsettled.any(axis=0)
        model, entry = counts.nonzero()
        weights, per_se = np.exp(log_weight[model] - scale[entry]), 1 / se[counts]
        outward = (limits[:, entry] - value[counts]) * per_se * [[-1.0], [1.0]]
        tail, density, decay = _law(outward, df, model)
        density *= weights * per_se
        terms = (weights * tail, density, density * decay * per_se * [[1.0], [-1.0]])
        yield np.array([[np.bincount(entry, side, quantity.size) for side in term] for term in terms])


def _law(z: Floats, df: Floats, model: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """The upper tail, the density, and the rate at which the density decays."""
    from scipy import special

    if np.isinf(df).all():
        return special.ndtr(-z), np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi), z
    df = np.minimum(df, 1e15)
    peak, df = (1 / (np.sqrt(df) * special.beta(0.5, df / 2)))[model], df[model]
    log = np.log1p(z * z / df)
    tail = special.stdtr(df, -z) if df.min(initial=np.inf) < _MANY_DF else _student_tail(z, df, log)
    return tail, peak * np.exp(-0.5 * (df + 1) * log), (df + 1) * z / (df + z * z)


def _student_tail(z: Floats, df: Floats, log: Floats) -> Floats:
    """By Hill's (1970) expansion of the equivalent normal deviate, at a fraction of the cost of `stdtr`."""
    from scipy import special

    y, b = (df - 0.5) * log, 48 * (df - 0.5) ** 2
    correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
    return special.ndtr(np.copysign((correction / b + 1) * np.sqrt(y), -z))
