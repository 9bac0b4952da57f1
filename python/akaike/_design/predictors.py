"""The raw variables that a prediction reads, with their values in the fitted rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._checks import Floats
from .._errors import AkaikeError
from .columns import Column
from .design import Design
from .formula import FormulaEncoder
from .lags import refuse_new_rows
from .operands import as_series


class Predictors(NamedTuple):
    """What an effect plot needs to choose the values at which it predicts."""

    frame: pd.DataFrame
    #: The columns that hold numbers, but which the formula takes as levels, as `C(dose)` does.
    coded: frozenset[str] = frozenset()
    freq_weights: Floats | None = None
    #: The mean of an offset that was given as an array, and so has no column.
    offset: float | None = None


def formula_encoder(design: Design) -> FormulaEncoder | None:
    """None for a fit to arrays."""
    # Where a group lacks some levels, its encoder wraps the one that all the groups share.
    encoder: Any = getattr(design.encode, "encode", design.encode)
    return encoder if isinstance(encoder, FormulaEncoder) else None


def formula_predictors(design: Design, encoder: FormulaEncoder) -> Predictors:
    refuse_new_rows(encoder.lagged)
    names = [name for factor in (*encoder.factors, *encoder.offsets) for name in factor.expression.variables]
    frame = _frame(design, [*names, *filter(None, [encoder.offset.column])])
    # `C(x > 0)` has fewer levels than x has values, and leaves x a number.
    coded = frozenset(
        name
        for factor in encoder.factors
        for name in factor.expression.variables
        if factor.levels is not None and frame[name].nunique() <= len(factor.levels)
    )
    return Predictors(frame, coded)


def _frame(design: Design, names: Iterable[str]) -> pd.DataFrame:
    def read(name: str) -> Column:
        if design.table is None or name not in design.table:
            raise AkaikeError(
                f"{name!r} came from outside the data, so the fit lacks its values: make it a column, and "
                "fit again"
            )
        return design.table.read(name).take(design.rows)

    rows = np.arange(design.order.count if design.rows is None else len(design.rows))
    return pd.DataFrame({name: as_series(read(name)) for name in names}, rows)
