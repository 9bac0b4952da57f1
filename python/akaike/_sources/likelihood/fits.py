"""Fits every candidate of a user's likelihood, each from the nearest fit that contains it."""

import functools
import math
from collections import defaultdict
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError, warn
from ..._parallel import map_tasks, split
from ..stored import StoredFits, StoredSource
from .maximum import NOT_CONVERGED, NOT_FINITE, NOT_IDENTIFIED, Maximum, maximise
from .surface import Surface

MAX_MODELS = 2**18
#: Models times parameters times those of the widest model: every covariance's factor is held in memory.
MAX_CELLS = 2**27
#: Models that start from each other's fits. Fixed, so that the bits do not depend on the executor.
_MODELS_PER_FAMILY = 32
#: A guess, which only sizes the tasks.
_NANOSECONDS_PER_MODEL = 5e6
_NO_ROWS_LEFT = "as many parameters as observations"
_WAYS_OUT = {
    NOT_FINITE: "use keep or null for a parameter that cannot be 0",
    NOT_IDENTIFIED: "drop redundant parameters, or tie them with Subsets(requires=...)",
    NOT_CONVERGED: "give a better start, or bounds",
    _NO_ROWS_LEFT: "limit the models with Subsets(max_size=...)",
}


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
    _escape_local_maxima(likelihood, masks, fits)
    largest = next((fits[row] for row in np.flatnonzero(masks.all(axis=1))), largest)

    _report_failures(candidates, included, fits)
    maxima = [fit for fit in fits if isinstance(fit, Maximum)]
    scored = np.array([isinstance(fit, Maximum) for fit in fits])
    _report_drift(candidates, maxima)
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
    if free.sum() >= likelihood.n:
        return _NO_ROWS_LEFT
    with np.errstate(all="ignore"):
        if parent is not None and isinstance(warm := _fit_warm(likelihood, free, parent), Maximum):
            return warm
        return maximise(likelihood.surface, np.where(free, likelihood.start, likelihood.null), free)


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


def _escape_local_maxima(likelihood: Likelihood, masks: Bools, fits: list[Maximum | str]) -> None:
    """Refit, from its best submodel, each model that fell short of it or could not start."""
    row_of = {mask.tobytes(): row for row, mask in enumerate(masks)}
    for row in np.argsort(masks.sum(axis=1), kind="stable"):
        free, fit = masks[row], fits[row]
        smaller = (row_of.get(mask.tobytes()) for mask in (free & ~np.eye(len(free), dtype=bool))[free])
        children = [child for at in smaller if at is not None and isinstance(child := fits[at], Maximum)]
        if not children:
            continue
        best = min(children, key=lambda child: child.cost)
        cost = fit.cost if isinstance(fit, Maximum) else math.inf
        if best.cost < cost - 1e-4 and not best.drift.any():
            again = _fit(likelihood._replace(start=best.theta), free, None)
            if isinstance(again, Maximum) and again.cost < cost:
                fits[row] = again


def _report_failures(candidates: Candidates, included: Bools, fits: list[Maximum | str]) -> None:
    failed = defaultdict(list)
    for row, fit in enumerate(fits):
        if isinstance(fit, str):
            failed[fit].append(row)
    causes = "; ".join(
        f"{len(rows):,} for {cause}, such as '{candidates.label(included[rows[0]])}' ({_WAYS_OUT[cause]})"
        for cause, rows in failed.items()
    )
    count = sum(map(len, failed.values()))
    if count == len(fits):
        raise AkaikeError(f"no candidate could be fitted: {causes}")
    if count:
        warn(f"{count:,} of {len(fits):,} models were skipped: {causes}")


def _report_drift(candidates: Candidates, maxima: list[Maximum]) -> None:
    drifting = np.array([fit.drift for fit in maxima]) != 0
    if drifting.any():
        names = ", ".join(repr(candidates.terms.parameters[j]) for j in np.flatnonzero(drifting.any(axis=0)))
        warn(
            f"the likelihood has no finite maximum in {names} in {drifting.any(axis=1).sum():,} of the "
            "models, as under separation: they are scored at its supremum, and those estimates are not finite"
        )


def _stored(
    likelihood: Likelihood, criterion: Criterion, included: Bools, masks: Bools, maxima: list[Maximum]
) -> StoredFits:
    k = masks.sum(axis=1).astype(np.float64)
    drift = np.array([fit.drift for fit in maxima])
    params = np.where(drift == 0, [fit.theta for fit in maxima], drift)
    factors = np.zeros((len(masks), int(k.max()), masks.shape[1]))
    for matrix, fit in zip(factors, maxima, strict=True):
        matrix[: fit.factor.shape[1]] = fit.factor.T * (fit.drift == 0)
    df_resid = np.full(len(k), np.inf) if criterion.c_hat is None else likelihood.n - k
    return StoredFits(included, -np.array([fit.cost for fit in maxima]), k, df_resid, params, factors)
