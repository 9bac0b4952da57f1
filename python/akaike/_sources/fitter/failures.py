"""What becomes of the candidates for which a user's function gave no usable fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays import scores_under
from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._errors import AkaikeError, warn
from ...typing import Failures
from ..failures import require_negligible, unscored_terms
from ..likelihood.nesting import Submodels
from ..outside.fit import Fit
from ..outside.metadata import LOOSE_GAIN, UNCONVERGED
from ..outside.rank import independent
from ..outside.scored import Scored
from .fitting import Outcome

_CAUSES_SHOWN = 3


class Failure(NamedTuple):
    #: The end of "the model ...".
    cause: str
    #: True if the model has a score that was not found. False if it has none, as when rank-deficient.
    is_unknown: bool


def find_failures(
    outcomes: Sequence[Outcome], included: Bools, masks: Bools, x: Floats
) -> dict[int, Failure]:
    """By row. `masks` picks each model's columns of the formula's design matrix `x`."""
    failures = {}
    for row, outcome in enumerate(outcomes):
        if failure := _failure(outcome):
            if failure.is_unknown and not independent(x[:, masks[row]]).all():
                failure = Failure("is rank-deficient", False)
            failures[row] = failure
    logliks = {
        row: outcome.model.loglik
        for row, outcome in enumerate(outcomes)
        if row not in failures and outcome.metadata and isinstance(outcome.model, Fit)
    }
    return failures | _local_maxima(outcomes, included, logliks)


def _failure(outcome: Outcome) -> Failure | None:
    model, meta, error = outcome
    if error:
        return Failure(error, True)
    if meta and meta.failure:
        return Failure(meta.failure, meta.failure == UNCONVERGED)
    if meta and not meta.identified:
        return Failure("has coefficients that are not identified, as when a cell has no rows", True)
    if (model.loglik == -math.inf) if isinstance(model, Fit) else (model == math.inf):
        return Failure("has a likelihood of zero", False)
    return None


def _local_maxima(
    outcomes: Sequence[Outcome], included: Bools, logliks: dict[int, float]
) -> dict[int, Failure]:
    """The fits whose likelihood is below that of a submodel, reached by dropping one term at a time.

    A model's code has a bit for each term, so in order of code every submodel comes before it.
    """
    codes = {row: int.from_bytes(np.packbits(included[row]).tobytes(), "big") for row in logliks}
    # `packbits` pads a code with up to 7 bits.
    bits = [1 << place for place in range(included.shape[1] + 7)]
    highest: dict[tuple[object, int], float] = {}
    found = {}
    for row in sorted(codes, key=codes.__getitem__):
        code, meta = codes[row], outcomes[row].metadata
        assert meta is not None
        kind = meta.family, meta.variant
        below = max(
            (highest.get((kind, code ^ bit), -math.inf) for bit in bits if code & bit), default=-math.inf
        )
        highest[kind, code] = max(below, logliks[row])
        if logliks[row] < below - LOOSE_GAIN and not meta.constrained:
            found[row] = Failure("stopped below the likelihood of one of its submodels", True)
    return found


def describe(failures: dict[int, Failure], formulas: Sequence[str]) -> str:
    """The commonest causes, each with an example."""
    by_cause: dict[str, list[int]] = {}
    for row, failure in failures.items():
        by_cause.setdefault(failure.cause, []).append(row)
    commonest = sorted(by_cause.items(), key=lambda pair: -len(pair[1]))
    parts = []
    for cause, rows in commonest[:_CAUSES_SHOWN]:
        others = f" (like {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        parts.append(f"{formulas[rows[0]]!r}{others} {cause.rstrip('.')}")
    if len(commonest) > _CAUSES_SHOWN:
        parts.append("and others failed in other ways")
    return "; ".join(parts)


def refuse_unknown_weights(
    candidates: Candidates,
    included: Bools,
    formulas: Sequence[str],
    failed: dict[int, Failure],
    scored: Scored,
    failures: Failures,
) -> None:
    """A failed model's likelihood is at most that of any fit with all its terms.

    `scored` has the rows of `included` that did not fail. The last of them may be no candidates.
    """
    unknown = {
        row: failure for row, failure in failed.items() if failure.is_unknown and row < candidates.count
    }
    if not unknown:
        return
    fitted, rows = np.delete(np.arange(len(included)), list(failed)), list(unknown)
    logliks = np.full(len(included), np.inf)
    logliks[fitted] = np.where(np.isnan(scored.loglik), np.inf, scored.loglik)
    submodels = Submodels(np.pad(included, ((0, 0), (0, 1))))
    bounds = np.array([submodels.upper_bound(row, logliks) for row in rows])

    # A failed model has its terms' parameters, and as many others as the fits do, such as a dispersion.
    sizes = candidates.parameter_mask(included).sum(axis=1)
    k = np.fmax(sizes[rows] + np.fmin.reduce(scored.k - sizes[fitted]), 0.0)
    scores = scores_under(scored.criterion, np.where(np.isinf(bounds), 0.0, bounds), k, scored.nobs)
    log_prior = candidates.log_prior(included)
    at_most = np.where(np.isinf(bounds) & np.isfinite(scores), np.inf, log_prior[rows] - scores / 2)
    known = (log_prior[fitted] - scored.score / 2)[fitted < candidates.count]
    if np.isfinite(known).any():
        require_negligible(
            np.logaddexp.reduce(at_most) - np.logaddexp.reduce(known),
            failures,
            f"{len(rows):,} of {candidates.count:,} models have no known score: "
            f"{describe(unknown, formulas)}.",
            "Mend the fitter, as with a larger maxiter, another method, or centred and scaled columns",
        )


def refuse_if_none_fitted(failed: dict[int, Failure], formulas: Sequence[str], count: int) -> None:
    if all(row in failed for row in range(count)):
        raise AkaikeError(
            f"no candidate could be fitted: {describe(failed, formulas)}. Call the fitter on that formula "
            "and the data to see why"
        )


def warn_of_skipped(
    candidates: Candidates, included: Bools, formulas: Sequence[str], failed: dict[int, Failure]
) -> None:
    included = included[: candidates.count]
    if failed := {row: failure for row, failure in failed.items() if row < len(included)}:
        lost = included.any(axis=0) & ~np.delete(included, list(failed), axis=0).any(axis=0)
        names = [candidates.terms.names[term] for term in np.array(candidates.optional, int)[lost]]
        warn(
            f"{len(failed):,} of {len(included):,} models were skipped: {describe(failed, formulas)}."
            + unscored_terms(names)
        )
