"""Which models are candidates. `build` reads a user's options into `Candidates`."""

from .candidates import FEWER_MODELS, MAX_TERMS, Candidates

__all__ = ["FEWER_MODELS", "MAX_TERMS", "Candidates"]
