"""Searches under constraints, and the tables of large fits."""

import numpy as np

import akaike
from akaike import Subsets
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import afresh

SECTION = Section("Constraints and tables")


def pairs(count):
    return Subsets(exclusive=[(2 * j, 2 * j + 1) for j in range(count)])


def search(n, p, options):
    x, y = yardsticks.problem("gaussian", n, p)
    count = akaike.average_arrays(x, y, **options).n_models
    return {OURS: Call(lambda: akaike.average_arrays(x, y, **options).params, count)}


for name, *case in [
    ("`min_size=7`, 21 terms", 500, 21, {"candidates": Subsets(min_size=7)}),
    ("11 `exclusive` pairs", 500, 22, {"candidates": pairs(11)}),
    ("21 terms on 20 rows, AICc", 20, 21, {"criterion": "aicc"}),
    ("`nested`, 600 terms, n = 2,000", 2000, 600, {"candidates": "nested"}),
    ("`max_correlation=0.09`, 24 terms", 500, 24, {"candidates": Subsets(max_correlation=0.09)}),
    ("a boolean matrix of 2^16 models", 500, 16, {"candidates": akaike.subset_matrix(16)}),
]:
    SECTION.add(name, "", search, *case, unit="model")


def report(p, call, candidates="all", duplicated=False):
    x, y = yardsticks.problem("gaussian", 500, p)
    if duplicated:
        x = np.column_stack([x[:, 1], x[:, 1:]])
    fit = akaike.average_arrays(x, y, candidates=candidates)
    return {
        OURS: Call(lambda: call(afresh(fit))),
        "fit": Call(lambda: akaike.average_arrays(x, y, candidates=candidates)),
    }


for name, *case in [
    ("printing, 20 terms, one duplicated", 20, str, "all", True),
    ("printing, 21 terms, an `exclusive` pair", 21, str, pairs(1)),
    ("`table(top=60_000)`, 21 terms", 21, lambda fit: fit.table(60_000)),
    ("`table(top=600_000)`, 21 terms", 21, lambda fit: fit.table(600_000)),
    ("`table(10_000, params=True)`, 21 terms", 21, lambda fit: fit.table(10_000, params=True)),
    ("`subset(delta=4)`, 21 terms", 21, lambda fit: fit.subset(delta=4).params),
    ("`confidence_set(0.6)`, 21 terms", 21, lambda fit: fit.confidence_set(0.6)),
]:
    SECTION.add(name, "fit", report, *case)
