"""From the text of a formula to its response, terms and offsets.

formulaic parses. The operators are expanded here, since its expansion turns `x^2` into `x`,
puts interactions before their margins, and takes quadratic or exponential time.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, pairwise
from typing import Any, NamedTuple

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from .._errors import AkaikeError
from .matrix import MAX_COLUMNS

#: The code of each factor in a product. The intercept has none.
Term = tuple[str, ...]
#: Terms in order, each under the key that makes `a:b` and `b:a` the same.
_Sum = dict[frozenset[str], Term]

_PARSER = DefaultFormulaParser(include_intercept=False)
_OPERATORS = "and|or|not|if|else|for|in|is"
_STATEMENTS = "|".join(
    sorted({*keyword.kwlist} - {*_OPERATORS.split("|"), "lambda", "True", "False", "None"})
)
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_STRING_OR_ODD_NAME = re.compile(
    rf"""
    {_STRING}
    | `(?P<quoted>[^`]+)`
    | (?<![\w.]) (?!(?:as|is)\.\w+\() (?P<bare>              # Names that Python cannot parse:
        [^\W\d][\w.]*\.(?:\d\w*|(?:{"|".join(keyword.kwlist)})\b)  # bio.1, age.class
        | (?:{_STATEMENTS})\b                                # yield
        | lambda\b(?![\w\s,*=]*:)                            # lambda, unless it starts a function
        | (?:{_OPERATORS})(?=\s*[),*/<>=]|\.[^\W\d])         # in, where it cannot be an operator
    )""",
    re.VERBOSE,
)
_PIECE = re.compile(rf"{_STRING}|[\w.]+|.", re.DOTALL)
_RANDOM = "_random_("
_ESCAPED = re.compile(r"_(quoted|bare)_([0-9a-f]*)_")
_R_HABITS = {
    r"\|": "put each random term in parentheses, as in y ~ x + (1 | site)",
    r"\b(cluster|frailty)\(": 'for clustered rows, pass cov_type="cluster" and groups=...',
    r"\btt\(": "for an effect that changes with time, split the rows, and use Surv(start, stop, status)",
    r"\bcbind\(": "put the successes left of ~ and pass the totals as trials",
    r"\b(as\.factor|ordered|relevel)\(": "write C(x), or C(x, Treatment('a')) to set the reference level",
    r"\w\(.*\^": "inside a call, write a power with **, as in I(x**2)",
    r"\b(s|te|ns)\(": "for a spline, write bs(x, df=4) or cr(x, df=4)",
    r"\b(TRUE|FALSE)\b": "write True and False",
    r"\bifelse\(": "write np.where for ifelse",
    r"%in%": "to test for membership, write x.isin([1, 2])",
    r"[<>=]=?[^()]*(~|$)": "wrap a comparison in I(), as in I(x > 0)",
    r"\$": "name columns alone, without the data frame and $",
}


class RandomTerm(NamedTuple):
    """Such as `(x | g)`."""

    intercept: bool
    terms: tuple[Term, ...]
    #: The factors whose combinations are the groups.
    grouping: Term
    is_correlated: bool


class Formula(NamedTuple):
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
    """`other_columns` gives the names that `.` stands for, from the code that is no term.

    `several_responses` allows a sum left of ~, as statsmodels writes successes and failures.
    """
    if not isinstance(text, str):
        raise AkaikeError(f"formula must be a string such as 'y ~ a + b', not {type(text).__name__}")
    root = _parse(text)
    n_sides = len(root.args) if isinstance(root, ASTNode) and root.operator.symbol == "~" else 0
    if not has_response and n_sides != 1:
        raise AkaikeError(
            f"the responses are in Y, so the formula {text!r} must start with ~, as in '~ a + b'"
        )
    if has_response and n_sides != 2:
        raise AkaikeError(f"the formula {text!r} needs a response, then ~, then the terms, as in 'y ~ a + b'")
    *left, right = root.args
    if left and several_responses:
        left = [node if sign == "+" else None for sign, node in _summands(left[0])]
    if any(not isinstance(node, Token) or node.kind is Token.Kind.VALUE for node in left):
        raise AkaikeError(
            f"the formula {text!r} must have one response left of ~: wrap arithmetic in I(), put a name with "
            "spaces or signs in backticks, and pass a binomial's totals as trials"
        )
    response = " + ".join(map(_code, left))
    parts = _survival_parts(response) if response.startswith("Surv(") else list(map(_code, left))
    special = dict.fromkeys(
        node.token for sign, node in _summands(right) if sign == "+" and _is_special(node)
    )
    offsets = [code for code in special if code.startswith("offset(")]
    strata = [
        part for code in special if code.startswith("strata(") for part in _arguments(code, ()).values()
    ]
    random = [term for code in special if code.startswith(_RANDOM) for term in _random_terms(code, text)]
    groupings = [code for term in random for code in term.grouping]
    expansion = _Expansion(text, lambda: other_columns([*parts, *offsets, *strata, *groupings]))
    try:
        terms = expansion.sum(right, _sum_of([()]), top=True)
    except RecursionError:
        raise AkaikeError("the formula nests too many operators: write it as a sum of terms") from None
    intercept = terms.pop(frozenset(), None) is not None
    for part in parts[-2:]:
        if frozenset([part]) in terms:
            raise AkaikeError(f"the response {shown(part)!r} is also a term: remove it from the right of ~")
    return Formula(
        response,
        parts,
        intercept,
        list(terms.values()),
        offsets,
        strata,
        random,
        expansion.removed,
        [*special],
    )


def _random_parts(code: str) -> list[str]:
    """The effects, the bars and the groups."""
    return [bytes.fromhex(part).decode() for part in re.findall("['\"](\\w*)['\"]", code)]


def _random_terms(code: str, text: str) -> list[RandomTerm]:
    """One for each grouping: `(1 | a/b)` has two."""
    left, bars, right = _random_parts(code)
    if not (left.strip() and right.strip()):
        raise AkaikeError(
            f"the formula {text!r} needs effects left of | and groups right of it, as in (1 | site)"
        )

    def refuse_dot() -> list[str]:
        raise AkaikeError(f"the formula {text!r} has . in a random term: name the columns there")

    expansion = _Expansion(text, refuse_dot)
    terms = expansion.sum(_parse(left), _sum_of([()]), top=True)
    intercept = terms.pop(frozenset(), None) is not None
    groupings = expansion.sum(_parse(right), {}).values()
    if not (groupings and (intercept or terms)) or any(
        _is_special(node) for _, node in _summands(_parse(left))
    ):
        raise AkaikeError(
            f"cannot read the random term ({shown(left + bars + right)}): write it as (1 + x | site)"
        )
    return [RandomTerm(intercept, tuple(terms.values()), grouping, bars == "|") for grouping in groupings]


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
                (term,) = _Expansion(name, list).sum(_parse(name), {}).values()
            except ValueError:
                return None
            factors = _spelling(term)
        return self._positions.get(factors)


def escape(name: str) -> str:
    """A column's name as code that both formulaic's and Python's parsers leave alone."""
    if all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        return name
    return f"_quoted_{name.encode().hex()}_"


def shown(code: str) -> str:
    """Code as users read it. A name on its own needs no backticks."""
    alone = _ESCAPED.fullmatch(code)

    def name(match: re.Match[str]) -> str:
        quote = "" if alone or match[1] == "bare" else "`"
        return f"{quote}{bytes.fromhex(match[2]).decode()}{quote}"

    return _ESCAPED.sub(name, code)


def _portable(code: str) -> str:
    """One factor as both patsy and formulaic read it: with Q() for odd names, and I() for braces."""
    if code.startswith(_RANDOM):
        return f"({shown(''.join(_random_parts(code)))})"
    if all(part.isidentifier() for part in code.split(".")):
        return code if code.isidentifier() and not _ESCAPED.fullmatch(code) else f"Q({shown(code)!r})"
    code = _ESCAPED.sub(lambda match: f"Q({shown(match[0])!r})", code.strip())
    return code if isinstance(ast.parse(code, mode="eval").body, ast.Call | ast.Subscript) else f"I({code})"


def r_habit(code: str) -> str | None:
    """Advice for code that failed, if it looks like R."""
    return next((advice for habit, advice in _R_HABITS.items() if re.search(habit, code)), None)


def _spelling(term: Iterable[str]) -> frozenset[str]:
    return frozenset(shown(code).replace("`", "") for code in term)


def _code(token: Token) -> str:
    """A name on its own has one code, with or without backticks."""
    return escape(shown(token.token)) if token.kind is Token.Kind.NAME else token.token


def _escaped(match: re.Match[str]) -> str:
    if match["bare"]:
        return f"_bare_{match['bare'].encode().hex()}_"
    return escape(match["quoted"].strip()) if match["quoted"] else match[0]


def _with_chains_in_braces(code: str) -> str:
    """formulaic ends a factor at its first call, unless it is in braces: `{x.rolling(3).mean()}`."""
    pieces = _PIECE.findall(code)
    start, depth, is_chain = 0, 0, False
    for position, (piece, following) in enumerate(pairwise([*pieces, " "])):
        if piece == "{" or (piece in "([" and (depth or position > start)):
            depth += 1
        elif piece in ")]}" and depth:
            depth -= 1
        if depth:
            continue
        is_name = piece[-1].isalnum() or piece[-1] == "_"
        if piece in ")]" and position > start and following[0] == "." and following[1:2].isidentifier():
            is_chain = True
        elif not (following in "([" and (is_name or (piece in ")]" and position > start))):
            if is_chain:
                pieces[start] = "{" + pieces[start]
                pieces[position] += "}"
            start, is_chain = position + 1, False
    return "".join(pieces)


def _with_random_terms_as_calls(code: str) -> str:
    """formulaic has its own meaning for `|`, so the parts of `(x | g)` pass through it as strings."""
    pieces: list[str] = []
    # For each open bracket: where it is, or None if it belongs to Python code.
    opened: list[int | None] = []
    bar = None
    for piece in _PIECE.findall(code):
        if piece in "([{":
            is_call = bool(pieces) and (pieces[-1][-1].isalnum() or pieces[-1][-1] in "_)]")
            opened.append(len(pieces) if piece == "(" and not is_call and None not in opened else None)
        elif piece == "|" and opened and opened[-1] is not None and bar is None:
            bar = (opened[-1], len(pieces))
        elif piece in ")]}" and opened and (start := opened.pop()) is not None and bar and bar[0] == start:
            end = bar[1] + 1 + (pieces[bar[1] + 1 : bar[1] + 2] == ["|"])
            parts = (pieces[start + 1 : bar[1]], pieces[bar[1] : end], pieces[end:])
            pieces[start:], bar = (
                [_RANDOM + ",".join(f'"{"".join(part).encode().hex()}"' for part in parts)],
                None,
            )
        pieces.append(piece)
    return "".join(pieces)


def _parse(text: str) -> Any:
    code = _STRING_OR_ODD_NAME.sub(_escaped, text)
    try:
        return _PARSER.get_ast(_with_chains_in_braces(_with_random_terms_as_calls(code)))
    except Exception as error:
        reason = shown(str(error).partition("\n")[0]).rstrip(".")
        advice = (
            r_habit(code)
            or "write it as 'y ~ a + b', with I() around arithmetic, and backticks around odd names"
        )
        raise AkaikeError(f"cannot read the formula {text!r} ({reason}): {advice}") from None


def _summands(node: Any) -> Iterator[tuple[str, Any]]:
    """The signed parts of a sum. It loops, as a long formula would overflow the stack."""
    pending = [("+", node)]
    while pending:
        sign, node = pending.pop()
        if sign == "+" and isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
            *first, last = node.args
            pending += [(node.operator.symbol, last), *(("+", part) for part in first)]
        else:
            yield sign, node


def _is_special(node: Any) -> bool:
    """Whether it is written like a term, but is in every model and has no coefficient."""
    return isinstance(node, Token) and node.token.startswith(("offset(", "strata(", _RANDOM))


def _sum_of(terms: Iterable[Term]) -> _Sum:
    total: _Sum = {}
    for term in terms:
        total.setdefault(frozenset(term), term)
        if len(total) > MAX_COLUMNS:
            raise AkaikeError(f"the formula has more than the limit of {MAX_COLUMNS:,} terms: use fewer")
    return total


def _products(left: _Sum, right: _Sum) -> _Sum:
    return _sum_of(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())


def _joined(*sums: _Sum) -> _Sum:
    return _sum_of(term for part in sums for term in part.values())


class _Expansion:
    """Wilkinson and Rogers' operators."""

    def __init__(self, text: str, other_columns: Callable[[], Iterable[str]]) -> None:
        self._text = text
        self._other_columns = other_columns
        self.removed: list[str] = []

    def sum(self, node: Any, total: _Sum, *, top: bool = False) -> _Sum:
        for sign, part in _summands(node):
            if top and sign == "+" and _is_special(part):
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
            if _is_special(node):
                raise self._error(
                    "may only add offset(), strata() or a random term on its own, as in "
                    "'y ~ x + offset(log(t))'. For an effect in each stratum, "
                    "write x:C(g) + strata(g)"
                )
            return _sum_of([(_code(node),)])
        symbol = node.operator.symbol
        if symbol in ("+", "-"):
            return self.sum(node, {})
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
            return _joined(right, _products(left, _sum_of([sum(right.values(), ())])))
        return _joined(left, _products(_sum_of([sum(left.values(), ())]), right))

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
