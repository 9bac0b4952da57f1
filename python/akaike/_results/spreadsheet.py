"""A report as CSV, in which no name is taken for a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

_NUMBER = re.compile(r"-?[\d.]+(e[-+]\d+)?")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def report(
    title: str,
    facts: Mapping[str, str],
    tables: Iterable[tuple[str, Sequence[Sequence[str]]]],
    notes: Iterable[str],
) -> str:
    """Each table has a title and rows, of which the first is the header."""
    rows: list[Sequence[str | Decimal]] = [[_text(title)]]
    rows += [[_text(label), _text(fact)] for label, fact in facts.items()]
    for heading, (header, *body) in tables:
        rows += [[], [_text(heading)], list(map(_text, header))]
        rows += [[_text(name), *map(_figure, cells)] for name, *cells in body]
    rows += [[], *([_text(note)] for note in notes)]
    width, file = max(map(len, rows)), io.StringIO()
    # All text is quoted, since some spreadsheets also split at semicolons and tabs.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([*row, *[""] * (width - len(row))] for row in rows)
    return file.getvalue()


def _text(text: str) -> str:
    """Some spreadsheets take the full-width forms of = + - and @ for the plain ones."""
    return "'" + text if _FORMULA.match(unicodedata.normalize("NFKC", text)) else text


def _figure(cell: str) -> str | Decimal:
    if cell == "-inf":
        # With the space it is no formula to a spreadsheet, and still a number to Python and R.
        return " -inf"
    return Decimal(cell) if _NUMBER.fullmatch(cell) else _text(cell)
