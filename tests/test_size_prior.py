"""The beta-binomial prior in exact searches, against brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import akaike
from reference import assert_matches, fit_all, glm, least_squares, simulate, subsets


def log_prior(included):
    return -np.log(special.comb(included.shape[1], included.sum(axis=1)))


@pytest.mark.parametrize(
    ("family", "p", "effect"),
    [("gaussian", 3, 0.3), ("gaussian", 11, 0.1), ("gaussian", 12, 3.0), ("binomial", 6, 0.5)],
    ids=["few", "lanes", "pruned", "logistic"],
)
def test_arrays(family, p, effect):
    x, y = simulate(family, 80, p, effect)
    fitter = least_squares if family == "gaussian" else glm(family, "logit")
    models = fit_all(x, y, fitter=fitter, criterion="bic", log_prior=log_prior(subsets(p)))
    fit = akaike.average_arrays(x, y, family=family, criterion="bic", prior="beta-binomial")
    assert_matches(fit, models, 1e-6)


def test_a_factor_counts_once_and_a_kept_term_not_at_all(frame):
    average = partial(akaike.average, "y ~ x + z + t + f + g", frame, keep=["t"])
    plain = average().table(None)
    weights = plain["weight"] / special.comb(4, plain["terms"].map(lambda terms: len(set(terms) - {"t"})))
    expected = (weights / weights.sum()).sort_index()
    pd.testing.assert_series_equal(
        average(prior="beta-binomial").table(None)["weight"].sort_index(), expected, check_names=False
    )


def test_own_likelihood():
    x, y = simulate("gaussian", 40, 4)
    fit = akaike.average_likelihood(
        lambda b: -0.5 * np.sum((y - x @ b) ** 2), dict.fromkeys("abcd", 0.0), n=40, prior="beta-binomial"
    )
    included = subsets(4)
    squares = np.array([np.sum((y - x[:, m] @ np.linalg.lstsq(x[:, m], y)[0]) ** 2) for m in included])
    weights = special.softmax(-0.5 * squares - included.sum(axis=1) + log_prior(included))
    assert_allclose(fit.importance, weights @ included, rtol=1e-6)
