"""Turns a user's focus, or rows to predict, into a quantity of any source."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from .._checks import Floats, between, choice, find_parameter
from .._errors import AkaikeError, warn
from .._intervals.quantities import Contrast, Linear, Mean, Quantity
from .._intervals.smooth import Smooth
from .._models.family import Family
from .._sources.source import Source
from .._sources.stored import StoredSource
from ..typing import Which
from . import outside_targets

_SCALES = get_args(Which)


class Target(NamedTuple):
    """What a user asked to estimate."""

    labels: Any
    #: Gives the quantity in a source.
    of: Callable[[Source], Quantity]
    #: If the target is linear: the rows that multiply the parameters, and an offset.
    linear: tuple[Floats, Floats | None] | None = None
    #: (rows, categories), for predictions with several values in a row.
    shape: tuple[int, ...] = (-1,)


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


def is_linear_scale(which: Any) -> bool:
    """Whether a user's `which` asks for the linear predictor."""
    return choice(which, _SCALES, "which") == "linear"


def prediction(source: Source, new: Any, which: Any, offset: Any) -> Target:
    is_linear = is_linear_scale(which)
    if isinstance(source, StoredSource) and source.fits is not None:
        quantity, labels, shape = outside_targets.predictions(source, new, offset, is_linear=is_linear)
        return Target(labels, lambda _: quantity, shape=shape)
    model = source.model
    rows, offset = model.encode(new, offset)
    labels = row_labels(source, new, len(rows))
    if is_linear or model.family.is_linear:
        return Target(labels, partial(Linear, rows=rows, offset=offset), (rows, offset))
    return Target(labels, partial(_mean, rows=rows, offset=offset, family=model.family))


def reported(target: Target, source: Source) -> Quantity:
    """The target in the user's own fit, with a warning of impossible predictions."""
    quantity = target.of(source)
    if isinstance(quantity, Mean) and (outside := quantity.outside_range).any():
        row, family = outside.argmax(), quantity.family
        warn(
            f"{outside.sum():,} of {len(outside):,} predictions are outside the range of a {family.name} "
            f"mean, the first being {quantity.estimate[row]:.4g} at row {row}: the {family.link} link does "
            "not hold so far from the data. Disregard those rows and their intervals, or use "
            f'link="{"logit" if family.name == "binomial" else "log"}".'
        )
    return quantity


def predicted(target: Target, source: Source) -> Floats:
    """A value for each row, or a column for each category."""
    return np.array(reported(target, source).estimate).reshape(target.shape)


def row_labels(source: Source, new: Any, count: int) -> Any:
    """A pandas frame's index, or else positions in the user's data."""
    if new is None and (used := source.model.design.rows) is not None:
        return used
    return index if hasattr(index := getattr(new, "index", None), "nlevels") else range(count)


def _mean(source: Source, rows: Floats, offset: Floats | None, family: Family) -> Mean:
    return Mean(Linear(source, rows, offset), family)
