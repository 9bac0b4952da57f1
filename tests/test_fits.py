"""`average_fits`, mostly against `average` on models that both can fit."""

import gc
import pickle
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess

import akaike
from akaike import AkaikeError, AkaikeWarning, Fit, Subsets


def ols(formula, data):
    return smf.ols(formula, data).fit()


def poisson(formula, data):
    return smf.glm(formula, data, family=sm.families.Poisson()).fit(tol=1e-12)


def failing(on):
    def fitter(formula, data):
        if on(formula):
            raise RuntimeError("out of luck")
        return ols(formula, data)

    return fitter


def assert_agree(fit, expected):
    assert (fit.nobs, fit.n_models, fit.n_skipped) == (expected.nobs, expected.n_models, expected.n_skipped)
    pd.testing.assert_series_equal(fit.importance, expected.importance, rtol=1e-7)
    columns = ["k", "loglik", "weight"]
    pd.testing.assert_frame_equal(fit.table(None)[columns], expected.table(None)[columns], rtol=1e-7)
    names = expected.params.index
    assert_allclose(fit.params[names], expected.params, rtol=1e-6, atol=1e-10)
    assert_allclose(fit.bse[names], expected.bse, rtol=1e-6)
    assert_allclose(fit.conf_int().loc[names], expected.conf_int(), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "aicc", "keep": ["z"]},
        {"criterion": "bic", "prior": {"x": 0.2}},
        {"prior": "beta-binomial"},
        {"candidates": "nested"},
        {"candidates": Subsets(max_size=2)},
        {"candidates": Subsets(exclusive=[("z", "g")])},
        {"candidates": [["x", "z"], ["f"], []]},
        {"candidates": [["x", "z"], ["x"]]},
    ],
)
def test_options_mean_what_they_do_in_average(frame, options):
    formula = "y ~ z + g + x * f"
    assert_agree(
        akaike.average_fits(ols, formula, frame, **options), akaike.average(formula, frame, **options)
    )


@pytest.mark.parametrize("options", [{"c_hat": 20}, {"c_hat": "pearson", "candidates": [["x"], ["f"]]}])
def test_c_hat(frame, options):
    expected = akaike.average("k ~ x + f + z", frame, family="poisson", **options)
    assert_agree(akaike.average_fits(poisson, "k ~ x + f + z", frame, **options), expected)


@pytest.mark.parametrize(
    ("response", "fitter"),
    [
        ("y", lambda f, d: smf.wls(f, d, weights=d["t"]).fit()),
        ("y", lambda f, d: smf.ols(f, d).fit(cov_type="HC3")),
        ("y", lambda f, d: smf.ols(f, d.assign(x=d["x"] * len(f))).fit()),
        ("t", lambda f, d: smf.glm(f, d, family=sm.families.Gamma(sm.families.links.Log())).fit()),
        ("t", lambda f, d: smf.glm(f, d, freq_weights=d["k"] + 1).fit(method="newton")),
        (
            "k",
            lambda f, d: smf.glm(f, d, family=sm.families.NegativeBinomial(alpha=0.5), exposure=d["t"]).fit(),
        ),
        ("I(k // 30)", lambda f, d: smf.poisson(f, d, offset=d["z"] / 9).fit(disp=0)),
        ("I(k // 40) + I(3 - k // 40)", lambda f, d: smf.glm(f, d, family=sm.families.Binomial()).fit()),
        ("I(k // 60)", lambda f, d: smf.probit(f, d).fit(disp=0)),
        ("k", lambda f, d: smf.negativebinomial(f, d).fit(disp=0, maxiter=200)),
    ],
)
def test_submodels_are_read_as_compare_reads_them(frame, response, fitter):
    fit = akaike.average_fits(fitter, f"{response} ~ x + f", frame)
    results = {name: fitter(f"{response} ~ {name}", frame) for name in fit.table().index}
    expected = akaike.compare(results).table()
    assert_allclose(fit.table()[["k", "loglik"]], expected[["k", "loglik"]], rtol=1e-12)
    variances = [akaike.compare([results[name]]).average().bse["f[T.b]"] ** 2 for name in ("f", "x + f")]
    estimates = np.array([results[name].params["f[T.b]"] for name in ("f", "x + f")])
    weights = expected["weight"][["f", "x + f"]] / expected["weight"][["f", "x + f"]].sum()
    assert_allclose(
        fit.scaled.bse["f[T.b]"] ** 2, weights @ (variances + (estimates - weights @ estimates) ** 2)
    )


@pytest.mark.parametrize("max_size", [None, 1, 2])
def test_predictions(frame, max_size):
    def fitter(formula, data):
        return smf.glm(formula, data, family=sm.families.Poisson(), exposure=data["t"]).fit(tol=1e-12)

    formula, options = "k ~ x * f + center(z)", {"c_hat": 20, "candidates": Subsets(max_size=max_size)}
    fit = pickle.loads(pickle.dumps(akaike.average_fits(fitter, formula, frame, **options)))
    expected = akaike.average(formula + " + offset(log(t))", frame, family="poisson", **options)
    ours, theirs = fit.get_prediction(frame[:4]), expected.get_prediction(frame[:4])
    assert_allclose(ours.params, theirs.params, rtol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-5)


@pytest.mark.parametrize("convert", [lambda d: d, pl.from_pandas, pa.table, lambda d: d.to_dict("list")])
def test_the_fitter_gets_complete_rows_in_a_frame_of_its_own(frame, convert):
    data = frame.assign(level=np.arange(90) % 3, other=np.nan)
    data.loc[:4, "x"] = np.nan
    before = data.copy()

    def fitter(formula, own):
        assert own.shape == (85, data.shape[1])
        result = ols(formula, own)
        own.loc[:, "y"] = 0.0
        del own["x"]
        return result

    with pytest.warns(AkaikeWarning, match="dropped 5"):
        fit = akaike.average_fits(fitter, "y ~ x + f + C(level)", convert(data))
    assert_agree(fit, akaike.average("y ~ x + f + C(level)", data[5:]))
    assert data.equals(before)
    with pytest.raises(AkaikeError, match="missing value"):
        akaike.average_fits(ols, "y ~ x", convert(data), missing="raise")


def test_a_category_without_rows_is_no_reference_level(frame):
    data = frame.assign(f=pd.Categorical(frame["f"], ["none", "a", "b", "c"]))
    assert_agree(akaike.average_fits(ols, "y ~ f + x", data), akaike.average("y ~ f + x", frame))


@pytest.mark.parametrize(
    ("formula", "smallest", "largest"),
    [
        ("y ~ 0 + x + {z**2}", "y ~ 0", "y ~ 0 + x + I(z ** 2)"),
        (
            "k + t ~ x + offset(z) + (1 | g)",
            "k + t ~ 1 + offset(z) + (1 | g)",
            "k + t ~ x + offset(z) + (1 | g)",
        ),
        ("~ `a b` + np.exp(`a b`) + a.b", "~ 1", "~ Q('a b') + np.exp(Q('a b')) + Q('a.b')"),
        ("Surv(t, k) ~ x + strata(g)", "Surv(t, k) ~ 1 + strata(g)", "Surv(t, k) ~ x + strata(g)"),
    ],
)
def test_formulas(frame, formula, smallest, largest):
    seen = []
    data = frame.assign(**{"a b": frame["x"], "a.b": frame["z"]})
    akaike.average_fits(lambda text, _: seen.append(text) or len(seen), formula, data)
    assert seen[:2] == [largest, smallest]


@pytest.mark.parametrize("read", [lambda r: r.aic, lambda r: Fit(r.llf, len(r.params) + 1)])
def test_scores_alone_give_weights_and_no_estimates(frame, read):
    fit = akaike.average_fits(lambda *given: read(ols(*given)), "y ~ x + f", frame)
    assert_allclose(fit.importance, akaike.average("y ~ x + f", frame).importance)
    assert fit.params.isna().all()
    assert "1" in fit.table().index
    assert fit.best in str(fit)


def test_parameters_may_have_any_names(frame):
    def fitter(formula, data):
        result = ols(formula, data)
        params = result.params.rename(lambda name: name.encode().hex())
        return Fit(
            result.llf, len(params) + 1, result.nobs, params, result.cov_params().to_numpy(), result.df_resid
        )

    fit, expected = akaike.average_fits(fitter, "y ~ x * f", frame), akaike.average("y ~ x * f", frame)
    assert_allclose(fit.importance, expected.importance)
    assert_allclose(fit.conf_int().loc[b"x".hex()], expected.conf_int().loc["x"])


def test_a_failure_that_could_matter_raises_with_its_message(frame):
    fitter = failing(lambda formula: formula == "y ~ x")
    with pytest.raises(AkaikeError, match=r"'y ~ x' raised RuntimeError: out of luck.*could hold"):
        akaike.average_fits(fitter, "y ~ x + z", frame)
    with pytest.warns(AkaikeWarning, match="out of luck"):
        fit = akaike.average_fits(fitter, "y ~ x + z", frame, failures="skip")
    expected = akaike.average("y ~ x + z", frame, candidates=[[], ["z"], ["x", "z"]])
    assert (fit.n_models, fit.n_skipped) == (4, 1)
    assert_allclose(fit.params, expected.params)


def test_a_failure_that_is_bounded_is_skipped(frame):
    with pytest.warns(AkaikeWarning, match="out of luck"):
        fit = akaike.average_fits(
            failing(lambda text: text == "y ~ 1"), "y ~ x + z", frame.eval("y = y + 3 * x")
        )
    assert fit.n_skipped == 1


def test_a_term_that_always_fails_has_no_figures(frame):
    fitter = failing(lambda formula: "z" in formula)
    with pytest.raises(AkaikeError, match="any share"):
        akaike.average_fits(fitter, "y ~ x + z", frame)
    with pytest.warns(AkaikeWarning, match="No scored candidate has z"):
        fit = akaike.average_fits(fitter, "y ~ x + z", frame, failures="skip")
    assert np.isnan([fit.params["z"], fit.importance["z"]]).all()
    assert_allclose(fit.conf_int().loc["x"], akaike.average("y ~ x", frame).conf_int().loc["x"])


def test_a_fit_below_its_submodel_has_no_score(frame):
    def fitter(formula, data):
        return ols(formula, data.assign(x=data["z"]) if "t" in formula else data)

    with pytest.raises(AkaikeError, match="below the likelihood"):
        akaike.average_fits(fitter, "y ~ x + t", frame)


def test_rank_deficient_candidates_are_no_models(frame):
    data = frame.assign(twin=frame["x"])
    with pytest.warns(AkaikeWarning, match="rank-deficient"):
        fit, expected = akaike.average_fits(ols, "y ~ x + twin", data), akaike.average("y ~ x + twin", data)
    assert fit.n_skipped == expected.n_skipped == 1
    assert_allclose(fit.params, expected.params)


@pytest.mark.parametrize(
    ("fitter", "formula", "message"),
    [
        ("ols", "y ~ x", "must be a function"),
        (failing(bool), "y ~ x", "no candidate could be fitted.*out of luck"),
        (lambda *given: None, "y ~ x", "returned None"),
        (smf.ols, "y ~ x", "call its fit"),
        (lambda _, data: ols("y ~ x", data), "y ~ x + z", "same score"),
        (lambda text, data: ols(text, data[len(text) :]), "y ~ x + z", "different rows"),
        (lambda text, data: smf.mixedlm(text, data, groups="f").fit(), "y ~ x", "REML"),
        (
            lambda text, data: sm.OLS(data["y"].values, ols(text, data).model.exog).fit(),
            "y ~ x + z",
            "any one term",
        ),
        (ols, "y ~ x.shift(1).fillna(0)", "other rows"),
        (ols, "y ~ ex", "not a column"),
        (failing(bool), "y ~ " + " + ".join(f"I(x + {j})" for j in range(40)), "past the limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
def test_refusals(frame, fitter, formula, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average_fits(fitter, formula, frame)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_executors_and_pickles_give_the_same_bits(frame, pool):
    expected = akaike.average_fits(ols, "y ~ x * f + z", frame)
    with pool(2) as executor:
        fit = pickle.loads(pickle.dumps(akaike.average_fits(ols, "y ~ x * f + z", frame, executor=executor)))
        if pool is ProcessPoolExecutor:
            with pytest.raises(AkaikeError, match="top level"):
                akaike.average_fits(lambda *given: ols(*given), "y ~ x", frame, executor=executor)
    assert fit.conf_int().equals(expected.conf_int())
    assert fit.params.equals(expected.params)


def test_results_are_not_kept(frame):
    models = []

    def fitter(formula, data):
        result = ols(formula, data)
        models.append(weakref.ref(result.model))
        return result

    fit = akaike.average_fits(fitter, "y ~ x + z + f", frame)
    gc.collect()
    assert fit.n_models == len(models)
    assert not any(model() for model in models)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_zero_inflated_poisson_has_its_whole_information(dataset, cov_type):
    data = dataset("biochemists")
    model = sm.ZeroInflatedPoisson.from_formula("art ~ kid5", data, exog_infl=sm.add_constant(data[["phd"]]))
    result = model.fit(disp=0, maxiter=200, cov_type=cov_type)
    params = result.params.to_numpy()
    cov, scores = np.linalg.inv(-approx_hess(params, model.loglike)), model.score_obs(params)
    cov = cov if cov_type == "nonrobust" else cov @ scores.T @ scores @ cov
    bse = akaike.compare([result]).average().bse
    assert_allclose(bse[result.params.index], np.sqrt(cov.diagonal()), rtol=1e-4)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_each_submodel_predicts_from_its_own_variables(engine, monkeypatch):
    pytest.importorskip(engine)
    if options := getattr(statsmodels.formula, "options", None):
        monkeypatch.setattr(options, "formula_engine", engine)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["u", "v", "y"]).assign(g=np.tile(list("pqr"), 30))
    frame["y"] += frame["u"] * (frame["g"] == "q") * 3
    fit = akaike.average_fits(ols, "y ~ v + center(u) * g", frame, criterion="bic")
    results = [ols("y ~ " + (" + ".join(terms) or "1"), frame) for terms in fit.table(None)["terms"]]
    new = frame[:7].assign(u=np.arange(7.0))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_allclose(
            each.predict(new), fit.table(None)["weight"] @ np.array([r.predict(new) for r in results])
        )
        for name, terms, result in zip(fit.table(None).index, fit.table(None)["terms"], results, strict=True):
            model, needed = each.model(name), [column for column in "uvg" if column in "".join(terms)]
            assert_allclose(model.predict(model.params, new[needed]), result.predict(new))
            assert_allclose(model.predict(model.params, None), result.fittedvalues)
