"""pandas objects, which are built, and imported, only when asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._deferred import pd


@lru_cache(maxsize=16)
def _named_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def index_of(labels: Any) -> pd.Index:
    """A tuple of names comes from a cache, as building an index takes longer than a small fit."""
    if isinstance(labels, pd.MultiIndex):
        return labels.copy()
    return _named_index(labels).view() if isinstance(labels, tuple) else pd.Index(labels, copy=True)


def crossed(outer: pd.Index, inner: pd.Index) -> pd.MultiIndex:
    """Every label of `inner` under each of `outer`, which may have several levels of its own."""
    levels = [outer.get_level_values(level).repeat(len(inner)) for level in range(outer.nlevels)]
    return pd.MultiIndex.from_arrays([*levels, inner.take(np.tile(np.arange(len(inner)), len(outer)))])


def series(values: np.ndarray, labels: Any) -> pd.Series:
    return pd.Series(values.copy(), index_of(labels), copy=False)


def frame(
    values: np.ndarray, labels: Any, columns: Sequence[Any], attrs: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    result = pd.DataFrame(np.array(values), index_of(labels), index_of(columns), copy=False)
    result.attrs.update(attrs or {})
    return result
