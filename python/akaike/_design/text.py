"""Telling labels from numbers that were read as text."""

import re

from .._checks import Floats
from .._errors import AkaikeError
from .columns import Column

_NUMBER = re.compile(r"[-+\u2212(<>$€£¥'\s]*[.,]?\d[\d.,'\u2019_\s]*([eE][-+]?\d+)?[-%$€£¥)\s]*")
_RANGE_END = re.compile(r"[<>].*")
_CODE = re.compile(r"-?\d+(\.\d+)?")
_NO_VALUE = re.compile(r"(?i)n[./]?[ad]\.?|nan|null|none|missing|unknown|-?inf|#.*|[-\u2013\u2014.?*]+")
_MOST_CODES = 20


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
    if not culprits and len(labels) <= min(_MOST_CODES, len(column.values) / 3):
        return
    value = next(iter(culprits + [label for label in labels if not _CODE.fullmatch(label)] + labels))
    raise AkaikeError(
        f"{column.name} looks numeric but holds text, such as {value!r}: convert it to numbers "
        f"(see pandas.to_numeric, and read_csv's decimal, thousands and na_values){otherwise}"
    )
