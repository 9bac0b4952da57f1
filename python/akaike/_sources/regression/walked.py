"""Linear models and GLMs, which the Rust core fits again whenever they are needed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._candidates import FEWER_MODELS
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._design.design import Design
from ..._errors import AkaikeError
from ..._families import Family
from ..source import Batch, Coordinates, Source, Union
from .diagnostics import require_scores, warn_of_fits
from .problem import Problem
from .separation import limit_signs

#: Numbers in a batch, and in all the batches of a source that keeps them.
_BATCH_CELLS = 2**18
_KEPT_CELLS = 2**22
_MAX_BATCHES = 2**19


class RegressionSource(Source):
    #: Set where the data came from a user, rather than from resampling.
    design: Design

    def __init__(self, problem: Problem) -> None:
        self.problem, self.threads = problem, problem.threads
        self.candidates, self.criterion = problem.candidates, problem.criterion
        self.family = Family(problem.sample.family, problem.sample.link)
        self.nobs, self.n_models = problem.data.nobs, problem.candidates.count
        self._kept_batches: dict[bool, list[Batch]] = {}

    @cached_property
    def moments(self) -> _core.Moments:  # type: ignore[override]
        return self.problem.average()

    @cached_property
    def n_skipped(self) -> int:  # type: ignore[override]
        return int(sum([count for count, _ in self.moments.skipped]))

    @cached_property
    def coordinates(self) -> Coordinates:  # type: ignore[override]
        return Coordinates(*self.problem.data.coordinates())

    def full_average(self) -> Floats:
        return self.with_limits(self.problem.data.full_average(self.moments))

    def fit(self, executor: Any = None, progress: bool | None = False) -> None:
        """Walks the candidates, and checks that some could be scored."""
        self.moments = self.problem.average(executor, progress)
        require_scores(self.problem, self.moments)

    def warn(self) -> None:
        warn_of_fits(self.problem, self.moments)

    @property
    def facts(self) -> Mapping[str, str]:
        design = self.design
        success = "" if design.success is None else f" (success: {design.success})"
        facts = {"Response": design.response + success, "Family": self.family.label}
        unweighted = design.order.count - design.n_dropped - len(design.y)
        facts["Rows"] = f"{len(design.y):,} used, {design.n_dropped:,} dropped for missing values"
        if unweighted:
            facts["Rows"] += f", {unweighted:,} with no weight"
        if design.freq_weights is not None:
            facts["Observations"] = f"{self.nobs:,}, by frequency weights"
        if (dispersion := self.problem.pearson_dispersion) is not None:
            facts["Dispersion"] = f"{dispersion:.3g}, Pearson's, in the largest model"
        return facts

    def model(self, included: np.ndarray) -> Batch:
        """One model with its factors, candidate or not. It has no rows if it cannot be fitted."""
        return Batch._make(self.problem.call(self.problem.search.model, included.tolist()))

    @cached_property
    def full_model(self) -> Batch | str:
        """The model with every term, even if the rules bar it."""
        fitted = self._without_aliases
        if isinstance(fitted, str):
            return fitted
        return "is rank-deficient" if len(fitted.aliases) else fitted.model

    @cached_property
    def _without_aliases(self) -> Union | str:
        return self._fit_union(self.problem.search.largest)

    def _fit_union(self, fit: Callable[[], tuple[Any, Floats]]) -> Union | str:
        try:
            fields, aliases = self.problem.call(fit)
        except AkaikeError:
            return "is a perfect fit"
        model = Batch._make(fields)
        if not len(model.loglik):
            has_freedom = len(self.coordinates.scale) < self.problem.data.nobs
            return "did not converge" if has_freedom else "has no residual degrees of freedom"
        return "is separated" if model.unbounded.any() else Union(model, aliases)

    @property
    def largest(self) -> Batch | str:
        return "is ruled out by `exclusive`" if self.candidates.exclusive else self.full_model

    @cached_property
    def union(self) -> Union | str:
        if self.candidates.exclusive and self.is_union_excluded:
            return "is ruled out by `exclusive`"
        if len(self.coordinates.scale) > self.problem.data.nobs:
            return "has more columns than there are rows"
        if self.scored_terms.all():
            return self._without_aliases
        no_aliases = np.zeros((0, len(self.coordinates.scale)))
        return self._fit_union(lambda: (self.problem.search.model(self.scored_terms.tolist()), no_aliases))

    def limits(self, models: Batch, rows: Floats, wanted: Bools) -> Floats:
        return np.inf * limit_signs(self.problem, models, rows, wanted)

    @cached_property
    def _under_aic(self) -> "RegressionSource":
        criterion = self.mixture_criterion(self.family.has_dispersion)
        candidates = replace(self.candidates, log_odds=())
        return RegressionSource(
            Problem(self.problem.sample, candidates, criterion, threads=self.threads, prune=False)
        )

    def mixture_batches(self, *, factors: bool, by_term: bool) -> Iterator[Batch]:
        source = self._under_aic
        for batch in source.batches(factors=factors):
            yield batch._replace(log_weight=(batch.log_weight - source.moments.log_total) / 2)

    def linear_predictors(self, models: Batch) -> Floats:
        """(rows, models), on the fitted data."""
        sample, coordinates = self.problem.sample, self.coordinates
        linear = coordinates.to_working(sample.x) @ models.params.T + coordinates.shift[0]
        return linear if sample.offset is None else linear + sample.offset[:, None]

    def residuals(self, models: Batch) -> Floats:
        """(rows, models) for linear models, at unit variance weight."""
        sample = self.problem.sample
        residuals = sample.y[:, None] - self.linear_predictors(models)
        return residuals if sample.var_weights is None else residuals * np.sqrt(sample.var_weights)[:, None]

    def residual_variances(self, models: Batch) -> Floats:
        squares, frequencies = self.residuals(models) ** 2, self.problem.sample.freq_weights
        return (squares.sum(axis=0) if frequencies is None else frequencies @ squares) / models.df_resid

    def leverages(self, models: Batch) -> Iterator[Floats]:
        """For each linear model, that of one observation in each row."""
        sample = self.problem.sample
        rows = self.coordinates.to_working(sample.x)
        weights = 1.0 if sample.var_weights is None else sample.var_weights
        for factors, variance in zip(models.factors, self.residual_variances(models), strict=True):
            loadings = rows @ factors.T
            yield np.einsum("ik,ik->i", loadings, loadings) * weights / variance

    def batches(self, *, factors: bool) -> Iterator[Batch]:
        if (kept := self._kept_batches.get(True) or self._kept_batches.get(factors)) is not None:
            return iter(kept)
        space = self.candidates.space
        cells = len(self.candidates.terms.parameters) * (2 + factors * space.widest_model)
        if self.n_models * cells > _KEPT_CELLS:
            return self._walk(cells, factors)
        self._kept_batches[factors] = list(self._walk(cells, factors))
        return iter(self._kept_batches[factors])

    def _walk(self, cells: int, factors: bool) -> Iterator[Batch]:
        search, model_cost = self.problem.search, self.problem.data.costs(self.candidates.space)[1]
        # Slow fits come in smaller batches, so that threads can share them.
        size = max(min(_BATCH_CELLS / cells, 1e7 / model_cost), 1)
        shards = search.batches(size, _MAX_BATCHES)
        if len(shards) >= _MAX_BATCHES:
            raise AkaikeError(
                f"this needs each model's own estimates, and too many of the {self.n_models:,} models "
                f"matter (the limit is about {size * _MAX_BATCHES / 2:.1g}): {FEWER_MODELS}"
            )
        step = self.threads or _core.default_threads()
        for start in range(0, len(shards), step):
            batches = self.problem.call(search.collect, shards, start, start + step, factors)
            yield from (batch for batch in map(Batch._make, batches) if len(batch.loglik))

    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        search = self.problem.search
        if criterion is not None:
            search = self.problem.search_under(criterion, replace(self.candidates, log_odds=()), False)
        return Batch._make(search.best(count))

    def best_fit(self) -> Batch:
        return self.model(self.candidates.row(self.moments.best))
