"""Slow modules that annotations name. Each is imported when one of its attributes is first used.

An import under TYPE_CHECKING alone would break `typing.get_type_hints`, and `lazy_loader.load` would put
the module in `sys.modules`, where other libraries take it to be in use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["axes", "drawn", "pd"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)  # Tools that probe for `__wrapped__` must not cause the import.
        value = vars(self)[name] = getattr(import_module(self._module), name)
        return value


if TYPE_CHECKING:
    import pandas as pd
    from matplotlib import axes, figure

    class drawn:
        class Axes(axes.Axes):
            """What a plot returns. matplotlib's type allows a SubFigure, and so refuses `figure.savefig`."""

            @property
            def figure(self) -> figure.Figure: ...

else:
    pd = _Deferred("pandas")
    axes = drawn = _Deferred("matplotlib.axes")
