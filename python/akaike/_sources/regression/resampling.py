"""New data sets for a regression, drawn in the Rust core, and the fits to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._candidates import FEWER_MODELS
from ..._checks import Bools, Floats, Integers
from ..._errors import AkaikeError
from ..._models.cox import small_strata
from ..._parallel import Progress, Sendable, refuse_if_endless
from ..failures import tolerated_log_odds
from ..source import Source
from .covariance import clusters_of
from .problem import Problem
from .searched import SearchedSource

#: A search is divided into at most so many parts, to bound the number of models that it visits.
_PARTS = 4096
#: Nanoseconds to work out one value in one model.
_VALUE_COST = 3.0


@dataclass(frozen=True)
class Resampling(Sendable):
    """The `Replicates` of a regression."""

    problem: Problem
    #: From `count_impossible`, for the original data. A replicate with more has failed.
    n_impossible: float
    kind: str
    seed: bytes
    groups: Integers | None = None
    params: Floats | None = None
    threads: int | None = None

    @cached_property
    def _resampler(self) -> _core.Resampler:
        groups = None if self.groups is None else self.groups.astype(np.uintp)
        params = None if self.params is None else self.params.tolist()
        return _core.Resampler(
            self.problem.search, kind=self.kind, groups=groups, params=params, seed=self.seed
        )

    @property
    def data_bytes(self) -> int:
        return self.problem.data.x.nbytes

    def cost(self, replicates: int) -> float:
        return replicates * self._resampler.cost

    def source(self, replicate: int) -> Source | None:
        if (drawn := self._resampler.draw(replicate)) is None:
            return None
        try:
            return _Replicate(replace(self.problem, data=self.problem.data._replace(**drawn)))
        except AkaikeError:
            return None

    def run(self, span: tuple[int, int], bar: Progress | None = None) -> tuple[Floats, Bools]:
        return self._resampler.bootstrap(
            self.problem.candidates.space,
            span,
            n_impossible=self.n_impossible,
            log_tolerated=tolerated_log_odds(self.problem.settings.failures),
            threads=self.threads or self.problem.settings.threads,
            progress=bar,
        )

    def means(
        self,
        replicates: Integers,
        function: Callable[[Floats, Bools], Floats],
        size: int,
        progress: bool | None,
    ) -> Floats:
        search, count = self.problem.search, len(replicates)
        visited = search.divided(_PARTS, _PARTS).n_visited
        refuse_if_endless(
            self.cost(count) + count * visited * (search.model_cost + _VALUE_COST * size),
            lambda: f"the estimates of {visited:,.0f} models in each of {count:,} replicates",
            f"lower n_resamples, {FEWER_MODELS}",
        )
        space, threads = self.problem.candidates.space, self.threads or self.problem.settings.threads
        with Progress(count, "replicates", progress) as bar:
            return self._resampler.means(space, replicates.tolist(), function, size, threads, bar)


def count_impossible(source: Source) -> float:
    """The candidates that were skipped for a cause other than convergence, such as their rank."""
    unconverged, _ = source.moments.skipped[-1]
    return source.n_skipped - unconverged


class _Replicate(SearchedSource):
    """The fit to one drawn data set. A study of the bootstrap's coverage resamples it in turn."""

    def resample(self, kind: str, rng: "np.random.Generator", *_: object, **__: object) -> Resampling:
        kind = "parametric" if self.has_random_effects else kind
        data, groups = self.problem.data, None
        if kind == "pairs":
            groups = clusters_of(data) if "groups" in data.roles else small_strata(data)
        return Resampling(self.problem, count_impossible(self), kind, rng.bytes(32), groups)
