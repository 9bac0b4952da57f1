"""Log-likelihoods of GLM families at given means, with every dispersion at its ML value."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ...._checks import Floats
from ...._errors import AkaikeError

#: Residuals this small beside the response leave a dispersion that is rounding error.
_PERFECT = {"Gaussian": 1e-12, "InverseGaussian": 1e-12, "Gamma": 1e-6}


class Rows(NamedTuple):
    """The rows of positive weight."""

    #: For a binomial, the number of successes; and `mean` is a probability.
    y: Floats
    mean: Floats
    trials: Floats
    #: Divides a row's variance. All ones in a family without a dispersion.
    precision: Floats
    #: Multiplies a row's log-likelihood.
    repeats: Floats


def loglik(family: str, rows: Rows, alpha: float) -> float:
    """`alpha` is the negative binomial's."""
    y, mean, trials, _, repeats = rows
    if family == "Binomial":
        ways = special.gammaln(trials + 1) - special.gammaln(y + 1) - special.gammaln(trials - y + 1)
        return float(repeats @ (ways + special.xlogy(y, mean) + special.xlog1py(trials - y, -mean)))
    if family == "Poisson":
        return float(repeats @ (special.xlogy(y, mean) - mean - special.gammaln(y + 1)))
    if family == "NegativeBinomial":
        ways = -special.betaln(1 / alpha, y + 1) - np.log(y + 1 / alpha)
        odds = alpha * mean
        return float(repeats @ (ways + special.xlogy(y, odds) - (y + 1 / alpha) * np.log1p(odds)))
    if family != "Gaussian" and min(y.min(), mean.min()) <= 0:
        raise AkaikeError("its response or a fitted mean is not positive: use a log link, or another family")
    refuse_perfect_fit(family, y, mean)
    return _gamma_loglik(rows) if family == "Gamma" else _normal_loglik(rows, family == "InverseGaussian")


def refuse_perfect_fit(family: str, y: Floats, mean: Floats) -> None:
    if np.linalg.norm(y - mean) <= _PERFECT[family] * np.linalg.norm(y):
        raise AkaikeError("it fits the response perfectly, so its likelihood has no maximum: leave it out")


def variance(family: str, mean: Floats, alpha: float) -> Floats:
    """The variance function. `alpha` is the negative binomial's."""
    if family == "Binomial":
        return mean * (1 - mean)
    if family == "NegativeBinomial":
        return mean * (1 + alpha * mean)
    return mean ** {"Gaussian": 0, "Poisson": 1, "Gamma": 2, "InverseGaussian": 3}[family]


def is_best_alpha(rows: Rows, alpha: float) -> bool:
    """Whether a negative binomial's likelihood peaks at `alpha`, to the accuracy of an optimiser."""
    below, at, above = (loglik("NegativeBinomial", rows, alpha * math.exp(step)) for step in (-1e-3, 0, 1e-3))
    slope, curvature = (above - below) / 2, 2 * at - above - below
    return slope**2 < 1e-5 * curvature


def _normal_loglik(rows: Rows, inverse: bool) -> float:
    y, mean, _, precision, repeats = rows
    n = repeats.sum()
    deviance = (repeats * precision) @ ((y - mean) ** 2 / (y * mean**2 if inverse else 1))
    log_precision = repeats @ np.log(precision / y**3 if inverse else precision)
    return float(log_precision - n * (math.log(2 * math.pi * deviance / n) + 1)) / 2


def _gamma_loglik(rows: Rows) -> float:
    y, mean, _, precision, repeats = rows
    excess = (y - mean) / mean
    half_deviance = (repeats * precision) @ (excess - np.log(y / mean))

    def slope(shape: float) -> float:
        shapes = shape * precision
        return (repeats * precision) @ (np.log(shapes) - special.digamma(shapes)) - half_deviance

    # log(x) - digamma(x) lies between 1 / 2x and 1 / x.
    guess = repeats.sum() / half_deviance
    shape = optimize.brentq(slope, guess / 4, guess * 2, xtol=1e-12 * guess)
    shapes = shape * precision
    constants = repeats @ (shapes * (np.log(shapes) - 1) - special.gammaln(shapes) - np.log(y))
    return float(constants - shape * half_deviance)
