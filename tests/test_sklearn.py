"""The scikit-learn estimators."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import akaike
from akaike import AkaikeError
from akaike.sklearn import AveragingClassifier, AveragingRegressor

ESTIMATORS = [AveragingRegressor, AveragingClassifier]


def simulated(n, p, kind=AveragingRegressor, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    signal = 0.3 + x[:, 0] - 0.5 * x[:, 1]
    if kind is AveragingRegressor:
        return x, signal + rng.normal(size=n)
    return x, 1 * (rng.logistic(size=n) < signal)


def means(model, x):
    return model.predict_proba(x)[:, 1] if isinstance(model, AveragingClassifier) else model.predict(x)


@parametrize_with_checks([kind() for kind in ESTIMATORS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_check_of_column_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "groups", [{"pair": [1, 3]}, [[1, 3]], ["a", "pair", "b", "pair"], np.array([7, 1, 0, 1])], ids=str
)
def test_groups_against_brute_force(kind, groups):
    x, y = simulated(120, 4, kind)
    family = sm.families.Gaussian() if kind is AveragingRegressor else sm.families.Binomial()
    design, scores, params, fitted = sm.add_constant(x), [], [], []
    for flags in itertools.product([False, True], repeat=3):
        used = np.array([True, *flags, flags[1]])
        fit = sm.GLM(y, design[:, used], family).fit(tol=1e-12)
        scores.append(fit.aic)
        params.append(np.zeros(5))
        params[-1][used] = fit.params
        fitted.append(fit.fittedvalues)
    weights, model = special.softmax(-np.array(scores) / 2), kind(groups=groups).fit(x, y)
    assert_allclose(np.append(model.intercept_, model.coef_), weights @ params, atol=1e-7)
    assert_allclose(model.importance_, weights @ (np.array(params)[:, 1:] != 0), atol=1e-7)
    assert_allclose(means(model, x), weights @ fitted, atol=1e-7)
    assert_allclose(model.average_.predict(x), weights @ fitted, atol=1e-7)
    assert model.average_.n_models == 8


def test_options_are_those_of_average():
    x, y = simulated(60, 5)
    data = pd.DataFrame(x, columns=list("abcde"))
    options = {"criterion": "bic", "keep": ["c"], "prior": {"d": 0.8}}
    model = AveragingRegressor(max_size=2, **options).fit(data, y)
    fit = akaike.average_arrays(data, y, candidates=akaike.Subsets(max_size=2), **options)
    pd.testing.assert_frame_equal(model.average_.summary_frame(), fit.summary_frame())
    assert_allclose(model.average_.predict(data.iloc[:, ::-1]), model.predict(data))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_grid_search_of_a_pipeline_with_indicators(frame, sparse):
    coder = make_column_transformer(
        (OneHotEncoder(), ["f"]), (StandardScaler(), ["x", "z"]), sparse_threshold=float(sparse)
    )
    pipeline = make_pipeline(coder, AveragingRegressor(groups={"f": [0, 1, 2]}))
    grid = {"averagingregressor__criterion": ["aicc", "bic"]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(frame, frame["y"])
    fit = akaike.average("y ~ f + x + z", frame, criterion=search.best_estimator_[-1].criterion)
    assert_allclose(search.predict(frame), fit.predict())
    assert_allclose(search.best_estimator_[-1].average_.importance, fit.importance)


def test_importance_selects_features():
    x, y = simulated(300, 8)
    selector = SelectFromModel(AveragingRegressor(), threshold=0.99, importance_getter="importance_")
    assert_array_equal(selector.fit(x, y).get_support(indices=True), [0, 1])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_constant_and_duplicated_columns(kind):
    x, y = simulated(200, 3, kind)
    padded = np.column_stack([np.full(200, 0.1), x, x[:, 0]])
    model, plain = kind().fit(padded, y), kind().fit(x, y)
    assert_allclose(means(model, padded), means(plain, x), atol=1e-3)
    assert_allclose(
        model.coef_.ravel()[[0, 1, 4]], plain.coef_.ravel()[0] * np.array([0, 0.5, 0.5]), atol=1e-3
    )
    assert_allclose(means(kind().fit(padded[:, :1], y), padded[:, :1]), y.mean())


def test_groups_that_overlap_can_share_a_model():
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=(2, 100))
    first[0] = second[0] = 3
    x = np.hstack([np.eye(4)[first], np.eye(4)[second]])
    y = first + 2 * second + 0.1 * rng.normal(size=100)
    model = AveragingRegressor(groups=[range(4), range(4, 8)]).fit(x, y)
    assert_allclose(model.predict(x), LinearRegression().fit(x, y).predict(x), atol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(50, 5), (200, 40), (40, 100)])
def test_a_response_without_noise_is_recovered(n, p):
    x, truth = simulated(n, p)[0], np.append([3, -2, 1], np.zeros(p - 3))
    model = AveragingRegressor().fit(x, 5 + x @ truth)
    assert_allclose(np.append(model.intercept_, model.coef_), [5, *truth], atol=1e-8)
    with pytest.raises(AkaikeError, match="added or merged rows"):
        model.average_.bootstrap()


@pytest.mark.parametrize("n", [2, 3, 5, 50])
@pytest.mark.parametrize("level", [0.0, 0.1, 1e9])
def test_a_constant_response(n, level):
    x = simulated(n, 4)[0]
    assert_allclose(AveragingRegressor().fit(x, np.full(n, level)).predict(x + 1), level, atol=1e-12)


def test_separable_classes_give_the_mode_under_the_prior():
    x = np.random.default_rng(0).normal(10, 3, size=(61, 1))
    y = x[:, 0] > 10

    def loss(b):
        prior = np.sort(np.abs(x - np.median(x)), axis=None)[30] * b[1] * np.array([1, -1])
        return np.logaddexp(0, np.append((1 - 2 * y) * (b[0] + b[1] * x[:, 0]), prior)).sum()

    model = AveragingClassifier(keep=[0]).fit(x, y)
    assert_allclose([*model.intercept_, *model.coef_[0]], optimize.minimize(loss, [0, 0]).x, rtol=1e-4)
    assert np.isfinite(model.decision_function([[-1e9], [10], [1e9]])).all()
    # The pseudo-observations are no part of the data's range.
    ax = akaike.plot.effects(model.average_, "x0", ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [x.min(), x.max()])


def test_outliers_in_a_column_do_not_flatten_its_slope():
    x = np.exp(3 * simulated(100, 2)[0][:, :1])
    assert AveragingClassifier().fit(x, x[:, 0] > 1).score(x, x[:, 0] > 1) > 0.9


@pytest.mark.parametrize("n", [2, 3, 4, 6])
def test_very_few_rows_stay_near_the_response(n):
    x, y = simulated(n, 8)
    assert np.abs(AveragingRegressor().fit(x, y).predict(x) - y).max() <= np.ptp(y)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_real_classes_are_predicted_about_as_well_as_by_ridge(load):
    x, new, y, truth = train_test_split(*load(return_X_y=True), test_size=0.4, random_state=0)
    model = pickle.loads(pickle.dumps(AveragingClassifier().fit(x, y)))
    ridge = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
    assert model.coef_.shape == ridge[-1].coef_.shape
    assert np.isfinite(model.coef_).all()
    assert log_loss(truth, model.predict_proba(new)) < log_loss(truth, ridge.predict_proba(new)) + 0.1


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("p", [150, 2500])
def test_more_columns_than_rows(kind, p):
    x, y = simulated(600, p)
    y = y + 4 * (x[:, 0] - x[:, 1])
    y = y if kind is AveragingRegressor else y > 0
    model = kind().fit(x[:80], y[:80])
    assert model.average_.search == "sample"
    assert_array_equal(np.flatnonzero(model.importance_ > 0.5), [0, 1])
    assert model.score(x[80:], y[80:]) > 0.9


def test_many_columns_of_noise_are_not_fitted():
    x, y = simulated(540, 102)
    assert AveragingRegressor().fit(x[:40, 2:], y[:40]).score(x[40:, 2:], y[40:]) > -0.15
    model = AveragingClassifier().fit(x[:40, 2:], y[:40] > 0.3)
    assert log_loss(y[40:] > 0.3, model.predict_proba(x[40:, 2:])) < np.log(2) + 0.1


def test_a_sampled_search_agrees_with_the_exact_one():
    x, y = simulated(200, 25)
    sampled, exact = AveragingRegressor().fit(x, y), AveragingRegressor(search="exact").fit(x, y)
    assert (sampled.average_.search, exact.average_.search) == ("sample", "exact")
    assert_allclose(sampled.importance_, exact.importance_, atol=sampled.tolerance)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_fractional_weights_are_relative(kind):
    x, y = simulated(100, 3, kind)
    weights = np.random.default_rng(1).uniform(0.2, 2, 100)
    family = "gaussian" if kind is AveragingRegressor else "binomial"
    fit = akaike.average_arrays(x, y, family=family, var_weights=weights / weights.mean())
    for scale in (1e-4, 50):
        assert_allclose(means(kind().fit(x, y, scale * weights), x), fit.predict(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"g": ["a", "bb"]}}, "did you mean 'b'"),
        ({"groups": [[0, 1], [1, 2]]}, "'b' twice"),
        ({"groups": [[0, 3]]}, "not one of the 3 columns"),
        ({"groups": [0, 1]}, "a label for each of the 3"),
        ({"groups": {"g": []}}, "empty group"),
        ({"groups": {"a": [1, 2]}}, "two terms would be named 'a'"),
        ({"keep": ["q"]}, "keep names 'q'"),
        ({"max_size": -1}, "max_size"),
        ({"criterion": "aicd"}, "criterion"),
        ({"search": "all"}, "search"),
    ],
)
def test_bad_options(options, message):
    x, y = simulated(30, 3)
    with pytest.raises(AkaikeError, match=message):
        AveragingRegressor(**options).fit(pd.DataFrame(x, columns=list("abc")), y)
