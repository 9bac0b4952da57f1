"""Measures every interval method's coverage, and draws docs/coverage.png.

It takes about 20 minutes on two cores. With `--report`, it only redraws from docs/coverage.csv.
"""

import itertools
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import akaike
from benches.pages import DOCS, replace_section

#: In standard errors: the kept predictor's effect, then the three optional ones'.
EFFECTS = {"clear": [2, 6, 0, 0], "weak": [2, 3, 2, 1]}
KINDS = {"clear": ["kept", "strong", "zero", "zero"], "weak": ["kept", "weak", "weak", "weak"]}
CELLS = list(
    itertools.product(
        ["gaussian", "binomial", "poisson"], [50, 200, 1000], ["nested", "all"], ["aic", "bic"], EFFECTS
    )
)
KEYS = ["family", "n", "candidates", "criterion", "scenario"]
SIMULATIONS, DEFAULT_SIMULATIONS, DRAWS, RESAMPLES = 2000, 5000, 400, 200
OTHERS = ["hjort-claeskens", "mixture", "mata", "revised", "buckland", "asymptotic"]


def run_cell(number):
    family, n, candidates, criterion, scenario = CELLS[number]
    rng = np.random.default_rng(number)
    x = np.sqrt(0.5) * (rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)))
    y = {"gaussian": rng.normal(size=n), "binomial": rng.random(n) < 0.5, "poisson": rng.poisson(2, n)}[
        family
    ]
    fit = akaike.average_arrays(x, y, family=family, keep="x0", candidates=candidates, criterion=criterion)
    # Standard errors are the largest model's where no predictor has an effect.
    se = np.diff(fit.conf_int(method="largest"))[1:, 0] / 3.92
    options = {
        "params": [np.log(2) * (family == "poisson"), *(se * EFFECTS[scenario])],
        "n_draws": DRAWS,
        "rng": number,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", akaike.AkaikeWarning)
        tables = [
            fit.coverage(DEFAULT_SIMULATIONS, methods=["default", "largest"], **options),
            fit.coverage(SIMULATIONS, methods=OTHERS + ["post-aic"] * (criterion == "aic"), **options),
            fit.coverage(SIMULATIONS, methods=["asymptotic"], scaled=True, **options).rename(
                {"asymptotic": "asymptotic, scaled"}
            ),
            fit.coverage(SIMULATIONS, methods=["bootstrap"], **options | {"n_draws": RESAMPLES}),
        ]
    table = pd.concat(tables).drop("Intercept", level="parameter").reset_index()
    effects = table["parameter"].map(dict(zip(fit.params.index[1:], KINDS[scenario], strict=True)))
    return table.assign(effect=effects, **dict(zip(KEYS, CELLS[number], strict=True)))


def report(results):
    largest = results[results["method"] == "largest"].set_index([*KEYS, "parameter"])["mean_length"]
    results = results.join(largest.rename("base"), on=[*KEYS, "parameter"])
    # An interval that is seldom defined says too little.
    results = results[results["n_defined"] >= 500].assign(length=lambda r: r["mean_length"] / r["base"])
    methods, effects = list(results["method"].unique()), ["zero", "weak", "strong", "kept"]
    large, small = results[results["n"] >= 200], results[results["n"] == 50]

    lines = [f"| method | {' | '.join(effects)} | worst at n = 50 | length |", "|---" * 7 + "|"]
    for method in methods:
        own = large[large["method"] == method]
        spans = [own.loc[own["effect"] == effect, "coverage"] * 100 for effect in effects]
        cells = [f"{span.min():.1f} to {span.max():.1f}" if len(span) else "undefined" for span in spans]
        worst = 100 * small.loc[small["method"] == method, "coverage"].min()
        lines.append(f"| {method} | {' | '.join(cells)} | {worst:.1f} | {own['length'].median():.2f} |")
    replace_section("coverage.md", "coverage", "\n".join(lines))

    figure, panels = plt.subplots(1, 4, figsize=(10, 3.6), sharex=True, sharey=True, layout="constrained")
    for panel, effect in zip(panels, effects, strict=True):
        own = large[large["effect"] == effect]
        rows = own["method"].map(methods.index) + np.random.default_rng(0).uniform(-0.25, 0.25, len(own))
        panel.axvline(95, color="0.4", linewidth=0.8)
        panel.scatter(100 * own["coverage"], rows, s=7, alpha=0.5, linewidths=0)
        panel.set_title("kept predictor" if effect == "kept" else f"{effect} effect")
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "coverage of 95% intervals (%), a point for each cell and coefficient, n = 200 and 1,000"
    )
    figure.savefig(DOCS / "coverage.png", dpi=110)


if __name__ == "__main__":
    if "--report" not in sys.argv:
        with ProcessPoolExecutor() as pool:
            results = pd.concat(pool.map(run_cell, range(len(CELLS))))
        columns = [*KEYS, "method", "parameter", "effect", "coverage", "mean_length", "n_defined"]
        results[columns].to_csv(DOCS / "coverage.csv", index=False, float_format="%.4g")
    report(pd.read_csv(DOCS / "coverage.csv"))
