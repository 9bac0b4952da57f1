"""The array back end: scores, weights and averages, with NumPy in and out."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._checks import Bools, Floats, choice, first_index, floats, require
from ._criteria import Criterion
from ._errors import AkaikeError
from ._labels import axis_labels, require_same_labels

_DELTA, _RELATIVE_LIKELIHOOD, _WEIGHTS, _LOG_WEIGHTS = range(4)
_UNLABELLED = frozenset({np.ndarray, type(None), int, float})


def score(
    loglik: ArrayLike,
    k: ArrayLike,
    n: ArrayLike | None = None,
    *,
    criterion: str | float = "aic",
    c_hat: float | None = None,
) -> Floats:
    """Information criteria from maximised log-likelihoods. The arguments broadcast.

    Parameters
    ----------
    loglik : array_like
        Maximised log-likelihoods. -inf gives a score of +inf.
    k : array_like
        Estimated parameters, counting any variance or dispersion.
    n : array_like, optional
        Observations. Needed for "aicc", "bic" and "hqic".
    criterion : {"aic", "aicc", "bic", "hqic"} or float
        A number is a penalty for each parameter. AICc is +inf where ``n - k - 1 <= 0``.
    c_hat : float, optional
        Overdispersion: divides `loglik`, and adds one to `k`.
    """
    if type(k) not in _UNLABELLED or type(n) not in _UNLABELLED:
        # Broadcasting lines up the last axes.
        given = {"loglik": loglik, "k": k, "n": n}.items()
        require_same_labels((name, each, range(-len(axis_labels(each)), 0)) for name, each in given)
    return scores_under(Criterion.parse(criterion, c_hat), loglik, k, n)


def scores_under(criterion: Criterion, loglik: ArrayLike, k: ArrayLike, n: ArrayLike | None) -> Floats:
    if n is None and criterion.needs_n:
        raise AkaikeError(f"{criterion.label} needs n, the number of observations")
    loglik, k, n = floats(loglik, "loglik"), floats(k, "k"), floats(3.0 if n is None else n, "n")
    least = 3 if criterion.name == "hqic" else 1
    try:
        out = np.empty(np.broadcast(loglik, k, n).shape)
    except ValueError:
        raise AkaikeError(
            f"loglik, k and n have shapes {loglik.shape}, {k.shape} and {n.shape}, which do not broadcast"
        ) from None

    def spread(values: Floats) -> Floats:
        return values if values.size == out.size else np.broadcast_to(values, out.shape).copy()

    if not _core.score(criterion, spread(loglik), spread(k), n if n.size == 1 else spread(n), least, out):
        require((n >= least) & (n < np.inf), n, "n", f"finite and at least {least}")
        require(loglik < np.inf, loglik, "loglik", "a number or -inf")
        require((k >= 0) & (k < np.inf), k, "k", "finite and not negative")
    return out[()]


def delta(scores: ArrayLike, *, axis: int = -1) -> Floats:
    """Each score less the lowest along `axis`."""
    return _weigh(_DELTA, scores, axis)


def relative_likelihood(scores: ArrayLike, *, axis: int = -1) -> Floats:
    """``exp(-delta / 2)``: each model's support relative to the best along `axis`."""
    return _weigh(_RELATIVE_LIKELIHOOD, scores, axis)


def weights(
    scores: ArrayLike, *, axis: int = -1, prior: ArrayLike | None = None, out: Floats | None = None
) -> Floats:
    """Akaike (or Schwarz) weights: relative likelihoods that sum to one along `axis`.

    Parameters
    ----------
    scores : array_like
        Lower is better, and +inf has weight 0. A (B, M) array is B comparisons of M models.
    axis : int
        The axis of the models.
    prior : array_like, optional
        Multiplies the relative likelihoods: one number for each model, or the shape of `scores`.
    out : ndarray, optional
        A float64 array of the shape of `scores`, to write to. It may be `scores` itself.
    """
    if prior is not None:
        scores = _with_prior(scores, prior, axis)
    if out is None:
        return _weigh(_WEIGHTS, scores, axis)
    scores = floats(scores, "scores")
    if not (isinstance(out, np.ndarray) and out.dtype == np.float64 and out.shape == scores.shape):
        raise AkaikeError(f"out must be a float64 array of shape {scores.shape}")
    if not out.flags.writeable:
        raise AkaikeError("out is read-only")
    direct = out.flags.carray and not np.may_share_memory(out, scores)
    result = _weigh(_WEIGHTS, scores, axis, out if direct else None)
    if result is not out:
        out[...] = result
    return out


def log_weights(scores: ArrayLike, *, axis: int = -1, prior: ArrayLike | None = None) -> Floats:
    """The logs of `weights`, which stay finite where the weights underflow."""
    return _weigh(_LOG_WEIGHTS, scores if prior is None else _with_prior(scores, prior, axis), axis)


def scaled_weights(scores: ArrayLike, included: ArrayLike) -> Floats:
    """For each parameter, weights that sum to one over the models that include it.

    `scores` is (..., M) and `included` is (M, p); the result is (..., M, p). It is right even where all of
    a parameter's models underflow beside the best one, and NaN for a parameter in no scored model.
    """
    overall = weights(scores)
    if type(included) is not np.ndarray:
        require_same_labels([("scores", scores, range(-overall.ndim, 0)), ("included", included, (-1, 0))])
    included = _included(included, overall.shape[-1])
    result = np.empty((*overall.shape, included.shape[1]))
    if not result.size or _core.scale_weights(overall, included.view(np.uint8), result):
        return result
    # Some parameter's weights underflowed, so each parameter's models are weighed apart.
    deltas = delta(scores)
    masked = np.where(included, deltas[..., None], np.inf)
    absent = ~(np.isfinite(deltas) @ included)
    masked[..., 0, :][absent] = 0.0
    result = _weigh(_WEIGHTS, masked, -2)
    np.swapaxes(result, -1, -2)[absent] = np.nan
    return result


class Combined(NamedTuple):
    """What `combine` returns. Each field has an entry for each quantity."""

    estimate: Floats
    #: The unconditional standard error; None if the models' own were not given.
    se: Floats | None
    #: The total weight of the models that include the quantity.
    importance: Floats


def combine(
    scores: ArrayLike,
    estimates: ArrayLike,
    se: Any = None,
    *,
    included: ArrayLike | None = None,
    scaled: bool = False,
    variance: str = "revised",
    prior: ArrayLike | None = None,
) -> Combined:
    """Average the models' estimates by their scores.

    Parameters
    ----------
    scores : array_like, (..., M)
    estimates, se : array_like, (..., M, p), or (..., M) for one quantity
        Entries that `included` leaves out, and those of models with no weight, are ignored, NaN or not.
    included : array_like of bool, (M, p), optional
        Which models estimate each quantity. The others count as zero with no variance.
    scaled : bool
        Average each quantity over only the models that include it; NaN if none does.
    variance : {"revised", "buckland"}
        The root of the mean of ``se**2 + (estimate - average)**2``, or the mean of its root.
    prior : array_like, optional
        As for `weights`.
    """
    buckland = choice(variance, ("revised", "buckland"), "variance") == "buckland"
    if not (type(scores) is type(estimates) is np.ndarray and type(se) in _UNLABELLED and prior is None):
        _check_labels(scores, estimates, se, included, prior)
    scores = floats(scores, "scores") if prior is None else _with_prior(scores, prior, -1)
    estimates = floats(estimates, "estimates")
    _check_shape(scores, -1)
    if (
        estimates.shape[: scores.ndim] != scores.shape
        or estimates.ndim > scores.ndim + 1
        or not estimates.size
    ):
        raise AkaikeError(
            f"estimates must have the shape of scores, {scores.shape}, or that and an axis of quantities, "
            f"not {estimates.shape}"
        )
    if se is not None and (se := floats(se, "se")).shape != estimates.shape:
        raise AkaikeError(f"se must have the shape of estimates, {estimates.shape}, not {se.shape}")
    mask = None
    if included is not None:
        included = _included(included, scores.shape[-1], estimates.size // scores.size)
        mask = included.view(np.uint8)
    try:
        figures, finite = _core.combine(scores, estimates, se, mask, bool(scaled), buckland)
    except _core.BadScores:
        raise _bad_scores(scores, -1) from None
    if not finite:
        unused = np.broadcast_to(scores[..., None] == np.inf, (*scores.shape, estimates.size // scores.size))
        unused = (unused if included is None else unused | ~included).reshape(estimates.shape)
        rule = "finite (pass `included` to leave entries out)"
        require(unused | np.isfinite(estimates), estimates, "estimates", rule)
        if se is not None:
            require(unused | np.isfinite(se), se, "se", rule)
    figures = figures.reshape((3, *scores.shape[:-1], *estimates.shape[scores.ndim :]))
    return Combined(figures[0], None if se is None else figures[1], figures[2])


def _check_labels(scores: Any, estimates: Any, se: Any, included: Any, prior: Any) -> None:
    """Checks `combine`'s arguments. Axis -1 holds the models, and axis 0 the quantities."""
    if not (axis_labels(estimates) or any(map(axis_labels, (se, included, prior)))):
        return
    axes = range(-floats(scores, "scores").ndim, 1)
    require_same_labels(
        [
            ("scores", scores, axes),
            ("estimates", estimates, axes),
            ("se", se, axes),
            ("included", included, (-1, 0)),
            ("prior", prior, range(-len(axis_labels(prior)), 0)),
        ]
    )


def _weigh(output: int, scores: Any, axis: int, out: Floats | None = None) -> Floats:
    scores = floats(scores, "scores")
    axis = _check_shape(scores, axis)
    try:
        if axis + 1 < scores.ndim and math.prod(scores.shape[axis + 1 :]) < 8:
            # So few comparisons side by side would leave most vector lanes empty.
            turned = np.swapaxes(scores, axis, -1)
            _core.weigh(output, turned, scores.ndim - 1, out := np.empty(turned.shape))
            return np.swapaxes(out, axis, -1)
        if out is None:
            out = np.empty(scores.shape)
        _core.weigh(output, scores, axis, out)
        return out
    except _core.BadScores:
        raise _bad_scores(scores, axis) from None


def _check_shape(scores: Floats, axis: Any) -> int:
    """Returns `axis`, counted from the front."""
    ndim = scores.ndim
    if not ndim or not scores.size:
        raise AkaikeError(
            f"scores must hold a score for each model, but is empty or a scalar: {scores.shape}"
        )
    if (type(axis) is not int and not isinstance(axis, np.integer)) or not -ndim <= axis < ndim:
        raise AkaikeError(f"axis must be a whole number from {-ndim} to {ndim - 1}, not {axis!r}")
    return int(axis) % ndim


def _bad_scores(scores: Floats, axis: int) -> AkaikeError:
    if (bad := ~(scores > -np.inf)).any():
        return AkaikeError(
            f"scores must be finite or +inf, but is {scores[bad][0]} at index {first_index(bad)}; "
            "drop that model, or give it +inf"
        )
    hopeless = (scores == np.inf).all(axis=axis)
    place = f" in the comparison at index {first_index(hopeless)}" if hopeless.ndim else ""
    return AkaikeError(f"every score is +inf, or has a prior of zero{place}, so no model can have weight")


def _with_prior(scores: ArrayLike, prior: ArrayLike, axis: int) -> Floats:
    # From deltas, since a large score would round the prior away.
    deltas = delta(scores, axis=axis)
    if labels := axis_labels(prior):
        axes = range(deltas.ndim)
        own = axes if len(labels) > 1 else [axes[axis]]
        require_same_labels([("scores", scores, axes), ("prior", prior, own)])
    prior = floats(prior, "prior")
    require((prior >= 0) & (prior < np.inf), prior, "prior", "finite and not negative")
    if prior.shape == (deltas.shape[axis],):
        prior = prior.reshape(-1, *[1] * (deltas.ndim - 1 - axis % deltas.ndim))
    elif prior.shape != deltas.shape:
        raise AkaikeError(
            f"prior must have shape {(deltas.shape[axis],)} or {deltas.shape}, not {prior.shape}"
        )
    with np.errstate(divide="ignore"):
        deltas -= 2 * np.log(prior)
    return deltas


def _included(included: Any, models: int, quantities: int | None = None) -> Bools:
    if not (type(included) is np.ndarray and included.dtype == np.bool_):
        numbers = floats(included, "included")
        require((numbers == 0) | (numbers == 1), numbers, "included", "true or false")
        included = numbers == 1
    if quantities == 1 and included.ndim == 1:
        included = included[:, None]
    if (
        included.ndim != 2
        or len(included) != models
        or included.shape[1] != (quantities or included.shape[1])
    ):
        raise AkaikeError(f"included must have shape ({models}, {quantities or 'p'}), not {included.shape}")
    return np.ascontiguousarray(included)
