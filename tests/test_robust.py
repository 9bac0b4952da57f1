"""Sandwich covariances: against statsmodels, R (frozen by oracles/sandwich.R), and each model written out."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import akaike
from akaike import AkaikeError, AkaikeWarning
from frozen import load

R = load("sandwich")
KINDS = {"HC0": {}, "HC1": {}, "HC3": {}, "cluster": {"groups": "g"}, "HAC": {"maxlags": 3}}
CLUSTER = {"cov_type": "cluster", "groups": "g"}
ABC = ["a", "b", "c"]


def options(kind):
    return {"cov_type": kind, **KINDS[kind]}


def theirs(kind, data):
    given = {"groups": pd.factorize(data.g)[0]} if kind == "cluster" else KINDS[kind]
    return {"cov_type": kind, "cov_kwds": given or None}


def simulate(n=120, extra=0, seed=0):
    rng = np.random.default_rng(seed)
    names = [*ABC, *(f"x{j}" for j in range(extra))]
    data = pd.DataFrame(rng.normal(size=(n, len(names))) + 0.6 * rng.normal(size=(n, 1)) + 1, columns=names)
    eta = 0.3 * data.a + 0.1 * data.b
    return data.assign(
        y=eta + data.a * rng.normal(size=n),
        count=rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        event=rng.binomial(1, special.expit(eta - 0.5)),
        size=rng.gamma(4, np.exp(eta) / 4),
        f=rng.choice(list("pqr"), n),
        h=rng.choice(list("stuv"), n),
        g=rng.choice([f"site {i}" for i in range(15)], n),
        w=rng.integers(1, 4, n),
    )


DATA = simulate()


def written_out(fit, formula, data, family=None, reference=None):
    """The full covariance and scaled errors under HC0, from statsmodels' fit of each model in the table."""
    whole = smf.glm(formula, data)
    x, y, names = whole.exog, whole.endog, [name.partition("[")[0] for name in whole.exog_names]
    table = fit.table(None)

    def one(terms):
        own = np.isin(names, ["Intercept", *terms])
        if family is None:
            bread = np.linalg.inv(x[:, own].T @ x[:, own])
            params = bread @ x[:, own].T @ y
            return own, params, bread, y - x[:, own] @ params
        result = sm.GLM(y, x[:, own], family).fit(tol=1e-13)
        return own, result.params, result.normalized_cov_params, result.resid_response

    scores = x * one(names if reference is None else reference)[3][:, None]
    p, meat = len(names), scores.T @ scores
    mean, second, share = np.zeros(p), np.zeros((p, p)), np.zeros(p)
    for terms, weight in zip(table["terms"], table["weight"], strict=True):
        own, params, bread, _ = one(terms)
        block = np.ix_(own, own)
        mean[own] += weight * params
        share[own] += weight
        second[block] += weight * (bread @ meat[block] @ bread + np.outer(params, params))
    order = [whole.exog_names.index(name) for name in fit.params.index]
    scaled = np.sqrt(np.diag(second) / share - (mean / share) ** 2)
    return (second - np.outer(mean, mean))[np.ix_(order, order)], scaled[order]


def assert_written_out(fit, *arguments, **more):
    covariance, scaled = written_out(fit, *arguments, **more)
    assert_allclose(fit.cov_params(), covariance, rtol=1e-6, atol=1e-11)
    assert_allclose(fit.scaled.bse, scaled, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_one_linear_model_equals_statsmodels(kind, weighted):
    weights = DATA.w if weighted else None
    # The formula's last term is in no candidate, so it has no part in the residuals.
    fit = akaike.average("y ~ a + b + c", DATA, candidates=[ABC[:2]], var_weights=weights, **options(kind))
    model = smf.wls("y ~ a + b", DATA, weights=DATA.w if weighted else 1.0)
    expected = model.fit(use_t=True, **theirs(kind, DATA))
    assert_allclose(fit.cov_params().iloc[:3, :3], expected.cov_params(), rtol=1e-9)
    assert_allclose(fit.conf_int().iloc[:3], expected.conf_int(), rtol=1e-9)
    ours, their = fit.get_prediction(DATA[:5]), expected.get_prediction(DATA[:5])
    assert_allclose(ours.bse, their.se_mean, rtol=1e-9)


LINKS = sm.families.links
GLMS = {
    ("event", "binomial", "logit"): sm.families.Binomial(),
    ("event", "binomial", "probit"): sm.families.Binomial(LINKS.Probit()),
    ("event", "binomial", "cloglog"): sm.families.Binomial(LINKS.CLogLog()),
    ("count", "poisson", "log"): sm.families.Poisson(),
    ("size", "gamma", "log"): sm.families.Gamma(LINKS.Log()),
    ("size", "gaussian", "log"): sm.families.Gaussian(LINKS.Log()),
    ("size", "inverse_gaussian", "log"): sm.families.InverseGaussian(LINKS.Log()),
    ("count", "negative_binomial", "log"): None,
}


@pytest.mark.filterwarnings("ignore:.*overdispers")
@pytest.mark.parametrize("kind", ["HC0", "cluster", "HAC"])
@pytest.mark.parametrize(("response", "family", "link"), GLMS)
def test_one_glm_equals_statsmodels(response, family, link, kind):
    formula, their = f"{response} ~ a + b + c", GLMS[response, family, link]
    if their is None:
        joint = smf.negativebinomial(formula, DATA).fit(disp=0)
        joint = joint.model.fit(joint.params, method="newton", disp=0)
        their = sm.families.NegativeBinomial(alpha=joint.params["alpha"])
    fit = akaike.average(formula, DATA, family=family, link=link, keep=ABC, **options(kind))
    expected = smf.glm(formula, DATA, family=their).fit(tol=1e-14, **theirs(kind, DATA))
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-5, atol=1e-8)


def test_trials_are_one_row():
    data = DATA.assign(total=DATA["count"] + DATA.w)
    fit = akaike.average("count ~ a", data, family="binomial", trials="total", keep="a", cov_type="HC0")
    expected = smf.glm("count + w ~ a", data, family=sm.families.Binomial()).fit(cov_type="HC0")
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC1", "HC3"])
def test_a_glm_has_the_corrections_of_r_whatever_c_hat(dataset, kind):
    data = dataset("veteran")
    fit = akaike.average(
        "time ~ karno + age", data, family="poisson", keep=["karno", "age"], c_hat=50, cov_type=kind
    )
    assert_allclose(fit.cov_params(), R[kind], rtol=1e-6)


@pytest.mark.parametrize(
    ("case", "file", "formula", "groups"),
    [
        ("ties", "veteran", "Surv(np.ceil(time / 30), status) ~ karno + prior", "cluster"),
        ("frequencies", "veteran", "Surv(time, status) ~ trt + age + offset(-log(karno))", "cluster"),
        ("strata", "lung", "Surv(time, status) ~ ph_ecog + wt_loss + strata(sex)", "age"),
        ("episodes", "cgd", "Surv(tstart, tstop, status) ~ age + steroids + strata(hospital)", "id"),
    ],
)
def test_one_cox_model_equals_r(dataset, case, file, formula, groups):
    data = dataset(file).dropna().assign(cluster=lambda d: d.age // 2)
    given = {"family": "cox", "freq_weights": data.age % 4 if case == "frequencies" else None}
    terms = list(akaike.average(formula, data, **given).importance.index)
    fit = akaike.average(formula, data, keep=terms, cov_type="cluster", groups=groups, **given)
    assert_allclose(fit.cov_params(), R[case], rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("size", "gamma")])
def test_frequency_weights_are_repeated_rows(response, family, kind):
    formula, given = f"{response} ~ a + b + c", {"family": family, **options(kind)}
    fit = akaike.average(formula, DATA, freq_weights="w", **given)
    expected = akaike.average(formula, DATA.loc[DATA.index.repeat(DATA.w)], **given)
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-6)
    assert_allclose(fit.conf_int(), expected.conf_int(), rtol=1e-6)


WIDE = "y ~ a + b + c + f + h + x0 + x1 + x2 + x3"


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("y ~ a + b + f", {}),
        (WIDE, {}),
        (WIDE, {"keep": ["f", "c"], "criterion": "bic", "prior": {"b": 0.9}}),
        (WIDE, {"candidates": akaike.Subsets(max_size=5), "prior": "beta-binomial"}),
        (WIDE, {"candidates": akaike.Subsets(exclusive=[("a", "b"), ("x2", "x3")])}),
        ("y ~ a * b + c * x0 + x1 + x2 + x3 + x4", {}),
        (WIDE, {"candidates": "nested"}),
        ("y ~ c + b + a", {"criterion": "mallows", "candidates": "nested"}),
    ],
)
def test_every_linear_candidate_takes_the_largest_models_meat(formula, given):
    data = simulate(extra=5)
    fit, plain = (akaike.average(formula, data, cov_type=kind, **given) for kind in ("HC0", "nonrobust"))
    assert_allclose(fit.importance, plain.importance, rtol=1e-12)
    assert_allclose(fit.params, plain.params, rtol=1e-10)
    assert_written_out(fit, formula, data)
    # This goes through each model's own errors, and the covariance does not.
    first = fit.focus(lambda b: b["a"] + 0 * b["b"] ** 2)
    assert_allclose(first.bse, fit.bse["a"], rtol=1e-6)


def test_every_glm_candidate_takes_the_largest_models_meat():
    fit = akaike.average("event ~ a + b + f", DATA, family="binomial", cov_type="HC0")
    assert_written_out(fit, "event ~ a + b + f", DATA, sm.families.Binomial())


def test_each_models_own_errors_are_sandwiches_in_a_large_search():
    data = simulate(extra=9)
    terms = [*ABC, *(f"x{j}" for j in range(9))]
    formula = f"y ~ {' + '.join(terms)}"
    fit = akaike.average(formula, data, **CLUSTER)
    listed = akaike.average(formula, data, candidates=akaike.subset_matrix(12), **CLUSTER)
    assert_allclose(fit.cov_params(), listed.cov_params(), rtol=1e-8, atol=1e-14)
    for method in ("mata", "buckland"):
        ours, expected = (each.get_prediction(data[:2]).conf_int(method=method) for each in (fit, listed))
        assert_allclose(ours, expected, rtol=1e-6)
    sampled = akaike.average(formula, data, search="sample", **CLUSTER)
    assert_array_equal(sampled.importance, akaike.average(formula, data, search="sample").importance)
    assert_allclose(sampled.bse, fit.bse, rtol=0.05)


def test_collinear_kept_columns_lose_no_accuracy():
    data = simulate(extra=5)
    near, formula = data.assign(b=data.a + 1e-6 * data.b), "y ~ a + b + c + x0 + x1 + x2 + x3 + x4"
    fit, expected = (akaike.average(formula, each, keep=ABC[:2], cov_type="HC3") for each in (near, data))
    assert_allclose(fit.bse["b":], expected.bse["b":] * [1e6, *[1] * 6], rtol=1e-7)


def test_without_a_largest_model_the_best_gives_the_meat():
    data = simulate(n=14, extra=12)
    formula = f"y ~ a + b + c + {' + '.join(f'x{j}' for j in range(12))}"
    fit = akaike.average(formula, data, candidates=akaike.Subsets(max_size=2), cov_type="HC0")
    assert_written_out(fit, formula, data, reference=fit.table(1)["terms"].iloc[0])
    assert np.isfinite(fit.conf_int()).all(axis=None)


def test_aliased_columns_leave_the_others_their_intervals():
    with pytest.warns(AkaikeWarning, match="rank-deficient"):
        fit = akaike.average("y ~ a + b + c + I(b + c)", DATA, cov_type="HC3")
    expected = smf.ols("y ~ a + b + c", DATA).fit(cov_type="HC3", use_t=True)
    assert_allclose(fit.conf_int().loc["a"], expected.conf_int().loc["a"])


def test_separation():
    data = DATA.assign(rare=(DATA.index == DATA.event.idxmax()) * 1.0)
    given = {"family": "binomial", "cov_type": "HC0"}
    with pytest.warns(AkaikeWarning, match="separation"):
        fit = akaike.average("event ~ a + rare", data, keep="a", criterion="bic", **given)
    # The models without the separating term and with it are those of all the rows and of the others.
    best, other = (smf.logit("event ~ a", rows).fit(disp=0) for rows in (data, data[data.rare == 0]))
    scores, weights = best.model.score_obs(best.params), fit.table()["weight"].to_numpy()
    within = [
        np.square(scores[each.fittedvalues.index] @ each.cov_params()["a"]).sum() for each in (best, other)
    ]
    between = weights.prod() * (best.params["a"] - other.params["a"]) ** 2
    assert_allclose(fit.bse["a"], np.sqrt(weights @ within + between), rtol=1e-5)
    assert fit.params["rare"] == np.inf
    with pytest.raises(AkaikeError, match="the largest is separated and the best is separated"):
        akaike.average("event ~ a + rare", data, keep="rare", **given)


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a + b + c + g"])
def test_default_intervals_leave_out_each_cluster(formula):
    fit = akaike.average(formula, DATA, var_weights="w", keep=["g"] * formula.endswith("g"), **CLUSTER)
    whole, *parts = (
        smf.wls(formula, rows, weights=rows.w).fit().params[ABC]
        for rows in (DATA, *(DATA[DATA.g != name] for name in DATA.g.unique()))
    )
    margins = stats.t.ppf(0.975, 14) * np.sqrt(14 / 15 * sum((part - whole) ** 2 for part in parts))
    assert_allclose(fit.conf_int().loc[ABC], np.transpose([whole - margins, whole + margins]), rtol=1e-5)


@pytest.mark.parametrize(("response", "family"), [("event", "binomial"), ("Surv(size, event)", "cox")])
def test_one_step_is_near_a_whole_refit_without_each_cluster(response, family):
    data, formula = simulate(n=600), f"{response} ~ a + b + c"
    whole, *parts = (
        akaike.average(formula, rows, family=family, keep=ABC).params
        for rows in (data, *(data[data.g != name] for name in data.g.unique()))
    )
    margins = stats.t.ppf(0.975, 14) * np.sqrt(14 / 15 * sum((part - whole) ** 2 for part in parts))
    limits = akaike.average(formula, data, family=family, **CLUSTER).conf_int()
    usual = akaike.average(formula, data, family=family, keep=ABC, **CLUSTER).conf_int()
    misses = [abs((each["upper"] - each["lower"]) / 2 / margins - 1) for each in (limits, usual)]
    assert (misses[0] < 0.05).all()
    assert misses[0].sum() < misses[1].sum() / 2


def test_a_mixture_leaves_out_each_cluster_too():
    data = DATA.assign(y=DATA.y + 5 * DATA.a)
    fit = akaike.average("y ~ a + b", data, keep="a", **CLUSTER)
    alone = akaike.average("y ~ a + b", data, keep="b", **CLUSTER)
    # All the weight of the second is on the largest model.
    assert_allclose(alone.conf_int(method="mixture"), fit.conf_int(method="largest"), rtol=1e-5)


def test_fewer_clusters_than_columns():
    data = DATA.assign(g=DATA.index % 3)
    fit = akaike.average("y ~ a + b + c + f", data, keep=[*ABC, "f"], **CLUSTER)
    expected = smf.ols("y ~ a + b + c + f", data).fit(**theirs("cluster", data)).bse[fit.bse.index]
    assert_allclose(fit.bse, expected)
    assert_allclose(fit.conf_int()["upper"] - fit.params, stats.t.ppf(0.975, 2) * expected)


@pytest.mark.parametrize(("kind", "column"), [("HAC", "b"), ("cluster", "g")])
def test_incomplete_rows_are_as_if_absent(kind, column):
    data = DATA.assign(**{column: DATA[column].mask(DATA.index % 7 == 3)})
    with pytest.warns(AkaikeWarning, match="dropped 17"):
        fit = akaike.average("y ~ a + b", data, keep=ABC[:2], **options(kind))
    assert_allclose(fit.bse, smf.ols("y ~ a + b", data.dropna()).fit(**theirs(kind, data.dropna())).bse)


@pytest.mark.parametrize("kind", ["HC3", "cluster", "HAC"])
def test_arrays_and_many_items_equal_single_averages(kind):
    given, responses = options(kind), DATA[["y", "size"]].assign(size=DATA["size"].mask(DATA.index < 9))
    single = akaike.average("y ~ a + b", DATA, **given)
    columns = ["a", "b", *["g"] * (kind == "cluster")]
    assert_allclose(akaike.average_arrays(DATA[columns], DATA.y, **given).bse, single.bse)
    many = akaike.average_many("~ a + b", responses, data=DATA, **given)
    by = akaike.average_by("y ~ a + b", DATA, by="f", **given)
    for result, item, expected in [
        (many, "y", single),
        (many, "size", akaike.average("size ~ a + b", DATA[9:], **given)),
        (by, "q", akaike.average("y ~ a + b", DATA[DATA.f == "q"], **given)),
    ]:
        assert_allclose(result.bse.loc[item], expected.bse)
        assert_allclose(result[item].bse, expected.bse)
        assert_allclose(result.conf_int().loc[item], expected.conf_int())


def test_an_item_with_one_cluster_fails_alone():
    data = DATA.assign(g=DATA.g.where(DATA.f != "p", "site 0"))
    with pytest.warns(AkaikeWarning, match="1 of 3 items failed.*two clusters"):
        many = akaike.average_by("y ~ a", data, by="f", **CLUSTER)
    assert list(many.errors.index) == ["p"]


def test_threads_processes_and_pickles_give_the_same_bits():
    data = simulate(n=700, extra=15)
    formula = f"y ~ a + b + c + {' + '.join(f'x{j}' for j in range(15))}"
    fit = akaike.average(formula, data, threads=1, **CLUSTER)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        others = [
            akaike.average(formula, data, **how, **CLUSTER) for how in ({"executor": pool}, {"threads": 3})
        ]
    for other in (*others, pickle.loads(pickle.dumps(fit))):
        assert_array_equal(other.cov_params(), fit.cov_params())
        assert_array_equal(other.conf_int(), fit.conf_int())


def test_a_bootstrap_keeps_the_clusters_whole():
    fit, plain = akaike.average("y ~ a + b", DATA, **CLUSTER), akaike.average("y ~ a + b", DATA)
    for kind in ("pairs", "wild"):
        expected = plain.bootstrap(50, kind=kind, groups="g", rng=1)
        assert_array_equal(fit.bootstrap(50, kind=kind, rng=1).bse, expected.bse)
    with pytest.raises(AkaikeError, match="keep the clusters whole"):
        fit.bootstrap(kind="parametric")
    series = akaike.average("y ~ a + b", DATA, **options("HAC"))
    with pytest.raises(AkaikeError, match="blocks of consecutive rows"):
        series.bootstrap()
    expected = plain.bootstrap(50, groups=DATA.index // 10, rng=1)
    assert_array_equal(series.bootstrap(50, groups=DATA.index // 10, rng=1).bse, expected.bse)


def test_a_coverage_study_measures_the_sandwich():
    data = simulate(n=12)
    short, long = (
        akaike.average("y ~ a + b", data, cov_type=kind).coverage(200, methods="default", rng=0)
        for kind in ("HC0", "HC3")
    )
    assert (short["mean_length"] < 0.85 * long["mean_length"]).all()
    study = akaike.average("y ~ a + b", DATA, **CLUSTER).coverage(5, methods=["bootstrap"], n_draws=20, rng=0)
    assert (study["n_defined"] == 5).all()


@pytest.mark.parametrize("method", ["asymptotic", "post-aic"])
def test_methods_that_need_the_information_are_refused(method):
    with pytest.raises(AkaikeError, match="needs the information itself"):
        akaike.average("y ~ a + b", DATA, cov_type="HC3").conf_int(method=method)


def test_hjort_claeskens_is_centred_by_the_information():
    fit = akaike.average("y ~ a + b + c", DATA, keep="b", cov_type="HC3")
    expected = smf.ols("y ~ a + b + c", DATA).fit(cov_type="HC3", use_t=True).conf_int()
    assert_allclose(fit.conf_int(method="hjort-claeskens").iloc[:, :2], expected.loc[fit.params.index])


def test_the_summary_names_the_covariance():
    assert "Covariance" not in akaike.average("y ~ a", DATA).summary().facts
    for kind, words in {"HC3": "HC3", "cluster": "15 clusters", "HAC": "maxlags = 3"}.items():
        assert words in akaike.average("y ~ a", DATA, **options(kind)).summary().facts["Covariance"]


@pytest.mark.parametrize(
    ("formula", "given", "message"),
    [
        ("y ~ a", {"cov_type": "HC2"}, "cov_type must be one of"),
        ("y ~ a", {"cov_type": None}, "cov_type must be one of"),
        ("y ~ a", {"cov_type": "cluster"}, "needs groups"),
        ("y ~ a", {"cov_type": "HAC"}, "needs maxlags"),
        ("y ~ a", {"groups": "g"}, "groups goes with"),
        ("y ~ a", {"cov_type": "HC3", "maxlags": 2}, "maxlags goes with"),
        ("y ~ a", {"cov_type": "HAC", "maxlags": -1}, "maxlags must be a whole number"),
        ("y ~ a", {"cov_type": "HAC", "maxlags": 120}, "less than the number of rows"),
        ("y ~ a", {**options("HAC"), "freq_weights": "w"}, "write those rows out"),
        ("y ~ a", {**CLUSTER, "groups": np.zeros(120)}, "two clusters"),
        ("y ~ a", {**CLUSTER, "groups": np.arange(7)}, "groups"),
        ("y ~ a", {**CLUSTER, "groups": DATA[["f", "g"]]}, "groups"),
        ("y ~ a + (1 | g)", CLUSTER, "random terms"),
        ("Surv(size, event) ~ a", {"family": "cox", "cov_type": "HC0"}, 'takes cov_type="cluster"'),
        ("y ~ a + only", {"cov_type": "HC3"}, "leverage 1"),
    ],
)
def test_bad_options_are_refused(formula, given, message):
    data = DATA.assign(only=DATA.index == 5)
    with pytest.raises(AkaikeError, match=message):
        akaike.average(formula, data, **given)
    with pytest.raises(AkaikeError, match=message):
        akaike.average_by(formula, data.assign(item=1), by="item", **given)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
def test_an_effect_of_one_cluster_alone_has_no_finite_limits(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(5, 1, 200), "g": np.arange(200) // 10, "y": rng.poisson(3, 200)})
    data = data.assign(one=1.0 * (data.g == 0), two=1.0 * data.g.isin([1, 2]), t=rng.random(200))
    formula = ("Surv(t, y > 1)" if family == "cox" else "y") + " ~ a + one + two"
    options = {"family": family, "cov_type": "cluster", "groups": "g"}
    fit = akaike.average(formula, data, **options)
    limits = fit.conf_int()
    assert [*limits.loc["one"]] == [-np.inf, np.inf] and np.isfinite(limits.drop("one")).all(axis=None)
    assert fit.pvalues["one"] == 1 and "one cluster alone" in limits.attrs["note"]
    assert_allclose(akaike.average_by(formula, data.assign(by=0), by="by", **options).conf_int(), limits)
    if family != "cox":
        widths = np.diff(fit.get_prediction(data.iloc[[0, 50]]).conf_int())[:, 0]
        assert widths[0] == np.inf and widths[1] < 5
        assert fit.get_prediction(data.iloc[[0, 50]]).conf_int(obs=True).iloc[0, 1] == np.inf


def test_two_way_clusters_are_refused_as_such():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["y", "a"])
    data = data.assign(g=np.arange(40) % 5, h=np.arange(40) % 4)
    for groups in (["g", "h"], data[["g", "h"]], data[["g", "h"]].to_numpy(), (data["g"], data["h"])):
        with pytest.raises(AkaikeError, match="one-way"):
            akaike.average("y ~ a", data, cov_type="cluster", groups=groups)
        with pytest.raises(AkaikeError, match="one-way"):
            akaike.average("y ~ a", data).bootstrap(groups=groups)


def test_large_clusters_are_drawn_as_when_given_to_the_bootstrap():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["y", "a"])
    data["g"] = np.arange(2000) % 20
    clustered = akaike.average("y ~ a", data, cov_type="cluster", groups="g").bootstrap(50, rng=0)
    assert_allclose(
        clustered.replicates, akaike.average("y ~ a", data).bootstrap(50, groups="g", rng=0).replicates
    )


def test_a_monotone_cox_models_sandwich_does_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "rare": np.arange(60) < 4, "site": np.arange(60) % 3})
    # Tied times keep the rows' order when they are sorted.
    data["time"] = np.ceil(rng.exponential(np.exp(-data["x"])))
    data["died"] = (rng.random(60) < 0.2) & ~data["rare"]
    options = {"family": "cox", "cov_type": "cluster", "groups": "id", "keep": "x", "criterion": "bic"}
    errors = []
    for seed in range(8):
        rows = data.assign(id=data.index).sample(frac=1, random_state=seed)
        with pytest.warns(AkaikeWarning):
            fit = akaike.average("Surv(time, died) ~ x + rare + strata(site)", rows, **options)
        assert fit.params.iloc[-1] == -np.inf
        errors.append(fit.bse["x"])
    assert np.isfinite(errors).all()
    assert_allclose(errors, errors[0], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_separated_models_sandwich_does_not_depend_on_the_coding(link):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "f": ["a"] * 44 + ["b"] * 44 + ["c"] * 2})
    data["y"] = (data["x"] + rng.logistic(size=90) > 0) & (data["f"] != "c")
    errors = []
    for levels in ("abc", "acb", "cab"):
        recoded = data.assign(f=pd.Categorical(data["f"], [*levels]))
        with pytest.warns(AkaikeWarning, match="separation"):
            fit = akaike.average(
                "y ~ x + f", recoded, family="binomial", link=link, cov_type="HC0", criterion="bic"
            )
        errors.append([fit.bse["x"], *fit.get_prediction(recoded[:3], which="linear").bse])
    assert np.isfinite(errors).all()
    assert_allclose(errors[1:], errors[:1] * 2, rtol=1e-6)
