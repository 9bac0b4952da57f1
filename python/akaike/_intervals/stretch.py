"""The default interval is stretched to contain its estimate, and p-values follow it."""

import numpy as np

from .._checks import Floats


def stretched_limits(limits: Floats, point: Floats) -> Floats:
    """From lower and upper limits, on the first axis. A NaN limit stays, and a NaN point moves none."""
    return np.where(np.isnan(limits), np.nan, [np.fmin(limits[0], point), np.fmax(limits[1], point)])


def stretched_levels(levels: Floats, point: Floats, null: Floats | float) -> Floats:
    """The same for `pvalues`' levels: an interval that holds `point` never lies past the null from it."""
    return np.maximum(levels, [point <= null, point >= null])
