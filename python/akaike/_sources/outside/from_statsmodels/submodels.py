"""Reads the submodels of one result quickly.

Hashing a result's data, and testing its columns for rank and separation, can take longer than its fit did.
A fit to the same rows and some of the same columns needs none of that if the larger fit was regular: its
columns are then independent, no worse conditioned, and not separated either.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._checks import Floats
from ...._errors import AkaikeError
from ..fit import Fit
from ..linked import Linked
from ..metadata import Metadata
from . import categories, glm
from .predicting import predict_function
from .reading import Reading, class_names, is_robust, link_name, optimised, updated
from .result import reader_of, student_df

#: What a model may know of its rows, beside their columns.
_ROW_VALUES = ("endog", "weights", "offset", "exposure", "freq_weights", "var_weights", "n_trials")
#: Models that get no shortcut: their likelihoods need more than `_ROW_VALUES`, or may hide a penalty.
_READ_IN_FULL = {"PHReg", "MixedLM", "GLS"}
#: For readers whose test for separation is costly, the part that is left without it.
_WITHOUT_SEPARATION: dict[Any, Callable[[Any], Reading]] = {
    categories.read_multinomial: categories.read_finite_multinomial,
    categories.read_ordinal: categories.read_finite_ordinal,
}


@dataclass(frozen=True)
class Supermodel:
    """A fit that converged, has full rank, and is neither separated nor constrained, with its data."""

    reading: Reading
    metadata: Metadata
    kind: tuple[Any, ...]
    row_values: dict[str, Any]
    labels: Any
    #: The transposed design matrices of all its linear predictors.
    columns: Floats
    #: Each coefficient's row in `columns`.
    places: dict[str, int]
    #: Its submodels share this one's formula, data and offset.
    predict: Linked | None

    @classmethod
    def of(cls, result: Any, fit: Fit, metadata: Metadata) -> "Supermodel | None":
        result = getattr(result, "_results", result)
        is_regular = metadata.identified and not (
            metadata.failure or metadata.divergence or metadata.constrained
        )
        is_series = metadata.data_hashes.given is not None
        if is_series or not is_regular or _READ_IN_FULL & {*class_names(result.model)}:
            return None
        with np.errstate(all="ignore"):
            reading = _read_unseparated(result)
        if reading.aliased or not (reading.used is None or reading.used.all()):
            return None
        model = result.model
        values = {name: _content(value) for name, value in _row_values(model).items()}
        columns = np.vstack([each.exog.T for each in reading.predictors])
        places = {name: place for place, (name, _) in enumerate(_coefficients(reading))}
        if len(places) != len(columns):
            return None
        predict = fit.predict if isinstance(fit.predict, Linked) else None
        labels = model.data.row_labels
        return cls(
            reading, metadata, _kind(result), values, labels, np.ascontiguousarray(columns), places, predict
        )

    def read(self, result: Any) -> tuple[Fit, Metadata] | None:
        """As `read_result` would. None if it is no submodel, or not a regular one."""
        result = getattr(result, "_results", result)
        if type(result) is not self.kind[0] or _kind(result) != self.kind or not self._has_rows(result.model):
            return None
        try:
            with np.errstate(all="ignore"):
                if self.reading.means is not None and not is_robust(result):
                    reading = glm.read_submodel(result, self.reading)
                else:
                    reading = _read_unseparated(result)
            return self._from(result, reading)
        except AkaikeError:
            return None

    def _has_rows(self, model: Any) -> bool:
        own, labels = _row_values(model), model.data.row_labels
        return (
            own.keys() == self.row_values.keys()
            and all(_content(value) == self.row_values[name] for name, value in own.items())
            and (self.labels is None if labels is None else labels.equals(self.labels))
        )

    def _from(self, result: Any, reading: Reading) -> tuple[Fit, Metadata] | None:
        large, cov = self.reading, reading.cov
        if (reading.link, reading.variant, reading.measure) != (large.link, large.variant, large.measure):
            return None
        if reading.aliased or not (reading.converged and math.isfinite(reading.loglik)):
            return None
        if cov is None or not np.isfinite(cov).all():
            return None
        if any(each.divergence.any() for each in reading.separations):
            return None
        own = dict(_coefficients(reading))
        if not self._has_columns(reading, list(own)):
            return None
        position = {name: at for name, at in own.items() if at is not None} | dict(reading.others)
        names = sorted(position, key=position.__getitem__)
        at = np.array([position[name] for name in names], np.intp)
        k, nobs = len(reading.params) + reading.extra_k, reading.nobs or len(reading.y)
        df_resid = student_df(result, reading, nobs - k + self.metadata.estimates_dispersion)
        estimates = dict(zip(names, reading.params[at].tolist(), strict=True))
        meta = updated(
            self.metadata,
            columns=tuple(column for column in self.metadata.columns if column.name in own),
            last_loglik=float(reading.loglik),
            pearson=reading.pearson,
            ml_alpha=reading.ml_alpha,
        )
        predict = predict_function(result, reading, meta, position, self.predict)
        return Fit(reading.loglik, k, nobs, estimates, cov.take(at, 0).take(at, 1), df_resid, predict), meta

    def _has_columns(self, reading: Reading, names: list[str]) -> bool:
        if not all(name in self.places for name in names):
            return False
        blocks = [each.exog.T for each in reading.predictors]
        own = blocks[0] if len(blocks) == 1 else np.vstack(blocks)
        return np.array_equal(own, self.columns.take([self.places[name] for name in names], axis=0))


def _read_unseparated(result: Any) -> Reading:
    reader = reader_of(result)
    return _WITHOUT_SEPARATION.get(reader, reader)(result)


def _kind(result: Any) -> tuple[Any, ...]:
    """What two results must share to be read alike."""
    model = result.model
    family = vars(model).get("family")
    law = family and (type(family), link_name(family.link), getattr(family, "alpha", None))
    return type(result), type(model), law, is_robust(result), optimised(result) is result


def _coefficients(reading: Reading) -> list[tuple[str, int | None]]:
    """Each one's name, and its position among the parameters if it is averaged."""
    return [
        (each.named(str(name)), each.start + at if each.averaged else None)
        for each in reading.predictors
        for at, name in enumerate(each.names[: each.exog.shape[1]])
    ]


def _content(values: Any) -> tuple[Any, ...]:
    """Quicker to compare than the array is."""
    array = np.asarray(values)
    return array.dtype, array.shape, array.tobytes()


def _row_values(model: Any) -> dict[str, Any]:
    values = {name: value for name in _ROW_VALUES if (value := vars(model).get(name)) is not None}
    if "GLM" in class_names(model):
        values.pop("weights", None)  # Those of its last iteration.
    return values
