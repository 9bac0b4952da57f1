"""What a user is told of the candidates that could not be fitted, or have no finite estimates."""

from collections.abc import Iterator

import numpy as np

from ... import _core
from ..._errors import AkaikeError, warn
from .problem import Problem

_MAX_SCORE = 1e14


def require_scores(problem: Problem, moments: _core.Moments) -> None:
    """Refuse an average whose weights mean nothing."""
    if moments.log_total == -np.inf:
        raise AkaikeError(f"no candidate could be scored. {' '.join(_skipped(problem, moments))}")
    if abs(moments.log_total) > _MAX_SCORE / 2:
        raise AkaikeError(
            f"the best score is {-2 * moments.log_total:.3g}, and past {_MAX_SCORE:g} rounding "
            "would decide the weights: check the units of the response and weights, and the family"
        )


def warn_of_fits(problem: Problem, moments: _core.Moments) -> None:
    """Tell the user of skipped models and infinite estimates."""
    if skipped := " ".join(_skipped(problem, moments)):
        warn(skipped)
    if any(divergence := moments.divergence):
        parameters = problem.candidates.terms.parameters
        names = [name for name, ways in zip(parameters, divergence, strict=True) if ways]
        warn(
            f"separation: some candidates have no finite estimate of {', '.join(names)}. They are scored "
            "at the likelihood's supremum, and those averages are infinite or NaN. Merge or drop the "
            "levels or terms that predict the response perfectly."
        )


def dependencies(problem: Problem) -> str:
    """A sentence that names the linearly dependent columns, if there are any."""
    names = problem.candidates.terms.parameters
    sets = [", ".join(names[column] for column in columns) for columns in problem.data.dependencies()]
    return (
        f"Constant or linearly dependent: {'; '.join(sets[:10])}{'; ...' * (len(sets) > 10)}." if sets else ""
    )


def _skipped(problem: Problem, moments: _core.Moments) -> Iterator[str]:
    candidates = problem.candidates
    reasons = ("are rank-deficient", "have too few residual degrees of freedom", "did not converge")
    for reason, (count, example) in zip(reasons, moments.skipped, strict=True):
        if count:
            cause = f"For example: {candidates.label(candidates.row(example))}."
            if reason == reasons[0] and len(problem.sample.y) > len(candidates.terms.parameters):
                cause = dependencies(problem) or cause
            yield f"{count:,.0f} of {candidates.count:,} candidates {reason}, and were skipped. {cause}"
