"""Whether counts or binomial trials scatter clearly more than their family allows."""

import numpy as np

from .problem import Problem

#: A lower dispersion widens standard errors by under a quarter.
_PRACTICAL = 1.5
#: Well-specified data pass the test's threshold with a chance well below exp(-6).
_SURPRISE = 6.0


def is_overdispersed(problem: Problem) -> bool:
    """By the largest model's Pearson statistic, and Laurent and Massart's bound on a chi-squared tail.

    One count where the mean is near zero can swamp that statistic, so the test divides no squared residual
    by a variance below 1.
    """
    sample, dispersion = problem.sample, problem.dispersion
    if dispersion is None or dispersion.pearson < _PRACTICAL or (means := problem.search.means()) is None:
        return False
    trials, weights, frequencies = (
        1.0 if values is None else values
        for values in (sample.trials, sample.var_weights, sample.freq_weights)
    )
    variances = weights * trials * means * (1 - means if sample.family == "binomial" else 1)
    divisors = np.maximum(variances, 1)
    # The fit takes up the rest of the variance.
    expected = variances / divisors * dispersion.df / problem.data.nobs
    excess = np.sum(frequencies * ((weights * (sample.y - trials * means)) ** 2 / divisors - expected))
    variance = np.sum(frequencies * expected * (2 * variances + 1) / divisors)
    return bool(excess > np.sqrt(2 * _SURPRISE * variance) + 2 * _SURPRISE)
