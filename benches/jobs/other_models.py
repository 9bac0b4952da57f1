"""The user's own likelihood, and comparisons of fits made elsewhere."""

import numpy as np
from scipy import optimize
from statsmodels.tools.numdiff import approx_hess

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import sample_of_subsets

SECTION = Section("Other models", unit="model")


def likelihood(n, p):
    x, y = yardsticks.problem("binomial", n, p, 0.3)
    design = np.column_stack([np.ones(n), x])

    def loglik(theta):
        eta = design @ theta
        return y @ eta - np.logaddexp(0, eta).sum()

    def cold_fit(row):
        free = np.flatnonzero(np.r_[True, row])
        expand = np.eye(p + 1)[:, free]
        found = optimize.minimize(lambda theta: -loglik(expand @ theta), np.zeros(len(free)))
        return approx_hess(found.x, lambda theta: loglik(expand @ theta))

    start = {f"b{j}": 0.0 for j in range(p + 1)}
    return {
        OURS: Call(lambda: akaike.average_likelihood(loglik, start, n=n, keep=["b0"]).params, 2**p),
        "SciPy": Call(lambda: [cold_fit(row) for row in sample_of_subsets(p, 50)], 50),
    }


def compare(count):
    rng = np.random.default_rng(0)
    fits = [akaike.Fit(loglik=-100 * rng.random(), k=3, nobs=50) for _ in range(count)]
    return {OURS: Call(lambda: akaike.compare(fits).table(), count)}


SECTION.add("`average_likelihood`, logistic, n = 500, p = 10", "SciPy", likelihood, 500, 10)
for count in (10_000, 100_000):
    SECTION.add(f"`compare` and `table`, {count:,} fits", "", compare, count)
