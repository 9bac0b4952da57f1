"""Things that every model estimates: coefficients, linear and smooth functions of them, and means."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .._models.family import Family
from .._sources.records import Batch, Detail
from .._sources.source import Source
from .wald_region import WaldRegions

#: The most numbers in a working array.
CELLS = 2**21
#: Values come in pieces of so many numbers, which stay in the cache.
_PIECE = 2**16
#: A piece has at least so many entries, if there are that many, however many models the batch has.
_LEAST_RUN = 512
#: Its exponential is still positive. A weight of zero would turn an infinite value into NaN.
_LEAST_LOG_WEIGHT = -700
#: A product with a flat direction that is this small beside its terms is rounding error.
_NO_MOVE = 1e-6
#: A variance this small beside the terms of its sum has lost too many digits, and is redone model by model.
CANCELLATION = 1e-7
#: Below this log importance, the weights of the models with a term need a scale of their own.
_LEAST_LOG_SHARE = -300.0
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
    #: The entries that the columns stand for.
    entries: slice = slice(None)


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
        """A cache of intervals, by method and level, and of the p-values."""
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

    def runs(self, length: int) -> Iterator[tuple[slice, "Quantity"]]:
        """Runs of about so many entries, each as a quantity of its own, if this one can be split."""
        yield slice(None), self

    def needs_factors(self, errors: bool) -> bool:
        """Whether batches must hold covariance factors, for the values and perhaps their `errors`."""
        return errors or any(self.source.divergence)

    def stream(self, *, errors: bool = True) -> Iterator[Values]:
        """Every model that matters, in bounded pieces. Without `errors`, `se` is zero."""
        batches = self.source.batches(factors=self.needs_factors(errors), entries=self.size)
        return self.in_models(batches, errors=errors)

    def in_models(self, batches: Iterable[Batch], *, errors: bool = True) -> Iterator[Values]:
        """As `stream`, but of these models."""
        for batch in batches:
            count = len(batch.loglik)
            flat_directions = batch.factors.shape[1] if batch.unbounded.any() else 0
            for entries, run in self.runs(max(_PIECE // count, _LEAST_RUN)):
                step = max(_PIECE // (max(run.size, 1) * (1 + flat_directions)), 1)
                for start in range(0, count, step):
                    models = batch.take(slice(start, start + step)) if step < count else batch
                    value = run.values(models)
                    se = run.errors(models) if errors else np.broadcast_to(0.0, value.shape)
                    yield Values(models.log_weight, models.df_resid, value, se, entries)

    @cached_property
    def full_estimate(self) -> Floats:
        """The average over all the models, whether or not the quantity is `scaled`."""
        log_totals, mean = np.full(self.size, -np.inf), np.zeros(self.size)
        for log_weight, _, value, _, entries in self.stream(errors=False):
            before = log_totals[entries].max(initial=-np.inf)
            scale = max(before, log_weight.max())
            weights = np.exp(np.maximum(np.append(log_weight, before) - scale, _LEAST_LOG_WEIGHT))
            total = weights.sum()
            log_totals[entries], weights = scale + np.log(total), weights / total
            with np.errstate(invalid="ignore"):
                mean[entries] = weights[:-1] @ value + weights[-1] * mean[entries]
        return mean

    @property
    def estimate(self) -> Floats:
        return np.where(self.inestimable, np.nan, self.full_estimate)

    @cached_property
    def se(self) -> Floats:
        """The revised unconditional standard error."""
        return np.sqrt(self.mean_error(root=False))

    def weighted_sum(self, values: Values, terms: Floats) -> Floats:
        """Of a term for each of these models and entries, with normalised weights."""
        return np.exp(values.log_weight - self.source.moments.log_total) @ terms

    def mean_error(self, *, root: bool) -> Floats:
        """The weighted mean of each model's squared error about the average, or of its square root."""
        total, estimate = np.zeros(self.size), self.estimate
        with np.errstate(invalid="ignore"):
            for values in self.stream():
                terms = values.value - estimate[values.entries]
                terms *= terms
                terms += np.square(values.se)
                if root:
                    np.sqrt(terms, out=terms)
                total[values.entries] += self.weighted_sum(values, terms)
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

    def runs(self, length: int) -> Iterator[tuple[slice, "Linear"]]:
        if self.size <= length:
            yield slice(None), self
            return
        for entries in (slice(start, start + length) for start in range(0, self.size, length)):
            run = copy.copy(self)
            run._rows, run._offset = self._rows[entries], self._offset[entries]
            run.size = len(run._rows)
            yield entries, run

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
        return (moves > _NO_MOVE * self._loadings(np.abs(flat), np.abs(self._rows))).any(axis=1)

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
    """All of the user's parameters."""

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

    def weighted_sum(self, values: Values, terms: Floats) -> Floats:
        if not self.scaled:
            return super().weighted_sum(values, terms)
        moments, contains = self.source.moments, values.se != 0
        log_shares = moments.log_importance()
        if log_shares.min(initial=0.0) > _LEAST_LOG_SHARE:
            return super().weighted_sum(values, terms * contains) / np.exp(log_shares)
        log_weights = values.log_weight[:, None] - (moments.log_total + log_shares)
        return np.asarray(np.einsum("mj,mj->j", np.exp(np.where(contains, log_weights, -np.inf)), terms))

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
    """(models, parameters), with separated estimates at their limits."""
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

    def runs(self, length: int) -> Iterator[tuple[slice, Quantity]]:
        return ((entries, Mean(run, self.family)) for entries, run in self.linear.runs(length))

    def values(self, models: Batch) -> Floats:
        values = self.linear.values(models)
        _core.invert_link(self.family.link, values, False)
        return values

    def gradient(self, model: Batch) -> Floats:
        return self.family.mean(self.linear.values(model), derivative=True).T * self.linear.gradient(model)

    def errors(self, models: Batch) -> Floats:
        slopes, errors = self.linear.values(models), self.linear.errors(models)
        _core.invert_link(self.family.link, slopes, True)
        if models.unbounded.any():
            # A mean at its limit does not vary.
            errors[np.isinf(errors)] = 0.0
        errors *= np.abs(slopes, out=slopes)
        return errors
