"""Data and checks that the tests of mixed models share."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special

import akaike
import reference_mixed as dense

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial"]
#: Iterations stop within about this many standard errors of the maximum.
CONVERGED = 2e-4
FORMULA = "y ~ x + z + w + (1 | g)"
#: Each with the groups and columns of its terms.
RANDOM_PARTS = {
    "(1 | g)": [("g", ["one"])],
    "(x | g)": [("g", ["one", "x"])],
    "(x || g)": [("g", ["one"]), ("g", ["x"])],
    "(1 | g/half)": [("g", ["one"]), ("cell", ["one"])],
    "(1 | g) + (0 + x | h)": [("g", ["one"]), ("h", ["x"])],
}


def simulate(family="gaussian", seed=0, n_groups=10, size=10, slopes=0.0):
    """Groups g of equal size, crossed with h and split into halves. Of x, z and w, the last is a group's."""
    rng = np.random.default_rng(seed)
    n = n_groups * size
    g, h, half = np.arange(n) // size, rng.integers(0, 6, n), np.arange(n) % 2
    x, z, w = rng.normal(size=n), rng.normal(size=n), rng.normal(size=n_groups)[g]
    eta = 0.5 + 0.4 * x + 0.3 * w + 0.8 * rng.normal(size=n_groups)[g]
    eta += slopes * (x * (rng.normal(size=n_groups)[g] + rng.normal(size=6)[h]))
    eta += slopes * rng.normal(size=2 * n_groups)[2 * g + half]
    y = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(1.5, 1 / 1.5, n)),
    }[family]()
    columns = {"y": y, "x": x, "z": z, "w": w, "g": g, "h": h, "half": half, "cell": 2 * g + half}
    return pd.DataFrame(columns).assign(one=1.0, row=np.arange(n), f=rng.choice(["a", "b", "c"], n))


def only(formula, data, **options):
    """The formula's largest model alone."""
    terms = [term for term in formula.split("~")[1].split("(")[0].replace(" ", "").split("+") if term]
    return akaike.average(formula, data, keep=terms, **options)


def dense_fit(data, columns, random="(1 | g)", family="gaussian", **options):
    effects = dense.Effects(*((data[g], [data[c] for c in z]) for g, z in RANDOM_PARTS[random]))
    x, y = data[["one", *columns]].to_numpy(), data.y.to_numpy()
    if family == "gaussian":
        return dense.linear(x, y - options.pop("offset", 0), effects, **options)
    return dense.generalised(x, y, effects, family, **options)


def assert_same(fit, expected):
    assert_allclose(fit.table(None).loglik, expected.table(None).loglik, rtol=0, atol=1e-6)
    assert_allclose(fit.importance, expected.importance, atol=1e-6)
    for actual, wanted in zip(figures_of(fit), figures_of(expected), strict=True):
        assert_allclose(actual, wanted, rtol=CONVERGED, atol=CONVERGED)


def figures_of(fit):
    return fit.params, fit.bse, fit.conf_int(), fit.variance_components.sd
