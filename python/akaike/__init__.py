"""Frequentist model averaging: weights, all-subsets fits, and intervals that allow for model uncertainty.

Importing this package loads NumPy alone. pandas, SciPy and formulaic load on first need.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._arrays import (
    Combined,
    combine,
    delta,
    log_weights,
    relative_likelihood,
    scaled_weights,
    score,
    weights,
)
from ._candidates import Subsets, subset_matrix
from ._core import VERSION as __version__
from ._errors import AkaikeError, AkaikeWarning

if TYPE_CHECKING:
    from . import plot
    from ._entry.compare import compare
    from ._entry.likelihood import average_likelihood
    from ._entry.regression import average, average_arrays
    from ._results.average import Average
    from ._results.bootstrap import Bootstrap, BootstrapEstimate
    from ._results.comparison import Comparison
    from ._results.estimate import Estimate
    from ._sources.outside.fit import Fit

_HOMES = {
    "Average": "._results.average",
    "Bootstrap": "._results.bootstrap",
    "BootstrapEstimate": "._results.bootstrap",
    "Comparison": "._results.comparison",
    "Estimate": "._results.estimate",
    "Fit": "._sources.outside.fit",
    "average": "._entry.regression",
    "average_arrays": "._entry.regression",
    "average_likelihood": "._entry.likelihood",
    "compare": "._entry.compare",
    "plot": ".plot",
}

__all__ = [
    "AkaikeError",
    "AkaikeWarning",
    "Average",
    "Bootstrap",
    "BootstrapEstimate",
    "Combined",
    "Comparison",
    "Estimate",
    "Fit",
    "Subsets",
    "__version__",
    "average",
    "average_arrays",
    "average_likelihood",
    "combine",
    "compare",
    "delta",
    "log_weights",
    "plot",
    "relative_likelihood",
    "scaled_weights",
    "score",
    "subset_matrix",
    "weights",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'akaike' has no attribute {name!r}")
    module = importlib.import_module(_HOMES[name], __name__)
    globals()[name] = module if name == "plot" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
