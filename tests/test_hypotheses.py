"""Candidates as people state them, subsets of the best ones, and each model's own figures."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets
from reference import assert_matches, fit_all, simulate, subsets


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(160, 4)), columns=["a", "b", "c", "body mass"])
    frame = frame.assign(f=rng.choice(list("pqr"), 160), g=np.arange(160) % 16, w=rng.integers(1, 4, 160))
    eta = 0.4 * frame.a + 0.15 * frame.b + 0.3 * (frame.f == "q") + 0.3 * rng.normal(size=16)[frame.g]
    return frame.assign(
        y=eta + rng.normal(size=160),
        count=rng.poisson(np.exp(eta)),
        wide=rng.negative_binomial(2, 2 / (2 + frame.w * np.exp(eta))),
        wins=rng.binomial(frame.w, 1 / (1 + np.exp(-eta))),
        time=rng.gamma(3, np.exp(eta)),
    )


def test_named_hypotheses(data):
    formula = "y ~ a * b + f + `body mass` + I(a**2)"
    named = {
        "both": "b*a",
        "size": "body mass",
        "curve": "~ a + I(a ** 2)",
        "rest": ["f"],
        "null": "1",
        7: "b",
    }
    lists = [["a", "b", "a:b"], ["body mass"], ["a", "I(a**2)"], ["f"], [], ["b"]]
    fit, plain = (akaike.average(formula, data, candidates=each) for each in (named, lists))
    assert_allclose(fit.summary_frame(), plain.summary_frame())
    table = fit.table()
    assert set(table.index) == {*map(str, named)} and table.loc["rest", "terms"] == ("f",)
    assert fit.best == table.index[0] and fit.best in str(fit) and fit.best in fit.interpret()
    assert set(fit.bootstrap(30, rng=0).selection_frequency.index) <= set(table.index)
    assert pickle.loads(pickle.dumps(fit)).best == fit.best
    assert fit.model("size").params.keys() == {"Intercept", "body mass"}


def test_named_hypotheses_of_arrays_and_of_many_responses():
    x, y = simulate("gaussian", 60, 3, 1.0)
    named = {"two": "x0+x1", "all": [0, 1, 2], "none": ""}
    fit = akaike.average_arrays(x, y, candidates=named)
    assert_matches(fit, fit_all(x, y, np.array([[1, 1, 0], [1, 1, 1], [0, 0, 0]], bool)))
    assert akaike.average_many(x, y[:, None], candidates=named).best[0] == fit.best


@pytest.mark.parametrize(
    ("named", "words"),
    [
        ({"one": "a + bb"}, "'one'.*'bb'"),
        ({"one": "a:b"}, "'one'.*margin"),
        ({"one": "a + b", "two": ["b", "a"]}, "one model"),
        ({"one": "a + (1 | g)"}, "every model"),
        ({"one": "a - 1"}, "intercept"),
        ({"one": "c ~ a"}, "response"),
        ({"one": 3}, "'one'"),
        ({1: "a", "1": "b"}, "print alike"),
        ({}, "no model"),
    ],
)
def test_bad_hypotheses(data, named, words):
    with pytest.raises(AkaikeError, match=words):
        akaike.average("y ~ a * b", data, candidates=named)


@pytest.mark.parametrize("limit", [0.0, 0.3, 0.6, 1.0])
def test_max_correlation(limit):
    rng = np.random.default_rng(1)
    x, counts = (
        rng.normal(size=(80, 3)) @ rng.normal(size=(3, 9)) + rng.normal(size=(80, 9)),
        rng.integers(1, 9, 80),
    )
    y = x[:, 0] + rng.normal(size=80)
    fit = akaike.average_arrays(x, y, freq_weights=counts, candidates=Subsets(max_correlation=limit))
    x, y = x.repeat(counts, axis=0), y.repeat(counts)
    is_close = (np.abs(np.corrcoef(x.T)) > limit) & ~np.eye(9, dtype=bool)
    assert_matches(fit, fit_all(x, y, [row for row in subsets(9) if not is_close[np.ix_(row, row)].any()]))


def test_max_correlation_spares_factors_interactions_and_required_terms(data):
    data = data.assign(a=data.a + 5, high=np.where(data.a > 0, "yes", "no"), near=data.a + 0.1 * data.c)
    rules = {"requires": {"I(a**2)": "a"}}
    formula, limited = "y ~ a * b + I(a**2) + high", Subsets(max_correlation=0.5, **rules)
    counts = [akaike.average(formula, data, candidates=each).n_models for each in (limited, Subsets(**rules))]
    assert counts[0] == counts[1]
    cox = akaike.average(
        "Surv(time, w > 1) ~ b + a + near", data, family="cox", candidates=Subsets(max_correlation=0.5)
    )
    assert cox.n_models == 6 and not any({"a", "near"} <= {*terms} for terms in cox.table()["terms"])
    with pytest.raises(AkaikeError, match=r"both kept.*correlation"):
        akaike.average("y ~ a + near", data, keep=["a", "near"], candidates=Subsets(max_correlation=0.5))
    with pytest.raises(AkaikeError, match="0 to 1"):
        Subsets(max_correlation=70)


FITS = {
    "linear": ("y ~ a * b + c + f", {}),
    "prior": ("y ~ a * b + c + f", {"prior": "beta-binomial", "criterion": "aicc"}),
    "exclusive": ("y ~ a * b + c + f + w", {"candidates": Subsets(exclusive=[("w", "c")])}),
    "poisson": ("count ~ a * b + c + f", {"family": "poisson", "c_hat": "pearson"}),
    "cox": ("Surv(time, w > 1) ~ a + b + c + f", {"family": "cox"}),
    "mixed": ("y ~ a + b + c + f + (1 | g)", {}),
    "sampled": ("y ~ a * b + c + f", {"search": "sample"}),
    "robust": ("y ~ a * b + c + f", {"cov_type": "HC3"}),
}


@pytest.mark.parametrize("which", [{"delta": 3}, {"weight": 0.8}])
@pytest.mark.parametrize("name", FITS)
def test_subset(data, name, which):
    formula, options = FITS[name]
    fit = akaike.average(formula, data, **options)
    part = pickle.loads(pickle.dumps(fit.subset(**which)))
    table = fit.table(None, params=True)
    rows = table.query("delta < 3") if "delta" in which else table.loc[fit.confidence_set(0.8).index]
    weights = rows["weight"] / rows["weight"].sum()
    assert 1 < part.n_models == len(rows) < len(table) and [*part.table(None).index] == [*rows.index]
    assert_allclose(part.table(None)["weight"], weights, rtol=1e-9)
    params = rows[fit.params.index].fillna(0)
    assert_allclose(part.params, weights @ params, atol=1e-5)
    models = [fit.model(model) for model in rows.index]
    variances = pd.DataFrame([dict(zip(m.params, m.cov.diagonal(), strict=True)) for m in models], rows.index)
    squares = variances.reindex(columns=params.columns).fillna(0) + (params - weights @ params) ** 2
    assert_allclose(part.bse, np.sqrt(weights @ squares), rtol=1e-4)
    assert_allclose(
        part.predict(data[:5]), weights @ np.array([m.predict(m.params, data[:5]) for m in models]), 1e-4
    )

    def estimates(average):
        return average, average.get_prediction(data[:5]), average.focus(lambda b: np.exp(b["c"]))

    for own, whole in zip(estimates(part), estimates(fit), strict=True):
        lower, upper = whole.conf_int().to_numpy().T
        assert_allclose(own.conf_int().T, [np.fmin(lower, own.params), np.fmax(upper, own.params)], rtol=1e-9)
    assert_allclose(part.pvalues["a"], fit.pvalues["a"])
    assert "chosen" in str(part)


def test_subset_of_outside_fits(data):
    fits = {terms: smf.ols(f"y ~ {terms}", data).fit() for terms in ("1", "a", "a + b", "a + c", "a + b + c")}
    fit = akaike.compare(fits).average()
    part = fit.subset(delta=2)
    again = akaike.compare({name: fits[name] for name in fit.table().query("delta < 2").index}).average()
    assert [*part.table().index] == [*again.table().index] and 1 < part.n_models < 5
    assert_allclose(part.params[again.params.index], again.params)
    assert_allclose(part.get_prediction(data[:3]).bse, again.get_prediction(data[:3]).bse, rtol=1e-6)
    assert_allclose(part.conf_int(), fit.conf_int())
    assert_allclose(part.get_prediction(data[:3]).conf_int(), fit.get_prediction(data[:3]).conf_int())
    assert_allclose(
        fit.table(params=True)["r_squared"], [fits[name].rsquared for name in fit.table().index], atol=1e-12
    )
    assert fit.model("a + c").loglik == pytest.approx(fits["a + c"].llf)


def test_bad_subsets(data):
    fit = akaike.average("y ~ a + b + c", data)
    for options in ({}, {"delta": 2, "weight": 0.9}, {"delta": 0}, {"weight": 95}, {"delta": "2"}):
        with pytest.raises(AkaikeError, match=r"delta|weight"):
            fit.subset(**options)
    part = fit.subset(delta=2)
    for call in (part.bootstrap, part.coverage, lambda: part.conf_int(method="post-aic")):
        with pytest.raises(AkaikeError, match="chose"):
            call()
    with pytest.raises(AkaikeError, match="Mallows"):
        akaike.average("y ~ a + b + c", data, criterion="mallows").subset(delta=2)
    assert_allclose(fit.subset(delta=np.inf).summary_frame(), fit.summary_frame())
    assert_allclose(part.subset(delta=1).conf_int(), fit.conf_int())


LINKS, FAMILIES = sm.families.links, sm.families


@pytest.mark.parametrize(
    ("response", "options", "theirs"),
    [
        ("y", {"var_weights": "w"}, FAMILIES.Gaussian()),
        ("count", {"family": "poisson", "freq_weights": "w", "c_hat": 1.2}, FAMILIES.Poisson()),
        ("wins", {"family": "binomial", "link": "probit", "trials": "w"}, FAMILIES.Binomial(LINKS.Probit())),
        ("time", {"family": "gamma", "offset": "c"}, FAMILIES.Gamma(LINKS.Log())),
    ],
)
def test_each_models_coefficients_and_r_squared(data, response, options, theirs):
    fit = akaike.average(f"{response} ~ a + b + f", data, **options)
    given = {
        name: data[options[name]] for name in ("var_weights", "freq_weights", "offset") if name in options
    }
    left = "wins + I(w - wins)" if "trials" in options else response
    for name, row in fit.table(None, params=True).iterrows():
        result = smf.glm(f"{left} ~ {name}", data, family=theirs, **given).fit(tol=1e-12)
        assert_allclose(
            row[fit.params.index].astype(float), result.params.reindex(fit.params.index), atol=1e-5
        )
        assert row["r_squared"] == pytest.approx(1 - result.deviance / result.null_deviance, abs=1e-6)


def test_r_squared_of_other_models(data):
    table = akaike.average("wide ~ a + offset(log(w))", data, family="negative_binomial").table(params=True)
    alpha = (
        smf.negativebinomial("wide ~ a", data, exposure=data.w).fit(disp=0, method="newton").params["alpha"]
    )
    result = smf.glm("wide ~ a", data, exposure=data.w, family=FAMILIES.NegativeBinomial(alpha=alpha)).fit()
    assert table.loc["a", "r_squared"] == pytest.approx(1 - result.deviance / result.null_deviance, abs=1e-5)
    for formula, family in [("count ~ a + b + (1 | g)", "poisson"), ("Surv(time, w > 1) ~ a + b", "cox")]:
        fit = akaike.average(formula, data, family=family)
        table, n = fit.table(params=True), fit.nobs
        null = table.loc["1", "loglik"]
        nagelkerke = (1 - np.exp(2 * (null - table["loglik"]) / n)) / (1 - np.exp(2 * null / n))
        assert_allclose(table["r_squared"], nagelkerke, atol=1e-6)
        kept = akaike.average(formula, data, family=family, keep=["a"]).table(params=True)
        assert_allclose(kept["r_squared"], table.loc[kept.index, "r_squared"], atol=1e-6)


def test_a_parameter_named_like_a_column_of_the_table(data):
    table = akaike.average("y ~ weight + k", data.assign(weight=data.a, k=data.b)).table(params=True)
    assert table.columns.is_unique and table["weight"].sum() == pytest.approx(1)
    assert table.loc["weight", "weight (coefficient)"] == pytest.approx(np.polyfit(data.a, data.y, 1)[0])


def test_a_separated_models_coefficient_is_infinite(data):
    with pytest.warns(AkaikeWarning, match="separat"):
        fit = akaike.average("z ~ a + f", data.assign(z=(data.y > 0) | (data.f == "r")), family="binomial")
    assert fit.table(params=True).loc["f", "f[T.r]"] == np.inf
    with pytest.raises(AkaikeError, match="separat"):
        fit.model("f")


def test_one_model_can_be_compared_with_others(data):
    fit, own = akaike.average("y ~ a + b", data), smf.ols("y ~ a + b", data).fit()
    model = pickle.loads(pickle.dumps(fit.model("b + a")))
    assert (model.k, model.nobs, model.df_resid) == (4, 160, own.df_resid)
    assert_allclose(model.cov, own.cov_params(), atol=1e-12)
    comparison = akaike.compare({"ours": model, "theirs": own, "best": fit.model()})
    assert comparison.evidence_ratio("ours", "theirs") == pytest.approx(1)
    alone = akaike.compare({"ours": model}).get_prediction(data[:4])
    assert_allclose(alone.conf_int(), own.get_prediction(data[:4]).conf_int(), rtol=1e-6)
    others = [
        smf.ols("y ~ a", data.assign(y=data.y[::-1].to_numpy() + 1)).fit(),
        akaike.average("time ~ a", data).model(),
        akaike.average("y ~ a", data, freq_weights=np.tile([2, 0], 80)).model(),
    ]
    for other in others:
        with pytest.raises(AkaikeError, match="cannot be compared"):
            akaike.compare({"ours": model, "other": other})
    counts = [akaike.average("count ~ a", data, family=family).model() for family in ("gaussian", "poisson")]
    with pytest.raises(AkaikeError, match="density"):
        akaike.compare(counts)
    with pytest.raises(AkaikeError, match="not a term"):
        fit.model("c")
    with pytest.raises(AkaikeError, match="no candidate"):
        akaike.average("y ~ a + b", data, candidates="nested").model("b")


def test_any_fitter_takes_them_all(data):
    def fitter(formula, frame):
        return smf.ols(formula, frame).fit()

    data, formula = data.assign(near=data.a + 0.3 * data["body mass"]), "y ~ a + b + c + near + f"
    for candidates in (
        {"one": "a + b + f", "two": "a + b + c + f", "null": []},
        Subsets(max_correlation=0.7),
    ):
        ours = akaike.average(formula, data, candidates=candidates, prior=0.3)
        theirs = akaike.average_fits(fitter, formula, data, candidates=candidates, prior=0.3)
        columns = ["weight", "r_squared", "a"]
        for pair in ((ours, theirs), (ours.subset(delta=3), theirs.subset(delta=3))):
            assert [*pair[0].table().index] == [*pair[1].table().index]
            assert_allclose(*(each.table(params=True)[columns] for each in pair), atol=1e-9)
            assert_allclose(*(each.get_prediction(data[:3]).summary_frame() for each in pair), rtol=1e-5)
        assert theirs.model(ours.best).loglik == pytest.approx(ours.model().loglik)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
def test_one_model_is_averaged_and_predicts_as_a_statsmodels_fit_does(data, family):
    data = data.assign(dead=1 * (data.w > 1))

    def theirs(terms):
        if family == "cox":
            return smf.phreg(f"time ~ {terms}", data, status=data.dead, ties="efron").fit()
        if family == "gaussian":
            return smf.ols(f"y ~ {terms}", data).fit()
        return smf.glm(f"count ~ {terms}", data, family=FAMILIES.Poisson(), offset=data.c / 10).fit(tol=1e-12)

    response = {"gaussian": "y", "poisson": "count", "cox": "Surv(time, dead)"}[family]
    given = {"offset": data.c.to_numpy() / 10} if family == "poisson" else {}
    fit = akaike.average(f"{response} ~ a + b + f", data, family=family, **given)
    options = {"c_hat": 1.5} if family == "poisson" else {}
    mixed, plain = (
        akaike.compare({"one": one, "two": theirs("a + b + f")}, **options)
        for one in (fit.model("a + f"), theirs("a + f"))
    )
    assert_allclose(mixed.average().summary_frame(), plain.average().summary_frame(), rtol=1e-4, atol=1e-6)
    for which in ("mean", "linear"):
        offset = {"offset": [0.0, 1, 2]} if given else {}
        ours, expected = (each.get_prediction(data[:3], which=which, **offset) for each in (mixed, plain))
        assert_allclose(ours.summary_frame(), expected.summary_frame(), rtol=1e-4, atol=1e-6)
        assert_allclose(ours.pvalues, expected.pvalues, atol=1e-4)


def test_models_with_different_offsets_or_codings_are_not_averaged(data):
    def model(terms, frame=data):
        return akaike.average(f"count ~ {terms}", frame, family="poisson", candidates="nested").model()

    with pytest.raises(AkaikeError, match="different offsets"):
        akaike.compare([model("a + offset(c / 10)"), model("a")]).average()
    with pytest.raises(AkaikeError, match="one column"):
        akaike.compare([model("a"), model("a", data.assign(a=2 * data.a))]).average()
