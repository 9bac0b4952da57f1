"""One column of data in one form, whichever library it came from."""

import datetime
import numbers
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._checks import Bools, Floats, Integers
from .._errors import AkaikeError

_TRUTH = {"false": False, "true": True}


class Column(NamedTuple):
    """Numbers, times or labels. `values` may be a view of the user's data."""

    #: How messages refer to it.
    name: str
    #: float64, datetime64 or timedelta64; or positions in `levels`, -1 where missing.
    values: np.ndarray
    levels: tuple[Any, ...] | None = None
    #: The user chose to make it categorical, and so chose the order of the levels.
    declared: bool = False
    #: The numbers or levels came as True and False.
    boolean: bool = False
    #: What a formula's code sees, where `values` loses something: times with their unit and zone, or the
    #: words "true" and "false".
    original: Any = None

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    def missing(self) -> Bools:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def take(self, rows: Integers | None) -> "Column":
        if rows is None:
            return self
        original = None if self.original is None else self.original[rows]
        return self._replace(values=self.values[rows], original=original)

    def as_labels(self) -> "Column":
        """As a categorical column with no empty level."""
        present = ~self.missing()
        codes = np.full(len(present), -1)
        if self.levels is not None:
            used = np.bincount(self.values[present], minlength=len(self.levels)) > 0
            codes[present] = (np.cumsum(used) - 1)[self.values[present]]
            levels = tuple(level for level, kept in zip(self.levels, used, strict=True) if kept)
            return self._replace(values=codes, levels=levels)
        distinct, codes[present] = np.unique(self.values[present], return_inverse=True)
        if not self.is_numeric:
            levels = tuple(map(str if distinct.dtype.kind == "m" else date_label, distinct))
        elif np.abs(distinct).max(initial=0) >= 2**53:
            raise AkaikeError(f"{self.name} has numbers too long to tell apart as labels: convert it to text")
        else:
            levels = tuple(map(bool if self.boolean else _tidy_label, distinct.tolist()))
        return self._replace(values=codes, levels=levels, declared=True)


def date_label(time: Any) -> str:
    return str(np.datetime64(time, "us")).removesuffix("T00:00:00.000000")


def is_pandas(value: Any) -> bool:
    # Asks the class, as pandas is slow to find that an attribute is missing.
    return hasattr(value, "iloc") and not hasattr(type(value), "__dask_graph__")


def read_column(values: Any, name: str) -> Column:
    """From an array, a list, or a series of pandas, polars or Arrow."""
    try:
        if isinstance(values, np.ndarray):
            return _from_array(values, name)
        if is_pandas(values) and values.ndim == 1:
            return _from_pandas(values, name)
        library = type(values).__module__.partition(".")[0]
        if library == "pandas" and values.ndim == 1:
            import pandas as pd

            return _from_pandas(pd.Series(values), name)
        if library in ("polars", "pyarrow") and not hasattr(values, "columns"):
            return _from_narwhals(values, name)
        array = np.asarray(values)
        # NumPy would spell a NaN among strings as "nan".
        return _from_array(np.asarray(values, object) if array.dtype.kind == "U" else array, name)
    except AkaikeError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise AkaikeError(f"{name} must hold one real number or label for each row: {error}") from None


class BadRows(NamedTuple):
    """Rows that break a rule."""

    #: Positions in the user's data, and the values there.
    rows: Integers
    values: Floats
    #: With a field for the value, and one for the row.
    template: str

    def error(self) -> AkaikeError:
        """Names the first, and keeps them all as `bad_rows`."""
        error = AkaikeError(self.message(0))
        vars(error)["bad_rows"] = self
        return error

    def message(self, place: int) -> str:
        return self.template.format(value=self.values[place], row=self.rows[place])


def literal(text: str) -> str:
    """For a template."""
    return text.replace("{", "{{").replace("}", "}}")


def require_rows(good: Bools, values: Floats, name: str, rule: str, rows: Integers | None, fix: str) -> None:
    """Refuse the first value that is not `good`, by its row in the user's data."""
    if np.count_nonzero(good) < good.size:  # Quicker than `all` on short arrays.
        bad = np.nonzero(~good)
        template = literal(f"{name} must be {rule}") + ", but is {value:.15g} at row {row}: " + literal(fix)
        raise BadRows(bad[0] if rows is None else rows[bad[0]], values[bad], template).error()


def require_finite(values: Floats, name: str, rows: Integers | None) -> None:
    require_rows(np.isfinite(values), values, name, "finite", rows, "correct that row or leave it out")


def require_length(values: np.ndarray, count: int, name: str) -> None:
    if len(values) != count:
        raise AkaikeError(
            f"{name} gives {len(values):,} values for {count:,} rows: make it a column of the data"
        )


def _from_array(array: np.ndarray, name: str) -> Column:
    if array.ndim != 1:
        if array.ndim != 2 or array.shape[1] != 1:
            raise TypeError(f"its shape is {array.shape}")
        array = array.ravel() if np.ma.isMaskedArray(array) else np.asarray(array)[:, 0]
    kind = array.dtype.kind
    if type(array) is not np.ndarray:
        array = np.array(array.tolist(), float if kind in "biuf" else object)  # A masked entry becomes None.
    if kind in "biuf":
        return Column(name, array.astype(np.float64, copy=False), None, False, kind == "b")
    if kind in "Mm":
        return Column(name, array.astype(f"{kind}8[us]"), original=array)
    if kind in "cV":
        raise TypeError(f"its type is {array.dtype}")
    return _from_distinct(*_factorize(array.astype(str).tolist() if kind == "S" else array.tolist()), name)


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype.kind in "biuf":
        return Column(name, series.to_numpy(np.float64, na_value=np.nan), boolean=dtype.kind == "b")
    if dtype.name == "category":
        return _from_distinct(series.array.codes, dtype.categories.tolist(), name, declared=True)
    if dtype.name.startswith(("dictionary", "timestamp", "duration")):
        return _from_narwhals(series.array.__arrow_array__(), name)
    if dtype.name.startswith("datetime64"):
        return _from_array(series.dt.tz_localize(None).to_numpy(), name)._replace(original=series.array)
    if dtype.name.startswith("timedelta64"):
        return _from_array(series.to_numpy(), name)
    codes, distinct = series.factorize()
    return _from_distinct(codes, distinct.tolist(), name)


def _from_narwhals(native: Any, name: str) -> Column:
    import narwhals as nw

    if type(native).__module__.startswith("pyarrow"):
        import pyarrow as pa

        if getattr(native.type, "ordered", False):
            return _from_pandas(native.to_pandas(), name)
        if pa.types.is_integer(native.type):
            native = native.cast(pa.float64(), safe=False)  # Rounds past 2**53, where a safe cast refuses.
        native = pa.chunked_array(native if isinstance(native, pa.ChunkedArray) else [native])
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
        return Column(name, series.cast(nw.Float64).to_numpy(), boolean=dtype == nw.Boolean)
    if isinstance(dtype, nw.Enum):
        return _from_distinct(*_factorize(series.to_list(), dtype.categories), name, declared=True)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        import pandas as pd

        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return _from_pandas(pd.Series(utc).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone), name)
    if dtype in (nw.Datetime, nw.Duration):
        return _from_array(series.to_numpy(), name)
    column = _from_distinct(*_factorize(series.to_list()), name)
    # An unordered dictionary's order is an accident of how it was built, so its levels stay sorted.
    return column.as_labels()._replace(declared=True) if dtype == nw.Categorical else column


def _factorize(items: list[Any], first: Iterable[Any] = ()) -> tuple[Integers, list[Any]]:
    positions = {item: i for i, item in enumerate(dict.fromkeys(first) | dict.fromkeys(items))}
    return np.fromiter(map(positions.__getitem__, items), np.int64, len(items)), list(positions)


def _from_distinct(codes: np.ndarray, distinct: list[Any], name: str, *, declared: bool = False) -> Column:
    """Let the distinct objects decide what the column is. A code of -1 is missing."""
    labels = [*map(_tidy_label, distinct), None]
    present = [label for label in labels if label is not None]
    boolean = bool(present) and all(isinstance(label, bool) for label in present)
    if not declared:
        if all(isinstance(label, numbers.Number) for label in present):
            return Column(name, np.array(labels, np.float64)[codes], boolean=boolean)
        if all(isinstance(label, datetime.timedelta) for label in present):
            return Column(name, np.array(labels, "m8[us]")[codes])
        if all(isinstance(label, datetime.date) for label in present):
            local = [t.replace(tzinfo=None) if isinstance(t, datetime.datetime) else t for t in labels]
            return Column(name, np.array(local, "M8[us]")[codes])
        if all(str(label).lower() in _TRUTH for label in present):
            truth = np.array([_TRUTH.get(str(label).lower()) for label in labels], np.float64)
            return Column(name, truth[codes], boolean=True, original=np.array(labels, object)[codes])
        labels = [None if label is None else str(label) for label in labels]
        present = sorted(map(str, present))
    positions = {level: i for i, level in enumerate(dict.fromkeys(present))}
    recoded = np.array([positions.get(label, -1) for label in labels])
    return Column(name, recoded[codes], tuple(positions), declared, boolean)


def _tidy_label(label: Any) -> Any:
    """None if missing or blank; text without stray spaces and with one spelling of accents; 2.0 as 2."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label).strip() or None
    if isinstance(label, float) and label.is_integer():
        return int(label)
    # NaN, NaT and pandas' NA are the objects that do not equal themselves.
    return label if (label == label) is True else None
