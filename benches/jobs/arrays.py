"""The array functions other than `weights` and `combine`."""

import numpy as np

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Other array calls")


def array_call(name, models):
    rng = np.random.default_rng(0)
    scores, k, included = (
        30 * rng.random(models),
        rng.integers(1, 9, models) * 1.0,
        rng.random((models, 12)) < 0.7,
    )
    included[0], bits = True, max(models.bit_length() - 1, 2)

    def scaled():
        masked = yardsticks.weights(scores)[:, None] * included
        return masked / masked.sum(axis=0)

    def matrix():
        ids = np.arange(2**bits, dtype=np.uint32).view(np.uint8).reshape(-1, 4)
        return np.unpackbits(ids, axis=1, count=bits, bitorder="little").view(bool)

    ours, theirs = {
        "score": (
            lambda: akaike.score(scores, k, 50, criterion="aicc"),
            lambda: -2 * scores + 2 * k + 2 * k * (k + 1) / (49 - k),
        ),
        "delta": (lambda: akaike.delta(scores), lambda: scores - scores.min()),
        "relative_likelihood": (
            lambda: akaike.relative_likelihood(scores),
            lambda: np.exp(0.5 * (scores.min() - scores)),
        ),
        "log_weights": (
            lambda: akaike.log_weights(scores),
            lambda: (logs := 0.5 * (scores.min() - scores)) - np.log(np.exp(logs).sum()),
        ),
        "scaled_weights": (lambda: akaike.scaled_weights(scores, included), scaled),
        "subset_matrix": (lambda: akaike.subset_matrix(bits), matrix),
    }[name]
    return {OURS: Call(ours), "NumPy": Call(theirs)}


for name in ("score", "delta", "relative_likelihood", "log_weights", "scaled_weights", "subset_matrix"):
    for models in (16, 2**18):
        SECTION.add(f"`{name}`, {models:,} models", "NumPy", array_call, name, models)
