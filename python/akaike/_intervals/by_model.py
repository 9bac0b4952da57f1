"""Quantities that each outside fit works out in its own way, from parameters that need not match."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from .._checks import Floats
from .._errors import AkaikeError
from .._sources.outside.scale import Scale
from .._sources.records import Batch
from .._sources.stored import StoredSource
from .quantities import CELLS, Mean, Quantity


class OwnEstimate(Protocol):
    """One model's estimate of a vector."""

    def values(self) -> Floats: ...

    def errors(self) -> Floats:
        """By the delta method."""

    def gradient(self) -> Mapping[str, Floats]:
        """In each of the model's parameters."""


class ByModel(Quantity):
    """Each model's estimate is taken to be normal, as a linear predictor is."""

    def __init__(self, source: StoredSource, estimates: Sequence[OwnEstimate], size: int) -> None:
        """There is an estimate for each of the source's `fits`."""
        self.source, self.size, self._estimates = source, size, estimates
        self._kept: dict[tuple[str, int], Floats] = {}

    def needs_factors(self, errors: bool) -> bool:
        return False

    def places(self, models: Batch) -> list[int]:
        """Of these models, among the estimates."""
        places: list[int] = StoredSource.places(models).tolist()
        if max(places) >= len(self._estimates):
            raise AkaikeError('the largest model is no candidate, and does not predict: use method="mixture"')
        return places

    def _figures(self, kind: str, models: Batch) -> Floats:
        """The models' "values" or "errors". Intervals take several passes, so small ones are cached."""
        figures = np.empty((len(models.loglik), self.size))
        for row, place in enumerate(self.places(models)):
            if (own := self._kept.get((kind, place))) is None:
                own = getattr(self._estimates[place], kind)()
                if len(self._estimates) * self.size <= 2 * CELLS:
                    self._kept[kind, place] = own
            figures[row] = own
        return figures

    def values(self, models: Batch) -> Floats:
        return self._figures("values", models)

    def errors(self, models: Batch) -> Floats:
        errors = self._figures("errors", models)
        is_unknown = np.isnan(errors)
        if (
            self.source.has_covariances
            and is_unknown.any()
            and np.isfinite(self.values(models)[is_unknown]).any()
        ):
            raise AkaikeError(
                "a model gives no standard error: its covariance is invalid, or its prediction is not finite "
                "next to its fit. Refit it, or leave it out. If it is separated, rounding has swamped its "
                "covariance: leave out the rows or the term that separate it"
            )
        return errors

    def gradient(self, model: Batch) -> Floats:
        own = self._estimates[self.places(model)[0]].gradient()
        names = self.source.candidates.terms.parameters
        if own.keys() != set(names):
            raise AkaikeError(
                "this interval needs a largest model that names every parameter: use the default"
            )
        return np.column_stack([own[name] for name in names])


class LinkedMean(Mean):
    """The means of models that share a link."""

    def __init__(self, linear: ByModel, scale: Scale) -> None:
        super().__init__(linear, scale)  # type: ignore[arg-type]

    def needs_factors(self, errors: bool) -> bool:
        return False

    def runs(self, length: int) -> Iterator[tuple[slice, Quantity]]:
        yield slice(None), self

    def values(self, models: Batch) -> Floats:
        return self.family.mean(self.linear.values(models))

    def errors(self, models: Batch) -> Floats:
        slopes = self.family.mean(self.linear.values(models), derivative=True)
        return mean_errors(self.linear.errors(models), slopes)


def mean_errors(errors: Floats, slopes: Floats) -> Floats:
    """From those on the link's scale. A mean at its limit does not vary."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(errors), 0.0, errors * np.abs(slopes))
