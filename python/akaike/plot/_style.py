"""What all the plots share."""

from __future__ import annotations

from typing import Any, cast

from .._deferred import axes, drawn

BLUE = "#2a6496"
GREY = "#444444"
#: For text that holds a user's names, which must not be read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: axes.Axes | None, width: float, height: float) -> drawn.Axes:
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is not None:
        return cast("drawn.Axes", ax)
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("akaike.plot needs matplotlib: pip install matplotlib") from error
    return cast("drawn.Axes", pyplot.subplots(figsize=(width, height), layout="constrained")[1])
