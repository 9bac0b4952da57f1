"""Fits with no ordinary maximum: aliased, separated, saturated, on an edge, or one of several."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import akaike
from akaike import AkaikeError, AkaikeWarning
from helpers import quietly
from reference import glm, least_squares, simulate
from reference_maxima import highest, loglik, simulate_awkward

quiet_average = partial(quietly, akaike.average_arrays)


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


@pytest.mark.parametrize(
    ("family", "fitter"), [("gaussian", least_squares), ("poisson", glm("poisson", "log"))]
)
def test_the_largest_model_omits_aliased_columns(family, fitter):
    x, y = simulate(family, 50, 5)
    x[:, 3] = 7 + x[:, 0] - 2 * x[:, 2]
    source = quiet_average(x, y, family=family)._source
    model, null_space, _ = source.fit_terms(np.ones(5, bool))
    loglik, k, params, cov, df = fitter(with_ones(x[:, [0, 1, 2, 4]]), y)
    assert_allclose([model.loglik[0], model.k[0], model.df_resid[0]], [loglik, k, df])
    assert_allclose(source.layout.to_user(model.params[0]), np.insert(params, 4, 0), rtol=1e-6)
    assert_allclose(model.se[0], np.insert(np.sqrt(cov.diagonal()), 4, 0), rtol=1e-6)
    assert_allclose(source.layout.to_working(with_ones(x)) @ null_space.T, 0, atol=1e-12)
    assert_array_equal(null_space[:, 1:] != 0, [[True, False, True, True, False]])


def sign_by_linear_programs(x, y, combination):
    """Over the directions that take every row towards its response, or leave it."""
    signed = x * (2 * y - 1)[:, None]
    least = [
        optimize.linprog(side * combination, -signed, np.zeros(len(x)), bounds=(-1, 1)).fun
        for side in (1, -1)
    ]
    falls, rises = np.array(least) < -1e-8
    return np.nan if falls and rises else float(rises) - falls


@pytest.mark.parametrize("seed", range(12))
def test_signs_under_separation(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 3)) if seed % 2 else rng.integers(-1, 2, (25, 3)).astype(float)
    score = x[:, 0] - (seed % 3) * x[:, 1]
    y = np.where(score == 0, rng.random(25) < 0.5, score > 0)
    fit = quiet_average(x, y, family="binomial", keep=[0, 1, 2])
    rows = np.vstack([np.eye(4), with_ones(x), with_ones(rng.normal(size=(20, 3)))])
    expected = np.array([sign_by_linear_programs(with_ones(x), y, row) for row in rows])
    assert_array_equal(np.sign(fit.params) * ~np.isfinite(fit.params), expected[:4])
    source, moves = fit._source, expected != 0
    found = np.sign(source.limits(source.best_fit(), source.layout.to_working(rows), moves[None]))
    assert_array_equal(found[0, moves], expected[moves])


def test_a_slowly_separated_row_reaches_its_limit():
    x = np.column_stack([[0, 1, 2, 1e-5, 2, 5], [0, 1, 2, 0, 1, 2]])
    y = np.array([2.0, 1, 4, 0, 0, 0])
    fit, (loglik, _, params, *_) = (
        quiet_average(x, y, family="poisson"),
        glm("poisson", "log")(with_ones(x[:3, 0]), y[:3]),
    )
    assert fit.table().loc["x0 + x1", "loglik"] == pytest.approx(loglik, abs=1e-8)
    assert_allclose(quiet_average(x, y, family="poisson", keep=[0, 1]).params, [params[0], -np.inf, np.inf])


def test_separation_of_many_rows_gives_each_its_limit():
    x, _ = simulate("binomial", 30_000, 5)
    y = x[:, 0] > x[:, 1]
    fit = quiet_average(x, y, family="binomial", keep=[0, 1, 2, 3])
    assert_array_equal(fit.params[1:], [np.inf, -np.inf, np.nan, np.nan, np.nan])
    assert_allclose(fit.predict(), y, atol=1e-12)
    assert_allclose(fit.predict(x[::-1]), y[::-1], atol=1e-12)


def test_a_relative_risk_on_the_edge():
    exposed, y = np.repeat([0.0, 1], [100, 10])[:, None], np.repeat([1.0, 0, 1], [20, 80, 10])
    fit = akaike.average_arrays(exposed, y, family="binomial", link="log", keep=[0])
    assert_allclose(np.exp(fit.params), [0.2, 5], rtol=1e-9)
    # The usual standard error, with half a failure among the exposed.
    assert fit.bse["x0"] == pytest.approx(np.sqrt(1 / 20 - 1 / 100 + 1 / 9.5 - 1 / 10))
    assert_allclose(fit.predict(), np.where(exposed[:, 0], 1, 0.2))
    assert fit.predict().max() <= 1 and fit.bootstrap(20, rng=0).n_failed == 0


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_mean_of_zero(family):
    x, y = np.repeat([0.0, 1], 12)[:, None], np.r_[np.zeros(12), np.tile([2, 3, 4], 4)]
    fit = akaike.average_arrays(x, y, family=family, link="identity", keep=[0])
    assert_allclose(fit.params, [0, 3], atol=1e-9)
    assert_allclose(fit.bse, np.sqrt(np.array([0.5, 36.5]) / 12**2), rtol=1e-6)


def test_a_line_through_the_origin():
    dose, y = np.array([0.0, 0, 1, 2, 3, 4])[:, None], np.array([0.0, 0, 2, 3, 7, 8])
    with pytest.warns(AkaikeWarning, match="1 of 2 candidates cannot keep every mean"):
        fit = akaike.average_arrays(dose, y, intercept=False, family="poisson", link="identity")
    assert_allclose([fit.params.item(), fit.bse.item()], [2, np.sqrt(20) / 10])


@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "identity"), ("gamma", "identity"), ("binomial", "log")]
)
def test_offsets_that_put_the_first_guess_out_of_range(family, link):
    x, y = simulate_awkward(family, link, 30, 1, 1)
    fit = quiet_average(x, y, family=family, link=link, keep=[0], offset=50 * (np.arange(30) % 2))
    eta = fit.predict(which="linear")
    inward = -1 if link == "log" else 1
    height = loglik(family, link, y, eta)
    assert fit.table()["loglik"].item() == pytest.approx(height)
    nearby = eta + np.random.default_rng(0).normal(0, 1e-3, (200, 2)) @ with_ones(x).T
    assert max(loglik(family, link, y, other) for other in nearby if (inward * other > 0).all()) < height


@pytest.mark.parametrize(
    ("family", "link", "starts"),
    [
        ("binomial", "log", 1),
        ("poisson", "identity", 1),
        ("inverse_gaussian", "inverse", 1),
        ("negative_binomial", "identity", 3),
        ("gamma", "identity", 8),
        ("inverse_gaussian", "log", 4),
        ("inverse_gaussian", "identity", 8),
        ("gaussian", "log", 4),
        ("gaussian", "inverse", 4),
    ],
)
def test_awkward_links_reach_the_highest_maximum(family, link, starts):
    for seed in range(1, 13):
        x, y = simulate_awkward(family, link, 20, 3, seed)
        if family == "binomial" and seed % 2:
            x[:, 2], y[:3] = np.arange(20) < 3, 0
        fit = quiet_average(x, y, family=family, link=link, keep=[0, 1, 2])
        found, expected = fit.table()["loglik"].item(), highest(family, link, with_ones(x), y, starts)
        assert expected - 1e-6 < found < (expected + 1e-5 if starts == 1 else np.inf)
        if family != "negative_binomial" and np.isfinite(fit.params).all():
            assert found == pytest.approx(loglik(family, link, y, fit.predict(which="linear")), abs=1e-7)


def test_infinite_means_are_warned_of():
    x = np.arange(8.0)[:, None]
    with pytest.warns(AkaikeWarning, match="infinite mean"):
        akaike.average_arrays(
            x, np.exp(x[:, 0]) * np.r_[np.ones(7), 1e-3], family="inverse_gaussian", link="inverse"
        )


@pytest.mark.parametrize("candidates", ["all", [[], [0, 1], [0, 1, 2, 3, 4]]])
@pytest.mark.parametrize(("family", "link"), [("gamma", "identity"), ("inverse_gaussian", "identity")])
def test_every_walk_has_the_same_maxima_and_none_is_below_a_submodel(family, link, candidates):
    for seed in range(6):
        x, y = simulate_awkward(family, link, 20, 5, seed)
        options = {"family": family, "link": link, "candidates": candidates}
        fit, threaded = (akaike.average_arrays(x, y, threads=threads, **options) for threads in (1, 2))
        table = fit.table(top=None)
        for (terms, height), (others, other) in itertools.permutations(table[["terms", "loglik"]].values, 2):
            assert not set(terms) < set(others) or height <= other + 1e-8
        assert_array_equal(fit.params, threaded.params)
        assert table["weight"].sum() == pytest.approx(1, abs=1e-12)
        assert_array_equal(fit.table(top=2)["loglik"], table["loglik"][:2])
        walked = np.concatenate([batch.loglik for batch in fit._source.batches(factors=False)])
        assert_array_equal(np.sort(walked), np.sort(table["loglik"]))


def test_a_candidate_without_a_maximum_raises_unless_skipped():
    x, noise = simulate("gaussian", 40, 2, effect=0)
    x[:, 0] = np.arange(40) < 10
    # No mean can be negative, so this group's coefficient falls for ever.
    y = np.where(x[:, 0], -1, 3) + 0.1 * noise
    with pytest.raises(AkaikeError, match=r'2 of 4 .* did not converge.*any share.*failures="skip"'):
        akaike.average_arrays(x, y, link="log")
    with pytest.warns(AkaikeWarning, match="did not converge.*No scored candidate has x0"):
        fit = akaike.average_arrays(x, y, link="log", failures="skip")
    assert set(fit.table().index) == {"1", "x1"} and np.isnan(fit.params["x0"])
    assert fit.bootstrap(5, rng=0).n_failed == 0
    with pytest.raises(AkaikeError, match="failures must be"):
        akaike.average_arrays(x, y, failures="ignore")


@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_a_likelihood_bounds_its_failures(effect):
    def loglik(theta):
        """Undefined in the model with `b` alone, which the model with `a` and `b` bounds."""
        fails = theta[0] == 0 and theta[1] != 0 and theta[2] == 0
        return np.nan if fails else -20 * np.sum((theta - [effect, 0.1, 0.1]) ** 2)

    def average(**options):
        return akaike.average_likelihood(loglik, dict.fromkeys("abc", 1), n=50, **options)

    if not effect:
        # The log weights are -0.2 for omitting `b` or `c`, and -1 for each parameter.
        others = np.exp([-0.4, -1.4, -1.2, -2.2, -2.2, -2, -3]).sum()
        with pytest.raises(AkaikeError, match=f"could hold {1 / (1 + others * np.exp(1.2)):.1%}"):
            average()
    with pytest.warns(AkaikeWarning, match="1 of 8 models were skipped"):
        assert average(failures="raise" if effect else "skip").n_skipped == 1


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_dispersion_from_too_few_rows_is_refused(family):
    x, y = simulate(family, 9, 10)
    with pytest.raises(AkaikeError, match=r"AICc.*max_size"):
        akaike.average_arrays(x, y, family=family)
    assert quiet_average(x, y, family=family, criterion="aicc").table()["k"].max() < 8


def test_a_replicate_whose_best_model_is_saturated_fails():
    x, y = simulate("gaussian", 7, 4, seed=2)
    boot = akaike.average_arrays(x, y, keep=[0, 1, 2], criterion=5.0).bootstrap
    with pytest.warns(AkaikeWarning):
        result = boot(60, kind="parametric", rng=0)
    assert 0 < result.n_failed < 60 and len(result.selection_frequency) == 1


def test_a_likelihood_is_saturated_only_with_a_dispersion():
    x, y = simulate("gaussian", 5, 2, effect=30)
    x, y = with_ones(x), y + 40 * x[:, 1]
    with pytest.raises(AkaikeError, match=r"AICc.*max_size"):
        akaike.average_likelihood(
            lambda theta: stats.norm.logpdf(y, x @ theta[1:], theta[0]).sum(),
            {"sd": 10, "a": 0, "b": 0, "c": 0},
            n=5,
            keep=["sd", "a"],
        )
    cells, counts = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]]), [10, 40, 35, 12]
    fit = akaike.average_likelihood(
        lambda theta: stats.poisson.logpmf(counts, np.exp(cells @ theta)).sum(),
        dict.fromkeys("mabc", 1),
        n=4,
        keep=["m"],
    )
    assert fit.table()["loglik"].iloc[0] == pytest.approx(stats.poisson.logpmf(counts, counts).sum())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_saturated_table_is_a_candidate(family):
    counts = np.array([10, 40, 35, 12])
    data = {"y": counts, "a": [0, 1, 0, 1], "b": [0, 0, 1, 1]}
    trials = np.full(4, 50) if family == "binomial" else None
    fit = akaike.average("y ~ a * b", data, family=family, trials=trials)
    cells = counts if trials is None else counts / (trials - counts)
    variance = np.sum(1 / counts) + (0 if trials is None else np.sum(1 / (trials - counts)))
    expected = np.log(cells) @ [1, -1, -1, 1] + stats.norm.ppf([0.025, 0.975]) * np.sqrt(variance)
    assert (fit.n_skipped, fit.best) == (0, "a + b + a:b")
    assert_allclose(fit.conf_int().loc["a:b"], expected, rtol=1e-6)


def test_an_estimated_c_hat_is_at_least_one():
    x, _ = simulate("poisson", 60, 2)
    y = np.random.default_rng(0).binomial(8, 0.8, 60)
    estimated, given = (
        akaike.average_arrays(x, y, family="poisson", c_hat=c_hat) for c_hat in ("pearson", 1)
    )
    assert estimated.c_hat == 1
    assert_array_equal(estimated.bootstrap(10, rng=0).bse, given.bootstrap(10, rng=0).bse)


@pytest.mark.parametrize("trials", [None, 20])
def test_overdispersion_warns_unless_c_hat_is_used(trials):
    rng = np.random.default_rng(0)
    x, mixing = rng.normal(size=(60, 2)), rng.beta(2, 2, 60)
    y = rng.poisson(12 * mixing) if trials is None else rng.binomial(trials, mixing)
    options = {"family": "binomial", "trials": np.full(60, trials)} if trials else {"family": "poisson"}
    with pytest.warns(AkaikeWarning, match="c_hat.*negative.binomial"):
        fit = akaike.average_arrays(x, y, **options)
    family = sm.families.Binomial() if trials else sm.families.Poisson()
    largest = sm.GLM(np.column_stack([y, trials - y]) if trials else y, with_ones(x), family).fit(tol=1e-12)
    assert f"{largest.pearson_chi2 / 57:.3g}, Pearson's" in str(fit)
    assert akaike.average_arrays(x, y, c_hat="pearson", **options).c_hat == pytest.approx(
        largest.pearson_chi2 / 57
    )


def test_well_specified_counts_do_not_warn_of_overdispersion():
    rng = np.random.default_rng(0)
    for n, level in itertools.product([8, 20, 200], [-3, 0, 3]):
        for _ in range(30):
            x = rng.normal(size=(n, 2))
            if (y := rng.poisson(np.exp(level + 1.5 * x[:, 0]))).any():
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    akaike.average_arrays(x, y, family="poisson")
                assert not any("overdispersion" in str(warning.message) for warning in caught)


def test_a_likelihood_that_is_separated_with_no_definite_sign_is_scored():
    x = np.array([[1, 2.0], [2, 1], [1, 1.5]])
    with pytest.warns(AkaikeWarning, match="no finite maximum"):
        fit = akaike.average_likelihood(
            lambda theta: -np.logaddexp(0, -x @ theta).sum(), {"a": 0, "b": 0}, n=3, keep=["a", "b"]
        )
    assert fit.params.isna().all() and fit.table()["loglik"].item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_likelihood_invents_no_sign(seed):
    x = with_ones(np.random.default_rng(seed).normal(size=(14, 2)))
    y = 1.0 * (x[:, 1] > 0)
    with pytest.warns(AkaikeWarning, match="no finite maximum"):
        fit = akaike.average_likelihood(
            lambda theta: -np.logaddexp(0, (1 - 2 * y) * (x @ theta)).sum(),
            dict.fromkeys("abc", 0),
            n=14,
            keep=list("abc"),
        )
    expected = np.inf * np.array([sign_by_linear_programs(x, y, row) for row in np.eye(3)])
    assert ((fit.params == expected) | fit.params.isna()).all()
