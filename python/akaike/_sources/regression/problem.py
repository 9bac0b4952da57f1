"""A regression's search in the Rust core, in a form that can be sent to other processes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

from ... import _core
from ..._candidates import FEWER_MODELS, Candidates
from ..._checks import Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ..._parallel import Progress, Result, Sendable, map_tasks, refuse_if_endless, split
from ..failures import Failures

#: The dispersion is worked out if it costs at most this many searches, or so few nanoseconds.
_DISPERSION_SHARE = 10
_UNNOTICED = 1e8


class Sample(NamedTuple):
    """The Rust core reads this as a plain tuple."""

    family: str
    link: str
    intercept: bool
    x: Floats
    y: Floats
    offset: Floats | None
    trials: Floats | None
    var_weights: Floats | None
    freq_weights: Floats | None


@dataclass(frozen=True)
class Problem(Sendable):
    sample: Sample
    candidates: Candidates
    given_criterion: Criterion
    estimate_c_hat: bool = False
    threads: int | None = None
    prune: bool = True
    failures: Failures = "raise"

    @cached_property
    def data(self) -> _core.Regression:
        return _core.Regression(self.sample, self.threads)

    @cached_property
    def criterion(self) -> Criterion:
        if not self.estimate_c_hat:
            return self.given_criterion
        if (c_hat := self.data.estimate_c_hat()) is None:
            raise AkaikeError(
                'c_hat="pearson" needs the model with every term, which leaves no residual degrees of '
                "freedom or does not converge: give c_hat as a number"
            )
        return self.given_criterion._replace(c_hat=c_hat)

    @cached_property
    def dispersion(self) -> _core.Dispersion | None:
        """The largest model's, for Poisson counts and binomial trials, unless it would dwarf the search."""
        affordable = self.data.largest_cost <= max(_DISPERSION_SHARE * self.search.cost, _UNNOTICED)
        wanted = self.data.is_table and (affordable or self.estimate_c_hat)
        return self.search.dispersion() if wanted else None

    @property
    def pearson_dispersion(self) -> float | None:
        return None if self.dispersion is None else self.dispersion.pearson

    @cached_property
    def search(self) -> _core.Search:
        # A first estimate refuses what would take long even to plan.
        self._check(self.data.costs(self.candidates.space)[0])
        prune = self.prune and not self.criterion.is_optimal
        search = self.search_under(self.criterion, self.candidates, prune)
        self._check(search.cost)
        return search

    def _check(self, cost: float) -> None:
        refuse_if_endless(cost, lambda: f"{self.candidates.describe_count()} models", FEWER_MODELS)

    def search_under(self, criterion: Criterion, candidates: Candidates, prune: bool) -> _core.Search:
        return self.call(_core.Search, self.data, candidates.space, criterion, prune, self.threads)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a function of the core that fits models."""
        try:
            return function(*arguments)
        except _core.PerfectFit as error:
            model = self.candidates.label(self.candidates.row(error.args[0]))
            raise AkaikeError(
                f"the model {model!r} is a perfect fit, so its likelihood has no maximum: the response is "
                "constant, or an exact function of these terms. Drop the terms that determine it"
            ) from None

    def average(self, executor: Any = None, progress: bool | None = False) -> _core.Moments:
        shards = self.search.n_shards
        if executor is None and shards == 1 and not progress:
            return self.average_span((0, 1))
        # Each worker would have to repeat the fits of a search that holds them.
        if executor is None or self.search.is_fitted:
            with Progress(shards, "shards", progress) as bar:
                return self.average_span((0, shards), bar)
        spans = split(shards, self.search.cost, self.sample.x.nbytes)
        # Partial sums of equal height merge, as in binary counting, which is the core's own tree.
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
