"""Whether a result is at its likelihood's maximum.

An optimiser's own report is not enough. A Cox result has none, Nelder-Mead claims success too soon, and
under separation a fit reaches the supremum but reports failure. So the report only sets how much
log-likelihood a further Newton step may gain.
"""

from typing import Any

import numpy as np

from ...._checks import Floats
from ..metadata import LOOSE_GAIN
from .reading import optimised

#: The gain allowed to a fit that reports failure, or nothing. It moves a weight by 0.01%.
STRICT_GAIN = 1e-4
#: Curvature below this, in units where the information has a unit diagonal, is rounding error.
_LEAST_CURVATURE = 1e-12
#: The shares of a Newton step at which a higher likelihood is sought.
_STEP_LENGTHS = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64)


def reports_success(result: Any) -> bool:
    fit = optimised(result)
    report = getattr(fit, "mle_retvals", None)
    return bool(report["converged"] if isinstance(report, dict) else getattr(fit, "converged", False))


def is_at_maximum(
    result: Any, free: slice = slice(None), information: Floats | None = None, score: Floats | None = None
) -> bool:
    """For a model with `loglike`, and with a `score` and a `hessian` unless those are given.

    Only the `free` parameters may move.
    """
    fit = optimised(result)
    model, params = fit.model, np.ravel(fit.params, order="F")
    if not np.isfinite(params).all():
        return False
    score, step = np.ravel(model.score(params) if score is None else score)[free], np.zeros(len(params))
    if information is None:
        if free == slice(None) and reports_success(result) and _gain_bound(fit, score) < STRICT_GAIN:
            return True
        information = -np.atleast_2d(model.hessian(params))
    step[free] = _newton_step(score, information[free, free])
    predicted = score @ step[free] / 2
    if not reports_success(result):
        return bool(predicted < STRICT_GAIN)
    if not predicted > LOOSE_GAIN:
        return True
    # The derivatives may be numerical, so only a real gain overrules the optimiser.
    needed = model.loglike(params) + LOOSE_GAIN
    return not any(model.loglike(params + length * step) > needed for length in _STEP_LENGTHS)


def _gain_bound(fit: Any, score: Floats) -> float:
    """At least the gain of a Newton step, from the fit's own inverse Hessian, as a new one can be slow."""
    inverse = getattr(fit, "normalized_cov_params", np.empty(0))
    if np.shape(inverse) != (len(score),) * 2 or not (np.diagonal(inverse) > 0).all():
        return np.inf
    return float(np.abs(score) @ np.abs(inverse) @ np.abs(score) / 2)


def _newton_step(score: Floats, information: Floats) -> Floats:
    """Uphill even where the likelihood is not concave. NaN if the derivatives are not finite."""
    if not np.isfinite(information).all():
        return np.full(len(score), np.nan)
    unit = np.sqrt(np.abs(information.diagonal()))
    unit[unit == 0] = 1.0
    values, vectors = np.linalg.eigh(information / unit / unit[:, None])
    return vectors @ ((score / unit) @ vectors / np.abs(values).clip(_LEAST_CURVATURE)) / unit
