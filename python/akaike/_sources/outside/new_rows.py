"""The rows at which outside fits predict, read once for all the models."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from ..._checks import Floats, floats
from ..._design.columns import is_pandas, require_finite
from ..._design.offsets import OffsetOption
from ..._design.row_order import RowOrder
from ..._design.table import Table, has_named_columns
from ..._design.text import numbers_of
from ..._errors import AkaikeError


class NewRows:
    """A frame or a matrix, or None for the rows that were fitted."""

    def __init__(self, new: Any, offset: Any = None) -> None:
        if new is None and offset is not None:
            raise AkaikeError("offset goes with new data: pass the data again as `new`")
        self.new, self.given_offset = new, offset
        self.table = Table(new, "new") if has_named_columns(new) else None
        #: The design columns worked out so far, which models share.
        self.columns: dict[Hashable, Floats] = {}

    @cached_property
    def matrix(self) -> Floats:
        matrix = floats(self.new, "new").copy()
        if matrix.ndim != 2:
            raise AkaikeError(
                f"new must be a data frame, or a matrix with a row for each case, not of shape {matrix.shape}"
            )
        return matrix

    @cached_property
    def order(self) -> RowOrder:
        return RowOrder(len(self.matrix)) if self.table is None else self.table.order

    @cached_property
    def offset(self) -> Floats | None:
        """The offset that the user passed for these rows, if any."""
        return OffsetOption.of(None).for_new(self.given_offset, self.order, self.table)

    def numbers(self, name: str) -> Floats:
        return np.array(numbers_of(self._named().read(name)))

    def series(self, name: str) -> Any:
        return series_of(self.new, self._named(), name)

    def _named(self) -> Table:
        if self.table is None:
            raise AkaikeError(
                f"new must be a data frame or a dict of columns, as in the fit, not {type(self.new).__name__}"
            )
        return self.table


def refuse_infinite(column: Floats, name: str) -> None:
    """A missing value is allowed, and makes its row's prediction NaN."""
    require_finite(np.nan_to_num(column, posinf=np.inf, neginf=-np.inf), name, None)


def series_of(data: Any, table: Table, name: str) -> Any:
    """A column as a pandas series. A pandas frame's own is left as it is, with its spelling of the labels."""
    from ..._design.operands import as_series

    column = table.read(name)
    return data[name] if is_pandas(data) and name in data else as_series(column)
