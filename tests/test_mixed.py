"""Mixed models, against dense likelihoods, exact tests and their own invariances."""

import multiprocessing
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import akaike
import reference_mixed as dense
from akaike import AkaikeError, AkaikeWarning

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial"]
#: Iterations stop within about this many standard errors of the maximum.
CONVERGED = 2e-4
FORMULA = "y ~ x + z + w + (1 | g)"
#: Each with the groups and columns of its terms.
RANDOM_PARTS = {
    "(1 | g)": [("g", ["one"])],
    "(x | g)": [("g", ["one", "x"])],
    "(x || g)": [("g", ["one"]), ("g", ["x"])],
    "(1 | g/half)": [("g", ["one"]), ("cell", ["one"])],
    "(1 | g) + (0 + x | h)": [("g", ["one"]), ("h", ["x"])],
}


def simulate(family="gaussian", seed=0, n_groups=10, size=10, slopes=0.0):
    """Groups g of equal size, crossed with h and split into halves. Of x, z and w, the last is a group's."""
    rng = np.random.default_rng(seed)
    n = n_groups * size
    g, h, half = np.arange(n) // size, rng.integers(0, 6, n), np.arange(n) % 2
    x, z, w = rng.normal(size=n), rng.normal(size=n), rng.normal(size=n_groups)[g]
    eta = 0.5 + 0.4 * x + 0.3 * w + 0.8 * rng.normal(size=n_groups)[g]
    eta += slopes * (x * (rng.normal(size=n_groups)[g] + rng.normal(size=6)[h]))
    eta += slopes * rng.normal(size=2 * n_groups)[2 * g + half]
    y = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(1.5, 1 / 1.5, n)),
    }[family]()
    columns = {"y": y, "x": x, "z": z, "w": w, "g": g, "h": h, "half": half, "cell": 2 * g + half}
    return pd.DataFrame(columns).assign(one=1.0, row=np.arange(n), f=rng.choice(["a", "b", "c"], n))


def only(formula, data, **options):
    """The formula's largest model alone."""
    terms = [term for term in formula.split("~")[1].split("(")[0].replace(" ", "").split("+") if term]
    return akaike.average(formula, data, keep=terms, **options)


def dense_fit(data, columns, random="(1 | g)", family="gaussian", **options):
    effects = dense.Effects(*((data[g], [data[c] for c in z]) for g, z in RANDOM_PARTS[random]))
    x, y = data[["one", *columns]].to_numpy(), data.y.to_numpy()
    if family == "gaussian":
        return dense.linear(x, y - options.pop("offset", 0), effects, **options)
    return dense.generalised(x, y, effects, family, **options)


def assert_same(fit, expected):
    assert_allclose(fit.table(None).loglik, expected.table(None).loglik, rtol=0, atol=1e-6)
    assert_allclose(fit.importance, expected.importance, atol=1e-6)
    for actual, wanted in zip(figures_of(fit), figures_of(expected), strict=True):
        assert_allclose(actual, wanted, rtol=CONVERGED, atol=CONVERGED)


def figures_of(fit):
    return fit.params, fit.bse, fit.conf_int(), fit.variance_components.sd


@pytest.mark.filterwarnings("ignore:overdispersion")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("seed", "random"), list(enumerate(RANDOM_PARTS)))
def test_a_fit_is_the_dense_likelihoods_maximum(family, seed, random):
    rng = np.random.default_rng(seed)
    data = simulate(family, seed, slopes=0.5).sample(85, random_state=seed)
    options = {"offset": rng.normal(0, 0.2, 85)}
    weights = rng.uniform(0.5, 2, 85) if seed % 2 else np.ones(85)
    if family == "binomial":
        options["trials"] = rng.integers(1, 5, 85)
        data["y"] = rng.binomial(options["trials"], 0.2 + 0.6 * data.y)
    fit = only(f"y ~ x + w + {random}", data, family=family, var_weights=weights, **options)
    expected = dense_fit(data, ["x", "w"], random, family, weights=weights, **options)

    assert fit.table().loglik.item() == pytest.approx(expected.loglik, abs=1e-6)
    assert_allclose(fit.params, expected.params, atol=CONVERGED)
    assert_allclose(fit.cov_params(), expected.covariance, rtol=1e-3, atol=1e-5)
    assert_allclose(fit.variance_components.sd, expected.sds, atol=1e-3)
    eta = expected.eta + (family == "gaussian") * options["offset"]
    assert_allclose(fit.predict(random=True, which="linear"), eta, atol=1e-3)


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | g/half)", "(1 | g) + (1 | h)"])
def test_many_candidates_fit_as_each_does_alone(random):
    """So many share a table of interpolated sums, and start from each other's estimates."""
    data, rng = simulate(n_groups=30, slopes=0.5), np.random.default_rng(1)
    data = data.assign(**{f"v{j}": rng.normal(size=300) + j % 2 * data.w for j in range(7)})[:-17]
    formula = f"y ~ x + w + {' + '.join(f'v{j}' for j in range(7))} + {random}"
    fit = akaike.average(formula, data)
    table = fit.table(None)
    for _, model in table.iloc[::16].iterrows():
        alone = akaike.average(formula, data, candidates=[model.terms])
        assert alone.table().loglik.item() == pytest.approx(model.loglik, abs=1e-6)
    assert table.weight.sum() == pytest.approx(1) and len(table) == 512


@pytest.mark.parametrize("family", FAMILIES)
def test_the_average_is_that_of_the_single_fits(family):
    data, prior = simulate(family), {"x": 0.8, "z": 0.3, "w": 0.5}
    rules = akaike.Subsets(exclusive=[("z", "w")])
    fit = akaike.average(FORMULA, data, family=family, candidates=rules, prior=prior, criterion="bic")
    sets = [[], ["x"], ["z"], ["w"], ["x", "z"], ["x", "w"]]
    fits = [akaike.average(FORMULA, data, family=family, candidates=[terms]) for terms in sets]
    k = 2 + np.array([len(terms) for terms in sets]) + (family in ("gaussian", "negative_binomial"))
    weights = np.exp([each.table().loglik.item() for each in fits] - k * np.log(100) / 2)
    weights *= [np.prod([p if term in terms else 1 - p for term, p in prior.items()]) for terms in sets]

    def averaged(function):
        return np.average([function(each) for each in fits], axis=0, weights=weights)

    params = averaged(lambda each: each.params)
    assert_allclose(fit.params, params, atol=CONVERGED)
    variances = averaged(lambda each: each.bse**2 + (each.params - params) ** 2)
    assert_allclose(fit.bse, np.sqrt(variances), atol=CONVERGED)
    assert_allclose(fit.random_effects["g"], averaged(lambda each: each.random_effects["g"]), atol=CONVERGED)
    assert_allclose(fit.predict(random=True), averaged(lambda each: each.predict(random=True)), rtol=1e-3)


# Intervals


def test_a_balanced_design_gets_its_exact_t_intervals():
    data = simulate().assign(x=lambda d: d.x - d.groupby("g").x.transform("mean"))
    limits = akaike.average("y ~ x + w + (1 | g)", data).conf_int(0.1, method="largest")
    between = smf.ols("y ~ w", data.groupby("g")[["y", "w"]].mean()).fit().conf_int(0.1)
    within = smf.ols("y ~ x + C(g)", data).fit().conf_int(0.1)
    assert_allclose(limits.loc[["Intercept", "w"]], between, atol=CONVERGED)
    assert_allclose(limits.loc["x"], within.loc["x"], atol=CONVERGED)


def test_balanced_slopes_get_the_t_interval_of_the_groups_own_slopes(dataset):
    data = dataset("sleepstudy")
    slopes = [np.polyfit(each.days, each.reaction, 1)[0] for _, each in data.groupby("subject")]
    limits = akaike.average("reaction ~ days + (days | subject)", data).conf_int().loc["days"]
    assert_allclose(limits, stats.ttest_1samp(slopes, 0).confidence_interval(), rtol=CONVERGED)


@pytest.mark.parametrize("random", RANDOM_PARTS)
def test_unbalanced_designs_get_reml_with_satterthwaites_rule(random):
    data = simulate(seed=3, slopes=0.7).sample(80, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 80)
    fit = akaike.average(f"y ~ x + w + {random}", data, var_weights=weights)
    expected = dense_fit(data, ["x", "w"], random, weights=weights, restricted=True)
    assert_allclose(fit.conf_int(method="largest"), [expected.limits(row) for row in np.eye(3)], atol=1e-3)
    contrast = fit.focus({"x": 1, "w": -2}).conf_int(method="largest")
    assert_allclose(np.ravel(contrast), expected.limits(np.array([0, 1, -2])), atol=1e-3)
    prediction = fit.get_prediction({"x": [2], "w": [1]}).conf_int(method="largest")
    assert_allclose(np.ravel(prediction), expected.limits(np.array([1, 2, 1])), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize("method", ["largest", "mixture"])
def test_generalised_models_widen_what_only_groups_replicate(family, method):
    fit = only("y ~ x + w + (1 | g)", simulate(family), family=family)
    limits = fit.conf_int(method=method).loc[["x", "w"]]
    margins = fit.bse[["x", "w"]] * [stats.norm.ppf(0.975), np.sqrt(10 / 8) * stats.t.ppf(0.975, 8)]
    centers = fit.params[["x", "w"]]
    assert_allclose(limits, np.transpose([centers - margins, centers + margins]), atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_column_that_barely_varies_within_groups_is_widened_too(family):
    data = simulate(family, n_groups=8)
    fits = [only(FORMULA, data.assign(w=data.w + noise * data.half), family=family) for noise in (0, 1e-4)]
    assert_allclose(*(fit.conf_int(method="mixture") for fit in fits), atol=2e-3)


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_coverage_for_a_column_that_varies_mostly_between_groups(noise):
    """Wald's intervals cover about 85%."""
    data = simulate("poisson", seed=1, n_groups=8).assign(w=lambda d: d.w + noise * d.z)
    fit = akaike.average("y ~ x + w + (1 | g)", data, family="poisson")
    assert 0.92 <= fit.coverage(600, methods=["default"], rng=0).coverage["default", "w"] <= 0.99


def test_a_random_slope_is_replicated_by_its_groups():
    fit = only("y ~ x + (x | g)", simulate("poisson", slopes=0.3), family="poisson")
    margin = np.sqrt(10 / 9) * stats.t.ppf(0.975, 9) * fit.bse["x"]
    assert_allclose(fit.conf_int().loc["x"], fit.params["x"] + np.array([-margin, margin]), atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_transformed_coefficient_gets_the_transformed_limits(family):
    fit = akaike.average(FORMULA, simulate(family), family=family)
    limits = fit.focus(lambda b: np.exp(b["w"])).conf_int(method="largest")
    assert_allclose(np.ravel(limits), np.exp(fit.conf_int(method="largest").loc["w"]), rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    "method",
    ["largest", "mixture", "hjort-claeskens", "mata", "revised", "buckland", "asymptotic", "post-aic"],
)
def test_every_method_for_a_sure_effect_in_many_groups(family, method):
    data = simulate(family, n_groups=300)
    fit = akaike.average("y ~ x + z + (1 | g)", data, family=family)
    largest = only("y ~ x + z + (1 | g)", data, family=family)
    standardised = (fit.conf_int(method=method, rng=0).loc["x"] - largest.params["x"]) / largest.bse["x"]
    # post-aic takes the law given that AIC chose x, which it does beyond sqrt(2) standard errors.
    limit = stats.norm.isf(0.025 * (stats.chi2.sf(2, 1) if method == "post-aic" else 1))
    assert_allclose(standardised, [-limit, limit], atol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_coverage_with_eight_groups(family):
    fit = akaike.average("y ~ x + w + (1 | g)", simulate(family, seed=1, n_groups=8), family=family)
    coverage = fit.coverage(400, methods=["default", "hjort-claeskens"], rng=0).coverage
    assert 0.92 <= coverage["default", "w"] <= 0.99
    assert coverage["hjort-claeskens", "w"] < 0.91


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_the_bootstrap_varies_the_groups(family, kind):
    """One of single rows would halve the standard error of w."""
    fit = only("y ~ x + w + (1 | g)", simulate(family, n_groups=60), family=family)
    boot = fit.bootstrap(200, kind=kind, rng=0)
    assert boot.n_failed == 0
    assert_allclose(boot.bse, fit.bse, rtol=0.25)


def test_a_group_drawn_twice_counts_as_two():
    data = simulate(n_groups=3)
    formula, groups = "y ~ x + (1 | g/half)", [each for _, each in data.groupby("g")]
    draws = {tuple(sorted(draw)) for draw in np.ndindex(3, 3, 3)}
    resamples = [pd.concat(groups[g].assign(g=new) for new, g in enumerate(draw)) for draw in draws]
    possible = np.array([akaike.average(formula, each).params for each in resamples])
    replicates = np.asarray(akaike.average(formula, data).bootstrap(40, rng=0).replicates)
    gaps = np.abs(replicates[:, None] - possible).max(axis=2)
    assert gaps.min(axis=1).max() < CONVERGED and len(set(gaps.argmin(axis=1))) > 5


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        ("(1 | g) + (1 | h)", {}, "'g' cross 'h'.*parametric"),
        ("(1 | g)", {"groups": "cell"}, "cross those given"),
        ("(1 | g)", {"kind": "wild"}, "no random effects"),
        ("(1 | g)", {"kind": "residual"}, "no random effects"),
    ],
)
def test_bootstraps_that_would_split_groups_are_refused(random, options, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(f"y ~ x + {random}", simulate()).bootstrap(20, **options)


# Invariance


@pytest.mark.parametrize("family", FAMILIES)
def test_frequency_weights_repeat_rows(family):
    data, counts = simulate(family, slopes=0.3), np.random.default_rng(0).integers(0, 3, 100)
    counts[:10] = 0
    options = {"family": family, "criterion": "bic", "c_hat": 1.5 if family == "poisson" else None}
    fit = akaike.average("y ~ x + w + (x | g)", data, freq_weights=counts, **options)
    repeated = akaike.average("y ~ x + w + (x | g)", data.loc[data.index.repeat(counts)], **options)
    assert_same(fit, repeated)
    assert_allclose(fit.conf_int(method="mixture"), repeated.conf_int(method="mixture"), atol=1e-3)
    assert fit.random_effects["g"].index.tolist() == list(range(1, 10))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (-1, 1e7)])
def test_units_and_origins(family, unit, origin):
    data, formula = simulate(family, seed=2, n_groups=20, slopes=0.3), "y ~ x + w + (x | g)"
    fit = akaike.average(formula, data, family=family)
    moved = akaike.average(formula, data.assign(x=data.x * unit + origin, w=data.w + origin), family=family)
    assert_allclose(moved.table().loglik, fit.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(np.sort(moved.conf_int().loc["x"] * unit), fit.conf_int().loc["x"], atol=CONVERGED)
    assert_allclose(moved.conf_int().loc["w"], fit.conf_int().loc["w"], atol=CONVERGED)
    assert_allclose(moved.get_prediction().conf_int(), fit.get_prediction().conf_int(), rtol=1e-3, atol=1e-3)
    assert_allclose(moved.predict(random=True), fit.predict(random=True), rtol=1e-3, atol=1e-3)
    sds = moved.variance_components.sd["g", "x"] * abs(unit), fit.variance_components.sd["g", "x"]
    assert_allclose(*sds, atol=1e-3)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_the_responses_unit_and_origin(unit, origin):
    data = simulate()
    fit, moved = (akaike.average(FORMULA, each) for each in (data, data.assign(y=data.y * unit + origin)))
    assert_allclose(moved.table().loglik + 100 * np.log(unit), fit.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(moved.conf_int()[1:] / unit, fit.conf_int()[1:], atol=CONVERGED)
    assert_allclose(moved.variance_components / unit, fit.variance_components, atol=CONVERGED)
    assert_allclose(moved.random_effects["g"] / unit, fit.random_effects["g"], atol=CONVERGED)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    "relabel",
    [
        lambda g: 1e6 - 0.5 * g,
        lambda g: g.astype(str),
        lambda g: "<site> " + g.astype(str),
        lambda g: pd.Categorical(g, range(12, -1, -1)),
        lambda g: g.astype("Int8"),
    ],
)
def test_row_order_and_labels(family, relabel):
    data, formula = simulate(family, slopes=0.3), "y ~ x + w + (1 | g) + (1 | h)"
    fit = akaike.average(formula, data, family=family)
    shuffled = data.assign(g=relabel(data.g)).sample(frac=1, random_state=0)
    other = akaike.average(formula, shuffled, family=family)
    assert_same(other, fit)
    assert_allclose(other.predict(shuffled.sort_index(), random=True), fit.predict(random=True), atol=1e-3)
    modes = other.random_effects["g"].loc[list(relabel(pd.Series(range(10))))]
    assert_allclose(modes, fit.random_effects["g"], atol=CONVERGED)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("(1 | g/half)", "(1 | g) + (1 | g:half)"),
        ("(1 | g/half)", "(1 | g) + (1 | cell)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(x | g)", "(1 + x | C(g))"),
        ("(0 + x | g)", "(x - 1 | `the group`)"),
    ],
)
def test_spellings(first, second):
    data = simulate(slopes=0.5).assign(**{"the group": lambda d: d.g})
    polars = pl.DataFrame(data.to_dict("list"))
    assert_same(akaike.average(f"y ~ x + {first}", data), akaike.average(f"y ~ {second} + x", polars))


def test_a_dot_leaves_out_the_groups():
    data = simulate()[["y", "x", "z", "w", "g"]]
    assert_same(akaike.average("y ~ . + (1 | g)", data), akaike.average(FORMULA, data))


def shared_out(**options):
    data, rng = simulate(n_groups=30, slopes=0.3), np.random.default_rng(0)
    data = data.assign(**{f"v{j}": rng.normal(size=300) for j in range(10)}, b=data.y > 0.5)
    many = " + ".join(f"v{j}" for j in range(10))
    linear = akaike.average(f"y ~ x + w + {many} + (1 | g)", data, **options)
    logistic = akaike.average(f"b ~ {many} + (1 | g)", data, family="binomial", **options)
    small = akaike.average("y ~ x + w + (x | g)", data, **options)
    parts = [figure for fit in (linear, logistic, small) for figure in figures_of(fit)]
    parts += [linear.random_effects["g"], logistic.predict(random=True)]
    parts += [small.bootstrap(40, kind=kind, rng=0, **options).replicates for kind in ("pairs", "parametric")]
    parts += [small.coverage(10, methods=["default"], rng=0, executor=options.get("executor"))]
    return np.concatenate([np.ravel(part) for part in parts])


def test_threads_and_executors_give_the_same_bits():
    expected = shared_out(threads=1)
    assert_array_equal(shared_out(threads=3), expected)
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as executor:
        assert_array_equal(shared_out(executor=executor), expected)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_pickles_and_later_changes_to_the_data(family):
    data, formula = simulate(family, slopes=0.3), "y ~ w + (scale(x) | g) + (1 | g:half)"
    fit, expected = (akaike.average(formula, each, family=family) for each in (data, data.copy()))
    new = data[:5].copy()
    data.loc[:, ["x", "g"]] = 0
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert str(each) == str(expected)
        assert_array_equal(each.predict(new, random=True), expected.predict(new, random=True))
        assert_allclose(each.predict(new, random=True), expected.predict(random=True)[:5])


# Predictions and reports


def test_predictions():
    fit = only("y ~ x + w + (x | g)", simulate("poisson", slopes=0.3), family="poisson")
    new = pd.DataFrame({"x": [0.5, -1, 2, np.nan], "w": 1.0, "g": [7, 2, np.nan, 1]})
    fixed = fit.params["Intercept"] + fit.params["x"] * new.x + fit.params["w"]
    modes = fit.random_effects["g"].reindex(new.g).reset_index()
    assert_allclose(fit.predict(new.drop(columns="g")), np.exp(fixed))
    assert_allclose(fit.predict(new.assign(g=99)), np.exp(fixed))
    assert_allclose(fit.predict(new, random=True), np.exp(fixed + modes.Intercept + modes.x * new.x))
    assert np.isnan(fit.predict(new, random=True)).tolist() == [False, False, True, True]
    assert fit.predict(new[:0], random=True).shape == (0,)


@pytest.mark.parametrize(
    ("groups", "message"),
    [({"g": [99], "cell": [0]}, "'g' is 99"), ({"g": [0], "cell": [5]}, "combination"), ({}, "column 'g'")],
)
def test_unseen_groups_have_no_effects(groups, message):
    fit = akaike.average("y ~ x + (1 | g/cell)", simulate())
    with pytest.raises(AkaikeError, match=f"random=False.*{message}"):
        fit.predict({"x": [0.0], **groups}, random=True)


def test_other_fits_have_no_random_effects():
    fit = akaike.average("y ~ x", simulate())
    for call in (
        lambda: fit.variance_components,
        lambda: fit.random_effects,
        lambda: fit.predict(random=True),
    ):
        with pytest.raises(AkaikeError, match="no random effects"):
            call()


def test_summary_and_plots(dataset):
    fit = akaike.average("distance ~ age * sex + (age | subject)", dataset("orthodont"))
    words = " ".join(str(fit.summary()).split())
    for expected in ("27 of subject", "subject age 0.154", "-0.60", "Residual 1.310", "Satterthwaite"):
        assert expected in words
    for name in ("weights", "importance", "coefficients", "models"):
        ax = getattr(akaike.plot, name)(fit, ax=Figure().subplots())
        assert any("age:sex" in label.get_text() for label in ax.get_yticklabels())


# Hard cases


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + (1 | one)", "gaussian", r"only one group.*\(1 \| one\)"),
        ("y ~ x + (1 | row)", "gaussian", "an effect for every row"),
        ("y ~ x + (1 | row)", "binomial", "response is constant within each group"),
        ("half ~ x + (1 | cell)", "binomial", "response is constant within each group"),
        ("w ~ x + (1 | g)", "gaussian", "response is constant within each group"),
        ("y ~ x + (w | g)", "poisson", "'w' is constant within each group"),
        ("y ~ x + (I(g % 2 - 0.5) || g)", "poisson", "cannot be told from each other"),
        ("y ~ x + (1 | g) + (x | g)", "gaussian", r"\(1 \| g\) \+ \(1 \+ x \| g\) cannot be told"),
        ("y ~ x + (x | g) + (z | g)", "binomial", "cannot be told"),
        ("y ~ x + (1 | g) + (1 | w)", "gaussian", "cannot be told"),
        ("y ~ x + (1 | g) + (0 + f | g)", "gaussian", "cannot be told"),
        ("y ~ x + (x + I(2 * x) || g)", "gaussian", "cannot be told"),
        ("y ~ x + (0 + C(row % 10) || g)", "gaussian", "from the residual variance"),
        ("y ~ x + (x + I(2 * x) | g)", "gaussian", "linearly dependent"),
        ("y ~ x + (y | g)", "gaussian", "response 'y' is also in"),
        ("y ~ x + (1 | y)", "poisson", "response 'y' is also in"),
        ("y ~ x + (. | g)", "gaussian", "name the columns"),
        ("y ~ x + (1 | site)", "gaussian", "'site', which is not a column"),
        ("y ~ x + 1 | g", "gaussian", "in parentheses"),
        ("y ~ x + (0 + C(h) * f | g)", "gaussian", "171 variances and correlations, and the limit is 100"),
        ("I(x > w) ~ x + z + (1 | g)", "binomial", "separation within groups"),
    ],
)
def test_refusals(formula, family, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(formula, simulate(family), family=family)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "these families and links"),
        ({"family": "poisson", "link": "identity"}, "these families and links"),
        ({"criterion": "mallows"}, "no random effects"),
        ({"criterion": "jackknife"}, "no random effects"),
    ],
)
def test_options_without_a_meaning(options, message):
    with pytest.raises(AkaikeError, match=message):
        akaike.average(FORMULA, simulate("poisson").eval("y = y + 1"), **options)


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=60_000), "a": rng.choice(8000, 60_000), "b": rng.choice(8000, 60_000)}
    with pytest.raises(AkaikeError, match="limit is about 5,000"):
        akaike.average("y ~ (1 | a) + (1 | b)", data)


def test_an_uncorrelated_slope_that_is_constant_within_groups_scales_their_variance():
    data = simulate(seed=1, n_groups=20).assign(x=lambda d: d.w, y=lambda d: d.y + d.w * (d.g % 3 - 1) * 2)
    fit, expected = only("y ~ z + (x || g)", data), dense_fit(data, ["z"], "(x || g)")
    assert_allclose(fit.variance_components.sd, expected.sds, atol=1e-3)
    assert expected.sds[1] > 1


def test_a_missing_group_drops_its_row():
    data = simulate()
    with pytest.warns(AkaikeWarning, match="dropped 3 of 100 rows.*'g'"):
        fit = akaike.average(FORMULA, data.assign(g=data.g.astype(str).where(data.row > 2)))
    assert_same(fit, akaike.average(FORMULA, data[3:]))


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_a_variance_of_zero_gives_the_model_without_it(family):
    group = simulate(family, n_groups=1, size=30)
    data = pd.concat(group.assign(g=g) for g in range(6))
    fit, plain = (akaike.average(f"y ~ x + z{part}", data, family=family) for part in (" + (1 | g)", ""))
    assert_allclose(fit.table().loglik, plain.table().loglik, rtol=0, atol=1e-7)
    assert_array_equal(fit.table().k, plain.table().k + 1)
    assert_allclose(fit.params, plain.params, atol=CONVERGED)
    assert fit.variance_components.sd["g", "Intercept"] < CONVERGED
    assert_allclose(fit.random_effects["g"], 0, atol=1e-7)
    assert np.isfinite(fit.conf_int()).all(axis=None)


def test_counts_without_overdispersion_get_the_poisson_fit():
    data = simulate("binomial")
    fit, poisson = (akaike.average(FORMULA, data, family=name) for name in ("negative_binomial", "poisson"))
    assert_allclose(fit.table().loglik, poisson.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(fit.bse, poisson.bse, rtol=1e-3)


def test_overdispersion_is_judged_given_the_groups():
    akaike.average(FORMULA, simulate("poisson", n_groups=40), family="poisson")
    with pytest.warns(AkaikeWarning, match="overdispersion"):
        akaike.average(FORMULA, simulate("negative_binomial", n_groups=40), family="poisson")


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_a_level_of_zeros_is_scored_at_the_supremum(family):
    data = simulate(family, n_groups=20).assign(c=lambda d: 1.0 * (d.f == "c"), y=lambda d: d.y * (1 - d.c))
    with pytest.warns(AkaikeWarning, match="separation.* c"):
        fit = only("y ~ x + c + (1 | g)", data, family=family)
    rest = only("y ~ x + (1 | g)", data[data.c == 0], family=family)
    assert fit.table().loglik.item() == pytest.approx(rest.table().loglik.item(), abs=1e-6)
    assert_allclose(fit.params, [*rest.params, -np.inf], atol=CONVERGED)
    assert_allclose(fit.bse["x"], rest.bse["x"], rtol=1e-3)
    assert_allclose(fit.predict(random=True), rest.predict(data, random=True) * (1 - data.c), atol=1e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_groups_of_zeros_are_shrunk(family):
    data = simulate(family).assign(y=lambda d: d.y * (d.g > 2))
    fit, expected = only("y ~ x + (1 | g)", data, family=family), dense_fit(data, ["x"], family=family)
    assert_allclose(fit.predict(random=True, which="linear"), expected.eta, atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_aliased_columns(family):
    data = simulate(family).assign(twin=lambda d: d.x)
    with pytest.warns(AkaikeWarning, match="rank-deficient.*x, twin"):
        fit = akaike.average("y ~ x + twin + w + (1 | g)", data, family=family)
    assert fit.n_skipped == 2 and fit.importance["x"] == pytest.approx(fit.importance["twin"])
    expected = akaike.average("y ~ x + w + (1 | g)", data, family=family).conf_int(method="largest")
    assert_allclose(fit.conf_int(method="largest").loc["w"], expected.loc["w"], atol=CONVERGED)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_nearly_collinear_columns(family):
    data = simulate(family).assign(near=lambda d: d.x + 1e-7 * d.z)
    fit, expected = (only(f"y ~ x + {name} + (1 | g)", data, family=family) for name in ("near", "z"))
    assert fit.table().loglik.item() == pytest.approx(expected.table().loglik.item(), abs=1e-6)
    assert_allclose(fit.conf_int().loc["near"] * 1e-7, expected.conf_int().loc["z"], atol=1e-3)


def test_more_terms_than_rows():
    data, rng = simulate(n_groups=6, size=5), np.random.default_rng(0)
    data = data.assign(**{f"v{j}": rng.normal(size=30) for j in range(40)})
    formula = f"y ~ {' + '.join(f'v{j}' for j in range(40))} + (1 | g)"
    fit = akaike.average(formula, data, candidates=akaike.Subsets(max_size=2))
    best = fit.table().iloc[0]
    assert best.loglik == pytest.approx(dense_fit(data, best.terms).loglik, abs=1e-6)
    assert fit.conf_int().attrs["method"] == "mixture" and np.isfinite(fit.conf_int()).all(axis=None)


def test_complete_separation_is_scored_at_the_supremum():
    with pytest.warns(akaike.AkaikeWarning, match="separation"):
        fit = akaike.average("I(x > 0) ~ x + z + (1 | g)", simulate(), family="binomial")
    assert fit.params["x"] == np.inf and fit.n_skipped == 0
    assert_allclose(fit.table().loglik[["x", "x + z"]], 0, atol=1e-8)


def test_a_separated_level_with_a_random_slope():
    data = simulate("poisson", size=30).assign(y=lambda d: d.y.where(d.f != "c", 0))
    with pytest.warns(akaike.AkaikeWarning, match="separation"):
        fit = akaike.average("y ~ x + f + (f | g)", data, family="poisson", keep=["f"])
    rest = akaike.average("y ~ x + f + (f | g)", data[data.f != "c"], family="poisson", keep=["f"])
    assert fit.params["f[T.c]"] == -np.inf
    assert_allclose(fit.table().loglik, rest.table().loglik, atol=1e-5)


@pytest.mark.parametrize(
    "formula",
    [
        "I(x + w) ~ x + z + (1 | g)",
        "I(2 * x) ~ x + z + (1 | g)",
        "I(w * x) ~ z + (x | g)",
        "I(w + h**2) ~ z + (1 | g) + (1 | h)",
        "I(y + 1e8 * w) ~ x + (1 | g)",
        "I(y + 1e7 * w) ~ x + (1 | g/half)",
    ],
)
def test_a_perfect_fit_given_the_groups_is_refused(formula):
    with pytest.raises(akaike.AkaikeError, match=r"perfect fit.*groups' effects"):
        akaike.average(formula, simulate())


@pytest.mark.parametrize("random", ["(1 | g)", "(x | g)"])
def test_intervals_with_a_huge_group_variance(random):
    data = simulate(slopes=0.5)
    small, large = (only(f"I(y + {size} * w) ~ x + {random}", data).conf_int() for size in (1e3, 5e4))
    assert_allclose(large.loc["Intercept"] / 5e4, small.loc["Intercept"] / 1e3, rtol=0.02)
    assert_allclose(large.loc["x"], small.loc["x"], atol=0.01)


@pytest.mark.parametrize("method", ["largest", "mixture"])
def test_intervals_do_not_depend_on_how_the_slopes_are_written(method):
    data = simulate("poisson", n_groups=8, size=20, slopes=0.3)

    def limits(formula):
        return quiet(formula, data, family="poisson").conf_int(method=method).to_numpy()

    def quiet(*arguments, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", akaike.AkaikeWarning)
            return akaike.average(*arguments, **options)

    plain = limits("y ~ x + (x | g)")
    for formula in ("y ~ center(x) + (x | g)", "y ~ x + (scale(x) | g)"):
        assert_allclose(limits(formula)[1], plain[1], rtol=1e-4)
    assert_allclose(limits("y ~ f + (0 + f | g)"), limits("y ~ f + (f | g)"), atol=1e-3)


def test_advice_can_be_followed():
    fit = akaike.average("y ~ x + (1 | g) + (1 | h)", simulate("binomial"), family="binomial", var_weights=2)
    for kind in ("pairs", "parametric"):
        with pytest.raises(akaike.AkaikeError, match="has no bootstrap"):
            fit.bootstrap(9, kind=kind)
    with pytest.raises(akaike.AkaikeError, match="drop groups"):
        fit.bootstrap(9, kind="parametric", groups="g")
    with pytest.raises(akaike.AkaikeError, match="random must be True"):
        fit.predict(random=["g"])
