"""Checks that values passed beside the data belong to its rows, one for one."""

from typing import Any

import numpy as np

from .._errors import AkaikeError
from .columns import Column, is_pandas
from .reading import read_column


class RowOrder:
    """The number of the data's rows, and their labels. Data without labels take the first that are read."""

    def __init__(self, count: int, data: Any = None) -> None:
        self.count = count
        #: A pandas index, or its digest in a pickle: the labels may be private, and are only compared.
        self._index = data.index if is_pandas(data) else None

    def __copy__(self) -> "RowOrder":
        # The default would go through `__getstate__`, and so lose the index.
        order = RowOrder(self.count)
        order._index = self._index
        return order

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self.index is None else vars(self) | {"_index": _digest(self._index)}

    @property
    def index(self) -> Any:
        """The rows' pandas labels, if they have any and were not pickled."""
        return None if isinstance(self._index, bytes) else self._index

    def has_index(self, index: Any) -> bool:
        return self._index == _digest(index) if isinstance(self._index, bytes) else index.equals(self._index)

    def read(self, values: Any, name: str) -> Column:
        """A single value stands for every row."""
        if is_single(values):
            column = read_column([values], name)
            return column._replace(values=np.repeat(column.values, self.count))
        column = read_column(values, name)
        if len(column.values) != self.count:
            raise AkaikeError(
                f"{name} has {len(column.values):,} values, but the data has {self.count:,} rows: "
                "give one value for each row"
            )
        if is_pandas(values):
            if self._index is None:
                self._index = values.index
            elif not self.has_index(values.index):
                raise AkaikeError(
                    f"the index of {name} differs from the data's, so it is unclear which row each value "
                    "belongs to: use .reindex(data.index) to match by label, or .to_numpy() by position"
                )
        return column


def _digest(index: Any) -> bytes:
    import hashlib

    import pandas as pd

    return hashlib.sha256(pd.util.hash_pandas_object(index).to_numpy().tobytes()).digest()


def is_single(values: Any) -> bool:
    """Whether it is one value, rather than a value for each row."""
    return getattr(values, "ndim", 1) == 0 or isinstance(values, str) or not hasattr(values, "__len__")
