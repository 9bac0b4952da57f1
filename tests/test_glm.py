"""The GLM walk against statsmodels, model by model, and on data with no finite fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import akaike
from akaike import AkaikeError, AkaikeWarning
from reference import assert_matches, fit_all, glm, simulate, subsets

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.DomainWarning", "ignore:overdispersion"
)

CASES = [
    *[("binomial", link) for link in ("logit", "probit", "cloglog")],
    ("poisson", "log"),
    ("negative_binomial", "log"),
    *[(family, link) for family in ("gamma", "inverse_gaussian") for link in ("log", "inverse", "identity")],
]


@pytest.mark.parametrize(("family", "link"), CASES)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_model(family, link, weighted):
    x, y = simulate(family, 131, 3, effect=0.15 if link in ("inverse", "identity") else 0.5)
    rng = np.random.default_rng(1)
    options = {"weights": rng.uniform(0.5, 3, 131), "offset": rng.uniform(0, 0.2, 131)} if weighted else {}
    fit = akaike.average_arrays(
        x, y, family=family, link=link, var_weights=options.get("weights"), offset=options.get("offset")
    )
    assert_matches(fit, fit_all(x, y, fitter=glm(family, link, **options)), 1e-6)


@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", "log"), ("gaussian", "inverse"), ("poisson", "identity"), ("binomial", "log")],
)
def test_unusual_links(family, link):
    x, y = simulate("gamma", 300, 3, effect=0.1)
    y = {"gaussian": y, "poisson": np.round(8 * y), "binomial": 1.0 * (np.arange(300) % 5 == 0)}[family]
    assert_matches(
        akaike.average_arrays(x, y, family=family, link=link), fit_all(x, y, fitter=glm(family, link)), 1e-6
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_warm_starts_down_a_deep_tree(family):
    x, y = simulate(family, 300, 7, effect=0.8)
    link = "logit" if family == "binomial" else "log"
    assert_matches(akaike.average_arrays(x, y, family=family), fit_all(x, y, fitter=glm(family, link)), 1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian"])
def test_frequency_weights_repeat_rows(family):
    x, y = simulate(family, 70, 3)
    counts = np.random.default_rng(2).integers(0, 4, 70)
    weighted = akaike.average_arrays(x, y, family=family, freq_weights=counts, criterion="aicc")
    repeated = akaike.average_arrays(
        x.repeat(counts, axis=0), y.repeat(counts), family=family, criterion="aicc"
    )
    np.testing.assert_allclose(weighted.summary_frame(), repeated.summary_frame(), rtol=1e-6)
    np.testing.assert_allclose(weighted.table()["score"], repeated.table()["score"], rtol=1e-11)


def test_trials_keep_the_binomial_constant():
    x, _ = simulate("binomial", 40, 2)
    rng = np.random.default_rng(3)
    trials = rng.integers(1, 30, 40)
    y = rng.binomial(trials, special.expit(x[:, 0]))
    fit = akaike.average_arrays(x, y, family="binomial", trials=trials, keep=[0, 1])
    assert fit.nobs == 40
    assert fit.table()["loglik"].iloc[0] == pytest.approx(
        stats.binom.logpmf(y, trials, fit.predict()).sum(), rel=1e-12
    )


def test_c_hat_acts_on_scores_k_and_errors():
    x, y = simulate("negative_binomial", 90, 3)
    models = fit_all(x, y, fitter=glm("poisson", "log"))
    mean = np.exp(np.column_stack([np.ones(90), x]) @ models.params[-1])
    c_hat, k = np.sum((y - mean) ** 2 / mean) / 86, models.k + 1
    models.score = -2 * models.loglik / c_hat + 2 * k * 90 / (90 - k - 1)
    models.log_weight, models.cov = -models.score / 2, models.cov * c_hat
    fit = akaike.average_arrays(x, y, family="poisson", c_hat="Pearson", criterion="aicc")
    assert fit.c_hat == pytest.approx(c_hat, rel=1e-7)
    assert_matches(fit, models, 1e-6)
    np.testing.assert_array_equal(fit.table()["k"], k[np.argsort(models.score)])
    with pytest.raises(AkaikeError, match="c_hat"):
        akaike.average_arrays(x, y, c_hat=2)


def test_counts_without_overdispersion_give_the_poisson_fit():
    x, _ = simulate("poisson", 100, 3)
    y = np.random.default_rng(4).binomial(10, special.expit(0.3 * x[:, 0]))
    poisson, negative = (
        akaike.average_arrays(x, y, family=family) for family in ("poisson", "negative_binomial")
    )
    np.testing.assert_allclose(negative.summary_frame(), poisson.summary_frame(), rtol=1e-6)
    np.testing.assert_allclose(negative.table()["score"], poisson.table()["score"] + 2, rtol=1e-12)


def test_negative_binomial_submodels_on_both_sides_of_the_poisson_limit():
    x, _ = simulate("poisson", 150, 4)
    y = np.random.default_rng(4).binomial(12, special.expit(1.5 * x[:, 0] - 1))
    table = akaike.average_arrays(x, y, family="negative_binomial").table(top=16)
    gains = []
    for name, loglik in table["loglik"].items():
        columns = [j for j in range(4) if f"x{j}" in name]
        alone, poisson = (
            akaike.average_arrays(x, y, family=family, candidates=[[f"x{j}" for j in columns]]).table()
            for family in ("negative_binomial", "poisson")
        )
        assert loglik == pytest.approx(alone["loglik"].iloc[0], abs=1e-8)
        gains.append(loglik - poisson["loglik"].iloc[0])
    assert abs(min(gains)) < 1e-8 and max(gains) > 1


def test_the_estimated_time_knows_whether_maxima_are_on_the_edge():
    x, chance = np.random.default_rng(0).normal(size=(400, 3)), np.random.default_rng(1).random(400)
    on_edge = akaike.average_arrays(x, chance < special.expit(2 * x[:, 0]), family="binomial", link="log")
    inside = akaike.average_arrays(x, chance < 0.1, family="binomial", link="log")
    assert on_edge._source.problem.search.cost > 3 * inside._source.problem.search.cost


@pytest.mark.parametrize("mean", [50, 1e5])
def test_large_negative_binomial_counts(mean):
    x, _ = simulate("poisson", 80, 2)
    rng = np.random.default_rng(5)
    y = rng.poisson(mean * np.exp(0.3 * x[:, 0]) * rng.gamma(3, 1 / 3, 80)).astype(float)
    fit = akaike.average_arrays(x, y, family="negative_binomial")
    assert_matches(fit, fit_all(x, y, fitter=glm("negative_binomial", "log")), 1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_collinear_and_badly_scaled_columns(family):
    x, y = simulate(family, 200, 3)
    x = np.round(x * 1024) / 1024
    plain = akaike.average_arrays(x, y, family=family, keep=[0, 1])
    twisted = np.column_stack([x[:, 0], x[:, 0] + 2.0**-25 * x[:, 1], 1e9 + x[:, 2]]) * [2.0**-30, 2.0**30, 1]
    fit = akaike.average_arrays(twisted, y, family=family, keep=[0, 1])
    np.testing.assert_allclose(fit.summary_frame().loc["x2"], plain.summary_frame().loc["x2"], rtol=1e-6)
    np.testing.assert_allclose(fit.get_prediction().bse, plain.get_prediction().bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog"), ("poisson", "log")],
)
@pytest.mark.parametrize("extreme", [1e3, 1e6, 1e10])
@pytest.mark.parametrize("agrees", [True, False])
def test_one_extreme_row(family, link, extreme, agrees):
    x, y = simulate(family, 150, 2, effect=0.8)
    x[0, 0], y[0] = -extreme, 0 if agrees else 1
    fit = akaike.average_arrays(x, y, family=family, link=link, keep=[0])
    assert np.isfinite(fit.summary_frame()).all(axis=None) and np.isfinite(fit.table()["loglik"]).all()
    if agrees:
        without = akaike.average_arrays(x[1:], y[1:], family=family, link=link, keep=[0])
        np.testing.assert_allclose(fit.summary_frame(), without.summary_frame(), rtol=1e-6)


@pytest.mark.parametrize(("family", "link"), [*CASES[:5]])
@pytest.mark.parametrize("empty", ["a", "c"])
def test_a_level_with_only_zeros(family, link, empty):
    x, y = simulate(family, 120, 2)
    data = pd.DataFrame({"y": y, "u": x[:, 0] + 5, "v": x[:, 1], "f": list("abc") * 40})
    data.loc[data.f == empty, "y"] = 0
    with pytest.warns(AkaikeWarning, match=r"separation.*f\[T.c\]"):
        fit = akaike.average("y ~ u + v + f", data, family=family, link=link, keep="f")
    rest = akaike.average("y ~ u + v + f", data[data.f != empty], family=family, link=link, keep="f")
    np.testing.assert_allclose(fit.table()["loglik"], rest.table()["loglik"], rtol=1e-10)
    finite = ["u", "v"] if empty == "a" else ["Intercept", "u", "v", "f[T.b]"]
    np.testing.assert_allclose(
        fit.summary_frame(method="mata").loc[finite], rest.summary_frame(method="mata").loc[finite], rtol=1e-5
    )
    assert list(fit.params.drop(finite)) == ([-np.inf, np.inf, np.inf] if empty == "a" else [-np.inf])
    predictions = fit.get_prediction().summary_frame(method="mata")
    np.testing.assert_allclose(
        predictions[data.f != empty], rest.get_prediction().summary_frame(method="mata"), rtol=1e-5
    )
    np.testing.assert_allclose(predictions[data.f == empty][["estimate", "se", "lower"]], 0, atol=1e-100)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation(link):
    x, _ = simulate("binomial", 60, 3)
    y = x[:, 0] > 0.1
    with pytest.warns(AkaikeWarning, match="separation.*x0"):
        fit = akaike.average_arrays(x, y, family="binomial", link=link)
    table = fit.table()
    assert (fit.best, fit.params["x0"], fit.n_skipped) == ("x0", np.inf, 0)
    np.testing.assert_allclose(table["loglik"][["x0" in terms for terms in table["terms"]]], 0, atol=1e-8)
    np.testing.assert_allclose(fit.predict(), y, atol=1e-8)


def test_twins():
    x, y = simulate("binomial", 100, 5)
    x[:, 4] = 2 * x[:, 0]
    with pytest.warns(AkaikeWarning, match="x0, x4"):
        fit = akaike.average_arrays(x, y, family="binomial")
    rows = subsets(5)[~subsets(5)[:, [0, 4]].all(axis=1)]
    assert_matches(fit, fit_all(x, y, rows, glm("binomial", "logit")), 1e-6)


@pytest.mark.parametrize(
    ("family", "value"),
    [("binomial", 0), ("binomial", 1), ("poisson", 0), ("gamma", 2), ("inverse_gaussian", 2)],
)
def test_constant_response(family, value):
    with pytest.raises(AkaikeError, match="constant"):
        akaike.average_arrays(simulate("gaussian", 20, 2)[0], np.full(20, value), family=family)
