"""Turns a user's focus, or rows to predict, into a quantity of any source."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats, between, choice, find_parameter
from .._errors import AkaikeError
from .._families import Family
from .._intervals.quantities import Contrast, Linear, Mean, Quantity
from .._intervals.smooth import Smooth
from .._sources.regression.walked import RegressionSource
from .._sources.source import Source


class Target(NamedTuple):
    labels: Any
    of: Callable[[Source], Quantity]
    #: If the target is linear: the rows that multiply the parameters, and an offset.
    linear: tuple[Floats, Floats | None] | None = None


def focus(source: Source, function: Any) -> Target:
    if callable(function):
        return Target(("focus",), partial(Smooth, function=function))
    if not hasattr(function, "items"):
        raise AkaikeError(
            f"a focus must be a function of the parameters, or map their names to numbers, not {function!r}"
        )
    names = source.candidates.terms.parameters
    rows = np.zeros((1, len(names)))
    for name, multiple in function.items():
        column = find_parameter(name, names, "the focus")
        rows[0, column] = between(multiple, f"the multiple of {name!r}", -np.inf)
    return Target(("focus",), partial(Contrast, rows=rows), (rows, None))


def prediction(source: Source, new: Any, which: Any, offset: Any) -> Target:
    which = choice(which, ("mean", "linear"), "which")
    if not isinstance(source, RegressionSource):
        raise AkaikeError(
            "only formula and array fits know their predictors: write the prediction as a `focus`"
        )
    design = source.design
    labels: Any
    if new is None:
        if offset is not None:
            raise AkaikeError("offset goes with new data: pass the data again as `new`")
        rows, offset = design.x, design.offset
        labels = range(len(rows)) if design.rows is None else design.rows
    else:
        rows, offset = design.encode(new, offset)
        labels = index if hasattr(index := getattr(new, "index", None), "nlevels") else range(len(rows))
    if which == "linear" or source.family.is_linear:
        return Target(labels, partial(Linear, rows=rows, offset=offset), (rows, offset))
    return Target(labels, partial(_mean, rows=rows, offset=offset, family=source.family))


def _mean(source: Source, rows: Floats, offset: Floats | None, family: Family) -> Mean:
    return Mean(Linear(source, rows, offset), family)
