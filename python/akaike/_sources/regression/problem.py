"""A regression's search in the Rust core, in a form that can be sent to other processes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

from ... import _core
from ..._candidates import FEWER_MODELS, Candidates
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ..._models.model import Data
from ..._parallel import MAX_NANOSECONDS, Progress, Result, Sendable, endless_error, map_tasks, split
from ...typing import CovType, Failures
from ..records import Sampling

#: The most models for Mallows or jackknife weights, and the most rows times models for the latter.
MAX_OPTIMAL_MODELS = 4096
MAX_RESIDUALS = 10**8


class Settings(NamedTuple):
    """The checked options of a search. The core reads these fields by name."""

    criterion: Criterion
    #: Whether the criterion's `c_hat` is to be replaced by the largest model's Pearson dispersion.
    estimate_c_hat: bool = False
    threads: int | None = None
    failures: Failures = "raise"
    search: str = "auto"
    tolerance: float = 0.005
    seed: int = 0
    cov_type: CovType = "nonrobust"
    maxlags: int = 0
    #: Whether each cluster's score comes from a fit without it, as in a jackknife.
    leaves_out_clusters: bool = False
    #: Whether to skip the subtrees whose weight is too small to change the average.
    prune: bool = True
    #: In nanoseconds on one core. A search that would take longer is refused.
    most_cost: float = MAX_NANOSECONDS


@dataclass(frozen=True)
class Problem(Sendable):
    data: Data
    candidates: Candidates
    settings: Settings

    @cached_property
    def model(self) -> _core.Model:
        return _core.Model(self.data, self.settings.threads)

    @cached_property
    def layout(self) -> _core.Layout:
        return self.model.layout

    @cached_property
    def search(self) -> _core.Search:
        if self.settings.criterion.is_optimal:
            self._check_optimal()
        if self.settings.criterion.name == "hqic" and self.model.nobs < 3:
            raise AkaikeError("HQIC needs at least 3 observations")
        if self.settings.search == "sample" and (
            self.settings.criterion.is_optimal or self.candidates.models is not None
        ):
            raise AkaikeError(
                'search="sample" is for subsets under an information criterion, not for listed or nested '
                'candidates, or Mallows or jackknife weights: use search="exact"'
            )
        return self.call(_core.Search, self.model, self.candidates.space, self.settings)

    @property
    def has_jackknife_intervals(self) -> bool:
        """Whether the default intervals replace the cluster sandwich, which is too small with few clusters.

        A fit of one model keeps the sandwich, so that its intervals are those of other software.
        """
        return self.settings.cov_type == "cluster" and self.candidates.count > 1

    @cached_property
    def interval_search(self) -> _core.Search:
        """Its models have the covariances of the default intervals."""
        if not self.has_jackknife_intervals:
            return self.search
        settings = self.settings._replace(leaves_out_clusters=True)
        return self.call(_core.Search, self.model, self.candidates.space, settings)

    def _check_optimal(self) -> None:
        criterion, count, rows = self.settings.criterion, self.candidates.count, len(self.data.x)
        if self.candidates.has_prior:
            raise AkaikeError(f"{criterion.label} weights take no prior")
        if count > MAX_OPTIMAL_MODELS:
            raise AkaikeError(
                f"{criterion.label} weights take up to {MAX_OPTIMAL_MODELS:,} models, "
                f"not {self.candidates.describe_count()}: nest the candidates, {FEWER_MODELS}"
            )
        if criterion.name == "jackknife" and count * rows > MAX_RESIDUALS:
            raise AkaikeError(
                f"jackknife weights take up to {MAX_RESIDUALS:,} rows times models, "
                f'not {rows:,} times {count:,}: use criterion="mallows", or {FEWER_MODELS}'
            )

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a function of the core that fits models, and puts its refusals into the user's terms."""
        try:
            return function(*arguments)
        except _core.PerfectFit as error:
            model = self.candidates.label(self.candidates.row(error.args[0]))
            groups = " and the groups' effects, or very nearly" * self.data.has_random_terms
            raise AkaikeError(
                f"the model {model!r} is a perfect fit, so its likelihood has no maximum: the response is "
                f"constant, or an exact function of these terms{groups}. Drop the terms that determine it"
            ) from None
        except _core.TooLong as error:
            other = "raise tolerance, " if self.settings.search != "exact" else 'use search="auto", '
            ways_out = other * (self.candidates.models is None) + FEWER_MODELS
            raise endless_error(
                error.args[0], f"{self.candidates.describe_count()} models", ways_out
            ) from None

    def sample(self, executor: Any, progress: bool | None) -> tuple[_core.Moments, Sampling]:
        """The average of a search that is not exact. An executor shares out each round's chains."""

        def run_round(state: bytes) -> list[bytes]:
            spans = split(_core.Sampler.CHAINS, self.search.cost, self.data.x.nbytes)
            return list(map_tasks(partial(self.run_chains, state), spans, executor=executor, progress=False))

        with Progress(_core.Sampler.STEPS, "steps", progress) as bar:
            moments, fields = self.call(_core.Sampler(self.search).sample, executor and run_round, bar)
        return moments, Sampling(**fields)

    def run_chains(self, state: bytes, span: tuple[int, int]) -> bytes:
        return self.call(_core.Sampler(self.search).run_chains, state, *span)

    def average(self, executor: Any = None, progress: bool | None = False) -> _core.Moments:
        """Of an exact search. An executor shares out its shards, which are subtrees of the candidates."""
        shards = self.search.n_shards
        if executor is None and shards == 1 and not progress:
            return self.average_span((0, 1))
        # Each worker would have to repeat the fits of a search that holds them.
        if executor is None or self.search.has_every_fit:
            with Progress(shards, "shards", progress) as bar:
                return self.average_span((0, shards), bar)
        spans = split(shards, self.search.cost, self.data.x.nbytes)
        # Neighbours merge in pairs, then pairs of pairs, and so on. The core adds its shards in that order,
        # so the result has the same bits as in one process.
        stack: list[_core.Moments] = []
        for done, moments in enumerate(
            map_tasks(self.average_span, spans, executor=executor, progress=progress), 1
        ):
            while done % 2 == 0:
                moments, done = stack.pop().merged(moments), done // 2
            stack.append(moments)
        return reduce(lambda later, earlier: earlier.merged(later), reversed(stack))

    def average_span(self, span: tuple[int, int], bar: Progress | None = None) -> _core.Moments:
        return self.call(self.search.average, *span, bar)
