"""Fixtures that several test files use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def dataset():
    """Reads a data set of tests/data by name."""
    return lambda name: pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")


@pytest.fixture
def cement(dataset):
    return dataset("cement")


@pytest.fixture
def frame():
    """Numbers x, z and t (positive), whole numbers k, labels f and g, and a response y."""
    rng = np.random.default_rng(0)
    n = 90
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
            "t": rng.uniform(1, 3, n),
            "k": rng.integers(0, 120, n).astype(float),
            "f": rng.choice(["b", "c", "a"], n),
            "g": rng.choice(["v", "u"], n),
        }
    )
    return data.assign(y=1 + 0.4 * data.x + 0.5 * (data.f == "b") + rng.normal(size=n))


@pytest.fixture(scope="session")
def assert_same_fit():
    def check(fit, expected):
        assert (fit.nobs, fit.n_models) == (expected.nobs, expected.n_models)
        pd.testing.assert_series_equal(fit.params, expected.params, rtol=1e-9, atol=1e-12)
        pd.testing.assert_series_equal(fit.bse, expected.bse, rtol=1e-9, atol=1e-12)
        pd.testing.assert_series_equal(fit.importance, expected.importance, rtol=1e-9, atol=1e-12)

    return check
