"""The columns of its data that a fit keeps, in order to predict at the fitted rows."""

import hashlib
import weakref
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from ...._checks import Integers
from ...._design.columns import is_pandas
from ...._design.table import Table, own_copy
from ..new_rows import series_of


class Variables:
    """Some columns of the data that a formula was given. `used` are the positions of the fitted rows."""

    def __init__(self, data: Any, names: Sequence[str], used: Integers | slice) -> None:
        self.used, self._names = used, names
        if is_pandas(data):
            self._data: Any = own_copy(data, names)
        else:
            table = Table(data)
            self._data = {name: series_of(data, table, name) for name in names if name in table}

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {name: self._data[name] for name in self._names if name in self._data}

    def only(self, names: Sequence[str]) -> "Variables":
        part = object.__new__(Variables)
        part.used = self.used
        part.columns = {name: self.columns[name] for name in names if name in self.columns}
        return part

    def fitted(self) -> dict[str, Any]:
        return {name: values.iloc[self.used] for name, values in self.columns.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": {name: shared(each) for name, each in self.columns.items()}, "used": self.used}


_in_use: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


def shared(values: Any) -> Any:
    """One object for equal columns, so that a pickle of many models holds each once. It has no index."""
    digest = hashlib.sha256(pd.util.hash_pandas_object(values, index=False).to_numpy()).digest()
    levels = tuple(getattr(values.dtype, "categories", ()))
    return _in_use.setdefault((digest, values.dtype, levels), values.reset_index(drop=True).copy())
