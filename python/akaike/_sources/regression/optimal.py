"""Mallows and jackknife averages of linear models."""

from typing import Any

import numpy as np

from ..._candidates import FEWER_MODELS
from ..._checks import Floats
from ..._errors import AkaikeError, warn
from ..held import HeldSource
from ..source import Batch
from .diagnostics import dependencies
from .problem import Problem
from .walked import RegressionSource

MAX_MODELS = 4096
#: Rows times models, for the jackknife.
MAX_RESIDUALS = 10**8


def source_for(problem: Problem) -> RegressionSource:
    return OptimalSource(problem) if problem.given_criterion.is_optimal else RegressionSource(problem)


class OptimalSource(HeldSource, RegressionSource):
    def __init__(self, problem: Problem) -> None:
        from .simplex import simplex_minimiser

        count, label = problem.candidates.count, problem.given_criterion.label
        if count > MAX_MODELS:
            raise AkaikeError(
                f"{label} weights take up to {MAX_MODELS:,} models, "
                f"not {problem.candidates.describe_count()}: nest the candidates, {FEWER_MODELS}"
            )
        if problem.given_criterion.name == "jackknife" and count * len(problem.sample.y) > MAX_RESIDUALS:
            raise AkaikeError(
                f"jackknife weights take up to {MAX_RESIDUALS:,} rows times models, "
                f'not {len(problem.sample.y):,} times {count:,}: use criterion="mallows", or {FEWER_MODELS}'
            )
        RegressionSource.__init__(self, problem)
        batches = list(RegressionSource.batches(self, factors=True))
        if not batches:
            RegressionSource.fit(self)
        models = Batch._make(map(np.concatenate, zip(*batches, strict=True)))
        if self.criterion.name == "mallows":
            residuals, linear, constant = self._mallows(models)
        else:
            residuals = self._left_out_residuals(models)
            defined = np.flatnonzero(np.isfinite(residuals).all(axis=0))
            if not len(defined):
                raise AkaikeError(
                    "every candidate has a row of leverage 1, which the jackknife cannot leave out"
                )
            models, residuals = models.take(defined), residuals[:, defined]
            linear, constant = np.zeros(len(defined)), 0.0
        score = np.einsum("im,im->m", residuals, residuals) + linear + constant
        with np.errstate(divide="ignore"):
            log_weight = np.log(simplex_minimiser(residuals, linear))
        self.held = models._replace(score=score, log_weight=log_weight).take(np.lexsort((score, -log_weight)))
        self.n_skipped = self.n_models - len(score)
        self._kept_batches.clear()

    def fit(self, executor: Any = None, progress: bool | None = False) -> None:
        """The weights are already known."""

    def warn(self) -> None:
        if self.n_skipped:
            warn(
                f"{self.n_skipped:,} of {self.n_models:,} candidates are rank-deficient, have no residual "
                "degrees of freedom or have a row of leverage 1, and were skipped. "
                + dependencies(self.problem)
            )

    def _mallows(self, models: Batch) -> tuple[Floats, Floats, float]:
        """A model's residuals are the largest model's plus a part in its span, which needs few rows."""
        if isinstance(largest := self.full_model, str):
            raise AkaikeError(
                f'Mallows weights need the variance from the largest model, which {largest}: use "jackknife"'
            )
        variance = self.residual_variances(largest)[0]
        gaps = np.linalg.solve(largest.factors[0].T, (largest.params - models.params).T)
        return np.sqrt(variance) * gaps, 2 * variance * (models.k - 1), variance * largest.df_resid[0]

    def _left_out_residuals(self, models: Batch) -> Floats:
        residuals = self.residuals(models)
        for column, leverage in zip(residuals.T, self.leverages(models), strict=True):
            column /= np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)
        frequencies = self.problem.sample.freq_weights
        return residuals if frequencies is None else residuals * np.sqrt(frequencies)[:, None]
