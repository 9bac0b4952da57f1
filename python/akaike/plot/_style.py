"""What all the plots share."""

from __future__ import annotations

from typing import Any

from .._deferred import axes

BLUE = "#2a6496"
GREY = "#444444"
#: For text that holds a user's names, which must not be read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(width: float, height: float) -> axes.Axes:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("akaike.plot needs matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
