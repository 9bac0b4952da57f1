"""The GLM families under statsmodels' names: log-likelihoods at given means, and variance functions."""

import math
from typing import NamedTuple

import numpy as np

from .... import _core
from ...._checks import Floats
from ...._errors import AkaikeError
from ...._models.scatter import unit_variance

CORE_NAMES = {
    "Gaussian": "gaussian",
    "Binomial": "binomial",
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
}
#: Residuals this small beside the response leave a dispersion that is rounding error.
_PERFECT = {"Gaussian": 1e-12, "InverseGaussian": 1e-12, "Gamma": 1e-6}
#: In log(alpha), for central differences.
_ALPHA_STEP = 1e-3
#: alpha is the ML value if its squared distance from that, in standard errors, is below this.
_AT_PEAK = 1e-5


class FittedMeans(NamedTuple):
    """The response and its fitted means, in the rows of positive weight."""

    #: For a binomial, the number of successes; and `mean` is a probability.
    y: Floats
    mean: Floats
    trials: Floats
    #: Divides a row's variance. All ones in a family without a dispersion.
    var_weights: Floats
    #: Multiplies a row's log-likelihood.
    freq_weights: Floats


def loglik(family: str, fitted: FittedMeans, alpha: float) -> float:
    """With any dispersion at its ML value. `alpha` is the negative binomial's."""
    if family in ("Gamma", "InverseGaussian") and min(fitted.y.min(), fitted.mean.min()) <= 0:
        raise AkaikeError("its response or a fitted mean is not positive: use a log link, or another family")
    if family in _PERFECT:
        refuse_perfect_fit(family, fitted.y, fitted.mean)
    return _core.loglik(CORE_NAMES[family], fitted, alpha)


def refuse_perfect_fit(family: str, y: Floats, mean: Floats) -> None:
    if np.linalg.norm(y - mean) <= _PERFECT[family] * np.linalg.norm(y):
        raise AkaikeError("it fits the response perfectly, so its likelihood has no maximum: leave it out")


def variance(family: str, mean: Floats, alpha: float) -> Floats:
    """The variance function. `alpha` is the negative binomial's."""
    return unit_variance(CORE_NAMES[family], mean, alpha)


def is_ml_alpha(fitted: FittedMeans, alpha: float) -> bool:
    """Whether a negative binomial's likelihood peaks at `alpha`, to the accuracy of an optimiser."""
    alphas = [alpha * math.exp(step) for step in (-_ALPHA_STEP, 0, _ALPHA_STEP)]
    below, at, above = (loglik("NegativeBinomial", fitted, each) for each in alphas)
    slope, curvature = (above - below) / 2, 2 * at - above - below
    return slope**2 < _AT_PEAK * curvature
