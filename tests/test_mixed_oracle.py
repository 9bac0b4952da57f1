"""Agreement with lme4, glmmTMB and MuMIn, whose results oracles/mixed.R froze."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import akaike
from frozen import key, load

REFERENCE = load("mixed")["cases"]
#: For estimates, in standard errors; for all else, relative to the largest of its kind.
TOLERANCE = 1e-4

HERDS = "incidence ~ C(period) + (1 | herd)"
CASES = {
    "slope": ("orthodont", "distance ~ age * sex + (age | subject)", {}),
    "uncorrelated": ("sleepstudy", "reaction ~ days + (days || subject)", {}),
    "nested": ("oats", "yield ~ nitro * variety + (1 | block/variety)", {}),
    "crossed": ("penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", {}),
    "singular": ("orchardsprays", "log(decrease) ~ treatment + (1 | rowpos) + (1 | colpos)", {}),
    "trials": ("cbpp", HERDS, {"family": "binomial", "trials": "size"}),
    "cloglog": ("cbpp", HERDS, {"family": "binomial", "trials": "size", "link": "cloglog"}),
    "probit": ("bacteria", "y ~ trt + week + (1 | id)", {"family": "binomial", "link": "probit"}),
    "poisson_slope": (
        "epil",
        "y ~ trt + period + offset(log(base)) + (period | subject)",
        {"family": "poisson"},
    ),
    "observation_level": (
        "grouseticks",
        "ticks ~ C(year) + altitude + (1 | location) + (1 | brood) + (1 | index)",
        {"family": "poisson"},
    ),
    "negative_binomial": (
        "epil",
        "y ~ trt + period + log(base) + (1 | subject)",
        {"family": "negative_binomial"},
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, dataset):
    name, formula, options = CASES[request.param]
    data = dataset(name)
    if name == "grouseticks":
        data["altitude"] = (data.height - 450) / 100

    def average(**more):
        return akaike.average(formula, data, criterion="aicc", **options, **more)

    return SimpleNamespace(fit=average(), average=average, data=data, reference=REFERENCE[request.param])


def places(ours, theirs):
    by_key = {key(name): place for place, name in enumerate(ours)}
    return [by_key[key(name)] for name in theirs]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=TOLERANCE * np.abs(expected).max())


def test_every_reference_is_used():
    assert CASES.keys() == REFERENCE.keys()


def test_models(case):
    table, models = case.fit.table(top=None), case.reference["models"]
    assert [set(map(key, terms)) for terms in table.terms] == [set(map(key, m["terms"])) for m in models]
    assert table.k.tolist() == [model["df"] for model in models]
    assert_allclose(table.loglik, [model["loglik"] for model in models], rtol=0, atol=1e-7)
    assert_allclose(table.weight, case.reference["weights"], rtol=1e-6)


def test_each_models_estimates(case):
    for terms, model in zip(case.fit.table(top=None).terms, case.reference["models"], strict=True):
        fit = case.average(candidates=[terms])
        order, se = places(fit.params.index, model["name"]), np.sqrt(np.diag(model["covariance"]))
        assert_allclose((fit.params.iloc[order] - model["estimate"]) / se, 0, atol=TOLERANCE)
        assert_close(
            fit.cov_params().iloc[order, order] / np.outer(se, se), model["covariance"] / np.outer(se, se)
        )


def test_variance_components(case):
    best, table = case.reference["models"][0], case.fit.variance_components
    # lme4 names a factor's second term "subject.1".
    expected = {
        (key(group.removesuffix(".1")), key(term)): (np.sqrt(row[term]), covariance, term)
        for group, covariance in best["components"].items()
        for term, row in covariance.items()
    }
    for (group, term), row in table.iterrows():
        if group in ("Residual", "Overdispersion"):
            assert_close(row.sd, best["sigma"] ** (1 if group == "Residual" else -0.5))
            continue
        sd, covariance, name = expected.pop((key(group), key(term)))
        assert_allclose(row.sd, sd, rtol=TOLERANCE, atol=TOLERANCE * best["sigma"])
        if len(covariance) > 1 and term != "Intercept":
            intercept = covariance["(Intercept)"]
            assert_close(row["corr Intercept"], intercept[name] / sd / np.sqrt(intercept["(Intercept)"]))
    assert not expected


def test_the_singular_case_is_singular():
    assert REFERENCE["singular"]["models"][0]["components"]["colpos"]["(Intercept)"]["(Intercept)"] < 1e-12


def test_modes(case):
    effects, sigma = case.fit.random_effects, case.reference["models"][0]["sigma"]
    by_key = {key(group): table for group, table in effects.items()}
    assert by_key.keys() == set(map(key, case.reference["modes"]))
    for group, columns in case.reference["modes"].items():
        table = by_key[key(group)]
        for place, modes in zip(places(table.columns, columns), columns.values(), strict=True):
            actual = table.iloc[places(table.index, modes), place]
            assert_allclose(actual, list(modes.values()), rtol=TOLERANCE, atol=TOLERANCE * sigma)


def test_averages(case):
    if "full" not in case.reference:
        assert case.fit.n_models == 1
        return
    for kind, estimate in (("full", case.fit), ("conditional", case.fit.scaled)):
        expected = case.reference[kind]
        order = places(estimate.params.index, expected["name"])
        gaps = (estimate.params.iloc[order] - expected["estimate"]) / expected["se"]
        assert_allclose(gaps, 0, atol=TOLERANCE)
        assert_allclose(estimate.bse.iloc[order], expected["se"], rtol=TOLERANCE)
    expected, importance = case.reference["importance"], case.fit.importance
    assert_allclose(importance.iloc[places(importance.index, expected)], list(expected.values()), rtol=1e-6)


@pytest.mark.parametrize(("kind", "random"), [("population", False), ("within_groups", True)])
def test_predictions(case, kind, random):
    rows = case.reference["rows"]
    assert_close(case.fit.predict(case.data.iloc[rows], random=random), case.reference[kind])
    assert_close(case.fit.predict(random=random)[rows], case.reference[kind])
