"""Times each job beside its alternatives. `report.py` runs this and writes the table."""

import os
from functools import lru_cache

import pytest
from threadpoolctl import threadpool_limits

import jobs_arrays  # noqa: F401
import jobs_bootstrap  # noqa: F401
import jobs_corners  # noqa: F401
import jobs_fits  # noqa: F401
import jobs_outside  # noqa: F401
import jobs_passes  # noqa: F401
import jobs_reports  # noqa: F401
import jobs_robust  # noqa: F401
import jobs_sklearn  # noqa: F401
from jobs import JOBS, OURS

CASES = [(index, tool) for index, job in enumerate(JOBS) for tool in (OURS, *job.rivals)]
CORES = sorted(os.sched_getaffinity(0))


@lru_cache(maxsize=1)
def calls_of(index):
    return JOBS[index].calls()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.benchmark(max_time=0.4, min_rounds=2, min_time=2e-4)
@pytest.mark.parametrize(
    ("index", "tool"), CASES, ids=[f"{JOBS[i].section}: {JOBS[i].name}: {tool}" for i, tool in CASES]
)
def test_speed(benchmark, monkeypatch, index, tool):
    job = JOBS[index]
    # JAX starts threads whatever it is told, so the process itself is confined.
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), CORES[: job.threads])
    monkeypatch.setenv("OMP_NUM_THREADS", str(job.threads))
    if (call := calls_of(index)[tool]) is None:
        pytest.skip(f"{tool} is not installed")
    benchmark.extra_info.update(section=job.section, job=job.name, tool=tool, unit=job.unit, units=call.units)
    # A pytest plugin may have loaded BLAS before its thread count was set.
    with threadpool_limits(1):
        benchmark(call.run)
