"""Candidates that the Rust core fits again whenever they are needed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ..._models.between_groups import BetweenShares, between_shares
from ..._parallel import Progress
from ..records import Batch, Combined, Detail, Union
from ..source import RULED_OUT, SIZE_PRIOR, Source
from .covariance import clusters_of, one_cluster_directions
from .diagnostics import require_scores
from .passes import MOST_COMBINED_FIGURES, Passes
from .problem import Problem, Settings

#: The most numbers that are derived from the models at once.
_DERIVED_CELLS = 2**22


class SearchedSource(Source):
    """Holds the moments of a search, and no model unless `Passes` has room for it."""

    #: The models of a subset, best first, and whether any of the other candidates is separated.
    _chosen: Batch | None = None
    _others_diverge = False

    def __init__(self, problem: Problem, executor: Any = None, progress: bool | None = False) -> None:
        """Walks the candidates, and checks that some could be scored."""
        self.problem, self.candidates, self.threads = problem, problem.candidates, problem.settings.threads
        self.criterion = problem.settings.criterion
        self._has_sandwich = problem.settings.cov_type != "nonrobust"
        if problem.search.is_exact:
            self.moments = problem.average(executor, progress)
        else:
            self.moments, self.sampling = problem.sample(executor, progress)
            self.irregularity = "the search was sampled, and this method weighs every candidate"
        if self.candidates.is_beta_binomial:
            self.irregularity = SIZE_PRIOR
        if self._has_sandwich:
            self.irregularity = "the covariance is a sandwich, and this method needs the information itself"
        if problem.settings.estimate_c_hat:
            self.criterion = self.criterion._replace(c_hat=problem.search.c_hat)
        self.nobs, self.n_models = problem.model.nobs, problem.candidates.count
        self.n_skipped = int(sum([count for count, _ in self.moments.skipped]))
        self.has_random_effects = problem.data.has_random_terms
        self.is_density = problem.layout.has_dispersion
        self.progress, self._passes = progress, Passes(problem, progress)
        require_scores(problem, self.moments)

    @property
    def layout(self) -> _core.Layout:  # type: ignore[override]
        return self.problem.layout

    @property
    def facts(self) -> Mapping[str, str]:
        return {}

    @cached_property
    def between_shares(self) -> Sequence[BetweenShares]:
        return list(between_shares(self.problem.data, self._best_estimates[1]))

    def _estimates_of(self, model: Batch) -> tuple[Floats, Floats]:
        """One model's coefficients, and the figures that the core derives from its fit."""
        derived = self.problem.model.derive(model.params, model.auxiliary, np.zeros(0), 1)
        return self.layout.to_user(model.params[0]), derived[0]

    @cached_property
    def _best_estimates(self) -> tuple[Floats, Floats]:
        return self._estimates_of(self.best_fit())

    def fit_terms(self, included: Bools, for_intervals: bool = False) -> Union | str:
        """One model with its factors, candidate or not, or why it has no fit.

        `for_intervals` asks for the covariance of the default intervals: by REML, or the cluster jackknife.
        """
        search = self.problem.interval_search if for_intervals else self.problem.search
        found = search.union(included.tolist(), for_intervals and self.has_random_effects)
        if isinstance(found, str):
            return found
        fields, aliases, slopes = found
        return Union(Batch(**fields), aliases, slopes if len(slopes) else None)

    def _finite(self, included: Bools, for_intervals: bool = False) -> Union | str:
        found = self.fit_terms(included, for_intervals)
        return "is separated" if not isinstance(found, str) and found.model.unbounded.any() else found

    @cached_property
    def _full_model(self) -> Batch | str:
        """The model with every term, even if the rules bar it."""
        found = self._finite(np.ones(len(self.candidates.optional), bool))
        if isinstance(found, str):
            return found
        return "is rank-deficient" if len(found.aliases) else found.model

    @property
    def largest(self) -> Batch | str:
        return RULED_OUT if self.candidates.exclusive else self._full_model

    @cached_property
    def unreplicated(self) -> Union | None:
        if not self.problem.has_jackknife_intervals or (clusters := clusters_of(self.problem.data)) is None:
            return None
        model = self.best_fit() if isinstance(self.union, str) else self.union.model
        has = self.candidates.parameter_mask(model.included[0])
        x = self.layout.to_working(self.problem.data.x)
        # A Cox model's baseline hazard acts as an intercept.
        ones = np.ones((len(x), int(self.candidates.terms.has_baseline)))
        found = one_cluster_directions(np.hstack([x[:, has], ones]), clusters)
        directions = np.zeros((len(found), len(has)))
        directions[:, has] = found[:, : has.sum()]
        return Union(model, directions) if len(found) else None

    def inverse_information(self, largest: Batch) -> Floats:
        if self._has_sandwich:
            # Fit that model again, alone and with the usual covariance.
            settings = Settings(Criterion("aic"), threads=self.threads)
            alone = Problem(self.problem.data, self.candidates.largest_alone(), settings)
            largest = SearchedSource(alone).best_fit()
        return super().inverse_information(largest)

    @property
    def generating_params(self) -> Floats:
        if isinstance(model := self._full_model, str):
            way_out = (
                "merge or drop the terms at fault" if any(self.divergence) else 'bootstrap with kind="pairs"'
            )
            raise AkaikeError(f"simulations come from the largest model, which {model}: {way_out}")
        return self.layout.to_user(model.params[0])

    @cached_property
    def union(self) -> Union | str:
        if self.candidates.exclusive and self.is_union_excluded:
            return RULED_OUT
        if len(self.candidates.terms.parameters) > len(self.problem.data.x) >= self.problem.model.nobs:
            return "has more columns than there are rows"
        found = self._finite(self.scored_terms, for_intervals=True)
        if isinstance(found, str) or found.covariance_slopes is None:
            return found
        # REML then says nothing of that variance, and Satterthwaite's rule would take it as known.
        if any(each.is_used_up(found.model.se != 0)[0] for each in self.between_shares):
            return found._replace(covariance_slopes=None)
        return found

    @cached_property
    def scored_terms(self) -> Bools:
        if not self.criterion.is_optimal:
            return super().scored_terms
        # Mallows and jackknife weights are often exactly zero, so a term's importance cannot tell.
        return np.asarray(self.best(self.n_models).included.any(axis=0))

    def limits(self, models: Batch, rows: Floats, wanted: Bools) -> Floats:
        return np.inf * self.problem.model.limit_signs(models.factors, models.unbounded, rows, wanted)

    def batches(self, *, factors: bool, entries: int = 1) -> Iterator[Batch]:
        return self._passes.batches("all", lambda: self._search_of(self._chosen), factors, entries)

    def _search_of(self, models: Batch | None) -> _core.Search:
        search = self.problem.search
        return search if models is None else search.restricted(models.included, models.log_weight)

    def mixture_batches(self, *, factors: bool, by_term: bool) -> Iterator[Batch]:
        def sample() -> _core.Search:
            criterion = self.mixture_criterion(self.layout.has_dispersion)
            with Progress(None, "shards", self.progress, waits=True) as bar:
                search = self.problem.interval_search.root_sample(
                    criterion, by_term, self.problem.settings.most_cost, bar
                )
            self.is_mixture_sampled = not search.is_exact
            return search

        return self._passes.batches(by_term, sample, factors or self._others_diverge)

    def can_combine(self, entries: int, detail: Detail) -> bool:
        if self._chosen is not None or (self._has_sandwich and detail > Detail.VALUES):
            return False
        return self.problem.search.takes_subtrees and detail.count(entries) <= MOST_COMBINED_FIGURES

    def combined(self, rows: Floats, offsets: Floats, detail: Detail) -> Iterator[Combined]:
        return self._passes.combined(rows, offsets, detail)

    def mean_derived(self, at: Floats, function: Callable[[Floats, Floats], Floats], cells: int) -> Floats:
        total, step = np.zeros(()), max(_DERIVED_CELLS // max(cells, 1), 1)
        for batch in self.batches(factors=False, entries=cells):
            for models in (batch.take(slice(i, i + step)) for i in range(0, len(batch.loglik), step)):
                derived = self.problem.model.derive(models.params, models.auxiliary, at, self.threads)
                figures = function(self.layout.to_user(models.params), derived)
                total = total + np.tensordot(np.exp(models.log_weight - self.moments.log_total), figures, 1)
        return total

    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        if self._chosen is not None:
            return self._chosen.take(slice(count))
        if criterion is not None:
            return self._ranked(self.problem.search.rescored(criterion), count)
        kept = self._passes.kept("best")
        if kept is None or len(kept[0].loglik) < count:
            kept = [self._ranked(self.problem.search, count)]
            self._passes.keep("best", kept)
        return kept[0].take(slice(count))

    def lowest(self, count: int) -> Batch:
        if self._chosen is not None:
            return self._chosen.take(np.argsort(self._chosen.score, kind="stable")[:count])
        if not self.candidates.has_prior:
            return self.best(count)
        models = self.best(count, self.criterion)
        return models._replace(log_weight=models.log_weight + self.candidates.log_prior(models.included))

    def estimates(self, count: int) -> Iterator[Batch]:
        # Mallows and jackknife weights can be zero, which would leave a model unfitted.
        best = self.best(count)
        search = self._search_of(best._replace(log_weight=np.zeros(len(best.loglik))))
        return Passes(self.problem, self.progress).batches(None, lambda: search, any(self.divergence))

    def subset(self, count: int, *, by_score: bool) -> Source:
        models = self.lowest(count) if by_score else self.best(count)
        if by_score and self.candidates.has_prior:
            order = np.argsort(-models.log_weight, kind="stable")
            models = models.take(order)
        part = self._copy_for_subset(models)
        part._chosen, part._others_diverge = models, self._others_diverge or any(self.divergence)
        part._passes = Passes(self.problem, self.progress)
        part.moments = self.problem.call(self._search_of(models).average, 0, 1, None)
        return part

    @property
    def null_loglik(self) -> float:
        return self.problem.search.null_loglik()

    def r_squared(self, models: Batch) -> Floats:
        shares = self.problem.model.deviance_explained(models.params, models.auxiliary, self.threads)
        return super().r_squared(models) if shares is None else np.array(shares)

    def _ranked(self, search: _core.Search, count: int) -> Batch:
        with Progress(None, "shards", self.progress, waits=True) as bar:
            return Batch(**search.best(count, bar))

    @cached_property
    def _estimated_log_total(self) -> float:
        return self.problem.call(_core.Sampler(self.problem.search).log_total)

    def log_total(self, best: Batch) -> float:
        if self.sampling is None:
            return self.moments.log_total
        return max(self._estimated_log_total, np.logaddexp.reduce(best.log_weight))

    def lowest_score(self, best: Batch) -> float:
        if self.criterion.is_optimal:
            best = self.best(self.n_models)
        return float((self.lowest(1) if self.candidates.has_prior else best).score.min())

    def best_fit(self) -> Batch:
        found = self.fit_terms(self.candidates.row(self.moments.best))
        assert not isinstance(found, str)
        return found.model
