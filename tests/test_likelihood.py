"""`average_likelihood`, against statsmodels, closed forms and the built-in families."""

import functools
import itertools
import math
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import akaike
from akaike import AkaikeError, AkaikeWarning, average_likelihood


def logistic_data(p=3, n=300):
    rng = np.random.default_rng(7)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))])
    return x, rng.binomial(1, special.expit(x @ np.resize([0.3, 0.6, 0, -0.2], p + 1))).astype(float)


def logistic(x, y, theta):
    eta = x @ theta
    return y @ eta - np.logaddexp(0, eta).sum()


def names(x):
    return ["Intercept", *(f"x{j}" for j in range(x.shape[1] - 1))]


def fit_logistic(x, y, start=0.0, loglik=logistic, **options):
    start = dict.fromkeys(names(x), start)
    return average_likelihood(functools.partial(loglik, x, y), start, n=len(y), keep=["Intercept"], **options)


def subsets(p):
    return [np.array([True, *rest]) for rest in itertools.product([False, True], repeat=p)]


def by_statsmodels(x, y, **options):
    frame = pd.DataFrame(x, columns=names(x))
    fits = [sm.Logit(y, frame.loc[:, mask]).fit(disp=0) for mask in subsets(x.shape[1] - 1)]
    return akaike.compare(fits, **options).average()


def assert_same(fit, expected, units=1.0):
    columns = ["k", "loglik", "weight"]
    assert_allclose(fit.table()[columns], expected.table()[columns], rtol=1e-8)
    assert_allclose(fit.params * units, expected.params, atol=1e-6)
    assert_allclose(fit.bse * units, expected.bse, rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"criterion": "bic"}, {"criterion": "aicc", "c_hat": 1.5}])
def test_a_likelihood_a_built_in_family_and_outside_fits_give_one_answer(options):
    x, y = logistic_data()
    built_in = akaike.average_arrays(x[:, 1:], y, family="binomial", **options)
    written, outside = fit_logistic(x, y, **options), by_statsmodels(x, y, **options)
    assert_allclose(written.conf_int(), built_in.conf_int(), atol=1e-5)
    for fit in (written, outside):
        assert_same(fit, built_in)
        assert_allclose(fit.importance[built_in.importance.index], built_in.importance, rtol=1e-8)
        assert_allclose(fit.scaled.params, built_in.scaled.params, atol=1e-6)
        for method in ("largest", "mata", "buckland"):
            assert_allclose(fit.conf_int(method=method), built_in.conf_int(method=method), atol=1e-5)


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_units_and_a_crude_start_change_nothing(start):
    x, y = logistic_data()
    units = np.array([1, 1e9, 1e-9, 1e3])
    assert_same(fit_logistic(x * units, y, start), by_statsmodels(x, y), units)


def test_a_predictor_far_from_its_origin():
    x, y = logistic_data()
    x[:, 1] += 2000
    fit, expected = fit_logistic(x, y), by_statsmodels(x, y)
    assert_allclose(fit.params, expected.params, rtol=1e-5)
    assert_allclose(fit.bse, expected.bse, rtol=1e-5)


def test_a_likelihood_that_overflows():
    def naive(x, y, theta):
        chance = 1 / (1 + np.exp(-x @ theta))
        return np.sum(y * np.log(chance) + (1 - y) * np.log(1 - chance))

    x, y = logistic_data()
    assert_same(fit_logistic(x, y, 2.0, naive), by_statsmodels(x, y))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_normal_scale_that_raises_outside_its_domain(scale):
    y = scale * np.random.default_rng(0).normal(0.1, 1, 200)

    def loglik(theta):
        return -200 * math.log(theta[1]) - ((y - theta[0]) ** 2).sum() / (2 * theta[1] ** 2)

    fit = average_likelihood(loglik, {"mean": 0, "sd": 1}, n=200, keep=["mean", "sd"])
    assert_allclose(fit.params, [y.mean(), y.std()], rtol=1e-6)
    assert_allclose(fit.bse, y.std() / np.sqrt([200, 400]), rtol=1e-5)


def test_an_omitted_parameter_sits_at_its_null_value():
    y = 40 * np.random.default_rng(1).weibull(1.1, 150)

    def loglik(theta):
        assert theta.min() >= 0
        scale, shape = theta
        return np.sum(np.log(shape / y) + shape * np.log(y / scale) - (y / scale) ** shape)

    bounds = {"scale": (0, None), "shape": (0, None)}
    fit = average_likelihood(
        loglik, {"scale": 1, "shape": 3}, n=150, keep=["scale"], null={"shape": 1}, bounds=bounds
    )
    shape = optimize.brentq(lambda a: 1 / a + np.log(y).mean() - np.average(np.log(y), weights=y**a), 0.1, 9)
    weibull = stats.weibull_min(shape, scale=np.mean(y**shape) ** (1 / shape)).logpdf(y).sum()
    weight = special.expit(weibull - 1 - stats.expon(scale=y.mean()).logpdf(y).sum())
    assert fit.importance["shape"] == pytest.approx(weight)
    assert fit.scaled.params["shape"] == pytest.approx(shape)
    assert fit.params["shape"] == pytest.approx(weight * shape + 1 - weight)


@pytest.mark.parametrize("with_gradient", [False, True])
def test_an_optimum_on_a_bound(with_gradient):
    x, y = logistic_data()

    def guarded(x, y, theta):
        assert 0 <= theta[1] <= 0.25
        return logistic(x, y, theta)

    gradient = (lambda theta: (y - special.expit(x @ theta)) @ x) if with_gradient else None
    options = {"bounds": {"x0": (0, 0.25)}, "candidates": [["x0", "x1", "x2"]], "gradient": gradient}
    fit = fit_logistic(x, y, loglik=guarded, **options)
    rest = sm.Logit(y, x[:, [0, 2, 3]], offset=0.25 * x[:, 1]).fit(disp=0)
    assert_allclose(fit.params, np.insert(rest.params, 1, 0.25), atol=1e-6)
    information = -sm.Logit(y, x).hessian(fit.params.to_numpy())
    assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-3)


def test_a_gradient_is_used_and_checked():
    x, y = logistic_data()

    def gradient(theta):
        return (y - special.expit(x @ theta)) @ x

    assert_same(fit_logistic(x, y, gradient=gradient), by_statsmodels(x, y))
    for wrong in (lambda theta: -gradient(theta), lambda theta: gradient(2 * theta)):
        with pytest.raises(AkaikeError, match="correct the gradient"):
            fit_logistic(x, y, gradient=wrong)


def test_twin_parameters_are_skipped_together_and_equal_apart():
    x, y = logistic_data()
    with pytest.warns(AkaikeWarning, match=r"1 of 4 .* not identified, such as '.*x0 \+ x1'"):
        fit = fit_logistic(x[:, [0, 1, 1]], y)
    assert (fit.n_models, fit.n_skipped) == (4, 1)
    assert fit.importance["x0"] == pytest.approx(fit.importance["x1"])
    assert fit.conf_int().attrs["method"] == "mixture"


def test_separation_is_scored_at_the_supremum():
    x, y = logistic_data(p=2)
    x[:, 2], y[:20] = np.arange(len(y)) < 20, 0
    with pytest.warns(AkaikeWarning, match="no finite maximum in 'x1'"):
        fit = fit_logistic(x, y, candidates=[["x0", "x1"]])
    rest = sm.Logit(y[20:], x[20:, :2]).fit(disp=0)
    assert fit.table()["loglik"].item() == pytest.approx(rest.llf, abs=1e-6)
    assert_allclose(fit.params, [*rest.params, -np.inf], atol=1e-6)
    assert_allclose(fit.bse, [*rest.bse, np.inf], rtol=1e-5)
    assert_allclose(fit.conf_int()[:2], rest.conf_int(), rtol=1e-5)
    contrast = fit.focus({"Intercept": 1, "x0": 1})
    assert (contrast.params.item(), contrast.bse.item()) == pytest.approx(
        (rest.params.sum(), np.sqrt(rest.cov_params().sum())), rel=1e-5
    )
    assert "-inf" in str(fit.summary())


def test_models_that_cannot_start_are_skipped():
    with pytest.warns(AkaikeWarning, match="1 of 2 .*use keep or null"):
        fit = average_likelihood(lambda t: 30 * np.log(t[0]) - 10 * t[0], {"rate": 1}, n=30)
    assert fit.params["rate"] == pytest.approx(3)


def test_a_likelihood_without_a_maximum_is_never_scored():
    with pytest.raises(AkaikeError, match="no candidate could be fitted"):
        average_likelihood(lambda t: t[0], {"a": 0}, n=30, keep=["a"])


def test_no_model_scores_below_its_own_submodel():
    def two_peaks(theta):
        return np.logaddexp(-((theta[0] - 9) ** 2), 3 - (theta[0] - 0.5) ** 2)

    fit = average_likelihood(two_peaks, {"a": 10}, n=30)
    assert fit.scaled.params["a"] == pytest.approx(0.5)


def test_executors_and_threads_give_the_same_bits():
    x, y = logistic_data(p=6, n=100)
    inline = fit_logistic(x, y)
    with ProcessPoolExecutor(2) as pool:
        others = [fit_logistic(x, y, executor=pool), fit_logistic(x, y, threads=2)]
    for fit in (*others, pickle.loads(pickle.dumps(inline))):
        assert_array_equal(fit.cov_params(), inline.cov_params())
        assert_array_equal(fit.params, inline.params)


def test_it_needs_under_half_the_calls_of_cold_fits():
    x, y = logistic_data(p=5)
    calls = itertools.count()

    def counted(x, y, theta):
        next(calls)
        return logistic(x, y, theta)

    fit_logistic(x, y, loglik=counted)
    ours = next(calls)
    for mask in subsets(5):
        cost = functools.partial(lambda columns, theta: -counted(columns, y, theta), x[:, mask])
        approx_hess(optimize.minimize(cost, np.zeros(mask.sum())).x, cost)
    assert ours < (next(calls) - ours) / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [0, 0]}, "names"),
        ({"start": {}}, "empty"),
        ({"start": {"a": np.nan}}, "finite"),
        ({"start": dict.fromkeys(map(str, range(30)), 0)}, "1,073,741,824 models .*max_size"),
        ({"n": 0}, "n must"),
        ({"loglik": 3}, "function"),
        ({"loglik": lambda theta: theta}, "sum it"),
        ({"loglik": lambda theta: np.log(theta[0])}, "at start"),
        ({"gradient": lambda theta: [0.0]}, "2 numbers"),
        ({"null": {"shap": 1}}, "did you mean 'shape'"),
        ({"keep": ["shap"]}, "did you mean 'shape'"),
        ({"bounds": {"shape": (2, 3)}}, "outside its bounds"),
        ({"bounds": {"shape": (1, 1)}}, "low below high"),
        ({"bounds": {"shape": 0}}, r"\(low, high\)"),
        ({"criterion": "mallows"}, "criterion"),
        ({"c_hat": "pearson"}, "c_hat"),
    ],
)
def test_bad_input_is_named(options, message):
    arguments = {"loglik": lambda theta: -theta @ theta, "start": {"a": 0, "shape": 1}, "n": 50}
    with pytest.raises(AkaikeError, match=message):
        average_likelihood(**arguments | options)


def test_more_parameters_than_rows_under_a_size_limit():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 200)), rng.poisson(1.0, 30)
    options = {"candidates": akaike.Subsets(max_size=1)}
    start = {f"x{j}": 0.0 for j in range(200)}
    fit = akaike.average_likelihood(lambda b: y @ (x @ b) - np.exp(x @ b).sum(), start, n=30, **options)
    built_in = akaike.average_arrays(x, y, family="poisson", intercept=False, **options)
    assert_allclose(fit.summary_frame(), built_in.summary_frame(), atol=1e-5)


def test_a_lambda_cannot_go_to_another_process():
    with ProcessPoolExecutor(1) as pool, pytest.raises(AkaikeError, match="top level of a module"):
        akaike.average_likelihood(lambda t: -t @ t, {"a": 1, "b": 1}, n=30, executor=pool)
