"""From an array, a list, or a series of pandas, polars or Arrow, to a `Column`."""

import datetime
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._checks import Integers
from .._errors import AkaikeError
from .columns import Column, is_pandas, tidy_label

_TRUTH = {"false": False, "true": True}


def read_column(values: Any, name: str) -> Column:
    """`name` is how messages refer to the values."""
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


def _from_array(array: np.ndarray, name: str) -> Column:
    if array.ndim != 1:
        if array.ndim != 2 or array.shape[1] != 1:
            raise TypeError(f"its shape is {array.shape}")
        array = array.ravel() if np.ma.isMaskedArray(array) else np.asarray(array)[:, 0]
    kind = array.dtype.kind
    if type(array) is not np.ndarray:
        array = np.array(array.tolist(), float if kind in "biuf" else object)  # A masked entry becomes None.
    if kind in "biuf":
        return Column(name, array.astype(np.float64, copy=False), boolean=kind == "b")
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
    """Each item's position among the distinct ones, and those, starting with `first`."""
    positions = {item: i for i, item in enumerate(dict.fromkeys(first) | dict.fromkeys(items))}
    return np.fromiter(map(positions.__getitem__, items), np.int64, len(items)), list(positions)


def _from_distinct(codes: np.ndarray, distinct: list[Any], name: str, *, declared: bool = False) -> Column:
    """A column of numbers, times, booleans or labels, whichever all the `distinct` objects are.

    `codes` are positions among those objects, and -1 is missing.
    """
    labels = [*map(tidy_label, distinct), None]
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
