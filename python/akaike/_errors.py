"""The package's one exception, and how its one warning is given or held back."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from . import AkaikeError as AkaikeError
from . import AkaikeWarning

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Gathers this thread's warnings in a list, instead of showing them."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    if (messages := _held.get()) is not None:
        return messages.append(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("akaike.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AkaikeWarning, stacklevel=level)
