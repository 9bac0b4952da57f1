"""Frequentist model averaging."""

from ._errors import AkaikeError, AkaikeWarning

__all__ = ["AkaikeError", "AkaikeWarning"]
