"""Groups of rows that share the labels of one or more expressions."""

from typing import Any

import numpy as np

from .._checks import Integers
from .._errors import AkaikeError
from .expressions import Expression
from .factors import ModelFrame, level_codes
from .table import Table


class Grouping:
    """Unlike a factor it is never coded as columns, so it may have any number of levels."""

    def __init__(self, expressions: list[Expression]) -> None:
        self.expressions = expressions
        self.name = ":".join(expression.name for expression in expressions)
        self.labels: list[Any] = []
        #: For each expression: its levels, and the pairs that occur of the groups so far and those levels.
        self._stages: list[tuple[list[Any], Integers]] = []

    def learn(self, frame: ModelFrame) -> Integers:
        """Each fitted row's position in `labels`."""
        codes = np.zeros(frame.count, np.int64)
        for expression in self.expressions:
            column = frame.column(expression).as_labels()
            levels = list(column.levels or ())
            pairs, codes = np.unique(codes * len(levels) + column.values, return_inverse=True)
            parts = (divmod(pair, len(levels)) for pair in pairs.tolist())
            self.labels = [f"{self.labels[a]}:{levels[b]}" for a, b in parts] if self._stages else levels
            self._stages.append((levels, pairs))
        return codes

    def codes_in(self, new: Any) -> Integers:
        table = Table(new, "new")
        columns = {name: table.read(name) for each in self.expressions for name in each.variables}
        frame = ModelFrame.of_complete(columns, self.expressions, table.order.count)
        codes, result = np.zeros(frame.count, np.int64), np.full(table.order.count, -1)
        for expression, (levels, pairs) in zip(self.expressions, self._stages, strict=True):
            own = level_codes(expression.name, frame.column(expression).as_labels(), levels, frame)
            wanted = codes * len(levels) + own
            codes = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
            if (unseen := pairs[codes] != wanted).any():
                raise AkaikeError(
                    f"row {frame.row(unseen.argmax())} of new has a combination of {self.name!r} that is "
                    "not in the fit: correct that row or leave it out"
                )
        result[slice(None) if frame.rows is None else frame.rows] = codes
        return result
