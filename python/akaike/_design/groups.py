"""Groups of rows that share the labels of one or more expressions."""

from functools import partial
from typing import Any

import numpy as np

from .._checks import Integers
from .._errors import AkaikeError
from .expressions import Expression
from .factors import ModelFrame, RowProbes, level_codes
from .lags import refuse_new_rows
from .table import Table
from .text import refuse_two_spellings


class Grouping:
    """Unlike a factor it is never coded as columns, so it may have any number of levels."""

    def __init__(self, expressions: list[Expression], lagged: str | None) -> None:
        """`lagged` names an expression that depends on the order of the rows, if any does."""
        self.expressions, self._lagged = expressions, lagged
        self.name = ":".join(expression.name for expression in expressions)
        self.labels: list[Any] = []
        #: Each expression in turn divides the groups so far. For each: its levels, the pairs of a group and
        #: a level that occur (as group * number of levels + level), and its check for new data.
        self._stages: list[tuple[list[Any], Integers, RowProbes]] = []

    def learn(self, frame: ModelFrame) -> Integers:
        """Each fitted row's position in `labels`."""
        codes = np.zeros(frame.count, np.int64)
        for expression in self.expressions:
            column = frame.column(expression).as_labels()
            if not column.declared:
                refuse_two_spellings(column, expression.name)
            levels = list(column.levels or ())
            pairs, codes = np.unique(codes * len(levels) + column.values, return_inverse=True)
            parts = (divmod(pair, len(levels)) for pair in pairs.tolist())
            self.labels = [f"{self.labels[a]}:{levels[b]}" for a, b in parts] if self._stages else levels
            self._stages.append((levels, pairs, RowProbes(expression, frame, column.values)))
        return codes

    def codes_in(self, new: Any) -> Integers:
        refuse_new_rows(self._lagged)
        table = Table(new, "new")
        columns = {name: table.read(name) for each in self.expressions for name in each.variables}
        frame = ModelFrame.of_complete(columns, self.expressions, table.order.count)
        codes = np.zeros(frame.count, np.int64)
        for expression, (levels, pairs, probes) in zip(self.expressions, self._stages, strict=True):
            probes.require_row_by_row(partial(_codes, expression, levels))
            wanted = codes * len(levels) + _codes(expression, levels, frame)
            codes = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
            if (unseen := pairs[codes] != wanted).any():
                raise AkaikeError(
                    f"row {frame.row(unseen.argmax())} of new has a combination of {self.name!r} that is "
                    "not in the fit: correct that row or leave it out"
                )
        return frame.spread(codes, -1)


def _codes(expression: Expression, levels: list[Any], frame: ModelFrame) -> Integers:
    return level_codes(expression.name, frame.column(expression).as_labels(), levels, frame)
