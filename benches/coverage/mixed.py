"""Measures the default interval's coverage in mixed models with few groups.

It takes about three minutes of one core.
"""

import itertools
import warnings

import numpy as np
from scipy import special

import akaike
from benches.pages import replace_section

SIMULATIONS = 2000
GROUPS = [8, 15]
GROUP_SD = 0.7
#: By the default method that each gets. The true model is a + x.
CANDIDATES = {"largest": "all", "mixture": [[], ["x"], ["a"], ["a", "x"], ["b", "x"]]}
#: How each draws a response from its linear predictor, and roughly a row's variance on that scale.
FAMILIES = {
    "gaussian": (lambda rng, eta: rng.normal(eta), 1.0),
    "binomial": (lambda rng, eta: rng.binomial(1, special.expit(eta)), 4.5),
    "poisson": (lambda rng, eta: rng.poisson(2 * np.exp(eta)), 0.5),
}


def simulate(rng, family, n_groups):
    """Data, and the true coefficients: a belongs to the groups, b mostly so, and x to the rows."""
    draw, variance = FAMILIES[family]
    g = np.repeat(np.arange(n_groups), rng.integers(5, 21, n_groups))
    a, b = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n_groups)[g].T
    b, x = b + rng.normal(0, 0.2, len(g)), rng.normal(size=len(g))
    between_se = np.sqrt(GROUP_SD**2 / n_groups + variance / len(g))
    truth = np.array([2 * between_se, 0, 2 * np.sqrt(variance / len(g))])
    eta = truth @ [a, b, x] + rng.normal(0, GROUP_SD, n_groups)[g]
    return {"y": draw(rng, eta), "a": a, "b": b, "x": x, "g": g}, truth


def cell(family, n_groups, method):
    """The percentage covered for each coefficient, and the number of data sets that were refused."""
    rng, covered = np.random.default_rng(n_groups), []
    for _ in range(SIMULATIONS):
        data, truth = simulate(rng, family, n_groups)
        try:
            fit = akaike.average(
                "y ~ a + b + x + (1 | g)", data, family=family, candidates=CANDIDATES[method], threads=1
            )
        except akaike.AkaikeError:
            continue
        lower, upper = fit.conf_int().to_numpy()[1:].T
        covered.append((lower <= truth) & (truth <= upper))
    return 100 * np.mean(covered, axis=0), SIMULATIONS - len(covered)


def main():
    warnings.simplefilter("ignore", akaike.AkaikeWarning)
    heads = [f"`{method}`: {what}" for method in CANDIDATES for what in ("a", "b", "x")]
    lines = [f"| family | groups | {' | '.join(heads)} | refused |", "|---" * (len(heads) + 3) + "|"]
    for family, n_groups in itertools.product(FAMILIES, GROUPS):
        coverage, refused = zip(*(cell(family, n_groups, method) for method in CANDIDATES), strict=True)
        figures = " | ".join(f"{figure:.1f}" for figure in np.ravel(coverage))
        lines.append(f"| {family} | {n_groups} | {figures} | {max(refused)} |")
        print(lines[-1], flush=True)
    replace_section("coverage.md", "mixed", "\n".join(lines))


if __name__ == "__main__":
    main()
