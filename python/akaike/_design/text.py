"""Telling labels from text that was never meant as labels."""

import re
import unicodedata

from .._checks import Floats
from .._errors import AkaikeError
from .columns import Column

#: A number as spreadsheets and reports write it: "1,234.5", "(12)", "$3", "45%", "<0.01".
_NUMBER = re.compile(r"[-+\u2212(<>$€£¥'\s]*[.,]?\d[\d.,'\u2019_\s]*([eE][-+]?\d+)?[-%$€£¥)\s]*")
#: Numerals that may well be labels: "<18" and ">65", or plain codes.
_RANGE_END = re.compile(r"[<>].*")
_CODE = re.compile(r"-?\d+(\.\d+)?")
#: Ways to write that a value is missing: "N/A", "null", "#DIV/0!", "-".
_NO_VALUE = re.compile(r"(?i)n[./]?[ad]\.?|nan|null|none|missing|unknown|-?inf|#.*|[-\u2013\u2014.?*]+")
_AS_LEVELS = ", or write C({}) to take each value as a level"
#: Text with more distinct numerals than this, or fewer rows for each, is taken for misread numbers.
_MOST_CODES, _ROWS_PER_CODE = 20, 3
#: Text with more distinct values than this, and than this share of the rows, is taken for identifiers.
_MANY_LEVELS, _MOSTLY_DISTINCT = 10, 0.8


def numbers_of(column: Column) -> Floats:
    """The values of a column that has to be numeric."""
    if column.is_numeric:
        return column.values
    refuse_misread(column)
    if column.levels is None:
        raise AkaikeError(f"{column.name} holds dates or durations: convert it to a number, such as of days")
    example = f", such as {column.levels[0]!r}" if column.levels else ""
    raise AkaikeError(f"{column.name} must be numeric, but holds labels{example}: convert it to numbers")


def refuse_misread(column: Column, otherwise: str = "") -> None:
    """Refuse text that is mostly numbers, unless it is a few well-repeated codes such as "1", "2", "3+"."""
    if not column.levels or column.declared:
        return
    labels = [label for label in column.levels if not _NO_VALUE.fullmatch(label)]
    numeric = [label for label in labels if _NUMBER.fullmatch(label)]
    if 2 * len(numeric) <= len(labels):
        return
    culprits = [label for label in column.levels if _NO_VALUE.fullmatch(label)]
    culprits += [label for label in numeric if not _CODE.fullmatch(label) and not _RANGE_END.fullmatch(label)]
    if not culprits and len(labels) <= min(_MOST_CODES, len(column.values) / _ROWS_PER_CODE):
        return
    value = (culprits or [label for label in labels if not _CODE.fullmatch(label)] or labels)[0]
    raise AkaikeError(
        f"{column.name} looks numeric but holds text, such as {value!r}: convert it to numbers "
        f"(see pandas.to_numeric, and read_csv's decimal, thousands and na_values){otherwise}"
    )


def refuse_unlikely_factor(column: Column, code: str) -> None:
    """Text is taken as a factor unasked, unless it looks like numbers, identifiers or slips of typing."""
    otherwise = _AS_LEVELS.format(code)
    column = column.as_labels()
    refuse_misread(column, otherwise)
    levels = column.levels or ()
    if len(levels) > max(_MANY_LEVELS, _MOSTLY_DISTINCT * len(column.values)):
        raise AkaikeError(
            f"{column.name} is text, such as {levels[0]!r}, with {len(levels):,} different values in "
            f"{len(column.values):,} rows: convert it to numbers or leave it out{otherwise}"
        )
    refuse_two_spellings(column, code)


def refuse_two_spellings(column: Column, code: str) -> None:
    """Refuse labels that differ only in case, spacing or a full stop."""
    spellings: dict[str, str] = {}
    for level in column.levels or ():
        plain = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if (other := spellings.setdefault(plain, level)) != level:
            raise AkaikeError(
                f"{column.name} has both {other!r} and {level!r}: spell them alike{_AS_LEVELS.format(code)}"
            )
