"""A design from a matrix of predictors. No formula is parsed and no code evaluated."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._checks import Bools, Floats, Integers, floats
from .._errors import AkaikeError
from .._terms import Terms
from .columns import is_pandas, require_finite
from .design import Design, Observed
from .matrix import require_parameters, require_room, row_blocks
from .offsets import OffsetOption
from .reading import read_column
from .row_order import RowOrder
from .rows import missing_masks, read_option, read_options, refuse_successes_without_trials, select_rows
from .table import Table, has_named_columns
from .text import numbers_of


def design_from_arrays(
    X: Any, y: Any, given: Mapping[str, Any], *, intercept: bool, missing: str, has_baseline: bool
) -> tuple[Design, Observed]:
    """`given` holds the options that have a value for each row, such as weights.

    A Cox model `has_baseline`, and its `y` holds times and statuses.
    """
    if not isinstance(intercept, bool | np.bool_):
        raise AkaikeError(f"intercept must be True or False, not {intercept!r}")
    intercept, parts = bool(intercept) or has_baseline, _survival_parts(y) if has_baseline else [y]
    table = Table(X, "X") if has_named_columns(X) else None
    if table is None:
        array = _read_array(X, "X")
        order = RowOrder(len(array), X)
        require_room(order.count, array.shape[1] + intercept)
        names = _name_of(X) or _default_names(array.shape[1])
        terms = _terms(names, intercept)
        x = _from_array(array, intercept)
    else:
        order = table.order
        taken = {table.name_of(value) for value in (*parts, *given.values()) if isinstance(value, str)}
        names = tuple(name for name in table.names if name not in taken)
        require_room(order.count, len(names) + intercept)
        terms = _terms(names, intercept)
        x = _from_table(table, names, intercept)
        table.pickle_only([*names, *sorted(taken)])

    labels = ["y"] if len(parts) == 1 else ["y's start", "y's time", "y's status"][-len(parts) :]
    response = [read_option(part, label, order, table) for part, label in zip(parts, labels, strict=True)]
    finite = np.count_nonzero(np.isfinite(x)) == x.size
    masks = missing_masks(response) | ({} if finite else _missing_by_column(x, terms.parameters))
    options = read_options(given, order, table, has_baseline)
    refuse_successes_without_trials(response[0], options)
    rows = select_rows(order.count, masks, options, missing)
    if rows.used is not None:
        x = _compact(x, rows.used)
    if not finite:
        _refuse_infinite(x, terms.parameters, rows.used)
    encode = ArrayEncoder(terms, intercept, table is not None, OffsetOption.of(given["offset"]))
    name = ", ".join(part if isinstance(part, str) else (_name_of(part) or ("y",))[0] for part in parts)
    design = Design(terms, intercept, encode, name, order, rows.used, rows.n_dropped, table)
    used = [column.take(rows.used) for column in response]
    return design, Observed(x, used, rows.options, {}, every_status=response[-1] if has_baseline else None)


def _survival_parts(y: Any) -> list[Any]:
    """The two or three columns in `y`, or their names. Anything else comes back alone, to be refused."""
    # A tuple holds columns. So does a list of two or three parts, if they are names or too long for rows.
    is_few = isinstance(y, list | tuple) and len(y) in (2, 3)
    if is_few and (isinstance(y, tuple) or any(isinstance(part, str) or np.size(part) > 3 for part in y)):
        return list(y) if all(isinstance(part, str) or np.ndim(part) for part in y) else [y]
    if np.ndim(y) != 2 or np.shape(y)[1] not in (2, 3):
        return [y]
    return [y[name] for name in y.columns] if is_pandas(y) else list(floats(y, "y").T)


class ArrayEncoder(NamedTuple):
    """The `Encoder` of a matrix. It takes an array's columns by position, and a frame's by name."""

    terms: Terms
    intercept: bool
    #: Whether the fitted matrix had named columns.
    named: bool
    offset: OffsetOption

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        names = self.terms.names
        table = Table(new, "new") if has_named_columns(new) else None
        if table is None:
            array = _read_array(new, "new")
            order = RowOrder(len(array), new)
            if np.ndim(new) == 1 and len(array) == len(names) > 1:
                # One new row, given as a vector.
                if is_pandas(new) and self.named:
                    return self(new.to_dict(), offset)
                array, order = array.T, RowOrder(1)
            x = _from_array(array, self.intercept)
        else:
            order = table.order
            if not self.named and not any(name in table for name in names):
                names = tuple(
                    name for name in table.names if not (isinstance(offset, str) and name == offset)
                )
            x = _from_table(table, names, self.intercept)
        if x.shape[1] != len(self.terms.parameters):
            raise AkaikeError(
                f"new has {x.shape[1] - self.intercept} columns, but the fit has {len(self.terms.names)} "
                "predictors: pass a row for each prediction, and no column for the intercept"
            )
        _refuse_infinite(x, self.terms.parameters, None)
        return x, self.offset.for_new(offset, order, table)


def _read_array(values: Any, name: str) -> np.ndarray:
    """Rows by columns, not yet copied if the values are plain numbers."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        array = values
    elif hasattr(values, "toarray"):
        raise AkaikeError(f"{name} is a sparse matrix: pass {name}.toarray()")
    elif hasattr(values, "to_numpy") and getattr(values, "ndim", 1) == 1:
        array = numbers_of(read_column(values, name))
    else:
        array = floats(values, name)
    if array.ndim not in (1, 2):
        raise AkaikeError(f"{name} must have a row for each observation, but its shape is {array.shape}")
    return array if array.ndim == 2 else array[:, None]


def _name_of(series: Any) -> tuple[str, ...]:
    name = getattr(series, "name", None)
    return (name,) if isinstance(name, str) and name else ()


@lru_cache(maxsize=16)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))


@lru_cache(maxsize=16)
def _terms(names: tuple[str, ...], intercept: bool) -> Terms:
    parameters = ("Intercept",) * intercept + names
    require_parameters(parameters)
    return Terms.one_each(parameters, int(intercept))


def _from_array(array: np.ndarray, intercept: bool) -> Floats:
    x = np.empty((len(array), array.shape[1] + intercept))
    x[:, int(intercept) :] = array
    if intercept:
        x[:, 0] = 1.0
    return x


def _from_table(table: Table, names: Sequence[str], intercept: bool) -> Floats:
    columns = [np.broadcast_to(1.0, table.order.count)] * intercept
    for column in map(table.read, names):
        if column.declared:
            raise AkaikeError(
                f"{column.name} is categorical: code it as numbers, or use average and a formula"
            )
        columns.append(numbers_of(column))
    x = np.empty((table.order.count, len(columns)))
    for block in row_blocks(*x.shape):
        for position, values in enumerate(columns):
            x[block, position] = values[block]
    return x


def _missing_by_column(x: Floats, names: Sequence[str]) -> dict[str, Bools]:
    masks = np.isnan(x)
    return {f"column {names[i]!r}": masks[:, i] for i in np.flatnonzero(masks.any(axis=0)).tolist()}


def _compact(x: Floats, rows: Integers) -> Floats:
    """`x[rows]` without a second copy: rows only ever move up."""
    kept = x[: len(rows)]
    for block in row_blocks(*kept.shape):
        kept[block] = x[rows[block]]
    return kept


def _refuse_infinite(x: Floats, names: Sequence[str], rows: Integers | None) -> None:
    infinite = np.isinf(x)
    if infinite.any():
        position = int(np.argmax(infinite.any(axis=0)))
        require_finite(
            np.where(infinite[:, position], x[:, position], 0), f"column {names[position]!r}", rows
        )
