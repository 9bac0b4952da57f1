"""Akaike weights from scores, in many shapes and layouts."""

import numpy as np
from scipy import special

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section

SECTION = Section("Weights")


def jax_softmax(scores, axis):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, array = jax.jit(lambda s: jax.nn.softmax(-0.5 * s, axis=axis)), jax.numpy.asarray(scores)
    return Call(lambda: compiled(array).block_until_ready())


def weights(shape, spread, axis=-1, step=1):
    scores = (spread * np.random.default_rng(0).random(shape))[..., ::step]
    return {
        OURS: Call(lambda: akaike.weights(scores, axis=axis)),
        "NumPy": Call(lambda: yardsticks.weights(scores if axis == -1 else scores.T)),
        "SciPy": Call(lambda: special.softmax(-0.5 * scores, axis=axis)),
        "JAX": jax_softmax(scores, axis),
    }


for spread in (30, 5000):
    for shape in [(3,), (100,), (4096,), (10**6,), (10**7,), (10_000, 1024)]:
        size = " x ".join(f"{length:,}" for length in shape)
        SECTION.add(f"`weights`, {size}, scores over {spread:,}", "NumPy SciPy JAX", weights, shape, spread)
SECTION.add("`weights`, 100,000 x 6", "NumPy SciPy JAX", weights, (100_000, 6), 30)
SECTION.add("`weights`, 700 x 3,000, `axis=0`", "NumPy SciPy JAX", weights, (700, 3000), 30, 0)
SECTION.add("`weights`, every third of 300,000", "NumPy SciPy JAX", weights, (300_000,), 30, -1, 3)
SECTION.add("`weights`, 3,000 x 900, scores over 5,000", "NumPy SciPy JAX", weights, (3000, 900), 5000)
