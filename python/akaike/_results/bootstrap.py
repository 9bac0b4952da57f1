"""Runs the bootstrap of an average, and holds its results."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._candidates import FEWER_MODELS
from .._checks import Bools, Floats, between, generator, whole
from .._deferred import pd
from .._errors import AkaikeError, warn
from .._intervals.limit_law import quantiles
from .._parallel import Progress, map_tasks, refuse_if_endless, split
from .._sources.source import Replicates, Source
from ..typing import Focus, NamedNumbers, Which
from . import targets
from .frames import frame, series
from .result import Result

#: The most numbers that a bootstrap holds: replicates times entries.
MAX_CELLS = 10**8
#: The share of failed replicates past which the rest no longer stand for the whole.
_MANY_FAILURES = 0.05


def percentile_limits(replicates: Floats, alpha: float) -> Floats:
    """Lower and upper limits, (2, entries), each over the replicates in which that entry is not NaN."""
    levels = [alpha / 2, 1 - alpha / 2]
    limits = quantiles(replicates.T.copy(), levels)
    for entry in np.flatnonzero(np.isnan(replicates).any(axis=0)):
        defined = replicates[~np.isnan(replicates[:, entry]), entry]
        limits[:, entry] = quantiles(defined, levels) if len(defined) else np.nan
    return limits


class BootstrapEstimate(Result):
    """An averaged estimate, with its spread over the replicates that did not fail."""

    _estimate: Floats
    _replicates: Floats
    _labels: Any
    #: Each replicate's position among all those drawn.
    _numbers: np.ndarray

    @classmethod
    def _of(cls, estimate: Floats, replicates: Floats, labels: Any, numbers: np.ndarray) -> Self:
        self = object.__new__(cls)
        self._estimate, self._replicates, self._labels, self._numbers = estimate, replicates, labels, numbers
        return self

    @property
    def params(self) -> pd.Series:
        """The estimates from the original data."""
        return series(self._estimate, self._labels)

    @property
    def replicates(self) -> pd.DataFrame:
        """A row for each replicate, by its number."""
        return frame(self._replicates, self._numbers, self._labels)

    @property
    def bse(self) -> pd.Series:
        """The standard deviations of the replicates."""
        return self.replicates.std()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals, as columns "lower" and "upper"."""
        limits = percentile_limits(self._replicates, between(alpha, "alpha", 0, 1))
        return frame(limits.T, self._labels, ("lower", "upper"), {"method": "bootstrap percentile"})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns "estimate", "se", "lower" and "upper"."""
        result = self.conf_int(alpha)
        result.insert(0, "se", self.bse.to_numpy())
        result.insert(0, "estimate", self._estimate)
        return result

    def __repr__(self) -> str:
        return (
            f"{len(self._numbers):,} bootstrap replicates, 95% percentile intervals\n{self.summary_frame()}"
        )


class Bootstrap(BootstrapEstimate):
    """The bootstrap of a full average. `Average.bootstrap` makes it."""

    _source: Source
    _resampling: Replicates
    _n_failed: int
    #: (replicates, 3, parameters): the full average, the scaled average and the importance.
    _figures: Floats
    #: The terms of each replicate's best model.
    _best: Bools

    @classmethod
    def _from_replicates(cls, source: Source, resampling: Replicates, figures: Floats, best: Bools) -> Self:
        numbers = np.flatnonzero(~np.isnan(figures[:, 0, 0]))
        kept = figures[numbers]
        kept[:, :, source.inestimable] = np.nan
        self = cls._of(source.full_average(), kept[:, 0], source.candidates.terms.parameters, numbers)
        self._source, self._resampling, self._n_failed = source, resampling, len(figures) - len(numbers)
        self._figures, self._best = kept, best[numbers]
        return self

    @property
    def n_failed(self) -> int:
        """The number of replicates that were dropped because they lost a level, separated or had no fit."""
        return self._n_failed

    @property
    def scaled(self) -> BootstrapEstimate:
        """The bootstrap of the scaled average."""
        return BootstrapEstimate._of(
            self._source.scaled_average(), self._figures[:, 1], self._labels, self._numbers
        )

    @property
    def importance(self) -> pd.Series:
        """Each term's mean importance."""
        terms = self._source.candidates.terms
        return series(self._figures[:, 2].mean(axis=0)[[start for start, _ in terms.spans]], terms.names)

    @property
    def selection_frequency(self) -> pd.Series:
        """The share of the replicates in which each model had the most weight, most often first."""
        candidates = self._source.candidates
        models, counts = np.unique(self._best, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return series(
            counts[order] / len(self._best), list(map(candidates.name, candidates.term_names(models[order])))
        )

    def focus(self, function: Focus | NamedNumbers) -> BootstrapEstimate:
        """The bootstrap of `Average.focus`. A function, unlike a contrast, fits the same replicates again."""
        return self._estimate_of(targets.focus(self._source, function))

    def get_prediction(
        self, new: Any = None, *, which: Which = "mean", offset: str | ArrayLike | None = None
    ) -> BootstrapEstimate:
        """The bootstrap of `Average.predict`. A GLM's means fit the same replicates again."""
        return self._estimate_of(targets.prediction(self._source, new, which, offset))

    def _estimate_of(self, target: targets.Target) -> BootstrapEstimate:
        _check_size(len(self._numbers), len(target.labels), "predict fewer rows at a time")
        quantity = targets.reported(target, self._source)
        estimate = quantity.estimate
        if target.linear is not None:
            # A parameter that was never estimated adds nothing to a prediction.
            replicates = estimate + np.nan_to_num(self._replicates - self._estimate) @ target.linear[0].T
        else:
            # No replicate is separated, so the values need none of a batch's other fields.
            blank = self._source.best_fit().take(slice(0))
            replicates = self._resampling.means(
                self._numbers,
                lambda params, included: quantity.values(blank._replace(params=params, included=included)),
                quantity.size,
                self._source.progress,
            )
        return BootstrapEstimate._of(estimate, replicates, target.labels, self._numbers)


def bootstrap(
    source: Source,
    n_resamples: Any,
    kind: Any,
    groups: Any,
    rng: Any,
    threads: Any,
    executor: Any,
    progress: bool | None,
) -> Bootstrap:
    count = whole(n_resamples, "n_resamples", 2)
    _check_size(count, 3 * len(source.candidates.terms.parameters), "lower n_resamples")
    resampling = source.resample(kind, generator(rng), groups, threads)
    cost = resampling.cost(count)
    refuse_if_endless(
        cost,
        lambda: f"{count:,} replicates of {source.n_models:,} models",
        f"lower n_resamples, {FEWER_MODELS}",
    )
    if executor is None:
        with Progress(count, "replicates", progress) as bar:
            figures, best = resampling.run((0, count), bar)
    else:
        spans = split(count, cost, resampling.data_bytes)
        parts = map_tasks(resampling.run, spans, executor=executor, progress=progress)
        figures, best = map(np.concatenate, zip(*parts, strict=True))

    result = Bootstrap._from_replicates(source, resampling, figures, best)
    if result.n_failed > _MANY_FAILURES * count:
        advice = (
            'kind="parametric" keeps the design whole' if kind.lower() == "pairs" else "simplify the models"
        )
        message = f"{result.n_failed:,} of {count:,} replicates lost a level, separated or failed: {advice}"
        if count - result.n_failed < 2:
            raise AkaikeError(message)
        warn(message)
    return result


def _check_size(replicates: int, entries: int, way_out: str) -> None:
    if replicates * entries > MAX_CELLS:
        raise AkaikeError(
            f"{replicates:,} replicates of {entries:,} numbers pass the limit of {MAX_CELLS:,}: {way_out}"
        )
