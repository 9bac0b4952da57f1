"""Features that are each tested elsewhere, used together."""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import akaike
from akaike import AkaikeError, AkaikeWarning


@pytest.fixture
def data():
    rng, n = np.random.default_rng(1), 120
    a, b = rng.normal(size=(2, n))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "f": rng.choice(["p", "q", "r"], n),
            "w": rng.integers(1, 4, n),
            "y": 1 + 0.5 * a + rng.normal(size=n),
            "count": rng.poisson(3 * np.exp(0.4 * a)),
            "success": rng.binomial(1, special.expit(a)),
            "size": rng.gamma(4, np.exp(0.3 * a) / 4),
            "time": rng.exponential(np.exp(-0.5 * a)),
            "status": rng.binomial(1, 0.7, n),
        }
    )


def cox(formula, data, **options):
    return akaike.average(formula, data, family="cox", **options)


def notes(fit, **options):
    return " ".join(fit.summary(**options).notes)


@pytest.mark.parametrize("candidates", [akaike.Subsets(max_size=2), [[], ["a"], ["a", "b"]]])
def test_summary_names_terms_in_no_candidate(data, candidates):
    fit = akaike.average("y ~ a * b", data, candidates=candidates)
    assert fit.params["a:b"] == 0
    assert "In no candidate, and so taken as 0, not estimated: a:b." in notes(fit)
    assert "every term" not in notes(fit) and "interaction" not in notes(fit)
    assert_allclose(fit.conf_int().loc["a"], smf.ols("y ~ a + b", data).fit().conf_int().loc["a"])
    whole = notes(akaike.average("y ~ a * b", data))
    assert "every term" in whole and "interaction: a, b" in whole and "In no candidate" not in whole


def test_absent_parameter_is_said_to_be_at_its_null(data):
    fit = akaike.average_likelihood(
        lambda theta: stats.norm.logpdf(data.y, *theta).sum(),
        {"mean": 0, "sd": 1},
        n=len(data),
        null={"sd": 1},
        candidates=[[], ["mean"]],
    )
    assert "taken as their null values, not estimated: sd." in notes(fit)


def test_summary_shows_the_centre_that_it_speaks_of(data):
    fit = akaike.average("y ~ a + b", data)
    shown = fit.summary(method="hjort-claeskens").tables[1].columns["center"]
    assert_allclose(np.array(shown, float), smf.ols("y ~ a + b", data).fit().params, atol=1e-4)
    assert "center" not in fit.summary().tables[1].columns


@pytest.mark.parametrize(
    ("response", "family", "link", "far"),
    [
        ("success", "binomial", "log", 8),
        ("count", "poisson", "identity", -8),
        ("size", "gamma", "inverse", 4.5),
        ("size", "gamma", "inverse", 40),
    ],
)
def test_predictions_out_of_range(data, response, family, link, far):
    fit = akaike.average(f"{response} ~ a", data, family=family, link=link, keep=["a"])
    new = {"a": [0, far, np.nan]}
    for predict in (fit.predict, fit.bootstrap(20, rng=1).get_prediction, fit.get_prediction):
        with pytest.warns(AkaikeWarning, match="1 of 3 predictions are outside .* at row 1"):
            result = predict(new)
    inverse = {"log": np.exp, "identity": np.array, "inverse": np.reciprocal}[link]
    linear = fit.get_prediction(new, which="linear").summary_frame().to_numpy()[:2]
    expected = np.sort(inverse(linear[:, 2:]))
    if link == "inverse" and linear[1, 2] < 0 < linear[1, 3]:
        expected[1] = -np.inf, np.inf
    assert_allclose(result.params[:2], inverse(linear[:, 0]))
    assert_allclose(result.conf_int()[:2], expected)


@pytest.mark.parametrize(("family", "link", "edge"), [("binomial", "log", 1), ("poisson", "identity", 0)])
def test_predictions_on_the_edge_are_in_range(data, family, link, edge):
    for level in "pqr":
        edged = data.assign(success=data.success.mask(data.f == level, edge))
        fit = akaike.average("success ~ f", edged, family=family, link=link, keep=["f"])
        limits = fit.get_prediction({"f": [level]}).conf_int().to_numpy()
        assert limits[0, edge] == pytest.approx(edge, abs=1e-9)


def test_saturated_table_with_c_hat_takes_the_normal_law():
    table = pd.DataFrame({"k": [10, 20, 30, 5], "a": list("xxyy"), "b": list("uvuv")})
    result = smf.glm("k ~ a * b", table, family=sm.families.Poisson()).fit()
    margin = stats.norm.ppf(0.975) * np.sqrt(2 * (1 / table.k).sum())
    expected = np.log(10 * 5 / (20 * 30)) + np.array([-margin, margin])
    fits = [
        akaike.average("k ~ a * b", table, family="poisson", c_hat=2),
        akaike.compare([result], c_hat=2).average(),
        akaike.average_likelihood(result.model.loglike, dict(result.params), n=4, c_hat=2),
    ]
    for fit in fits:
        assert_allclose(fit.conf_int().iloc[-1], expected, rtol=1e-4)


@pytest.mark.parametrize("keep", [[], ["a", "f"]])
def test_focus_under_separation(data, keep):
    data["count"] *= data.f != "p"
    with pytest.warns(AkaikeWarning):
        fit = akaike.average("count ~ a + f", data, family="poisson", keep=keep)
    with pytest.raises(AkaikeError, match=r"f\[T.q\], f\[T.r\], which separation .* contrast"):
        fit.focus(lambda b: np.exp(b["f[T.r]"] - b["f[T.q]"]))
    assert np.isfinite(fit.focus({"f[T.r]": 1, "f[T.q]": -1}).params).all()


@pytest.mark.parametrize("keep", [[], ["a", "b"]])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_focus_on_scalars_points_to_numpy(data, keep):
    fit = akaike.average("y ~ a + b", data, keep=keep)
    for function in (lambda b: math.exp(b["a"]), lambda b: 1.0 if b["a"] > 0 else 0.0):
        with pytest.raises(AkaikeError, match="use NumPy"):
            fit.focus(function)


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (lambda d, **k: smf.glm("count ~ a", d, family=sm.families.Poisson(), **k), "weights"),
        (lambda d, **k: smf.poisson("count ~ a", d, **k), "freq_weights"),
        (lambda d, **k: smf.phreg("time ~ a", d, status=d.status, **k), "weights"),
        (lambda d, **k: smf.phreg("time ~ a", d, status=d.status, **k), "exposure"),
        (lambda d, **k: smf.logit("success ~ a", d, **k), "sample_weight"),
        (lambda d, **k: smf.wls("y ~ a", d, **k), "var_weights"),
    ],
)
def test_compare_refuses_ignored_weights(data, model, ignored):
    with warnings.catch_warnings(action="ignore"):
        plain, weighted = model(data).fit(), model(data, **{ignored: data.w}).fit()
    assert_allclose(weighted.params, plain.params)
    with pytest.raises(AkaikeError, match=f"{ignored}=, but its fit ignores it"):
        akaike.compare([weighted])
    assert akaike.compare({"plain": plain}).best == "plain"


@pytest.fixture
def pairs():
    """With a log hazard ratio of 0.7."""
    rng, rows = np.random.default_rng(0), np.arange(1200)
    time = rng.exponential(np.exp(-0.7 * (rows % 2)))
    return pd.DataFrame({"x": rows % 2, "pair": rows // 2, "site": rows // 6, "time": time, "status": 1})


@pytest.mark.parametrize("groups", [None, "pair", "site"])
def test_bootstrap_of_matched_pairs(pairs, groups):
    """The estimate is the log odds that the treated row fails first, which is quick to resample."""
    fit = cox("Surv(time, status) ~ x + strata(pair)", pairs, keep=["x"])
    first = np.diff(pairs.time)[::2] < 0
    assert fit.params["x"] == pytest.approx(special.logit(first.mean()))
    shares = first.reshape(-1, 3 if groups == "site" else 1).mean(axis=1)
    expected = special.logit(np.random.default_rng(2).choice(shares, (4000, len(shares))).mean(axis=1))
    boot = fit.bootstrap(400, groups=groups, rng=1)
    found = boot.replicates["x"]
    assert_allclose(special.expit(found) * 600, np.rint(special.expit(found) * 600), atol=1e-4)
    assert stats.ks_2samp(found.round(5), expected.round(5)).pvalue > 0.01
    again = fit.bootstrap(3, groups=groups, rng=1).focus(lambda b: b["x"])
    assert_allclose(again.replicates.to_numpy().ravel(), found[:3])


def test_bootstrap_with_split_strata(pairs, data):
    fit = cox("Surv(time, status) ~ x + strata(pair)", pairs, keep=["x"])
    with pytest.warns(AkaikeWarning, match="split the strata"):
        fit.bootstrap(5, groups=np.arange(len(pairs)), rng=1)
    study = fit.coverage(30, methods=["bootstrap"], n_draws=40, params={"x": 1.5}, rng=1)
    assert study["coverage"].item() >= 0.75
    # A few large strata are not drawn whole.
    fit = cox("Surv(time, status) ~ a + strata(f)", data)
    by_row = fit.bootstrap(10, groups=np.arange(len(data)), rng=1)
    assert_allclose(fit.bootstrap(10, rng=1).replicates, by_row.replicates)


@pytest.mark.parametrize("groups", ["b > b.median()", "b.shift(1).fillna(0) > 0", "np.floor(b.rank() / 25)"])
def test_groups_that_depend_on_other_rows(data, groups):
    fit = cox(f"Surv(time, status) ~ a + strata({groups})", data)
    with pytest.raises(AkaikeError, match="depends on other rows"):
        pickle.loads(pickle.dumps(fit)).survival(data.head(), [1])
    assert_allclose(fit.predict(data), fit.predict())
    mixed = akaike.average(f"y ~ a + (1 | I({groups}))", data)
    with pytest.raises(AkaikeError, match="depends on other rows"):
        mixed.predict(data.head(), random=True)


def test_groups_that_remember_the_fitted_rows(data):
    fit = cox("Surv(time, status) ~ a + strata(center(b) > 0)", data)
    assert_allclose(fit.survival(data.head(), [1]), fit.survival(None, [1]).iloc[:, :5])


def test_groups_with_two_spellings(data):
    data.loc[:9, "f"] = "P"
    for formula, family, fact in [
        ("Surv(time, status) ~ a + strata({})", "cox", "Strata"),
        ("y ~ a + (1 | {})", "gaussian", "Groups"),
    ]:
        with pytest.raises(AkaikeError, match=r"both 'P' and 'p'.* C\(f\)"):
            akaike.average(formula.format("f"), data, family=family)
        assert akaike.average(formula.format("C(f)"), data, family=family).summary().facts[fact][0] == "4"


@pytest.mark.filterwarnings("ignore:dropped")
def test_status_coding_is_read_from_all_rows(data):
    data = data.assign(code=data.status + 1, kept=1 - data.status, partial=data.b.where(data.status == 0))
    for call in (
        lambda: cox("Surv(time, code) ~ a + partial", data),
        lambda: cox("Surv(time, status + 1) ~ a", data, freq_weights="kept"),
        lambda: akaike.average_arrays(data[["a", "partial"]], data[["time", "code"]], family="cox"),
    ):
        with pytest.raises(AkaikeError, match="no events"):
            call()
    assert cox("Surv(time, status) ~ a", data, freq_weights="status").nobs == data.status.sum()


def test_advice_on_a_cox_response(data, assert_same_fit):
    formula = "Surv(time, status) ~ a"
    expected = cox(formula, data)
    for code, stray in [(data.status + 1, 0), (data.status, 2)]:
        with pytest.raises(AkaikeError, match=f"for an event, but is {stray} at row 50"):
            cox(formula, data.assign(status=code.mask(data.index == 50, stray)))
    text = data.assign(status=data.status.astype(str))
    with pytest.raises(AkaikeError, match=r"Surv\(time, status == '1'\)"):
        cox(formula, text)
    assert_same_fit(cox("Surv(time, status == '1') ~ a", text), expected)
    for y in [(data.time, data.status), [data.time.tolist(), data.status.to_numpy()]]:
        assert_same_fit(akaike.average_arrays(data[["a"]], y, family="cox"), expected)


def test_advice_on_cox_weights(data):
    for option, values, message in [
        ("freq_weights", data.w / 2, "a Cox model can take none such"),
        ("var_weights", data.w / 2, "no var_weights: .* whole numbers"),
        ("trials", data.w - 1, "a Cox model takes no trials"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            cox("Surv(time, status) ~ a", data, **{option: values})


def test_level_with_no_events_points_to_survival(data):
    data["status"] *= data.f != "r"
    with pytest.warns(AkaikeWarning, match=r"mean covariates.*survival\(\)"):
        fit = cox("Surv(time, status) ~ a + f", data, keep=["a", "f"])
    rest = data[data.f != "r"]
    expected = cox("Surv(time, status) ~ a + f", rest, keep=["a", "f"])
    assert_allclose(fit.survival(rest, [0.5]), expected.survival(rest, [0.5]), atol=1e-6)
    assert fit.focus({"f[T.q]": 1}).params.item() == pytest.approx(expected.params["f[T.q]"], abs=1e-6)
