"""Selects the one set of rows that every candidate is fitted to."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from .._checks import Bools, Floats, Integers, choice, first_few
from .._errors import AkaikeError, warn
from ..typing import Missing
from .columns import BadRows, Column, literal, require_finite, require_rows
from .row_order import RowOrder
from .table import Table
from .text import numbers_of

#: A count that was computed as a proportion times its total is whole to this relative error.
_WHOLE = 1e-12
#: The options whose zeros leave a row out.
_WEIGHTS = {"trials", "var_weights", "freq_weights"}
_MISSING_OPTIONS = get_args(Missing)


class UsedRows(NamedTuple):
    """The rows to fit, and the options' values in them."""

    #: Positions in the user's data; None if all are used.
    used: Integers | None
    n_dropped: int
    options: dict[str, Floats]


def read_option(value: Any, name: str, order: RowOrder, table: Table | None) -> Column:
    """An argument that is a column's name or an array."""
    if value is None or isinstance(value, bool):
        raise AkaikeError(f"{name} must be a column's name or a value for each row, not {value}")
    if name == "groups" and _is_several_columns(value, order, table):
        raise AkaikeError(
            "groups must be one column, as clusters are one-way: give the coarsest grouping, or for crossed "
            "groups write a mixed model, as in y ~ x + (1 | a) + (1 | b)"
        )
    if not isinstance(value, str):
        return order.read(value, name)
    if table is None:
        raise AkaikeError(f"{name} is {value!r}, but an array has no named columns: pass the values instead")
    column = table.read(value)
    return column._replace(name=f"{name} ({column.name})")


def _is_several_columns(value: Any, order: RowOrder, table: Table | None) -> bool:
    """Whether this is a matrix of several columns, or a short list of columns or their names."""
    if isinstance(value, list | tuple):
        return 1 < len(value) < order.count and all(
            each in table.names if table and isinstance(each, str) else np.ndim(each) == 1 for each in value
        )
    shape: tuple[int, ...] = getattr(value, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def read_options(
    given: Mapping[str, Any], order: RowOrder, table: Table | None, is_cox: bool
) -> dict[str, Column]:
    for name in ("trials", "var_weights") if is_cox else ():
        if given.get(name) is not None:
            raise AkaikeError(
                f"a Cox model takes no {name}: its only weights are freq_weights, which are whole numbers "
                "that count repeated rows"
            )
    options = {
        name: read_option(value, name, order, table) for name, value in given.items() if value is not None
    }
    if "groups" in options:
        codes = options["groups"].as_labels().values
        options["groups"] = Column(options["groups"].name, np.where(codes < 0, np.nan, codes))
    return options


def missing_masks(columns: Iterable[Column]) -> dict[str, Bools]:
    """Where values are missing, for each column that lacks any."""
    return {column.name: masks for column in columns if np.count_nonzero(masks := column.missing())}


def select_rows(
    count: int,
    masks: dict[str, Bools],
    options: Mapping[str, Column],
    missing: Any,
    left_out: Bools | None = None,
) -> UsedRows:
    """Leave out any given rows, those of zero weight or zero trials, and then those with a missing value."""
    missing = choice(missing, _MISSING_OPTIONS, "missing")
    if count == 0:
        raise AkaikeError("the data has no rows")
    if not masks and not options and left_out is None:
        return UsedRows(None, 0, {})

    values = {option: numbers_of(column) for option, column in options.items()}
    wanted = np.ones(count, bool) if left_out is None else ~left_out
    for option in values.keys() & _WEIGHTS:
        wanted &= values[option] != 0
    if not wanted.any():
        raise AkaikeError("every row has zero weight or zero trials, so there is nothing to fit")
    masks = {
        name: mask
        for name, lacking in (masks | missing_masks(options.values())).items()
        if (mask := lacking & wanted).any()
    }
    n_dropped = _drop_incomplete(wanted, masks, missing) if masks else 0
    used = None if wanted.all() else np.flatnonzero(wanted)
    checked = {name: _checked(name, column.take(used), used) for name, column in options.items()}
    return UsedRows(used, n_dropped, checked)


def refuse_successes_without_trials(column: Column, options: Mapping[str, Column]) -> None:
    """Must see all the user's rows, as those without trials are then left out."""
    if "trials" in options and column.is_numeric:
        impossible = (numbers_of(options["trials"]) == 0) & (column.values > 0)
        require_rows(
            ~impossible, column.values, column.name, "at most trials", None, "that row has no trials"
        )


def whole_numbers(values: Floats, name: str, rows: Integers | None, fix: str) -> Floats:
    """Counts, forgiving the rounding error of a proportion times its total."""
    rounded = np.rint(values)
    good = (np.abs(values - rounded) <= _WHOLE * rounded) & (rounded >= 0)
    require_rows(good, values, name, "a whole number and not negative", rows, fix)
    return rounded


def _drop_incomplete(wanted: Bools, masks: Mapping[str, Bools], missing: str) -> int:
    """Clears `wanted` where a value is missing, and returns the number of rows lost."""
    if missing == "raise":
        name, mask = next(iter(masks.items()))
        template = literal(name) + " has a missing value at row {row}: fill it in, or pass missing='drop'"
        raise BadRows(np.flatnonzero(mask), np.full(mask.sum(), np.nan), template).error()
    before = int(wanted.sum())
    for mask in masks.values():
        wanted &= ~mask
    counts = sorted(((int(mask.sum()), name) for name, mask in masks.items()), key=lambda pair: -pair[0])
    where = first_few((f"{count:,} in {name}" for count, name in counts), 5)
    dropped = before - int(wanted.sum())
    if dropped == before:
        raise AkaikeError(f"every row has a missing value ({where}): leave out the emptiest columns")
    warn(f"dropped {dropped:,} of {len(wanted):,} rows from every candidate for missing values ({where})")
    return dropped


def _checked(option: str, column: Column, rows: Integers | None) -> Floats:
    values, name = column.values, column.name
    require_finite(values, name, rows)
    if option == "trials":
        return whole_numbers(values, name, rows, "give each row's number of trials")
    if option in _WEIGHTS:
        require_rows(values > 0, values, name, "positive or zero", rows, "a weight cannot be negative")
    if option == "freq_weights":
        fix = "for weights that are not counts of rows, use var_weights (a Cox model can take none such)"
        return whole_numbers(values, name, rows, fix)
    return values.copy()
