"""Jobs for the array back end in other shapes and layouts."""

import numpy as np

import akaike
from jobs import OURS, Call, add, weights


def combine(shape, axis, scores_shape, order):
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
    add("Combining", name, "NumPy", combine, shape, axis, scores_shape, order)
add("Weights", "`weights`, 3,000 x 900, scores over 5,000", "NumPy SciPy JAX", weights, (3000, 900), 5000)
