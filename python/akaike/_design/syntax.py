"""The parts of a formula: its response, terms, offsets, strata and random terms."""

import ast
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any, NamedTuple

from formulaic.parser.types import ASTNode, Token

from .._errors import AkaikeError
from .expansion import Expansion, Term
from .names import ESCAPED, shown
from .parser import RANDOM, code_of, is_special, parse, random_parts, summands
from .r_habits import r_habit


class RandomTerm(NamedTuple):
    """Such as `(x | g)`."""

    intercept: bool
    terms: tuple[Term, ...]
    #: The factors whose combinations are the groups.
    grouping: Term
    is_correlated: bool


class Formula(NamedTuple):
    """Each string is Python code, with odd names escaped."""

    response: str
    #: The response, or the arguments of its `Surv()`.
    response_parts: list[str]
    intercept: bool
    terms: list[Term]
    offsets: list[str]
    #: The arguments of every `strata()`.
    strata: list[str]
    random: list[RandomTerm]
    #: The factors of subtracted terms.
    removed: list[str]
    #: The code of each offset, `strata()` and random term.
    special: list[str]

    def submodels(self, has_term: Iterable[Iterable[bool]]) -> list[str]:
        """For other software to read: this formula with just the terms that each row picks."""
        responses = [self.response] if self.response.startswith("Surv(") else self.response_parts
        left, special = " + ".join(map(_portable, responses)), list(map(_portable, self.special))
        terms = [":".join(map(_portable, term)) for term in self.terms]
        formulas = []
        for row in has_term:
            chosen = list(compress(terms, row))
            intercept = [] if self.intercept and chosen else [str(int(self.intercept))]
            formulas.append(f"{left} ~ {' + '.join(intercept + chosen + special)}".lstrip())
        return formulas


def parse_formula(
    text: Any,
    other_columns: Callable[[list[str]], Iterable[str]],
    has_response: bool,
    several_responses: bool = False,
) -> Formula:
    """`other_columns` gives the names that `.` stands for: all but those that the given pieces of code read.

    `several_responses` allows a sum left of ~, as statsmodels writes successes and failures.
    """
    if not isinstance(text, str):
        raise AkaikeError(f"formula must be a string such as 'y ~ a + b', not {type(text).__name__}")
    root = parse(text)
    n_sides = len(root.args) if isinstance(root, ASTNode) and root.operator.symbol == "~" else 0
    if not has_response and n_sides != 1:
        raise AkaikeError(
            f"the responses are in Y, so the formula {text!r} must start with ~, as in '~ a + b'"
        )
    if has_response and n_sides != 2:
        raise AkaikeError(f"the formula {text!r} needs a response, then ~, then the terms, as in 'y ~ a + b'")
    *left, right = root.args
    if left and several_responses:
        left = [node if sign == "+" else None for sign, node in summands(left[0])]
    if any(not isinstance(node, Token) or node.kind is Token.Kind.VALUE for node in left):
        raise AkaikeError(
            f"the formula {text!r} must have one response left of ~: wrap arithmetic in I(), put a name with "
            "spaces or signs in backticks, and pass a binomial's totals as trials"
        )
    response = " + ".join(map(code_of, left))
    parts = _survival_parts(response) if response.startswith("Surv(") else list(map(code_of, left))
    special = dict.fromkeys(node.token for sign, node in summands(right) if sign == "+" and is_special(node))
    offsets = [code for code in special if code.startswith("offset(")]
    strata = [
        part for code in special if code.startswith("strata(") for part in _arguments(code, ()).values()
    ]
    random = [term for code in special if code.startswith(RANDOM) for term in _random_terms(code, text)]
    groupings = [code for term in random for code in term.grouping]
    expansion = Expansion(text, lambda: other_columns([*parts, *offsets, *strata, *groupings]))
    try:
        intercept, terms = expansion.linear_predictor(right)
    except RecursionError:
        raise AkaikeError("the formula nests too many operators: write it as a sum of terms") from None
    for part in parts[-2:]:  # A start time may be a term, but the stop time and status may not.
        if (part,) in terms:
            raise AkaikeError(f"the response {shown(part)!r} is also a term: remove it from the right of ~")
    return Formula(response, parts, intercept, terms, offsets, strata, random, expansion.removed, [*special])


def _random_terms(code: str, text: str) -> list[RandomTerm]:
    """One for each grouping: `(1 | a/b)` has two."""
    left, bars, right = random_parts(code)
    if not (left.strip() and right.strip()):
        raise AkaikeError(
            f"the formula {text!r} needs effects left of | and groups right of it, as in (1 | site)"
        )

    def refuse_dot() -> list[str]:
        raise AkaikeError(f"the formula {text!r} has . in a random term: name the columns there")

    expansion = Expansion(text, refuse_dot)
    effects = parse(left)
    intercept, terms = expansion.linear_predictor(effects)
    groupings = expansion.terms(parse(right))
    if not (groupings and (intercept or terms)) or any(is_special(node) for _, node in summands(effects)):
        raise AkaikeError(
            f"cannot read the random term ({shown(left + bars + right)}): write it as (1 + x | site)"
        )
    return [RandomTerm(intercept, tuple(terms), grouping, bars == "|") for grouping in groupings]


def _arguments(code: str, names: tuple[str, ...]) -> dict[str | int, str]:
    """The code of each argument of a call, by its position or by one of these names."""
    try:
        call = ast.parse(code, mode="eval").body
    except SyntaxError:
        call = None
    if not isinstance(call, ast.Call) or not call.args + call.keywords:
        raise AkaikeError(f"cannot read {shown(code)!r}: {r_habit(code) or 'give it columns of the data'}")
    if other := next((each.arg for each in call.keywords if each.arg not in names), None):
        raise AkaikeError(f"{shown(code)!r} takes columns alone, and no {other}=: remove that")
    nodes: list[tuple[Any, ast.expr]] = [
        *enumerate(call.args),
        *((str(each.arg), each.value) for each in call.keywords),
    ]
    return {key: ast.unparse(node) for key, node in nodes}


def _survival_parts(code: str) -> list[str]:
    """The time, or the start and stop, and then the status."""
    names = ("time", "time2", "event")
    given = _arguments(code, names)
    unnamed = [part for key, part in given.items() if key not in names]
    parts = [given.get(name) or unnamed.pop(0) for name in names if name in given or unnamed]
    if unnamed or len(parts) < 2:
        raise AkaikeError(
            f"cannot read {shown(code)!r}: write Surv(time, status) or Surv(start, stop, status)"
        )
    return parts


class TermFinder:
    """Finds a term whatever its spacing, backticks and order of factors."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self._positions = {_spelling(term): position for position, term in enumerate(terms)}

    def __call__(self, name: str) -> int | None:
        factors = _spelling(part.strip() for part in name.split(":"))
        if factors not in self._positions:
            try:
                (term,) = Expansion(name, list).terms(parse(name))
            except ValueError:
                return None
            factors = _spelling(term)
        return self._positions.get(factors)


def _portable(code: str) -> str:
    """One factor as both patsy and formulaic read it: with Q() for odd names, and I() for braces."""
    if code.startswith(RANDOM):
        return f"({shown(''.join(random_parts(code)))})"
    if all(part.isidentifier() for part in code.split(".")):
        return code if code.isidentifier() and not ESCAPED.fullmatch(code) else f"Q({shown(code)!r})"
    code = ESCAPED.sub(lambda match: f"Q({shown(match[0])!r})", code.strip())
    return code if isinstance(ast.parse(code, mode="eval").body, ast.Call | ast.Subscript) else f"I({code})"


def _spelling(term: Iterable[str]) -> frozenset[str]:
    return frozenset(shown(code).replace("`", "") for code in term)
