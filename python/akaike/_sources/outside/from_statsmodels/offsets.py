"""A result's offset at new rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...._checks import Floats, Integers
from ...._design.columns import require_finite
from ...._design.table import Table
from ...._errors import AkaikeError
from ..linked import offset_identity
from ..new_rows import NewRows
from .variables import Variables, shared

#: Two offsets that differ by less than this are the same, but for rounding.
_ROUNDING = 1e-9


class FittedOffset:
    """statsmodels keeps only the values of an offset or exposure, so the data is searched for its column."""

    def __init__(self, parts: Sequence[Floats], data: Any, used: Integers | slice, shift: float) -> None:
        """`parts` add up to the offset, and `shift` is taken from it. `data` is a formula's, or None."""
        self._values, self._shift = pd.Series(np.sum(parts, axis=0)), shift
        self.identity = offset_identity(self._values)
        table = None if data is None else Table(data)
        #: For each part, the columns that hold it, with whether it is their logarithm.
        self._sources = [{} if table is None else dict(_source_columns(part, table, used)) for part in parts]
        names = [name for sources in self._sources for name in sources]
        self._variables = Variables(data, names, used) if names else None

    def variables(self, known: Mapping[str, Any]) -> Mapping[str, Any]:
        fitted = self._variables.fitted() if self._variables else {}
        lacking = [next(iter(each)) for each in self._sources if each and not each.keys() & known.keys()]
        return {name: fitted[name] for name in lacking}

    def encode(self, rows: NewRows) -> Floats:
        if rows.new is None:
            return np.asarray(self._values) - self._shift
        if rows.offset is not None:
            return rows.offset - self._shift
        return np.asarray(sum(self._part(sources, rows) for sources in self._sources)) - self._shift

    def _part(self, sources: Mapping[str, bool], rows: NewRows) -> Floats:
        way_out = "pass offset for the new rows, with the log of any exposure added, or offset=0"
        found = {name: rows.numbers(name) for name in sources if rows.table and name in rows.table}
        if not found:
            source = f"column {next(iter(sources))!r}, which new lacks" if sources else "an array"
            raise AkaikeError(f"its offset or exposure came from {source}: {way_out}")
        with np.errstate(all="ignore"):
            first, *others = (np.log(x) if sources[name] else x for name, x in found.items())
        is_missing = np.isnan(next(iter(found.values())))
        require_finite(np.where(is_missing, 0.0, first), f"the offset from {next(iter(found))!r}", None)
        if not all(np.allclose(other, first, _ROUNDING, _ROUNDING, equal_nan=True) for other in others):
            names = " and ".join(map(repr, found))
            raise AkaikeError(f"its offset could have come from {names}, which disagree in new: {way_out}")
        return first

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_values": shared(self._values)}


def _source_columns(part: Floats, table: Table, used: Integers | slice) -> Iterator[tuple[str, bool]]:
    """The columns that equal `part`, or whose logarithms do, with which of the two.

    A constant could equal a column by chance, so none is sought for it.
    """
    if (part == part[0]).all():
        return
    for name in table.names:
        try:
            column = table.read(name)
        except AkaikeError:
            continue
        if column.is_numeric:
            values = column.values[used]
            if np.array_equal(values, part):
                yield name, False
            elif values[0] > 0 and abs(np.log(values[0]) - part[0]) < _ROUNDING:
                with np.errstate(all="ignore"):
                    if np.allclose(np.log(values), part, 0, _ROUNDING):
                        yield name, True
