"""Measures the default interval's coverage for every kind of candidate set, with the truth a candidate.

With `--report`, it only rewrites the table from docs/coverage_default.csv.
"""

import itertools
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special

import akaike
from benches.pages import DOCS, replace_section

RESULTS = DOCS / "coverage_default.csv"
SIMULATIONS, OUTSIDE_SIMULATIONS = 10_000, 4000
#: Of each true effect, in standard errors.
EFFECTS = [1, 2, 4, 8]
#: The number of predictors, the candidates, and the true model's terms.
SETS = {
    "all subsets": (4, "all", [0, 1]),
    "listed, true model small": (4, [[], [0], [1], [0, 2], [1, 3]], [0]),
    "listed, true model large": (4, [[], [0], [1], [0, 2], [1, 3]], [0, 2]),
    "`exclusive`": (4, akaike.Subsets(exclusive=[("x0", "x1")]), [0, 2]),
    "`max_size=2`": (6, akaike.Subsets(max_size=2), [0, 1]),
    "a duplicated column": (4, "all", [0]),
    "45 terms, `max_size=2`": (45, akaike.Subsets(max_size=2), [0, 1]),
}
LINEAR_PREDICTOR = {"gaussian": (0.0, 1.0), "binomial": (0.0, 2.0), "poisson": (np.log(2), 0.7)}


def regression_cells():
    for name, correlation, effect in itertools.product(SETS, [0, 0.6], EFFECTS):
        if SETS[name][0] > 30:
            yield regression, name, "gaussian", 30, correlation, effect
            continue
        for n in (30, 200):
            yield regression, name, "gaussian", n, correlation, effect
        if correlation and effect > 1:
            yield regression, name, "binomial", 200, correlation, effect
            yield regression, name, "poisson", 200, correlation, effect


def predictors(rng, n, p, correlation):
    return np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(size=(n, 1))


def regression(rng, name, family, n, correlation, effect):
    """Yields, for each data set, the limits and the true values of coefficients and of predictions."""
    p, candidates, true_terms = SETS[name]
    x = predictors(rng, n + 4, p, correlation)
    if name == "a duplicated column":
        x[:, 3] = x[:, 2]
    intercept, unit = LINEAR_PREDICTOR[family]
    beta = np.zeros(p)
    beta[true_terms] = effect * unit / np.sqrt(n)
    eta = intercept + x @ beta
    mean = {"gaussian": eta, "binomial": special.expit(eta), "poisson": np.exp(eta)}[family]
    draw = {"gaussian": rng.normal, "binomial": lambda mean: rng.binomial(1, mean), "poisson": rng.poisson}
    for _ in range(SIMULATIONS):
        y = draw[family](mean[:n])
        fit = akaike.average_arrays(x[:n], y, family=family, candidates=candidates, threads=1)
        # Of many noise terms, a few stand for the rest.
        limits = fit.conf_int().to_numpy()[1:7]
        yield {
            "coefficient": (limits, beta[:6]),
            "prediction": (fit.get_prediction(x[n:]).conf_int(), mean[n:]),
        }


def cox(rng, name, family, n, correlation, effect):
    """Weibull times, of which about 30% are censored. Predictions are hazard ratios."""
    p, candidates, true_terms = SETS[name]
    x = predictors(rng, n + 4, p, correlation)
    beta = np.zeros(p)
    beta[true_terms] = effect / np.sqrt(0.7 * n)
    ratio = np.exp((x - x[:n].mean(axis=0)) @ beta)
    for _ in range(SIMULATIONS):
        event, censoring = (rng.exponential(size=n) / ratio[:n]) ** (2 / 3), rng.uniform(0, 3, n)
        y = np.column_stack([np.minimum(event, censoring), event < censoring])
        fit = akaike.average_arrays(x[:n], y, family=family, candidates=candidates, threads=1)
        yield {
            "coefficient": (fit.conf_int(), beta),
            "prediction": (fit.get_prediction(x[n:]).conf_int(), ratio[n:]),
        }


def families(rng, name, family, n, correlation, effect):
    """Poisson and negative binomial fits, with and without a second predictor."""
    x = predictors(rng, n, 2, correlation)
    design = sm.add_constant(pd.DataFrame(x, columns=["x", "z"]))
    beta = np.array([0.3, effect * 0.5 / np.sqrt(n)])
    mean = np.exp(1.5 + x @ beta)
    for _ in range(OUTSIDE_SIMULATIONS):
        y = rng.poisson(mean if family == "poisson" else mean * rng.gamma(8, 1 / 8, n))
        fits = [
            model(y, design[columns]).fit(disp=0, maxiter=200)
            for model in (sm.Poisson, sm.NegativeBinomial)
            for columns in (["const", "x"], ["const", "x", "z"])
        ]
        # Without overdispersion, statsmodels' negative binomial can fail to converge or have no covariance.
        fits = [fit for fit in fits if fit.mle_retvals["converged"] and fit.normalized_cov_params is not None]
        limits = akaike.compare([fit for fit in fits if np.isfinite(fit.bse).all()]).average().conf_int()
        yield {"coefficient": (limits.loc[["x", "z"]], beta)}


CURVES = {
    "hyperbolic": lambda dose, top, ed50: top * dose / (ed50 + dose),
    "exponential": lambda dose, top, ed50: top * (1 - 2 ** (-dose / ed50)),
    "tanh": lambda dose, top, ed50: top * np.tanh(np.arctanh(0.5) * dose / ed50),
}


def curves(rng, name, family, n, correlation, effect):
    """Three saturating curves that share an asymptote and an ED50. The noise has sd 1 / `effect`."""
    dose, truth = np.linspace(0.2, 6, n), np.array([10.0, 1.0])
    for _ in range(OUTSIDE_SIMULATIONS):
        y, fits = rng.normal(CURVES[family](dose, *truth), 1 / effect), {}
        for label, curve in CURVES.items():
            params, cov = optimize.curve_fit(curve, dose, y, truth)
            loglik = -n / 2 * (np.log(2 * np.pi * np.mean((y - curve(dose, *params)) ** 2)) + 1)
            fits[label] = akaike.Fit(
                loglik, 3, n, dict(zip(["top", "ed50"], params, strict=True)), cov, n - 2
            )
        yield {"coefficient": (akaike.compare(fits).average().conf_int(), truth)}


CELLS = [
    *regression_cells(),
    *itertools.product(
        [families], ["`compare`, two families"], ["poisson", "negative_binomial"], [200], [0.6], [0, 2, 4]
    ),
    *itertools.product([curves], ["`compare`, three curves"], CURVES, [30, 200], [0], [1, 2]),
    *itertools.product([cox], list(SETS)[:3], ["cox"], [200], [0.6], EFFECTS[1:]),
]


def run_cell(number):
    simulate, *cell = CELLS[number]
    hits = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for results in simulate(np.random.default_rng(number), *cell):
            for kind, (limits, truth) in results.items():
                lower, upper = np.asarray(limits).T
                hits.setdefault(kind, []).append((lower <= truth) & (truth <= upper))
    rows = [
        (*cell, kind, entry, coverage)
        for kind, covered in hits.items()
        for entry, coverage in enumerate(np.mean(covered, axis=0))
    ]
    columns = ["candidates", "truth", "n", "correlation", "effect", "kind", "entry", "coverage"]
    return pd.DataFrame(rows, columns=columns)


def report(results):
    columns = list(itertools.product(["coefficient", "prediction"], [200, 30]))
    lines = [
        "| candidates | " + " | ".join(f"{kind}s, n = {n}" for kind, n in columns) + " |",
        "|---" * 5 + "|",
    ]
    for name, own in results.groupby("candidates", sort=False):
        worst = own.groupby(["kind", "n"])["coverage"].min()
        cells = [f"{100 * worst[column]:.1f}" if column in worst else "" for column in columns]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    replace_section("coverage.md", "default", "\n".join(lines))


if __name__ == "__main__":
    if "--report" not in sys.argv:
        with ProcessPoolExecutor() as pool:
            results = pd.concat(pool.map(run_cell, range(len(CELLS))))
        results.to_csv(RESULTS, index=False, float_format="%.4g")
    report(pd.read_csv(RESULTS))
