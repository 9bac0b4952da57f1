"""Chooses the reader for whatever a user passes as one model."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..._checks import is_number
from ..._errors import AkaikeError
from .fit import DescribedFit, Fit
from .metadata import Metadata


def read_model(name: Hashable, model: Any) -> tuple[float | Fit, Metadata | None]:
    """A score, a `Fit`, or another library's result."""
    if isinstance(model, Fit):
        return model, model.metadata if isinstance(model, DescribedFit) else None
    if is_number(model):
        if not model > -math.inf:
            raise AkaikeError(f"the score of model {name!r} is {model}, but must be finite or +inf")
        return float(model), None
    # The readers load pandas and SciPy, which scores and `Fit`s do without.
    from .from_lifelines import lifelines_classes, read_lifelines
    from .from_statsmodels.reading import require_result
    from .from_statsmodels.time_series import time_series_reader

    try:
        if lifelines_classes(model):
            return read_lifelines(model)
        if reader := time_series_reader(model):
            with np.errstate(all="ignore"):
                return reader(model).read()
        # Before the import, which fails if statsmodels is not installed.
        require_result(getattr(model, "_results", model))
        from .from_statsmodels.result import read_result

        return read_result(model)
    except AkaikeError as error:
        raise AkaikeError(f"model {name!r} cannot be compared: {error}") from None
