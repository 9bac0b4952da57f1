"""What the names in a formula mean, where they are not columns."""

import builtins
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS


class Categorical(NamedTuple):
    """What `C(x)` gives: values to be coded as a factor."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None


def log(x: Any, base: Any = None) -> Any:
    """As in R. NumPy's takes a second argument as the place for its result."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _exp10(x: Any) -> Any:
    """formulaic's raises x to the tenth power."""
    return 10.0**x


#: These mean the same whatever the caller has defined.
RESERVED = {"C": Categorical, "I": TRANSFORMS["I"], "offset": TRANSFORMS["I"]}

BUILT_IN: Mapping[str, Any] = {
    **vars(builtins),
    **TRANSFORMS,
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos", "tan", "pi")},
    "log": log,
    "exp10": _exp10,
    "factor": Categorical,
    **RESERVED,
}


def caller_scope() -> ChainMap[str, Any]:
    """The variables of the first frame outside this package. Writing to it leaves them alone."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "akaike":
        frame = frame.f_back
    layers = [frame.f_locals]
    # A comprehension's frame holds only the variables that its own code mentions.
    while frame.f_back and frame.f_code.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>"):
        frame = frame.f_back
        layers.append(frame.f_locals)
    return ChainMap({}, *layers, frame.f_globals)
