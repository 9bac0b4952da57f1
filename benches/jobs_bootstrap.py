"""Bootstraps beyond the usual ones, and GLMs whose fits are not routine."""

import numpy as np
from scipy import special

import akaike
import yardsticks
from jobs import OURS, Call, add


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
    add("Bootstrap", label, "", *case, unit="replicate")


def log_binomial(intercept):
    x, _ = yardsticks.problem("gaussian", 5000, 8)
    y = np.random.default_rng(0).random(5000) < special.expit(intercept + 0.1 * x.sum(axis=1))
    return {OURS: Call(lambda: akaike.average_arrays(x, y, family="binomial", link="log").params, 2**8)}


for label, intercept in [("inside the range", -2.5), ("on the edge", 1.5)]:
    add("GLMs", f"binomial, log, n = 5,000, p = 8, {label}", "", log_binomial, intercept, unit="model")
