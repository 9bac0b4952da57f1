"""The values of one factor of a formula, numeric or categorical, in the fitted data and in new data."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from .._checks import Floats, Integers, floats, near_match
from .._errors import AkaikeError
from .columns import Column, require_finite, require_length, user_row
from .expressions import Expression
from .matrix import require_room
from .operands import parts_of, unwrapped
from .reading import read_column
from .scope import Categorical
from .text import numbers_of, refuse_unlikely_factor

#: Values that agree to this share of the largest differ by rounding alone.
_ROUNDING = 1e-9


class ModelFrame:
    """As in R: the columns that a formula reads, in the rows that are used."""

    def __init__(self, columns: Mapping[str, Column], rows: Integers | None, n_input: int) -> None:
        self.columns = {name: column.take(rows) for name, column in columns.items()}
        self.rows, self._n_input = rows, n_input
        self.count = n_input if rows is None else len(rows)

    @classmethod
    def of_complete(
        cls, columns: Mapping[str, Column], needs: Iterable[Expression], count: int
    ) -> "ModelFrame":
        """Of the rows that have every value which these expressions need."""
        masks = [columns[name].missing() for expression in needs for name in expression.required]
        return cls(columns, np.flatnonzero(~np.any(masks, axis=0)) if np.any(masks) else None, count)

    def row(self, position: Any) -> int:
        return user_row(self.rows, position)

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """From the used rows to all the rows, with `fill` in the others."""
        if self.rows is None:
            return values
        whole = np.full((self._n_input, *values.shape[1:]), fill)
        whole[self.rows] = values
        return whole

    def column(self, expression: Expression) -> Column:
        """The value of an expression that has to give one column."""
        return self.as_column(self.unchecked_column(expression), expression.name)

    def unchecked_column(self, expression: Expression) -> Column:
        """The same, with any missing or infinite values."""
        value = expression.evaluate(self.columns)
        if isinstance(value, Categorical):
            return _read(value.data, expression.name)._replace(declared=True)
        return _read(value, expression.name)

    def as_column(self, value: Any, name: str) -> Column:
        column = _read(value, name)
        require_length(column.values, self.count, repr(name))
        if column.is_numeric:
            require_finite(column.values, column.name, self.rows)
        elif (mask := column.missing()).any():
            raise AkaikeError(f"{name!r} gives no value at row {self.row(np.argmax(mask))}: cover every row")
        return column


class RowProbes:
    """Checks, before a prediction, that an expression's value in a row does not depend on the other rows.

    The fitted rows with the least and the greatest value are each evaluated apart from the rest. Code such as
    `x - x.mean()` then gives something else than it did in the fit.
    """

    def __init__(self, expression: Expression, frame: ModelFrame, values: np.ndarray) -> None:
        self._name = expression.name
        #: Each row on its own, with the value that it had among all the rows. Emptied once they agree.
        self._untried: list[tuple[ModelFrame, np.ndarray]] = []
        if not expression.is_lookup:
            own = {name: frame.columns[name] for name in expression.variables}
            first = values.reshape(len(values), -1)[:, 0]
            for row in (first.argmin(), first.argmax()):
                rows = np.array([row, row])
                self._untried.append((ModelFrame(own, rows, frame.count), values[rows]))

    def require_row_by_row(self, evaluate: Callable[[ModelFrame], np.ndarray]) -> None:
        probes = self._untried
        scale = max((np.abs(known).max() for _, known in probes), default=0)
        try:
            agree = all(np.abs(evaluate(rows) - known).max() <= _ROUNDING * scale for rows, known in probes)
        except AkaikeError:
            agree = False
        if not agree:
            raise AkaikeError(
                f"{self._name!r} depends on other rows, so it would mean something else in new data: "
                "use center() or scale(), which remember the fitted data, or compute it as a column"
            )
        self._untried = []


class Factor:
    """A part of a term, as `a` and `log(b)` are of `a:log(b)`, whether numeric or categorical.

    Its values are a matrix of numbers, or a vector of positions in `levels`.
    """

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.name = expression.name
        self.levels: list[Any] | None = None
        #: The names of its columns, if its code gives several, as a spline does.
        self._fields: list[Any] | None = None
        self._contrasts: Any = TreatmentContrasts()

    def learn(self, frame: ModelFrame, freq_weights: Floats | None) -> np.ndarray:
        """The values in the fitted data, which fix the levels and what transforms remember."""
        value = self.expression.evaluate(frame.columns)
        if freq_weights is not None and self.expression.state:
            self.expression.learn(frame.columns, np.arange(frame.count), freq_weights)
            value = self.expression.evaluate(frame.columns)
        values: np.ndarray
        if (parts := parts_of(value)) is not None:
            self._fields = list(parts)
            values = self._matrix(parts, frame)
        elif isinstance(value, Categorical):
            values = self._learn_levels(frame.as_column(value.data, self.name), value.levels, frame)
            self._choose_contrasts(value.contrasts)
        elif (column := frame.as_column(value, self.name)).levels is None:
            values = numbers_of(column)[:, None]
        else:
            if not column.declared:
                refuse_unlikely_factor(column, self.name)
            values = self._learn_levels(column, None, frame)
        self._probes = RowProbes(self.expression, frame, values)
        return values

    def apply(self, frame: ModelFrame) -> np.ndarray:
        """The values in new data."""
        self._probes.require_row_by_row(self._values)
        return self._values(frame)

    @property
    def is_plain_factor(self) -> bool:
        """Whether it is categorical, with contrasts that are sure to be independent."""
        return self.levels is not None and not isinstance(self._contrasts, CustomContrasts)

    def names(self, contrasts: bool) -> list[str]:
        """Of its columns, when coded by contrasts or else by an indicator for each level."""
        if self.levels is None:
            return [self.name] if self._fields is None else [f"{self.name}[{key}]" for key in self._fields]
        if not contrasts:
            return [f"{self.name}[{level}]" for level in self.levels]
        pattern = self._contrasts.get_factor_format(self.levels)
        fields = self._contrasts.get_coding_column_names(self.levels)
        return [pattern.format(name=self.name, field=field) for field in fields]

    def columns(self, values: np.ndarray, contrasts: bool) -> np.ndarray:
        if self.levels is None:
            return values
        if not contrasts:
            return values[:, None] == np.arange(len(self.levels))
        if isinstance(self._contrasts, TreatmentContrasts):
            return values[:, None] == self._treated_levels
        return self._coding_matrix[values]

    @cached_property
    def _treated_levels(self) -> Integers:
        """All but the reference level."""
        treated = set(self._contrasts.get_coding_column_names(self.levels))
        return np.flatnonzero([level in treated for level in self.levels or ()])

    @cached_property
    def _coding_matrix(self) -> Floats:
        return floats(self._contrasts.get_coding_matrix(self.levels), f"the contrasts of {self.name!r}")

    def _values(self, frame: ModelFrame) -> np.ndarray:
        if self._fields is not None:
            return self._matrix(parts_of(self.expression.evaluate(frame.columns)) or {}, frame)
        column = frame.column(self.expression)
        if self.levels is None:
            return numbers_of(column)[:, None]
        return level_codes(self.name, column.as_labels(), self.levels, frame)

    def _matrix(self, parts: Mapping[Any, Any], frame: ModelFrame) -> Floats:
        if not parts or list(parts) != self._fields:
            raise AkaikeError(f"{self.name!r} must give one or more columns, and the same ones for any data")
        return np.column_stack([numbers_of(frame.as_column(part, self.name)) for part in parts.values()])

    def _learn_levels(self, column: Column, order: Any, frame: ModelFrame) -> Integers:
        labels = column.as_labels()
        self.levels = list(labels.levels or ())
        if order is not None:
            if not np.iterable(order):
                raise AkaikeError(f"the levels of {self.name!r} must be a list")
            present = set(map(_spelling, self.levels))
            self.levels = list(dict.fromkeys(level for level in order if _spelling(level) in present))
        codes = labels.values if order is None else level_codes(self.name, labels, self.levels, frame)
        if len(self.levels) < 2:
            raise AkaikeError(
                f"{self.name!r} has only one level, {self.levels[0]!r}, in the rows used: "
                "remove it from the formula"
            )
        require_room(frame.count, len(self.levels), {self.name: len(self.levels) - 1})
        return codes

    def _choose_contrasts(self, contrasts: Any) -> None:
        if contrasts is None:
            return
        try:
            contrasts = contrasts() if isinstance(contrasts, type) else contrasts
            self._contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
            self.columns(np.array([len(self.levels or ()) - 1]), contrasts=True)
        except Exception as error:
            raise AkaikeError(
                f"the contrasts of {self.name!r} do not suit the levels present, {self.levels}: {error}"
            ) from error


def level_codes(name: str, labels: Column, levels: list[Any], frame: ModelFrame) -> Integers:
    """Each row's position in `levels`. Refuses any other label."""
    positions = {_spelling(level): position for position, level in enumerate(levels)}
    found = labels.levels or ()
    codes = np.array([positions.get(_spelling(level), -1) for level in found], np.int64)[labels.values]
    if (codes < 0).any():
        place = np.argmax(codes < 0)
        level = found[labels.values[place]]
        raise AkaikeError(
            f"{name!r} is {level!r} at row {frame.row(place)}, which is not a level "
            f"in the fit: {near_match(level, positions)}"
        )
    return codes


def _read(value: Any, name: str) -> Column:
    return value if isinstance(value, Column) else read_column(unwrapped(value), repr(name))


def _spelling(level: Any) -> str:
    """The same for 1, 1.0, True and "1", as containers and files turn one into another."""
    is_whole = isinstance(level, bool | np.bool_) or (isinstance(level, float) and level.is_integer())
    return str(int(level) if is_whole else level).strip()
