"""Data for the tests of `compare` on statsmodels results."""

import numpy as np
import pandas as pd
from scipy import special

from akaike import compare


def make_data():
    rng = np.random.default_rng(5)
    n = 120
    x, group = rng.normal(size=n), np.arange(n) // 10
    mean, trials = np.exp(1 + 0.2 * x), rng.integers(2, 9, n)
    successes = rng.binomial(trials, special.expit(0.2 * x))
    columns = {
        "x": x,
        "z": rng.normal(size=n),
        "f": rng.choice(list("abc"), n),
        "group": group,
        "y": 5 + 0.3 * x + rng.normal(size=12)[group] + rng.normal(size=n) / 2,
        "positive": rng.gamma(3, mean / 3),
        "count": rng.negative_binomial(3, 3 / (3 + mean)),
        "binary": rng.binomial(1, special.expit(0.4 * x)),
        "level": rng.integers(0, 3, n),
        "trials": trials,
        "successes": successes,
        "failures": trials - successes,
        "w": rng.integers(1, 4, n).astype(float),
    }
    return pd.DataFrame(columns).assign(share=rng.beta(mean, 3))


def k_and_loglik(result):
    return tuple(compare([result]).table().iloc[0][["k", "loglik"]])
