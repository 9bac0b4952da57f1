"""Columns as a formula's code sees them, and the conversions that keep its arithmetic right.

NumPy takes `True + True` as `True`, and lets integers overflow. So each operand is converted as its operator
needs, and a column keeps its type everywhere else.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .columns import Column


def as_series(column: Column) -> Any:
    """A copy, indexed by position. Whole numbers are floats, so that no function can overflow them."""
    if column.original is not None:
        return pd.Series(column.original, copy=True)
    if column.levels is None:
        series = pd.Series(column.values, copy=True)
        if not column.boolean:
            return series
        is_missing = column.missing()
        return (
            series.astype(bool).astype(object).mask(is_missing) if is_missing.any() else series.astype(bool)
        )
    if column.declared:
        return pd.Series(pd.Categorical.from_codes(column.values, pd.Index(column.levels), ordered=True))
    return pd.Series(np.array([*column.levels, None], object)[column.values], dtype=object)


def summand(value: Any) -> Any:
    """For sums and remainders. Whole numbers become int64, so the result can still be an index or a label."""
    is_plain = _is_whole(value) and isinstance(value.dtype, np.dtype) and value.dtype.kind != "O"
    return value.astype(np.int64) if is_plain else real(value)


def real(value: Any) -> Any:
    """For products, powers and mathematical functions. Booleans and integers become floats."""
    return value.astype(np.float64) if _is_whole(value) else value


def condition(value: Any) -> Any:
    """For `&`, `|` and `~`: zeros and ones as booleans, which may be missing."""
    if not isinstance(value, pd.Series) or value.dtype.kind not in "fO":
        return value
    is_missing = value.isna()
    if not (value.isin([0, 1]) | is_missing).all():
        return value
    return value.astype(np.float64).astype("boolean") if is_missing.any() else value.astype(bool)


def unwrapped(value: Any) -> Any:
    """Without the proxy in which formulaic's transforms return their results."""
    if not hasattr(value, "__formulaic_metadata__"):
        return value
    is_categorical = value.__formulaic_metadata__.kind.value == "categorical"
    return pd.Categorical(value.__wrapped__) if is_categorical else value.__wrapped__


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """The columns of a value that has several, such as a spline basis."""
    names = getattr(getattr(value, "__formulaic_metadata__", None), "column_names", None)
    value = unwrapped(value)
    if isinstance(value, dict | pd.DataFrame):
        return dict(value.items())
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return dict(zip(names or range(value.shape[1]), value.T, strict=True))
    return None


def _is_whole(value: Any) -> bool:
    """Whether it holds NumPy's or pandas' booleans or integers, other than one integer such as a degree."""
    if isinstance(value, pd.Series | np.ndarray):
        if value.dtype == object:  # As booleans are in pandas, if some are or were missing.
            return pd.api.types.infer_dtype(value) in ("boolean", "mixed", "mixed-integer")
        return value.dtype.kind in "biu"
    return isinstance(value, np.bool_)
