"""Predictions that are a known function of a few linear predictors, as statsmodels' are.

On its link's scale a prediction is g(eta_1, ..., eta_q), where eta_j = X_j b_j. By the delta method its
variance is J V J', where J has the blocks (dg / d eta_j) X_j. For a GLM, g is the identity.
"""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ..._checks import Floats
from ..._errors import AkaikeError
from ..aliases import aliased_rows
from .metadata import Metadata
from .new_rows import NewRows
from .scale import Scale
from .separation import Separation

#: Of a central difference, as linear predictors inside g are logarithms or the like.
_STEP = 1e-5
#: Stands for an infinite linear predictor inside g. Its exponential neither overflows nor underflows.
_FAR = 200.0
#: A variance that is this small beside its terms has lost most of its digits.
_CANCELLED = 1e-11


class Columns(Protocol):
    """A fit's way from data to a design matrix."""

    def encode(self, rows: NewRows) -> list[Floats]: ...

    def identities(self) -> Mapping[str, Hashable]:
        """What each of the data's columns that it takes as it is held in the fit."""

    def variables(self) -> Mapping[str, Any]:
        """The raw variables in the rows that were used, as pandas series."""


class Offset(Protocol):
    identity: Hashable

    def encode(self, rows: NewRows) -> Floats: ...

    def variables(self, known: Mapping[str, Any]) -> Mapping[str, Any]:
        """Any raw variable that it needs beyond those `known`."""


def offset_identity(values: Any) -> Hashable:
    """The same in any order of the rows."""
    return hashlib.sha256(np.sort(values).tobytes()).digest()


class Index(NamedTuple):
    """A linear predictor."""

    #: None for a single parameter, such as a threshold.
    columns: Columns | None
    #: Of its coefficients among the parameters.
    positions: slice
    #: Whether it is the mean's own, which takes the offset.
    is_main: bool = False
    #: (dependencies, columns): combinations of the coefficients that change no fitted value.
    aliases: Floats | None = None
    #: The columns' values at which it is 0, if not 0.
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
    #: Of all the parameters, where g needs a dispersion. Otherwise None, as the `Fit`'s is enough.
    cov: Floats | None
    #: Whether the covariance is a sandwich or the like, which `c_hat` must not inflate.
    robust: bool
    #: Of the groups of parameters that have some infinite estimate.
    separations: Sequence[Separation] = ()
    #: Under separation: of all the parameters, and valid for their finite combinations.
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
        self._cov, self._inflation = cov, 1.0 if model.robust else c_hat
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
        if (at := np.isfinite(values) & (jacobian[:, self._model.divergence != 0] != 0).any(axis=1)).any():
            # These are finite combinations of infinite estimates, which `cov` leaves out.
            whole = np.full(cov.shape, np.nan) if self._model.limit_cov is None else self._model.limit_cov
            own, size = _quadratic(jacobian[at], whole), _quadratic(np.abs(jacobian[at]), np.abs(whole))
            variances[at] = np.where(own >= _CANCELLED * size, own, np.nan)
        return np.where(np.isfinite(values), np.sqrt(self._inflation * variances.clip(0)), np.abs(values))

    def gradient(self) -> dict[str, Floats]:
        jacobian = self._jacobian()[1]
        return {name: jacobian[:, position] for name, position in self._named.items()}

    def _matrices(self) -> list[Floats]:
        matrices = []
        for index, columns in zip(self._indices, self._columns, strict=True):
            matrix = (
                np.ones((self.count, 1))
                if columns is None
                else np.reshape(columns, (len(columns), self.count)).T
            )
            matrices.append(matrix if index.center is None else matrix - index.center)
        return matrices

    def _find_limits(self) -> Floats:
        """(anchors, scores, rows): the limit of each score less each anchor, or 0 where that is finite.

        The scores are 0 and the indices. Categories' probabilities depend on differences between them: from
        the main index in an ordinal model, and from each category's own score in a multinomial one.
        """
        scores = np.zeros((1 + len(self._indices), self.count, len(self._params)))
        for rows, index, matrix in zip(scores[1:], self._indices, self._matrices(), strict=True):
            rows[:, index.positions] = np.nan_to_num(matrix)
        limits = np.array([[self._limits_of(rows - scores[at]) for rows in scores] for at in self._anchors()])
        if not self._has_categories and (np.isinf(limits).sum(axis=1) > 1).any():
            _refuse_limit()
        return limits

    def _limits_of(self, combinations: Floats) -> Floats:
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
        if not self._has_categories:
            return [0]
        return [1] if self._indices[0].is_main else range(1 + len(self._indices))

    def _linear(self, matrices: list[Floats]) -> Floats:
        """(indices, rows), at their limits. A separated multinomial has all the rows for each category."""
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
        # A category that one other leaves behind has no chance, whatever becomes of the rest.
        gaps = np.where(np.isposinf(gaps).any(axis=1, keepdims=True) & np.isnan(gaps), np.inf, gaps)
        gaps = _finite(gaps)
        return np.hstack(list(gaps[:, 1:] - gaps[:, :1]))

    def _link_values(self, linear: Floats) -> Floats:
        """(rows, categories)"""
        if self._form is None:
            return linear.T
        values = self._g(linear)
        if self._limits is None:
            return values
        is_far = np.reshape(np.isinf(self._limits).any(axis=(0, 1)), (-1, 1)) & (np.abs(values) > _FAR / 2)
        return np.where(is_far, np.copysign(np.inf, values), values)

    def _g(self, linear: Floats) -> Floats:
        assert self._form
        with np.errstate(all="ignore"):
            values = self._form(_finite(linear))
        if self._limits is not None and (count := len(self._limits)) > 1:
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
