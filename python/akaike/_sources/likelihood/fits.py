"""Fits every candidate of a user's likelihood, each from the nearest fit that contains it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ..._parallel import map_tasks, split
from ...typing import Executor, Failures
from ..stored import StoredFits, StoredSource
from .diagnostics import IMPOSSIBLE, NO_ROWS_LEFT, check_fits
from .maximum import NOT_FINITE, Maximum, maximise
from .nesting import Submodels
from .objective import Objective

MAX_MODELS = 2**18
#: Models times parameters times those of the widest model: every covariance's factor is held in memory.
MAX_CELLS = 2**27
#: Models that start from each other's fits. Fixed, so that the bits do not depend on the executor.
_MODELS_PER_CHUNK = 32
#: A guess, which only sizes the tasks.
_NANOSECONDS_PER_MODEL = 5e6
#: A model that is this far below its submodel, in log-likelihood, is at a local maximum.
_LOCAL_MAXIMUM_GAP = 1e-4
#: Two points close to the null values, as shares of the way from there to the estimates. A likelihood that
#: is zero at the nulls loses far more than 1 in its log from the first to the second.
_NEAR_NULL = np.array([[1e-4], [1e-8]])


class UserModel(NamedTuple):
    """A user's model: its objective, starting and null values, and number of observations."""

    objective: Objective
    start: Floats
    null: Floats
    n: int


def likelihood_source(
    model: UserModel,
    candidates: Candidates,
    criterion: Criterion,
    *,
    failures: Failures,
    executor: Executor | None,
    progress: bool | None,
) -> StoredSource:
    _check_size(candidates, len(model.start))
    included = candidates.matrix()
    masks = candidates.parameter_mask(included)
    everything = np.ones(len(model.start), bool)
    largest = _fit(model, everything, None)

    spans = split(math.ceil(len(masks) / _MODELS_PER_CHUNK), _NANOSECONDS_PER_MODEL * len(masks), 0)
    tasks = [masks[start * _MODELS_PER_CHUNK : stop * _MODELS_PER_CHUNK] for start, stop in spans]
    work = functools.partial(_fit_chunks, model, largest)
    fits = [
        fit
        for done in map_tasks(work, tasks, executor=executor, progress=progress, unit="batches")
        for fit in done
    ]
    if masks.all(axis=1).any():
        fits = _escape_local_maxima(model, masks, fits)
        largest = fits[masks.all(axis=1).argmax()]
    else:
        *fits, largest = _escape_local_maxima(model, np.vstack([masks, everything]), [*fits, largest])

    check_fits(model.objective, model.n, candidates, criterion, failures, included, fits, largest)
    maxima = [fit for fit in fits if isinstance(fit, Maximum)]
    scored = np.array([isinstance(fit, Maximum) for fit in fits])
    store = functools.partial(_stored, model, criterion)
    if isinstance(largest, str):
        reference: StoredFits | str = f"has {largest}"
    elif largest.divergence.any():
        reference = "has no finite maximum"
    else:
        reference = store(np.ones((1, included.shape[1]), bool), everything[None], [largest])
    return StoredSource(
        candidates,
        criterion,
        store(included[scored], masks[scored], maxima),
        nobs=model.n,
        facts={"Family": "user-written likelihood"},
        largest=reference,
        n_skipped=len(fits) - len(maxima),
        null=model.null,
    )


def _check_size(candidates: Candidates, n_parameters: int) -> None:
    limit = min(MAX_MODELS, MAX_CELLS // (n_parameters * max(candidates.space.widest_model, 1)))
    if candidates.count > limit:
        raise AkaikeError(
            f"{candidates.describe_count()} models is past the limit of {limit:,} for a user-written "
            f"likelihood of {n_parameters} parameters: use keep, candidates='nested' or "
            "Subsets(max_size=...), or a built-in family"
        )


def _fit_chunks(model: UserModel, largest: Maximum | str, masks: Bools) -> list[Maximum | str]:
    chunks = (masks[first : first + _MODELS_PER_CHUNK] for first in range(0, len(masks), _MODELS_PER_CHUNK))
    return [fit for chunk in chunks for fit in _fit_chunk(model, largest, chunk)]


def _fit_chunk(model: UserModel, largest: Maximum | str, masks: Bools) -> list[Maximum | str]:
    """Larger models go first, to serve as starts for the smaller."""
    fits = {}
    parents = [(np.ones(masks.shape[1], bool), largest)]
    for row in np.argsort(-masks.sum(axis=1), kind="stable"):
        free = masks[row]
        usable = (
            fit
            for mask, fit in reversed(parents)
            if isinstance(fit, Maximum) and (mask >= free).all() and not fit.divergence.any()
        )
        fits[row] = largest if free.all() else _fit(model, free, next(usable, None))
        parents.append((free, fits[row]))
    return [fits[row] for row in range(len(masks))]


def _fit(model: UserModel, free: Bools, parent: Maximum | None) -> Maximum | str:
    if free.sum() > model.n:
        return NO_ROWS_LEFT
    with np.errstate(all="ignore"):
        if parent is not None and isinstance(warm := _fit_warm(model, free, parent), Maximum):
            return warm
        fit = maximise(model.objective, np.where(free, model.start, model.null), free)
        theta = model.start if parent is None else parent.theta
        return IMPOSSIBLE if fit == NOT_FINITE and _vanishes(model, theta, free) else fit


def _vanishes(model: UserModel, theta: Floats, free: Bools) -> bool:
    """Whether the likelihood tends to zero as the omitted parameters near their nulls, as for a scale."""
    shares = np.where(free, 1.0, _NEAR_NULL)
    near, nearer = model.objective.nlls(model.null + shares * (theta - model.null))
    return bool(nearer > near + 1)


def _fit_warm(model: UserModel, free: Bools, parent: Maximum) -> Maximum | str:
    """Start from the mean of the parent's normal approximation, given the dropped parameters' nulls."""
    dropped = ~free & parent.factor.any(axis=1)
    count = int(dropped.sum())
    rotation, triangle = np.linalg.qr(parent.factor[dropped].T, mode="complete")
    factor = parent.factor @ rotation
    move = factor[:, :count] @ np.linalg.solve(triangle[:count].T, (model.null - parent.theta)[dropped])
    objective = model.objective.restricted(free)
    starts = objective.clip(np.where(free, [parent.theta + move, parent.theta], model.null))
    basis = factor[:, count:] * free[:, None]
    return maximise(objective, starts[objective.nlls(starts).argmin()], free, basis, parent.noise)


def _escape_local_maxima(model: UserModel, masks: Bools, fits: list[Maximum | str]) -> list[Maximum | str]:
    """Refit, from its best submodel, each model that fell short of it or has no fit."""
    fits, submodels = fits.copy(), Submodels(masks)
    nlls = np.array([fit.nll if isinstance(fit, Maximum) else np.inf for fit in fits])
    for row in np.argsort(masks.sum(axis=1), kind="stable"):
        better = np.flatnonzero(submodels.within(row) & (nlls < nlls[row] - _LOCAL_MAXIMUM_GAP))
        if len(better) and isinstance(best := fits[better[nlls[better].argmin()]], Maximum):
            # A submodel's null values may lie outside the bounds, and then it is not inside this model.
            start = model.objective.restricted(masks[row]).clip(best.theta)
            again = _fit(model._replace(start=start), masks[row], None)
            if isinstance(again, Maximum) and again.nll < nlls[row]:
                fits[row], nlls[row] = again, again.nll
            elif isinstance(again, str) and np.array_equal(start, best.theta) and nlls[row] < np.inf:
                fits[row], nlls[row] = again, np.inf
    return fits


def _stored(
    model: UserModel, criterion: Criterion, included: Bools, masks: Bools, maxima: list[Maximum]
) -> StoredFits:
    k = masks.sum(axis=1).astype(np.float64)
    divergence = np.array([fit.divergence for fit in maxima])
    params = np.where(divergence == 0, [fit.theta for fit in maxima], divergence)
    factors = np.zeros((len(masks), int(k.max()), masks.shape[1]))
    for matrix, fit in zip(factors, maxima, strict=True):
        matrix[: fit.factor.shape[1]] = fit.factor.T * (fit.divergence == 0)
    df_resid = np.where((criterion.c_hat is not None) & (k < model.n), model.n - k, np.inf)
    return StoredFits(included, -np.array([fit.nll for fit in maxima]), k, df_resid, params, factors)
