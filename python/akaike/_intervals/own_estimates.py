"""One outside model's estimates, with their limits over its Wald regions: of a mean, a curve or a focus."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Floats, Integers, floats
from .._errors import AkaikeError
from .._sources.outside.fit import Fit, pickles
from .._sources.outside.lined_up import covariance_factors
from .._sources.outside.linked import LinkedRows
from .._sources.outside.scale import Scale
from .by_model import mean_errors
from .smooth import Smooth, difference_steps

#: The step of a second difference, in standard errors. It can be wide, as the Hessian only sets a direction.
_WIDE_STEP = 1e-2
#: The fixed-point iterations that turn that direction from the gradient's towards the extreme.
_TURNS = 6
#: A turn of less than this angle moves a limit by under a millionth of its distance.
_NO_TURN = 1e-3
#: Two ways of calling a function agree if they differ by this little, relatively.
_ROUNDING = 1e-12


class OwnMean:
    """The limits of a mean are those of its linear predictor, through the link."""

    def __init__(self, linear: LinkedRows, scale: Scale) -> None:
        self._linear, self._scale = linear, scale

    @cached_property
    def _center(self) -> Floats:
        return self._linear.values()

    @cached_property
    def _se(self) -> Floats:
        return self._linear.errors()

    @cached_property
    def _slopes(self) -> Floats:
        return self._scale.mean(self._center, derivative=True)

    def values(self) -> Floats:
        return self._scale.mean(self._center)

    def errors(self) -> Floats:
        return mean_errors(self._se, self._slopes)

    def gradient(self) -> Mapping[str, Floats]:
        return {name: self._slopes * column for name, column in self._linear.gradient().items()}

    def ranges(self, radii: Floats, entries: Integers) -> Floats:
        center, se = self._center[entries], self._se[entries]
        with np.errstate(invalid="ignore"):
            center, margin = np.where(np.isinf(se), 0.0, center), radii * se
            ends = self._scale.clipped_mean(np.array([center - margin, center + margin]))
        return np.array([np.minimum(*ends), np.maximum(*ends)])


class OwnFocus:
    """A focus of a source that holds one model."""

    def __init__(self, focus: Smooth) -> None:
        model = focus.source.best_fit()
        self._values, self._errors = focus.values(model)[0], focus.errors(model)[0]
        self._focus: Smooth | None = focus

    def values(self) -> Floats:
        return self._values

    def errors(self) -> Floats:
        return self._errors

    def gradient(self) -> Mapping[str, Floats]:
        raise NotImplementedError("a comparison has no largest model")

    def ranges(self, radii: Floats, entries: Integers) -> Floats:
        if self._focus is None:
            raise AkaikeError(
                "the focus was left out of a pickle, as lambdas and local functions are: define it at the "
                "top level of a module, or work out the intervals before pickling"
            )
        regions = self._focus.wald_regions(self._focus.source.best_fit())
        return regions.ranges(radii.T).swapaxes(1, 2)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({} if pickles(self._focus) else {"_focus": None})


class OwnCurve:
    """A user's `predict`, which gives all the rows at one value of the parameters.

    A limit is the function's own value at a point on the edge of the Wald region, and so never leaves its
    range. The point is where the function's gradient and Hessian put the extreme. That is exact for a
    monotone function of one contrast, and otherwise wrong only by the square of the error in its direction.
    """

    def __init__(self, name: str, fit: Fit, new: Any, c_hat: float) -> None:
        self._name, self._fit, self._new, self._c_hat = name, fit, new, c_hat
        self._center = np.array(list((fit.params or {}).values()))
        try:
            values = self._call(self._center)
        except AkaikeError:
            raise
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise AkaikeError(f"its predict(params, new) raised {type(error).__name__}: {error}") from error
        if values is None:
            raise AkaikeError("its predict(params, new) returned None: return the predictions")
        #: As the function gave it, and the names of any columns.
        self.shape, self.columns = np.shape(values), getattr(values, "columns", None)
        self._values = floats(values, "the result of its predict").ravel().copy()

    def repeat(self, count: int) -> None:
        """For a function that gives one value for all the rows."""
        self._values = self._values.repeat(count)

    def _call(self, params: Floats) -> Any:
        assert self._fit.predict and self._fit.params is not None
        with np.errstate(all="ignore"):
            return self._fit.predict(dict(zip(self._fit.params, params.copy(), strict=True)), self._new)

    def _at(self, params: Floats) -> Floats:
        """NaN where the function is undefined."""
        try:
            values = self._call(params)
        except AkaikeError as error:
            raise AkaikeError(f"model {self._name!r} cannot predict: {error}") from None
        except (ValueError, ArithmeticError):
            values = np.nan
        # A negative float to a fractional power is complex.
        values = np.where(np.iscomplex(values), np.nan, np.real(values))
        return np.broadcast_to(floats(values, "the result of predict").ravel(), self._values.shape)

    def values(self) -> Floats:
        return self._values

    @cached_property
    def _root(self) -> Floats:
        """(directions, parameters): a square root of the covariance. NaN if that is unknown."""
        count, cov = len(self._center), self._fit.cov
        if cov is None or np.isnan(cov).any():
            return np.full((count, count), np.nan)
        return np.asarray(np.sqrt(self._c_hat) * covariance_factors(cov[None])[0])

    @cached_property
    def _jacobian(self) -> Floats:
        """(parameters, entries). One-sided at the edge of the function's domain."""
        steps = difference_steps(self._center, np.linalg.norm(self._root, axis=0))
        jacobian = np.zeros((len(steps), len(self._values)))
        for j, move in enumerate(np.diag(steps)):
            if steps[j]:
                with np.errstate(invalid="ignore"):
                    sides = np.array([self._at(self._center + move), -self._at(self._center - move)])
                    one_sided = np.fmax(sides[0] - self._values, sides[1] + self._values)
                    change = sides.mean(axis=0)
                jacobian[j] = np.where(np.isnan(change), one_sided, change) / steps[j]
        return jacobian

    def errors(self) -> Floats:
        errors = np.linalg.norm(self._root @ self._jacobian, axis=0)
        return np.where(np.isfinite(self._values), errors, np.nan)

    def gradient(self) -> Mapping[str, Floats]:
        return dict(zip(self._fit.params or {}, self._jacobian, strict=True))

    @cached_property
    def _quadratic(self) -> tuple[Floats, Floats]:
        """In standard units: each entry's unit gradient, and its Hessian over the gradient's length.

        The curvature along the gradient is left out, as a monotone transformation changes only that.
        """
        moves, count = _WIDE_STEP * self._root, len(self._root)

        def curvature(move: Floats) -> Floats:
            sides = self._at(self._center + move) + self._at(self._center - move)
            return (sides - 2 * self._values) / _WIDE_STEP**2

        with np.errstate(all="ignore"):
            gradient = self._root @ self._jacobian
            length = np.linalg.norm(gradient, axis=0)
            hessian = np.empty((count, count, len(length)))
            for j in range(count):
                hessian[j, j] = curvature(moves[j])
                for k in range(j):
                    mixed = (curvature(moves[j] + moves[k]) - hessian[j, j] - hessian[k, k]) / 2
                    hessian[j, k] = hessian[k, j] = mixed
            unit = np.nan_to_num(gradient / length, posinf=0.0, neginf=0.0)
            hessian -= np.einsum("je,jke,ke->e", unit, hessian, unit) * unit[:, None] * unit
            return unit, np.nan_to_num(hessian / length, posinf=0.0, neginf=0.0)

    @cached_property
    def _is_elementwise(self) -> bool:
        """Whether the function takes an array of each parameter, a value for each row, as most formulas do.

        One call then does the work of one for each row.
        """
        count = len(self._values)
        if len(self.shape) > 1:
            return False
        # A different point for each row, with no random numbers.
        offsets = np.sin(np.outer(1 + np.arange(len(self._root)), 1 + np.arange(count)))
        points = self._center[:, None] + self._root.T @ offsets
        try:
            # Arrays of length 1 come first, as a matrix product then shows in the shape at little cost.
            if np.shape(self._call(self._center[:, None])) != (self.shape or (1,)):
                return False
            together = floats(self._call(points), "the result of predict")
        except Exception:  # It takes only single numbers, which is allowed.
            return False
        checked = np.unique(np.linspace(0, count - 1, 5).astype(int))
        apart = [self._at(points[:, entry])[entry] for entry in checked]
        return together.shape == (count,) and np.allclose(
            together[checked], apart, _ROUNDING, atol=0, equal_nan=True
        )

    def _each(self, offsets: Floats, entries: Integers) -> Floats:
        """The function in each of these entries at its own point, (directions, entries) in standard units."""
        points = self._center[:, None] + self._root.T @ offsets
        if len(entries) > 1 and self._is_elementwise:
            everywhere = self._center[:, None].repeat(len(self._values), axis=1)
            everywhere[:, entries] = points
            return self._at(everywhere)[entries]
        return np.array([self._at(point)[entry] for point, entry in zip(points.T, entries, strict=True)])

    def ranges(self, radii: Floats, entries: Integers) -> Floats:
        unit, hessian = (each[..., entries] for each in self._quadratic)
        limits = np.empty((2 * len(radii), len(entries)))
        for row, radius in enumerate([*-radii, *radii]):
            direction = unit
            for _ in range(_TURNS):
                direction = unit + radius * np.einsum("jke,ke->je", hessian, direction)
                direction /= np.linalg.norm(direction, axis=0).clip(np.finfo(float).tiny)
            limits[row] = self._each(radius * unit, entries)
            if len(at := np.flatnonzero(np.linalg.norm(direction - unit, axis=0) > _NO_TURN)):
                sign, turned = np.sign(radius[at]), self._each((radius * direction)[:, at], entries[at])
                limits[row, at] = sign * np.fmax(sign * limits[row, at], sign * turned)
        return limits.reshape(2, *radii.shape)
