"""One column of data in one form, whichever library it came from, and errors that name its bad rows."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from .._checks import Bools, Floats, Integers
from .._errors import AkaikeError

#: From here on, float64 cannot hold every whole number.
_EXACT_INTEGERS = 2**53


class Column(NamedTuple):
    """Numbers, times or labels. `values` may be a view of the user's data."""

    #: How messages refer to it.
    name: str
    #: float64, datetime64 or timedelta64; or positions in `levels`, -1 where missing.
    values: np.ndarray
    levels: tuple[Any, ...] | None = None
    #: The user chose to make it categorical, and so chose the order of the levels.
    declared: bool = False
    #: The numbers or levels came as True and False.
    boolean: bool = False
    #: What a formula's code sees, where `values` loses something: times with their unit and zone, or the
    #: words "true" and "false".
    original: Any = None

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    def missing(self) -> Bools:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def take(self, rows: Integers | None) -> "Column":
        if rows is None:
            return self
        original = None if self.original is None else self.original[rows]
        return self._replace(values=self.values[rows], original=original)

    def as_labels(self) -> "Column":
        """As a categorical column with no empty level."""
        present = ~self.missing()
        codes = np.full(len(present), -1)
        if self.levels is not None:
            used = np.bincount(self.values[present], minlength=len(self.levels)) > 0
            codes[present] = (np.cumsum(used) - 1)[self.values[present]]
            levels = tuple(level for level, kept in zip(self.levels, used, strict=True) if kept)
            return self._replace(values=codes, levels=levels)
        distinct, codes[present] = np.unique(self.values[present], return_inverse=True)
        if not self.is_numeric:
            levels = tuple(map(str if distinct.dtype.kind == "m" else date_label, distinct))
        elif np.abs(distinct).max(initial=0) >= _EXACT_INTEGERS:
            raise AkaikeError(f"{self.name} has numbers too long to tell apart as labels: convert it to text")
        else:
            levels = tuple(map(bool if self.boolean else tidy_label, distinct.tolist()))
        return self._replace(values=codes, levels=levels, declared=True)


def date_label(time: Any) -> str:
    """In ISO form, without the time of day if that is midnight."""
    return str(np.datetime64(time, "us")).removesuffix("T00:00:00.000000")


def is_pandas(value: Any) -> bool:
    # A Dask frame has `iloc` too. Its class is asked, as pandas is slow to find an attribute missing.
    return hasattr(value, "iloc") and not hasattr(type(value), "__dask_graph__")


def user_row(rows: Integers | None, position: Any) -> int:
    """From a position among the used `rows` to the row of the user's data."""
    return int(position if rows is None else rows[position])


class BadRows(NamedTuple):
    """Rows that break a rule. An average by groups reads them to fail only the groups that they are in."""

    #: Positions in the user's data, and the values there.
    rows: Integers
    values: Floats
    #: With a field for the value, and one for the row.
    template: str

    def error(self) -> AkaikeError:
        """Names the first, and keeps them all as `bad_rows`."""
        error = AkaikeError(self.message(0))
        vars(error)["bad_rows"] = self
        return error

    def message(self, place: int) -> str:
        return self.template.format(value=self.values[place], row=self.rows[place])


def literal(text: str) -> str:
    """Text that `str.format` gives back as it is."""
    return text.replace("{", "{{").replace("}", "}}")


def require_rows(good: Bools, values: Floats, name: str, rule: str, rows: Integers | None, fix: str) -> None:
    """Refuse the first value that is not `good`, by its row in the user's data."""
    if np.count_nonzero(good) < good.size:  # Quicker than `all` on short arrays.
        bad = np.nonzero(~good)
        template = literal(f"{name} must be {rule}") + ", but is {value:.15g} at row {row}: " + literal(fix)
        raise BadRows(bad[0] if rows is None else rows[bad[0]], values[bad], template).error()


def require_finite(values: Floats, name: str, rows: Integers | None) -> None:
    require_rows(np.isfinite(values), values, name, "finite", rows, "correct that row or leave it out")


def require_length(values: np.ndarray, count: int, name: str) -> None:
    if len(values) != count:
        raise AkaikeError(
            f"{name} gives {len(values):,} values for {count:,} rows: make it a column of the data"
        )


def tidy_label(label: Any) -> Any:
    """None if missing or blank; text without stray spaces and with one spelling of accents; 2.0 as 2."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label).strip() or None
    if isinstance(label, float) and label.is_integer():
        return int(label)
    # NaN, NaT and pandas' NA are the objects that do not equal themselves.
    return label if (label == label) is True else None
