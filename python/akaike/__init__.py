"""Frequentist model averaging: weights, all-subsets fits, and intervals that allow for model uncertainty.

Start with `average`, which fits every candidate of a formula, or `compare`, for models fitted elsewhere.
"""

import lazy_loader

from . import _core

__version__ = _core.VERSION


# These two are defined here so that a traceback shows them as `akaike.AkaikeError` and so on.
class AkaikeError(ValueError):
    """Bad input. The message names the cause and the way out."""


class AkaikeWarning(UserWarning):
    """The result needs care: for example, rows were dropped, models skipped, or an estimate is infinite."""


_core.refuse_with(AkaikeError)

# The names that `__init__.pyi` imports load on first use.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["AkaikeError", "AkaikeWarning"]


def __dir__() -> list[str]:
    return __all__.copy()
