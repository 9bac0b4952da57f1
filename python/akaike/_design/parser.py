"""From the text of a formula to formulaic's syntax tree, after disguising what its parser would misread."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from .._errors import AkaikeError
from .names import STRING, escape, escape_odd_names, shown
from .r_habits import r_habit

_PARSER = DefaultFormulaParser(include_intercept=False)
#: A string, a dotted name or number, or any one character.
_PIECE = re.compile(rf"{STRING}|[\w.]+|.", re.DOTALL)
#: The start of the call that stands for a random term.
RANDOM = "_random_("


def random_parts(code: str) -> list[str]:
    """The effects, the bars and the groups, from a call that `_with_random_terms_as_calls` wrote."""
    return [bytes.fromhex(part).decode() for part in re.findall("['\"](\\w*)['\"]", code)]


def code_of(token: Token) -> str:
    """A name on its own has one code, with or without backticks."""
    return escape(shown(token.token)) if token.kind is Token.Kind.NAME else token.token


def _with_chains_in_braces(code: str) -> str:
    """formulaic ends a factor at its first call, unless it is in braces: `{x.rolling(3).mean()}`."""
    pieces = _PIECE.findall(code)
    # Of the current factor: its first piece, its open brackets, and whether a method follows a call.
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
    # Of the random term that is open: where its bracket is, and where its first bar is.
    bar = None
    for piece in _PIECE.findall(code):
        if piece in "([{":
            is_call = bool(pieces) and (pieces[-1][-1].isalnum() or pieces[-1][-1] in "_)]")
            opened.append(len(pieces) if piece == "(" and not is_call and None not in opened else None)
        elif piece == "|" and opened and opened[-1] is not None and bar is None:
            bar = (opened[-1], len(pieces))
        elif piece in ")]}" and opened and (start := opened.pop()) is not None and bar and bar[0] == start:
            first = bar[1]
            end = first + (2 if pieces[first : first + 2] == ["|", "|"] else 1)
            parts = (pieces[start + 1 : first], pieces[first:end], pieces[end:])
            pieces[start:] = [RANDOM + ",".join(f'"{"".join(part).encode().hex()}"' for part in parts)]
            bar = None
        pieces.append(piece)
    return "".join(pieces)


def parse(text: str) -> Any:
    """A tree with an `ASTNode` for each operator, and a `Token` for each factor."""
    code = escape_odd_names(text)
    try:
        return _PARSER.get_ast(_with_chains_in_braces(_with_random_terms_as_calls(code)))
    except Exception as error:
        reason = shown(str(error).partition("\n")[0]).rstrip(".")
        advice = (
            r_habit(code)
            or "write it as 'y ~ a + b', with I() around arithmetic, and backticks around odd names"
        )
        raise AkaikeError(f"cannot read the formula {text!r} ({reason}): {advice}") from None


def summands(node: Any) -> Iterator[tuple[str, Any]]:
    """The signed parts of a sum. It loops, as a long formula would overflow the stack."""
    pending = [("+", node)]
    while pending:
        sign, node = pending.pop()
        if sign == "+" and isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
            *first, last = node.args
            pending += [(node.operator.symbol, last), *(("+", part) for part in first)]
        else:
            yield sign, node


def is_special(node: Any) -> bool:
    """Whether it is written like a term, but is in every model and has no coefficient."""
    return isinstance(node, Token) and node.token.startswith(("offset(", "strata(", RANDOM))
