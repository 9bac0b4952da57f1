"""What results need from fitted candidates, wherever the fits come from."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from .. import _core
from .._candidates import Candidates
from .._checks import Bools, Floats, Integers
from .._criteria import Criterion
from .._errors import AkaikeError
from .._models.between_groups import BetweenShares
from .._models.model import Component, Model
from .._parallel import Progress
from .records import Batch, Combined, Detail, Ranking, Regression, Sampling, Union

if TYPE_CHECKING:
    import pandas as pd

#: For `Source.largest` and `Source.irregularity`.
RULED_OUT = "is ruled out by `exclusive`"
SIZE_PRIOR = "the prior is on the models' sizes"
_NO_DATA = (
    "resampling needs the data, which only fits by `average` or `average_arrays` have. Resample in a loop of "
    "your own: refit the models on each resample, and pass their scores and estimates to `akaike.combine` or "
    "`akaike.weights`"
)


class Replicates(Protocol):
    """Data sets drawn at random. Replicate i depends on the seed and i alone. Must pickle."""

    @property
    def seed(self) -> bytes: ...

    @property
    def data_bytes(self) -> int: ...

    def cost(self, replicates: int) -> float:
        """The estimated nanoseconds on one core."""

    def source(self, replicate: int) -> "Source | None":
        """One replicate, fitted; None if it has no fit."""

    def run(self, span: tuple[int, int], bar: Progress | None = None) -> tuple[Floats, Bools]:
        """For each replicate: full and scaled averages and importances (NaN if it failed); its best model."""

    def means(
        self,
        replicates: Integers,
        function: Callable[[Floats, Bools], Floats],
        size: int,
        progress: bool | None,
    ) -> Floats:
        """For each replicate, the average of a `function` of its models' working parameters and terms."""


class Source(ABC):
    """Fitted candidates: their accumulated moments, and the models themselves on demand."""

    candidates: Candidates
    criterion: Criterion
    layout: _core.Layout
    moments: _core.Moments
    nobs: int | None
    n_models: int
    n_skipped: int
    threads: int | None = None
    #: The fit's setting, which later passes over the models follow too.
    progress: bool | None = None
    has_covariances = True
    has_random_effects = False
    #: Whether `mixture_batches` has turned out to be a sample.
    is_mixture_sampled = False
    #: The parameters that are measured from a reference level which the rows lack, and so are NaN.
    unreferenced: tuple[int, ...] = ()
    #: None if the search was exact.
    sampling: Sampling | None = None
    #: If the data chose these models from among a fit's candidates, how many those were.
    n_chosen_from: int | None = None
    #: Whether the likelihood is of a density, rather than of probabilities; None if that is unknown.
    is_density: bool | None = None
    #: Why the limit theory for submodels of one largest model does not apply, if it does not.
    irregularity: str | None = None
    #: None for a user's own likelihood or `Fit`.
    regression: Regression | None = None

    @property
    @abstractmethod
    def facts(self) -> Mapping[str, str]:
        """What the summary says of the model and data, such as {"Family": "Poisson, log link"}."""

    @property
    @abstractmethod
    def largest(self) -> Batch | str:
        """The model with every term, with its factors; or why it is unusable, such as "is separated"."""

    @property
    @abstractmethod
    def union(self) -> Union | str:
        """Like `largest`, but without terms that no scored candidate has, and usable despite aliasing."""

    @abstractmethod
    def mixture_batches(self, *, factors: bool, by_term: bool) -> Iterator[Batch]:
        """The models, or a sample that stands for them, with the weights of `mixture_criterion`, at most 1.

        With `by_term`, a sample also stands for the models that contain each term, however light they are.
        """

    @abstractmethod
    def limits(self, models: Batch, rows: Floats, wanted: Bools) -> Floats:
        """(models, rows): where separation sends the `wanted` combinations: +inf, -inf, or NaN if either."""

    @abstractmethod
    def batches(self, *, factors: bool, entries: int = 1) -> Iterator[Batch]:
        """Every model that can change a result, in bounded batches and always in one order.

        Refuses if working out so many `entries` in each model would be endless.
        """

    @abstractmethod
    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        """The models of most weight, or of lowest `criterion` whatever the prior. May lack estimates."""

    @abstractmethod
    def best_fit(self) -> Batch:
        """The model of most weight, with its estimates and factors."""

    @property
    def n_scored(self) -> int:
        return self.n_models - self.n_skipped

    @property
    def unreplicated(self) -> Union | None:
        """A model whose `aliases` are the directions that one cluster alone determines, if there are any."""
        return None

    def inverse_information(self, largest: Batch) -> Floats:
        """The factors of the `largest` model's usual covariance, even if its own is a sandwich."""
        return np.asarray(largest.factors[0])

    @abstractmethod
    def lowest(self, count: int) -> Batch:
        """Like `best`, but by score. The weights still include any prior."""

    @abstractmethod
    def estimates(self, count: int) -> Iterator[Batch]:
        """The models of `best`, in order, with their estimates."""

    @abstractmethod
    def subset(self, count: int, *, by_score: bool) -> "Source":
        """Averages only the models of `best`, or of `lowest`, and keeps the default intervals of them all."""

    def _copy_for_subset(self, models: Batch) -> Self:
        # What intervals need of all the candidates is cached before those are replaced.
        _ = self.union, self.has_largest_candidate, self.scored_terms, self.unscored, self.null_loglik
        part = copy.copy(self)
        part.candidates = self.candidates.only(models.included)
        part.n_models, part.n_skipped = len(models.loglik), 0
        part.unreferenced, part.sampling = tuple(np.flatnonzero(self.inestimable).tolist()), None
        part.n_chosen_from = self.n_chosen_from or self.n_models
        part.irregularity = "the data chose these models"
        return part

    @property
    @abstractmethod
    def null_loglik(self) -> float:
        """Of the model with no term, not even a kept one; NaN if unknown."""

    def r_squared(self, models: Batch) -> Floats:
        """Nagelkerke's. For a density, whose likelihood has no ceiling, it is not rescaled."""
        if self.is_density is None or self.nobs is None:
            return np.full(len(models.loglik), np.nan)
        ceiling = 1.0 if self.is_density else -np.expm1(2 * self.null_loglik / self.nobs)
        if not ceiling > 0:  # The null model leaves nothing to explain.
            return np.full(len(models.loglik), np.nan)
        return np.asarray(-np.expm1(2 * (self.null_loglik - models.loglik) / self.nobs) / ceiling)

    def can_combine(self, entries: int, detail: Detail) -> bool:
        """Whether `combined` works for so many combinations. If so, it is far quicker than `batches`."""
        return False

    def combined(self, rows: Floats, offsets: Floats, detail: Detail) -> Iterator[Combined]:
        """Like `batches`, but with only `rows @ params + offsets`, in working coordinates."""
        raise NotImplementedError

    @property
    def model(self) -> Model:
        """The kind of regression, with its data."""
        raise AkaikeError(
            "only fits by `average` or `average_arrays` know their model: write the quantity as a `focus`"
        )

    @property
    def predictors(self) -> "pd.DataFrame | None":
        """For outside fits that know them: the predictors' raw variables, in the rows that were used."""
        return None

    @property
    def between_shares(self) -> Sequence[BetweenShares]:
        """For a mixed model: how far each coefficient rests on comparisons between groups."""
        return ()

    @property
    def variance_components(self) -> list[Component]:
        """The best model's."""
        return []

    def mean_derived(self, at: Floats, function: Callable[[Floats, Floats], Floats], cells: int) -> Floats:
        """The `Averager` that a `Model` is given: see there."""
        raise NotImplementedError

    def resample(
        self,
        kind: Any,
        rng: "np.random.Generator",
        groups: Any = None,
        threads: Any = None,
        params: Any = None,
    ) -> Replicates:
        """Checks a user's options. `params` replace the largest model's coefficients in a simulation."""
        raise AkaikeError(_NO_DATA)

    @property
    def generating_params(self) -> Floats:
        """The user's coefficients in the model that simulations come from."""
        raise AkaikeError(_NO_DATA)

    @property
    def divergence(self) -> bytes:
        """By parameter: 1 if some model's estimate is +inf, plus 2 if some model's is -inf."""
        return self.moments.divergence

    @cached_property
    def scored_terms(self) -> Bools:
        """The optional terms that some scored candidate has."""
        starts = [self.candidates.terms.spans[term][0] for term in self.candidates.optional]
        return self.moments.log_importance()[starts] > -np.inf

    @cached_property
    def inestimable(self) -> Bools:
        """The parameters that are `unscored` or `unreferenced`."""
        inestimable = self.unscored.copy()
        inestimable[list(self.unreferenced)] = True
        return inestimable

    @cached_property
    def unscored(self) -> Bools:
        """The parameters of the terms whose candidates were all skipped."""
        candidates = self.candidates
        if not self.n_skipped or self.scored_terms.all():
            return np.zeros(len(candidates.terms.parameters), bool)
        lost = ~self.scored_terms & (candidates.shares()[list(candidates.optional)] != 0)
        return candidates.parameter_mask(lost) & (candidates.term_of >= 0)

    @cached_property
    def is_union_excluded(self) -> bool:
        """Whether `exclusive` bars two of the terms of `union` from one model."""
        candidates = self.candidates
        terms = {*candidates.kept, *np.array(candidates.optional, int)[self.scored_terms].tolist()}
        return any(first in terms and second in terms for first, second in candidates.exclusive)

    @cached_property
    def has_largest_candidate(self) -> bool:
        """Whether one candidate contains all the others, or would but for a limit on size."""
        if self.candidates.models is None:
            return not (self.candidates.exclusive and self.is_union_excluded)
        return self.candidates.lists_union

    def mixture_criterion(self, has_dispersion: bool) -> Criterion:
        """The square roots of this criterion's weights are those of the `mixture` interval."""
        return Criterion("aicc" if has_dispersion and self.nobs else "aic", c_hat=self.criterion.c_hat)

    def with_limits(self, figures: Floats) -> Floats:
        """Makes the figures of parameters with no finite estimate infinite or NaN."""
        if self.n_skipped or self.unreferenced:
            figures = np.where(self.inestimable, np.nan, figures)
        if not any(divergence := self.divergence):
            return figures
        return figures + np.array([0.0, np.inf, -np.inf, np.nan])[list(divergence)]

    def importance(self) -> Floats:
        """By term: the total weight of the models that have it."""
        by_parameter = np.where(self.candidates.term_of < 0, 1.0, np.exp(self.moments.log_importance()))
        by_parameter[self.unscored] = np.nan
        return by_parameter[[start for start, _ in self.candidates.terms.spans]]

    def full_average(self) -> Floats:
        """By parameter, over all the models. One that omits it counts with its null value."""
        return self.with_limits(self.layout.to_user(self.moments.mean()))

    def scaled_average(self) -> Floats:
        """By parameter, over the models that have it."""
        scaled = self.with_limits(self.moments.scaled()[0] * self.layout.unit + self.layout.origin)
        return np.where(self.candidates.term_of < 0, self.full_average(), scaled)

    def model_names(self, terms: list[tuple[str, ...]]) -> list[str]:
        """For the best models, which have these terms."""
        return list(map(self.candidates.name, terms))

    @abstractmethod
    def lowest_score(self, best: Batch) -> float:
        """The lowest score of all the candidates. `best`, those of most weight, may save a search."""

    def log_total(self, best: Batch) -> float:
        """The log of the candidates' total weight. If that is estimated, it is at least that of `best`."""
        return self.moments.log_total

    def ranking(self, count: int) -> Ranking:
        """The first rows of the table."""
        best = self.best(count)
        terms = self.candidates.term_names(best.included)
        delta = np.maximum(best.score - self.lowest_score(best), 0.0)
        return Ranking(
            self.model_names(terms),
            terms,
            best.k + (self.criterion.c_hat is not None),
            best.loglik,
            best.score,
            delta,
            np.full(len(delta), np.nan) if self.criterion.is_optimal else np.exp(-delta / 2),
            np.exp(np.minimum(best.log_weight - self.log_total(best), 0.0)),
        )
