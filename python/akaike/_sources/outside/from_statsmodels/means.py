"""Each kind of result's mean, on the scale of its intervals, as a function of its linear predictors.

These are written out because statsmodels' `predict` methods need the whole model, data and all.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...._checks import Floats

#: The precision of a float.
_EPSILON = 1e-16


class CountLaw(NamedTuple):
    """The Poisson law, or one whose variance grows with a = alpha * mean^power."""

    #: statsmodels' name.
    name: str
    power: float

    def log_probabilities(self, mean: Floats, alpha: Floats | float, last: int) -> Floats:
        """(counts, rows), for the counts from 0 to `last`."""
        a, k = alpha * mean**self.power, np.arange(last + 1.0)[:, None]
        if self.name == "GeneralizedPoisson":
            rate = (mean + a * k) / (1 + a)
            factor = np.log(mean / (1 + a)) + (k - 1) * np.log(rate) - special.gammaln(k + 1)
            return np.where(k > 0, factor, 0.0) - rate
        at_zero = -mean * np.where(a == 0, 1.0, np.log1p(a) / a)
        log_ratios = np.log((mean + a * k[:-1]) / (k[1:] * (1 + a)))
        return np.asarray(np.cumsum(np.vstack([at_zero, log_ratios]), axis=0))

    def log_nonzero(self, log_mean: Floats, alpha: Floats | float = 0.0) -> Floats:
        return np.asarray(np.log(-np.expm1(self.log_probabilities(np.exp(log_mean), alpha, 0)[0])))


def zero_inflated(is_probit: bool, linear: Floats) -> Floats:
    """The log mean."""
    inflation, log_mean = linear
    return np.asarray(log_mean + (special.log_ndtr if is_probit else special.log_expit)(-inflation))


def zero_inflated_gmle(linear: Floats) -> Floats:
    """The log mean, where the share of excess zeros is held as its negated logit."""
    return zero_inflated(False, np.array([-linear[1], linear[0]]))


def hurdle(zero: CountLaw, count: CountLaw, linear: Floats) -> Floats:
    """The log mean. The two parts' linear predictors come first, and then the alphas that they have."""
    log_zero_mean, log_mean, *alphas = linear
    zero_alpha, count_alpha = (0.0 if law.name == "Poisson" else alphas.pop(0) for law in (zero, count))
    return log_mean + zero.log_nonzero(log_zero_mean, zero_alpha) - count.log_nonzero(log_mean, count_alpha)


def truncated(law: CountLaw, truncation: int, linear: Floats) -> Floats:
    """The log of the mean's excess over the least count that can be seen."""
    mean, alpha = np.exp(linear[0]), linear[1] if len(linear) > 1 else 0.0
    log_unseen = law.log_probabilities(mean, alpha, truncation)
    unseen, counts = np.exp(log_unseen[1:]), np.arange(1, truncation + 1)
    seen = -np.expm1(log_unseen[0]) - unseen.sum(axis=0)
    excess = (mean - counts @ unseen) / seen - (truncation + 1)
    # Let r be the odds of the second count that can be seen against the first. The difference above has a
    # rounding error near epsilon / r^(truncation + 1), and the excess is r to a relative error of r. So r
    # is the more accurate when it is tiny.
    least, following = law.log_probabilities(mean, alpha, truncation + 2)[-2:]
    log_odds = following - least
    return np.where(log_odds < np.log(_EPSILON) / (truncation + 2), log_odds, np.log(excess))


def multinomial(linear: Floats) -> Floats:
    """The logit of each category's probability."""
    scores = np.vstack([np.zeros(linear.shape[1]), linear])
    others = [np.logaddexp.reduce(np.delete(scores, j, axis=0)) for j in range(len(scores))]
    return np.asarray(scores - others).T


def ordinal(law: Any, linear: Floats) -> Floats:
    """The logit of each category's probability. The thresholds follow the linear predictor."""
    ends = np.full(linear.shape[1], np.inf)
    cuts = np.vstack([-ends, linear[1:] - linear[0], ends])
    below, above = law.logcdf(cuts), law.logsf(cuts)
    # Of the two ways to write a probability as a difference, take that of the smaller terms.
    is_high = above[:-1] < below[1:]
    larger, smaller = np.where(is_high, above[:-1], below[1:]), np.where(is_high, above[1:], below[:-1])
    return np.asarray(larger + np.log(-np.expm1(smaller - larger)) - np.logaddexp(below[:-1], above[1:])).T
