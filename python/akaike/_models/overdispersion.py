"""Whether counts or binomial trials scatter clearly more than their family allows."""

import numpy as np

from .._checks import Floats
from .._errors import warn

#: A lower dispersion is not worth a warning, as it would widen standard errors by under a quarter.
NOTABLE_DISPERSION = 1.5
#: Well-specified data pass the test's threshold with a chance well below exp(-6).
_SURPRISE = 6.0


def is_clear_excess(
    dispersion: float, residuals: Floats, variances: Floats, frequencies: Floats | float, df_share: float
) -> bool:
    """Whether Pearson's `dispersion` is notable, and is past Laurent and Massart's bound on a chi-squared.

    `residuals` and `variances` are of the counts, and `df_share` is the residual degrees of freedom over the
    rows. One count where the mean is near zero can swamp Pearson's statistic, so the test divides no squared
    residual by a variance below 1.
    """
    if not dispersion >= NOTABLE_DISPERSION:
        return False
    divisors = np.maximum(variances, 1)
    # Fitting leaves the residuals only `df_share` of the variance.
    expected = variances / divisors * df_share
    excess = np.sum(frequencies * (residuals**2 / divisors - expected))
    variance = np.sum(frequencies * expected * (2 * variances + 1) / divisors)
    return bool(excess > np.sqrt(2 * _SURPRISE * variance) + 2 * _SURPRISE)


def warn_of_overdispersion(dispersion: float) -> None:
    warn(
        f"overdispersion: the largest model's Pearson dispersion is {dispersion:.3g}, not 1, so the weights "
        'favour large models and model-based intervals are too short. Use c_hat="pearson", or for counts '
        'without trials family="negative_binomial".'
    )
