"""How a GLM's responses scatter about their mean.

A `dispersion` multiplies the family's variance, and includes a row's variance weight. Counts whose dispersion
is not 1 are taken as that multiple of a count whose mean and trials are divided by it, as in
quasi-likelihood.
"""

from typing import NamedTuple

import numpy as np

from .._checks import Floats

#: A negative binomial with so little overdispersion is a Poisson to eight digits.
_LEAST_OVERDISPERSION = 1e-8


class Scatter(NamedTuple):
    """The distribution of each row's response, given its mean."""

    family: str
    dispersion: Floats
    trials: Floats
    #: The negative binomial's 1 / theta.
    overdispersion: float = 0.0

    def take(self, rows: np.ndarray) -> "Scatter":
        """Of these rows, as a column."""
        return self._replace(dispersion=self.dispersion[rows, None], trials=self.trials[rows, None])

    def variance(self, mean: Floats) -> Floats:
        """Of the response, as a proportion of its trials if it has any."""
        return self.dispersion * unit_variance(self.family, mean, self.overdispersion) / self.trials

    def tail(self, y: Floats, mean: Floats, *, upper: bool) -> Floats:
        """P(Y > y) if `upper`, and else P(Y <= y). For counts it is continuous between whole numbers."""
        from scipy import special

        dispersion, sign = self.dispersion, -1 if upper else 1
        if self.family == "gaussian":
            return np.asarray(special.ndtr(sign * (y - mean) / np.sqrt(dispersion)))
        if self.family == "gamma":
            gamma = special.gammaincc if upper else special.gammainc
            return np.asarray(gamma(1 / dispersion, y / mean / dispersion))
        if self.family == "inverse_gaussian":
            below, above = ((y / mean + one) / np.sqrt(dispersion * y) for one in (-1, 1))
            reflected = np.exp(-below * below / 2) * special.erfcx(above / np.sqrt(2)) / 2
            return np.asarray(special.ndtr(sign * below) + sign * reflected).clip(0, 1)
        if self.family == "binomial":
            # No response varies more than one that is all successes or all failures.
            dispersion = np.minimum(dispersion, self.trials)
        # y + 1 if the dispersion is 1. The halves are a continuity correction.
        next_count = (y + 0.5) / dispersion + 0.5
        if self.family == "poisson":
            return np.asarray(
                (special.gammainc if upper else special.gammaincc)(next_count, mean / dispersion)
            )
        if self.family == "binomial":
            size, chance, rest = (self.trials - y - 0.5) / dispersion + 0.5, mean, 1 - mean
        else:
            overdispersion = max(self.overdispersion, _LEAST_OVERDISPERSION)
            odds = overdispersion * mean
            size, chance, rest = 1 / (overdispersion * dispersion), 1 / (1 + 1 / odds), 1 / (1 + odds)
        return np.asarray(
            special.betainc(next_count, size, chance) if upper else special.betainc(size, next_count, rest)
        )


def unit_variance(family: str, mean: Floats, overdispersion: float = 0.0) -> Floats:
    """The family's variance function."""
    if family == "binomial":
        return mean * (1 - mean)
    if family == "negative_binomial":
        return mean * (1 + overdispersion * mean)
    return mean ** {"gaussian": 0, "poisson": 1, "gamma": 2, "inverse_gaussian": 3}[family]
