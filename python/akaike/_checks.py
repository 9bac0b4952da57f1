"""Checks on arguments, shared by every entry point."""

import math
import numbers
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import AkaikeError
from ._labels import require_same_labels
from .typing import Bools as Bools
from .typing import Floats as Floats

Integers = NDArray[np.int64]

_FLOAT64 = np.dtype(np.float64)


def floats(values: Any, name: str) -> Floats:
    """A C-ordered float64 array, with NaN for masked entries. Copies only if it must."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64 and values.flags.carray:
        return values
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = np.require(array, _FLOAT64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise AkaikeError(f"{name} must be an array of real numbers: {error}") from None
    if array.ndim > 1 and isinstance(values, list | tuple):
        return _stacked(values, array, name)
    mask = getattr(values, "mask", None) if isinstance(values, np.ndarray) else None
    return array if mask is None else np.where(mask, np.nan, array)


def _stacked(rows: Sequence[Any], array: Floats, name: str) -> Floats:
    """`array`, which NumPy made from `rows`, with the masks and labels that NumPy ignores honoured."""
    plain = {np.ndarray, list, tuple} if array.ndim == 2 else {np.ndarray}
    if plain.issuperset(map(type, rows)):
        return array
    require_same_labels((f"{name}[{i}]", row, range(array.ndim)) for i, row in enumerate(rows))
    return np.array([floats(row, f"{name}[{i}]") for i, row in enumerate(rows)])


def first_index(bad: Bools) -> int | tuple[int, ...]:
    """Where a mask is first true, as a user would index it."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(bad), bad.shape))
    return index[0] if len(index) == 1 else index


def require(good: Any, values: Floats, name: str, rule: str) -> None:
    """Refuse the first entry of `values` that is not `good`."""
    if not np.all(good):
        bad = ~np.asarray(good)
        place = f" at index {first_index(bad)}" if bad.ndim else ""
        raise AkaikeError(f"{name} must be {rule}, but is {values[bad].flat[0]}{place}")


def choice(value: Any, options: Collection[str], name: str) -> str:
    """One of `options`, whatever its case."""
    if isinstance(value, str) and value.lower() in options:
        return value.lower()
    raise AkaikeError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def switch(value: Any, name: str) -> bool:
    """True or False, and no other value that Python would take for one."""
    if not isinstance(value, bool | np.bool_):
        raise AkaikeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def whole(value: Any, name: str, low: int = 0, high: float = math.inf) -> int:
    """An integer from `low` to `high`."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and low <= value <= high:
        return int(value)
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise AkaikeError(f"{name} must be a whole number {span}, not {value!r}")


def between(value: Any, name: str, low: float, high: float = math.inf) -> float:
    """A number strictly between `low` and `high`."""
    if is_number(value) and low < float(value) < high:
        return float(value)
    if high < math.inf:
        span = f" strictly between {low:g} and {high:g}"
    else:
        span = f" above {low:g}" if low > -math.inf else ""
    raise AkaikeError(f"{name} must be a finite number{span}, not {value!r}")


def generator(rng: Any) -> "np.random.Generator":
    """A generator from a seed, a generator or None."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise AkaikeError(f"rng must be None, a seed or a numpy Generator: {error}") from None


def near_match(name: Any, known: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    import difflib

    folded = {str(option).casefold(): option for option in known}
    if close := difflib.get_close_matches(str(name).casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    return f"the names are {first_few(map(repr, known), 12)}" if known else "there are none"


def first_few(texts: Iterable[str], count: int, separator: str = ", ") -> str:
    """A list for a message, which ends in dots if there are more."""
    shown = list(islice(texts, count + 1))
    return separator.join(shown[:count] + ["..."] * (len(shown) > count))


def find_parameter(
    name: Any, names: Sequence[str], option: str, error: type[AkaikeError] = AkaikeError
) -> int:
    """The position of the parameter that a user named in `option`."""
    if name not in names:
        raise error(f"{option} names {name!r}, which is not a parameter: {near_match(name, names)}")
    return names.index(name)


def is_number(value: Any) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def named_numbers(values: Any, option: str) -> dict[str, float]:
    """Finite numbers from a mapping or Series, under distinct names."""
    if not hasattr(values, "items"):
        raise AkaikeError(
            f"{option} must map names to numbers, as a dict or Series does, but is of type "
            f"{type(values).__name__}: try dict(zip(names, values))"
        )
    named = {}
    for name, value in values.items():
        if str(name) in named:
            raise AkaikeError(f"{option} has {name!r} twice: give each parameter its own name")
        if not is_number(value) or not math.isfinite(value):
            raise AkaikeError(f"{option}[{name!r}] must be a finite number, not {value!r}")
        named[str(name)] = float(value)
    return named
