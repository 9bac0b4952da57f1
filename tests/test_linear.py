"""The linear walk against a QR fit of every candidate."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from statsmodels.datasets import longley

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets
from akaike._sources.regression.searched import SearchedSource
from reference import assert_matches, fit_all, least_squares, simulate, subsets


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "hqic", 0, 7.5, 90])
@pytest.mark.parametrize(("n", "p"), [(15, 1), (20, 4), (31, 5), (14, 8), (200, 10), (2501, 7)])
def test_all_subsets(n, p, criterion):
    x, y = simulate("gaussian", n, p)
    assert_matches(akaike.average_arrays(x, y, criterion=criterion), fit_all(x, y, criterion=criterion))


def test_weights_offset_and_prior():
    x, y = simulate("gaussian", 60, 9)
    rng = np.random.default_rng(1)
    weights, offset, prior = rng.uniform(0.1, 5, 60), rng.normal(size=60), rng.uniform(0.05, 0.95, 9)
    fit = akaike.average_arrays(
        x, y, var_weights=weights, offset=offset, prior={f"x{j}": prior[j] for j in range(9)}
    )
    log_prior = subsets(9) @ np.log(prior / (1 - prior))
    models = fit_all(x, y - offset, fitter=lambda x, y: least_squares(x, y, weights), log_prior=log_prior)
    assert_matches(fit, models)
    table = fit.table(top=3)
    np.testing.assert_allclose(table["delta"], table["score"] - models.score.min(), atol=1e-9)


def test_frequency_weights_repeat_rows():
    x, y = simulate("gaussian", 40, 7)
    counts = np.random.default_rng(2).integers(0, 4, 40)
    fit = akaike.average_arrays(x, y, freq_weights=counts, criterion="bic")
    assert fit.nobs == counts.sum()
    assert_matches(fit, fit_all(x.repeat(counts, axis=0), y.repeat(counts), criterion="bic"))


def test_no_intercept():
    x, y = simulate("gaussian", 50, 6)
    fit = akaike.average_arrays(x, y, intercept=False)
    fits = [least_squares(x[:, row], y) for row in subsets(6)]
    weights = akaike.weights([2 * k - 2 * loglik for loglik, k, *_ in fits])
    params = np.zeros((64, 6))
    params[subsets(6)] = np.concatenate([fit[2] for fit in fits])
    np.testing.assert_allclose(fit.params, weights @ params, rtol=1e-10)
    assert "0" in fit.table(top=None).index


@pytest.mark.parametrize("seed", range(25))
def test_constraints_match_filtering(seed):
    rng = np.random.default_rng(seed)
    x, y = simulate("gaussian", 80, 9, effect=rng.choice([0, 0.5, 5]), seed=seed)
    (a, b), (c, d), kept = rng.choice(9, 2, replace=False), rng.choice(9, 2, replace=False), rng.integers(9)
    low, high = rng.integers(0, 3), rng.integers(3, 12)
    rules = Subsets(
        min_size=low, max_size=high, exclusive=[(f"x{a}", f"x{b}")] * (seed % 2), requires={f"x{c}": f"x{d}"}
    )
    rows = subsets(9)
    sizes = rows.sum(axis=1) - 1 - (kept == c)
    rows = rows[
        rows[:, kept]
        & (sizes >= low)
        & (sizes <= high)
        & (~rows[:, c] | rows[:, d])
        & ~(rows[:, a] & rows[:, b] & bool(seed % 2))
    ]
    fit = akaike.average_arrays(x, y, keep=[f"x{kept}"], candidates=rules)
    models = fit_all(x, y, rows)
    assert fit.n_models == len(rows)
    np.testing.assert_allclose(fit.params, models.full()[0], atol=1e-10)
    np.testing.assert_allclose(fit.cov_params(), models.full()[1], atol=1e-10)
    np.testing.assert_allclose(fit.table(top=None)["score"], np.sort(models.score))
    np.testing.assert_allclose(fit._source.candidates.shares(), rows.mean(axis=0))


@pytest.mark.parametrize(("effect", "n"), [(0, 60), (0.5, 60), (3, 2000), (1e6, 60)])
@pytest.mark.parametrize("most", [2, 4, 9])
def test_a_binding_size_limit(effect, n, most):
    x, y = simulate("gaussian", n, 11, effect)
    fit = akaike.average_arrays(x, y, candidates=Subsets(max_size=most))
    assert_matches(fit, fit_all(x, y, akaike.subset_matrix(11, max_size=most)), 1e-8)


@pytest.mark.parametrize("criterion", ["aic", "aicc", 90])
@pytest.mark.parametrize("effect", [0, 0.2, 1000])
def test_many_nested_models(criterion, effect):
    x, y = simulate("gaussian", 150, 60, effect)
    fit = akaike.average_arrays(x, y, candidates="nested", criterion=criterion)
    assert_matches(fit, fit_all(x, y, np.tri(61, 60, -1, bool), criterion=criterion))


@pytest.mark.parametrize("effect", [0, 0.3, 30])
def test_exclusive_pairs_and_a_least_size(effect):
    x, y = simulate("gaussian", 90, 12, effect)
    rows = subsets(12)
    rows = rows[~(rows[:, ::2] & rows[:, 1::2]).any(axis=1) & (rows.sum(axis=1) >= 2)]
    candidates = Subsets(exclusive=[(j, j + 1) for j in range(0, 12, 2)], min_size=2)
    assert_matches(akaike.average_arrays(x, y, candidates=candidates), fit_all(x, y, rows))


def test_frames_of_flags_as_candidates():
    x, y = simulate("gaussian", 50, 3)
    flags = pd.DataFrame(subsets(3)[:5], columns=["x0", "x1", "x2"])
    for candidates in (flags.iloc[:, ::-1], flags.astype("boolean"), pa.table(flags)):
        assert_matches(akaike.average_arrays(x, y, candidates=candidates), fit_all(x, y, subsets(3)[:5]))
    assert akaike.average_arrays(x, y, candidates=Subsets(exclusive=None)).n_models == 8


def test_nested_and_listed():
    x, y = simulate("gaussian", 40, 5)
    assert_matches(akaike.average_arrays(x, y, candidates="nested"), fit_all(x, y, np.tri(6, 5, -1, bool)))
    listed = akaike.average_arrays(
        x, y, keep="x4", candidates=[["x1", "x0"], [], ["x2", "x3", "x4"], ["x0", "x1"]]
    )
    assert_matches(listed, fit_all(x, y, np.array([[1, 1, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 1, 1, 1]], bool)))


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_factors_enter_as_blocks(criterion):
    x, y = simulate("gaussian", 150, 4)
    rng = np.random.default_rng(3)
    factors = [rng.permutation(150) % levels for levels in (3, 4, 2, 5, 3)]
    data = (
        {"y": y}
        | {f"x{j}": x[:, j] for j in range(4)}
        | {f"f{j}": f.astype("U1").astype(object) + "a" for j, f in enumerate(factors)}
    )
    dummies = [np.eye(f.max() + 1)[f][:, 1:] for f in factors]
    rows = subsets(9).repeat([1] * 4 + [d.shape[1] for d in dummies], axis=1)
    models = fit_all(np.column_stack([x, *dummies]), y, rows, criterion=criterion)
    assert_matches(akaike.average("y ~ .", data, criterion=criterion), models)


def test_longley():
    data = longley.load_pandas()
    x, y = data.exog.to_numpy(), data.endog.to_numpy()
    assert_matches(akaike.average_arrays(x, y), fit_all(x, y), 1e-8)
    only = akaike.average_arrays(x, y, keep=range(6))
    # Certified by NIST's Statistical Reference Datasets.
    np.testing.assert_allclose(only.params.iloc[:2], [-3482258.63459582, 15.0618722713733], rtol=1e-11)
    np.testing.assert_allclose(only.bse.iloc[:2], [890420.383607373, 84.9149257747669], rtol=1e-11)


@pytest.mark.parametrize("degree", [5, 8])
def test_polynomials(degree):
    t = np.linspace(1, 10, 80)
    x, y = (
        t[:, None] ** np.arange(1, degree + 1),
        np.sin(t / 2) + 0.1 * np.random.default_rng(4).normal(size=80),
    )
    assert_matches(akaike.average_arrays(x, y), fit_all(x, y), 1e-8)


def test_near_twins_leave_the_other_errors_alone():
    x, y = simulate("gaussian", 60, 8)
    x[:, 5] = x[:, 2] + 1e-7 * x[:, 5]
    x += 3
    assert_matches(akaike.average_arrays(x, y), fit_all(x, y), 1e-7)


@pytest.mark.parametrize("n", [12, 300])
def test_effects_of_a_million_standard_errors(n):
    x, y = simulate("gaussian", n, 8)
    y += 1e6 / np.sqrt(n) * (x[:, 1] - x[:, 6])
    assert_matches(akaike.average_arrays(x, y), fit_all(x, y), 1e-8)


def test_units_and_origins_change_nothing():
    x, y = simulate("gaussian", 50, 7)
    x = np.round(x * 1024) / 1024
    scale, shift = np.array([1e-9, 1e9, 1, 1, 1e-140, 1e140, 1]), np.array([0, 0, 1e9, -1e9, 0, 0, 0])
    plain, moved = akaike.average_arrays(x, y), akaike.average_arrays(x * scale + shift, y)
    np.testing.assert_allclose(moved.params.iloc[1:] * scale, plain.params.iloc[1:], rtol=1e-10)
    np.testing.assert_allclose(moved.bse.iloc[1:] * scale, plain.bse.iloc[1:], rtol=1e-10)
    np.testing.assert_allclose(
        moved.get_prediction().summary_frame(), plain.get_prediction().summary_frame(), atol=1e-10
    )


def test_a_term_whose_weight_underflows_keeps_its_scaled_average():
    x, y = simulate("gaussian", 1000, 6, effect=1)
    level = np.arange(1000) % 330
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, f=pd.Categorical(level))
    fit = akaike.average("y ~ .", data, criterion="bic")
    kept = akaike.average("y ~ .", data, criterion="bic", keep="f")
    assert fit.importance["f"] == 0
    pd.testing.assert_series_equal(fit.scaled.params.iloc[7:], kept.params.iloc[7:], rtol=1e-9)
    pd.testing.assert_series_equal(fit.scaled.bse.iloc[7:], kept.bse.iloc[7:], rtol=1e-9)


@pytest.mark.parametrize(("family", "p"), [("gaussian", 19), ("poisson", 10), ("gamma", 10)])
@pytest.mark.parametrize(("effect", "criterion"), [(0.6, "aic"), (0.6, "bic"), (1.5, "aicc")])
def test_pruning_changes_nothing(family, p, effect, criterion):
    x, y = simulate(family, 500, p, effect)
    pruned = akaike.average_arrays(
        x, y, family=family, criterion=criterion, candidates=Subsets(requires={"x2": "x1"})
    )
    problem = pruned._source.problem
    whole = akaike.Average._from_source(
        SearchedSource(replace(problem, settings=problem.settings._replace(prune=False)))
    )
    # A GLM's standard errors depend, within its tolerance, on where each fit starts.
    tolerance = 1e-12 if family == "gaussian" else 1e-7
    for a, b in [(pruned, whole), (pruned.scaled, whole.scaled)]:
        np.testing.assert_allclose(a.params, b.params, rtol=tolerance, atol=1e-15)
        np.testing.assert_allclose(a.bse, b.bse, rtol=tolerance)
    if p < 15:
        assert sum(len(batch.score) for batch in pruned._source.batches(factors=False)) < pruned.n_models


def test_forty_terms_of_which_twenty_are_strong():
    rng = np.random.default_rng(5)
    x = rng.standard_normal((500, 40))
    y = x[:, ::2].sum(axis=1) + rng.standard_normal(500)
    fit, kept = akaike.average_arrays(x, y), akaike.average_arrays(x, y, keep=range(0, 40, 2))
    assert fit.n_models == 2**40
    np.testing.assert_allclose(fit.summary_frame(), kept.summary_frame(), rtol=1e-10)
    assert list(fit.table().index) == list(kept.table().index)


def test_more_terms_than_rows():
    x, y = simulate("gaussian", 25, 40)
    fit = akaike.average_arrays(x, y, candidates=Subsets(max_size=2))
    assert_matches(fit, fit_all(x, y, akaike.subset_matrix(40, max_size=2)))
    assert fit.conf_int().attrs["method"] == "mixture"


def test_twins_are_skipped_and_named():
    x, y = simulate("gaussian", 50, 9)
    x[:, 7], x[:, 8] = x[:, 0], x[:, 1] + x[:, 2]
    y += 1e5 * x[:, 0]
    with pytest.warns(AkaikeWarning, match="rank-deficient.*x0, x7; x1, x2, x8"):
        fit = akaike.average_arrays(x, y)
    rows = subsets(9)
    rows = rows[~(rows[:, 0] & rows[:, 7]) & ~rows[:, [1, 2, 8]].all(axis=1)]
    assert_matches(fit, fit_all(x, y, rows), 1e-8)
    assert fit.importance["x0"] == pytest.approx(fit.importance["x7"], rel=1e-8)


@pytest.mark.parametrize("constant", [0.0, 7.0, [0.3, 0.1 + 0.2] * 15])
def test_constant_predictor(constant):
    x, y = simulate("gaussian", 30, 3)
    with pytest.warns(AkaikeWarning, match="Constant.*x3.*No scored candidate has x3.*NaN"):
        fit = akaike.average_arrays(np.column_stack([x, np.ones(30) * constant]), y)
    assert fit.n_skipped == 8 and np.isnan([fit.importance["x3"], fit.params["x3"]]).all()
    np.testing.assert_allclose(fit.params.iloc[:4], akaike.average_arrays(x, y).params)


@pytest.mark.parametrize(("criterion", "most"), [(40.0, 5), ("aicc", 3)])
def test_models_without_degrees_of_freedom_are_skipped(criterion, most):
    x, y = simulate("gaussian", 7, 10)
    with pytest.warns(AkaikeWarning, match="degrees of freedom"):
        fit = akaike.average_arrays(x, y, criterion=criterion)
    rows = subsets(10)[subsets(10).sum(axis=1) <= most]
    with np.errstate(divide="ignore"):
        assert_matches(fit, fit_all(x, y, rows, criterion=criterion), 1e-8)


@pytest.mark.parametrize(
    "response", [lambda x: 0 * x[:, 0], lambda x: 0 * x[:, 0] + 0.1, lambda x: 1e6 + 0.1 * x[:, 1] - x[:, 4]]
)
def test_perfect_fits_are_refused(response):
    x, _ = simulate("gaussian", 30, 6)
    with pytest.raises(AkaikeError, match="perfect fit"):
        akaike.average_arrays(x, response(x))


def test_cement(cement):
    table = akaike.average("y ~ x1 + x2 + x3 + x4", cement, criterion="AICc").table()
    assert (table.index[0], round(table["weight"].iloc[0], 3)) == ("x1 + x2", 0.566)


def test_results_are_immutable_and_pickle():
    x, y = simulate("gaussian", 40, 6)
    fit = akaike.average_arrays(x, y)
    before, text = fit.predict(), str(akaike.average_arrays(x, y))
    params = fit.params
    x[:], y[:], params.iloc[0], params.index.name = 0, 0, 99, "changed"
    for same in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(same.predict(), before)
        assert str(same) == text and same.params.index.name is None
    with pytest.raises(AttributeError):
        fit.params = 1


@pytest.mark.filterwarnings("ignore::akaike.AkaikeWarning")
@pytest.mark.parametrize("shift", [1e4, 1e8, 1e10])
def test_a_shifted_copy_is_a_dependent_column(shift):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    shifted, copied = (akaike.average_arrays(np.c_[x, x + by, z], x + noise) for by in (shift, 0))
    assert shifted.n_skipped == copied.n_skipped == 2
    np.testing.assert_allclose(shifted.importance, copied.importance, rtol=1e-4)
