"""What a user is told of the candidates that could not be fitted, or have no finite estimates."""

from collections.abc import Iterator

import numpy as np

from ... import _core
from ..._checks import Bools, first_few
from ..._errors import AkaikeError, warn
from ..failures import require_negligible, saturation_error, unscored_terms
from ..records import Sampling
from .problem import Problem

#: A larger score has a rounding error of over 0.01, which would show in the weights.
_MAX_SCORE = 1e14
_RELATIVE_HAZARDS = (
    " Predictions are hazards relative to the mean covariates, which include those terms, so nearly all are "
    "infinite or 0: use survival(), or compare two rows by a contrast in focus()."
)
#: With more columns than this for each row, large models can fit well by chance.
_MANY_COLUMNS = 0.9
#: With more of the weight than this on models of the largest size allowed, that limit shapes the averages.
_PILED = 0.2


def require_scores(problem: Problem, moments: _core.Moments) -> None:
    """Refuse an average whose weights mean nothing."""
    if moments.log_total == -np.inf:
        raise AkaikeError(f"no candidate could be scored. {' '.join(_skipped(problem, moments))}")
    if abs(moments.log_total) > _MAX_SCORE / 2:
        raise AkaikeError(
            f"the best score is {-2 * moments.log_total:.3g}, and past {_MAX_SCORE:g} rounding "
            "would decide the weights: check the units of the response and weights, and the family"
        )
    candidates = problem.candidates
    count, example = moments.skipped[-1]  # Those that did not converge.
    if count:
        require_negligible(
            moments.log_unconverged - moments.log_total,
            problem.settings.failures,
            f"{_how_many(problem, count)} candidates did not converge, such as "
            f"{candidates.label(candidates.row(example))!r}.",
            ("Simplify the random terms" if problem.data.has_random_terms else "Try another link")
            + ", or drop the terms that send some means to zero or infinity",
        )
    if problem.search.is_saturated(moments):
        raise saturation_error(candidates.label(candidates.row(moments.best)), problem.model.nobs)


def warn_of_fits(problem: Problem, moments: _core.Moments, inestimable: Bools | None) -> None:
    """Tell the user of infinite estimates and, if `inestimable` is given, of skipped models."""
    if inestimable is not None:
        terms = problem.candidates.terms
        lost = [name for name, (start, _) in zip(terms.names, terms.spans, strict=True) if inestimable[start]]
        warn(" ".join(_skipped(problem, moments)).rstrip() + unscored_terms(lost))
    if any(divergence := moments.divergence):
        parameters = problem.candidates.terms.parameters
        names = [name for name, ways in zip(parameters, divergence, strict=True) if ways]
        warn(
            f"separation: some candidates have no finite estimate of {', '.join(names)}. They are scored "
            "at the likelihood's supremum, and those averages are infinite or NaN. Merge or drop the "
            "levels or terms that predict the response perfectly."
            + (_RELATIVE_HAZARDS if problem.data.family == "cox" else "")
        )
    if moments.n_on_edge and problem.data.link == "inverse":
        warn(
            f"{moments.n_on_edge:,.0f} candidates fit best with an infinite mean in some rows, so "
            'predictions for those rows are enormous. Use link="log".'
        )


def warn_if_piled(problem: Problem, sampling: Sampling) -> None:
    """Tell the user if the weight of a sampled search piles up at `max_size`."""
    candidates = problem.candidates
    is_wide = len(candidates.terms.parameters) > _MANY_COLUMNS * problem.model.nobs
    if is_wide and sampling.share_at_limit > _PILED:
        advice = (
            "Use a smaller max_size" if candidates.is_beta_binomial else 'Use prior="beta-binomial" with BIC'
        )
        warn(
            f"{sampling.share_at_limit:.0%} of the weight is on models of max_size={candidates.max_size} "
            "terms, so that limit shapes the averages: with so many terms for the rows, large models fit by "
            f"chance. {advice}."
        )


def _how_many(problem: Problem, count: float) -> str:
    return f"{count:,.0f} of {problem.candidates.describe_count()}" if problem.search.is_exact else "Some"


def _dependencies(problem: Problem) -> str:
    """A sentence that names the linearly dependent columns, if there are any."""
    names = problem.candidates.terms.parameters
    sets = [", ".join(names[column] for column in columns) for columns in problem.search.dependencies]
    shown = first_few(sets, 10, "; ")
    return f"Constant or linearly dependent: {shown}." if sets else ""


def _skipped(problem: Problem, moments: _core.Moments) -> Iterator[str]:
    """A sentence for each reason why candidates were skipped."""
    candidates, is_jackknife = problem.candidates, problem.settings.criterion.name == "jackknife"
    reasons = (
        "are rank-deficient",
        "have too few residual degrees of freedom" + ", or a row of leverage 1" * is_jackknife,
        "cannot keep every mean in the family's range",
        "did not converge",
    )
    for reason, (count, example) in zip(reasons, moments.skipped, strict=True):
        if count:
            cause = f"For example: {candidates.label(candidates.row(example))}."
            if reason == reasons[0] and len(problem.data.x) > len(candidates.terms.parameters):
                cause = _dependencies(problem) or cause
            if reason == reasons[1] and problem.data.has_random_terms:
                cause += " The groups' effects use up rows too: use fewer terms, or simpler random terms."
            yield f"{_how_many(problem, count)} candidates {reason}, and were skipped. {cause}"
