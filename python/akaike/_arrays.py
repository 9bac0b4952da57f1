"""The array back end: scores and weights, with NumPy in and out."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._checks import Bools, Floats, first_index, floats, require
from ._criteria import Criterion
from ._errors import AkaikeError
from ._labels import axis_labels, require_same_labels
from .typing import InformationCriterion

#: What `_core.weigh` is asked for.
_DELTA, _RELATIVE_LIKELIHOOD, _WEIGHTS, _LOG_WEIGHTS = range(4)
#: Types that carry no pandas labels, so that the check on labels can be skipped.
_UNLABELLED = frozenset({np.ndarray, type(None), int, float})


def score(
    loglik: ArrayLike,
    k: ArrayLike,
    n: ArrayLike | None = None,
    *,
    criterion: InformationCriterion | float = "aic",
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

    Examples
    --------
    >>> import akaike
    >>> akaike.score([-48.2, -49.0], [4, 3])
    array([104.4, 104. ])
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
    # HQIC's penalty, log(log(n)), is positive only from n = 3.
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

    Examples
    --------
    >>> import akaike
    >>> akaike.weights([214.6, 216.6, 220.6]).round(3)
    array([0.705, 0.259, 0.035])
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

    They are right even where all of a parameter's models underflow beside the best one.

    Parameters
    ----------
    scores : array_like, (..., M)
        Lower is better, and +inf has weight 0.
    included : array_like of bool, (M, p)
        Which models estimate each parameter.

    Returns
    -------
    numpy.ndarray, (..., M, p)
        NaN for a parameter that is in no model with a finite score.
    """
    overall = weights(scores)
    if type(included) is not np.ndarray:
        require_same_labels([("scores", scores, range(-overall.ndim, 0)), ("included", included, (-1, 0))])
    included = flags(included)
    if included.ndim != 2 or len(included) != overall.shape[-1]:
        raise AkaikeError(f"included must have shape ({overall.shape[-1]}, p), not {included.shape}")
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


def _weigh(output: int, scores: Any, axis: int, out: Floats | None = None) -> Floats:
    scores = floats(scores, "scores")
    require_models(scores, "scores")
    axis = check_axis(axis, scores.ndim)
    if out is None:
        out = np.empty(scores.shape)
    try:
        _core.weigh(output, scores, axis, out)
    except _core.BadScores:
        raise bad_scores(scores, axis) from None
    return out


def require_models(values: Floats, name: str) -> None:
    if not values.ndim or not values.size:
        raise AkaikeError(
            f"{name} must hold a number for each model, but is empty or a scalar: {values.shape}"
        )


def check_axis(axis: Any, ndim: int) -> int:
    """Returns `axis`, counted from the front."""
    if (type(axis) is not int and not isinstance(axis, np.integer)) or not -ndim <= axis < ndim:
        raise AkaikeError(f"axis must be a whole number from {-ndim} to {ndim - 1}, not {axis!r}")
    return int(axis) % ndim


def bad_scores(scores: Floats, axis: int) -> AkaikeError:
    """The error that says why the core refused these scores."""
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
    prior = log_prior(floats(prior, "prior"), "prior")
    if prior.shape == (deltas.shape[axis],):
        prior = prior.reshape(-1, *[1] * (deltas.ndim - 1 - axis % deltas.ndim))
    elif prior.shape != deltas.shape:
        raise AkaikeError(
            f"prior must have shape {(deltas.shape[axis],)} or {deltas.shape}, not {prior.shape}"
        )
    deltas -= 2 * prior
    return deltas


def log_prior(prior: Floats, name: str) -> Floats:
    require((prior >= 0) & (prior < np.inf), prior, name, "finite and not negative")
    with np.errstate(divide="ignore"):
        return np.log(prior)


def flags(included: Any) -> Bools:
    """`included` as booleans with no gaps in memory."""
    if type(included) is np.ndarray and included.dtype == np.bool_:
        return included if included.flags.forc else included.copy("K")
    numbers = floats(included, "included")
    require((numbers == 0) | (numbers == 1), numbers, "included", "true or false")
    return np.asarray(numbers == 1)
