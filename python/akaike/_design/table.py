"""A snapshot of the user's data, read a column at a time."""

import copy
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Integers, near_match
from .._errors import AkaikeError
from .columns import Column, is_pandas
from .other_frames import collected
from .row_order import RowOrder, is_single


class Table:
    """A data frame or a mapping of columns, safe from later changes by the caller."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self._argument = argument
        self._source = _snapshot(data, argument)
        if isinstance(self._source, dict):
            self._keys = list(self._source)
            lengths = (len(values) for values in self._source.values() if not is_single(values))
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
                frame = pd.DataFrame(columns, self.order.index)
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
        from .operands import as_series  # Loads pandas, which fits to arrays do without.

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
        return {name: values if is_single(values) else copy.copy(values) for name, values in data.items()}
    if not is_pandas(data):
        try:
            data = collected(data)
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


def _plain(name: str) -> str:
    """In Unicode's NFKC form, as Python's parser leaves a name. Files spell accents in two ways."""
    return unicodedata.normalize("NFKC", name).strip()


def _positions(names: list[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions
