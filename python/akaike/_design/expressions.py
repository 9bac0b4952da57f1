"""The code of one factor, such as `x` or `center(log(x))`, bound to its columns and functions."""

import ast
import copy
import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.stateful_transforms import stateful_eval

from .._checks import near_match
from .._errors import AkaikeError
from .columns import Column
from .scope import BUILT_IN, RESERVED
from .syntax import r_habit, shown
from .table import Table
from .text import refuse_misread

_HANDLE_MISSING = ("fillna", "isna", "isnull", "notna", "notnull")


class _Module(NamedTuple):
    """Stands for a module, which would not pickle."""

    name: str


class Expression:
    """Remembers what its transforms learn from the first data, such as a mean or knots."""

    def __init__(self, code: str, table: Table, scope: Mapping[str, Any]) -> None:
        self.name = shown(code)
        self.state: dict[str, Any] = {}
        self._code: str | None = None
        self._constants: dict[str, Any] = {}
        #: The names of the columns that it reads, and of those in which a missing value loses the row.
        self.variables: list[str]
        self.required: list[str]
        if _is_name(code) and self.name in table:
            self.variables = self.required = [table.name_of(self.name)]
            return
        if _is_name(code) and "." in code and code.partition(".")[0] not in scope:
            raise _unknown(self.name, table)
        binder = _Binder(table, scope)
        try:
            tree = binder.visit(ast.parse(code.strip(), mode="eval").body)
        except SyntaxError as error:
            raise self._error(error) from None
        self.variables, self.required = list(binder.variables), list(binder.required)
        if not isinstance(tree, ast.Name):
            self._code, self._constants = ast.unparse(tree), binder.constants
        elif not self.variables:
            raise _unknown(self.name, table)

    @property
    def is_lookup(self) -> bool:
        return self._code is None

    def evaluate(self, columns: Mapping[str, Column]) -> Any:
        if self._code is None:
            return columns[self.variables[0]]
        names = dict(BUILT_IN)
        for name, value in self._constants.items():
            names[name] = importlib.import_module(value.name) if isinstance(value, _Module) else value
        for position, name in enumerate(self.variables):
            names[f"_column_{position}"] = _as_series(columns[name])
        try:
            with np.errstate(all="ignore"):
                return stateful_eval(self._code, names, None, self.state, None)
        except Exception as error:
            for name in self.variables:
                refuse_misread(columns[name])
            raise self._error(error) from error

    def _error(self, error: Exception) -> AkaikeError:
        advice = r_habit(self.name) or "correct it, or compute it as a column beforehand"
        return AkaikeError(f"cannot evaluate {self.name!r} ({type(error).__name__}: {error}): {advice}")


def _is_name(code: str) -> bool:
    return code.replace(".", "_").isidentifier()


def _unknown(name: str, table: Table) -> AkaikeError:
    advice = r_habit(name) or near_match(name, table.names)
    return AkaikeError(f"the formula names {name!r}, which is not a column of the data: {advice}")


def _as_series(column: Column) -> Any:
    if column.levels is None:
        return pd.Series(column.values, copy=True)
    if column.declared:
        return pd.Series(pd.Categorical.from_codes(column.values, pd.Index(column.levels), ordered=True))
    return pd.Series(np.array([*column.levels, None], object)[column.values], dtype=object)


class _Binder(ast.NodeTransformer):
    """Renames columns, so that one called `C` or `log` hides no function, and copies the caller's values."""

    def __init__(self, table: Table, scope: Mapping[str, Any]) -> None:
        self._table, self._scope = table, scope
        self._local: set[str] = set()
        self.variables: dict[str, int] = {}
        self.required: dict[str, None] = {}
        self.constants: dict[str, Any] = {}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda):
            self._local.update(argument.arg for argument in node.args.args)
        for loop in getattr(node, "generators", ()):
            self._local.update(name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name))
        return super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name) or function.id in self._local:
            return self.generic_visit(node)
        name = function.id
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(self._table.name_of(str(node.args[0].value)))
        if name not in RESERVED and callable(self._scope.get(name)):
            function.id = f"_function_{name}"
            self.constants[function.id] = self._scope[name]
        elif name in BUILT_IN:
            function.id = name
        else:
            advice = r_habit(f"{name}(") or "define or import it where the formula is used"
            raise AkaikeError(f"the formula calls {name}(), which is not a known function: {advice}")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (dotted := ast.unparse(node)) in self._table:
            return self._column(self._table.name_of(dotted))
        if node.attr in _HANDLE_MISSING and isinstance(node.value, ast.Name):
            node.value = self.visit_Name(node.value, required=False)
            return node
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name, required: bool = True) -> ast.Name:
        name = shown(node.id)
        if name in self._local:
            return node
        if name in self._table:
            return self._column(self._table.name_of(name), required)
        if name not in self._scope:
            if name in BUILT_IN:
                return node
            raise _unknown(name, self._table)
        value = self._scope[name]
        if self._is_column(value):
            return self._column(name, required)
        if isinstance(value, ModuleType):
            value = _Module(value.__name__)
        elif not callable(value):
            try:
                value = copy.deepcopy(value)
            except TypeError as error:
                raise AkaikeError(
                    f"the formula names {name!r}, which is neither a column nor data"
                ) from error
        self.constants[f"_value_{name}"] = value
        return ast.Name(f"_value_{name}")

    def _is_column(self, value: Any) -> bool:
        count = self._table.order.count
        return (
            len(value) == count if isinstance(value, list | range) else getattr(value, "shape", 0) == (count,)
        )

    def _column(self, name: str, required: bool = True) -> ast.Name:
        if required:
            self.required[name] = None
        return ast.Name(f"_column_{self.variables.setdefault(name, len(self.variables))}")
