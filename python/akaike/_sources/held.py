"""A source whose models are all in memory."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import _core
from .._arrays import scores_under
from .._checks import Bools
from .._criteria import Criterion
from .source import Batch, Source


class HeldSource(Source):
    #: With factors, best first.
    held: Batch

    @cached_property
    def moments(self) -> _core.Moments:  # type: ignore[override]
        weighted = next(self.batches(factors=True))
        factors = np.where(weighted.unbounded[:, :, None], 0.0, weighted.factors)
        present = self.candidates.parameter_mask(weighted.included)
        return _core.Moments.of_models(weighted.log_weight, present, weighted.params, factors)

    def batches(self, *, factors: bool) -> Iterator[Batch]:
        yield self.held.take(slice(np.isfinite(self.held.log_weight).sum()))

    @cached_property
    def scored_terms(self) -> Bools:
        return np.asarray(self.held.included.any(axis=0))

    def mixture_batches(self, *, factors: bool, by_term: bool) -> Iterator[Batch]:
        held = self.held
        has_dispersion = self.criterion.c_hat is None and bool(np.isfinite(held.df_resid).any())
        scores = scores_under(self.mixture_criterion(has_dispersion), held.loglik, held.k, self.nobs)
        if np.isinf(scores).all():
            scores = scores_under(self.mixture_criterion(False), held.loglik, held.k, self.nobs)
        yield held._replace(log_weight=(scores.min() - scores) / 4).take(np.flatnonzero(np.isfinite(scores)))

    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        if criterion is None:
            return self.held.take(slice(count))
        scores = scores_under(criterion, self.held.loglik, self.held.k, self.nobs)
        return self.held.take(np.argsort(scores, kind="stable")[:count])

    def best_fit(self) -> Batch:
        return self.best(1)

    def lowest_score(self, best: Batch) -> float:
        return float(self.held.score.min())
