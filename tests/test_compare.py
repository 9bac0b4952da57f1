"""`compare` on scores, `Fit` objects and statsmodels results."""

import pickle
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel

import akaike
from akaike import AkaikeError, AkaikeWarning, Fit, compare

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
LOG = sm.families.links.Log()
RIGHT_SIDES = ["1", "x", "f", "x + f"]


@pytest.fixture(scope="module")
def data():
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
    return pd.DataFrame(columns)


def k_and_loglik(result):
    return tuple(compare([result]).table().iloc[0][["k", "loglik"]])


def test_scores_give_the_check_values():
    comparison = compare({"C": 220.6, "A": 214.6, "B": 216.6})
    table = comparison.table()
    assert list(table.index) == ["A", "B", "C"]
    assert_allclose(table["relative_likelihood"], [1, 0.3679, 0.0498], atol=5e-5)
    assert_allclose(table["weight"], [0.7054, 0.2595, 0.0351], atol=5e-5)
    assert comparison.best == "A"
    assert comparison.evidence_ratio("A", "B") == pytest.approx(np.e)
    assert [len(comparison.confidence_set(level)) for level in (0.7, 0.95, 0.97, 1)] == [1, 2, 3, 3]
    assert list(comparison.table(top=1).index) == ["A"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 96.4 + 8),
        ({"criterion": "AICc"}, 96.4 + 8 + 40 / 75),
        ({"criterion": "bic"}, 96.4 + 4 * np.log(80)),
        ({"criterion": 3}, 96.4 + 12),
        ({"c_hat": 2}, 48.2 + 10),
    ],
)
def test_a_fit_is_scored_by_the_criterion(options, expected):
    assert compare([Fit(-48.2, 4, 80)], **options).table()["score"].item() == pytest.approx(expected)


def test_adding_a_model_keeps_the_deltas_and_the_original():
    first = compare({"A": 301, "B": 303, "C": 307})
    table = first.add({"D": 302}).table()
    assert table["delta"].to_dict() == {"A": 0, "D": 1, "B": 2, "C": 6}
    assert table["relative_likelihood"].sum() == pytest.approx(2.0242, abs=5e-5)
    assert first.table()["relative_likelihood"].sum() == pytest.approx(1.4177, abs=5e-5)
    assert list(compare([3.0, 2.0]).add([1.0]).table().index) == [2, 1, 0]


def test_extreme_scores_rank_by_score():
    comparison = compare({"never": np.inf, "far": -1e6 + 2e4 + 2, "near": -1e6 + 2e4, "best": -1e6})
    assert list(comparison.table().index) == ["best", "near", "far", "never"]
    assert comparison.evidence_ratio("near", "far") == pytest.approx(np.e)
    assert comparison.evidence_ratio("best", "never") == np.inf


def test_a_prior_multiplies_the_weights():
    comparison = compare({"A": 0.0, "B": 2.0}, prior={"B": 9, "A": 1})
    assert comparison.best == "B"
    assert comparison.evidence_ratio("B", "A") == pytest.approx(9 / np.e)
    assert comparison.add({"C": 0.0}, prior=[2]).evidence_ratio("C", "A") == pytest.approx(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare({}), "empty"),
        (lambda: compare(3.0), "dict or a list"),
        (lambda: compare({"A": 1, "B": np.nan}), "'B' is nan"),
        (lambda: compare([1, -np.inf]), "model 1 is -inf"),
        (lambda: compare([np.inf]), r"\+inf"),
        (lambda: compare({"A": "3"}), "'A'.*not str"),
        (lambda: compare({"A": 1}).add({"A": 2}), "two models"),
        (lambda: compare({"small": 1}).evidence_ratio("smal", "small"), "did you mean 'small'"),
        (lambda: compare({"A": 1}).confidence_set(95), "level"),
        (lambda: compare({"A": 1}).average(), "no parameters"),
        (lambda: compare({"A": 1}, c_hat=2), "scores alone"),
        (lambda: compare({"A": 1, "B": 2}, prior={"A": 1}), "no value for model 'B'"),
        (lambda: compare({"A": 1, "B": 2}, prior=[1, -1]), "prior"),
        (lambda: compare({"A": 1}, prior=[1]).add({"B": 2}), "all models or none"),
        (lambda: compare([Fit(-1, 2)], criterion="bic"), "nobs"),
        (lambda: compare([Fit(-1, 2, 10), Fit(-1, 2, 11)]), "different rows"),
        (lambda: compare([Fit(-1, 2, 10)], c_hat="pearson"), "as a number"),
        (lambda: Fit(np.nan, 2), "loglik"),
        (lambda: Fit(-1, -2), "k must"),
        (lambda: Fit(-1, 2, 2.5), "nobs"),
        (lambda: Fit(-1, 2, params=[1, 2]), "names"),
        (lambda: Fit(-1, 2, params={"a": 1}, cov=np.eye(2)), "1 by 1"),
        (lambda: Fit(-1, 2, params={"a": 1, "b": 1}, cov=[[1, 2], [2, 1]]), "covariance"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(AkaikeError, match=message):
        call()


def test_fits_are_averaged_by_name_and_survive_pickling_and_later_changes():
    params, cov = {"b": 2.0, "a": 1.0}, np.diag([0.04, 0.09])
    labelled = pd.DataFrame(np.diag([0.25, 0.01]), index=["b", "a"], columns=["b", "a"])
    fits = {
        "P": Fit(-10, 2, 50, params, cov),
        "Q": Fit(-10, 2, 50, pd.Series({"a": 3.0, "b": 4.0}), labelled),
        "R": Fit(-11, 1, 50, {"a": 5.0}, [[0.16]]),
    }
    comparison = compare(fits)
    params["a"], cov[:] = 99.0, 99.0
    average = pickle.loads(pickle.dumps(comparison)).average()
    assert average.params.to_dict() == pytest.approx({"a": 3, "b": 2})
    assert average.bse.to_dict() == pytest.approx({"a": np.sqrt(8.26 / 3), "b": np.sqrt(8.29 / 3)})
    assert average.scaled.params["b"] == pytest.approx(3)
    assert average.importance.to_dict() == pytest.approx({"a": 1, "b": 2 / 3})


def test_the_work_is_linear_in_the_number_of_fits():
    def seconds(count):
        fits = [Fit(-100 - index / count, 3, 80) for index in range(count)]
        start = time.process_time()
        assert len(compare(fits, criterion="aicc").table()) == count
        return time.process_time() - start

    assert seconds(40_000) < 40 * max(seconds(4_000), 0.01)


def test_scores_and_fits_need_neither_statsmodels_nor_pandas():
    code = "import akaike, sys; akaike.compare([akaike.Fit(-1, 2), 3.0]).interpret(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"statsmodels", "pandas", "scipy"} & set(loaded.split())


def test_ols_and_a_gaussian_glm_count_the_variance(data):
    ols = smf.ols("y ~ x", data).fit()
    for result in (ols, smf.glm("y ~ x", data).fit(), smf.glm("y ~ x", data).fit(scale=3.0)):
        assert k_and_loglik(result) == pytest.approx((3, ols.llf))
    assert k_and_loglik(smf.gls("y ~ x", data, sigma=np.eye(len(data))).fit()) == pytest.approx((3, ols.llf))


def test_rows_of_weight_zero_are_not_rows(data):
    weights = data["w"].where(data.index >= 10, 0)
    absent = smf.wls("y ~ x", data[10:], weights=weights[10:]).fit()
    fits = [smf.wls("y ~ x", data, weights=weights).fit(), smf.glm("y ~ x", data, var_weights=weights).fit()]
    comparison = compare([*fits, absent], criterion="bic")
    assert_allclose(comparison.table()["score"], -2 * absent.llf + 3 * np.log(110))
    assert_allclose(comparison.average().bse, absent.bse)


def test_frequency_weights_repeat_rows(data):
    family = sm.families.Gamma(LOG)
    weighted = smf.glm("positive ~ x", data, family=family, freq_weights=data["w"]).fit()
    repeated = smf.glm("positive ~ x", data.loc[data.index.repeat(data["w"])], family=family).fit()
    assert_allclose(*(compare([fit], criterion="bic").table() for fit in (weighted, repeated)))


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (sm.families.Gamma, lambda mean, phi: stats.gamma(1 / phi, scale=mean * phi)),
        (sm.families.InverseGaussian, lambda mean, phi: stats.invgauss(mean * phi, scale=1 / phi)),
        (sm.families.Gaussian, lambda mean, phi: stats.norm(mean, np.sqrt(phi))),
    ],
)
def test_dispersions_are_at_their_maximum_likelihood(data, family, law):
    result = smf.glm("positive ~ x", data, family=family(LOG), var_weights=data["w"]).fit()
    best = optimize.minimize_scalar(
        lambda t: -law(result.mu, np.exp(t) / data["w"]).logpdf(data["positive"]).sum()
    )
    assert k_and_loglik(result) == pytest.approx((3, -best.fun), rel=1e-10)


def test_a_pearson_scale_changes_neither_score_nor_errors(data):
    plain = smf.poisson("count ~ x", data).fit(disp=0)
    scaled = smf.glm("count ~ x", data, family=sm.families.Poisson()).fit(scale="X2")
    assert k_and_loglik(scaled) == pytest.approx((2, plain.llf))
    for result in (plain, scaled):
        assert_allclose(compare([result]).average().bse, plain.bse, rtol=1e-5)
        quasi = compare([result], c_hat="pearson")
        assert quasi.table()["score"].item() == pytest.approx(-2 * plain.llf / scaled.scale + 6)
        assert_allclose(quasi.average().bse, scaled.bse, rtol=1e-5)


def test_every_way_to_write_a_binomial_agrees(data):
    family = sm.families.Binomial()
    pairs = smf.glm("successes + failures ~ x", data, family=family).fit()
    shares = smf.glm("I(successes / trials) ~ x", data, family=family, var_weights=data["trials"]).fit()
    expected = stats.binom(data["trials"], pairs.mu).logpmf(data["successes"]).sum()
    assert_allclose(compare([pairs, shares]).table()["loglik"], expected)
    binary = [smf.logit("binary ~ x", data).fit(disp=0), smf.glm("binary ~ x", data, family=family).fit()]
    assert_allclose(compare(binary).table()["score"], binary[0].aic)


def test_a_negative_binomial_alpha_counts_where_it_was_estimated(data):
    discrete = smf.negativebinomial("count ~ x", data).fit(disp=0)

    def glm(formula, alpha):
        return smf.glm(formula, data, family=sm.families.NegativeBinomial(alpha=alpha)).fit()

    alpha = discrete.params["alpha"]
    assert k_and_loglik(discrete) == pytest.approx((3, discrete.llf))
    assert k_and_loglik(glm("count ~ x", alpha)) == pytest.approx((3, discrete.llf))
    assert k_and_loglik(glm("count ~ x", 1.0)) == pytest.approx((2, glm("count ~ x", 1.0).llf))
    shared = compare([glm("count ~ x", alpha), glm("count ~ 1", alpha)])
    assert shared.table()["k"].to_dict() == {"count ~ x": 3, "count ~ 1": 2}
    assert list(compare([discrete]).average().params.index) == ["Intercept", "x"]


@pytest.mark.parametrize(
    ("fit", "k"),
    [
        (lambda d: smf.probit("binary ~ x", d).fit(disp=0), 2),
        (lambda d: smf.logit("binary ~ 0 + x", d).fit(disp=0), 1),
        (lambda d: smf.mnlogit("level ~ x", d).fit(disp=0), 4),
        (lambda d: OrderedModel.from_formula("level ~ x", d).fit(method="bfgs", disp=0), 3),
        (lambda d: sm.ZeroInflatedPoisson.from_formula("count ~ x", d).fit(disp=0), 3),
        (lambda d: sm.GeneralizedPoisson.from_formula("count ~ x", d).fit(disp=0), 3),
        (lambda d: sm.NegativeBinomialP.from_formula("count ~ x", d).fit(disp=0), 3),
        (lambda d: smf.poisson("count ~ x + z", d).fit_constrained("x = z", disp=0), 2),
        (lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(reml=False), 4),
        (lambda d: smf.phreg("positive ~ x + z", d, status=d["binary"]).fit(), 2),
    ],
)
def test_other_models_count_their_parameters_and_keep_their_estimates(data, fit, k):
    result = fit(data)
    assert k_and_loglik(result) == pytest.approx((k, result.llf))
    average = compare([result]).average()
    count = len(average.params)
    params, bse = (np.ravel(figures, order="F")[:count] for figures in (result.params, result.bse))
    assert_allclose(
        sorted(zip(average.params, average.bse, strict=True)), sorted(zip(params, bse, strict=True))
    )


def test_aliased_columns_are_not_counted(data):
    twins = smf.ols("y ~ x + I(2 * x)", data).fit()
    assert k_and_loglik(twins) == pytest.approx(k_and_loglik(smf.ols("y ~ x", data).fit()))
    with pytest.raises(AkaikeError, match="rank-deficient"):
        compare([twins]).average()
    unused_level = data.assign(f=pd.Categorical(data["f"], list("abcd")))
    average = compare([smf.ols("y ~ f", unused_level).fit()]).average()
    assert average.params.to_dict() == pytest.approx(smf.ols("y ~ f", data).fit().params.to_dict())


def test_other_rows_are_refused_even_where_counts_and_responses_agree(data):
    ordered = data.sort_values("binary", ignore_index=True)
    holes = ordered.assign(x=ordered["x"].mask(ordered.index == 3), z=ordered["z"].mask(ordered.index == 4))
    for response in ("y", "binary"):
        with pytest.raises(AkaikeError, match="different rows"):
            compare([smf.ols(f"{response} ~ {name}", holes).fit() for name in "xz"])
    arrays = [sm.OLS(holes["binary"].to_numpy(), holes[[name]].to_numpy(), missing="drop") for name in "xz"]
    with pytest.raises(AkaikeError, match="different rows"):
        compare([arrays[0].fit()]).add([arrays[1].fit()])


def test_the_same_rows_are_accepted_in_any_order_or_container(data):
    fits = [
        smf.logit("binary ~ x", data).fit(disp=0),
        smf.logit("binary ~ x", data.sample(frac=1, random_state=0)).fit(disp=0),
    ]
    assert_allclose(compare(fits).table()["weight"], 0.5)
    plain = sm.Logit(data["binary"].to_numpy(), sm.add_constant(data["x"].to_numpy())).fit(disp=0)
    assert list(compare([fits[0], plain]).table().index.sort_values(key=lambda i: i.map(str))) == [
        1,
        "binary ~ x",
    ]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: smf.ols("np.log(y) ~ x", d).fit(), "same scale"),
        (lambda d: smf.ols("y ~ x", d[1:]).fit(), "different rows"),
        (lambda d: smf.mixedlm("y ~ x", d, groups="group").fit(), "refit by ML"),
        (lambda d: smf.phreg("y ~ x", d).fit(), "partial likelihood"),
        (lambda d: smf.gee("y ~ x", "group", d).fit(), "not a plain maximum-likelihood"),
        (lambda d: smf.quantreg("y ~ x", d).fit(), "not a plain maximum-likelihood"),
        (lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1), "not a plain maximum-likelihood"),
        (lambda d: smf.glm("y ~ x", d, family=sm.families.Tweedie()).fit(), "Tweedie"),
        (lambda d: smf.ols("y ~ I(2 * y)", d).fit(), "perfectly"),
        (lambda d: smf.ols("y ~ x", d), r"call its fit\(\)"),
    ],
)
def test_invalid_comparisons_are_refused(data, other, message):
    with pytest.raises(AkaikeError, match=message):
        compare([smf.ols("y ~ x", data).fit(), other(data)])


def test_reml_fits_compare_only_with_the_same_fixed_effects(data):
    model = smf.mixedlm("y ~ x", data, groups="group")
    by_ml = model.fit(reml=False)
    by_reml = model.fit()
    assert k_and_loglik(by_ml)[1] == pytest.approx(
        smf.mixedlm("y ~ x", data, groups="group").fit(reml=False).llf
    )
    regrouped = smf.mixedlm("y ~ x", data, groups=data["group"] // 2).fit()
    assert_allclose(compare([by_reml, regrouped]).table()["loglik"], [by_reml.llf, regrouped.llf])
    with pytest.raises(AkaikeError, match="refit by ML"):
        compare([by_reml, smf.mixedlm("y ~ z", data, groups="group").fit()])


def test_an_unconverged_fit_is_skipped(data):
    fits = {"done": smf.poisson("count ~ 1", data).fit(disp=0)}
    fits["stopped"] = smf.poisson("count ~ x", data).fit(disp=0, maxiter=1)
    with pytest.warns(AkaikeWarning, match="'stopped' did not converge"):
        comparison = compare(fits)
    assert comparison.table()["weight"].to_dict() == {"done": 1, "stopped": 0}
    assert comparison.average().n_skipped == 1


def test_a_separated_fit_is_scored_at_its_supremum(data):
    separated = data.assign(rare=1.0 * (data.index < 9), binary=data["binary"].mask(data.index < 9, 0))
    result = smf.logit("binary ~ x + rare", separated).fit(disp=0)
    assert not result.converged
    assert k_and_loglik(result) == pytest.approx((3, smf.logit("binary ~ x", data[9:]).fit(disp=0).llf))
    glm = smf.glm("binary ~ x + rare", separated, family=sm.families.Binomial()).fit()
    with pytest.warns(AkaikeWarning, match="separation.*rare"):
        built_in = akaike.average("binary ~ x + rare", separated, family="binomial", keep="x")
    for largest in (result, glm):
        with pytest.warns(AkaikeWarning, match="separation.*rare"):
            fit = compare([smf.logit("binary ~ x", separated).fit(disp=0), largest]).average()
        assert_allclose(fit.summary_frame(), built_in.summary_frame(), rtol=1e-5)


@pytest.mark.parametrize("index", [["f", "z"], "day", "name"])
def test_any_kind_of_index_identifies_rows(data, index):
    days = pd.date_range("2020-01-01", periods=len(data), tz="UTC")
    indexed = data.assign(day=days, name=days.astype(str)).set_index(index)
    fits = [smf.poisson("count ~ x", frame).fit(disp=0) for frame in (indexed, indexed[::-1])]
    assert_allclose(compare(fits).table()["weight"], 0.5)


def test_coefficients_that_mean_different_things_are_not_averaged(data):
    links = compare([smf.logit("binary ~ x", data).fit(disp=0), smf.probit("binary ~ x", data).fit(disp=0)])
    with pytest.raises(AkaikeError, match="different links"):
        links.average()
    unnamed = compare([sm.OLS(data["y"].to_numpy(), data[[name]].to_numpy()).fit() for name in "xz"])
    with pytest.raises(AkaikeError, match="'x1' is one column"):
        unnamed.average()
    hurdles = [HurdleCountModel(data["count"], sm.add_constant(data[[name]])).fit(disp=0) for name in "xz"]
    with pytest.raises(AkaikeError, match="is one column"):
        compare(hurdles).average()
    with pytest.raises(AkaikeError, match="binomial and Poisson"):
        compare([smf.ols("y ~ x", data).fit()], c_hat=2)


def test_two_spellings_are_one_parameter(data):
    spelt = [smf.ols(formula, data).fit() for formula in ("y ~ x * z", "y ~ z * x")]
    columns = sm.add_constant(data[["z", "x"]].assign(**{"x:z": data["x"] * data["z"]}))
    average = compare([*spelt, sm.OLS(data["y"], columns).fit()]).average()
    assert average.params.to_dict() == pytest.approx(spelt[0].params.to_dict())


@pytest.mark.parametrize(
    ("response", "name", "family", "c_hat"),
    [
        ("y", "gaussian", sm.families.Gaussian(), None),
        ("count", "poisson", sm.families.Poisson(), "pearson"),
        ("positive", "gamma", sm.families.Gamma(LOG), None),
        ("positive", "inverse_gaussian", sm.families.InverseGaussian(LOG), None),
    ],
)
def test_outside_fits_agree_with_the_built_in_families(data, response, name, family, c_hat):
    fits = [
        smf.glm(f"{response} ~ {side}", data, family=family).fit(tol=1e-11, tol_criterion="params")
        for side in RIGHT_SIDES
    ]
    outside = compare(fits, criterion="aicc", c_hat=c_hat).average()
    inside = akaike.average(f"{response} ~ x + f", data, family=name, criterion="aicc", c_hat=c_hat)
    columns = ["k", "loglik", "score", "weight"]
    assert_allclose(outside.table()[columns], inside.table()[columns], rtol=1e-6)
    assert outside.importance.to_dict() == pytest.approx(inside.importance.to_dict())
    assert_allclose(outside.summary_frame().loc[inside.params.index], inside.summary_frame(), atol=1e-6)
