"""Fits every candidate of a user's likelihood, each from the nearest fit that contains it."""

import functools
import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ..._parallel import map_tasks, split
from ..failures import Failures
from ..stored import StoredFits, StoredSource
from .diagnostics import IMPOSSIBLE, NO_ROWS_LEFT, check_fits
from .maximum import NOT_FINITE, Maximum, maximise
from .nesting import Nesting
from .surface import Surface

MAX_MODELS = 2**18
#: Models times parameters times those of the widest model: every covariance's factor is held in memory.
MAX_CELLS = 2**27
#: Models that start from each other's fits. Fixed, so that the bits do not depend on the executor.
_MODELS_PER_FAMILY = 32
#: A guess, which only sizes the tasks.
_NANOSECONDS_PER_MODEL = 5e6
#: A model that is this far below its submodel, in log-likelihood, is at a lesser maximum.
_SHORTFALL = 1e-4


class Likelihood(NamedTuple):
    surface: Surface
    start: Floats
    null: Floats
    n: int


def likelihood_source(
    likelihood: Likelihood,
    candidates: Candidates,
    criterion: Criterion,
    *,
    failures: Failures,
    executor: Executor | None,
    progress: bool | None,
) -> StoredSource:
    _check_size(candidates, len(likelihood.start))
    included = candidates.matrix()
    masks = candidates.parameter_mask(included)
    everything = np.ones(len(likelihood.start), bool)
    largest = _fit(likelihood, everything, None)

    spans = split(math.ceil(len(masks) / _MODELS_PER_FAMILY), _NANOSECONDS_PER_MODEL * len(masks), 0)
    tasks = [masks[start * _MODELS_PER_FAMILY : stop * _MODELS_PER_FAMILY] for start, stop in spans]
    work = functools.partial(_fit_families, likelihood, largest)
    fits = [
        fit
        for done in map_tasks(work, tasks, executor=executor, progress=progress, unit="batches")
        for fit in done
    ]
    if masks.all(axis=1).any():
        fits = _escape_local_maxima(likelihood, masks, fits)
        largest = fits[masks.all(axis=1).argmax()]
    else:
        *fits, largest = _escape_local_maxima(likelihood, np.vstack([masks, everything]), [*fits, largest])

    check_fits(likelihood.surface, likelihood.n, candidates, criterion, failures, included, fits, largest)
    maxima = [fit for fit in fits if isinstance(fit, Maximum)]
    scored = np.array([isinstance(fit, Maximum) for fit in fits])
    store = functools.partial(_stored, likelihood, criterion)
    if isinstance(largest, str):
        reference: StoredFits | str = f"has {largest}"
    elif largest.drift.any():
        reference = "has no finite maximum"
    else:
        reference = store(np.ones((1, included.shape[1]), bool), everything[None], [largest])
    return StoredSource(
        candidates,
        criterion,
        store(included[scored], masks[scored], maxima),
        nobs=likelihood.n,
        facts={"Family": "user-written likelihood"},
        largest=reference,
        n_skipped=len(fits) - len(maxima),
        null=likelihood.null,
    )


def _check_size(candidates: Candidates, n_parameters: int) -> None:
    limit = min(MAX_MODELS, MAX_CELLS // (n_parameters * max(candidates.space.widest_model, 1)))
    if candidates.count > limit:
        raise AkaikeError(
            f"{candidates.describe_count()} models is past the limit of {limit:,} for a user-written "
            f"likelihood of {n_parameters} parameters: use keep, candidates='nested' or "
            "Subsets(max_size=...), or a built-in family"
        )


def _fit_families(likelihood: Likelihood, largest: Maximum | str, masks: Bools) -> list[Maximum | str]:
    families = (
        masks[first : first + _MODELS_PER_FAMILY] for first in range(0, len(masks), _MODELS_PER_FAMILY)
    )
    return [fit for family in families for fit in _fit_family(likelihood, largest, family)]


def _fit_family(likelihood: Likelihood, largest: Maximum | str, masks: Bools) -> list[Maximum | str]:
    """Larger models go first, to serve as starts for the smaller."""
    fits = {}
    parents = [(np.ones(masks.shape[1], bool), largest)]
    for row in np.argsort(-masks.sum(axis=1), kind="stable"):
        free = masks[row]
        usable = (
            fit
            for mask, fit in reversed(parents)
            if isinstance(fit, Maximum) and (mask >= free).all() and not fit.drift.any()
        )
        fits[row] = largest if free.all() else _fit(likelihood, free, next(usable, None))
        parents.append((free, fits[row]))
    return [fits[row] for row in range(len(masks))]


def _fit(likelihood: Likelihood, free: Bools, parent: Maximum | None) -> Maximum | str:
    if free.sum() > likelihood.n:
        return NO_ROWS_LEFT
    with np.errstate(all="ignore"):
        if parent is not None and isinstance(warm := _fit_warm(likelihood, free, parent), Maximum):
            return warm
        fit = maximise(likelihood.surface, np.where(free, likelihood.start, likelihood.null), free)
        theta = likelihood.start if parent is None else parent.theta
        return IMPOSSIBLE if fit == NOT_FINITE and _vanishes(likelihood, theta, free) else fit


def _vanishes(likelihood: Likelihood, theta: Floats, free: Bools) -> bool:
    """Whether the likelihood tends to zero as the omitted parameters near their nulls, as for a scale."""
    shares = np.where(free, 1.0, np.array([[1e-4], [1e-8]]))
    near, nearer = likelihood.surface.costs(likelihood.null + shares * (theta - likelihood.null))
    return bool(nearer > near + 1)


def _fit_warm(likelihood: Likelihood, free: Bools, parent: Maximum) -> Maximum | str:
    """Start where the parent's quadratic peaks once the dropped parameters are at their null values."""
    dropped = ~free & parent.factor.any(axis=1)
    count = int(dropped.sum())
    rotation, triangle = np.linalg.qr(parent.factor[dropped].T, mode="complete")
    factor = parent.factor @ rotation
    move = factor[:, :count] @ np.linalg.solve(triangle[:count].T, (likelihood.null - parent.theta)[dropped])
    surface = likelihood.surface.restricted(free)
    starts = surface.clip(np.where(free, [parent.theta + move, parent.theta], likelihood.null))
    basis = factor[:, count:] * free[:, None]
    return maximise(surface, starts[surface.costs(starts).argmin()], free, basis, parent.noise)


def _escape_local_maxima(
    likelihood: Likelihood, masks: Bools, fits: list[Maximum | str]
) -> list[Maximum | str]:
    """Refit, from its best submodel, each model that fell short of it or has no fit."""
    fits, nesting = fits.copy(), Nesting(masks)
    costs = np.array([fit.cost if isinstance(fit, Maximum) else np.inf for fit in fits])
    for row in np.argsort(masks.sum(axis=1), kind="stable"):
        better = np.flatnonzero(nesting.inside(row) & (costs < costs[row] - _SHORTFALL))
        if len(better) and isinstance(best := fits[better[costs[better].argmin()]], Maximum):
            # A submodel's null values may lie outside the bounds, and then it is not inside this model.
            start = likelihood.surface.restricted(masks[row]).clip(best.theta)
            again = _fit(likelihood._replace(start=start), masks[row], None)
            if isinstance(again, Maximum) and again.cost < costs[row]:
                fits[row], costs[row] = again, again.cost
            elif isinstance(again, str) and np.array_equal(start, best.theta) and costs[row] < np.inf:
                fits[row], costs[row] = again, np.inf
    return fits


def _stored(
    likelihood: Likelihood, criterion: Criterion, included: Bools, masks: Bools, maxima: list[Maximum]
) -> StoredFits:
    k = masks.sum(axis=1).astype(np.float64)
    drift = np.array([fit.drift for fit in maxima])
    params = np.where(drift == 0, [fit.theta for fit in maxima], drift)
    factors = np.zeros((len(masks), int(k.max()), masks.shape[1]))
    for matrix, fit in zip(factors, maxima, strict=True):
        matrix[: fit.factor.shape[1]] = fit.factor.T * (fit.drift == 0)
    df_resid = np.full(len(k), np.inf) if criterion.c_hat is None else np.maximum(likelihood.n - k, 1)
    return StoredFits(included, -np.array([fit.cost for fit in maxima]), k, df_resid, params, factors)
