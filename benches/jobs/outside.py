"""Predictions from statsmodels results."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import akaike
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Predictions from outside fits")


def predictions(links, rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(max(rows, 500), 3)), columns=list("abc"))
    data["y"] = rng.binomial(1, 1 / (1 + np.exp(-data["a"])))
    results = [
        smf.glm(f"y ~ {right}", data, family=sm.families.Binomial(getattr(sm.families.links, link)())).fit()
        for link in links
        for right in ("a", "a + b", "a + c", "a + b + c")
    ]
    comparison, new = akaike.compare(results), data[:rows]
    return {
        OURS: Call(lambda: comparison.get_prediction(new).summary_frame()),
        "statsmodels": Call(lambda: [result.get_prediction(new).summary_frame() for result in results]),
    }


for name, *case in [
    ("4 logits, 10,000 rows, with intervals", ["Logit"], 10_000),
    ("12 models under 3 links, 100 rows, with intervals", ["Logit", "Probit", "CLogLog"], 100),
    ("12 models under 3 links, 10,000 rows, with intervals", ["Logit", "Probit", "CLogLog"], 10_000),
]:
    SECTION.add(name, "statsmodels", predictions, *case)
