"""New data sets for a regression, drawn in the Rust core, and the fits to them."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import _core
from ..._checks import Bools, Floats, choice
from ..._design.design import Design
from ..._design.rows import read_option
from ..._errors import AkaikeError
from ..._parallel import Progress, Sendable
from ..failures import tolerated_log_odds
from ..source import Batch, Source
from .optimal import source_for
from .problem import Problem, Sample
from .walked import RegressionSource

#: Rows times columns, once frequency weights are written out as repeated rows.
_MAX_EXPANDED = 10**8


def regression_source(source: Source, action: str) -> RegressionSource:
    if not isinstance(source, RegressionSource):
        raise AkaikeError(
            f"{action} needs the data, which only fits by `average` or `average_arrays` have. Resample in "
            "a loop of your own: refit the models on each resample, and pass their scores and estimates to "
            "`akaike.combine` or `akaike.weights`"
        )
    return source


@dataclass(frozen=True)
class Resampling(Sendable):
    """Replicate i depends on the seed and i alone. Can be sent to other processes."""

    problem: Problem
    #: The candidates that are no models on the original data. A replicate with more has failed.
    n_impossible: int
    kind: str
    #: Means, residuals and dispersion.
    model: tuple[Floats | None, Floats | None, float]
    groups: np.ndarray | None
    seed: bytes

    @classmethod
    def build(
        cls,
        source: RegressionSource,
        kind: Any,
        groups: Any,
        rng: "np.random.Generator",
        truth: Floats | None = None,
    ) -> "Resampling":
        """Checks a user's options. `truth` replaces the largest model's coefficients."""
        kind = choice(kind, ("pairs", "parametric", "residual", "wild"), "kind")
        if groups is not None and kind not in ("pairs", "wild"):
            raise AkaikeError(
                f'a {kind} bootstrap treats rows as independent: with groups, use "pairs" or "wild"'
            )
        if any(source.divergence):
            raise AkaikeError(
                "the data are separated, and so would every resample be: merge or drop the terms at fault"
            )
        groups = None if groups is None else _group_codes(groups, source.design)
        problem, model, n_impossible = source.problem, (None, None, 0.0), _count_impossible(source)
        if kind == "pairs":
            return cls(problem, n_impossible, kind, model, groups, rng.bytes(32))
        means, residuals, dispersion = _generating_model(source, kind, truth)
        if (frequencies := problem.sample.freq_weights) is not None:
            if source.problem.data.nobs * problem.sample.x.shape[1] > _MAX_EXPANDED:
                raise AkaikeError(
                    'the frequency weights stand for too many rows to simulate: use kind="pairs"'
                )
            rows = np.repeat(np.arange(len(frequencies)), frequencies.astype(int))
            arrays = [
                None if array is None else array[rows] for array in (*problem.sample[3:-1], residuals, groups)
            ]
            *columns, residuals, groups = arrays
            problem, means = (
                replace(problem, sample=Sample._make([*problem.sample[:3], *columns, None])),
                means[rows],
            )
        if kind == "residual" and residuals is not None:
            residuals = residuals - residuals.mean()
        return cls(problem, n_impossible, kind, (means, residuals, dispersion), groups, rng.bytes(32))

    @cached_property
    def _resampler(self) -> _core.Resampler:
        groups = None if self.groups is None else self.groups.tolist()
        return _core.Resampler(self.problem.sample, self.kind, self.model, groups, self.seed)

    def cost(self, replicates: int) -> float:
        """The estimated nanoseconds on one core."""
        rows, columns = self.problem.sample.x.shape
        in_python = self.problem.criterion.is_optimal * (5e5 + 1e3 * self.problem.candidates.count)
        return replicates * (self.problem.search.cost + rows * columns * (2 + 0.2 * columns) + in_python)

    def source(self, replicate: int) -> RegressionSource | None:
        """One replicate, fitted; None if it has no fit."""
        if (drawn := self._resampler.draw(replicate)) is None:
            return None
        x, y, others = drawn
        try:
            source = source_for(
                replace(self.problem, sample=Sample._make([*self.problem.sample[:3], x, y, *others]))
            )
            source.fit()
        except AkaikeError:
            return None
        return source

    def run(self, span: tuple[int, int], bar: Progress | None = None) -> tuple[Floats, Bools]:
        """For each replicate: full and scaled averages and importances (NaN if it failed); its best model."""
        problem = self.problem
        if not problem.criterion.is_optimal:
            search = (
                problem.candidates.space,
                problem.criterion,
                problem.estimate_c_hat,
                float(self.n_impossible),
                tolerated_log_odds(problem.failures),
            )
            return self._resampler.bootstrap(search, span, self.cost(span[1] - span[0]), problem.threads, bar)
        figures = np.full((span[1] - span[0], 3, problem.sample.x.shape[1]), np.nan)
        best = np.zeros((len(figures), len(problem.candidates.optional)), bool)
        for row, replicate in enumerate(range(*span)):
            if (source := self.source(replicate)) and _count_impossible(source) <= self.n_impossible:
                figures[row] = (
                    source.full_average(),
                    source.scaled_average(),
                    np.exp(source.moments.log_importance()),
                )
                best[row] = source.best(1).included[0]
            if bar:
                bar(row + 1)
        return figures, best


def _count_impossible(source: RegressionSource) -> int:
    unconverged, _ = source.moments.skipped[-1]
    return source.n_skipped - int(unconverged)


def generating_fit(source: RegressionSource) -> Batch:
    if isinstance(source.full_model, str):
        raise AkaikeError(
            f'simulations come from the largest model, which {source.full_model}: bootstrap with kind="pairs"'
        )
    return source.full_model


def _generating_model(
    source: RegressionSource, kind: str, truth: Floats | None
) -> tuple[Floats, Floats | None, float]:
    sample, family, model = source.problem.sample, source.family, generating_fit(source)
    if kind != "parametric" and not family.is_linear:
        raise AkaikeError(
            f'a {kind} bootstrap is for Gaussian models with the identity link: use "pairs" or "parametric"'
        )
    linear = source.linear_predictors(model)[:, 0]
    if truth is not None:
        linear = linear + sample.x @ (truth - source.coordinates.to_user(model.params[0]))
    means = family.mean(linear)
    if (
        family.name != "gaussian"
        and not ((means >= 0) & (means <= (1 if family.name == "binomial" else 1e18))).all()
    ):
        raise AkaikeError(f"params give means outside the range of the {family.name} family")

    if kind != "parametric":
        # A row of leverage 1 has no residual to adjust.
        remaining = 1 - next(source.leverages(model))
        return (
            means,
            source.residuals(model)[:, 0] / np.sqrt(np.where(remaining > 1e-10, remaining, np.inf)),
            0.0,
        )
    if family.is_linear:
        return means, None, source.residual_variances(model)[0]
    if not family.has_dispersion and sample.var_weights is not None:
        raise AkaikeError(
            f'the {family.name} family cannot be simulated with var_weights: bootstrap with kind="pairs"'
        )
    if family.name in ("binomial", "poisson"):
        c_hat = source.criterion.c_hat or 1.0
        if (
            c_hat > 1
            and family.name == "binomial"
            and (sample.trials is None or sample.trials.max() <= c_hat)
        ):
            raise AkaikeError(
                f'so few trials cannot be overdispersed by c_hat={c_hat:.3g}: bootstrap with kind="pairs"'
            )
        return means, None, c_hat
    if (found := source.problem.search.dispersion()) is None:
        raise AkaikeError('the largest model gives no dispersion to simulate with: use kind="pairs"')
    return means, None, found.pearson if family.has_dispersion else found.alpha


def _group_codes(groups: Any, design: Design) -> np.ndarray:
    column = read_option(groups, "groups", copy.copy(design.order), design.table)
    codes = column.take(design.rows).as_labels().values
    if (codes < 0).any():
        row = int(codes.argmin() if design.rows is None else design.rows[codes.argmin()])
        raise AkaikeError(f"groups is missing in row {row}: fill it in, or drop that row and fit again")
    if codes.max() < 1:
        raise AkaikeError("groups must have at least two clusters")
    return codes
