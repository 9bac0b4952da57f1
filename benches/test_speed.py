"""Times each job beside its alternatives. `report.py` runs this and writes the table."""

import os
from functools import lru_cache

import pytest
from threadpoolctl import threadpool_limits

from benches.jobs import SECTIONS
from benches.jobs.job import OURS

JOBS = [(section.title, job) for section in SECTIONS for job in section.jobs]
CASES = [
    pytest.param(index, tool, id=f"{title}: {job.name}: {tool}")
    for index, (title, job) in enumerate(JOBS)
    for tool in (OURS, *job.rivals)
]
CORES = sorted(os.sched_getaffinity(0))


@lru_cache(maxsize=1)
def calls_of(index):
    return JOBS[index][1].calls()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.benchmark(max_time=0.4, min_rounds=2, min_time=2e-4)
@pytest.mark.parametrize(("index", "tool"), CASES)
def test_speed(benchmark, monkeypatch, index, tool):
    title, job = JOBS[index]
    # JAX starts threads whatever it is told, so the process itself is confined.
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), CORES[: job.threads])
    monkeypatch.setenv("OMP_NUM_THREADS", str(job.threads))
    if (call := calls_of(index)[tool]) is None:
        pytest.skip(f"{tool} is not installed")
    benchmark.extra_info.update(section=title, job=job.name, tool=tool, unit=job.unit, units=call.units)
    # A pytest plugin may have loaded BLAS before its thread count was set.
    with threadpool_limits(1):
        benchmark(call.run)
