"""Measures the coverage of nominal 95% intervals for a new observation.

Each cell is the range over three new rows, of which the last lies outside the data. Effects are of about two
standard errors, so the choice of model matters.
Given a number of data sets as its argument, it only prints the table.
"""

import sys
import warnings

import numpy as np
from scipy import special

import akaike
from benches.pages import replace_section

TRIALS = 30
#: By name: the options of the fit, the scale of its errors on the link's scale, and how to draw a response.
FAMILIES = {
    "Gaussian": ({}, 1.0, lambda rng, eta: rng.normal(eta)),
    "Poisson": ({"family": "poisson"}, 0.22, lambda rng, eta: rng.poisson(20 * np.exp(eta))),
    "Poisson, `c_hat` 3": (
        {"family": "poisson", "c_hat": "pearson"},
        0.39,
        lambda rng, eta: rng.poisson(rng.gamma(10 * np.exp(eta), 2)),
    ),
    "binomial": (
        {"family": "binomial", "trials": TRIALS},
        0.37,
        lambda rng, eta: rng.binomial(TRIALS, special.expit(eta)),
    ),
    "negative binomial": (
        {"family": "negative_binomial"},
        0.62,
        lambda rng, eta: rng.poisson(rng.gamma(3, 7 * np.exp(eta))),
    ),
    "Gamma": ({"family": "gamma"}, 0.58, lambda rng, eta: rng.gamma(3, np.exp(eta))),
    "inverse Gaussian": ({"family": "inverse_gaussian"}, 0.5, lambda rng, eta: rng.wald(np.exp(eta), 4)),
}
SETS = {"largest": "all", "mixture": [["x0"], ["x0", "x1"], ["x1", "x2"], ["x2"], []]}
NEW = np.array([[0.0, 0.0, 0.0], [1.0, -1.0, 1.0], [3.0, 3.0, -3.0]])


def coverage(family, candidates, n, count):
    options, noise, draw = FAMILIES[family]
    rng, truth, covered = np.random.default_rng(0), np.array([2, 2, 0]) * noise / np.sqrt(n), []
    for _ in range(count):
        x = rng.normal(size=(n, 3))
        fit = akaike.average_arrays(x, draw(rng, x @ truth), candidates=candidates, **options)
        lower, upper = fit.get_prediction(NEW, trials=options.get("trials")).conf_int(obs=True).to_numpy().T
        y = draw(rng, np.tile(NEW @ truth, (500, 1)))
        covered.append(((lower <= y) & (y <= upper)).mean(axis=0))
    return 100 * np.mean(covered, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", akaike.AkaikeWarning)
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    columns = {f"`{name}`, n = {n}": (SETS[name], n) for name in SETS for n in (30, 200)}
    lines = [f"| family | {' | '.join(columns)} |", "|---" * 5 + "|"]
    for family in FAMILIES:
        figures = (coverage(family, *column, count) for column in columns.values())
        cells = [f"{each.min():.1f} to {each.max():.1f}" for each in figures]
        lines.append(f"| {family} | {' | '.join(cells)} |")
    print("\n".join(lines))
    if not sys.argv[1:]:
        replace_section("coverage.md", "observations", "\n".join(lines))
