"""The design matrix at new rows, for a result that was fitted from arrays or a frame, with no formula."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...._checks import Floats
from ...._errors import AkaikeError
from ..new_rows import NewRows, refuse_infinite
from .variables import shared


class GivenColumns:
    """A design matrix that the fit was given as it is. A constant column may be left out of a new frame."""

    def __init__(self, exog: Floats, keys: Mapping[str, Hashable], *, is_named: bool, is_main: bool) -> None:
        """`keys` has each column's name, and a hash of its values. `is_named` if the user chose those names.

        `is_main` is false for a zero-inflated model's second matrix, for which a new matrix cannot stand.
        """
        self._keys, self._is_named, self._is_main, self._count = keys, is_named, is_main, len(exog)
        self._columns = [float(x[0]) if (x == x[0]).all() else pd.Series(x, copy=True) for x in exog.T]

    def identities(self) -> Mapping[str, Hashable]:
        varying = (isinstance(column, pd.Series) for column in self._columns)
        return {name: key for (name, key), varies in zip(self._keys.items(), varying, strict=True) if varies}

    def variables(self) -> Mapping[str, Any]:
        pairs = zip(self._keys, self._columns, strict=True)
        return {name: column for name, column in pairs if isinstance(column, pd.Series) and self._is_main}

    def encode(self, rows: NewRows) -> list[Floats]:
        if rows.new is None:
            return [np.broadcast_to(np.asarray(column), self._count) for column in self._columns]
        columns = list(self._at_new(rows))
        for name, column in zip(self._keys, columns, strict=True):
            refuse_infinite(column, f"{name} in new")
        return columns

    def _at_new(self, rows: NewRows) -> Iterator[Floats]:
        if rows.table is None and self._is_main:
            if rows.matrix.shape[1] != len(self._keys):
                raise AkaikeError(
                    f"it has {len(self._keys)} columns, but new has {rows.matrix.shape[1]}: for models with "
                    "different columns, fit from formulas or data frames, and pass a data frame"
                )
            yield from rows.matrix.T
            return
        for name, column in zip(self._keys, self._columns, strict=True):
            is_constant, is_read = isinstance(column, float), self._is_named or self._is_main
            if is_constant and not (is_read and rows.table and name in rows.table):
                yield np.broadcast_to(column, rows.order.count)
            elif is_read:
                if name not in rows.columns:
                    rows.columns[name] = rows.numbers(name)
                yield rows.columns[name]
            else:
                raise AkaikeError("its exog_infl has no column names: pass it as a data frame, and refit")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": [x if isinstance(x, float) else shared(x) for x in self._columns]}
