"""Cox models: against R, whose results oracles/cox.R froze, and the partial likelihood written out."""

import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import akaike
from akaike import AkaikeError, AkaikeWarning
from frozen import aligned, key, load
from reference import assert_matches
from reference_cox import PartialLikelihood, simulate

REFERENCE = load("cox")["cases"]
CASES = {
    "factor": ("veteran", "Surv(time, status) ~ trt + celltype + karno + age", "aic"),
    "heavy_ties": ("veteran", "Surv(np.ceil(time / 30), status) ~ trt * karno + prior", "aicc"),
    "strata": ("lung", "Surv(time, status) ~ age + ph_ecog + wt_loss + strata(sex)", "aicc"),
    "offset": ("veteran", "Surv(time, status) ~ trt + celltype + age + offset(-log(karno))", "bic"),
    "frequencies": ("veteran", "Surv(time, status) ~ trt + celltype + karno + prior", "bic"),
    "episodes": ("heart", "Surv(start, stop, event) ~ age + year + surgery + transplant", "aicc"),
    "episodes_in_strata": (
        "cgd",
        "Surv(tstart, tstop, status) ~ treat + age + inherit + steroids + strata(hospital)",
        "bic",
    ),
}
X = ["x0", "x1", "x2"]
PLAIN = "Surv(time, status) ~ x0 + x1 + x2"
STRATIFIED = f"{PLAIN} + strata(site) + offset(shift)"
LATE = STRATIFIED.replace("(time", "(start, time")
TIMES = np.array([0, 0.2, 1, 3, 1e4])


def cox(formula, data, **options):
    return akaike.average(formula, data, family="cox", **options)


def largest(formula, data, **options):
    terms = list(cox(formula, data, **options).importance.index)
    return cox(formula, data, candidates=[terms], **options)


def assert_same(fit, other, units=1.0):
    assert fit.nobs == other.nobs
    assert_allclose(other.table(top=None).score, fit.table(top=None).score, rtol=1e-10)
    assert_allclose(other.params * units, fit.params, rtol=1e-7)
    assert_allclose(other.bse * units, fit.bse, rtol=1e-6)


@pytest.fixture(scope="module", params=REFERENCE)
def case(request, dataset):
    name, formula, criterion = CASES[request.param]
    data, reference, options = dataset(name), REFERENCE[request.param], {"criterion": criterion}
    new = data.iloc[reference["rows"]]
    if request.param == "frequencies":
        options["freq_weights"] = data.age % 4
    if request.param == "strata":
        data = data.dropna()
    fits = {"fit": cox(formula, data, **options), "largest": largest(formula, data, **options)}
    return SimpleNamespace(new=new, reference=reference, **fits)


def test_coxph(case):
    fit, expected = case.largest, case.reference["largest"]
    order = aligned(pd.Series(range(len(fit.params)), fit.params.index), expected["name"])
    se, cov = np.sqrt(np.diag(expected["cov"])), fit.cov_params().iloc[order, order].to_numpy()
    assert fit.nobs == case.reference["events"]
    assert_allclose(fit.table().loglik, expected["loglik"], rtol=1e-11)
    assert_allclose(fit.params.iloc[order], expected["estimate"], rtol=1e-6)
    assert_allclose((cov - expected["cov"]) / np.outer(se, se), 0, atol=1e-6)
    assert_allclose(fit.survival(case.new, case.reference["times"]), expected["survival"], rtol=1e-6)


def test_mumin(case):
    fit, reference = case.fit, case.reference
    table, models = fit.table(top=None), reference["models"]
    assert [set(map(key, terms)) for terms in table.terms] == [
        {key(term) for term in terms.split(" + ") if term} for terms in models["terms"]
    ]
    assert_array_equal(table.k, models["df"])
    assert_allclose(table[["loglik", "score"]].T, [models["loglik"], models["score"]], rtol=1e-11)
    assert_allclose(table.weight, models["weight"], rtol=1e-8)
    for estimate, expected in [(fit, reference["full"]), (fit.scaled, reference["conditional"])]:
        assert_allclose(aligned(estimate.params, expected["name"]), expected["estimate"], rtol=1e-6)
        assert_allclose(aligned(estimate.bse, expected["name"]), expected["se"], rtol=1e-6)
    importance = reference["importance"]
    assert_allclose(aligned(fit.importance, importance), list(importance.values()), rtol=1e-8)
    assert_allclose(fit.survival(case.new, reference["times"]), reference["survival"], rtol=1e-6)


def check_against_brute_force(data, formula=LATE):
    likelihood, x = PartialLikelihood(data), data[X].to_numpy()
    fit, models = cox(formula, data), likelihood.fit_all(x)
    assert_matches(fit, models, 1e-6)
    curves = [likelihood.survival(x, params, TIMES) for params in models.params]
    assert_allclose(fit.survival(None, TIMES), np.tensordot(models.weight, curves, 1), atol=1e-7)
    return fit, models


@pytest.mark.parametrize(("ties", "late", "strata"), list(itertools.product([0, 1], [0, 1], [1, 4])))
@pytest.mark.parametrize("n", [30, 64, 130])
def test_brute_force(n, ties, late, strata):
    data = simulate(n + strata, n, ties=ties, late=late, strata=strata)
    fit, models = check_against_brute_force(data, LATE if late else STRATIFIED)
    eta = (data[X] - data[X].mean()).to_numpy() @ models.params.T
    eta += (data["shift"] - data["shift"].mean()).to_numpy()[:, None]
    assert_allclose(fit.predict(data, which="linear"), eta @ models.weight, atol=1e-7)
    assert_allclose(fit.predict(), np.exp(eta) @ models.weight, rtol=1e-7)


@pytest.mark.parametrize("shape", ["untied", "ties", "late", "one long tie", "strata of 1,024", "pairs"])
def test_many_rows(shape):
    """The core sums the rows in blocks, and these fill several."""
    data = simulate(1, 3072, ties=shape in ("ties", "late"), late=shape == "late", strata=2)
    if shape == "one long tie":
        data = data.assign(site=0, time=data.time.clip(lower=2.5))
    elif shape == "untied":
        data["site"] = 0
    elif shape in ("strata of 1,024", "pairs"):
        data["site"] = data.index // (2 if shape == "pairs" else 1024)
        data.loc[data.groupby("site").time.idxmin(), "status"] = 1
    fit, likelihood, x = cox(LATE, data, candidates=[X]), PartialLikelihood(data), data[X].to_numpy()
    loglik, gradient, information = likelihood.expand(x, fit.params.to_numpy())
    assert_allclose(fit.table().loglik, loglik, rtol=1e-11)
    assert_allclose(gradient * fit.bse, 0, atol=1e-7)
    assert_allclose(fit.cov_params() @ information, np.eye(3), atol=1e-6)
    assert_allclose(
        fit.survival(None, TIMES), likelihood.survival(x, fit.params.to_numpy(), TIMES), atol=1e-9
    )


def test_risks_of_very_different_sizes():
    """Rows that leave the risk set would take with them every digit of those that stay."""
    data = simulate(2, 50, late=True)
    data["shift"] += 40.0 * (data.start > data.start.median())
    check_against_brute_force(data)
    data = simulate(3, 50, ties=True)
    data.loc[data.time.idxmin(), ["x0", "status"]] = 2000, 1
    data["time"] += data.x0 < 2000
    likelihood, fit = PartialLikelihood(data), cox(LATE, data, candidates=[X])
    loglik, gradient, _ = likelihood.expand(data[X].to_numpy(), fit.params.to_numpy())
    assert_allclose([fit.table().loglik.iloc[0], *gradient], [loglik, 0, 0, 0], atol=1e-7)


@pytest.mark.parametrize("ties", [False, True])
def test_splitting_follow_up_changes_nothing(ties):
    data = simulate(4, 80, ties=ties, strata=2)
    cuts = [0, *np.quantile(data.time, [0.2, 0.5, 0.55, 0.9], method="lower"), np.inf]
    episodes = pd.concat(
        data.assign(start=start, time=data.time.clip(upper=stop), status=data.status * (data.time <= stop))[
            data.time > start
        ]
        for start, stop in itertools.pairwise(cuts)
    )
    whole, split = cox(STRATIFIED, data, criterion="bic"), cox(LATE, episodes, criterion="bic")
    assert_same(whole, split)
    assert_allclose(split.survival(data, TIMES), whole.survival(data, TIMES), atol=1e-9)


def test_frequency_weights_are_repeated_rows():
    data = simulate(5, late=True, strata=2).assign(count=np.arange(60) % 4)
    weighted = cox(LATE, data, freq_weights="count", criterion="aicc")
    repeated = cox(LATE, data.loc[data.index.repeat(data["count"])], criterion="aicc")
    assert_same(repeated, weighted)
    assert_allclose(weighted.predict(data), repeated.predict(data), rtol=1e-7)
    assert_allclose(weighted.survival(data, TIMES), repeated.survival(data, TIMES), atol=1e-9)


@pytest.mark.parametrize("clock", [np.sqrt, np.exp, lambda t: t * 1e-12, lambda t: t + 1.7e12])
def test_only_the_order_of_times_matters(clock):
    data = simulate(6, ties=True, late=True, strata=2)
    fit, other = cox(LATE, data), cox(LATE, data.assign(start=clock(data.start), time=clock(data.time)))
    assert_same(fit, other)
    assert_allclose(other.survival(data, clock(TIMES[:-1])), fit.survival(data, TIMES[:-1]), atol=1e-12)


def test_times_that_differ_by_rounding_are_tied():
    data = simulate(7, ties=True)
    born = np.linspace(0, 2000, len(data))
    rounded = data.assign(time=(born + data.time / 10) - born)
    assert rounded.time.nunique() > data.time.nunique()
    assert_same(fit := cox(PLAIN, data), other := cox(PLAIN, rounded))
    assert_allclose(other.survival(data, [0.1, 0.3, 0.7]), fit.survival(data, [1, 3, 7]), atol=1e-12)


def test_order_of_rows_units_and_origins():
    data = simulate(8, ties=True, late=True, strata=3)
    moved = data.assign(
        x0=data.x0 * 1e-9, x1=data.x1 + 1e6 * data.site, x2=data.x2 * -1e9, shift=data["shift"] + 900
    )
    fit, other = cox(LATE, data), cox(LATE, moved.sample(frac=1, random_state=0))
    assert_allclose(other.params * [1e-9, 1, -1e9], fit.params, rtol=1e-7)
    assert_allclose(other.bse * [1e-9, 1, 1e9], fit.bse, rtol=1e-6)
    assert_allclose(other.survival(moved, TIMES), fit.survival(data, TIMES), atol=1e-7)


def test_strata_of_several_columns():
    data = simulate(9, 120, strata=6)
    parts = data.assign(a=data.site // 2, b=np.array(["u", "v"])[data.site % 2])
    fit = cox(f"{PLAIN} + strata(site)", data)
    for strata in ("strata(a, b)", "strata(a) + strata(b)"):
        assert_same(fit, other := cox(f"{PLAIN} + {strata}", parts))
        assert_allclose(other.survival(parts, TIMES), fit.survival(None, TIMES), atol=1e-12)
    assert other.survival(parts.assign(a=np.nan), TIMES).isna().all(axis=None)
    with pytest.raises(AkaikeError, match="row 0"):
        fit.survival(data.assign(site=6), TIMES)


@pytest.mark.parametrize("seed", range(6))
def test_a_column_that_is_a_sum_of_others_and_of_the_strata(seed):
    data = simulate(seed, late=True, strata=2)
    with pytest.warns(AkaikeWarning, match="rank-deficient"):
        fit = cox(LATE, data.assign(x2=data.x0 + data.x1 + 5 * data.site))
    assert fit.n_skipped == 1 and np.isfinite(fit.bse).all()


@pytest.mark.parametrize("row", range(20))
def test_an_extreme_row_that_has_no_risk(row):
    data = simulate(23, 20, effect=1).assign(status=1 * (np.arange(20) != row))
    rest = cox(PLAIN, data.drop(row), candidates=[X])
    data.loc[row, "x0"] = -1e6 * np.sign(rest.params["x0"])
    assert_same(rest, cox(PLAIN, data, candidates=[X]))


def test_a_term_that_is_constant_within_strata_has_no_estimate():
    data = simulate(10, strata=3)
    rounding = 1 + np.finfo(float).eps * (np.arange(60) % 2)
    with pytest.warns(AkaikeWarning):
        fit = cox(f"{STRATIFIED} + size", data.assign(size=0.1 * data.site**2 * rounding))
    assert np.isnan(fit.params["size"]) and fit.n_skipped == 8
    assert_allclose(fit.params[X], cox(STRATIFIED, data).params, rtol=1e-7)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n", [40, 2000])
def test_a_group_without_events(n, sign):
    """It drops out of every risk set, which leaves the fit to the other rows."""
    data = simulate(11, n, ties=True)
    spared = (data.status == 0) & (data.index % 2 == 0)
    with pytest.warns(AkaikeWarning, match="separat"):
        fit = cox(f"{PLAIN} + g", data.assign(g=sign * spared), candidates=[[*X, "g"]])
    rest = cox(PLAIN, data[~spared], candidates=[X])
    assert (fit.params["g"], fit.bse["g"]) == (-sign * np.inf, np.inf)
    assert_allclose(fit.table().loglik, rest.table().loglik, atol=1e-7)
    assert_allclose([fit.params[X], fit.bse[X]], [rest.params, rest.bse], rtol=1e-6)
    curves = fit.survival(None, TIMES).to_numpy()
    assert_allclose(curves[:, spared], 1, atol=1e-6)
    assert_allclose(curves[:, ~spared], rest.survival(None, TIMES), atol=1e-6)


@pytest.mark.parametrize("n", [5, 300])
def test_a_predictor_that_orders_the_events(n):
    data = simulate(12, n).assign(status=1)
    with pytest.warns(AkaikeWarning, match="separat"):
        fit = cox("Surv(time, status) ~ x", data.assign(x=data.time.rank()), candidates=[["x"]])
    assert fit.params["x"] == -np.inf
    assert_allclose(fit.table().loglik, 0, atol=1e-7)


def check_separation(seed):
    """On a few rows of whole numbers. Returns whether the likelihood is monotone."""
    data = simulate(seed, 10, ties=seed % 2, late=seed % 4 > 1, strata=1 + (seed % 5 == 0), effect=2)
    data[X] = data[X].round()
    likelihood, x = PartialLikelihood(data), data[X].to_numpy()
    if np.linalg.matrix_rank(likelihood.expand(x, np.zeros(3))[2], 1e-9) < 3:
        return False
    fit, (falls, rises) = cox(LATE, data, candidates=[X]), likelihood.limits(x).T
    expected = np.select([falls & rises, falls, rises], [np.nan, -np.inf, np.inf])
    assert_array_equal(np.where(np.isfinite(fit.params), 0, fit.params), expected)
    assert_allclose(fit.table().loglik, likelihood.supremum(x), atol=1e-6)
    return (falls | rises).any()


@pytest.mark.filterwarnings("ignore::akaike.AkaikeWarning")
def test_signs_of_infinite_estimates():
    assert sum(map(check_separation, range(60))) > 15


@pytest.fixture(scope="module")
def fitted():
    data = simulate(13, 150, ties=True, strata=2)
    return data, cox(STRATIFIED, data), PartialLikelihood(data).fit_all(data[X].to_numpy())


@pytest.mark.parametrize("method", [None, "largest", "hjort-claeskens", "buckland", "revised", "mata"])
def test_intervals_in_closed_form(fitted, method):
    _, fit, models = fitted
    (mean, cov), z = models.full(), stats.norm.ppf(0.95) * np.array([[-1], [1]])

    def tail_limit(j, tail):
        def excess(x):
            has = models.present[:, j]
            tails = stats.norm.cdf(x, models.params[has, j], models.se[has, j])
            return models.scaled_weights[has, j] @ tails - tail

        return optimize.brentq(excess, -5, 5)

    expected = {
        "buckland": mean + z * (models.weight @ np.hypot(models.se, models.params - mean)),
        "revised": mean + z * np.sqrt(cov.diagonal()),
        "mata": [[tail_limit(j, tail) for j in range(3)] for tail in (0.05, 0.95)],
    }.get(method, models.params[-1] + z * models.se[-1])
    assert_allclose(fit.conf_int(0.1, method=method).T, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["mixture", "asymptotic", "post-aic"])
def test_other_intervals_are_those_of_a_normal_likelihood(method):
    """With many events, the partial likelihood is nearly that of a normal estimate with known covariance."""
    data = simulate(14, 20_000, effect=0.03)
    fit, full = cox(PLAIN, data), cox(PLAIN, data, candidates=[X])
    estimate, precision = full.params.to_numpy(), np.linalg.inv(full.cov_params())
    normal = akaike.average_likelihood(
        lambda b: -0.5 * (b - estimate) @ precision @ (b - estimate), dict.fromkeys(X, 0.0), n=fit.nobs
    )
    found, expected = (each.conf_int(method=method, rng=0).div(full.bse, axis=0) for each in (fit, normal))
    assert found.loc["x0"].notna().all()
    assert_allclose(found, expected, atol=0.05)


def test_intervals_for_hazard_ratios(fitted):
    data, fit, _ = fitted
    assert_allclose(fit.focus(lambda b: np.exp(b["x0"])).conf_int().iloc[0], np.exp(fit.conf_int().loc["x0"]))
    linear = fit.get_prediction(data[:5], which="linear").conf_int(method="largest")
    assert_allclose(fit.get_prediction(data[:5]).conf_int(method="largest"), np.exp(linear))


def test_pairs_bootstrap_of_two_subjects():
    """Each resample has one cluster twice, or each once."""
    data = simulate(15, 80, late=True).assign(cluster=np.arange(80) % 2)
    twice = [cox(LATE, pd.concat([rows, rows])).params for _, rows in data.groupby("cluster")]
    fit = cox(LATE, data)
    replicates = fit.bootstrap(30, groups="cluster", rng=0).replicates.to_numpy()
    gaps = np.abs(replicates[:, None] - np.array([*twice, fit.params])).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-7 and set(gaps.argmin(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("kind", ["pairs", "parametric"])
def test_bootstrap_of_one_model_finds_its_standard_errors(kind, ties):
    fit = cox(f"{PLAIN} + strata(site)", simulate(16, 800, ties=ties, strata=2), candidates=[X])
    boot = fit.bootstrap(1000, kind=kind, rng=0)
    assert boot.n_failed == 0
    assert_allclose(boot.bse, fit.bse, rtol=0.15)
    assert_allclose((boot.replicates.mean() - fit.params) / fit.bse, 0, atol=0.25)


def test_coverage(fitted):
    result = fitted[1].coverage(600, params={"x0": 0.6, "x1": 0}, methods=["largest"], rng=0)
    assert (result.n_defined == 600).all()
    assert_allclose(result.coverage, 0.95, atol=0.03)


def figures(**options):
    data = simulate(17, 1500, 9, ties=True, late=True, strata=3)
    fit, small = cox("Surv(start, time, status) ~ . + strata(site)", data, **options), cox(PLAIN, data[:90])
    parts = [fit.params, fit.cov_params(), fit.table().weight, fit.survival(data[:3], TIMES)]
    parts += [small.bootstrap(99, kind=kind, rng=0, **options).replicates for kind in ("pairs", "parametric")]
    parts += [small.coverage(10, methods=["default"], rng=0, executor=options.get("executor"))]
    return np.concatenate([np.ravel(part) for part in parts])


def test_threads_and_processes_give_the_same_bits():
    expected = figures(threads=1)
    assert_array_equal(figures(threads=3), expected)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(figures(executor=pool), expected)


def test_pickling(fitted):
    data, fit, _ = fitted
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == str(fit.summary())
    assert_array_equal(copy.survival(data, TIMES), fit.survival(data, TIMES))
    assert_array_equal(*(each.bootstrap(5, groups="site", rng=0).replicates for each in (copy, fit)))


@pytest.mark.parametrize("response", [["time", "status"], ["start", "time", "status"]])
def test_arrays(response):
    data = simulate(18, late=True)
    fit = cox(f"Surv({', '.join(response)}) ~ x0 + x1 + x2", data)
    for x, y in [
        (data[X].to_numpy(), data[response].to_numpy()),
        (data[X], data[response]),
        (data[X + response], response),
    ]:
        assert_same(fit, other := akaike.average_arrays(x, y, family="cox"))
        assert_allclose(other.survival(x[:4], TIMES), fit.survival(data[:4], TIMES))


@pytest.mark.parametrize(
    ("status", "said"), [("status", "is 1"), ("status == 1", "is True"), ("status + 1", "is 2")]
)
def test_codings_of_the_status(status, said):
    data = simulate(19)
    assert_same(cox(PLAIN, data), fit := cox(PLAIN.replace("status", status), data))
    assert said in str(fit.summary())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("time", -1, "positive or zero, but is -1"),
        ("start", -0.5, "positive or zero, but is -0.5"),
        ("start", 1e3, "but is"),
        ("time", 0, "later than .*start.*, but is 0"),
        ("time", np.inf, "inf"),
        ("status", 2, "0 for censoring or 1 .* but is 2"),
        ("status", 0.5, "0 for censoring or 1 .* but is 0.5"),
        ("status", -1, "0 for censoring or 1 .* but is -1"),
        ("shift", np.inf, "inf"),
    ],
)
def test_a_bad_value_is_refused_by_its_row(column, value, message):
    data = simulate(20).astype(float)
    data.loc[17, column] = value
    with pytest.raises(AkaikeError, match=f"{column}.*{message}.* row 17"):
        cox(LATE, data, freq_weights=1 * (data.index != 3))


def test_a_third_status_among_ones_and_twos():
    data = simulate(20)
    for third in (0, 3):
        status = np.where(data.index == 17, third, data.status + 1)
        with pytest.raises(AkaikeError, match=f"is {third} at row 17"):
            cox(PLAIN, data.assign(status=status))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time, 0 * status) ~ x0", {}, "no events"),
        ("Surv(time, fate) ~ x0", {}, "say which value is the event"),
        ("Surv(fate, status) ~ x0", {}, "fate"),
        ("Surv(time) ~ x0", {}, r"write Surv\(time, status\)"),
        ("time ~ x0", {}, "needs times and statuses"),
        ("Surv(time, status) ~ 1", {}, "nothing to estimate"),
        ("Surv(time, status) ~ x0:strata(site)", {}, "on its own"),
        (PLAIN, {"family": "poisson"}, "cox"),
        ("time ~ x0 + strata(site)", {"family": "gaussian"}, "cox"),
        (PLAIN, {"var_weights": "time"}, "takes no var_weights"),
        (PLAIN, {"freq_weights": np.full(60, 10**9)}, "limit"),
        (PLAIN, {"link": "logit"}, "link"),
        (PLAIN, {"c_hat": 2}, "c_hat"),
        (PLAIN, {"criterion": "mallows"}, "Gaussian"),
    ],
)
def test_refused_fits(formula, options, message):
    data = simulate(21)
    with pytest.raises(AkaikeError, match=message):
        fate = np.where(data.status, "died", "left")
        akaike.average(formula, data.assign(fate=fate), **{"family": "cox"} | options)


def test_refused_uses():
    fit = cox(LATE, data := simulate(22, late=True))
    for call, message in [
        (lambda: fit.bootstrap(5, kind="parametric"), "start-stop"),
        (lambda: fit.coverage(5), "start-stop"),
        (lambda: fit.bootstrap(5, kind="wild"), "Gaussian"),
        (lambda: fit.survival(data, [1, -1]), "times"),
        (lambda: fit.survival(data, [np.nan]), "times"),
        (lambda: akaike.average("time ~ x0", data).survival(data, [1]), "cox"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            call()
