"""Mixed models with so few rows that the likelihood has no maximum, or a false one."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError, AkaikeWarning
from mixed_data import CONVERGED, only

FORMULA = "y ~ a + b + c + (1 | g)"


def mostly_single_rows(seed=0, n=40, pairs=2):
    """Only so many groups have a second row. As many columns that vary within those fit every row."""
    data = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 4)), columns=["y", "a", "b", "c"])
    return data.assign(g=np.arange(n) % (n - pairs))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n", [12, 40, 400])
def test_candidates_that_can_fit_every_row_are_skipped(seed, n):
    data = mostly_single_rows(seed, n).assign(c=lambda d: np.cos(d.g))
    with pytest.warns(AkaikeWarning, match="2 of 8 candidates have too few residual degrees of freedom"):
        fit = akaike.average(FORMULA, data, criterion="aic")
    for terms in fit.table(None).terms:
        assert np.linalg.matrix_rank(np.c_[data[list(terms)], pd.get_dummies(data.g, dtype=float)]) < n


def test_every_candidate_can_fit_every_row():
    with pytest.raises(AkaikeError, match=r"no candidate could be scored.*residual degrees of freedom"):
        akaike.average(FORMULA, mostly_single_rows(), keep=["a", "b"])


def test_random_terms_that_fit_every_row_alone_are_refused():
    with pytest.raises(AkaikeError, match=r"together have an effect for every row.*remove a random term"):
        akaike.average("y ~ a + (b || g)", mostly_single_rows(pairs=20))


def test_crossed_effects_as_many_as_the_rows_can_leave_a_residual():
    """The groups form a ring, so that their effects have a rank of one less than their number."""
    data = mostly_single_rows().assign(g=np.arange(40) // 2, h=(np.arange(40) + 1) // 2 % 20)
    with pytest.warns(AkaikeWarning, match="1 of 2 candidates have too few residual degrees of freedom"):
        fit = akaike.average("y ~ a + (1 | g) + (1 | h)", data)
    assert list(fit.table().terms) == [()]


@pytest.mark.parametrize("seed", range(5))
def test_repeated_rows_make_a_perfect_fit_as_in_a_plain_model(seed):
    data = mostly_single_rows(seed).assign(count=2)
    for rows, options in (data, {"freq_weights": "count"}), (pd.concat([data, data]), {}):
        with pytest.raises(AkaikeError, match="perfect fit"):
            akaike.average(FORMULA, rows, **options)


def test_a_pairs_bootstrap_of_mostly_single_rows():
    """Each draw has enough distinct pairs to leave a residual, however often it repeats them."""
    fit = akaike.average(FORMULA, mostly_single_rows(n=60, pairs=20))
    assert np.isfinite(fit.bootstrap(20, kind="pairs", rng=0).conf_int()).all(axis=None)


@pytest.mark.parametrize("seed", range(4, 12))
def test_a_small_binary_candidate_scores_as_it_does_alone(seed):
    rng = np.random.default_rng(seed)
    data = mostly_single_rows(seed, n=30).assign(g=np.arange(30) % 10)
    data["y"] = 1.0 * (data.y + 0.3 * data.a + rng.normal(size=10)[data.g] > 0)
    table = akaike.average(FORMULA, data, family="binomial").table(None)
    for terms, loglik in zip(table.terms, table.loglik, strict=True):
        alone = only(f"y ~ {' + '.join([*terms[::-1], '(1 | g)'])}", data[::-1], family="binomial")
        assert_allclose(alone.table().loglik, loglik, rtol=0, atol=1e-6)


def test_an_ordinary_maximum_is_preferred_to_an_inflated_one():
    """Laplace's approximation is higher at a huge variance, where the effects predict every row."""
    data = mostly_single_rows(320, n=12).assign(g=np.arange(12) % 6, y=lambda d: 1.0 * (d.y > 0))
    fit = only("y ~ a + b + (1 | g)", data, family="binomial")
    plain = sm.Logit(data.y, sm.add_constant(data[["a", "b"]])).fit(disp=0)
    assert fit.table().loglik.item() == pytest.approx(plain.llf, abs=1e-7)
    assert_allclose(fit.params, plain.params, atol=CONVERGED)
    assert_allclose(fit.bse, plain.bse, rtol=1e-3)
