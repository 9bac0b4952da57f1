"""Times the sampled search, and writes its table in docs/performance.md."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import akaike
from pages import replace_section

#: One seed can take twice as long as another.
SEEDS = 9


def simulated(n, p, n_effects, family="gaussian"):
    """Neighbouring columns have a correlation of 0.5, and effects are of 1.5 to 6 standard errors."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    effects = rng.uniform(1.5, 6, n_effects) * rng.choice([-1, 1], n_effects) / np.sqrt(n)
    eta = x[:, rng.choice(p, n_effects, replace=False)] @ effects
    y = eta + rng.normal(size=n) if family == "gaussian" else rng.random(n) < special.expit(2 * eta)
    return {"X": x, "y": y, "family": family}


def jobs():
    countries = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "growth.csv")
    growth, bic = {"X": countries.drop(columns="y"), "y": countries["y"]}, {"criterion": "bic"}
    yield "growth data, n = 72, 41 terms, BIC", growth | bic, 0.005
    yield "the same, AIC", growth, 0.005
    yield "linear, n = 500, 100 terms, AIC", simulated(500, 100, 10), 0.005
    yield "logistic, n = 500, 50 terms, BIC", simulated(500, 50, 6, "binomial") | bic, 0.005
    yield "linear, n = 2,000, 1,000 terms, BIC", simulated(2000, 1000, 10) | bic, 0.02


def timed(call, *args, **options):
    start = time.perf_counter()
    return call(*args, **options), time.perf_counter() - start


def row(name, options, tolerance):
    def runs(threads):
        given = options | {"tolerance": tolerance, "threads": threads}
        return zip(*(timed(akaike.average_arrays, rng=seed, **given) for seed in range(SEEDS)), strict=True)

    (fits, one), (_, two) = runs(1), runs(2)
    one, two, error = np.median(one), np.median(two), max(fit.importance_error.max() for fit in fits)
    summary = timed(str, fits[0])[1]
    return f"| {name} | {tolerance} | {error:.4f} | {one:.2f} s | {one / two:.1f}x | {summary:.2f} s |"


if __name__ == "__main__":
    header = "| job | `tolerance` | largest standard error | one thread | gain from two | then `summary` |"
    table = "\n".join([header, "|---" * 6 + "|", *(row(*job) for job in jobs())])
    print(table)
    replace_section("performance.md", "sampling", table)
