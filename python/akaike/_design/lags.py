"""Lags, and any other transform that depends on the order of the rows.

Such a transform has to see all the rows, whereas the rest of a formula sees only those that are used. So
each is cut out of its factor and computed first, as one more column, whose missing values then drop rows
like any other's: `center(lag(z))` becomes `center` of a column. A function that is not known is tried on
shuffled rows. It depends on their order unless its values are shuffled in the same way.
"""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import Bools, Floats, Integers
from .._errors import AkaikeError
from .binding import NESTED_SCOPES, Binder
from .columns import Column, require_finite, require_length
from .expressions import Expression
from .operands import parts_of, real, unwrapped
from .reading import read_column
from .row_order import RowOrder

#: These move values between rows, missing values included.
_SHIFTS = ("lag", "shift", "diff")
#: These depend on the order without a trial. With few missing values, a fill could pass one by chance.
_ORDERED = (*_SHIFTS, "ffill", "bfill", "interpolate")
#: These make missing values on purpose.
_MASKS = ("where", "mask", "replace")
#: Relative to the largest value, and far above the rounding error of summing in another order.
_ROUNDING = 1e-9

_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare)
_COMPUTATIONS = (*_OPERATIONS, ast.Call, ast.Subscript, ast.Attribute, ast.IfExp, ast.ListComp)


def refuse_new_rows(lagged: str | None) -> None:
    """There are no predictions if an expression, named by `lagged`, depends on the order of the rows."""
    if lagged:
        raise AkaikeError(
            f"{lagged!r} depends on other rows and their order, and it is unclear which rows come "
            "before the new ones: compute it as a column, in the fitted data and in the new"
        )


class Lags:
    """Adds the lags of a formula's factors to its columns."""

    def __init__(self, columns: dict[str, Column], order: RowOrder) -> None:
        self._columns, self._order = columns, order
        self._lags: list[_Lag] = []
        #: The nodes that are known not to depend on the order of the rows.
        self._unordered: set[ast.AST] = set()
        #: The columns that were added.
        self.names: set[str] = set()

    def cut_from(self, tree: ast.expr, binder: Binder) -> ast.expr:
        """The tree with a column in place of each lag."""
        if isinstance(tree, ast.Name) or not _has_unknown_call(tree, binder):
            return tree
        return self._visit(tree, None, binder)

    def first_among(self, expressions: Iterable[Expression]) -> str | None:
        """The name of an expression that holds a lag, if any does."""
        return next((each.name for each in expressions if self.names.intersection(each.variables)), None)

    def relearn(self, rows: Integers | None, freq_weights: Floats | None) -> None:
        """Computes the lags again, so that the `center` of `lag(center(z))` learns from the used rows."""
        if any(operand.state for lag in self._lags for operand in lag.operands.values()):
            for lag in self._lags:
                self._columns |= lag.compute(self._columns, rows, freq_weights)

    def _visit(self, node: Any, parent: ast.AST | None, binder: Binder) -> Any:
        """Cuts the lags out of `node` from the leaves up, so that each cut is as small as it can be."""
        # Whether it is known, without a trial, not to depend on the order.
        is_known = isinstance(node, ast.Name | ast.Constant)
        if not is_known and not isinstance(node, NESTED_SCOPES):
            consumer = parent if isinstance(node, ast.keyword) else node
            for field, value in ast.iter_fields(node):
                if isinstance(value, ast.AST) and not (field == "func" and node in binder.row_wise):
                    setattr(node, field, self._visit(value, consumer, binder))
                elif isinstance(value, list):
                    value[:] = [self._visit(each, node, binder) if each else each for each in value]
            children = (
                each for each in ast.iter_child_nodes(node) if each is not getattr(node, "func", None)
            )
            is_known = not isinstance(node, _COMPUTATIONS) or _is_row_wise(node, binder)
            is_known = is_known and self._unordered.issuperset(children)
        if is_known:
            self._unordered.add(node)
        elif isinstance(node, _COMPUTATIONS) and node is not getattr(parent, "func", None):
            return self._try(node, parent, binder)
        return node

    def _try(self, node: ast.expr, parent: ast.AST | None, binder: Binder) -> ast.expr:
        """Evaluates `node` on shuffled rows, and cuts it out if it depends on their order."""
        expression = Expression(binder.text(node), node, binder)
        count = self._order.count
        columns = {name: self._columns[name] for name in expression.variables}
        value = _attempt(expression, columns, None)
        is_listed = _callee(node) in _ORDERED and bool(_as_columns(value, count))
        # None if the trial cannot tell, as the value has no entry for each row.
        ordered = is_listed or _depends_on_order(expression, columns, np.arange(count), value)
        if not ordered and len(rows := np.flatnonzero(~_any_missing(columns, columns, count))) < count:
            # A missing value can hide the order, by making a function fail or all of its values missing.
            in_complete = _attempt(expression, columns, rows)
            ordered = _depends_on_order(expression, columns, rows, in_complete) or ordered
        if not ordered:
            if ordered is False or not columns:
                self._unordered.add(node)
            return node
        # A column is read back as a plain Series, and unknown code may need the value's own type or index.
        is_plain = isinstance(value, pd.Series) and value.index.equals(pd.RangeIndex(count))
        if parent is None or (parts_of(value) is None and (is_plain or _is_row_wise(parent, binder))):
            return self._cut(node, binder)
        return node

    def _cut(self, node: ast.expr, binder: Binder) -> ast.expr:
        lag = _Lag(node, binder, self._unordered, self._order)
        columns = lag.compute(self._columns, None, None)
        self._lags.append(lag)
        self._columns |= columns
        self.names.update(columns)
        names: list[ast.expr] = [binder.column(name) for name in columns]
        cut = (
            names[0]
            if lag.fields is None
            else ast.Dict([ast.Constant(str(key)) for key in lag.fields], names)
        )
        self._unordered.add(cut)
        return ast.copy_location(cut, node)


class _Operands(ast.NodeTransformer):
    """Puts a name in place of each part of a lag that is computed from columns, whatever their order."""

    def __init__(self, binder: Binder, unordered: set[ast.AST]) -> None:
        self._binder, self._unordered = binder, unordered
        self.found: dict[str, Expression] = {}
        #: Those that make missing values on purpose.
        self.masked: set[str] = set()

    def visit(self, node: Any) -> Any:
        if not isinstance(node, ast.expr) or node not in self._unordered or type(node) not in _COMPUTATIONS:
            return self.generic_visit(node)
        operand = Expression(self._binder.text(node), node, self._binder)
        if not operand.variables:
            return node
        identifier = f"_operand_{len(self.found)}"
        self.found[identifier] = operand
        if any(_callee(part) in _MASKS for part in ast.walk(node)):
            self.masked.add(identifier)
        return ast.Name(identifier)


class _Lag:
    """One transform of all the rows. Operands, as `log(z)` is of `lag(log(z))`, are checked first."""

    def __init__(self, node: ast.expr, binder: Binder, unordered: set[ast.AST], order: RowOrder) -> None:
        self._order, self._is_shift = order, _callee(node) in _SHIFTS
        #: The names of its columns, if it has several.
        self.fields: list[Any] | None = None
        operands = _Operands(binder, unordered)
        self._expression = Expression(binder.text(node), operands.visit(node), binder)
        self.operands, self._masked = operands.found, operands.masked

    def compute(
        self, columns: Mapping[str, Column], used: Integers | None, freq_weights: Floats | None
    ) -> dict[str, Column]:
        for expression in (self._expression, *self.operands.values()):
            for name in expression.variables:
                _require_valid(columns[name], columns[name].missing())
        given = {name: self._operand(name, columns, used, freq_weights) for name in self.operands}
        invalid: list[Any] = []
        self._expression.forget()
        value = self._expression.evaluate(columns, given, lambda *flag: invalid.append(flag))
        name = self._expression.name
        parts = parts_of(value)
        self.fields = None if parts is None else list(parts)
        named = {name: unwrapped(value)} if parts is None else {f"{name}[{key}]": parts[key] for key in parts}
        found = {repr(name): self._read(part, repr(name)) for name, part in named.items()}
        for column in found.values():
            is_missing = column.missing()
            if invalid and is_missing.any():
                # The function made a NaN, as by the log of a negative number. Report the first one after any
                # leading rows that a lag leaves empty.
                after_start = is_missing & np.logical_or.accumulate(~is_missing)
                is_missing[np.argmax(after_start) or np.flatnonzero(is_missing)[-1]] = False
            _require_valid(column, is_missing)
        return found

    def _operand(
        self, name: str, columns: Mapping[str, Column], used: Integers | None, freq_weights: Floats | None
    ) -> Any:
        operand, count = self.operands[name], self._order.count
        is_missing = _any_missing(columns, operand.required, count)
        if operand.state:
            rows = np.arange(count) if used is None else used
            known = ~is_missing[rows]
            operand.learn(columns, rows[known], None if freq_weights is None else freq_weights[known])
        value = operand.evaluate(columns)
        for column in _as_columns(value, count) or ():
            column = column._replace(name=repr(operand.name))
            _require_valid(column, column.missing() if name in self._masked else is_missing)
            if self._is_shift and np.ndim(value) == 1 and (is_missing & ~column.missing()).any():
                # A condition on a missing value is missing, though pandas calls it false.
                masked = pd.Series(real(value)).mask(is_missing)
                return masked if isinstance(value, pd.Series) else masked.to_numpy()
        return value

    def _read(self, value: Any, name: str) -> Column:
        count = self._order.count
        if isinstance(value, pd.Series) and not self._order.has_index(value.index):
            # pandas' grouped windows come back group by group, with each row's position as the last label.
            positions = value.index.get_level_values(-1)
            if positions.dtype.kind == "i" and positions.sort_values().equals(pd.RangeIndex(count)):
                value = value.iloc[positions.argsort()]
            elif value.index.nlevels > 1:
                raise AkaikeError(f"{name} does not say which row each value is for: compute it as a column")
        column = read_column(value, name)
        require_length(column.values, count, name)
        return column


def _callee(node: ast.AST) -> str | None:
    function = getattr(node, "func", None)
    return getattr(function, "attr", getattr(function, "id", None))


def _is_row_wise(node: ast.AST, binder: Binder) -> bool:
    return node in binder.row_wise or (
        isinstance(node, _OPERATIONS) and not isinstance(getattr(node, "op", None), ast.MatMult)
    )


def _has_unknown_call(tree: ast.expr, binder: Binder) -> bool:
    return any(isinstance(node, _COMPUTATIONS) and not _is_row_wise(node, binder) for node in ast.walk(tree))


def _any_missing(columns: Mapping[str, Column], names: Iterable[str], count: int) -> Bools:
    return np.any([np.zeros(count, bool), *(columns[name].missing() for name in names)], axis=0)


def _require_valid(column: Column, excused: Bools) -> None:
    """Numbers must be finite, except in the `excused` rows."""
    if column.is_numeric:
        require_finite(np.where(excused, 0.0, column.values), column.name, None)


def _attempt(expression: Expression, columns: Mapping[str, Column], rows: Integers | None) -> Any:
    """None if it fails, which the factor reports if it fails on the used rows too."""
    expression.forget()
    try:
        return expression.evaluate({name: column.take(rows) for name, column in columns.items()})
    except AkaikeError:
        return None


def _as_columns(value: Any, count: int) -> list[Column] | None:
    """None unless the value has an entry for each row."""
    parts = parts_of(value)
    values = [unwrapped(value)] if parts is None else list(parts.values())
    if not all(
        getattr(each, "shape", 0) == (count,) or (type(each) is list and len(each) == count)
        for each in values
    ):
        return None
    try:
        return [read_column(each, "") for each in values]
    except AkaikeError:
        return None


def _depends_on_order(
    expression: Expression, columns: Mapping[str, Column], rows: Integers, value: Any
) -> bool | None:
    """Whether shuffling these rows does more than shuffle the expression's `value` in them.

    None if that value has no entry for each row.
    """
    if not (plain := _as_columns(value, len(rows))):
        return None
    shuffle = np.random.default_rng(0).permutation(len(rows))
    shuffled = _as_columns(_attempt(expression, columns, rows[shuffle]), len(rows)) or []
    return len(shuffled) != len(plain) or not all(
        _agree(first.take(shuffle), second) for first, second in zip(plain, shuffled, strict=True)
    )


def _agree(first: Column, second: Column) -> bool:
    if first.levels is not None and second.levels is not None:
        labels = [
            np.array([*map(str, each.levels or ()), None], object)[each.values] for each in (first, second)
        ]
        return np.array_equal(*labels)
    if not (first.is_numeric and second.is_numeric):
        return first.values.dtype == second.values.dtype and np.array_equal(first.values, second.values, True)
    largest = np.abs(first.values[np.isfinite(first.values)]).max(initial=0)
    return np.allclose(first.values, second.values, rtol=0, atol=_ROUNDING * largest, equal_nan=True)
