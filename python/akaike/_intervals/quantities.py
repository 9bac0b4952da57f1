"""Things that every model estimates: coefficients, linear and smooth functions of them, and means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Floats, find_parameter, floats
from .._errors import AkaikeError
from .._families import Family
from .._sources.source import Batch, Source

#: The most numbers in a working array.
CELLS = 2**21
#: A variance this far below the sum of its terms has lost too many digits, and is redone model by model.
_CANCELLATION = 1e-7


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

    @abstractmethod
    def values(self, models: Batch) -> Floats:
        """(models, entries). Infinite where a model has no finite estimate."""

    @abstractmethod
    def gradient(self, model: Batch) -> Floats:
        """(entries, working parameters), at one model's fit."""

    @abstractmethod
    def errors(self, models: Batch) -> Floats:
        """(models, entries): standard errors within each model."""

    def needs_factors(self, errors: bool) -> bool:
        return errors or any(self.source.divergence)

    def stream(self, *, errors: bool = True) -> Iterator[Values]:
        """Every model that matters, in bounded pieces. Without `errors`, `se` is zero."""
        for batch in self.source.batches(factors=self.needs_factors(errors)):
            step = max(CELLS // (max(self.size, 1) * (1 + batch.factors.shape[1])), 1)
            for start in range(0, len(batch.loglik), step):
                models = batch.take(slice(start, start + step))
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
        return self.full_estimate

    @cached_property
    def se(self) -> Floats:
        """The revised unconditional standard error."""
        return np.sqrt(self.mean_of(lambda square: square))

    def weights(self, values: Values) -> Floats:
        """Normalised, by model; for a scaled quantity, by model and entry."""
        return np.exp(values.log_weight - self.source.moments.log_total)

    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats:
        """The weighted mean of a function of each model's squared error about the average."""
        total = np.zeros(self.size)
        with np.errstate(invalid="ignore"):
            for values in self.stream():
                weights, gap = self.weights(values), values.value - self.estimate
                terms = function(gap * gap + values.se * values.se)
                total += weights @ terms if weights.ndim == 1 else np.einsum("mj,mj->j", weights, terms)
        return np.where(np.isfinite(self.estimate), total, np.abs(self.estimate))


class Linear(Quantity):
    """`rows @ parameters + offset`."""

    def __init__(self, source: Source, rows: Floats, offset: Floats | None = None) -> None:
        self.source, self.size = source, len(rows)
        self._rows = source.coordinates.to_working(rows)
        self._offset = rows @ source.coordinates.shift + (0.0 if offset is None else offset)

    def values(self, models: Batch) -> Floats:
        values = models.params @ self._rows.T
        values += self._offset
        if models.unbounded.any():
            values = np.where(self._unbounded(models), np.copysign(np.inf, values), values)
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
        loadings = self._loadings(models.factors, self._rows)
        errors = np.sqrt(np.einsum("mkj,mkj->mj", loadings, loadings))
        return np.where(self._unbounded(models), np.inf, errors) if models.unbounded.any() else errors

    @cached_property
    def full_estimate(self) -> Floats:
        if any(self.source.divergence):
            return super().full_estimate
        return self._rows @ self.source.moments.mean() + self._offset

    @cached_property
    def se(self) -> Floats:
        return super().se if any(self.source.divergence) else self.se_if_finite()

    def se_if_finite(self) -> Floats:
        """From the accumulated covariance, whatever the number of models, unless that cancels."""
        covariance = self.source.moments.covariance()
        variances = np.einsum("jk,jk->j", self._rows @ covariance, self._rows)
        sizes = np.abs(self._rows) @ np.sqrt(np.abs(covariance.diagonal()))
        if (variances < _CANCELLATION * sizes * sizes).any():
            variances = self.mean_of(lambda square: square)
        return np.sqrt(variances)


class Coefficients(Quantity):
    def __init__(self, source: Source, *, scaled: bool = False) -> None:
        self.source, self.scaled, self.size = source, scaled, len(source.candidates.terms.parameters)

    def needs_factors(self, errors: bool) -> bool:
        return False

    def values(self, models: Batch) -> Floats:
        return user_params(self.source, models)

    def gradient(self, model: Batch) -> Floats:
        return self.source.coordinates.to_working(np.eye(self.size))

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
        se = np.sqrt(np.abs(variances)) * source.coordinates.scale
        if source.coordinates.center.any() and not source.divergence[0]:
            se[0] = Linear(source, np.eye(1, self.size)).se_if_finite()[0]
        return np.abs(source.with_limits(se))


def user_params(source: Source, models: Batch) -> Floats:
    params = source.coordinates.to_user(models.params)
    return (
        np.where(np.isinf(models.se), np.copysign(np.inf, params), params)
        if any(source.divergence)
        else params
    )


class Parameters(Mapping[str, Floats]):
    """What a focus function gets: each parameter over a batch of models."""

    def __init__(self, names: tuple[str, ...], params: Floats) -> None:
        self._names, self._params = names, params
        self.read: set[int] = set()

    def __getitem__(self, name: str) -> Floats:
        column = find_parameter(name, self._names, "the focus", _UnknownParameter)
        self.read.add(column)
        return self._params[:, column].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _UnknownParameter(AkaikeError, KeyError):
    __str__ = AkaikeError.__str__


class Smooth(Quantity):
    """A user's function of the parameters, with errors by the delta method."""

    size = 1

    def __init__(self, source: Source, function: Callable[[Mapping[str, Floats]], Any]) -> None:
        self.source, self._function = source, function

    def needs_factors(self, errors: bool) -> bool:
        return errors

    def _call(self, params: Floats, models: Batch) -> tuple[Floats, set[int]]:
        parameters = Parameters(self.source.candidates.terms.parameters, params)
        with np.errstate(all="ignore"):
            values = floats(self._function(parameters), "the focus")
        if values.shape != (len(params),) and (values.ndim or parameters.read):
            raise AkaikeError(
                f"the focus must work elementwise, but gave shape {values.shape} for {len(params)} models"
            )
        values = np.broadcast_to(values, len(params))
        if not (finite := np.isfinite(values)).all():
            model = self.source.candidates.label(models.included[finite.argmin()])
            raise AkaikeError(
                f"the focus is not finite at or next to the fit of the model {model!r}, where omitted "
                "parameters are at their null values: put the terms that it needs in `keep`"
            )
        return values, parameters.read

    def values(self, models: Batch) -> Floats:
        return self._call(user_params(self.source, models), models)[0][:, None]

    def gradient(self, model: Batch) -> Floats:
        """By central differences; a row for each model, if there are several."""
        params = user_params(self.source, model)
        gradient = np.zeros_like(params)
        for column in self._call(params, model)[1]:
            centre, se = params[:, column].copy(), model.se[:, column]
            free = (se > 0) & np.isfinite(se)
            # Between the scales of the estimate and of its error, since either may be the function's.
            step = np.where(free, 1e-5 * np.sqrt(se * np.maximum(np.abs(centre), 1e-3 * se)), 0.0)
            sides = []
            for side in (step, -step):
                params[:, column] = centre + side
                sides.append(self._call(params, model)[0])
            params[:, column] = centre
            gradient[free, column] = (sides[0] - sides[1])[free] / (2 * step[free])
            gradient[np.isnan(se), column] = np.nan
        return self.source.coordinates.to_working(gradient)

    def errors(self, models: Batch) -> Floats:
        loadings = np.einsum("mkp,mp->mk", models.factors, self.gradient(models))
        return np.linalg.norm(loadings, axis=1)[:, None]


class Mean(Quantity):
    """Predictions on the response scale. Their intervals are those of `linear`, through the link."""

    def __init__(self, linear: Linear, family: Family) -> None:
        self.source, self.size, self.linear, self.family = linear.source, linear.size, linear, family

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
