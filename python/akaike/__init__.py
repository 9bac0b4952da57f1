"""Frequentist model averaging: weights, all-subsets fits, and intervals that allow for model uncertainty.

Start with `average`, which fits every candidate of a formula, or `compare`, for models fitted elsewhere.
"""

import lazy_loader

from . import _core

__version__ = _core.VERSION


# These two are defined here so that a traceback shows them as `akaike.AkaikeError` and so on.
class AkaikeError(ValueError):
    """Bad input. The message names the cause and the way out."""

    __slots__ = ()  # The memory layout of ValueError, which the change of base below needs.


class AkaikeWarning(UserWarning):
    """The result needs care: for example, rows were dropped, models skipped, or an estimate is infinite."""


# The core imports no Python module, so it raises a class of its own. This makes that an AkaikeError too.
_core.AkaikeError.__bases__ = (AkaikeError,)
_core.AkaikeError.__module__ = _core.__name__

# The names that `__init__.pyi` imports load on first use.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["AkaikeError", "AkaikeWarning"]


def __dir__() -> list[str]:
    return __all__.copy()
