"""Threads, processes and clusters give the same bits, and long jobs can be watched and stopped."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import akaike
from reference import simulate

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def figures(**options):
    """Every kind of job that can be shared out."""
    linear = akaike.average_arrays(*simulate("gaussian", 3000, 22, 0.05), **options)
    logistic = akaike.average_arrays(*simulate("binomial", 300, 11), family="binomial", **options)
    small = akaike.average_arrays(*simulate("gaussian", 80, 7))
    counts = akaike.average_arrays(*simulate("poisson", 60, 3), family="poisson")
    parts = [
        linear.params,
        linear.cov_params(),
        linear.scaled.bse,
        linear.table()["weight"],
        logistic.summary_frame(method="mata"),
    ]
    parts += [logistic.conf_int(method="asymptotic", n_draws=999, rng=0)]
    parts += [
        small.bootstrap(333, rng=1, **options).replicates,
        counts.bootstrap(50, rng=2, **options).replicates,
    ]
    parts += [small.coverage(40, methods=["revised"], rng=3, executor=options.get("executor"))]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.fixture(scope="module")
def expected():
    return figures(threads=1)


@pytest.mark.parametrize("threads", [2, 3, None])
def test_threads(expected, threads):
    assert_array_equal(figures(threads=threads), expected)


def test_array_threads(monkeypatch):
    scores, estimates = np.random.default_rng(0).random((2, 500_000))
    results = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append([*akaike.weights(scores), *akaike.combine(scores, estimates, estimates)])
    assert results[0] == results[1]


def test_python_threads(expected):
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda threads: figures(threads=threads), [1, 2, 2]):
            assert_array_equal(result, expected)


def test_processes(expected):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(figures(executor=pool), expected)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_after_threads(expected):
    figures(threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(figures, kwds={"threads": 2}).get(60), expected)


def test_few_tasks_carry_the_data():
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    with Counting(2) as pool:
        akaike.average_arrays(*simulate("gaussian", 2000, 5)).bootstrap(5000, executor=pool, rng=0)
    assert 2 <= pool.tasks <= 4


@posix_only
def test_dask_with_a_worker_that_dies(expected):
    from distributed import Client, LocalCluster

    fit = akaike.average_arrays(*simulate("binomial", 200, 8), family="binomial")
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with cluster, Client(cluster) as client:
        assert_array_equal(figures(executor=client.get_executor()), expected)
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            deadline = time.monotonic() + 30
            while not killed and time.monotonic() < deadline:
                killed.extend([pids[worker] for worker, tasks in client.processing().items() if tasks][:1])
            os.kill(killed[0], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        replicates = fit.bootstrap(1500, rng=4, executor=client.get_executor()).replicates
        killer.join()
    assert killed
    assert_array_equal(replicates, fit.bootstrap(1500, rng=4).replicates)


def test_a_dask_client_is_an_executor():
    from distributed import Client

    x, y = simulate("gaussian", 60, 4)
    expected = akaike.average_arrays(x, y).params
    client = Client(processes=False, n_workers=1, protocol="tcp", host="127.0.0.1", dashboard_address=None)
    with client, ThreadPoolExecutor(3) as pool:
        # Equal jobs, at once and in quick succession, must not cancel each other's tasks.
        for fit in pool.map(lambda _: akaike.average_arrays(x, y, executor=client), range(40)):
            assert_array_equal(fit.params, expected)


@posix_only
@pytest.mark.parametrize(
    ("limit", "method"), [("none", "spawn"), ("none", "fork"), ("code", "fork"), ("shell", "fork")]
)
def test_dask_limits_the_threads_of_its_workers_alone(limit, method):
    if limit == "shell" and sys.platform != "linux":
        pytest.skip("only Linux keeps a process's first environment")
    code = f"""
import os, dask, distributed
if {limit == "code"}:
    os.environ["OMP_NUM_THREADS"] = "1"
def threads():
    from akaike import _core
    return _core.default_threads()
if {method == "spawn"}:
    threads()
dask.config.set({{"distributed.worker.multiprocessing-method": {method!r}}})
with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
    print(client.submit(threads).result(), threads())
print(threads())
del os.environ["OMP_NUM_THREADS"]
print(threads())
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MALLOC_"))}
    if limit == "shell":
        env |= {"MALLOC_TRIM_THRESHOLD_": "65536", "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, timeout=90)
    worker, during, after, cores = map(int, output.split())
    assert worker == 1
    assert during == after == (cores if limit == "none" else 1)


def test_progress_bar(capsys):
    fit = akaike.average_arrays(*simulate("gaussian", 50, 4))
    assert not capsys.readouterr().err
    fit.bootstrap(64, progress=True)
    assert "64/64" in capsys.readouterr().err


@posix_only
def test_ctrl_c_stops_each_long_job_and_leaves_the_library_usable():
    # The timer's thread can only send the signal if the job has released the GIL.
    code = """
import os, signal, threading, time
import numpy as np, akaike
signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
x, y = rng.normal(size=(2000, 38)), rng.normal(size=2000)
fit = akaike.average_arrays(x[:, :24], y)
fit.conf_int()
wide, many = rng.normal(size=(6000, 1500)), rng.normal(size=(500, 100))
jobs = [
    lambda: akaike.average_arrays(x, y, search="exact", threads=1),
    lambda: akaike.average_arrays(x[:, :24], y > 0, family="binomial", search="exact", threads=2),
    lambda: akaike.average_arrays(wide, wide.sum(axis=1) ** 2, candidates="nested"),
    lambda: akaike.average_arrays(many, y[:500], tolerance=0.0003, threads=1),
    lambda: akaike.average_arrays(many, y[:500] > 0, family="binomial", tolerance=0.0003, threads=2),
    lambda: fit.bootstrap(10_000),
    lambda: fit.conf_int(method="asymptotic"),
    lambda: fit.conf_int(method="mata"),
    lambda: fit.conf_int(method="post-aic", n_draws=100_000),
]
for job in jobs:
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.monotonic()
    try:
        job()
    except KeyboardInterrupt:
        print(time.monotonic() - start - 0.3)
assert akaike.average_arrays(x[:, :24], y).params.equals(fit.params)
"""
    delays = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, timeout=90
    ).stdout.split()
    assert len(delays) == 9 and max(map(float, delays)) < 1
