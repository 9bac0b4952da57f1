"""`average_fits`, beside a bare loop over the same fits."""

from itertools import compress

import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Any fitter", unit="model")


FITTERS = {
    "OLS": ("gaussian", lambda formula, data: smf.ols(formula, data).fit()),
    "Poisson GLM": (
        "poisson",
        lambda formula, data: smf.glm(formula, data, family=sm.families.Poisson()).fit(),
    ),
    "zero-inflated Poisson": (
        "poisson",
        lambda formula, data: sm.ZeroInflatedPoisson.from_formula(formula, data).fit(disp=0, maxiter=200),
    ),
}


def subsets(kind, n, p):
    family, fitter = FITTERS[kind]
    x, y = yardsticks.problem(family, n, p)
    names = [f"x{j}" for j in range(p)]
    if kind.startswith("zero"):
        y[::4] = 0
    data = pd.DataFrame(x, columns=names).assign(y=y)
    formulas = ["y ~ " + (" + ".join(compress(names, row)) or "1") for row in akaike.subset_matrix(p)]
    return {
        OURS: Call(lambda: akaike.average_fits(fitter, formulas[-1], data, progress=False).params, 2**p),
        "loop": Call(lambda: [fitter(formula, data).aic for formula in formulas], 2**p),
    }


for kind, n, p in [
    ("OLS", 500, 8),
    ("OLS", 50_000, 6),
    ("Poisson GLM", 500, 7),
    ("zero-inflated Poisson", 500, 5),
]:
    SECTION.add(f"{kind}, n = {n:,}, {p} terms", "loop", subsets, kind, n, p)
