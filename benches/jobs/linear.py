"""Searches of linear models."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import akaike
from benches import r_packages, yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import mumin, statsmodels_loop

SECTION = Section("Linear models", unit="model")


#: BMS's time for each model hardly depends on their number. leaps sorts the models as it goes, so it is
#: fastest with about this many terms. It gives their sums of squares alone, with no estimates or average.
BMS_TERMS, LEAPS_TERMS = 14, 10
#: Enough that the call to R takes none of the time.
LEAPS_REPEATS = 20


def linear(n, p, options=None, effect=0.0):
    x, y = yardsticks.problem("gaussian", n, p, effect)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y, **options or {}).params, 2**p),
        "Numba": Call(lambda: yardsticks.linear(x, y), 2**p),
        "statsmodels": statsmodels_loop(x, y, lambda y, x: sm.OLS(y, x).fit(), 20),
        "MuMIn": mumin(x, y, "gaussian"),
    }


def headline(n, p):
    """With the fastest packages found that fit every subset."""
    x, y = yardsticks.problem("gaussian", n, p)
    if not r_packages.HAS_R:
        return linear(n, p) | {"BMS": None, "leaps": None}
    return linear(n, p) | {
        "BMS": Call(r_packages.bms_enumeration(x[:, :BMS_TERMS], y), 2**BMS_TERMS),
        "leaps": Call(r_packages.leaps(x[:, :LEAPS_TERMS], y, LEAPS_REPEATS), LEAPS_REPEATS * 2**LEAPS_TERMS),
    }


SECTION.add("n = 200, p = 10", "Numba statsmodels MuMIn", linear, 200, 10)
for p in (15, 20, 22, 24):
    rivals, build = ("Numba statsmodels MuMIn BMS leaps", headline) if p == 20 else ("Numba", linear)
    SECTION.add(f"n = 500, p = {p}, noise", rivals, build, 500, p)
for threads in (1, 2):
    SECTION.add(
        f"n = 500, p = 30, noise, {threads} thread" + "s" * (threads > 1),
        "",
        linear,
        500,
        30,
        threads=threads,
    )
weighted = {"criterion": "bic", "var_weights": np.linspace(1, 2, 777), "prior": 0.3}
SECTION.add("n = 777, p = 21, BIC, weights, prior", "Numba", linear, 777, 21, weighted, 0.1)
SECTION.add("n = 1,000,000, p = 12", "Numba", linear, 10**6, 12)


def strong():
    x, noise = yardsticks.problem("gaussian", 500, 40)
    y = noise + x[:, ::2].sum(axis=1)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y).params),
        "p=24": Call(lambda: akaike.average_arrays(x[:, :24], noise).params),
    }


SECTION.add("n = 500, p = 40 of which 20 strong", "p=24", strong, unit="call")


def constrained(formula, n, p, options):
    x, y = yardsticks.problem("gaussian", n, p, 0.1)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    if "f" in formula:
        data = data.assign(f=np.arange(n) % 4, g=np.arange(n) % 7).astype({"f": "category", "g": "category"})
    # The loop fits random halves of these columns, as models of a typical size.
    columns = 60 if options.get("candidates") == "nested" else 6
    count = akaike.average(formula, data, **options).n_models
    return {
        OURS: Call(lambda: akaike.average(formula, data, **options).params, count),
        "statsmodels": statsmodels_loop(x[:, :columns], y, lambda y, x: sm.OLS(y, x).fit(), 20),
    }


for label, *case in [
    ("factors and interactions", "y ~ (f + g + x0 + x1 + x2)**2 + x3 + x4 + x5 + x6", 600, 7, {}),
    ("200 terms, `max_size=2`", "y ~ .", 150, 200, {"candidates": akaike.Subsets(max_size=2)}),
    ("40 terms, `max_size=5`", "y ~ .", 300, 40, {"candidates": akaike.Subsets(max_size=5)}),
    ("60 terms, nested", "y ~ .", 300, 60, {"candidates": "nested"}),
]:
    SECTION.add(f"formula, {label}", "statsmodels", constrained, *case)
