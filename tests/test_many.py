"""Many averages in one call, against each item's own."""

import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets
from helpers import quietly


def simulate(family="gaussian", n=60, p=4, count=21, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + np.arange(p)
    eta = (x - x.mean(axis=0)) @ (0.4 * rng.normal(size=(p, count)) * (rng.random((p, count)) < 0.5))
    draws = {
        "gaussian": lambda: 5 + eta + rng.normal(size=eta.shape),
        "binomial": lambda: rng.random(eta.shape) < 1 / (1 + np.exp(-eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta))),
        "gamma": lambda: rng.gamma(3, np.exp(eta)),
        "cox": lambda: np.stack([rng.exponential(np.exp(-eta)), rng.random(eta.shape) < 0.8], axis=2),
    }
    return x, draws[family]()


def assert_row_is(many, name, fit, limits=None):
    limits = many.conf_int() if limits is None else limits
    for field in ("params", "bse", "importance"):
        expected = getattr(fit, field)
        assert_allclose(getattr(many, field).loc[name][expected.index], expected, rtol=1e-6, atol=1e-9)
    assert (many.best[name], many.nobs[name]) == (fit.best, fit.nobs)
    assert_allclose(limits.loc[name].loc[fit.params.index], fit.conf_int(), rtol=1e-6, atol=1e-8)
    assert_allclose(many.pvalues.loc[name][fit.params.index], fit.pvalues, rtol=1e-5)


WEIGHTS = np.random.default_rng(1).integers(0, 4, 60)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False, "criterion": "bic"},
        {"criterion": "aicc", "keep": [2], "prior": 0.2},
        {"keep": [0, 1, 2, 3]},
        {"candidates": "nested"},
        {"candidates": [[0], [1, 2]]},
        {"candidates": Subsets(min_size=1, max_size=2, requires={1: 0})},
        {"candidates": Subsets(exclusive=[(0, 3)])},
        {"freq_weights": WEIGHTS, "var_weights": WEIGHTS[::-1] + 0.5, "offset": np.arange(60) / 30},
        {"prior": "beta-binomial"},
        {"criterion": "mallows"},
        {"search": "sample", "tolerance": 0.05},
        {"family": "binomial"},
        {"family": "poisson", "c_hat": "pearson"},
        {"family": "negative_binomial"},
        {"family": "gamma"},
        {"family": "cox"},
    ],
)
def test_each_response_has_its_own_average(options):
    x, y = simulate(options.get("family", "gaussian"))
    many = akaike.average_many(x, y, **options)
    limits = many.conf_int()
    assert len(many) == 21 and many.errors.empty
    for item in (0, 7, 20):
        assert_row_is(many, item, akaike.average_arrays(x, y[:, item], **options), limits)
    assert_row_is(many, 3, many[3], limits)


def test_layouts_threads_and_executors_agree():
    x, y = simulate(count=700)
    y[3, 5] = np.nan
    plain = akaike.average_many(x, y, threads=1)
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(2) as processes:
        others = [akaike.average_many(x, y, executor=executor) for executor in (threads, processes)]
    others += [akaike.average_many(x, each, threads=2) for each in (np.asfortranarray(y), pd.DataFrame(y))]
    y[:] = 0
    for other in (*others, pickle.loads(pickle.dumps(plain))):
        assert_array_equal(other.params, plain.params)
        assert_array_equal(other.conf_int(), plain.conf_int())


def test_awkward_responses_fail_or_succeed_alone():
    x, y = simulate(count=8)
    y[:4, 0], y[:, 1], y[:, 2], y[5, 3], y[:, 4] = np.nan, 3.0, np.nan, np.inf, x[:, 0]
    y[:, 5], y[:, 6] = y[:, 5] * 1e150, y[:, 6] + 1e9
    with pytest.warns(AkaikeWarning, match="4 of 8 items failed") as caught:
        many = akaike.average_many(x, pd.DataFrame(y, columns=list("abcdefgh")))
    assert len(caught) == 1 and list(many.errors.index) == list("bcde")
    assert "perfect fit" in many.errors["e"] and "row 5" in many.errors["d"]
    for table in (
        many.params,
        many.bse,
        many.importance,
        many.pvalues,
        many.conf_int(),
        many.best,
        many.nobs,
    ):
        assert table.loc[list("bcde")].isna().all(axis=None)
    for item in (0, 5, 6, 7):
        assert_row_is(many, "abcdefgh"[item], quietly(akaike.average_arrays, x, y[:, item]))
    with pytest.raises(AkaikeError, match="perfect fit"):
        many["e"]
    with pytest.raises(KeyError):
        many["z"]


def test_separation_and_overdispersion_are_reported():
    x, y = simulate("binomial", count=3)
    y[:, 1] = x[:, 0] > 0
    with pytest.warns(AkaikeWarning, match="1 of 3 items have warnings. For 1: separation"):
        assert akaike.average_many(x, y, family="binomial").params.loc[1, "x0"] == np.inf
    with pytest.warns(AkaikeWarning, match="most dispersed item: overdispersion"):
        akaike.average_many(x, simulate("poisson")[1] * 5, family="poisson")


@pytest.fixture
def sites():
    rng, n = np.random.default_rng(2), 480
    data = pd.DataFrame(
        {"a": rng.normal(size=n), "f": rng.choice(list("pqr"), n), "g": rng.integers(0, 9, n)}
    )
    data = data.assign(
        site=rng.choice(list("WXYZ"), n), year=rng.integers(2000, 2002, n), dead=rng.random(n) < 0.7
    )
    y = data.a * 0.3 + (data.f == "q") + 0.7 * rng.normal(size=9)[data.g] + rng.normal(size=n)
    return data.assign(y=y, count=rng.poisson(np.exp(y / 4)), time=np.exp(-y))


def test_a_formula_for_many_responses(sites):
    sites.loc[3, "a"] = np.nan
    responses = sites[["y", "time"]].mask(np.eye(len(sites), 2, -9, bool))
    for formula in ("~ a * f", "~ a + (1 | g)"):
        many = quietly(akaike.average_many, formula, responses, data=sites)
        for name in many:
            fit = quietly(akaike.average, name + formula, sites.assign(**responses))
            assert_row_is(many, name, fit)
            assert_allclose(many[name].predict(sites[:3]), fit.predict(sites[:3]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a * f", {}),
        ("count ~ a + f + offset(a / 9)", {"family": "poisson", "criterion": "bic"}),
        ("Surv(time, dead) ~ a + strata(f)", {"family": "cox"}),
        ("y ~ a + f + (1 | g)", {}),
    ],
)
@pytest.mark.parametrize("by", ["site", ["site", "year"]])
def test_each_group_has_its_own_average(sites, formula, options, by):
    sites = sites[(sites.site != "X") | (sites.g != 2)]
    many = akaike.average_by(formula, sites, by=by, **options)
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(
            akaike.average_by(formula, sites, by=by, executor=executor, **options).bse, many.bse
        )
    limits = many.conf_int()
    assert list(many.params.index) == list(sites.groupby(by).groups)
    for name, rows in sites.groupby(by):
        fit = akaike.average(formula, rows, **options)
        assert_row_is(many, name, fit, limits)
        assert_allclose(
            many[name].predict(random="|" in formula), fit.predict(random="|" in formula), rtol=1e-6
        )


@pytest.mark.parametrize("formula", ["y ~ a + f", "y ~ a * f"])
def test_groups_that_lack_a_level(sites, formula):
    sites = sites[~((sites.site + sites.f).isin(["Wp", "Xq"]))]
    many = akaike.average_by(formula, sites, by="site")
    own = {name: akaike.average(formula, rows) for name, rows in sites.groupby("site")}
    assert_row_is(many, "X", own["X"])
    assert many.params.loc["X"].filter(like="T.q").isna().all()

    lost = many.params.columns if "*" in formula else many.params.columns.drop("a")
    for table in (many.params.loc["W"], many.bse.loc["W"], many.conf_int().loc["W"]["lower"]):
        assert list(table.index[table.isna()]) == list(lost)
    assert many["W"].params.drop("a").isna().all()
    assert_allclose(many.importance.loc["W"], own["W"].importance)
    new = pd.DataFrame({"a": 0.5, "f": list("pqr")})
    assert_allclose(many["W"].predict(new), [np.nan, *own["W"].predict(new[1:])])
    assert_allclose(many["X"].predict(new), np.insert(own["X"].predict(new[::2]), 1, np.nan))


def test_missing_groups_and_empty_ones(sites):
    sites.loc[0, "site"], sites.loc[sites.site == "Y", "a"] = None, np.nan
    many = quietly(akaike.average_by, "y ~ .", sites[["y", "a", "site"]], by="site")
    assert list(many.errors.index) == ["Y"] and list(many.params) == ["Intercept", "a"]
    assert many.nobs.sum() == len(sites.dropna())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: akaike.average_many("y ~ a", d[["y"]], data=d), "must start with ~"),
        (lambda d: akaike.average_many("~ a", d[["y"]]), "formula with data"),
        (lambda d: akaike.average_many(d[["a"]], d.y.to_numpy()), "column for each response"),
        (lambda d: akaike.average_many(d[["a"]], d[["y"]][::-1]), "index of Y"),
        (lambda d: akaike.average_many(d[["a"]], d[["y", "f"]]), "must be numeric"),
        (lambda d: akaike.average_many(d[["a"]], d[["y", "y"]]), "one name"),
        (lambda d: akaike.average_many(d[["a"]], d[["y"]], family="poisson"), "every item failed"),
        (lambda d: akaike.average_many(d[["a"]], d[["y"]], c_hat=2), "c_hat is for"),
        (lambda d: akaike.average_by("y ~ a", d, by="sight"), "did you mean"),
        (lambda d: akaike.average_by("y ~ a", d, by=[]), "by must be"),
        (lambda d: akaike.average_by("y ~ a.shift(1)", d, by="site"), "mix the rows"),
    ],
)
def test_bad_input(sites, call, message):
    with pytest.raises(AkaikeError, match=message):
        call(sites)


def test_an_unknown_option_is_named(sites):
    with pytest.raises(TypeError, match=r"average_by\(\) got .* 'famly': did you mean 'family'"):
        akaike.average_by("y ~ a", sites, by="site", famly="poisson")


@pytest.mark.parametrize("order", "CF")
def test_nearly_perfect_fits_keep_their_digits(order):
    x, y = simulate(n=300, count=40)
    y[:, ::3] = 1e-6 * y[:, ::3] + x[:, :1]
    many = akaike.average_many(x, np.array(y, order=order))
    for item in (0, 1, 39):
        assert_allclose(many.bse.loc[item], akaike.average_arrays(x, y[:, item]).bse, rtol=1e-7)


@pytest.mark.parametrize("bad", [0, -1])
def test_a_bad_group_fails_alone(sites, bad):
    sites.loc[sites.site == "X", "count"] = bad
    many = quietly(akaike.average_by, "count ~ 0 + a", sites, by="site", family="poisson")
    assert list(many.errors.index) == ["X"]
    assert_row_is(
        many, "Y", quietly(akaike.average, "count ~ 0 + a", sites[sites.site == "Y"], family="poisson")
    )


@pytest.mark.parametrize("keep", [[], ["a"]])
def test_the_most_dispersed_group_has_its_own_warning(sites, keep):
    sites.loc[sites.site == "Y", "count"] *= 7
    with pytest.warns(AkaikeWarning) as own:
        akaike.average("count ~ a", sites[sites.site == "Y"], family="poisson", keep=keep)
    with ThreadPoolExecutor(2) as threads:
        for executor in (None, threads):
            with pytest.warns(AkaikeWarning) as caught:
                akaike.average_by(
                    "count ~ a", sites, by="site", family="poisson", keep=keep, executor=executor
                )
            assert str(caught[0].message) == f"For 'Y', the most dispersed item: {own[0].message}"


@pytest.mark.parametrize(
    ("column", "value", "options", "words"),
    [
        ("y", np.inf, {}, "finite"),
        ("p", 0.0, {}, "finite"),
        ("w", -1.0, {"var_weights": "w"}, "negative"),
        ("a", np.nan, {"missing": "raise"}, "missing value"),
    ],
)
def test_a_bad_row_fails_only_its_own_group(column, value, options, words):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 2, (120, 4)), columns=list("yapw")).assign(g=np.arange(120) % 4)
    data.loc[[50, 51], column] = value
    with pytest.warns(AkaikeWarning, match="2 of 4 items failed"):
        many = akaike.average_by("y ~ a + log(p)", data, by="g", **options)
    assert [*many.errors.index] == [2, 3] and words in many.errors[2] and "row 51" in many.errors[3]
    own = akaike.average("y ~ a + log(p)", data[data.g == 1], **options)
    np.testing.assert_allclose(many.params.loc[1], own.params)
    with pytest.raises(AkaikeError, match="row 50"):
        many[2]
    with pytest.raises(AkaikeError, match=words):
        akaike.average_by("y ~ a + log(p)", data.assign(g=0), by="g", **options)


def test_all_the_responses_settle_the_coding_of_a_status():
    rng = np.random.default_rng(0)
    time, status = rng.random(120), 1 + (rng.random(120) < 0.7)
    responses = np.stack([np.c_[time, status], np.c_[time, np.ones(120)]], 1)
    with pytest.warns(AkaikeWarning, match="no events"):
        many = akaike.average_many(rng.normal(size=(120, 1)), responses, family="cox")
    assert many.nobs[0] == (status == 2).sum() and [*many.errors.index] == [1]


def test_a_dot_leaves_out_the_responses():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abuv"))
    for responses in (data[["u", "v"]], dict(data[["u", "v"]]), pl.from_pandas(data[["u", "v"]])):
        assert [*akaike.average_many("~ .", responses, data=data).params] == ["Intercept", "a", "b"]


def test_items_are_found_by_date_or_by_their_printed_name():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=list("ya"))
    data = data.assign(day=pd.date_range("2020-01-01", periods=2).repeat(20), g=np.arange(40) % 2)
    many = akaike.average_by("y ~ a", data, by="day")
    np.testing.assert_allclose(many[pd.Timestamp("2020-01-02")].params, many.params.iloc[1])
    many = akaike.average_by("y ~ a", data, by=["day", "g"])
    np.testing.assert_allclose(many[pd.Timestamp("2020-01-02"), 0].params, many.params.iloc[2])
    many = akaike.average_by("y ~ a", data, by="g")
    np.testing.assert_allclose(many["1"].params, many.params.iloc[1])


def test_a_level_with_one_row_blanks_only_what_it_confounds():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=80), "y": rng.normal(size=80), "part": np.arange(80) // 40})
    data["f"] = [*"ab" * 19, "a", "c", *"abc" * 13, "a"]
    many = akaike.average_by("y ~ x * f", data, by="part", keep="x:f")
    rest = akaike.average("y ~ x * f", data[:39], keep="x:f").params
    assert_allclose(many.params.loc[0, rest.index], rest)
    assert many.params.loc[0].drop(rest.index).isna().all()


def test_a_cox_group_without_the_reference_level_keeps_its_other_coefficients():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "time": rng.random(90), "part": np.arange(90) // 45})
    data = data.assign(f=[*"bc" * 22, "b", *"abc" * 15], status=1)
    formula = "Surv(time, status) ~ f + x"
    params = akaike.average_by(formula, data, by="part", family="cox").params.loc[0]
    assert params["x"] == pytest.approx(akaike.average(formula, data[:45], family="cox").params["x"])
    assert params.drop("x").isna().all()
