"""Predictions from statsmodels results, against statsmodels' own."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from patsy import dmatrix
from scipy import special
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.discrete import truncated_model
from statsmodels.miscmodels.count import PoissonZiGMLE
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_fprime

import akaike
from akaike import AkaikeError, AkaikeWarning, compare
from akaike._results.outside_targets import fitted_rows
from compare_data import make_data

pytestmark = pytest.mark.filterwarnings("ignore:.*overdispers")

DATA = make_data()
DATA["zeros"] = DATA["count"] * (np.random.default_rng(1).random(len(DATA)) > 0.3)
DATA["hours"] = np.random.default_rng(2).uniform(1, 2, len(DATA))
NEW = pd.DataFrame(
    {"x": [-1.5, 0.2, 2.5], "z": [0.3, -1.0, 1.0], "f": ["c", "a", "c"], "hours": [1.0, 3.0, 0.5]},
    index=["p", "q", "r"],
)
LINKS, FAMILIES = sm.families.links, sm.families
QUIET = {"disp": 0, "maxiter": 1000}
TIGHT = {**QUIET, "method": "bfgs", "gtol": 1e-6}


def glm(formula, family, data=DATA, **options):
    return smf.glm(formula, data, family=family, **options).fit()


def weights_of(comparison, names):
    return comparison.table()["weight"][list(names)].to_numpy()


def delta_errors(result, mean):
    """Of `mean(params)`, by central differences."""
    params = np.ravel(result.params, order="F")
    slopes = [
        np.ravel(mean(params + step) - mean(params - step)) / 2e-6 for step in 1e-6 * np.eye(len(params))
    ]
    cov = np.asarray(result.cov_params())
    if type(result.model) is sm.ZeroInflatedPoisson:
        # statsmodels' Hessian leaves out the terms between the two parts.
        cov = np.linalg.inv(-approx_fprime(params, result.model.score, centered=True))
    return np.sqrt(np.einsum("je,jk,ke->e", slopes, cov, slopes))


GLMS = {
    "ols": lambda: smf.ols("y ~ center(x) * f + bs(z, df=3)", DATA).fit(),
    "sandwich": lambda: smf.ols("y ~ x + Q('z')", DATA).fit(cov_type="HC3"),
    "weighted": lambda: smf.wls("y ~ np.exp(x)", DATA, weights=DATA["w"]).fit(),
    "cauchy": lambda: glm("binary ~ x + f", FAMILIES.Binomial(LINKS.Cauchy())),
    "loglog": lambda: glm("successes + failures ~ x", FAMILIES.Binomial(LINKS.LogLog())),
    "sqrt": lambda: glm("count ~ x", FAMILIES.Poisson(LINKS.Sqrt())),
    "inverse": lambda: smf.glm("positive ~ z", DATA, family=FAMILIES.Gamma()).fit(use_t=True),
    "intercept": lambda: glm("count ~ 1", FAMILIES.Poisson()),
}


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize("kind", GLMS)
def test_one_model_has_statsmodels_predictions_and_intervals(kind):
    result = GLMS[kind]()
    comparison = compare([result])
    for each in (comparison, pickle.loads(pickle.dumps(comparison)), comparison.average()):
        table = each.get_prediction(NEW).summary_frame(0.1)
        expected = result.get_prediction(NEW).summary_frame(0.1).to_numpy(copy=True)[:, :4]
        expected[:, 2:].sort()
        assert_allclose(table, expected, rtol=1e-6)
        assert list(table.index) == ["p", "q", "r"]
        assert_allclose(each.predict(), result.predict())


def careful_fit(model):
    """From statsmodels' own start, BFGS steps to a negative alpha."""
    start = np.full(len(model.exog_names), 0.3)
    return model.fit(model.fit(start, method="nm", disp=0, maxiter=5000, maxfun=5000).params, **TIGHT)


def zero_inflated(kind, **options):
    return careful_fit(kind.from_formula("zeros ~ x + f", DATA, **options))


def hurdle(**options):
    return truncated_model.HurdleCountModel.from_formula("zeros ~ x", DATA, **options).fit(**QUIET)


def truncated(kind, **options):
    return careful_fit(kind.from_formula("count ~ x", DATA, **options))


OTHERS = {
    "probit": lambda: smf.probit("binary ~ x + f", DATA).fit(disp=0),
    "negative binomial": lambda: smf.negativebinomial("count ~ x + f", DATA).fit(disp=0),
    "zero-inflated": lambda: zero_inflated(sm.ZeroInflatedPoisson),
    "zero-inflated probit": lambda: zero_inflated(sm.ZeroInflatedNegativeBinomialP, inflation="probit"),
    "hurdle": hurdle,
    "negative binomial hurdle": lambda: hurdle(dist="negbin"),
    "truncated": lambda: truncated(truncated_model.TruncatedLFPoisson),
    "truncated at 2": lambda: truncated(truncated_model.TruncatedLFNegativeBinomialP, truncation=2),
    "generalised": lambda: truncated(truncated_model.TruncatedLFGeneralizedPoisson, p=1),
    "beta": lambda: BetaModel.from_formula("share ~ x + f", DATA, exog_precision_formula="z").fit(disp=0),
    "multinomial": lambda: smf.mnlogit("level ~ x + f", DATA).fit(disp=0),
    "ordinal": lambda: OrderedModel.from_formula("level ~ x + f", DATA, distr="probit").fit(**TIGHT),
    "mixed": lambda: smf.mixedlm("y ~ x + f", DATA, groups="group").fit(reml=False),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", OTHERS)
def test_other_kinds_have_statsmodels_means_and_the_delta_methods_errors(kind):
    result = OTHERS[kind]()
    comparison = pickle.loads(pickle.dumps(compare([result])))
    columns = {"Intercept": 1.0, "f[T.b]": NEW["f"] == "b", "f[T.c]": NEW["f"] == "c", "x": NEW["x"]}
    exog = pd.DataFrame(columns)[result.model.data.orig_exog.columns].to_numpy(float)
    shape = np.shape(result.params)

    def mean(params):
        params = params.reshape(shape, order="F")
        return result.model.predict(params[: exog.shape[1]] if kind == "mixed" else params, exog)

    expected = np.asarray(result.predict(NEW))
    assert_allclose(comparison.predict(NEW), expected, rtol=1e-9)
    assert_allclose(comparison.predict(), result.model.predict(np.asarray(result.params)), rtol=1e-9)
    table = comparison.get_prediction(NEW).summary_frame()
    assert_allclose(table["se"], delta_errors(result, mean), rtol=1e-5)
    assert (
        (table["lower"] > 0) & (table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])
    ).all()
    if expected.ndim == 2:
        assert list(table.index[:4]) == [("p", "0"), ("p", "1"), ("p", "2"), ("q", "0")]
        assert (table["upper"] < 1).all()


def test_a_truncated_mean_is_that_of_the_likelihood():
    """With p = 1, statsmodels' own mean takes the probability of 0 from p = 2."""
    model = truncated_model.TruncatedLFNegativeBinomialP.from_formula("count ~ x", DATA, p=1)
    result = model.fit([1, 0.2, 1], method="nm", xtol=1e-8, ftol=1e-12, maxfun=5000, **QUIET)
    counts = np.arange(1, 400)
    probabilities = np.asarray(result.predict(NEW, which="prob-base", y_values=counts))
    assert_allclose(compare([result]).predict(NEW), probabilities @ counts / probabilities.sum(axis=1))
    assert compare([result]).get_prediction({"x": [-300.0]}).conf_int().to_numpy().min() >= 1


def test_a_share_of_excess_zeros_without_predictors():
    result = PoissonZiGMLE(DATA["zeros"], sm.add_constant(DATA[["x"]])).fit(**TIGHT)
    intercept, slope, logit = result.params
    assert_allclose(
        compare([result]).predict(NEW), special.expit(logit) * np.exp(intercept + slope * NEW["x"])
    )


@pytest.mark.parametrize(
    "make", [lambda d: sm.add_constant(d[["z"]]), lambda d: dmatrix("np.sin(z)", d, return_type="dataframe")]
)
def test_the_inflations_own_predictors_come_from_new(make):
    result = zero_inflated(sm.ZeroInflatedPoisson, exog_infl=make(DATA))
    assert_allclose(compare([result]).predict(NEW), result.predict(NEW, exog_infl=make(NEW)))


def test_an_inflation_without_names_is_refused():
    result = zero_inflated(sm.ZeroInflatedPoisson, exog_infl=sm.add_constant(DATA["z"].to_numpy()))
    assert_allclose(compare([result]).predict(), result.predict())
    with pytest.raises(AkaikeError, match="exog_infl has no column names"):
        compare([result]).predict(NEW)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
def test_the_same_candidates_predict_as_in_average(family):
    terms = ["x", "z", "x + f"]
    response = {"gaussian": "y", "poisson": "count", "cox": "Surv(positive, binary)"}[family]
    fit = {
        "gaussian": lambda right: smf.ols(f"y ~ {right}", DATA).fit(),
        "poisson": lambda right: glm(f"count ~ {right}", FAMILIES.Poisson()),
        "cox": lambda right: smf.phreg(f"positive ~ {right}", DATA, status="binary").fit(),
    }[family]
    c_hat = 2.0 if family == "poisson" else None
    comparison = compare([fit(right) for right in terms], c_hat=c_hat)
    native = akaike.average(
        f"{response} ~ x + z + f", DATA, family=family, criterion="aic", c_hat=c_hat,
        candidates=[right.split(" + ") for right in terms],
    )  # fmt: skip
    for which in ("mean", "linear"):
        expected = native.get_prediction(NEW, which=which).summary_frame()
        for each in (comparison, comparison.average()):
            assert_allclose(each.get_prediction(NEW, which=which).summary_frame(), expected, rtol=2e-3)
            assert_allclose(each.predict(NEW, which=which), expected["estimate"], rtol=1e-6)


def test_an_average_of_nested_fits_has_the_other_methods():
    formulas = ["count ~ 1", "count ~ x", "count ~ z", "count ~ x + z"]
    average = compare([glm(formula, FAMILIES.Poisson()) for formula in formulas]).average()
    native = akaike.average("count ~ x + z", DATA, family="poisson", criterion="aic")
    for method in ("largest", "hjort-claeskens", "mata", "buckland"):
        expected = native.get_prediction(NEW).conf_int(method=method)
        assert_allclose(average.get_prediction(NEW).conf_int(method=method), expected, rtol=1e-5)
    pd.testing.assert_frame_equal(fitted_rows(average._source), DATA[["x", "z"]])


def test_an_offset_or_exposure_is_found_in_its_column():
    with_exposure = glm("count ~ x", FAMILIES.Poisson(), exposure=DATA["hours"])
    with_offset = smf.negativebinomial("count ~ z", DATA, offset=np.log(DATA["hours"].to_numpy())).fit(disp=0)
    without = smf.negativebinomial("count ~ x", DATA).fit(disp=0)
    comparison = compare({"a": with_exposure, "b": with_offset, "c": without})
    log_hours = np.log(NEW["hours"])
    own = [
        with_exposure.predict(NEW, offset=log_hours),
        with_offset.predict(NEW, offset=log_hours),
        without.predict(NEW),
    ]
    expected = weights_of(comparison, "abc") @ own
    assert_allclose(comparison.predict(NEW), expected)
    assert_allclose(comparison.predict(NEW[["x", "z"]], offset=log_hours), expected)
    assert list(fitted_rows(compare([with_exposure]).average()._source)) == ["x", "hours"]
    with pytest.raises(AkaikeError, match="column 'hours', which new lacks: pass offset"):
        comparison.predict(NEW[["x", "z"]])
    with pytest.raises(AkaikeError, match="offset from 'hours' must be finite"):
        comparison.predict(NEW.assign(hours=0.0))


def test_an_offset_that_is_unknown_or_ambiguous_is_asked_for():
    unknown = glm("count ~ x", FAMILIES.Poisson(), offset=DATA["z"] / 10)
    with pytest.raises(AkaikeError, match="came from an array: pass offset"):
        compare([unknown]).predict(NEW)
    assert_allclose(compare([unknown]).predict(NEW, offset=0), unknown.predict(NEW))
    assert_allclose(compare([unknown]).predict(), unknown.predict())
    twice = glm("count ~ x", FAMILIES.Poisson(), DATA.assign(shift=DATA["hours"]), exposure=DATA["hours"])
    with pytest.raises(AkaikeError, match="'hours' and 'shift', which disagree"):
        compare([twice]).predict(NEW.assign(shift=1.0))
    with pytest.raises(AkaikeError, match="have different offsets"):
        compare([unknown, twice]).predict(NEW, offset=0)
    with pytest.raises(AkaikeError, match="no model has an offset"):
        compare([GLMS["intercept"]()]).predict(NEW, offset=1)


def test_missing_values_in_the_fit_and_in_new():
    data = DATA.assign(x=DATA["x"].mask(DATA.index % 7 == 0)).set_axis(DATA.index[::-1] * 2)
    results = {
        f: glm(f, FAMILIES.Poisson(), data, exposure=data["hours"]) for f in ("count ~ x", "count ~ x + f")
    }
    comparison = compare(results)
    fitted = comparison.get_prediction().params
    assert_allclose(fitted, weights_of(comparison, results) @ [each.predict() for each in results.values()])
    assert fitted.index.equals(data.dropna().index)
    new = NEW.assign(x=pd.array([None, 0.2, 2.5], "Float64"), f=["c", "a", None])
    table = comparison.get_prediction(new).summary_frame()
    assert table.iloc[[0, 2]].isna().all(axis=None)
    assert_allclose(table.iloc[1], comparison.get_prediction(NEW).summary_frame().iloc[1])
    assert comparison.get_prediction(NEW[:0]).summary_frame().shape == (0, 4)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("fitted_type", [object, "category"])
def test_any_kind_of_frame_and_either_formula_engine(monkeypatch, engine, fitted_type):
    if engine == "formulaic":
        options = pytest.importorskip("statsmodels", minversion="0.15").formula.options
        monkeypatch.setattr(options, "formula_engine", engine)
    result = smf.ols("y ~ center(x) + f + np.exp(z)", DATA.astype({"f": fitted_type})).fit()
    comparison = pickle.loads(pickle.dumps(compare([result])))
    expected = np.asarray(result.predict(NEW))
    columns = NEW.to_dict("list")
    for new in (NEW, NEW.astype({"f": "category", "x": object}), columns, pl.DataFrame(columns)):
        assert_allclose(comparison.predict(new), expected)
    assert_allclose(comparison.predict({"x": 0.2, "z": -1, "f": "a"}), expected[1:2])
    for bad, message in [
        (NEW.assign(f="d"), "level"),
        (NEW.drop(columns="z"), "new has no column 'z'"),
        (NEW.assign(x="text"), "cannot be worked out"),
        (NEW.assign(z=np.inf), "must be finite"),
        (np.ones((2, 5)), "must be a data frame"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            comparison.predict(bad)


def test_a_term_that_depends_on_other_rows_is_refused():
    beyond = DATA["z"].to_numpy()  # noqa: F841
    for formula in ("y ~ I(x - x.mean())", "y ~ x + beyond", "y ~ beyond"):
        with pytest.raises(AkaikeError, match="more than each row's own variables"):
            compare([smf.ols(formula, DATA).fit()]).predict(DATA)
    centred = smf.ols("y ~ I(x - x.mean())", DATA).fit()
    assert_allclose(compare([centred]).predict(), centred.predict())


def test_terms_of_one_name_keep_their_own_meaning():
    results = {}
    for power in (2, 3):
        results[power] = smf.ols("y ~ I(x ** power)", DATA).fit()
    comparison = compare(results)
    own = [each.params.iloc[0] + each.params.iloc[1] * NEW["x"] ** power for power, each in results.items()]
    assert_allclose(comparison.predict(NEW), weights_of(comparison, results) @ own)


def test_fits_to_matrices():
    frames = {"a": sm.add_constant(DATA[["x"]]), "b": sm.add_constant(DATA[["z", "x"]])}
    results = {name: sm.OLS(DATA["y"], frame).fit() for name, frame in frames.items()}
    own = [results[name].predict(sm.add_constant(NEW)[frame.columns]) for name, frame in frames.items()]
    assert_allclose(compare(results).predict(NEW), weights_of(compare(results), "ab") @ own)
    x, y = frames["b"].to_numpy(), DATA["y"].to_numpy()
    whole = sm.OLS(y, x).fit()
    assert_allclose(compare([whole]).predict(x[:3]), whole.predict(x[:3]))
    with pytest.raises(AkaikeError, match="has 2 columns, but new has 3"):
        compare([whole, sm.OLS(y, x[:, :2]).fit()]).predict(x)
    with pytest.raises(AkaikeError, match="different columns under the name 'x1'"):
        compare([sm.OLS(y, x[:, :2]).fit(), sm.OLS(y, x[:, [0, 2]]).fit()]).predict(x[:, :2])


def test_what_the_data_cannot_estimate_is_nan():
    data = DATA.assign(f=pd.Categorical(DATA["f"], list("abcd")), twice=2 * DATA["x"])
    result = smf.ols("y ~ f", data).fit()
    predicted = compare([result]).predict({"f": ["b", "d"]})
    assert_allclose(predicted, [DATA["y"][DATA["f"] == "b"].mean(), np.nan])
    aliased = compare([smf.ols("y ~ x + twice", data).fit()]).predict({"x": [1, 1], "twice": [2, 3]})
    assert_allclose(aliased, [smf.ols("y ~ x", data).fit().params.sum(), np.nan])


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
def test_a_separated_level_is_at_its_limit():
    data = DATA.assign(binary=DATA["binary"] * (DATA["f"] != "c"))
    table = compare([glm("binary ~ f", FAMILIES.Binomial(), data)]).get_prediction(NEW).summary_frame()
    assert list(table.loc["p"]) == [0, 0, 0, 1]
    assert table.loc["q", "estimate"] == pytest.approx(data["binary"][data["f"] == "a"].mean())
    data = DATA.assign(binary=DATA["binary"] * (DATA["f"] != "a"))
    predicted = compare([glm("binary ~ f", FAMILIES.Binomial(), data)]).predict(NEW)
    assert_allclose(predicted, data.groupby("f")["binary"].mean()[NEW["f"]], atol=1e-8)


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
def test_an_impossible_mean_warns():
    comparison = compare([glm("count ~ x", FAMILIES.Poisson(LINKS.Identity()))])
    with pytest.warns(AkaikeWarning, match="outside the range of a poisson mean"):
        comparison.predict({"x": [-100.0]})


def test_predictions_of_different_things_are_refused():
    shares, counts = (
        glm("successes + failures ~ x", FAMILIES.Binomial()),
        glm("successes ~ x", FAMILIES.Poisson()),
    )
    with pytest.raises(AkaikeError, match="predict different things"):
        compare([shares, counts]).predict(NEW)
    links = [smf.logit("binary ~ x", DATA).fit(disp=0), smf.probit("binary ~ x", DATA).fit(disp=0)]
    with pytest.raises(AkaikeError, match="different links"):
        compare(links).predict(NEW, which="linear")
    shuffled = [smf.ols("y ~ x", DATA).fit(), smf.ols("y ~ z", DATA[::-1]).fit()]
    with pytest.raises(AkaikeError, match="different orders"):
        compare(shuffled).predict()
    with pytest.raises(AkaikeError, match="'b' cannot predict, as it has no parameters"):
        compare({"a": counts, "b": 400.0}).predict(NEW)
    with pytest.raises(AkaikeError, match="'b' cannot predict: pass it as"):
        compare({"a": counts, "b": akaike.Fit(-200, 1, params={"mean": 1})}).predict(NEW)


def test_it_holds_neither_the_result_nor_other_columns():
    data = DATA.assign(note="a private remark")
    results = [smf.ols(f"y ~ x + I(z ** {power})", data).fit() for power in range(1, 9)]
    comparison, one, model = compare(results), compare(results[:1]), weakref.ref(results[0].model)
    expected = comparison.predict()
    del results
    gc.collect()
    data.loc[:, "x"] = 0.0
    assert model() is None
    assert_allclose(comparison.predict(), expected)
    pickled = pickle.dumps(comparison)
    assert b"private" not in pickled
    assert (
        pickled.count(DATA["x"].to_numpy().tobytes())
        == pickle.dumps(one).count(DATA["x"].to_numpy().tobytes())
        == 1
    )


def test_a_users_own_likelihood_predicts_by_its_method():
    class Counts(GenericLikelihoodModel):
        def loglikeobs(self, params):
            return self.endog * (self.exog @ params) - self.predict(params, self.exog)

        def predict(self, params, exog):
            return np.exp(exog @ params)

    result = Counts.from_formula("count ~ x", DATA).fit(**TIGHT)
    expected = glm("count ~ x", FAMILIES.Poisson()).get_prediction(NEW).summary_frame()
    assert_allclose(
        compare([result]).get_prediction(NEW).summary_frame().iloc[:, :2], expected.iloc[:, :2], rtol=1e-3
    )
