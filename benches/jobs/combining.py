"""`combine`, on tables of models and along any axis."""

import numpy as np

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Combining")


def table(models, p, variance):
    rng = np.random.default_rng(0)
    scores, included = 30 * rng.random(models), rng.random((models, p)) < 0.5
    estimates, se = rng.random((2, models, p))
    yardstick = yardsticks.scaled_buckland if variance == "buckland" else yardsticks.scaled_revised
    return {
        OURS: Call(
            lambda: akaike.combine(scores, estimates, se, included=included, scaled=True, variance=variance)
        ),
        "Numba": Call(lambda: yardstick(scores, estimates, se, included)),
        "reading": Call(
            lambda: [array.view(np.uint64).max() for array in (scores, estimates, se, included.ravel())]
        ),
    }


for variance in ("buckland", "revised"):
    for models, p in [(4096, 20), (10**6, 20), (1000, 7)]:
        rivals = "Numba reading" if models == 10**6 else "Numba"
        SECTION.add(f"`combine`, {models:,} x {p}, scaled, {variance}", rivals, table, models, p, variance)


def along_axis(shape, axis, scores_shape, order):
    rng = np.random.default_rng(0)
    scores = 30 * rng.random(scores_shape)
    estimates, se = (np.asarray(rng.random(shape), order=order) for _ in range(2))

    def numpy():
        w = np.exp((scores.min(axis, keepdims=True) - scores) / 2)
        w /= w.sum(axis, keepdims=True)
        mean = (w * estimates).sum(axis, keepdims=True)
        return mean, np.sqrt((w * (se**2 + (estimates - mean) ** 2)).sum(axis))

    return {OURS: Call(lambda: akaike.combine(scores, estimates, se, axis=axis)), "NumPy": Call(numpy)}


for shape, axis, scores_shape, order in [
    ((500_000, 5, 1), 1, (500_000, 5, 1), "C"),
    ((6, 1_000_000), 0, (6, 1), "C"),
    ((6, 1_000_000), 0, (6, 1), "F"),
    ((100, 200, 300), 1, (1, 200, 1), "C"),
    ((100, 200, 300), 2, (1, 1, 300), "C"),
    ((100, 200, 300), 0, (100, 200, 300), "C"),
]:
    name = f"`combine`, {shape} in {order} order, scores {scores_shape}, `axis={axis}`"
    SECTION.add(name, "NumPy", along_axis, shape, axis, scores_shape, order)
