"""A sampled search gives an exact one's figures, within the errors that it states."""

import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets
from reference import simulate

TOLERANCE = 0.005


def arrays(x, y, **options):
    return partial(akaike.average_arrays, x, y, **options)


def linear(p=18, **options):
    return arrays(*simulate("gaussian", 200, p, 0.17), **options)


def family(name, p=11, **options):
    return arrays(*simulate(name, 200, p, 0.2), family=name, criterion="bic", **options)


def twins(gap):
    x, y = simulate("gaussian", 200, 16)
    x[:, 1] = x[:, 0] + gap * np.random.default_rng(0).normal(size=200)
    return arrays(x, y, criterion="bic")


def together(p, n=200):
    """Six columns that tell almost nothing unless all are in the model, among noise."""
    rng = np.random.default_rng(0)
    x, signal = rng.normal(size=(n, p)), rng.normal(size=n)
    x[:, :6] = 30 * (x[:, :6] - x[:, :6].mean(axis=1, keepdims=True)) + signal[:, None]
    return x, 0.45 * signal + rng.normal(size=n)


def rival_groups():
    """Either of two groups of three columns explains the response, and no mixture of them does."""
    rng = np.random.default_rng(2)
    x, signal = rng.normal(size=(200, 18)), rng.normal(size=200)
    for group in (x[:, :3], x[:, 3:6]):
        group[:] = 3 * (group - group.mean(axis=1, keepdims=True)) + signal[:, None]
    x[:, :6] += 0.01 * rng.normal(size=(200, 6))
    return arrays(x, signal + rng.normal(size=200), criterion="bic")


def groups_of_three(rng, count):
    """Columns, and a signal that each group of three gives in sum but none of them alone."""
    signal, groups = rng.normal(size=300), rng.normal(size=(300, count, 3))
    return (30 * (groups - groups.mean(axis=2, keepdims=True)) + signal[:, None, None]).reshape(
        300, -1
    ), signal


def cox():
    x, y = simulate("gamma", 150, 12, 0.1)
    return arrays(x, np.c_[y, np.arange(150) % 4 > 0], family="cox", criterion="bic")


def formula(text, **options):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(150, 8)), columns=list("abcdefgh"))
    data = data.assign(k=rng.choice(list("pqrs"), 150), site=rng.integers(0, 15, 150))
    eta = 0.3 * data.a + 0.2 * data.a * data.b + 0.4 * (data.k == "q") + 0.4 * rng.normal(size=15)[data.site]
    data = data.assign(y=eta + rng.normal(size=150), count=rng.poisson(np.exp(eta)))
    return partial(akaike.average, text, data, **options)


INTERACTIONS = "y ~ (a + b + c + k)**2 + a:b:c + d + e + f + g + h"
PROBLEMS = {
    "aic": linear,
    "aicc": partial(linear, criterion="aicc"),
    "bic, 26 terms": partial(linear, 26, criterion="bic"),
    "beta-binomial": partial(linear, 20, criterion="bic", prior="beta-binomial"),
    "priors": partial(linear, prior={"x1": 0.9, "x3": 0.05}),
    "kept": partial(linear, keep=[1, 3]),
    "max_size": partial(linear, candidates=Subsets(max_size=4)),
    "one size": partial(linear, 16, candidates=Subsets(min_size=5, max_size=5)),
    "rules": partial(linear, candidates=Subsets(exclusive=[(0, 3), (2, 5, 7)], requires={6: 4, 9: [8, 10]})),
    "marginality": partial(formula, INTERACTIONS),
    "marginality, bic": partial(formula, INTERACTIONS, criterion="bic"),
    "duplicated": partial(twins, 0),
    "nearly collinear": partial(twins, 1e-3),
    "too collinear for cross-products": partial(twins, 1e-6),
    "rival groups": rival_groups,
    "together": lambda: arrays(*together(18), criterion="bic"),
    "logistic": partial(family, "binomial", 16),
    "near separation": lambda: arrays(*simulate("binomial", 60, 12, 1.3), family="binomial"),
    "poisson with c_hat": partial(family, "poisson", c_hat=1.5),
    "negative binomial": partial(family, "negative_binomial", 10),
    "gamma": partial(family, "gamma", link="log"),
    "cox": cox,
    "mixed": partial(formula, "y ~ a * b + c * k + d + e + f + g + (1 | site)"),
    "poisson mixed": partial(formula, "count ~ a * b + k + c + d + e + (1 | site)", family="poisson"),
}


@cache
def both(name):
    """The sampled average and the exact one."""
    average = PROBLEMS[name]()
    with warnings.catch_warnings():
        if name in ("duplicated", "too collinear for cross-products", "nearly collinear"):
            warnings.simplefilter("ignore", AkaikeWarning)
        return average(search="sample", tolerance=TOLERANCE), average(search="exact")


@pytest.mark.parametrize("name", PROBLEMS)
def test_against_enumeration(name):
    sampled, exact = both(name)
    assert (sampled.search, exact.search) == ("sample", "exact")
    assert sampled.importance_error.max() <= TOLERANCE / 2.5
    assert not exact.importance_error.any() and not exact.params_error.any()
    # Four standard errors.
    assert_allclose(sampled.importance, exact.importance, atol=1.6 * TOLERANCE)
    assert ((sampled.params - exact.params).abs() < 0.05 * exact.bse).all()
    assert_allclose(sampled.bse, exact.bse, rtol=0.05)
    found, best = sampled.table(10), exact.table(10)
    assert_allclose(found["loglik"], best["loglik"], rtol=1e-6)
    assert_allclose(found["weight"], best["weight"], rtol=0.1)


@pytest.mark.parametrize("seed", range(1, 5))
def test_very_rare_interactions_have_the_right_standard_errors(seed):
    exact = both("marginality, bic")[1]
    assert exact.importance.min() < 1e-5
    assert_allclose(PROBLEMS["marginality, bic"]()(search="sample", rng=seed).bse, exact.bse, rtol=0.05)


def test_tables_stop_at_their_limit():
    x, y = np.split(np.random.default_rng(0).normal(size=(100, 15)), [14], axis=1)
    sampled = akaike.average_arrays(x, y[:, 0], search="sample", rng=0)
    for too_many in (partial(sampled.table, None), partial(sampled.confidence_set, 0.9999)):
        with pytest.raises(AkaikeError, match="10,000"):
            too_many()
    exact = akaike.average_arrays(x, y[:, 0])
    assert len(sampled.confidence_set(0.7)) == pytest.approx(len(exact.confidence_set(0.7)), rel=0.2)


@pytest.mark.parametrize("figure", ["importance", "params"])
def test_stated_errors_cover(figure):
    ratios = []
    for sampled, exact in map(both, PROBLEMS):
        errors = getattr(sampled, f"{figure}_error")
        ratios.extend(((getattr(sampled, figure) - getattr(exact, figure)) / errors)[errors > 0].abs())
    assert np.mean(np.less(ratios, 1.96)) >= 0.9
    # Nor are they far too large: for a normal error the median is 0.67.
    assert np.median(ratios) > 0.3


def test_no_bias_over_seeds():
    average, seeds = PROBLEMS["beta-binomial"](), range(40)
    exact = average(search="exact").importance
    errors = np.array([average(search="sample", tolerance=0.02, rng=s).importance - exact for s in seeds])
    uncertain = errors[:, exact.between(0.01, 0.99)]
    assert (np.abs(uncertain.mean(axis=0)) < 4 * uncertain.std(axis=0) / np.sqrt(len(seeds))).all()


@pytest.mark.parametrize("seed", [3, 7, 8, 10])
@pytest.mark.parametrize(
    ("variables", "effect", "criterion"), [("abcd", 2.4, "bic"), ("abc", 3, 14.0), ("ab", 3, 30.0)]
)
def test_an_interaction_that_the_quadratic_approximation_undervalues(variables, effect, criterion, seed):
    rng = np.random.default_rng(seed)
    data = {name: rng.normal(size=300) for name in "abcde"}
    data["y"] = rng.random(300) < 1 / (1 + np.exp(-effect * np.prod([data[v] for v in variables], axis=0)))
    text = f"y ~ {' * '.join(variables)} + e"
    average = partial(akaike.average, text, data, family="binomial", criterion=criterion)
    assert_allclose(average(search="sample", tolerance=0.02).importance, average().importance, atol=0.03)


def test_six_terms_that_matter_only_together_among_200():
    fit = akaike.average_arrays(*together(200, n=500), criterion="bic", tolerance=0.02)
    assert fit.search == "sample" and fit.importance.iloc[:6].min() > 0.98


@pytest.mark.parametrize("name", ["aic", "marginality", "logistic"])
def test_other_figures(name):
    sampled, exact = both(name)
    assert ((sampled.scaled.params - exact.scaled.params).abs() < 0.1 * exact.scaled.bse).all()
    assert_allclose(sampled.scaled.bse, exact.scaled.bse, rtol=0.05)
    assert (
        np.abs((sampled.cov_params() - exact.cov_params()) / np.outer(exact.bse, exact.bse)).max().max() < 0.1
    )
    ours, theirs = (fit.get_prediction().summary_frame().to_numpy() for fit in (sampled, exact))
    assert (np.abs(ours - theirs) < 0.05 * theirs[:, [1]]).all()
    ours, theirs = (fit.focus(lambda b: np.exp(b["Intercept"])) for fit in (sampled, exact))
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=0.02)
    assert len(sampled.confidence_set(0.2)) == pytest.approx(len(exact.confidence_set(0.2)), rel=0.15, abs=1)
    assert sampled.best == exact.best


@pytest.mark.parametrize(("name", "method"), [("aic", "largest"), ("rules", "mixture")])
def test_default_intervals(name, method):
    sampled, exact = both(name)
    assert f"intervals ({method})" in str(sampled)
    ours, theirs = sampled.conf_int().to_numpy(), exact.conf_int().to_numpy()
    assert (np.abs(ours - theirs) <= 0.03 * np.diff(theirs)).all()


def test_mixture_intervals_are_sampled_where_only_the_fit_can_prune():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 46))
    average = arrays(
        x, x[:, 2] + rng.normal(size=500), criterion=60.0, candidates=Subsets(exclusive=[(0, 1)])
    )
    exact = average(search="exact")
    ours, theirs = exact.conf_int().to_numpy(), average(search="sample", rng=1).conf_int().to_numpy()
    assert (np.abs(ours - theirs) <= 0.05 * np.diff(theirs)).all()


def test_plots():
    sampled, exact = both("aic")
    for draw in (akaike.plot.weights, akaike.plot.importance, akaike.plot.coefficients, akaike.plot.models):
        ours, theirs = (draw(fit, ax=Figure().subplots()) for fit in (sampled, exact))
        assert len(ours.get_children()) == len(theirs.get_children())
        assert_allclose(ours.get_xlim(), theirs.get_xlim(), rtol=0.1)


def test_bootstrap():
    average = linear(12)
    sampled, exact = average(search="sample", tolerance=0.02), average()
    assert_allclose(sampled.bootstrap(20, rng=0).bse, exact.bootstrap(20, rng=0).bse, rtol=0.1)


def test_summary_of_more_models_than_a_float_can_count():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1300, 1100))
    y = x[:, 7] + rng.normal(size=1300)
    fit = akaike.average_arrays(x, y, criterion="bic", prior="beta-binomial", tolerance=0.1)
    text = str(fit)
    assert fit.best == "x7" and "Best models found" in text and "Sampling error" in text
    assert not {"inf", "nan", "NaN"} & set(text.replace(",", " ").split())


def figures(fit):
    parts = [fit.params, fit.bse, fit.importance, fit.importance_error, fit.params_error]
    return np.concatenate([*parts, fit.table(3)["weight"]])


@pytest.mark.parametrize("name", ["rival groups", "logistic"])
def test_one_seed_gives_the_same_bits(name):
    average = partial(PROBLEMS[name](), search="sample", tolerance=0.02, rng=5)
    expected = figures(average(threads=1))
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, get_context("spawn")) as processes:
        ways = [{"threads": 2}, {"executor": threads}, {"executor": processes}]
        for options in [*ways, {"rng": np.random.default_rng(5)}]:
            assert_array_equal(figures(average(**options)), expected)
    assert_array_equal(figures(pickle.loads(pickle.dumps(average()))), expected)
    assert not np.array_equal(figures(average(rng=6)), expected)


@pytest.mark.parametrize("method", ["post-aic", "asymptotic"])
def test_intervals_that_weigh_every_candidate_are_refused(method):
    with pytest.raises(AkaikeError, match="sampled"):
        both("aic")[0].conf_int(method=method)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"candidates": [[0], [0, 1]]}, "listed"),
        ({"candidates": "nested"}, "nested"),
        ({"criterion": "mallows"}, "Mallows"),
        ({"tolerance": 0}, "tolerance"),
        ({"search": "mcmc"}, "search"),
        ({"prior": "uniform"}, "beta-binomial"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(AkaikeError, match=words):
        linear(6)(**{"search": "sample"} | options)


def test_many_terms_for_the_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 100))
    average = arrays(x, x[:, :3].sum(axis=1) + rng.normal(size=60), search="sample", tolerance=0.05)
    with pytest.raises(AkaikeError, match="max_size"):
        average()
    with pytest.warns(AkaikeWarning, match="max_size=8.*beta-binomial"):
        average(candidates=Subsets(max_size=8))
    fit = average(candidates=Subsets(max_size=8), criterion="bic", prior="beta-binomial")
    assert fit.importance.iloc[:3].min() > 0.95


def test_many_rival_groups_are_all_found():
    rng = np.random.default_rng(0)
    x, signal = groups_of_three(rng, 8)
    x += 0.001 * rng.normal(size=x.shape)
    average = arrays(x, signal + rng.normal(size=300), criterion=20.0)
    assert_allclose(average(search="sample", tolerance=0.02).importance, average().importance, atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_no_one_of_twenty_rival_groups_is_missed(seed):
    rng = np.random.default_rng(seed)
    x, signal = groups_of_three(rng, 20)
    x += 0.001 * rng.normal(size=x.shape)
    average = arrays(x, signal + rng.normal(size=300), criterion=20.0)
    # All but a few hundredths of the weight is on one whole group or another.
    exact = average(candidates=np.arange(60).reshape(20, 3).tolist())
    assert_allclose(average(search="sample", tolerance=0.01).importance, exact.importance, atol=0.02)


def test_chains_that_disagree_are_refused():
    # Either of two groups carries the signal. Each column has copies, so no one jump leads between them.
    rng = np.random.default_rng(0)
    x, signal = groups_of_three(rng, 2)
    with pytest.raises(AkaikeError, match="chains disagree"):
        akaike.average_arrays(np.tile(x, 3), signal + rng.normal(size=300), criterion=20.0, search="sample")


def test_auto_goes_by_the_work_that_pruning_leaves():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(500, 44)), rng.normal(size=500)
    assert akaike.average_arrays(x, x[:, :40].sum(axis=1) + noise).search == "exact"
    assert akaike.average_arrays(x, noise, tolerance=0.05).search == "sample"
