"""Things that every model estimates: coefficients, linear and smooth functions of them, and means."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .._models.family import Family
from .._sources.source import Batch, Detail, Source
from .wald_region import WaldRegions

#: The most numbers in a working array.
CELLS = 2**21
#: A variance this far below the sum of its terms has lost too many digits, and is redone model by model.
CANCELLATION = 1e-7
#: A mean fitted on the edge of its range is within so many standard errors of it, on either side.
_ON_EDGE = 1e-6


class Values(NamedTuple):
    """Some models' figures, with a column for each entry of a quantity."""

    #: (models,), not normalised.
    log_weight: Floats
    #: (models,)
    df_resid: Floats
    value: Floats
    se: Floats


class Quantity(ABC):
    """A vector with a value in each model. Interval methods need nothing beyond this class."""

    source: Source
    size: int
    #: Whether each entry is averaged over only the models that contain it.
    scaled = False
    #: In the parameters.
    is_linear = True
    #: Whether an entry may be constant in some models, as a coefficient is in those that omit it.
    can_be_constant = True

    @abstractmethod
    def values(self, models: Batch) -> Floats:
        """(models, entries). Infinite where a model has no finite estimate."""

    @abstractmethod
    def gradient(self, model: Batch) -> Floats:
        """(entries, working parameters), at one model's fit."""

    @abstractmethod
    def errors(self, models: Batch) -> Floats:
        """(models, entries): standard errors within each model."""

    @cached_property
    def intervals(self) -> dict[Any, Any]:
        """Those worked out so far, by method and level."""
        return {}

    @property
    def inestimable(self) -> Bools:
        """The entries that depend on a term which no candidate could estimate."""
        return np.zeros(self.size, bool)

    def wald_regions(self, models: Batch) -> WaldRegions:
        """Only for a quantity that is not linear."""
        raise NotImplementedError

    def at_average(self) -> Floats:
        """The quantity at the averaged parameters, which for a linear one is its average."""
        return self.estimate

    def needs_factors(self, errors: bool) -> bool:
        return errors or any(self.source.divergence)

    def stream(self, *, errors: bool = True) -> Iterator[Values]:
        """Every model that matters, in bounded pieces. Without `errors`, `se` is zero."""
        batches = self.source.batches(factors=self.needs_factors(errors), entries=self.size)
        return self.in_models(batches, errors=errors)

    def in_models(self, batches: Iterable[Batch], *, errors: bool = True) -> Iterator[Values]:
        for batch in batches:
            flat_directions = batch.factors.shape[1] * int(batch.unbounded.any())
            step = max(CELLS // (max(self.size, 1) * (1 + flat_directions)), 1)
            for start in range(0, len(batch.loglik), step):
                models = batch.take(slice(start, start + step)) if step < len(batch.loglik) else batch
                value = self.values(models)
                se = self.errors(models) if errors else np.broadcast_to(0.0, value.shape)
                yield Values(models.log_weight, models.df_resid, value, se)

    @cached_property
    def full_estimate(self) -> Floats:
        log_total, mean = -np.inf, np.zeros(self.size)
        for values in self.stream(errors=False):
            scale = max(log_total, values.log_weight.max())
            # No weight is rounded to zero, which would turn an infinite value into NaN.
            weights = np.exp(np.maximum(np.append(values.log_weight, log_total) - scale, -700))
            log_total, weights = scale + np.log(weights.sum()), weights / weights.sum()
            with np.errstate(invalid="ignore"):
                mean = weights[:-1] @ values.value + weights[-1] * mean
        return mean

    @property
    def estimate(self) -> Floats:
        return np.where(self.inestimable, np.nan, self.full_estimate)

    @cached_property
    def se(self) -> Floats:
        """The revised unconditional standard error."""
        return np.sqrt(self.mean_error(root=False))

    def weights(self, values: Values) -> Floats:
        """Normalised, by model; for a scaled quantity, by model and entry."""
        return np.exp(values.log_weight - self.source.moments.log_total)

    def mean_error(self, *, root: bool) -> Floats:
        """The weighted mean of each model's squared error about the average, or of its `root`."""
        total, estimate = np.zeros(self.size), self.estimate
        with np.errstate(invalid="ignore"):
            for values in self.stream():
                weights, terms = self.weights(values), values.value - estimate
                terms *= terms
                terms += np.square(values.se)
                if root:
                    np.sqrt(terms, out=terms)
                total += weights @ terms if weights.ndim == 1 else np.einsum("mj,mj->j", weights, terms)
        return np.where(np.isfinite(estimate), total, np.abs(estimate))


class Combination(Quantity):
    """A quantity that is linear in the parameters, which some sources can give without whole fits."""

    @abstractmethod
    def working_form(self) -> tuple[Floats, Floats]:
        """The rows that multiply the working parameters, and the offsets."""

    def stream(self, *, errors: bool = True) -> Iterator[Values]:
        detail = Detail.ERRORS if errors else Detail.VALUES
        if not self.source.can_combine(self.size, detail):
            yield from super().stream(errors=errors)
            return
        for log_weight, df_resid, value, se, *_ in self.source.combined(*self.working_form(), detail):
            yield Values(log_weight, df_resid, value, se if errors else np.broadcast_to(0.0, value.shape))


class Linear(Combination):
    """`rows @ parameters + offset`."""

    def __init__(self, source: Source, rows: Floats, offset: Floats | None = None) -> None:
        self.source, self.size = source, len(rows)
        self._rows = source.layout.to_working(rows)
        self._offset = rows @ source.layout.origin + (0.0 if offset is None else offset)
        self.can_be_constant = not rows[:, source.candidates.term_of < 0].any(axis=1).all()

    def working_form(self) -> tuple[Floats, Floats]:
        return self._rows, self._offset

    def values(self, models: Batch) -> Floats:
        values = models.params @ self._rows.T
        values += self._offset
        if models.unbounded.any():
            unbounded = self._unbounded(models)
            values = np.where(unbounded, self.source.limits(models, self._rows, unbounded), values)
        return values

    def gradient(self, model: Batch) -> Floats:
        return self._rows

    def _loadings(self, factors: Floats, rows: Floats) -> Floats:
        return (factors.reshape(-1, factors.shape[2]) @ rows.T).reshape(*factors.shape[:2], self.size)

    def _unbounded(self, models: Batch) -> Any:
        """Where an entry moves along a direction in which a model's likelihood is flat."""
        flat = models.factors * models.unbounded[:, :, None]
        moves = np.abs(self._loadings(flat, self._rows))
        return (moves > 1e-6 * self._loadings(np.abs(flat), np.abs(self._rows))).any(axis=1)

    def errors(self, models: Batch) -> Floats:
        errors = _core.combination_errors(models.factors, self._rows, self.source.threads)
        return np.where(self._unbounded(models), np.inf, errors) if models.unbounded.any() else errors

    @cached_property
    def full_estimate(self) -> Floats:
        if any(self.source.divergence):
            return super().full_estimate
        return self._rows @ self.source.moments.mean() + self._offset

    @cached_property
    def se(self) -> Floats:
        se = super().se if any(self.source.divergence) else self.se_if_finite()
        return np.where(self.inestimable, np.nan, se)

    def se_if_finite(self) -> Floats:
        """From the accumulated covariance, whatever the number of models, unless that cancels."""
        covariance = self.source.moments.covariance()
        variances = np.einsum("jk,jk->j", self._rows @ covariance, self._rows)
        sizes = np.abs(self._rows) @ np.sqrt(np.abs(covariance.diagonal()))
        if (variances < CANCELLATION * sizes * sizes).any():
            variances = self.mean_error(root=False)
        return np.sqrt(variances)


class Contrast(Linear):
    """A combination of the parameters themselves. Unlike a prediction, it needs each of them estimated."""

    def __init__(self, source: Source, rows: Floats) -> None:
        super().__init__(source, rows)
        self._inestimable = np.asarray(rows[:, source.inestimable].any(axis=1))

    @property
    def inestimable(self) -> Bools:
        return self._inestimable


class Coefficients(Combination):
    def __init__(self, source: Source, *, scaled: bool = False) -> None:
        self.source, self.scaled, self.size = source, scaled, len(source.candidates.terms.parameters)

    @property
    def inestimable(self) -> Bools:
        return self.source.inestimable

    def needs_factors(self, errors: bool) -> bool:
        return any(self.source.divergence)

    def working_form(self) -> tuple[Floats, Floats]:
        return coefficient_rows(self.source, range(self.size))

    def values(self, models: Batch) -> Floats:
        return user_params(self.source, models)

    def gradient(self, model: Batch) -> Floats:
        return self.source.layout.to_working(np.eye(self.size))

    def errors(self, models: Batch) -> Floats:
        return models.se

    def weights(self, values: Values) -> Floats:
        if not self.scaled:
            return super().weights(values)
        log_masses = self.source.moments.log_total + self.source.moments.log_importance()
        return np.exp(np.where(values.se != 0, values.log_weight[:, None] - log_masses, -np.inf))

    @cached_property
    def full_estimate(self) -> Floats:
        return self.source.full_average()

    @cached_property
    def estimate(self) -> Floats:
        return self.source.scaled_average() if self.scaled else self.full_estimate

    @cached_property
    def se(self) -> Floats:
        source = self.source
        variances = source.moments.scaled()[1] if self.scaled else source.moments.covariance().diagonal()
        se = np.sqrt(np.abs(variances)) * source.layout.unit
        if (ones := source.layout.intercept) is not None and not source.divergence[ones]:
            se[ones] = Linear(source, np.eye(1, self.size, ones)).se_if_finite()[0]
        return np.abs(source.with_limits(se))


def coefficient_rows(source: Source, columns: Iterable[int]) -> tuple[Floats, Floats]:
    """These of the user's parameters, as rows that multiply the working ones, and offsets."""
    layout, places = source.layout, np.fromiter(columns, int)
    return layout.to_working(1.0 * (places[:, None] == np.arange(len(layout.unit)))), layout.origin[places]


def user_params(source: Source, models: Batch) -> Floats:
    params = source.layout.to_user(models.params)
    if models.unbounded.any():
        unbounded, rows = np.isinf(models.se), source.layout.to_working(np.eye(params.shape[1]))
        params = np.where(unbounded, source.limits(models, rows, unbounded), params)
    return params


class Mean(Quantity):
    """Predictions on the response scale. Their intervals are those of `linear`, through the link."""

    def __init__(self, linear: Linear, family: Family) -> None:
        self.source, self.size, self.linear, self.family = linear.source, linear.size, linear, family

    @cached_property
    def outside_range(self) -> Bools:
        """The predictions that are extrapolated out of the family's range."""
        if not self.family.can_leave_range:
            return np.zeros(self.size, bool)
        low, high = self.family.mean_range
        beyond = (self.estimate < low) | (self.estimate > high)
        if not beyond.any():
            return beyond
        margin = _ON_EDGE * np.where(np.isfinite(self.se), self.se, 0.0)
        return (self.estimate < low - margin) | (self.estimate > high + margin)

    def values(self, models: Batch) -> Floats:
        values = self.linear.values(models)
        _core.invert_link(self.family.link, values, False)
        return values

    def gradient(self, model: Batch) -> Floats:
        return self.family.mean(self.linear.values(model), derivative=True).T * self.linear.gradient(model)

    def errors(self, models: Batch) -> Floats:
        slopes, errors = (
            self.family.mean(self.linear.values(models), derivative=True),
            self.linear.errors(models),
        )
        # A mean at its limit does not vary.
        return np.abs(slopes) * np.where(np.isinf(errors), 0.0, errors)
