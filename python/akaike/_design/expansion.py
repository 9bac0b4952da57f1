"""From a syntax tree to terms, by Wilkinson and Rogers' operators: `a*b` is `a + b + a:b`, and so on.

formulaic's own expansion turns `x^2` into `x`, puts interactions before their margins, and takes quadratic or
exponential time.
"""

from collections.abc import Callable, Iterable
from typing import Any

from formulaic.parser.types import ASTNode, Token

from .._errors import AkaikeError
from .matrix import MAX_COLUMNS
from .names import escape, shown
from .parser import code_of, is_special, summands
from .r_habits import r_habit

#: The code of each factor in a product. The intercept has none.
Term = tuple[str, ...]
#: Terms in order, each under the key that makes `a:b` and `b:a` the same.
_Sum = dict[frozenset[str], Term]


def _sum_of(terms: Iterable[Term]) -> _Sum:
    total: _Sum = {}
    for term in terms:
        total.setdefault(frozenset(term), term)
        if len(total) > MAX_COLUMNS:
            raise AkaikeError(f"the formula has more than the limit of {MAX_COLUMNS:,} terms: use fewer")
    return total


def _products(left: _Sum, right: _Sum) -> _Sum:
    return _sum_of(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())


def _interaction(terms: _Sum) -> _Sum:
    """The one term with all their factors."""
    return _sum_of([sum(terms.values(), ())])


def _joined(*sums: _Sum) -> _Sum:
    return _sum_of(term for part in sums for term in part.values())


class Expansion:
    """Expands parts of the formula `text`. `other_columns` gives the names that `.` stands for."""

    def __init__(self, text: str, other_columns: Callable[[], Iterable[str]]) -> None:
        self._text = text
        self._other_columns = other_columns
        #: The factors of the terms that were subtracted.
        self.removed: list[str] = []

    def terms(self, node: Any) -> list[Term]:
        return list(self._sum(node, {}).values())

    def linear_predictor(self, node: Any) -> tuple[bool, list[Term]]:
        """Whether it has an intercept, and its terms. Offsets, strata and random terms are passed over."""
        total = self._sum(node, _sum_of([()]), top=True)
        intercept = total.pop(frozenset(), None) is not None
        return intercept, list(total.values())

    def _sum(self, node: Any, total: _Sum, *, top: bool = False) -> _Sum:
        """Adds to `total` or subtracts from it. Only at the `top` does 1 stand for the intercept."""
        for sign, part in summands(node):
            if top and sign == "+" and is_special(part):
                continue
            is_one = top and isinstance(part, Token) and part.token == "1"
            for key, term in (_sum_of([()]) if is_one else self._expand(part)).items():
                if sign == "+":
                    total.setdefault(key, term)
                else:
                    total.pop(key, None)
                    self.removed += term
        return total

    def _expand(self, node: Any) -> _Sum:
        if not isinstance(node, ASTNode):
            if node is None or node.kind is Token.Kind.VALUE:
                raise self._error(
                    "has a number or string as a term: wrap arithmetic in I(), as in I(2 * x), "
                    "put names in backticks, and put 0 or 1 on its own"
                )
            if is_special(node):
                raise self._error(
                    "may only add offset(), strata() or a random term on its own, as in "
                    "'y ~ x + offset(log(t))'. For an effect in each stratum, "
                    "write x:C(g) + strata(g)"
                )
            return _sum_of([(code_of(node),)])
        symbol = node.operator.symbol
        if symbol in ("+", "-"):
            return self._sum(node, {})
        if symbol == ".":
            return _sum_of((escape(name),) for name in self._other_columns())
        if symbol in ("^", "**"):
            return self._power(*node.args)
        if symbol not in (":", "*", "/", "in"):
            raise self._error(f"has a misplaced {symbol}: {r_habit(symbol) or 'remove it'}")
        left, right = map(self._expand, node.args)
        if symbol == ":":
            return _products(left, right)
        if symbol == "*":
            return _joined(left, right, _products(left, right))
        if symbol == "in":
            return _joined(right, _products(left, _interaction(right)))
        return _joined(left, _products(_interaction(left), right))

    def _power(self, base: Any, exponent: Any) -> _Sum:
        terms = total = self._expand(base)
        power = exponent.token if isinstance(exponent, Token) else ""
        if len(terms) == 1:
            name = "*".join(map(shown, *terms.values()))
            raise self._error(
                f"raises {name} to a power, which would leave it as it is: write I({name}**{power or 2})"
            )
        if not power.isdecimal():
            raise self._error("has a power that is not a positive whole number: wrap arithmetic in I()")
        for _ in range(min(int(power), len(terms)) - 1):
            total = _joined(total, _products(total, terms))
        return total

    def _error(self, problem: str) -> AkaikeError:
        return AkaikeError(f"the formula {self._text!r} {problem}")
