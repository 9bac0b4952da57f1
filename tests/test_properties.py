"""Invariants over random designs, families and constraints. AKAIKE_CASES sets how many are tried."""

import os
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import special

import akaike
from akaike import AkaikeError, AkaikeWarning, Subsets

CASES = int(os.environ.get("AKAIKE_CASES", 400))
BATCH = 100
LINKS = {
    "gaussian": ["identity"],
    "binomial": ["logit", "probit", "cloglog"],
    "poisson": ["log"],
    "negative_binomial": ["log"],
    "gamma": ["log", "inverse"],
    "inverse_gaussian": ["inverse"],
}
#: Links with an edge to their range, or with several maxima.
HARD_LINKS = {
    "gaussian": ["log", "inverse"],
    "binomial": ["log"],
    "poisson": ["identity"],
    "negative_binomial": ["identity"],
    "gamma": ["identity"],
    "inverse_gaussian": ["log", "identity"],
}
METHODS = ["hjort-claeskens", "largest", "buckland", "revised", "mata", "asymptotic", "post-aic"]


def random_case(rng):
    """Columns, terms and options. About half the cases are spoilt in some way that real data is."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def sometimes(chance=0.12):
        return rng.random() < chance

    n, p = pick(3, 6, 12, 25, 40, 70, 150, 300), pick(1, 2, 3, 3, 4, 6, 7)
    family = pick("gaussian", "gaussian", *LINKS)
    x = rng.normal(size=(n, p)) + pick(0, 1, 3) * rng.normal(size=(n, 1))
    if sometimes():
        x[:, -1] = pick(x[:, 0], x[:, 0] + x[:, p // 2], 1.0, x[:, -1] > 1.5)
    eta = np.clip(x @ (rng.normal(size=p) * pick(0, 0.1, 0.5, 3) * (rng.random(p) < 0.5)), -6, 6)
    trials = rng.integers(1, 9, n) if family == "binomial" and sometimes(0.3) else 1
    y = {
        "gaussian": lambda: eta + pick(1, 1, 1e-4) * rng.normal(size=n),
        "binomial": lambda: rng.binomial(trials, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(eta / 4) * rng.gamma(6, 1 / 6, n),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta / 8), 30),
    }[family]()
    terms = [f"x{j}" for j in range(p)]
    data = dict(zip(terms, x.T.copy(), strict=True)) | {"y": y.astype(float)}
    if sometimes(0.35):
        data["f"] = rng.choice(["a", "b", "c"], n, p=pick([0.3, 0.3, 0.4], [0.9, 0.07, 0.03]))
        terms += ["f", "f:x0"] if sometimes(0.4) else ["f"]
    if sometimes():
        data[pick("x0", "y")][rng.random(n) < 0.1] = pick(np.nan, np.nan, np.nan, np.inf)

    options = {
        "family": family,
        "link": pick(*LINKS[family]),
        "criterion": pick("aic", "aic", "aicc", "bic", "hqic", 0.5),
    }
    if family == "gaussian" and p < 5 and sometimes(0.3):
        options["criterion"] = pick("mallows", "jackknife")
    extras = {
        "offset": 0.1 * rng.random(n),
        "var_weights": rng.uniform(0.3, 3, n),
        "freq_weights": rng.integers(0, 4, n),
    }
    extras = {option: values for option, values in extras.items() if sometimes()}
    if np.ndim(trials):
        extras["trials"] = trials
    data |= extras
    options |= {option: option for option in extras}
    if sometimes(0.3):
        pair, other = (list(rng.choice(terms, 2)) for _ in range(2))
        rules = {"min_size": 1, "max_size": pick(1, 2, 4), "exclusive": [pair], "requires": dict([other])}
        options["candidates"] = Subsets(**{rule: value for rule, value in rules.items() if sometimes(0.4)})
    elif sometimes():
        options["candidates"] = [terms[:size] for size in range(len(terms) + 1)]
    for option, value in {
        "keep": [pick(*terms)],
        "prior": pick(0.1, 0.8),
        "c_hat": pick(2.0, "pearson"),
    }.items():
        if sometimes() and (option != "c_hat" or family in ("binomial", "poisson")):
            options[option] = value
    return data, terms, options


def attempt(call, *arguments, **options):
    """The result, or None for the one exception that is allowed."""
    try:
        return call(*arguments, **options)
    except AkaikeError:
        return None


def check_invariants(rng, data, terms, options, head="y ~"):
    fit = attempt(akaike.average, f"{head} {' + '.join(terms)}", pd.DataFrame(data), **options)
    rows, unit = rng.permutation(len(data["y"])), 10.0 ** rng.integers(-9, 10)
    changed = {name: values[rows] * unit if name == "x0" else values[rows] for name, values in data.items()}
    container = [pd.DataFrame, pl.DataFrame, pa.table, dict][rng.integers(4)]
    other = attempt(
        akaike.average, f"{head} {' + '.join(rng.permutation(terms))}", container(changed), **options
    )
    assert (fit is None) == (other is None)
    if fit is None:
        return None

    table = fit.table(top=None)
    assert table["weight"].sum() == pytest.approx(1, abs=1e-7)
    assert len(table) == fit.n_models - fit.n_skipped and fit.importance.dropna().between(0, 1).all()
    assert fit.n_skipped or fit.importance.notna().all()
    assert (other.nobs, other.n_models, other.n_skipped) == (fit.nobs, fit.n_models, fit.n_skipped)
    assert_allclose(np.sort(other.table(top=None)["score"]), np.sort(table["score"]), rtol=1e-7, atol=1e-6)
    assert_allclose(other.importance[fit.importance.index], fit.importance, atol=1e-6)
    names = fit.params.index
    units = np.where(names.str.contains("x0"), unit, 1.0)
    finite = np.isfinite(fit.params)
    assert (np.isfinite(other.params[names]) == finite).all()
    # The variance of a term with less weight than this underflows.
    size = (fit.bse + np.abs(fit.params))[finite] + 1e-150
    assert_allclose((other.params[names] * units - fit.params)[finite] / size, 0, atol=1e-5)
    assert_allclose((other.bse[names] * units - fit.bse)[finite] / size, 0, atol=1e-4)
    return fit


def use(rng, fit, is_cox):
    """Some of what users do next, of which nothing may fail but by an AkaikeError."""
    if is_cox:
        curves = fit.survival(None, [0, 0.3, 1, 4, 1e9]).to_numpy()
        assert (curves >= 0).all() and (np.diff(curves, axis=0, prepend=1) <= 1e-12).all()
    # A hazard ratio has no bound, so a monotone likelihood can make it infinite.
    assert np.isfinite(fit.predict()).all() or (is_cox and not np.isfinite(fit.params).all())
    name = fit.params.index[-1]
    estimates = [
        lambda: fit,
        lambda: fit.scaled,
        fit.get_prediction,
        lambda: fit.focus(lambda b: np.exp(b[name])),
    ]
    if estimate := attempt(estimates[rng.integers(4)]):
        limits = attempt(estimate.summary_frame, method=METHODS[rng.integers(7)], n_draws=40, rng=0)
        assert limits is None or not (limits["lower"] > limits["upper"]).any()
    kind = ["pairs", "parametric", "residual", "wild"][rng.integers(4)]
    actions = [
        lambda: str(pickle.loads(pickle.dumps(fit))),
        lambda: (fit.interpret(), fit.confidence_set(), fit.cov_params()),
        lambda: (
            repr(boot := fit.bootstrap(4, kind=kind, rng=0)),
            boot.scaled.conf_int(),
            boot.selection_frequency,
        ),
        lambda: fit.coverage(2, methods=["default"], rng=0),
    ]
    attempt(actions[rng.integers(4)])


def with_hard_link(rng, data, terms, options):
    options["link"] = str(rng.choice(HARD_LINKS[options["family"]]))
    if options["family"] == "gaussian":
        data["y"] = np.exp(data["y"] / 4)
    return data, terms, options


def as_survival(rng, data, terms, options):
    """Rows with a larger response fail sooner. Some cases have ties, late entry or strata."""
    n, spoilt = len(data["y"]), ~np.isfinite(data["y"])
    time = rng.exponential(size=n) * np.exp(-np.where(spoilt, 0, data["y"]).clip(-6, 6))
    start = time * rng.random(n) * (rng.random(n) < rng.choice([0.5, 1]))
    if grid := rng.choice([0, 0, 2, 20]):
        start, time = np.floor(grid * start), np.ceil(grid * time)
    data["y"], data["start"] = np.where(spoilt, data["y"], time), start
    data["status"], data["site"] = rng.random(n) < rng.choice([0.2, 0.7, 1]), rng.integers(3, size=n)
    head = rng.choice(["Surv(y, status) ~", "Surv(start, y, status) ~"]) + rng.choice(["", " strata(site) +"])
    shared = options.keys() - {"link", "trials", "var_weights", "c_hat"}
    return data, terms, {option: options[option] for option in shared} | {"family": "cox"}, head


VARIANTS = {"plain": lambda rng, *case: case, "hard": with_hard_link, "cox": as_survival}


def check_case(seed, variant="plain"):
    rng = np.random.default_rng(seed)
    case = VARIANTS[variant](rng, *random_case(rng))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AkaikeWarning)
        if fit := check_invariants(rng, *case):
            use(rng, fit, variant == "cox")
    return fit is not None


@pytest.mark.parametrize("seed", [2780, 8610, 50417, 52763, 53077, 53533, 63026, 75267, 75307, 76093])
def test_cases_at_the_edge(seed):
    """A c_hat of zero, a mean at its range's edge, a negative binomial's two maxima, slow separation."""
    check_case(seed)


@pytest.mark.parametrize("seed", [1025, 2812])
def test_maxima_at_several_corners_of_the_range(seed):
    assert check_case(seed, "hard")


@pytest.mark.parametrize("seed", [1756, 2752])
def test_dependent_columns_without_an_intercept(seed):
    assert check_case(seed, "cox")


@pytest.mark.parametrize(
    ("first", "variant"),
    [(first, "hard" if first // BATCH % 4 == 3 else "plain") for first in range(0, CASES, BATCH)]
    + [(first, "cox") for first in range(0, CASES // 2, BATCH)],
)
def test_invariants(first, variant):
    fitted = 0
    for seed in range(first, first + BATCH):
        try:
            fitted += check_case(seed, variant)
        except BaseException as error:
            error.add_note(f"check_case({seed}, {variant!r})")
            raise
    assert fitted > BATCH / 2
