"""The code of one factor, such as `x` or `center(log(x))`, bound to its columns and functions."""

import ast
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np

from .._checks import Floats, Integers
from .._errors import AkaikeError
from .binding import Binder, namespace, unknown_name
from .columns import Column
from .names import shown
from .operands import as_series
from .r_habits import r_habit
from .table import Table
from .text import refuse_misread

#: A column that is used only through these methods may have missing values, and lose no row.
_HANDLE_MISSING = ("fillna", "isna", "isnull", "notna", "notnull")
#: Transforms take no weights, so they learn from rows that are repeated in memory.
_MOST_REPEATED_ROWS = 50_000_000


def bind(code: str, table: Table, scope: MutableMapping[str, Any]) -> tuple[ast.expr, Binder]:
    """A factor's syntax tree, and what the names in it stand for."""
    name, source = shown(code), code.strip()
    binder = Binder(source, table, scope)
    if _is_name(code) and name in table:
        return binder.column(table.name_of(name)), binder
    if _is_name(code) and "." in code and code.partition(".")[0] not in scope:
        raise unknown_name(name, table)
    try:
        tree = binder.visit(ast.parse(source, mode="eval").body)
    except SyntaxError as error:
        raise _error(name, error) from None
    if isinstance(tree, ast.Name) and not binder.columns:
        raise unknown_name(name, table)
    return tree, binder


class Expression:
    """Remembers what its transforms learn from the first data, such as a mean or knots."""

    def __init__(self, name: str, tree: ast.expr, binder: Binder) -> None:
        self.name = name
        self._time_types: dict[str, Any] = {}
        required = _identifiers(tree)
        self._columns = {each: binder.columns[each] for each in required if each in binder.columns}
        self._constants = {each: binder.constants[each] for each in required if each in binder.constants}
        self.state: dict[str, dict[str, Any]] = {each: {} for each in binder.states if each in required}
        self._code = None if isinstance(tree, ast.Name) and self._columns else ast.unparse(tree)
        #: The names of the columns that it reads, and of those in which a missing value loses the row.
        self.variables = list(self._columns.values())
        self.required = [column for each, column in self._columns.items() if required[each]]

    @property
    def is_lookup(self) -> bool:
        """Whether it is just the name of a column."""
        return self._code is None

    def evaluate(
        self, columns: Mapping[str, Column], given: Mapping[str, Any] | None = None, on_invalid: Any = None
    ) -> Any:
        """`given` holds further values by name. NumPy calls `on_invalid` when it makes a NaN."""
        if self._code is None:
            return columns[self.variables[0]]
        names = {**namespace(self._constants), **(given or {}), **self.state}
        try:
            for identifier, name in self._columns.items():
                series = as_series(columns[name])
                if series.dtype.kind in "Mm":
                    # New times take the unit and zone of the first, on which their numbers depend.
                    series = series.astype(self._time_types.setdefault(name, series.dtype))
                names[identifier] = series
            with np.errstate(all="ignore", invalid="call" if on_invalid else "ignore", call=on_invalid):
                return eval(self._code, names)
        except Exception as error:
            for name in self.variables:
                refuse_misread(columns[name])
            raise _error(self.name, error) from error

    def forget(self) -> None:
        self.state = {identifier: {} for identifier in self.state}

    def learn(self, columns: Mapping[str, Column], rows: Integers, freq_weights: Floats | None) -> None:
        """Learns afresh from these rows, each as often as its frequency weight says."""
        if freq_weights is not None:
            if freq_weights.sum() > _MOST_REPEATED_ROWS:
                raise AkaikeError(
                    f"{self.name!r} would be learnt from more than {_MOST_REPEATED_ROWS:,} repeated rows: "
                    "compute it as a column beforehand"
                )
            rows = np.repeat(rows, freq_weights.astype(np.int64))
        self.forget()
        self.evaluate({name: columns[name].take(rows) for name in self.variables})


def _identifiers(tree: ast.AST) -> dict[str, bool]:
    """Each name in the code, and whether it is used anywhere but under `fillna` or its kin."""
    found: dict[str, bool] = {}
    pending = [(tree, True)]
    while pending:
        node, required = pending.pop()
        if isinstance(node, ast.Name):
            found[node.id] = found.get(node.id, False) or required
            continue
        required &= not (isinstance(node, ast.Attribute) and node.attr in _HANDLE_MISSING)
        pending += [(child, required) for child in ast.iter_child_nodes(node)][::-1]
    return found


def _is_name(code: str) -> bool:
    return code.replace(".", "_").isidentifier()


def _error(name: str, error: Exception) -> AkaikeError:
    advice = r_habit(name) or "correct it, or compute it as a column beforehand"
    return AkaikeError(f"cannot evaluate {name!r} ({type(error).__name__}: {error}): {advice}")
