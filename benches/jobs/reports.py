"""P-values, exports and intervals for new observations."""

import numpy as np
import statsmodels.api as sm

import akaike
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Reports")


def regression(terms, rows=500, family="gaussian"):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, terms))
    eta = 2 + x[:, :3] @ [0.3, 0.1, 0.05]
    return x, rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.normal(size=rows)


def pvalues(terms, exclusive):
    """Each call takes a new estimate, as one keeps its p-values."""
    candidates = akaike.Subsets(exclusive=[("x1", "x2")] if exclusive else [])
    fit = akaike.average_arrays(*regression(terms), candidates=candidates)
    return {OURS: Call(lambda: fit.scaled.pvalues)}


SECTION.add("`pvalues`, 16 terms, `largest`", "", pvalues, 16, False)
SECTION.add("`pvalues`, 16 terms, `mixture`", "", pvalues, 16, True)


def export(name):
    summary = akaike.average_arrays(*regression(16)).summary()
    return {OURS: Call(getattr(summary, name))}


for name in ("as_latex", "as_html", "as_csv"):
    SECTION.add(f"`{name}`, 16 terms", "", export, name)


def observations(family, count):
    (x, y), new = regression(10, family=family), regression(10, count)[0]
    fit = akaike.average_arrays(x, y, family=family)
    calls = {OURS: Call(lambda: fit.get_prediction(new).conf_int(obs=True), count)}
    if family == "gaussian":
        largest, rows = sm.OLS(y, sm.add_constant(x)).fit(), sm.add_constant(new)
        calls["statsmodels"] = Call(lambda: largest.get_prediction(rows).conf_int(obs=True), count)
    return calls


SECTION.add("`obs=True`, linear, 10,000 rows", "statsmodels", observations, "gaussian", 10_000, unit="row")
SECTION.add("`obs=True`, Poisson, 1,000 rows", "", observations, "poisson", 1000, unit="row")
