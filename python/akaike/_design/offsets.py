"""The `offset` option, carried from a fit to its predictions."""

from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats
from .._errors import AkaikeError
from .columns import require_finite
from .row_order import RowOrder
from .rows import read_option
from .table import Table
from .text import numbers_of


class OffsetOption(NamedTuple):
    """How the fit was given its offset."""

    given: bool
    column: str | None

    @classmethod
    def of(cls, offset: Any) -> "OffsetOption":
        return cls(offset is not None, offset if isinstance(offset, str) else None)

    def for_new(self, offset: Any, order: RowOrder, table: Table | None) -> Floats | None:
        """The offset of each new row; NaN where it is missing."""
        if offset is None:
            if not self.given:
                return None
            if self.column is None or table is None or self.column not in table:
                source = "an array" if self.column is None else f"column {self.column!r}, which new lacks"
                raise AkaikeError(f"the fit's offset was {source}: pass offset for the new rows, or offset=0")
            offset = self.column
        column = read_option(offset, "offset", order, table)
        values = numbers_of(column)
        require_finite(np.where(np.isnan(values), 0.0, values), column.name, None)
        return values.copy()
