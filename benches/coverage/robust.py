"""Measures the default 95% interval's coverage with and without a sandwich covariance.

Each design has four correlated predictors, of which two matter. The table has the least and the mean coverage
of the four slopes, over 2,000 data sets, so that each coverage has a standard error of about 0.005.
"""

import warnings

import numpy as np
from scipy import signal, special

import akaike
from benches.pages import replace_section

SLOPES = np.array([0.5, 0.2, 0.0, 0.0])
DATA_SETS = 2000


def predictors(rng, n):
    return 0.8 * rng.normal(size=(n, 4)) + 0.6 * rng.normal(size=(n, 1))


def unequal(rng, n):
    x = predictors(rng, n)
    return x, x @ SLOPES + x[:, 0] * rng.normal(size=n), {}, {"cov_type": "HC3"}


def clustered(rng, sizes, family="gaussian"):
    """The first predictor is constant within clusters, and half the others' variance is between them."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    between, n = predictors(rng, len(sizes))[groups], len(groups)
    x = np.column_stack([between[:, 0], (between + predictors(rng, n))[:, 1:] / np.sqrt(2)])
    # Errors are standard normal, with a correlation of 0.3 within clusters.
    errors = np.sqrt(0.3) * rng.normal(size=len(sizes))[groups] + np.sqrt(0.7) * rng.normal(size=n)
    eta, uniform = x @ SLOPES, special.ndtr(errors)
    y = {
        "gaussian": eta + errors,
        "binomial": 1.0 * (uniform < special.expit(eta)),
        "cox": np.column_stack([-np.log(uniform) / np.exp(eta), np.ones(n)]),
    }[family]
    return x, y, {"family": family}, {"cov_type": "cluster", "groups": groups}


def series(rng, n):
    columns = signal.lfilter(
        [1], [1, -0.5], np.column_stack([predictors(rng, n), rng.normal(size=n)]), axis=0
    )
    return columns[:, :4], columns @ [*SLOPES, 1], {}, {"cov_type": "HAC", "maxlags": 6}


DESIGNS = {
    "unequal variances, n = 50, HC3": (unequal, 50),
    "unequal variances, n = 200, HC3": (unequal, 200),
    "30 clusters of 10": (clustered, [10] * 30),
    "30 clusters of 2 to 31": (clustered, range(2, 32)),
    "30 clusters of 10, logistic": (clustered, [10] * 30, "binomial"),
    "30 clusters of 10, Cox": (clustered, [10] * 30, "cox"),
    "100 clusters of 10": (clustered, [10] * 100),
    "AR(1) series, n = 400, HAC": (series, 400),
}


def coverage(design, *arguments):
    """Each slope's coverage: a row without the sandwich, and a row with it."""
    rng, covered = np.random.default_rng(0), np.zeros((2, len(SLOPES)))
    for _ in range(DATA_SETS):
        x, y, model, sandwich = design(rng, *arguments)
        for row, given in zip(covered, ({}, sandwich), strict=True):
            lower, upper = akaike.average_arrays(x, y, **model, **given).conf_int().to_numpy()[-4:].T
            row += (lower <= SLOPES) & (upper >= SLOPES)
    return covered / DATA_SETS


if __name__ == "__main__":
    warnings.simplefilter("ignore", akaike.AkaikeWarning)
    lines = ["| design | nonrobust, least | mean | sandwich, least | mean |", "|---" * 5 + "|"]
    for name, design in DESIGNS.items():
        cells = [f"{each.min():.3f} | {each.mean():.3f}" for each in coverage(*design)]
        lines.append(f"| {name} | {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    replace_section("coverage.md", "robust", "\n".join(lines))
