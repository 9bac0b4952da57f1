"""`combine`: averages of the caller's own estimates."""

from __future__ import annotations

from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import bad_scores, check_axis, flags, log_prior, require_models
from ._checks import Bools, Floats, choice, first_index, floats, require
from ._combined import Chunk, Combined
from ._errors import AkaikeError
from ._labels import axis_labels, require_same_labels
from .typing import Variance

_VARIANCES = get_args(Variance)
#: Types that carry no pandas labels, so that the check on labels can be skipped.
_UNLABELLED = frozenset({np.ndarray, type(None)})
#: Some of NumPy's functions, and its Rust bindings, take no more.
_MOST_AXES = 32


class _Operands(NamedTuple):
    """Arrays that broadcast. `scores` has as many axes as `estimates`, and every model on `axis`."""

    scores: Floats
    estimates: Floats
    se: Floats | None
    included: Bools | None
    axis: int


def combine(
    scores: ArrayLike | None,
    estimates: ArrayLike,
    se: ArrayLike | None = None,
    *,
    included: ArrayLike | None = None,
    scaled: bool = False,
    variance: Variance = "revised",
    prior: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int | None = None,
) -> Combined:
    """Average the models' estimates by their scores, or by given weights.

    Parameters
    ----------
    scores : array_like, (..., M), or None
        The criterion's value for each of M models. None if `weights` are given.
    estimates, se : array_like, (..., M, p), or (..., M) for one quantity
        Entries that `included` leaves out, and those of models with no weight, are ignored, NaN or not.
    included : array_like of bool, (M, p), optional
        Which models estimate each quantity. The others count as zero with no variance.
    scaled : bool
        Average each quantity over only the models that include it; NaN if none does.
    variance : {"revised", "buckland"}
        The root of the mean of ``se**2 + (estimate - average)**2``, or the mean of its root.
    prior : array_like, optional
        Multiplies the relative likelihoods: one number for each model, or the shape of `scores`.
    weights : array_like, optional
        In place of `scores`. They must not be negative, and are divided by their sum.
    axis : int, optional
        The axis of `estimates` that holds the models, for shapes other than those above. Each other array
        then is (M,), or broadcasts against `estimates`.

    Returns
    -------
    Combined
        The averages, their unconditional standard errors and their importances.

    Examples
    --------
    >>> import akaike
    >>> average = akaike.combine([100, 102], [[1.0], [2.0]], se=[[0.3], [0.4]])
    >>> average.estimate.round(3), average.se.round(3)
    (array([1.269]), array([0.553]))
    """
    buckland = choice(variance, _VARIANCES, "variance") == "buckland"
    if (scores is None) == (weights is None):
        raise AkaikeError("give either scores, or None for scores and weights=")
    name, given = ("scores", scores) if weights is None else ("weights", weights)
    basis, values = floats(given, name), _floats(estimates, "estimates")
    require_models(basis, name)
    errors = None if se is None else _floats(se, "se")
    mask = None if included is None else flags(included)
    factors = None if prior is None else floats(prior, "prior")
    if axis is None:
        operands, factors = _by_position(name, basis, values, errors, mask, factors)
    else:
        operands, factors = _along(axis, name, basis, values, errors, mask, factors)

    labels: list[Any] = []
    if not _UNLABELLED.issuperset((type(given), type(estimates), type(se), type(included), type(prior))):
        arguments = {name: given, "estimates": estimates, "se": se, "included": included, "prior": prior}
        labels = _check_labels(arguments, operands, axis is None, axis is None and values.ndim > basis.ndim)

    best, scaled = None, bool(scaled)
    if weights is not None or prior is not None:
        best, operands = _with_factors(name, basis, prior, operands, factors)
    try:
        figures, totals, is_sound = _average(operands, scaled, buckland)
    except _core.BadScores:
        raise _bad_scores(operands, basis) from None
    log_importance = None if is_sound else _mend(operands, figures, totals, scaled, buckland)

    if best is not None:
        totals = np.stack(np.broadcast_arrays(best, totals[..., 1] - totals[..., 0] / 2), axis=-1)
    shape = basis.shape[:-1] if axis is None or (basis.ndim == 1 and totals.size == 2) else totals.shape[:-1]
    chunk = Chunk(
        totals, shape, scaled, buckland and se is not None, weights is not None, labels, log_importance
    )
    return Combined._of(figures[0], None if se is None else figures[1], figures[2], chunk)


def _floats(values: Any, name: str) -> Floats:
    """Like `floats`, but keeps the order of an array's axes in memory, which spares a transposition."""
    if type(values) is not np.ndarray or values.flags.c_contiguous:
        return floats(values, name)
    order = _memory_order(values)
    return floats(values.transpose(order), name).transpose(np.argsort(order))


def _memory_order(array: np.ndarray) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _by_position(
    name: str,
    scores: Floats,
    estimates: Floats,
    se: Floats | None,
    included: Bools | None,
    prior: Floats | None,
) -> tuple[_Operands, Floats | None]:
    """Without `axis`: `estimates` starts with the axes of `scores`, whose last holds the models."""
    shape, ndim = scores.shape, scores.ndim
    _check_ndim(estimates, "estimates")
    if estimates.shape[:ndim] != shape or estimates.ndim > ndim + 1 or not estimates.size:
        raise AkaikeError(
            f"estimates must have the shape of {name}, {shape}, or that and an axis of quantities, not "
            f"{estimates.shape}: for other shapes, give the axis of the models as axis="
        )
    if se is not None and se.shape != estimates.shape:
        raise AkaikeError(f"se must have the shape of estimates, {estimates.shape}, not {se.shape}")
    if prior is not None and prior.shape not in (shape[-1:], shape):
        raise AkaikeError(f"prior must have shape {shape[-1:]} or {shape}, not {prior.shape}")
    if included is not None and included.shape != (own := estimates.shape[ndim - 1 :]):
        wanted = (shape[-1], estimates.size // scores.size)
        if included.shape == wanted or (included.shape, 1) == (shape[-1:], wanted[1]):
            included = included.reshape(own)
        elif included.shape != estimates.shape:
            raise AkaikeError(f"included must have shape {wanted}, not {included.shape}")
    if estimates.ndim > ndim:
        scores, prior = scores[..., None], None if prior is None else prior[..., None]
    return _Operands(scores, estimates, se, included, ndim - 1), prior


def _along(
    axis: Any,
    name: str,
    scores: Floats,
    estimates: Floats,
    se: Floats | None,
    included: Bools | None,
    prior: Floats | None,
) -> tuple[_Operands, Floats | None]:
    """With `axis`: a vector has an entry for each model, and any other array broadcasts."""
    if not estimates.ndim or not estimates.size:
        raise AkaikeError(
            f"estimates must have an axis of models, but is empty or a scalar: {estimates.shape}"
        )
    _check_ndim(estimates, "estimates")
    later = estimates.ndim - 1 - check_axis(axis, estimates.ndim)
    shape, models = estimates.shape, estimates.shape[-1 - later]

    def aligned(own: str, array: Any) -> Any:
        nonlocal shape
        if array is None:
            return None
        _check_ndim(array, own)
        placed = array.reshape(-1, *[1] * later) if array.ndim == 1 else array
        lengths = zip(placed.shape[::-1], shape[::-1], strict=False)
        length = placed.shape[-1 - later] if placed.ndim > later else 1
        if (
            not array.size
            or any(1 != mine != theirs != 1 for mine, theirs in lengths)
            or (length != models and (length != 1 or own == name))
        ):
            raise AkaikeError(
                f"{own} must have shape ({models},), or broadcast against {shape} with the models on axis "
                f"{-1 - later}, but has shape {array.shape}: add axes of length 1, as in {own}[..., None]"
            )
        shape = np.broadcast_shapes(shape, placed.shape)
        return placed

    scores, prior = aligned(name, scores), aligned("prior", prior)
    se, included = aligned("se", se), aligned("included", included)
    scores, estimates = _padded(scores, len(shape)), _padded(estimates, len(shape))
    return _Operands(scores, estimates, se, included, len(shape) - 1 - later), prior


def _check_ndim(array: np.ndarray, name: str) -> None:
    if array.ndim > _MOST_AXES:
        raise AkaikeError(f"{name} has {array.ndim} axes, and the limit is {_MOST_AXES}: reshape it")


def _padded(array: Any, ndim: int) -> Any:
    return array[(None,) * (ndim - array.ndim)]


def _check_labels(
    arguments: dict[str, Any], operands: _Operands, is_by_position: bool, has_quantities: bool
) -> list[Any]:
    """Refuses pandas arguments whose labels disagree. Returns those of the result's axes, if any."""
    ndim, placed, found = operands.estimates.ndim, [], {}
    for name, values in arguments.items():
        labels = axis_labels(values)
        end = ndim - (has_quantities and name in ("scores", "weights", "prior"))
        axes = [operands.axis] if len(labels) == 1 else list(range(end - len(labels), end))
        if (
            is_by_position
            and name == "included"
            and len(labels) == 2
            and not has_quantities
            and np.shape(values)[1] == 1
        ):
            axes = [operands.axis, ndim]
        placed.append((name, values, axes))
        found.update({axis: own for axis, own in zip(axes, labels, strict=True) if own is not None})
    require_same_labels(placed)
    kept = [found.get(axis) for axis in range(ndim) if axis != operands.axis]
    return kept if any(labels is not None for labels in kept) else []


def _with_factors(
    name: str, basis: Floats, prior: Any, operands: _Operands, factors: Floats | None
) -> tuple[Any, _Operands]:
    """Folds given weights and priors into the scores. Returns the lowest score, taken out first, and them."""
    scores, axis, best = operands.scores, operands.axis, 0.0
    if name == "weights":
        scores = -2 * log_prior(basis, name).reshape(scores.shape)
        if (is_empty := (scores == np.inf).all(axis=axis)).any():
            place = f" in the comparison at index {first_index(is_empty)}" if is_empty.size > 1 else ""
            raise AkaikeError(f"weights are all zero{place}: give some model a positive weight")
    else:
        # A large score would round the prior away.
        if not np.isfinite(least := scores.min(axis=axis, keepdims=True)).all():
            raise _bad_scores(operands, basis)
        scores, best = scores - least, least.squeeze(axis)
    if factors is not None:
        scores = scores - 2 * log_prior(floats(prior, "prior"), "prior").reshape(factors.shape)
    return best, operands._replace(scores=scores)


def _bad_scores(operands: _Operands, given: Floats) -> AkaikeError:
    """The error for bad scores, with indices into the array that the user gave."""
    scores, axis = operands.scores, operands.axis
    if scores.size != given.size:
        return bad_scores(scores, axis)
    if given.ndim == 1:
        return bad_scores(scores.ravel(), 0)
    # The axes that were added have length 1: a last one for the quantities, or first ones.
    added = 0 if scores.shape[: given.ndim] == given.shape else scores.ndim - given.ndim
    return bad_scores(scores.reshape(given.shape), axis - added)


def _average(operands: _Operands, scaled: bool, buckland: bool) -> tuple[Floats, Floats, bool]:
    """`_core.combine`, with the axes in the order in which the estimates lie in memory."""
    scores, estimates, se, included, axis = operands
    mask = None if included is None else included.view(np.uint8)
    if estimates.flags.c_contiguous:
        return _core.combine(scores, estimates, se, mask, axis, scaled, buckland)
    order = _memory_order(estimates)

    def turned(array: Any) -> Any:
        return None if array is None else _padded(array, len(order)).transpose(order)

    scores = np.ascontiguousarray(turned(scores))
    figures, totals, is_sound = _core.combine(
        scores, turned(estimates), turned(se), turned(mask), order.index(axis), scaled, buckland
    )
    back = np.argsort([each for each in order if each != axis])
    return figures.transpose(0, *back + 1), totals.transpose(*back, len(back)), is_sound


def _mend(
    operands: _Operands, figures: Floats, totals: Floats, scaled: bool, buckland: bool
) -> Floats | None:
    """Redoes the scaled averages whose weights underflowed, and refuses entries that are not finite.

    Returns the log importances of scaled averages.
    """
    scores, estimates, se, included, axis = operands
    is_absent, log_importance = np.zeros(figures.shape[1:], bool), None
    if scaled and included is not None:
        is_faint = np.asarray(figures[2] < _core.LEAST_TOTAL_WEIGHT)
        shape = (*is_faint.shape[:axis], scores.shape[axis], *is_faint.shape[axis:])

        def rows(array: Any, which: Bools) -> Any:
            return None if array is None else np.moveaxis(np.broadcast_to(array, shape), axis, -1)[which]

        own = np.where(rows(included, is_faint), rows(scores, is_faint), np.inf)
        is_absent[is_faint] = is_unscored = (own == np.inf).all(axis=1)
        with np.errstate(divide="ignore"):
            log_importance = np.asarray(np.log(figures[2]))
        if (again := is_faint & ~is_absent).any():
            alone = _Operands(own[~is_unscored], rows(estimates, again), rows(se, again), None, 1)
            redone, own_totals, _ = _average(alone, True, buckland)
            figures[0, ...][again], figures[1, ...][again] = redone[:2]
            least, log_rest = (own_totals - np.broadcast_to(totals, (*again.shape, 2))[again]).T
            log_importance[again] = log_rest - least / 2

    if not (is_absent | np.isfinite(figures[: 1 if se is None else 2])).all():
        unused = scores == np.inf if included is None else (scores == np.inf) | ~included
        for name, values in (("estimates", estimates), ("se", se)):
            if values is not None:
                good = unused | np.isfinite(values)
                rule = "finite (pass `included` to leave entries out)"
                require(good, np.broadcast_to(values, good.shape), name, rule)
        raise AkaikeError(
            "the estimates or their standard errors are too large to square and sum: rescale them"
        )
    return log_importance
