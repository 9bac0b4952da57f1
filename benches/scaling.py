"""Measures time and memory as jobs grow, and on more cores, and rewrites that table of docs/timings.md.

Each job runs in a process of its own. Memory is its peak, beyond the imports and the input.
"""

import time
from functools import partial

import numpy as np
import pandas as pd

import akaike
from benches.memory import in_own_processes, time_and_memory
from benches.pages import duration, replace_section


def arrays(n, p, family="gaussian", **options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    y = rng.standard_normal(n) if family == "gaussian" else rng.random(n) < 0.5
    if family == "cox":
        y = np.column_stack([rng.exponential(size=n), y])
    return partial(akaike.average_arrays, x, y, family=family, **options)


def factor(levels):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((20_000, 5)), columns=list("yabcd"))
    return partial(akaike.average, "y ~ .", data.assign(f=pd.Categorical(np.arange(20_000) % levels)))


def streamed(p):
    return partial(arrays(500, p)().conf_int, method="buckland")


def bootstrap(count, workers=0, **options):
    fit = arrays(200, 8, "binomial")()
    if workers:
        from distributed import Client

        client = Client(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        )
        options["executor"] = client.get_executor()
    fit.bootstrap(8, **options)
    return partial(fit.bootstrap, count, rng=0, **options)


JOBS = {
    **{
        f"linear, 2^30 models, {t} thread{'s' * (t > 1)}": partial(arrays, 500, 30, threads=t) for t in (1, 2)
    },
    **{
        f"linear, p = 12, n = {n:,} (X is {n * 96 / 1e6:g} MB)": partial(arrays, n, 12)
        for n in (10**6, 10**7)
    },
    **{
        f"logistic, p = 8, n = {n:,} (X is {n * 64 / 1e6:g} MB)": partial(arrays, n, 8, "binomial")
        for n in (10**5, 10**6)
    },
    **{
        f"Cox, p = 8, n = {n:,} (X is {n * 64 / 1e6:g} MB)": partial(arrays, n, 8, "cox")
        for n in (10**5, 10**6)
    },
    **{
        f"linear, `max_size=2`, {p:,} terms ({1 + p * (p + 1) // 2:,} models)": partial(
            arrays, 150, p, candidates=akaike.Subsets(max_size=2)
        )
        for p in (200, 2000)
    },
    **{
        f"linear, n = 20,000, a factor of {levels:,} levels": partial(factor, levels)
        for levels in (100, 1000)
    },
    **{f"`buckland` intervals, 2^{p} linear models": partial(streamed, p) for p in (21, 25)},
    "logistic bootstrap, 20,000 replicates, 1 thread": partial(bootstrap, 20_000),
    "the same, 2 threads": partial(bootstrap, 20_000, threads=2),
    "the same, 2 Dask workers (memory is the client's)": partial(bootstrap, 20_000, workers=2),
}


def measure(name):
    akaike.average("y ~ x", {"y": np.sin(np.arange(9)), "x": np.arange(9)}).conf_int()
    job = JOBS[name]()
    seconds, memory = time_and_memory(job, time.perf_counter)
    return f"| {name} | {duration(seconds)} | {memory:,.0f} MB |"


if __name__ == "__main__":
    lines = ["| job | time | memory |", "|---|---|---|", *in_own_processes(measure, JOBS)]
    replace_section("timings.md", "scaling", "\n".join(lines))
