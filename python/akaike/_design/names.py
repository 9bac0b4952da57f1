"""Column names that are not Python names, such as `body mass`, `bio.1` or `yield`.

Each is escaped as an identifier that holds the name's bytes in hexadecimal, and shown again in messages.
"""

import keyword
import re

_OPERATORS = "and|or|not|if|else|for|in|is"
_STATEMENTS = "|".join(
    sorted({*keyword.kwlist} - {*_OPERATORS.split("|"), "lambda", "True", "False", "None"})
)
STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_STRING_OR_ODD_NAME = re.compile(
    rf"""
    {STRING}
    | `(?P<quoted>[^`]+)`
    | (?<![\w.]) (?!(?:as|is)\.\w+\() (?P<bare>              # Names that Python cannot parse:
        [^\W\d][\w.]*\.(?:\d\w*|(?:{"|".join(keyword.kwlist)})\b)  # bio.1, age.class
        | (?:{_STATEMENTS})\b                                # yield
        | lambda\b(?![\w\s,*=]*:)                            # lambda, unless it starts a function
        | (?:{_OPERATORS})(?=\s*[),*/<>=]|\.[^\W\d])         # in, where it cannot be an operator
    )""",
    re.VERBOSE,
)
ESCAPED = re.compile(r"_(quoted|bare)_([0-9a-f]*)_")


def escape(name: str) -> str:
    """A column's name as code that both formulaic's and Python's parsers leave alone."""
    if all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split(".")):
        return name
    return f"_quoted_{name.encode().hex()}_"


def shown(code: str) -> str:
    """Code as users read it. A name on its own needs no backticks."""
    alone = ESCAPED.fullmatch(code)

    def name(match: re.Match[str]) -> str:
        quote = "" if alone or match[1] == "bare" else "`"
        return f"{quote}{bytes.fromhex(match[2]).decode()}{quote}"

    return ESCAPED.sub(name, code)


def escape_odd_names(formula: str) -> str:
    """Escapes each name that is in backticks, or that Python cannot parse. Strings are left alone."""
    return _STRING_OR_ODD_NAME.sub(_escaped, formula)


def _escaped(match: re.Match[str]) -> str:
    if match["bare"]:
        return f"_bare_{match['bare'].encode().hex()}_"
    return escape(match["quoted"].strip()) if match["quoted"] else match[0]
