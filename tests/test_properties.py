"""Invariants over random cases of every kind of model.

AKAIKE_CASES is the number of cases in all. With pytest-xdist, this runs a large study on two processes and
lists every case that fails, each as a call of `check_case` that repeats it:

    AKAIKE_CASES=100000 OMP_NUM_THREADS=1 pytest tests/test_properties.py -n 2
"""

import os
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import akaike
import random_cases
from akaike import AkaikeError, AkaikeWarning
from random_cases import complete_rows, pick, with_information_criterion, without

CASES = int(os.environ.get("AKAIKE_CASES", 400))
BATCH = 100
METHODS = ["hjort-claeskens", "largest", "buckland", "revised", "mata", "asymptotic", "post-aic"]
#: The variance of a term with less weight than this underflows.
UNDERFLOW = 1e-150
#: Where every score is 0, so is a sandwich, and the figures are rounding error.
ROUNDING = 1e-9
#: Half the relative error that test_mixed.py allows a mixed model's variances.
MIXED_BSE = 5e-4
#: A sampled search's. It is loose, for speed.
TOLERANCE = 0.02


def attempt(call, *arguments, **options):
    """The result, or None for the one exception that is allowed."""
    try:
        return call(*arguments, **options)
    except AkaikeError:
        return None


def average(case, container=pd.DataFrame, **options):
    return attempt(akaike.average, case.formula, container(case.data), **case.options | options)


def assert_same_estimates(params, bse, expected, case):
    """Compares on the scale of each coefficient and its standard error."""
    names, finite = expected.params.index, np.isfinite(expected.params)
    assert (np.isfinite(params[names]) == finite).all()
    size = (expected.bse + np.abs(expected.params))[finite] + (
        ROUNDING if "cov_type" in case.options else UNDERFLOW
    )
    assert_allclose((params[names] - expected.params)[finite] / size, 0, atol=1e-5)
    assert_allclose(
        (bse[names] - expected.bse)[finite] / size, 0, atol=MIXED_BSE if "|" in case.shared else 1e-4
    )


def assert_same_weights(fit, expected):
    assert (fit.nobs, fit.n_models, fit.n_skipped) == (expected.nobs, expected.n_models, expected.n_skipped)
    scores = [np.sort(each.table(top=None)["score"]) for each in (fit, expected)]
    assert_allclose(*scores, rtol=1e-7, atol=1e-6)
    assert_allclose(fit.importance[expected.importance.index], expected.importance, atol=1e-6)


def check_invariance(rng, case):
    """The order of rows and terms, the units of x0 and the kind of table change nothing."""
    fit = average(case)
    rows, unit = rng.permutation(len(case.data["y"])), 10.0 ** rng.integers(-9, 10)
    if case.options.get("cov_type") == "HAC":
        rows = slice(None, None, -1)
    data = {name: values[rows] * unit if name == "x0" else values[rows] for name, values in case.data.items()}
    container = pick(rng, pd.DataFrame, pl.DataFrame, pa.table, dict)
    other = average(case._replace(data=data, terms=rng.permutation(case.terms)), container)
    assert (fit is None) == (other is None)
    if fit is None:
        return None

    table = fit.table(top=None)
    assert table["weight"].sum() == pytest.approx(1, abs=1e-7)
    assert len(table) == fit.n_models - fit.n_skipped and fit.importance.dropna().between(0, 1).all()
    assert fit.n_skipped or fit.importance.notna().all()
    assert_same_weights(other, fit)
    units = np.where(other.params.index.str.contains("x0"), unit, 1.0)
    assert_same_estimates(other.params * units, other.bse * units, fit, case)
    return fit


def check_sandwich(rng, case):
    """A sandwich is as invariant as the rest, and changes no weight or estimate."""
    if fit := check_invariance(rng, case):
        plain = average(case._replace(options=without(case.options, "cov_type", "groups", "maxlags")))
        assert_same_weights(fit, plain)
        assert_same_estimates(fit.params, plain.bse, plain, case)
    return fit


def check_sampled(rng, case):
    """A sampled search finds an exact one's importances, within the errors that it states."""
    options = with_information_criterion(case.options)
    if isinstance(options.get("candidates"), list):
        options = without(options, "candidates")
    case = case._replace(options=options)
    exact = average(case, search="exact")
    fit = exact and average(case, search="sample", tolerance=TOLERANCE, rng=rng)
    if fit:
        assert fit.search == "sample" or fit.n_models == 1
        assert not (fit.importance_error > TOLERANCE / 2.5).any()
        # A normal error passes 7 standard errors once in 4e11. Models too rare to be drawn add no stated
        # error, but hold far less weight than the tolerance.
        bound = 7 * fit.importance_error + TOLERANCE / 10
        assert not (np.abs(fit.importance - exact.importance) > bound).any()
        assert fit.table(1)["score"].iloc[0] == pytest.approx(exact.table(1)["score"].iloc[0], 1e-7, 1e-6)
    return fit


def check_items(many, cases):
    """Each item is its own case's average. Returns one that has a fit."""
    found = None
    for name, case in cases.items():
        single = average(case)
        # Alone, an item with one level of f is refused. Among many, it only loses the candidates with f.
        if single is None and "f" in case.terms and len(set(complete_rows(case)["f"])) == 1:
            continue
        assert (single is None) == (many is None or name in many.errors.index)
        if single:
            assert many.nobs[name] == single.nobs
            assert_allclose(many.importance.loc[name][single.importance.index], single.importance, atol=1e-6)
            # Factors are coded once for all items, so one that loses a column can have other contrasts.
            if set(single.params.index) == set(many.params):
                assert_same_estimates(many.params.loc[name], many.bse.loc[name], single, case)
            found = name
    return found and many[found]


def check_many(rng, case):
    y = case.data["y"]
    responses = {"y": y, "holed": np.where(rng.random(len(y)) < 0.1, np.nan, y), "noise": rng.permutation(y)}
    formula, data = case._replace(response="").formula, pd.DataFrame(without(case.data, "y"))
    many = attempt(akaike.average_many, formula, pd.DataFrame(responses), data=data, **case.options)
    return check_items(
        many, {name: case._replace(data=case.data | {"y": values}) for name, values in responses.items()}
    )


def check_by(rng, case):
    data = pd.DataFrame(case.data).assign(part=rng.choice(["p", "q"], len(case.data["y"])))
    many = attempt(akaike.average_by, case.formula, data, by="part", **case.options)
    return check_items(many, {name: case._replace(data=rows) for name, rows in data.groupby("part")})


def built_in_if_regular(case):
    """The built-in family's average, unless it is refused or warns, as of separated or skipped candidates."""
    with warnings.catch_warnings(record=True, action="always", category=AkaikeWarning) as caught:
        fit = average(case)
    return None if caught else fit


def check_likelihood(rng, case):
    """A logistic or Poisson likelihood, written out, gives the built-in family's average."""
    y = case.data["y"]
    x = np.column_stack([np.ones(len(y)), *(case.data[term] for term in case.terms)])

    def loglik(theta):
        eta = x @ theta
        if case.options["family"] == "binomial":
            return y @ eta - np.logaddexp(0, eta).sum()
        return y @ eta - np.exp(eta).sum() - special.gammaln(y + 1).sum()

    start, options = dict.fromkeys(["Intercept", *case.terms], 0.0), without(case.options, "family")
    fit = attempt(akaike.average_likelihood, loglik, start, n=len(y), keep=["Intercept"], **options)
    if expected := built_in_if_regular(case):
        assert_same_weights(fit, expected)
        assert_same_estimates(fit.params, fit.bse, expected, case)
    return fit


def check_fits(rng, case):
    """statsmodels' fits, through `average_fits` and `compare`, give the built-in family's average."""
    model = {"gaussian": sm.OLS, "binomial": sm.Logit, "poisson": sm.Poisson}[case.options["family"]]
    results = []

    def fitter(formula, data):
        columns = ["Intercept", *(term for term in case.terms if term in formula)]
        with warnings.catch_warnings(action="ignore"):
            unfitted = model(data["y"], data.assign(Intercept=1.0)[columns])
            results.append(unfitted.fit() if model is sm.OLS else unfitted.fit(disp=0, maxiter=200))
        return results[-1]

    options = without(case.options, "family")
    fit = attempt(akaike.average_fits, fitter, case.formula, pd.DataFrame(case.data), **options)
    if expected := built_in_if_regular(case):
        assert_same_weights(fit, expected)
        assert_same_estimates(fit.params, fit.bse, expected, case)
        if "prior" not in options:
            compared = akaike.compare(results, **options).average()
            assert_same_estimates(compared.params, compared.bse, expected, case)
    return fit


def check_predictions(fit, case):
    is_cox = case.options["family"] == "cox"
    if is_cox:
        curves = fit.survival(None, [0, 0.3, 1, 4, 1e9]).to_numpy()
        assert (curves >= 0).all() and (np.diff(curves, axis=0, prepend=1) <= 1e-12).all()
    # A hazard ratio has no bound, so a monotone likelihood can make it infinite.
    assert np.isfinite(fit.predict()).all() or (is_cox and not np.isfinite(fit.params).all())


def check_limits(estimate, **options):
    limits = attempt(estimate.summary_frame, **options)
    assert limits is None or not (limits["lower"] > limits["upper"]).any()


def check_pvalues(fit):
    """A p-value is below 0.05 just where the 95% interval excludes 0."""
    pvalues, (lower, upper) = fit.pvalues, fit.conf_int().to_numpy().T
    assert pvalues.dropna().between(0, 1).all()
    clear = np.abs(pvalues - 0.05) > 1e-6
    assert ((pvalues < 0.05) == ((lower > 0) | (upper < 0)))[clear].all()


def check_subset(fit):
    table = fit.subset(delta=2).table(top=None)
    assert table["weight"].sum() == pytest.approx(1) and np.ptp(table["score"]) <= 2 + 1e-6


def check_best_model(fit):
    assert fit.model().loglik == pytest.approx(fit.table(1, params=True)["loglik"].iloc[0])


def use(rng, fit):
    """Some of what users do next, of which nothing may fail but by an AkaikeError."""
    name = fit.params.index[-1]
    estimates = [
        lambda: fit,
        lambda: fit.scaled,
        fit.get_prediction,
        lambda: fit.focus(lambda b: np.exp(b[name])),
    ]
    if estimate := attempt(pick(rng, *estimates)):
        check_limits(estimate, method=pick(rng, *METHODS), n_draws=40, rng=0)
    kind = pick(rng, "pairs", "parametric", "residual", "wild")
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
    attempt(pick(rng, *actions))
    reports = [
        lambda: check_pvalues(fit),
        lambda: check_subset(fit),
        lambda: check_best_model(fit),
        lambda: check_limits(fit, method="mixture"),
        lambda: check_limits(fit.get_prediction(), obs=True),
        lambda: ((summary := fit.summary()).as_latex(), summary.as_html(), summary.as_csv()),
    ]
    attempt(pick(rng, *reports))


#: How each kind of case is drawn and checked, and its percentage of the cases.
KINDS = {
    "plain": (random_cases.regression, check_invariance, 44),
    "hard": (random_cases.hard_link, check_invariance, 10),
    "cox": (random_cases.survival, check_invariance, 18),
    "mixed": (random_cases.mixed, check_invariance, 6),
    "generalised mixed": (random_cases.generalised_mixed, check_invariance, 3),
    "sandwich": (random_cases.sandwich, check_sandwich, 6),
    "sampled": (random_cases.any_model, check_sampled, 4),
    "many": (random_cases.regression, check_many, 3),
    "by": (random_cases.any_model, check_by, 2),
    "likelihood": (partial(random_cases.textbook, families=("binomial", "poisson")), check_likelihood, 2),
    "fits": (random_cases.textbook, check_fits, 2),
}


def check_case(seed, kind="plain"):
    """Whether the case had an average."""
    rng, (draw, check, _) = np.random.default_rng(seed), KINDS[kind]
    case = draw(rng)
    with warnings.catch_warnings(action="ignore", category=AkaikeWarning):
        if fit := check(rng, case):
            if kind not in ("likelihood", "fits"):
                check_predictions(fit, case)
            use(rng, fit)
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


@pytest.mark.parametrize("seed", [174, 538, 583, 600, 689, 879, 2764, 3098, 3130, 3884, 4268])
def test_mixed_models_with_few_rows_to_spare(seed):
    check_case(seed, "mixed")


@pytest.mark.parametrize("seed", [87, 1055, 1857, 2156, 2485, 2658, 2803, 2877, 3566, 4512, 5064])
def test_several_maxima_of_laplaces_approximation(seed):
    check_case(seed, "generalised mixed")


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        (588, "cox"),
        (1586, "sandwich"),
        (2702, "sampled"),
        (2822, "mixed"),
        *((seed, "generalised mixed") for seed in (1326, 1410, 2122)),
    ],
)
def test_degenerate_cases(seed, kind):
    """Nothing to explain, a separated sandwich, an impossible term, and groups too few or too small."""
    check_case(seed, kind)


def batches():
    for kind, (*_, percentage) in KINDS.items():
        seeds = range(CASES * percentage // 100)
        for first in seeds[::BATCH]:
            yield pytest.param(kind, seeds[first : first + BATCH], id=f"{kind}-{first}")


@pytest.mark.parametrize(("kind", "seeds"), list(batches()))
def test_invariants(kind, seeds):
    fitted, failures = 0, []
    for seed in seeds:
        try:
            fitted += check_case(seed, kind)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust is not an Exception.
            error.add_note(f"check_case({seed}, {kind!r})")
            failures.append(error)
    if failures:
        raise BaseExceptionGroup(", ".join(error.__notes__[-1] for error in failures), failures)
    # Refusing every case would satisfy the invariants.
    assert fitted > len(seeds) / 4
