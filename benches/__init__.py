"""Benchmarks and coverage studies. Run each from the repository's root, as `python -m benches.report`.

| module | measures |
|---|---|
| `report` | the jobs in `jobs/`, beside their alternatives |
| `sampling`, `many`, `scaling` | sampled searches, many averages at once, and growth in time and memory |
| `mixed.speed`, `mixed.scaling`, `mixed.maxima` | mixed models |
| `coverage.*` | how often intervals cover the truth |

Each rewrites its table in docs/timings.md or docs/coverage.md. R's packages are left out unless `Rscript` is
on the path. It needs MuMIn, survival, lme4, BMS and leaps.
"""

import os

# Every library gets one thread, which must be settled before any of them loads.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
