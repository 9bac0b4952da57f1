"""Times the sampled search, and writes its two tables in docs/timings.md."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import akaike
from benches import r_packages, yardsticks
from benches.pages import duration, replace_section

#: One seed can take twice as long as another.
SEEDS = 9
#: The runs whose spread gives a sampler's standard errors. The time that follows is good to about 25%.
RIVAL_SEEDS = 40
#: The share of a rival's draws that is run first and discarded. It is not charged for them.
BURN_IN = 0.1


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


def growth_data():
    countries = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "growth.csv")
    return countries.drop(columns="y").to_numpy(), countries["y"].to_numpy()


def jobs():
    x, y = growth_data()
    growth, bic = {"X": x, "y": y}, {"criterion": "bic"}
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


def time_and_error(importance):
    """A sampler's median time, and the largest standard deviation of an importance over the seeds."""
    runs, times = zip(*(timed(importance, seed) for seed in range(RIVAL_SEEDS)), strict=True)
    return np.median(times), np.std(runs, axis=0, ddof=1).max()


def beside_rivals():
    """The time that each sampler needs on the growth data, under BIC, for errors as small as ours."""
    x, y = growth_data()
    ours, target = time_and_error(
        lambda seed: akaike.average_arrays(x, y, criterion="bic", rng=seed, threads=1).importance
    )
    yield f"| growth data, BIC, one thread | draws | time to a standard error of {target:.4f} | speed-up |"
    yield "|---" * 4 + "|"
    yield f"| akaike | | {duration(ours)} | |"
    rivals = {"Numba, scans of a Gibbs sampler": (partial(yardsticks.gibbs, x, y), 50_000)}
    if r_packages.HAS_R:
        rivals["BMS, steps of MC3"] = r_packages.bms_sampler(x, y), 100_000
    for name, (sampler, draws) in rivals.items():
        seconds, error = time_and_error(partial(sampler, int(BURN_IN * draws), draws))
        # An error falls as the root of the draws.
        factor = (error / target) ** 2
        needed = factor * seconds / (1 + BURN_IN)
        yield f"| {name} | {factor * draws:,.0f} | {duration(needed)} | {needed / ours:,.1f}x |"


if __name__ == "__main__":
    header = "| job | `tolerance` | largest standard error | one thread | gain from two | then `summary` |"
    table = "\n".join([header, "|---" * 6 + "|", *(row(*job) for job in jobs()), "", *beside_rivals()])
    print(table)
    replace_section("timings.md", "sampling", table)
