"""The `mixture` interval of a quantity that is not linear, from the models' `QuantileTable`.

A lower limit is the least x at which sum_m w_m Phi(z_m(x)) reaches alpha / 2 under either of the
`weightings`. Upper limits are negated, so that one solver finds both. Arrays of limits are (2, entries).
"""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .quantile_table import MAX_REFINEMENTS, Interpolation, QuantileTable
from .student import critical_value

_SIDES = np.array([[1.0], [-1.0]])
#: Refinement ends when the pooled score's error bound is below this. The true error is far smaller.
_SETTLED = 1e-7
#: At a root, the pooled score is within this of the level's.
_SOLVED = 1e-11
#: While the table is still coarse, it need only be within this share of the error bound.
_SHARE_OF_BOUND = 1e-3
#: After so many of Newton's steps, every other step is a bisection, of which 64 find any float.
_NEWTON_STEPS = 8
_MAX_STEPS = _NEWTON_STEPS + 2 * 64


def weightings(log_weight: Floats, varies: Bools, errors: Floats) -> Floats:
    """(2, models, entries): the models' weights, and the weights times the models' variances.

    Each is normalised over the models in which the entry `varies`.
    """
    with np.errstate(all="ignore"):
        log_weights = np.where(varies, log_weight[:, None], -np.inf)
        plain = np.exp(log_weights - log_weights.max(axis=0))
        is_known = varies & (errors > 0) & (errors < np.inf)
        log_se = np.log(np.where(is_known, errors, 1.0))
        typical = (plain * log_se).sum(axis=0) / (plain * is_known).sum(axis=0)
        ratios = np.fmin(np.where(is_known, np.exp(log_se - typical), 1.0), _core.MOST_ERROR_RATIO)
        both = np.array([plain, plain * ratios**2])
        return np.where(varies, both / both.sum(axis=1, keepdims=True), 0.0)


def pooled_limits(table: QuantileTable, log_weight: Floats, errors: Floats, alpha: float) -> Floats:
    """From a table at this level that is not yet refined. The second weighting is by these `errors`."""
    z, values, varies = critical_value(alpha), table.row(0.0), table.varies
    weights, own = weightings(log_weight, varies, errors), np.array([table.row(-z), -table.row(z)])
    # The pooled limit lies among the models' own.
    least, most = np.where(varies, own, np.inf).min(axis=1), np.where(varies, own, -np.inf).max(axis=1)
    limits = np.fmin(np.fmax((weights[0] * np.where(varies, own, 0.0)).sum(axis=1), least), most)
    is_known = ~np.isnan(values).any(axis=0)
    table = table.take(np.flatnonzero(varies.any(axis=0) & is_known))
    for _ in range(MAX_REFINEMENTS if len(table.entries) else 0):
        at = table.entries
        limits[:, at], tails = _solve(
            table, weights.take(at, axis=-1), z, limits[:, at], least[:, at], most[:, at]
        )
        # An area that jumps past alpha / 2, as it may at an infinite limit, need only be known to be past it.
        # The error bound is a linear approximation, which holds over about 1 / z.
        allowed = np.fmax(np.fmin(tails.excess, 1 / z) / 2, _SETTLED)
        if not len(unsettled := np.flatnonzero((tails.error_bound > allowed).any(axis=0))):
            break
        table = table.take(unsettled).refined(tails.interpolation.take(unsettled))

    # If models in which an entry is constant hold over alpha / 2 of the weight, the interval reaches them.
    shares = np.exp(log_weight - log_weight.max())
    is_held = ~varies & (shares @ ~varies > alpha / 2 * shares.sum())
    constants = np.where(is_held, _SIDES[:, None] * values, np.inf).min(axis=1)
    limits = np.minimum(np.where(varies.any(axis=0), limits, np.inf), constants)
    return np.where(is_known, _SIDES * limits + 0.0, np.nan)


class _Tails(NamedTuple):
    """The greater of the two weightings' tail areas at some limits, as a normal score."""

    #: That score less the level's, so 0 at a root.
    excess: Floats
    #: The derivative of the excess with respect to the limit.
    slope: Floats
    error_bound: Floats
    interpolation: Interpolation


def _tails(table: QuantileTable, weights: Floats, z: float, limits: Floats) -> _Tails:
    from scipy import special

    # A model's limits can stand still at one value, such as the end of a range. Reading just inside the upper
    # limit counts that point mass in the upper tail, as it is counted in the lower.
    interpolation = table.read(np.array([limits[0], np.nextafter(-limits[1], -np.inf)]))
    areas = np.einsum("wme,sme->wse", weights, special.ndtr(_SIDES[:, None] * interpolation.score))
    score = special.ndtri(areas.max(axis=0).clip(max=1.0))
    # Of the pooled score with respect to each model's.
    derivatives = np.exp((score[:, None] ** 2 - interpolation.score**2) / 2)
    derivatives *= np.where((areas[0] >= areas[1])[:, None], *weights)
    slope, error_bound = (
        np.einsum("sme,sme->se", derivatives, each)
        for each in (interpolation.slope, interpolation.error_bound)
    )
    return _Tails(score + z, slope, error_bound, interpolation)


def _solve(
    table: QuantileTable,
    weights: Floats,
    z: float,
    limits: Floats,
    least: Floats,
    most: Floats,
    first: int = 0,
) -> tuple[Floats, _Tails]:
    """By Newton's method from these `limits`, kept within a bracket whose ends may be the answer."""
    for step in range(first, _MAX_STEPS + 1):
        tails = _tails(table, weights, z, limits)
        is_past = tails.excess >= 0
        least = np.where(is_past, least, np.minimum(np.nextafter(limits, np.inf), most))
        most = np.where(is_past, limits, most)
        tolerance = np.where(tails.error_bound > _SETTLED, _SHARE_OF_BOUND * tails.error_bound, _SOLVED)
        is_solved = (np.abs(tails.excess) <= tolerance) | ((least == most) & (limits == most))
        if step == _MAX_STEPS or not len(left := np.flatnonzero(~is_solved.all(axis=0))):
            break
        newton = limits - tails.excess / tails.slope
        is_newton = (least <= newton) & (newton <= most) & (step < _NEWTON_STEPS or step % 2 == 1)
        # An end of the quantity's range is a common answer, so it is tried before any bisection.
        fallback = least if step == 0 else _middle(least, most)
        limits = np.where(is_solved, limits, np.where(is_newton, newton, fallback))
        # Once half the entries are solved, the rest go on in a smaller table.
        if 2 * len(left) <= len(table.entries):
            start, low, high, shares = (each.take(left, axis=-1) for each in (limits, least, most, weights))
            limits[:, left], rest = _solve(table.take(left), shares, z, start, low, high, step + 1)
            for whole, part in zip(
                (*tails[:-1], *tails.interpolation), (*rest[:-1], *rest.interpolation), strict=True
            ):
                whole[..., left] = part
            break
    return limits, tails


def _middle(low: Floats, high: Floats) -> Floats:
    """Halfway along the floats in their order, so that bisection finds a limit of any size, or infinite."""
    a, b = _rank(low), _rank(high)
    return _rank((a >> 1) + (b >> 1) + (a & b & 1)).view(float)


def _rank(bits: np.ndarray) -> np.ndarray:
    """From a float's bits to an integer that sorts as it does, and back."""
    bits = bits.view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
