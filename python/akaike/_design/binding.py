"""Ties each name in a factor's code to a column, a function or a value of the caller's."""

import ast
import copy
import importlib
from collections.abc import Callable, Mapping, MutableMapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._checks import near_match
from .._errors import AkaikeError
from .names import shown
from .operands import condition, real, summand
from .r_habits import r_habit
from .scope import BUILT_IN, RESERVED, log
from .table import Table

_CONVERSIONS = {f"_{function.__name__}": function for function in (summand, real, condition)}
_OPERAND_OF: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((ast.Add, ast.Sub, ast.UAdd, ast.USub, ast.Mod, ast.FloorDiv), summand),
    **dict.fromkeys((ast.Mult, ast.Div, ast.Pow), real),
    **dict.fromkeys((ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert), condition),
}
#: pandas' methods that do arithmetic, and so need floats as the operators do.
_ARITHMETIC_METHODS = ("add", "sub", "mul", "pow", "diff", "cumprod")
#: Beside NumPy's ufuncs, the functions whose value in a row depends on that row alone.
_ROW_WISE = (*RESERVED.values(), log, BUILT_IN["exp10"])
#: Code with variables of its own.
NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Module(NamedTuple):
    """Stands for a module, which would not pickle."""

    name: str


def namespace(constants: Mapping[str, Any]) -> dict[str, Any]:
    """What bound code needs, other than its columns."""
    return {**BUILT_IN, **_CONVERSIONS, **{name: _imported(value) for name, value in constants.items()}}


def unknown_name(name: str, table: Table) -> AkaikeError:
    advice = r_habit(name) or near_match(name, table.names)
    return AkaikeError(f"the formula names {name!r}, which is not a column of the data: {advice}")


class Binder(ast.NodeTransformer):
    """Renames columns, so that one called `C` or `log` hides no function, and copies the caller's values."""

    def __init__(self, source: str, table: Table, scope: MutableMapping[str, Any]) -> None:
        self._source, self._table, self._scope = source, table, scope
        #: The variables of lambdas and comprehensions, and how many of those enclose the current node.
        self._local: set[str] = set()
        self._depth = 0
        #: By the identifier that stands for it in the code: each column's name, and each other value.
        self.columns: dict[str, str] = {}
        self.constants: dict[str, Any] = {}
        #: The identifiers under which transforms keep what they learn.
        self.states: list[str] = []
        #: The calls that are known to treat each row alike, wherever it stands.
        self.row_wise: set[ast.AST] = set()

    def text(self, node: ast.AST) -> str:
        """As the user wrote it."""
        return shown(ast.get_source_segment(self._source, node) or self._source)

    def column(self, name: str) -> ast.Name:
        """The identifier that stands for this column."""
        known = (identifier for identifier, other in self.columns.items() if other == name)
        identifier = next(known, f"_column_{len(self.columns)}")
        self.columns[identifier] = name
        return ast.Name(identifier)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Lambda):
            self._local.update(argument.arg for argument in node.args.args)
        for loop in getattr(node, "generators", ()):
            self._local.update(name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name))
        if isinstance(node, ast.Attribute) and (dotted := shown(ast.unparse(node))) in self._table:
            bound: ast.AST = self.column(self._table.name_of(dotted))
        elif self._is_from_caller(node):
            bound = self._outside(self.text(node), self._evaluated(node))
        else:
            self._depth += isinstance(node, NESTED_SCOPES)
            bound = super().visit(node)
            self._depth -= isinstance(node, NESTED_SCOPES)
        return ast.copy_location(bound, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):
            raise SyntaxError("^ is not a power in Python")
        node.left = self._operand(self.visit(node.left), node.op)
        node.right = self._operand(self.visit(node.right), node.op)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self._operand(self.visit(node.operand), node.op)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee, function = node.func, None
        if isinstance(callee, ast.Attribute):
            callee.value = self.visit(callee.value)
            if isinstance(module := self._known(callee.value), ModuleType):
                function = getattr(module, callee.attr, None)
            elif callee.attr in _ARITHMETIC_METHODS:
                callee.value = self._converted(callee.value, real)
        elif not isinstance(callee, ast.Name) or callee.id in self._local:
            node.func = self.visit(callee)
        elif callee.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self.column(self._table.name_of(str(node.args[0].value)))
        else:
            function = self._function(callee)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        self._prepare(node, function)
        return node

    def visit_Name(self, node: ast.Name) -> ast.Name:
        name = shown(node.id)
        if name in self._local:
            return node
        if name in self._table:
            return self.column(self._table.name_of(name))
        if name in self._scope:
            return self._outside(name, self._scope[name])
        if name in BUILT_IN:
            return node
        raise unknown_name(name, self._table)

    def _function(self, callee: ast.Name) -> Any:
        """The caller's function of this name, which is then renamed in the code, or else a built-in one."""
        name = callee.id
        if name not in RESERVED and callable(function := self._scope.get(name)):
            callee.id = f"_function_{name}"
            self.constants[callee.id] = log if function is np.log else function
            return self.constants[callee.id]
        if name not in BUILT_IN:
            advice = r_habit(f"{name}(") or "define or import it where the formula is used"
            raise AkaikeError(f"the formula calls {shown(name)}(), which is not a known function: {advice}")
        return BUILT_IN[name]

    def _prepare(self, call: ast.Call, function: Any) -> None:
        """Gives a mathematical function floats, and `center` and its kin a place for what they learn."""
        is_ufunc = isinstance(function, np.ufunc) and function.signature is None
        if is_ufunc and len(call.args) > function.nin:
            raise AkaikeError(
                f"{self.text(call)!r} has more arguments than the {function.nin} that NumPy's "
                f"{function.__name__} takes: for a logarithm to another base, write log(x, 2)"
            )
        learns = getattr(function, "__is_stateful_transform__", False)
        if learns and not self._depth:
            self.states.append(f"_state_{len(self.states)}")
            call.keywords.append(ast.keyword("_state", ast.Name(self.states[-1])))
        is_formulaics = learns and function.__module__.startswith("formulaic.")
        if is_ufunc or is_formulaics or any(function is known for known in _ROW_WISE):
            self.row_wise.add(call)
        if is_ufunc and any(kinds[0] == "d" for kinds in function.types):
            call.args = [self._converted(argument, real) for argument in call.args]
        elif is_formulaics or function is log or function is np.diff:
            call.args[:1] = [self._converted(argument, real) for argument in call.args[:1]]

    def _operand(self, node: ast.expr, operator: ast.AST) -> ast.expr:
        conversion = _OPERAND_OF.get(type(operator))
        is_done = isinstance(node, ast.BinOp) and _OPERAND_OF.get(type(node.op)) is conversion
        return node if conversion is None or is_done else self._converted(node, conversion)

    def _converted(self, node: ast.expr, conversion: Callable[[Any], Any]) -> ast.expr:
        if isinstance(node, ast.Constant | ast.Starred):
            return node
        call = ast.copy_location(ast.Call(ast.Name(f"_{conversion.__name__}"), [node], []), node)
        self.row_wise.add(call)
        return call

    def _known(self, node: ast.AST) -> Any:
        """The value of a bound name that is no column."""
        if not isinstance(node, ast.Name):
            return None
        return _imported(self.constants.get(node.id, BUILT_IN.get(node.id)))

    def _is_from_caller(self, node: ast.AST) -> bool:
        """Whether it picks from an object of the caller's, as `other.x.mean()` does, without any column."""
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript | ast.Call):
            if isinstance(root, ast.Call) and not isinstance(root.func, ast.Attribute):
                return False
            root = root.func if isinstance(root, ast.Call) else root.value
        if root is node or not isinstance(root, ast.Name) or root.id not in self._scope:
            return False
        if isinstance(self._scope[root.id], ModuleType):
            return False
        for part in ast.walk(node):
            if isinstance(part, ast.Attribute) and shown(ast.unparse(part)) in self._table:
                return False
            if isinstance(part, ast.Name):
                name = shown(part.id)
                if name in self._local or name in self._table or self._is_column(self._scope.get(name)):
                    return False
        return True

    def _evaluated(self, node: Any) -> Any:
        """Taken now, so that the fit holds the part and not the whole object."""
        try:
            return eval(ast.unparse(node), {**BUILT_IN, **self._scope})
        except Exception as error:
            raise AkaikeError(
                f"cannot evaluate {self.text(node)!r} ({type(error).__name__}: {error}): correct it, or "
                "compute it as a column beforehand"
            ) from error

    def _outside(self, name: str, value: Any) -> ast.Name:
        """An identifier for a value of the caller's, which is a column if it has an entry for each row."""
        if self._is_column(value):
            self._scope[name] = value
            return self.column(name)
        if isinstance(value, ModuleType):
            value = _Module(value.__name__)
        elif not callable(value):
            try:
                value = copy.deepcopy(value)
            except TypeError as error:
                raise AkaikeError(
                    f"the formula names {name!r}, which is neither a column nor data"
                ) from error
        identifier = f"_value_{len(self.constants)}"
        self.constants[identifier] = value
        return ast.Name(identifier)

    def _is_column(self, value: Any) -> bool:
        count = self._table.order.count
        if isinstance(value, list | range):
            return len(value) == count
        return getattr(value, "shape", None) == (count,)


def _imported(value: Any) -> Any:
    return importlib.import_module(value.name) if isinstance(value, _Module) else value
