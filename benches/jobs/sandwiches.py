"""Sandwich covariances, beside the same search without them and a loop over statsmodels' fits."""

import numpy as np
import statsmodels.api as sm

import akaike
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Sandwich covariances", unit="model")


#: The models that the loop fits.
SAMPLE = 16


def sandwiches(n, p, family, cov_type):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(n, p)), rng.integers(50, size=n)
    y = x[:, 0] * (rng.normal(size=n) + 2 / np.sqrt(n))
    y = y if family == "gaussian" else 1.0 * (y > 0)
    given = {"cluster": {"groups": groups}, "HAC": {"maxlags": 8}}.get(cov_type, {})
    subsets = rng.random((SAMPLE, p)) < 0.5

    def loop():
        for subset in subsets:
            columns = np.column_stack([np.ones(n), x[:, subset]])
            model = sm.OLS(y, columns) if family == "gaussian" else sm.GLM(y, columns, sm.families.Binomial())
            model.fit(cov_type=cov_type, cov_kwds=given).cov_params()

    def ours(**options):
        return Call(lambda: akaike.average_arrays(x, y, family=family, threads=1, **options).bse, 2**p)

    return {OURS: ours(cov_type=cov_type, **given), "nonrobust": ours(), "statsmodels": Call(loop, SAMPLE)}


for n, p, family, cov_type in [
    (1000, 10, "gaussian", "HC3"),
    (1000, 22, "gaussian", "HC3"),
    (200_000, 22, "gaussian", "HC3"),
    (200_000, 10, "gaussian", "cluster"),
    (200_000, 10, "gaussian", "HAC"),
    (1000, 10, "binomial", "cluster"),
]:
    name = f"{cov_type}, {family}, {p} terms, {n:,} rows"
    SECTION.add(name, "nonrobust statsmodels", sandwiches, n, p, family, cov_type)
