"""The response, checked against its family's range."""

from collections.abc import Mapping

import numpy as np

from .._checks import Floats, Integers
from .._errors import AkaikeError
from .columns import Column, require_finite, require_rows
from .rows import Rows, whole_numbers
from .text import numbers_of, refuse_misread


def read_response(column: Column, family: str, rows: Rows) -> tuple[Floats, str | None]:
    """A copy of the response in the rows used, and the label counted as a success if it has labels."""
    name, used, trials = column.name, rows.used, rows.options.get("trials")
    if trials is not None and family != "binomial":
        raise AkaikeError(
            f"trials applies only to family='binomial', not {family!r}: see offset for exposure"
        )
    if column.levels is not None and trials is None:
        if family == "binomial":
            return _from_labels(column)
        if len(column.levels) == 2:
            raise AkaikeError(
                f"the response, {name}, holds the labels {column.levels}: use family='binomial'"
            )

    y = numbers_of(column)
    require_finite(y, name, used)
    if family == "binomial":
        return _successes(y, trials, name, used), "True" if column.boolean else None
    if family in ("poisson", "negative_binomial"):
        fix = f"family={family!r} is for counts; for a rate, give the count, and log exposure as the offset"
        return whole_numbers(y, name, used, fix), None
    if family != "gaussian":
        require_rows(y > 0, y, name, "positive", used, f"family={family!r} allows no other values")
    return y.copy(), None


def refuse_successes_without_trials(column: Column, options: Mapping[str, Column]) -> None:
    """Checked in all of the user's rows, before those without trials are left out."""
    if "trials" in options and column.is_numeric:
        impossible = (numbers_of(options["trials"]) == 0) & (column.values > 0)
        require_rows(
            ~impossible, column.values, column.name, "at most trials", None, "that row has no trials"
        )


def _from_labels(column: Column) -> tuple[Floats, str]:
    labels = column.as_labels()
    levels = labels.levels or ()
    if len(levels) != 2:
        refuse_misread(column)
        shown = ", ".join(map(repr, levels[:6])) + ", ..." * (len(levels) > 6)
        raise AkaikeError(
            f"a binomial response needs two labels, but {column.name} has {len(levels)} ({shown}): "
            "recode it as 0 and 1"
        )
    return labels.values.astype(np.float64), str(levels[1])


def _successes(y: Floats, trials: Floats | None, name: str, rows: Integers | None) -> Floats:
    fix = "give the number of successes, not a proportion, and each row's total as trials"
    if trials is None:
        require_rows((y == 0) | (y == 1), y, name, "0 or 1", rows, f"recode it, or {fix}")
        return y.copy()
    y = whole_numbers(y, name, rows, fix)
    require_rows(
        y <= trials, y, name, "at most trials", rows, "trials counts successes and failures together"
    )
    return y
