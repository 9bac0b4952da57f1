"""Bootstraps, and what is worked out from their replicates."""

from functools import partial

import numpy as np

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Bootstrap", unit="replicate")


def bootstrap(family, p, count, kind="pairs"):
    x, y = yardsticks.problem(family, 200, p, 0.2)
    fit, rng = akaike.average_arrays(x, y, family=family), np.random.default_rng(0)
    average = yardsticks.linear if family == "gaussian" else partial(yardsticks.glm, family=family)

    def loop():
        return [
            average(x[rows], y[rows]) for rows in (rng.integers(200, size=200) for _ in range(count // 10))
        ]

    return {
        OURS: Call(lambda: fit.bootstrap(count, kind=kind, rng=0).bse, count),
        "Numba" if family == "gaussian" else "NumPy": Call(loop, count // 10),
    }


SECTION.add("linear, pairs, n = 200, p = 10", "Numba", bootstrap, "gaussian", 10, 2000)
SECTION.add("linear, wild, n = 200, p = 13", "Numba", bootstrap, "gaussian", 13, 2000, "wild")
SECTION.add("logistic, pairs, n = 200, p = 8", "NumPy", bootstrap, "binomial", 8, 500)
SECTION.add("logistic, pairs, n = 200, p = 8, 2 threads", "", bootstrap, "binomial", 8, 500, threads=2)


def clusters(kind, p):
    x, y = yardsticks.problem("gaussian", 200_000, p, 0.01)
    fit, groups = akaike.average_arrays(x, y), np.random.default_rng(0).integers(50, size=len(y))
    return {OURS: Call(lambda: fit.bootstrap(1000, kind=kind, groups=groups, rng=0).bse, 1000)}


def refitted(family, p, call):
    x, y = yardsticks.problem(family, 200, p, 0.2)
    boot = akaike.average_arrays(x, y, family=family).bootstrap(200, rng=0)
    calls = {
        "focus": lambda: boot.focus(lambda b: np.exp(b["x0"])),
        "means": lambda: boot.get_prediction(x[:100]),
    }
    return {OURS: Call(calls[call], 200)}


def optimal(criterion):
    fit = akaike.average_arrays(*yardsticks.problem("gaussian", 200, 8, 0.2), criterion=criterion)
    return {OURS: Call(lambda: fit.bootstrap(200, rng=0).bse, 200)}


for label, *case in [
    ("linear, pairs, 200,000 rows in 50 clusters, p = 10", clusters, "pairs", 10),
    ("linear, wild, 200,000 rows in 50 clusters, p = 10", clusters, "wild", 10),
    ("a nonlinear `focus`, linear, n = 200, p = 4", refitted, "gaussian", 4, "focus"),
    ("a nonlinear `focus`, linear, n = 200, p = 10", refitted, "gaussian", 10, "focus"),
    ("100 probabilities, logistic, n = 200, p = 8", refitted, "binomial", 8, "means"),
    ("Mallows weights, n = 200, p = 8", optimal, "mallows"),
    ("jackknife weights, n = 200, p = 8", optimal, "jackknife"),
]:
    SECTION.add(label, "", *case)
