"""Searches of Cox models, beside the fitting routines of R's survival."""

import numpy as np

import akaike
from benches import r_packages, yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import sample_of_subsets

SECTION = Section("Cox models", unit="model")


def cox(n, p, rows, effect=0.0):
    """30% of the rows are censored. With ties there are a few hundred distinct times."""
    x, _ = yardsticks.problem("gaussian", n, p)
    rng = np.random.default_rng(0)
    time, status = rng.exponential(np.exp(-effect * x[:, ::3].sum(axis=1))), rng.random(n) < 0.7
    y = np.column_stack([time if rows == "no ties" else np.ceil(100 * time), status])
    if rows == "ties, half enter late":
        y = np.column_stack([np.floor(y[:, 0] * rng.random(n)) * (rng.random(n) < 0.5), y])
    models = sample_of_subsets(p, 100 if n < 10**5 else 4)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y, family="cox").params, 2**p),
        "survival": Call(r_packages.cox_fits(x, y, models), len(models)) if r_packages.HAS_R else None,
    }


for rows in ("no ties", "ties", "ties, half enter late"):
    SECTION.add(f"n = 500, p = 10, {rows}", "survival", cox, 500, 10, rows)
SECTION.add("n = 500, p = 10, no ties, four effects", "survival", cox, 500, 10, "no ties", 0.3)
for rows in ("no ties", "ties"):
    for n in (10**4, 10**5, 10**6):
        SECTION.add(f"n = {n:,}, p = 6, {rows}", "survival", cox, n, 6, rows)
