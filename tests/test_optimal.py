"""Mallows and jackknife averages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError
from reference import fit_all, simulate, subsets


def weights_by_row(fit, rows):
    table = fit.table(top=None)
    assert table["relative_likelihood"].isna().all() and table["weight"].is_monotonic_decreasing
    return table.loc[[" + ".join(f"x{j}" for j in np.flatnonzero(row)) or "1" for row in rows]]


@pytest.mark.parametrize("criterion", ["mallows", "jackknife"])
@pytest.mark.parametrize("candidates", ["all", "nested"])
def test_weights_meet_their_kkt_conditions(criterion, candidates):
    x, y = simulate("gaussian", 50, 6)
    rows = subsets(6) if candidates == "all" else np.tri(7, 6, -1, bool)
    fit, models = akaike.average_arrays(x, y, criterion=criterion, candidates=candidates), fit_all(x, y, rows)
    design = np.column_stack([np.ones(50), x])
    residuals = y[:, None] - design @ models.params.T
    linear = 2 * (residuals[:, -1] @ residuals[:, -1]) / 43 * (models.k - 1) * (criterion == "mallows")
    if criterion == "jackknife":
        residuals /= (
            1 - np.array([(np.linalg.qr(design[:, row])[0] ** 2).sum(axis=1) for row in models.present]).T
        )
    table = weights_by_row(fit, rows)
    weights = table["weight"].to_numpy()
    slopes = 2 * residuals.T @ (residuals @ weights) + linear
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-12)
    assert_allclose(slopes[weights > 0], slopes.min(), rtol=1e-9)
    assert_allclose(table["score"], (residuals**2).sum(axis=0) + linear, rtol=1e-10)
    assert_allclose(fit.params, weights @ models.params, atol=1e-12)
    assert_allclose(fit.conf_int(), akaike.average_arrays(x, y).conf_int(), atol=1e-10)


@pytest.mark.parametrize("criterion", ["mallows", "jackknife"])
def test_weighted_rows(criterion):
    x, y = simulate("gaussian", 40, 3)
    counts, weights = 1 + np.arange(40) % 3, np.linspace(0.5, 2, 40)
    fit = akaike.average_arrays(x, y, criterion=criterion, freq_weights=counts, var_weights=weights)
    scaled = (np.column_stack([np.ones(40), x, y]) * np.sqrt(weights)[:, None]).repeat(counts, axis=0)
    plain = akaike.average_arrays(
        scaled[:, :-1], scaled[:, -1], intercept=False, keep=[0], criterion=criterion
    )
    assert_allclose(fit.summary_frame(), plain.summary_frame(), atol=1e-8)


def test_nested_limit_law():
    x, y = simulate("gaussian", 100, 3)
    fit, models = (
        akaike.average_arrays(x, y, criterion="mallows", candidates="nested"),
        fit_all(x, y, np.tri(4, 3, -1, bool)),
    )
    information = np.linalg.inv(models.cov[-1])
    u = np.random.default_rng(0).multivariate_normal(np.zeros(4), information, 20_000)
    errors = np.stack([u @ np.pad(np.linalg.inv(information[:k, :k]), (0, 4 - k)) for k in (2, 3, 4)], axis=1)
    gains = np.einsum("dmp,dp->dm", errors, u)
    grid = np.array([(a, b, 30 - a - b) for a in range(31) for b in range(31 - a)]) / 30
    quadratic = gains[:, -1, None, None] - np.maximum(gains[:, :, None], gains[:, None, :])
    criterion = quadratic.reshape(-1, 9) @ (grid[:, :, None] * grid[:, None, :]).reshape(
        -1, 9
    ).T + 2 * grid @ [2, 3, 4]
    draws = np.einsum("dm,dmp->dp", grid[criterion.argmin(axis=1)], errors)
    expected = fit.params.to_numpy()[:, None] - np.quantile(draws, [0.975, 0.025], axis=0).T
    limits = fit.conf_int(method="asymptotic", true_model=["x0"], n_draws=20_000, rng=1)
    assert_allclose((limits - expected) / np.diff(expected), 0, atol=0.035)


def test_refusals():
    x, y = simulate("gaussian", 60, 13)
    with pytest.raises(AkaikeError, match="4,096 models, not 8,192"):
        akaike.average_arrays(x, y, criterion="mallows")
    with pytest.raises(AkaikeError, match="Gaussian"):
        akaike.average_arrays(x[:, :2], y > 0, family="binomial", criterion="jackknife")
    with pytest.raises(AkaikeError, match="nested"):
        akaike.average_arrays(x[:, :2], y, criterion="mallows").conf_int(method="asymptotic")
