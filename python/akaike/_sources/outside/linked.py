"""Predictions that are a known function of a few linear predictors, as statsmodels' are.

On its link's scale a prediction is g(eta_1, ..., eta_q), where eta_j = X_j b_j. By the delta method its
variance is J V J', where J has the blocks (dg / d eta_j) X_j. For a GLM, g is the identity.

Under separation an eta_j may be infinite at a row, or be a finite combination of infinite estimates. The cone
of separating directions tells which, and g is then taken at that limit.
"""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ..._checks import Bools, Floats
from ..._errors import AkaikeError
from ..aliases import aliased_rows
from .metadata import Metadata
from .new_rows import NewRows
from .scale import Scale
from .separation import Separation

#: The step of a central difference in g. It can be absolute, as linear predictors are on log-like scales.
_STEP = 1e-5
#: Stands for an infinite linear predictor inside g. Its exponential neither overflows nor underflows.
_FAR = 200.0
#: A variance that is this small beside the terms of its sum is swamped by rounding, and counts as unknown.
_CANCELLED = 1e-11


class Columns(Protocol):
    """A fit's way from data to a design matrix."""

    def encode(self, rows: NewRows) -> list[Floats]: ...

    def identities(self) -> Mapping[str, Hashable]:
        """For each column that is taken unchanged from the data, a hash of its fitted values."""

    def variables(self) -> Mapping[str, Any]:
        """The raw variables in the rows that were used, as pandas series."""


class Offset(Protocol):
    """A fit's way from data to its offset."""

    #: From `offset_identity`.
    identity: Hashable

    def encode(self, rows: NewRows) -> Floats: ...

    def variables(self, known: Mapping[str, Any]) -> Mapping[str, Any]:
        """Any raw variable that it needs beyond those `known`."""


def offset_identity(values: Any) -> Hashable:
    """A hash of an offset's values, which is the same in any order of the rows."""
    return hashlib.sha256(np.sort(values).tobytes()).digest()


class Index(NamedTuple):
    """A linear predictor, eta_j."""

    #: None for a single parameter, such as a threshold.
    columns: Columns | None
    #: Of its coefficients among the parameters.
    positions: slice
    #: Whether it is the mean's own, which takes the offset.
    is_main: bool = False
    #: (dependencies, columns): combinations of the coefficients that change no fitted value.
    aliases: Floats | None = None
    #: Subtracted from the columns, as a Cox model's means are.
    center: Floats | None = None


@dataclass(frozen=True, eq=False)
class Linked:
    """The `predict` of a `Fit` whose linear predictors are known."""

    indices: Sequence[Index]
    #: g, from (indices, rows) to (rows,) or (rows, categories). None for the main index itself.
    form: Callable[[Floats], Floats] | None
    scale: Scale
    #: The link of the main index, as a `Reading` names it.
    link: str
    #: What the predictions are, for messages. Only predictions of one kind can be averaged.
    kind: str
    categories: tuple[str, ...] | None
    offset: Offset | None
    #: The labels of the rows that were used, and a hash of the response in their order.
    labels: Any
    sequence: int
    #: All the parameters, dispersions included, and the positions of those that the `Fit` names.
    params: Floats
    positions: Mapping[str, int]
    #: By parameter: 0, or its limit under separation.
    divergence: Floats
    #: The covariance of all the parameters, if g needs a dispersion. Otherwise the `Fit`'s is enough.
    cov: Floats | None
    #: Whether the covariance is a sandwich or the like, which `c_hat` must not inflate.
    robust: bool
    #: Of the groups of parameters that have some infinite estimate.
    separations: Sequence[Separation] = ()
    #: Under separation, a covariance of all the parameters that holds for their finite combinations.
    limit_cov: Floats | None = None

    @classmethod
    def plain(
        cls,
        columns: Columns,
        params: Mapping[str, float],
        scale: Scale,
        meta: Metadata,
        labels: Any,
        *,
        offset: Offset | None = None,
        kind: str = "a mean",
    ) -> "Linked":
        """With one linear predictor, whose coefficients are all finite."""
        values, positions = np.array([*params.values()]), {name: at for at, name in enumerate(params)}
        return cls(
            indices=[Index(columns, slice(len(values)), is_main=True)],
            form=None,
            scale=scale,
            link=meta.link,
            kind=kind,
            categories=None,
            offset=offset,
            labels=labels,
            sequence=meta.data_hashes.sequence,
            params=values,
            positions=positions,
            divergence=np.zeros(len(values)),
            cov=None,
            robust=meta.robust,
        )

    def __call__(self, params: Mapping[str, float], new: Any) -> Floats:
        values = self.scale.mean(LinkedRows(self, params, None, NewRows(new)).values())
        return values.reshape(-1, len(self.categories)) if self.categories else values

    def variables(self) -> dict[str, Any]:
        designs = [index.columns for index in self.indices if index.columns]
        known = {name: values for design in designs for name, values in design.variables().items()}
        return known | dict(self.offset.variables(known) if self.offset else {})


class LinkedRows:
    """One model's predictions at some rows, on the link's scale: flat, with categories varying fastest.

    It holds only references to columns that the models share.
    """

    def __init__(
        self,
        model: Linked,
        params: Mapping[str, float],
        cov: Floats | None,
        rows: NewRows,
        *,
        c_hat: float = 1.0,
        is_linear: bool = False,
    ) -> None:
        """`cov` follows the order of `params`. With `is_linear`, the prediction is the main index."""
        if params.keys() != model.positions.keys():
            raise AkaikeError(f"its predictions need exactly the parameters {', '.join(model.positions)}")
        self._model, self._form = model, None if is_linear else model.form
        self._indices = [index for index in model.indices if self._form or index.is_main]
        if not self._indices:
            raise AkaikeError('it has a linear predictor for each category: predict with which="mean"')
        self._named = {name: model.positions[name] for name in params}
        self._params = model.params.copy()
        self._params[list(self._named.values())] = list(params.values())
        self._cov, self._c_hat = cov, 1.0 if model.robust else c_hat
        self.count = len(model.labels) if rows.new is None else rows.order.count
        self._columns = [index.columns.encode(rows) if index.columns else None for index in self._indices]
        self._offset = model.offset.encode(rows) if model.offset else 0.0
        self._limits = self._find_limits() if model.separations else None

    def values(self) -> Floats:
        return self._link_values(self._linear(self._matrices())).ravel()

    def errors(self) -> Floats:
        values, jacobian = self._jacobian()
        if (cov := self._model.cov) is None:
            cov, at = np.zeros((len(self._params),) * 2), list(self._named.values())
            cov[np.ix_(at, at)] = np.nan if self._cov is None else self._cov
        variances = _quadratic(jacobian, cov)
        uses_infinite = (jacobian[:, self._model.divergence != 0] != 0).any(axis=1)
        if (at := np.isfinite(values) & uses_infinite).any():
            variances[at] = self._limit_variances(jacobian[at])
        return np.where(np.isfinite(values), np.sqrt(self._c_hat * variances.clip(0)), np.abs(values))

    def _limit_variances(self, jacobian: Floats) -> Floats:
        """Of finite combinations of infinite estimates, which the `Fit`'s covariance leaves out."""
        if (cov := self._model.limit_cov) is None:
            return np.full(len(jacobian), np.nan)
        variances, sizes = _quadratic(jacobian, cov), _quadratic(np.abs(jacobian), np.abs(cov))
        return np.where(variances >= _CANCELLED * sizes, variances, np.nan)

    def gradient(self) -> dict[str, Floats]:
        jacobian = self._jacobian()[1]
        return {name: jacobian[:, position] for name, position in self._named.items()}

    def is_complete(self) -> Bools:
        """The rows with no missing value."""
        return ~np.isnan(np.hstack(self._matrices()).sum(axis=1) + self._offset)

    def _matrices(self) -> list[Floats]:
        """X_j for each index."""
        matrices = []
        for index, columns in zip(self._indices, self._columns, strict=True):
            if columns is None:
                matrix = np.ones((self.count, 1))
            else:
                matrix = np.reshape(columns, (len(columns), self.count)).T
            matrices.append(matrix if index.center is None else matrix - index.center)
        return matrices

    def _find_limits(self) -> Floats:
        """(anchors, scores, rows): the limit of each score less each anchor, or 0 where that is finite.

        The *scores* are a constant 0 and then the indices. Two infinite scores can have a finite difference,
        so the limits are taken of the differences that g depends on: those from the `_anchors`.
        """
        scores = np.zeros((1 + len(self._indices), self.count, len(self._params)))
        for rows, index, matrix in zip(scores[1:], self._indices, self._matrices(), strict=True):
            rows[:, index.positions] = np.nan_to_num(matrix)
        limits = np.array([[self._limits_of(rows - scores[at]) for rows in scores] for at in self._anchors()])
        # With two infinite parts, g's limit depends on which grows faster.
        if not self._has_categories and (np.isinf(limits).sum(axis=1) > 1).any():
            _refuse_limit()
        return limits

    def _limits_of(self, combinations: Floats) -> Floats:
        """For a combination of the parameters at each row: 0 if it is finite, else +inf, -inf or NaN."""
        limits = np.zeros(self.count)
        for each in self._model.separations:
            rows = combinations[:, each.positions]
            if (at := (rows[:, each.divergence != 0] != 0).any(axis=1)).any():
                limits[at] += each.cone.limits(rows[at]) if each.cone else _refuse_limit()
        return limits

    @property
    def _has_categories(self) -> bool:
        return bool(self._form and self._model.categories)

    def _anchors(self) -> Sequence[int]:
        """The scores that the others are measured from.

        In an ordinal model it is the main index. In a multinomial one, each category's probability measures
        from its own score. Otherwise it is the constant 0.
        """
        if not self._has_categories:
            return [0]
        return [1] if self._indices[0].is_main else range(1 + len(self._indices))

    def _linear(self, matrices: list[Floats]) -> Floats:
        """(indices, rows), at their limits. For a separated multinomial the rows repeat for each anchor."""
        linear = np.empty((len(matrices), self.count))
        for values, index, matrix in zip(linear, self._indices, matrices, strict=True):
            values[:] = matrix @ self._params[index.positions] + (self._offset if index.is_main else 0.0)
            if index.aliases is not None:
                values[aliased_rows(matrix, index.aliases)] = np.nan
        if self._limits is None:
            return linear
        scores = np.vstack([np.zeros(self.count), linear])
        gaps = scores - scores[list(self._anchors()), None] + self._limits
        if len(gaps) == 1:
            return np.asarray(gaps[0, 1:])
        # If any score is infinitely above a category's, its probability is 0 even if others are undetermined.
        gaps = np.where(np.isposinf(gaps).any(axis=1, keepdims=True) & np.isnan(gaps), np.inf, gaps)
        gaps = _finite(gaps)
        return np.hstack(list(gaps[:, 1:] - gaps[:, :1]))

    def _link_values(self, linear: Floats) -> Floats:
        """(rows, categories): g, infinite where its limit is."""
        if self._form is None:
            return linear.T
        values = self._g(linear)
        if self._limits is None:
            return values
        # A value near `_FAR` stands for an infinite one.
        is_far = np.reshape(np.isinf(self._limits).any(axis=(0, 1)), (-1, 1)) & (np.abs(values) > _FAR / 2)
        return np.where(is_far, np.copysign(np.inf, values), values)

    def _g(self, linear: Floats) -> Floats:
        """(rows, categories)"""
        assert self._form
        with np.errstate(all="ignore"):
            values = self._form(_finite(linear))
        if self._limits is not None and (count := len(self._limits)) > 1:
            # Each category's value comes from the repeat of the rows that is anchored at it.
            return values.reshape(count, self.count, count).diagonal(axis1=0, axis2=2)
        return values[:, None] if values.ndim == 1 else values

    def _jacobian(self) -> tuple[Floats, Floats]:
        """The values, and their derivatives in the parameters."""
        matrices = self._matrices()
        linear = self._linear(matrices)
        values = self._link_values(linear)
        jacobian = np.zeros((*values.shape, len(self._params)))
        for move, index, matrix in zip(_STEP * np.eye(len(linear)), self._indices, matrices, strict=True):
            slopes = np.ones(values.shape)
            if self._form:
                with np.errstate(invalid="ignore"):
                    slopes = (self._g(linear + move[:, None]) - self._g(linear - move[:, None])) / (2 * _STEP)
            jacobian[:, :, index.positions] = slopes[:, :, None] * matrix[:, None, :]
        return values.ravel(), jacobian.reshape(-1, len(self._params))


def _finite(linear: Floats) -> Floats:
    return np.nan_to_num(linear, nan=np.nan, posinf=_FAR, neginf=-_FAR)


def _quadratic(rows: Floats, matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ep,ep->e", rows @ matrix, rows))


def _refuse_limit() -> NoReturn:
    raise AkaikeError(
        "separation leaves both of its parts without finite estimates at some rows, and the fit does not "
        "show their joint limit: leave out those rows, or the term that separates"
    )


def predictor_frame(models: Sequence[Linked]) -> Any:
    """The raw variables of all the models, or None if they are unknown, or their rows differ."""
    import pandas as pd

    if not have_same_rows(models):
        return None
    variables = {name: values.array for model in models for name, values in model.variables().items()}
    return pd.DataFrame(variables, models[0].labels) if variables else None


def have_same_rows(models: Sequence[Linked]) -> bool:
    first = models[0]
    return all(model.sequence == first.sequence and model.labels.equals(first.labels) for model in models)
