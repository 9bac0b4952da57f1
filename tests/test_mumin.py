"""Agreement with MuMIn's dredge and model.avg, whose results oracles/mumin.R froze."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import akaike
from frozen import aligned, key, load

REFERENCE = load("mumin")["cases"]

HALD = "y ~ x1 + x2 + x3 + x4"
BIRTHS = "bwt ~ age + lwt + race * smoke + ui"
RISK = "low ~ age + lwt + race * smoke + ht"
ABSENCE = "Days ~ Eth * Age + Sex + Lrn"
FUEL = "mpg ~ wt + hp + qsec + am"
CLAIMS = "Claims ~ C(District) + Group + Age + offset(log(Holders))"
CASES = {
    "cement_aic": ("cement", HALD, {}),
    "cement_aicc": ("cement", HALD, {"criterion": "aicc"}),
    "cement_bic": ("cement", HALD, {"criterion": "bic"}),
    "swiss_aicc": ("swiss", "Fertility ~ .", {"criterion": "aicc"}),
    "births_aic": ("birthwt", BIRTHS, {}),
    "births_bic": ("birthwt", BIRTHS, {"criterion": "bic"}),
    "weights_and_offset": (
        "mtcars",
        f"{FUEL} + offset(log(disp))",
        {"criterion": "aicc", "var_weights": "carb"},
    ),
    "logit": ("birthwt", RISK, {"family": "binomial"}),
    "probit": ("birthwt", RISK, {"family": "binomial", "link": "probit", "criterion": "aicc"}),
    "cloglog": ("birthwt", RISK, {"family": "binomial", "link": "cloglog", "criterion": "bic"}),
    "trials": (
        "esoph",
        "ncases ~ agegp + alcgp + tobgp",
        {"family": "binomial", "criterion": "bic", "trials": "n"},
    ),
    "poisson_offset": ("insurance", CLAIMS, {"family": "poisson", "criterion": "aicc"}),
    "qaicc": ("quine", ABSENCE, {"family": "poisson", "criterion": "aicc", "c_hat": "pearson"}),
    "negative_binomial": ("quine", ABSENCE, {"family": "negative_binomial"}),
    "gamma_log": ("mtcars", FUEL, {"family": "gamma"}),
    "gamma_inverse": ("mtcars", FUEL, {"family": "gamma", "link": "inverse"}),
    "inverse_gaussian": ("mtcars", FUEL, {"family": "inverse_gaussian", "criterion": "aicc"}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, dataset):
    name, formula, options = CASES[request.param]
    data = dataset(name)
    if "trials" in options:
        data["n"] = data.ncases + data.ncontrols
    return SimpleNamespace(
        fit=akaike.average(formula, data, **options),
        data=data,
        reference=REFERENCE[request.param],
        tolerance=1e-6 if "family" in options else 1e-8,
    )


def test_every_reference_is_used():
    assert CASES.keys() == REFERENCE.keys()


def test_models(case):
    expected = case.reference["models"]
    table = case.fit.table(top=None)
    assert [set(map(key, terms)) for terms in table.terms] == [
        {key(term) for term in terms.split(" + ") if term} for terms in expected["terms"]
    ]
    # R's df leaves out the parameter that c_hat adds.
    assert_allclose(table.k, np.add(expected["df"], "c_hat" in case.reference), rtol=0)
    assert_allclose(table.loglik, expected["loglik"], rtol=1e-10)
    assert_allclose(table.score, expected["score"], rtol=1e-10)
    assert_allclose(table.weight, expected["weight"], rtol=case.tolerance)


@pytest.mark.parametrize("kind", ["full", "conditional"])
def test_coefficients(case, kind):
    expected = case.reference[kind]
    estimate = case.fit if kind == "full" else case.fit.scaled
    assert_allclose(aligned(estimate.params, expected["name"]), expected["estimate"], rtol=case.tolerance)
    assert_allclose(aligned(estimate.bse, expected["name"]), expected["se"], rtol=case.tolerance)


def test_importance(case):
    expected = case.reference["importance"]
    assert_allclose(aligned(case.fit.importance, expected), list(expected.values()), rtol=case.tolerance)


@pytest.mark.parametrize("which", ["mean", "linear"])
def test_predictions(case, which):
    expected, rows = case.reference[which], case.reference["rows"]
    new = case.data.iloc[rows]
    assert_allclose(case.fit.predict(new, which=which), expected["fit"], rtol=case.tolerance)
    assert_allclose(case.fit.predict(which=which)[rows], expected["fit"], rtol=case.tolerance)
    assert_allclose(case.fit.get_prediction(new, which=which).bse, expected["se.fit"], rtol=case.tolerance)
