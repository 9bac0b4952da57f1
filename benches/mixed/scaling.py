"""Measures mixed models' time and memory as the data grow.

Each job is all subsets of four terms, on one thread, in a process of its own. Memory is its peak, beyond the
imports and the input. lme4 is left out unless `Rscript` is on the path.
"""

import time

import akaike
from benches.memory import in_own_processes, time_and_memory
from benches.mixed.speed import TERMS, formula, lme4_time, simulate
from benches.pages import duration, replace_section

FEW_TERMS = TERMS[:4]
FAMILIES = {"linear": "gaussian", "logistic": "binomial"}
#: The family, how a second factor lies to the first, the rows, and the levels of each factor.
JOBS = [
    *[
        (family, layout, n, [n // 10, n // 100][: 1 + (layout == "nested")])
        for family in FAMILIES
        for layout in ("one factor", "nested")
        for n in (10**5, 10**6)
    ],
    *[(family, "crossed", 30_000, [3000, 1000]) for family in FAMILIES],
]


def measure(job):
    family, layout, n, levels = job
    random = "(1 | g)" if layout == "one factor" else "(1 | g) + (1 | h)"
    akaike.average("y ~ x0 + (1 | g)", simulate("gaussian", 100, [10]))
    data = simulate(FAMILIES[family], n, levels, terms=FEW_TERMS, nested=layout == "nested")
    seconds, memory = time_and_memory(
        lambda: akaike.average(formula(FEW_TERMS, random), data, family=FAMILIES[family], threads=1),
        time.process_time,
    )
    each = seconds / 2 ** len(FEW_TERMS)
    is_compared = layout == "crossed" and family == "linear"
    other = is_compared and lme4_time(data, [formula(FEW_TERMS[:2], random)], "gaussian")
    cells = [f"{family}, {layout}", f"{n:,}", " and ".join(f"{count:,}" for count in levels), duration(each)]
    return f"| {' | '.join(cells)} | {memory:,.0f} MB | {duration(other) if other else ''} |"


if __name__ == "__main__":
    lines = ["| model | rows | groups | time a model | memory | lme4, a model |", "|---|---|---|---|---|---|"]
    lines.extend(in_own_processes(measure, JOBS))
    replace_section("timings.md", "mixed scaling", "\n".join(lines))
