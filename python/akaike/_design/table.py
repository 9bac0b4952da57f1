"""A snapshot of the user's data, read a column at a time."""

import copy
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Integers, near_match
from .._errors import AkaikeError
from .columns import Column, is_pandas, read_column


class RowOrder:
    """Checks that values passed beside the data belong to its rows, one for one."""

    def __init__(self, count: int, data: Any = None) -> None:
        self.count = count
        #: A pandas index, or its digest in a pickle: the labels may be private, and are only compared.
        self._index = data.index if is_pandas(data) else None

    def __copy__(self) -> "RowOrder":
        order = RowOrder(self.count)
        order._index = self._index
        return order

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | (
            {} if isinstance(self._index, bytes | None) else {"_index": _digest(self._index)}
        )

    def has_index(self, index: Any) -> bool:
        return self._index == _digest(index) if isinstance(self._index, bytes) else index.equals(self._index)

    def read(self, values: Any, name: str) -> Column:
        """A single value stands for every row."""
        if _is_single(values):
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


class Table:
    """A data frame or a mapping of columns, safe from later changes by the caller."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self._argument = argument
        self._source = _snapshot(data, argument)
        if isinstance(self._source, dict):
            self._keys = list(self._source)
            lengths = (len(values) for values in self._source.values() if not _is_single(values))
            self.order = RowOrder(next(lengths, 1))
        else:
            self._keys = list(self._source.columns)
            self.order = RowOrder(len(self._source), self._source)
        self.names = [str(key).strip() for key in self._keys]
        self._in_use: list[str] = []

    def pickle_only(self, names: Iterable[str]) -> None:
        """Names the columns that a pickle of the table holds."""
        self._in_use = list(names)

    def __reduce__(self) -> tuple[Any, ...]:
        return _UsedColumns, ({name: self.read(name) for name in self._in_use}, self.order)

    def __contains__(self, name: str) -> bool:
        return name in self._exact or _plain(name) in self._loose

    def name_of(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return self.names[self._position(name)]

    def read(self, name: str) -> Column:
        position = self._position(name)
        return self.order.read(self._source[self._keys[position]], f"column {self.names[position]!r}")

    def to_pandas(self, rows: Integers | None) -> Any:
        """These rows of every column. The columns in use lose any categories that the rows lack."""
        import pandas as pd

        frame = self._source
        if isinstance(frame, dict):
            columns = {key: self._for_pandas(name) for key, name in zip(self._keys, self.names, strict=True)}
            try:
                frame = pd.DataFrame(columns, self.order._index)
            except ValueError as error:
                raise AkaikeError(
                    f"{self._argument} must have one value for each row in every column ({error}): "
                    "leave out the others"
                ) from None
        frame = own_copy(frame) if rows is None else frame.take(rows)
        for key in (self._keys[self._position(name)] for name in self._in_use):
            if isinstance(frame[key].dtype, pd.CategoricalDtype):
                frame[key] = frame[key].cat.remove_unused_categories()
            elif frame[key].dtype == object:
                frame[key] = frame[key].infer_objects()
        return frame

    def _for_pandas(self, name: str) -> Any:
        """One of a dict's columns. polars' own conversion would need Arrow."""
        from .operands import as_series

        values = self._source[self._keys[self._position(name)]]
        if type(values).__module__.partition(".")[0] not in ("polars", "pyarrow"):
            return values.array if is_pandas(values) else values
        try:
            column = self.read(name)
        except AkaikeError:
            return list(values)  # Lists and the like, which no formula can use.
        if column.levels is None and (plain := np.asarray(values)).dtype.kind in "iu":
            return plain
        return as_series(column).array

    def _position(self, name: str) -> int:
        found = self._exact.get(name) or self._loose.get(_plain(name))
        if not found:
            raise AkaikeError(f"{self._argument} has no column {name!r}: {near_match(name, self.names)}")
        if len(found) > 1:
            raise AkaikeError(f"{self._argument} has {len(found)} columns named {name!r}: rename or drop one")
        return found[0]

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return _positions(self.names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _positions([_plain(name) for name in self.names])


class _UsedColumns(Table):
    """What is left of a table in a pickle."""

    def __init__(self, columns: dict[str, Column], order: RowOrder) -> None:
        self._argument, self._source, self.order = "data", columns, order
        self.names = self._in_use = list(columns)

    def read(self, name: str) -> Column:
        if name not in self:
            raise AkaikeError(
                f"a pickled fit holds only the columns that it uses, and {name!r} is not one of them: "
                "pass the values instead of the name"
            )
        return self._source[self.name_of(name)]


def has_named_columns(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, Mapping) or hasattr(type(data), "columns") or hasattr(type(data), "read_all")


def _snapshot(data: Any, argument: str) -> Any:
    if not has_named_columns(data):
        raise AkaikeError(
            f"{argument} must be a pandas or polars DataFrame, an Arrow table, a DuckDB relation or a dict "
            f"of columns, not {type(data).__name__}: build one, as with pandas.DataFrame or pandas.read_csv"
        )
    if isinstance(data, np.ndarray):
        data = {name: data[name] for name in data.dtype.names or ()}
    if isinstance(data, Mapping):
        return {name: values if _is_single(values) else copy.copy(values) for name, values in data.items()}
    if not is_pandas(data):
        try:
            data = _collected(data)
        except Exception as error:
            raise AkaikeError(f"{argument} could not be read as a data frame: {error}") from error
        if isinstance(data, dict):
            return data
    return own_copy(data)


def own_copy(frame: Any, needed: Collection[str] | None = None) -> Any:
    """A pandas frame that changes apart from `frame`. It may lack the columns that are not `needed`."""
    import pandas as pd

    if not pd.__version__.startswith("2."):
        # From pandas 3 on, a shallow copy is copied when either side is written to.
        return frame.copy(deep=False)
    return (frame if needed is None else frame.loc[:, [name in needed for name in frame.columns]]).copy()


def _collected(data: Any) -> Any:
    """Another library's frame, as a dict of its columns or a pandas frame."""
    import narwhals as nw

    if type(data).__module__.startswith("pyarrow"):
        import pyarrow as pa

        data = data.read_all() if hasattr(data, "read_all") else pa.table(data)
    frame = nw.from_native(data)
    if frame.implementation.is_duckdb():
        return data.df()  # By way of Arrow, an enum would lose its order.
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame.clone()
    if is_pandas(data := frame.to_native()):
        return data
    columns = {series.name: series.to_native() for series in frame.iter_columns()}
    if frame.implementation.is_pyarrow() and (metadata := data.schema.pandas_metadata):
        return _as_pandas_stored(columns, metadata)
    return columns


def _as_pandas_stored(columns: dict[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Arrow columns without the stored index, and with their categories in pandas' order.

    Only the metadata knows these two. Its types are not used, as it outlives changes to the columns.
    """
    import pyarrow as pa

    declared = {
        each.get("field_name") for each in metadata["columns"] if each["pandas_type"] == "categorical"
    }
    return {
        name: _ordered(values) if name in declared and pa.types.is_dictionary(values.type) else values
        for name, values in columns.items()
        if name not in metadata["index_columns"]
    }


def _ordered(values: Any) -> Any:
    import pyarrow as pa

    kind = pa.dictionary(values.type.index_type, values.type.value_type, ordered=True)
    chunks = (
        pa.DictionaryArray.from_arrays(each.indices, each.dictionary, ordered=True) for each in values.chunks
    )
    return pa.chunked_array(chunks, kind)


def _digest(index: Any) -> bytes:
    import hashlib

    import pandas as pd

    return hashlib.sha256(pd.util.hash_pandas_object(index).to_numpy().tobytes()).digest()


def _is_single(values: Any) -> bool:
    return getattr(values, "ndim", 1) == 0 or isinstance(values, str) or not hasattr(values, "__len__")


def _plain(name: str) -> str:
    """Python's parser respells some letters in this way, and files spell accents in two ways."""
    return unicodedata.normalize("NFKC", name).strip()


def _positions(names: list[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions
