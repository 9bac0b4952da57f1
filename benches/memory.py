"""Measures a job's time and peak memory, in a process of its own. It needs Linux."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def time_and_memory(job, clock):
    """Seconds by `clock`, and the peak megabytes beyond those already in use."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), clock()
    job()
    return clock() - start, megabytes("VmHWM") - before


def in_own_processes(measure, jobs):
    """Each job's line of a table, printed as it comes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for line in pool.map(measure, jobs):
            print(line, flush=True)
            yield line
