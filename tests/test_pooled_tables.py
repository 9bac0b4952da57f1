"""The mixture of limits that are only tabulated, against tail areas in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from akaike._intervals.pooled_tables import pooled_limits
from akaike._intervals.quantile_table import QuantileTable

MODELS, ENTRIES = 5, 40


def reciprocal(eta):
    return np.where(eta < 0, -1 / eta, np.inf)


#: Rising functions of an estimate that follows Student's law.
SCALES = {
    "straight": lambda eta: eta,
    "steep": lambda eta: np.exp(12 * eta),
    "pole": reciprocal,
    "floor": lambda eta: np.maximum(eta, -2.0),
    "ceiling": lambda eta: np.minimum(eta, -1.0),
}


def by_bisection(eta, se, df, weights, area):
    low, high = np.full((2, ENTRIES), [[-100.0], [100.0]])
    for _ in range(70):
        middle = (low + high) / 2
        is_past = np.average(special.stdtr(df[:, None], (middle - eta) / se), 0, weights) >= area
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return high


@pytest.mark.parametrize("alpha", [0.9, 0.05, 1e-4])
@pytest.mark.parametrize("scale", SCALES)
def test_limits_are_those_of_the_estimates_through_the_function(scale, alpha):
    rng, function = np.random.default_rng(0), SCALES[scale]
    eta = rng.uniform(-1.9, -1.1, (MODELS, ENTRIES))
    se = rng.uniform(0.3, 1, eta.shape) * np.geomspace(0.01, 1, ENTRIES)
    df, log_weight = np.array([30, 40, 40, 100, np.inf]), rng.normal(size=MODELS)
    weights = np.exp(log_weight)[:, None] * np.ones(ENTRIES)
    ratios = se / stats.gmean(se, weights=weights)
    both = (weights, weights * np.minimum(ratios, 3) ** 2)
    lower = np.min([by_bisection(eta, se, df, each, alpha / 2) for each in both], axis=0)
    upper = -np.min([by_bisection(-eta, se, df, each, alpha / 2) for each in both], axis=0)

    def ranges(radii, entries):
        return function(eta[:, entries] + np.array([-radii, radii]) * se[:, entries])

    with np.errstate(all="ignore"):
        table = QuantileTable.of(ranges, function(eta), df, -special.ndtri(alpha / 2))
        found, expected = pooled_limits(table, log_weight, se, alpha), function(np.array([lower, upper]))
    assert_allclose(found, expected, rtol=1e-6)
