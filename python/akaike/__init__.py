"""Frequentist model averaging: weights, all-subsets fits, and intervals that allow for model uncertainty.

The names in `__init__.pyi` load on first use, and pandas, SciPy and formulaic only when they are needed.
"""

import lazy_loader

from ._core import VERSION as __version__  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
