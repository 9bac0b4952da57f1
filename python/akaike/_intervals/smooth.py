"""A user's function g of the parameters. By the delta method its variance is grad(g)' V grad(g)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Bools, Floats, find_parameter, floats
from .._errors import AkaikeError
from .._sources.records import Batch, Combined, Detail
from .._sources.source import Source
from .quantities import CANCELLATION, Quantity, Values, coefficient_rows, user_params
from .wald_region import WaldRegions

#: Stands for an infinite standard error, so that a Wald region reaches the ends of the function's range.
_VAST = 1e150
#: A value beyond this comes from `_VAST`, and so is infinite.
_INFINITE = 1e130
#: A central difference's relative step, near the cube root of the machine's precision.
_STEP = 1e-5
#: For the step, an estimate counts as at least this many standard errors from 0.
_LEAST_Z = 1e-3
#: Multiples of the average that test a function. If it is elementwise, the others do not change the first.
_NEARBY = (1.0, 1.02, 0.99)
#: The relative change that this test puts down to rounding.
_ROUNDING = 1e-9
_USE_NUMPY = "each parameter is an array, so use NumPy, as in np.exp for math.exp, and np.where for if"


class Parameters(Mapping[str, Floats]):
    """What a focus function gets: each parameter over a batch of models."""

    def __init__(self, names: tuple[str, ...], params: Floats, columns: Sequence[int]) -> None:
        """`params` has only these `columns`."""
        self._names, self._params, self._columns = names, params, columns
        self.read: set[int] = set()

    def __getitem__(self, name: str) -> Floats:
        column = find_parameter(name, self._names, "the focus", _UnknownParameter)
        if column not in self._columns:
            raise _NeedsFits(f"the focus reads {name!r} for only some values of the others: {_USE_NUMPY}")
        self.read.add(column)
        return self._params[:, self._columns.index(column)].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _UnknownParameter(AkaikeError, KeyError):
    __str__ = AkaikeError.__str__


class _NeedsFits(AkaikeError):
    """The parameters that the focus read at the average are not enough, so whole fits are needed."""


class Smooth(Quantity):
    """A user's function of the parameters, with errors by the delta method."""

    size = 1
    is_linear = False

    def __init__(self, source: Source, function: Callable[[Mapping[str, Floats]], Any]) -> None:
        self.source, self._function = source, function

    def _evaluate(self, params: Floats, columns: Sequence[int] | None = None) -> tuple[Floats, set[int]]:
        """The function's values, and the columns that it read. `params` has these `columns`, or else all."""
        names = self.source.candidates.terms.parameters
        parameters = Parameters(names, params, range(len(names)) if columns is None else columns)
        try:
            with np.errstate(all="ignore"):
                values = floats(self._function(parameters), "the focus")
        except AkaikeError:
            raise
        except (TypeError, ValueError) as error:
            raise AkaikeError(f"the focus failed ({type(error).__name__}: {error}): {_USE_NUMPY}") from error
        if values.shape != (len(params),) and (values.ndim or parameters.read):
            raise AkaikeError(
                f"the focus must work elementwise, but gave shape {values.shape} for {len(params)} models: "
                f"{_USE_NUMPY}"
            )
        return values if values.ndim else np.full(len(params), values), parameters.read

    def _call(self, params: Floats, models: Batch) -> tuple[Floats, set[int]]:
        """As `_evaluate`, at or next to these models' fits, where the function must be finite."""
        values, read = self._evaluate(params)
        if self.source.inestimable[list(read)].any():
            return np.full(len(params), np.nan), read
        if not (finite := np.isfinite(values)).all():
            candidates, first = self.source.candidates, finite.argmin()
            model, names = candidates.label(models.included[first]), candidates.terms.parameters
            if diverging := [names[j] for j in sorted(read) if not np.isfinite(params[first, j])]:
                raise AkaikeError(
                    f"the focus reads {', '.join(diverging)}, which separation leaves without a finite "
                    f"estimate in the model {model!r}. A difference of such parameters may still have a "
                    'limit: give it as a contrast, as in focus({"a": 1, "b": -1}), and transform its interval'
                )
            raise AkaikeError(
                f"the focus is not finite at or next to the fit of the model {model!r}, where omitted "
                "parameters are at their null values: put the terms that it needs in `keep`"
            )
        return values, read

    @cached_property
    def _at_average(self) -> tuple[Floats, list[int]]:
        """The function at the averaged parameters, and the columns that it read there."""
        # Twice, since a function that is not elementwise could pass for one on a single model.
        averages = np.tile(self.source.full_average(), (2, 1))
        values, read = self._evaluate(averages)
        beside_others = self._evaluate(averages[0] * np.array(_NEARBY)[:, None])[0]
        if np.isfinite(values[0]) and not np.isclose(beside_others[0], values[0], _ROUNDING, 0):
            raise AkaikeError(
                "the focus must work elementwise, but its value in one model depends on the other models: "
                "each parameter is an array over the models, so do not take its mean, sum or maximum"
            )
        return values[:1], sorted(read)

    def at_average(self) -> Floats:
        return self._at_average[0]

    @property
    def inestimable(self) -> Bools:
        if not self.source.inestimable.any():
            return super().inestimable
        return np.array([self.source.inestimable[self._at_average[1]].any()])

    def wald_regions(self, models: Batch) -> WaldRegions:
        """In the parameters that the function reads."""
        read, source = self._at_average[1], self.source
        unbounded = np.isinf(models.se[:, read])
        factors = source.layout.direction_to_user(models.factors * ~models.unbounded[:, :, None])
        axes = _VAST * np.eye(len(read)) * unbounded[:, None, :]
        root = np.linalg.qr(np.concatenate([axes, factors[:, :, read]], axis=1), mode="r")
        center = np.where(unbounded, 0.0, source.layout.to_user(models.params)[:, read])

        def function(params: Floats) -> Floats:
            values = self._evaluate(params, read)[0]
            return np.where(np.abs(values) > _INFINITE, np.copysign(np.inf, values), values)

        return WaldRegions(function, center, root * (models.se[:, None, read] != 0))

    def stream(self, *, errors: bool = True) -> Iterator[Values]:
        source, read = self.source, self._at_average[1]
        detail = Detail.CORRELATIONS if errors else Detail.VALUES
        if not source.can_combine(len(read), detail) or self.inestimable.any():
            yield from super().stream(errors=errors)
            return
        for models in source.combined(*coefficient_rows(source, read), detail):
            try:
                values = [self._from_read(models, errors)]
            except _NeedsFits:
                values = list(self.in_models(models.fits(), errors=errors))
            yield from values

    def _from_read(self, models: Combined, errors: bool) -> Values:
        """From the estimates of only the parameters that the function reads."""

        def function(params: Floats) -> Floats:
            values = self._evaluate(params, self._at_average[1])[0]
            if not np.isfinite(values).all():
                raise _NeedsFits
            return values

        value = function(models.value)
        variance = np.zeros(len(value))
        if errors:
            # The delta method, from each parameter's slope times its error, and their correlations.
            parts = [se * _slopes(function, models.value, j, se) for j, se in enumerate(models.se.T)]
            squares = sum(np.square(part) for part in parts)
            pairs = ((part, earlier) for j, part in enumerate(parts) for earlier in parts[:j])
            products = (a * b * r for (a, b), r in zip(pairs, models.correlations.T, strict=True))
            variance += squares + 2 * sum(products)
            if not (variance >= CANCELLATION * squares).all():
                raise _NeedsFits
        return Values(models.log_weight, models.df_resid, value[:, None], np.sqrt(variance)[:, None])

    def values(self, models: Batch) -> Floats:
        return self._call(user_params(self.source, models), models)[0][:, None]

    def gradient(self, model: Batch) -> Floats:
        """By central differences; a row for each model, if there are several."""
        params = user_params(self.source, model)
        gradient = np.zeros_like(params)
        for column in self._call(params, model)[1]:
            se = model.se[:, column]
            slopes = _slopes(lambda moved: self._call(moved, model)[0], params, column, se)
            gradient[:, column] = np.where(np.isnan(se), np.nan, slopes)
        return self.source.layout.to_working(gradient)

    def errors(self, models: Batch) -> Floats:
        loadings = np.einsum("mkp,mp->mk", models.factors, self.gradient(models))
        return np.linalg.norm(loadings, axis=1)[:, None]


def difference_steps(estimate: Floats, se: Floats) -> Floats:
    """A function may vary on the scale of the estimate or of its error, so take their geometric mean."""
    return _STEP * np.sqrt(se * np.maximum(np.abs(estimate), _LEAST_Z * se))


def _slopes(function: Callable[[Floats], Floats], params: Floats, column: int, se: Floats) -> Floats:
    """In one parameter, by central differences. Zero in the models where it has no finite error."""
    estimate, free = params[:, column].copy(), (se > 0) & (se < np.inf)
    with np.errstate(all="ignore"):
        step = np.where(free, difference_steps(estimate, se), 0.0)
        params[:, column] = estimate + step
        ahead = function(params)
        params[:, column] = estimate - step
        behind = function(params)
        params[:, column] = estimate
        return np.where(free, (ahead - behind) / (2 * step), 0.0)
