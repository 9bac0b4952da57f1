"""The package's one exception and one warning."""

import sys
import warnings

from ._core import AkaikeError as AkaikeError


class AkaikeWarning(UserWarning):
    """Rows were dropped, models were skipped, or an estimate is not finite."""

    __module__ = "akaike"


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("akaike.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AkaikeWarning, stacklevel=level)
