"""The bootstrap and the coverage simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets
from reference import simulate


def refits_of(boot, **options):
    drawn = map(boot._resampling._resampler.draw, boot.replicates.index)
    return [akaike.average_arrays(each["x"][:, 1:], **options | each["roles"]) for each in drawn]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "aicc", "prior": 0.2, "keep": ["x3"], "var_weights": np.linspace(1, 3, 70)},
        {"candidates": "nested", "criterion": "bic"},
        {"candidates": Subsets(max_size=2, exclusive=[("x0", "x4")], requires={"x1": "x2"})},
        {"criterion": 500},
        {"family": "poisson", "c_hat": "pearson"},
        {"criterion": "mallows"},
    ],
)
@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_each_replicate_is_a_whole_refit(options, kind):
    x, y = simulate(options.get("family", "gaussian"), 70, 6)
    boot = akaike.average_arrays(x, y, **options).bootstrap(37, kind=kind, rng=0)
    refits = refits_of(boot, **options)
    assert len(refits) == 37
    assert_allclose(boot.replicates, [fit.params for fit in refits], atol=1e-10)
    assert_allclose(boot.scaled.replicates, [fit.scaled.params for fit in refits], atol=1e-10)
    assert_allclose(boot.importance, np.mean([fit.importance for fit in refits], axis=0), atol=1e-10)
    assert (
        boot.selection_frequency.to_dict()
        == pd.Series([fit.best for fit in refits]).value_counts(normalize=True).to_dict()
    )
    for focus in ({"x0": 2, "Intercept": 1}, lambda b: np.exp(b["x1"])):
        assert_allclose(boot.focus(focus).replicates, [fit.focus(focus).params for fit in refits], atol=1e-10)
    new = np.eye(6)[:2]
    assert_allclose(boot.get_prediction(new).replicates, [fit.predict(new) for fit in refits], atol=1e-10)
    assert_allclose(boot.conf_int(0.2), np.quantile(boot.replicates, [0.1, 0.9], axis=0).T)


@pytest.mark.parametrize("kind", ["pairs", "wild"])
@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "aicc", "var_weights": np.geomspace(1e-3, 1e3, 900), "offset": np.arange(900) % 3},
        {"criterion": "bic", "freq_weights": 1 + np.arange(900) % 4},
        {"criterion": "mallows"},
        {"criterion": "jackknife"},
    ],
)
def test_large_clusters_give_the_refits_of_their_rows(options, origin, kind):
    x, y = simulate("gaussian", 900, 4)
    groups = np.random.default_rng(0).choice(7, 900, p=[0.45, 0.2, 0.15, 0.1, 0.09, 0.006, 0.004])
    x[:, 1] += origin
    x[:, 2] = 1e-80 * np.sin(groups)
    boot = akaike.average_arrays(x, y, **options).bootstrap(20, kind=kind, groups=groups, rng=0)
    refits = refits_of(boot, criterion=options.get("criterion", "aic"))
    assert len(refits) == 20
    for found, expected in [
        (boot, [fit.params for fit in refits]),
        (boot.scaled, [fit.scaled.params for fit in refits]),
        (
            boot.focus(lambda b: np.exp(b["x1"])),
            [fit.focus(lambda b: np.exp(b["x1"])).params for fit in refits],
        ),
    ]:
        assert_allclose(found.replicates / found.bse, expected / found.bse.to_numpy(), rtol=0, atol=1e-9)


def test_large_clusters_keep_the_accuracy_of_collinear_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1)) + 1e-6 * rng.normal(size=(2000, 3))
    fit = akaike.average_arrays(x, x[:, 0] + rng.normal(size=2000), keep=[0, 1, 2])
    boot = fit.bootstrap(10, groups=np.arange(2000) % 8, rng=0)
    for number, found in boot.replicates.iterrows():
        drawn = boot._resampling._resampler.draw(number)
        root = np.sqrt(drawn["roles"]["freq_weights"])
        expected = np.linalg.lstsq(drawn["x"] * root[:, None], drawn["roles"]["y"] * root)[0]
        assert_allclose((found - expected) / boot.bse, 0, atol=1e-7)


def test_a_level_is_lost_with_its_large_cluster():
    x, y = simulate("gaussian", 1000, 2)
    groups = np.arange(1000) % 5
    x[:, 1] = np.where(groups == 3, 0.7, 0.1)
    with pytest.warns(AkaikeWarning, match="lost a level"):
        boot = akaike.average_arrays(x, y).bootstrap(100, groups=groups, rng=0)
    levels = [len(np.unique(boot._resampling._resampler.draw(i)["x"][:, 2])) for i in range(100)]
    assert list(boot.replicates.index) == [i for i in range(100) if levels[i] == 2]


@pytest.mark.parametrize(("p", "count"), [(3, 300), (14, 3)])
def test_a_focus_is_called_on_batches_of_bounded_size(p, count):
    x, y = simulate("gaussian", 40, p)
    fit, sizes = akaike.average_arrays(x, y), []

    def focus(b):
        sizes.append(len(b["x0"]))
        return np.exp(b["x0"]) * b["Intercept"]

    boots = [fit.bootstrap(count, rng=0, threads=threads) for threads in (1, 3)]
    found = boots[0].focus(focus).replicates
    assert len(sizes) < 30 and max(sizes) <= 2**14
    assert found.equals(boots[1].focus(focus).replicates)
    assert_allclose(found[:3], [fit.focus(focus).params for fit in refits_of(boots[0])[:3]], rtol=1e-10)


def test_a_focus_sees_exact_zeros_for_omitted_terms():
    boot = akaike.average_arrays(*simulate("gaussian", 60, 9)).bootstrap(10, rng=0)
    shares = boot.focus(lambda b: 1.0 * (b["x4"] != 0)).replicates
    assert_allclose(shares["focus"], [fit.importance["x4"] for fit in refits_of(boot)], atol=1e-10)


def test_a_focus_that_fails_in_a_replicate_names_the_model():
    x, y = simulate("gaussian", 40, 2)
    fit = akaike.average_arrays(x, y, keep=[0, 1])
    least = fit.params["x0"] - 0.1 * fit.bse["x0"]
    with pytest.raises(AkaikeError, match=r"not finite.*x0"):
        fit.bootstrap(50, rng=0).focus(lambda b: np.log(b["x0"] - least))


def test_bootstrap_means_are_accurate_far_from_the_origin():
    x, y = simulate("binomial", 200, 3)
    x = np.round(x * 64) / 64
    near, far = (
        akaike.average_arrays(x + origin, y, family="binomial")
        .bootstrap(20, rng=0)
        .get_prediction(x + origin)
        for origin in (0, 2.0**30)
    )
    assert_allclose(far.replicates, near.replicates, atol=1e-11)


@pytest.mark.parametrize(
    "scheme", ["pairs", "parametric", "residual", "wild", "clusters", "wild clusters", "frequencies"]
)
def test_spread_matches_a_numpy_loop(scheme):
    n, count, rng = 40, 2500, np.random.default_rng(1)
    x, y = simulate("gaussian", n, 3)
    groups = np.arange(n) // 4
    y = y * (1 + np.abs(x[:, 0])) + 2 * rng.normal(size=10)[groups]
    design = np.column_stack([np.ones(n), x])
    hat = design @ np.linalg.pinv(design)
    fitted, adjusted = hat @ y, (y - hat @ y) / np.sqrt(1 - hat.diagonal())
    frequencies = 1 + np.arange(n) % 3 if scheme == "frequencies" else np.ones(n, int)

    def draw():
        if scheme in ("pairs", "frequencies"):
            rows = rng.choice(np.arange(n).repeat(frequencies), frequencies.sum())
        elif scheme == "clusters":
            rows = (4 * rng.integers(10, size=(10, 1)) + np.arange(4)).ravel()
        else:
            noise = {
                "parametric": rng.normal(size=n) * np.linalg.norm(y - fitted) / np.sqrt(n - 4),
                "residual": rng.choice(adjusted - adjusted.mean(), n),
                "wild": adjusted * rng.choice([-1, 1], n),
                "wild clusters": adjusted * rng.choice([-1, 1], 10)[groups],
            }
            return x, fitted + noise[scheme]
        return x[rows], y[rows]

    loop = np.array([akaike.average_arrays(*draw())._source.full_average() for _ in range(count)])
    kind = {"clusters": "pairs", "frequencies": "pairs", "wild clusters": "wild"}.get(scheme, scheme)
    fit = akaike.average_arrays(x, y, freq_weights=frequencies if scheme == "frequencies" else None)
    boot = fit.bootstrap(20_000, kind=kind, groups=groups if "clusters" in scheme else None, rng=2)
    squares = (loop - loop.mean(axis=0)) ** 2
    assert_allclose(
        (boot.replicates.mean() - loop.mean(axis=0)) / loop.std(axis=0), 0, atol=4 / np.sqrt(count)
    )
    assert_allclose((boot.bse**2 - squares.mean(axis=0)) / squares.std(axis=0), 0, atol=4 / np.sqrt(count))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *[
            (family, {})
            for family in ("binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian")
        ],
        ("poisson", {"c_hat": 3, "freq_weights": 1 + np.arange(400) % 2}),
        ("binomial", {"c_hat": 3, "trials": np.full(400, 20)}),
        ("gamma", {"var_weights": 1 + np.arange(400) % 4}),
    ],
)
def test_parametric_spread_of_one_model_is_its_standard_error(family, options):
    x, y = simulate(family, 400, 2)
    if "trials" in options:
        y = np.random.default_rng(3).binomial(20, special.expit(0.3 * x[:, 0]))
    fit = akaike.average_arrays(x, y, family=family, keep=[0, 1], **options)
    assert_allclose(fit.bootstrap(3000, kind="parametric", rng=4).bse, fit.bse, rtol=0.06)


def test_lost_levels_and_separation_are_counted(frame):
    frame.loc[:1, "f"] = "rare"
    with pytest.warns(AkaikeWarning, match='kind="parametric"'):
        boot = akaike.average("y ~ x + f", frame).bootstrap(1000, rng=5)
    assert boot.n_failed == pytest.approx(1000 * (88 / 90) ** 90, abs=35)
    assert len(boot.replicates) == 1000 - boot.n_failed and np.isfinite(boot.replicates).all(axis=None)
    x, y = np.arange(12.0), [0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1]
    with pytest.warns(AkaikeWarning, match="separated"):
        boot = akaike.average_arrays(x, y, family="binomial").bootstrap(1000, rng=6)
    assert boot.n_failed == pytest.approx(1000 * (2 * (11 / 12) ** 12 - (10 / 12) ** 12), abs=50)


def test_groups_by_name_follow_dropped_rows(frame):
    frame.loc[3, "x"] = np.nan
    with pytest.warns(AkaikeWarning):
        fit = akaike.average("y ~ x + z", frame)
    complete = akaike.average("y ~ x + z", frame.dropna())
    assert fit.bootstrap(20, groups="k", rng=7).replicates.equals(
        complete.bootstrap(20, groups=frame.k.drop(3), rng=7).replicates
    )
    with pytest.raises(AkaikeError, match="index"):
        fit.bootstrap(groups=frame.k[::-1])


def test_bad_options():
    fit = akaike.average_arrays(*simulate("poisson", 50, 2), family="poisson")
    for options, message in [
        ({"kind": "wild"}, "Gaussian"),
        ({"kind": "parametric", "groups": np.arange(50)}, "independent"),
        ({"groups": [1, 2]}, "50 rows"),
        ({"groups": [None] + [1] * 49}, "row 0"),
        ({"groups": np.zeros(50)}, "two clusters"),
        ({"n_resamples": 10**9}, "limit"),
        ({"rng": "seed"}, "rng"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            fit.bootstrap(**options)
    outside = akaike.compare([akaike.Fit(loglik=-1, k=1, nobs=9, params={"a": 1}, cov=[[1]])]).average()
    with pytest.raises(AkaikeError, match=r"loop.*combine"):
        outside.bootstrap()


def test_coverage_of_exact_intervals():
    x, y = simulate("gaussian", 15, 2)
    fit = akaike.average_arrays(x, y)
    table = fit.coverage(2000, params={"x0": 0.5}, methods=["largest"], alpha=0.2, rng=8).loc["largest"]
    assert_allclose(table["coverage"], 0.8, atol=0.03)
    assert_allclose(table["mc_error"], np.sqrt(0.16 / 2000), rtol=0.05)
    shrinkage = np.sqrt(2 / 12) * special.gamma(6.5) / special.gamma(6)
    assert_allclose(
        table["mean_length"], shrinkage * np.diff(fit.conf_int(0.2, method="largest"))[:, 0], rtol=0.02
    )
    everything = fit.coverage(5, rng=9)
    assert everything.index.names == ["method", "parameter"] and len(everything) == 8 * 3
    assert (fit.coverage(5, methods=["bootstrap"], n_draws=50, rng=9)["n_defined"] == 5).all()
