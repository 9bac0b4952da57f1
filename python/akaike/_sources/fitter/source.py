"""The average of a formula's candidates, each fitted by a user's function."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._candidates import FEWER_MODELS, Candidates
from ..._checks import Bools, Floats
from ..._design.syntax import Formula
from ..._errors import AkaikeError
from ...typing import Executor
from ..outside.facts import data_facts, model_facts, regression_of
from ..outside.failures import refuse_saturated_best
from ..outside.fit import Fit
from ..outside.lined_up import LinedUp, take_fits
from ..outside.matching import check_same_scale, own_spellings
from ..outside.metadata import is_density
from ..outside.model_set import OutsideSet
from ..outside.scored import Scored
from ..records import Batch, Ranking, Union
from ..stored import StoredFits, StoredSource
from . import failures
from .fitting import Fitter, Outcome, fit_all
from .terms import with_parameters

#: Each is a call of the user's function, whose fit is held in memory.
MAX_MODELS = 2**17
#: Models times the square of the parameters: every covariance is held in memory.
MAX_CELLS = 2**26


class Job(NamedTuple):
    """A user's fitting function, with the formula and data to call it on."""

    fitter: Fitter
    formula: Formula
    #: The complete rows, as a pandas frame.
    frame: Any
    #: Its columns that the terms read.
    predictors: Any
    #: The design matrix of the whole formula.
    x: Floats
    #: For the summary.
    facts: dict[str, str]


class FitterSource(StoredSource):
    #: The fit with all the candidates' terms, if a limit on size makes it no candidate.
    _outside_union: Batch | None = None
    #: Whether the fitter returned bare scores. Each is held as a fit with k = 0, so tables hide k and loglik.
    has_scores_only = False

    def hold_union(self, stored: StoredFits, fit: Fit) -> None:
        """Keeps the union for intervals, if its score and standard errors are finite."""
        assert self.fits is not None
        model = self._batch(stored, np.zeros(1))
        if np.isfinite(model.se).all() and np.isfinite(model.score).all():
            self._outside_union = model._replace(auxiliary=np.full((1, 1), float(len(self.fits))))
            self.fits.append(fit)

    @cached_property
    def union(self) -> Union | str:
        if (model := self._outside_union) is None:
            return super().union
        return Union(model, np.zeros((0, model.params.shape[1])))

    def ranking(self, count: int) -> Ranking:
        ranking = super().ranking(count)
        unknown = np.full(len(ranking.score), np.nan)
        return ranking._replace(k=unknown, loglik=unknown) if self.has_scores_only else ranking


def fitter_source(
    job: Job, candidates: Candidates, empty: OutsideSet, executor: Executor | None, progress: bool | None
) -> StoredSource:
    included = _models_to_fit(candidates, empty.pearson)
    has_term = np.ones((len(included), len(candidates.terms.names)), bool)
    has_term[:, candidates.optional] = included
    formulas = job.formula.submodels(has_term.tolist())
    outcomes = fit_all(
        job.fitter, formulas, int(included.sum(axis=1).argmax()), job.frame, executor, progress
    )

    failed = failures.find_failures(outcomes, included, candidates.parameter_mask(included), job.x)
    failures.refuse_if_none_fitted(failed, formulas, candidates.count)
    rows = np.delete(np.arange(len(included)), list(failed))
    models = _model_set(empty, {formulas[row]: outcomes[row] for row in rows})
    scored = models.scores()
    # Empty if the fitter returns bare scores.
    given = models.fits()
    fits = given or {name: Fit(-score / 2, 0) for name, score in zip(scored.names, scored.score, strict=True)}
    check_same_scale(models.metadata)

    spelling = own_spellings(fits)
    lined_up = LinedUp.of(fits, models.metadata, spelling, scored)
    terms = with_parameters(candidates.terms, has_term[rows], lined_up.names, lined_up.present)
    candidates = replace(candidates, terms=terms)

    failures.refuse_unknown_weights(candidates, included, formulas, failed, scored, empty.failures)
    # The fitted candidates come before any larger models that were fitted for intervals or `c_hat`.
    count = int((rows < candidates.count).sum())
    _refuse_meaningless(models, scored.take(np.arange(count)), candidates.log_prior(included[rows[:count]]))
    too_large = failures.Failure(f"has too many parameters for its {scored.criterion.label}", False)
    skipped = failed | dict.fromkeys(rows[np.isinf(scored.score)].tolist(), too_large)
    failures.warn_of_skipped(candidates, included, formulas, skipped)
    models.warn_if_overdispersed()

    stored = lined_up.stored(included[rows], terms.parameters, scored)
    if not given:
        stored = stored._replace(loglik=-scored.score / 2, k=np.zeros(len(rows)))
    in_order = list(fits.values())
    source = FitterSource(
        candidates,
        scored.criterion,
        take_fits(stored, slice(count)),
        nobs=scored.nobs or len(job.frame),
        facts=job.facts | data_facts(fits, models.metadata) | model_facts(models.metadata, spelling),
        largest=_largest(included, skipped, stored),
        n_skipped=candidates.count - count,
        fits=[*in_order[:count], *in_order[count:][-1:]],
        predictors=job.predictors,
        is_density=is_density(models.metadata),
        regression=regression_of(models.metadata),
    )
    source.has_scores_only = not given
    # Row `candidates.count` is the union. If it has all the terms, the source holds it already as `largest`.
    is_fitted = candidates.count in rows and _needs_union(candidates, included[: candidates.count])
    if is_fitted and not included[candidates.count].all():
        source.hold_union(take_fits(stored, [count]), in_order[count])
    # A term of which the fits report no parameter has a weight, but no estimate.
    reported = np.isin(terms.parameters, lined_up.names)
    in_some_fit = candidates.parameter_mask(np.asarray(included[rows].any(axis=0)))
    source.unreferenced = tuple(np.flatnonzero(in_some_fit & ~reported).tolist())
    return source


def _models_to_fit(candidates: Candidates, needs_largest: bool) -> Bools:
    """The candidates, then if need be their union, for intervals, and all the terms, for `c_hat`."""
    n_columns = len(candidates.terms.parameters)
    if candidates.count > (limit := min(MAX_MODELS, MAX_CELLS // max(n_columns, 1) ** 2)):
        raise AkaikeError(
            f"{candidates.describe_count()} models is past the limit of {limit:,} for a fitter of your own "
            f"and {n_columns:,} columns: {FEWER_MODELS}, or use akaike.average if it has the family"
        )
    included = candidates.matrix()
    if _needs_union(candidates, included):
        included = np.vstack([included, included.any(axis=0)])
    if needs_largest and not included.all(axis=1).any():
        return np.vstack([included, np.ones(included.shape[1], bool)])
    return included


def _needs_union(candidates: Candidates, included: Bools) -> bool:
    """Whether only a limit on size keeps one candidate from containing all the others."""
    is_by_size = candidates.models is None and not candidates.exclusive
    return is_by_size and not (included == included.any(axis=0)).all(axis=1).any()


def _model_set(empty: OutsideSet, outcomes: dict[str, Outcome]) -> OutsideSet:
    models: dict[Any, Any] = {formula: outcome.model for formula, outcome in outcomes.items()}
    kinds = {
        "a score" if not isinstance(model, Fit) else "no params" if model.params is None else "params": name
        for name, model in models.items()
    }
    if len(kinds) > 1:
        (first, a), (second, b) = list(kinds.items())[:2]
        raise AkaikeError(
            f"the fitter gave {first} for {a!r} but {second} for {b!r}: return one kind of result for every "
            "formula, with params={} for a model that has none"
        )
    metadata: dict[Any, Any] = {name: each.metadata for name, each in outcomes.items() if each.metadata}
    return replace(empty, models=models, metadata=metadata)


def _refuse_meaningless(models: OutsideSet, scored: Scored, log_prior: Floats) -> None:
    if len(scored.score) > 2 and np.isfinite(scored.score[0]) and (scored.score == scored.score[0]).all():
        raise AkaikeError(
            "the fitter gave every formula the same score: have it fit the formula that it is given"
        )
    if np.isfinite(scored.score).any():
        refuse_saturated_best(
            models.fits(), models.metadata, scored._replace(score=scored.score - 2 * log_prior)
        )


def _largest(included: Bools, skipped: dict[int, failures.Failure], stored: StoredFits) -> StoredFits | str:
    """The fit with every term, or else why there is none."""
    rows = np.flatnonzero(included.all(axis=1))
    if not len(rows):
        return "is not a candidate"
    if rows[0] in skipped:
        return skipped[rows[0]].cause
    return take_fits(stored, np.flatnonzero(stored.included.all(axis=1)))
