"""`average_fits` against MuMIn's frozen output, for models that `average` does not fit."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import akaike
from frozen import load

CASES = load("fitters")["cases"]
TIGHT = {"method": "bfgs", "gtol": 1e-8, "maxiter": 1000, "disp": 0}

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")


def in_r(name):
    """A parameter's or term's name without brackets, in a form that both programs' names reduce to."""
    name = re.sub(r"^count_|\[T\.|[\[\]()]", "", name).replace("/", "|").replace(".0", "")
    return ":".join(sorted(re.sub(r"^(inflate|zm)_", "zero_", name).replace("const", "Intercept").split(":")))


def check(fit, case, rename=in_r, rtol=1e-4):
    table = fit.table(None)
    assert table["k"].tolist() == case["k"]
    assert_allclose(table["loglik"], case["loglik"], atol=1e-6)
    assert_allclose(table["weight"], case["weight"], atol=1e-6)
    importance = {in_r(term): value for term, value in case["importance"].items()}
    assert_allclose(fit.importance, [importance[in_r(term)] for term in fit.importance.index], atol=1e-6)
    for estimate, expected in [(fit, case["full"]), (fit.scaled, case["scaled"])]:
        names = [in_r(name) for name in expected["name"]]
        rows = [names.index(rename(name)) for name in estimate.params.index]
        assert len(rows) == len([name for name in names if name != "phi"])
        se = np.array(expected["se"])[rows]
        assert_allclose((estimate.params - np.array(expected["estimate"])[rows]) / se, 0, atol=rtol)
        assert_allclose(estimate.bse, se, rtol=rtol)
    assert fit.conf_int().equals(fit.conf_int(method="largest"))


def test_zero_inflated(dataset):
    def fitter(formula, data):
        return sm.ZeroInflatedPoisson.from_formula(formula, data).fit(**TIGHT)

    formula, data = "art ~ fem + mar + kid5 + phd + ment", dataset("biochemists").eval("ment = ment / 10")
    check(akaike.average_fits(fitter, formula, data, criterion="aicc"), CASES["zero_inflated"])


def test_hurdle(dataset):
    def fitter(formula, data):
        return HurdleCountModel.from_formula(formula, data).fit(**TIGHT)

    fit = akaike.average_fits(fitter, "art ~ fem + mar + kid5 + phd", dataset("biochemists"))
    check(fit, CASES["hurdle"])
    data, weights = dataset("biochemists"), fit.table(None)["weight"]
    means = [fitter(f"art ~ {terms}", data).predict() for terms in weights.index]
    assert_allclose(fit.predict(data), weights.to_numpy() @ means, rtol=1e-6)


def test_beta(dataset):
    def fitter(formula, data):
        return BetaModel.from_formula(formula, data).fit(cov_type="eim", **TIGHT)  # As betareg does.

    formula, data = "I(food / income) ~ income * persons", dataset("foodexpenditure")
    check(akaike.average_fits(fitter, formula, data, criterion="aicc"), CASES["beta"])


def test_ordinal(dataset):
    def fitter(formula, data):
        return OrderedModel.from_formula(formula, data, distr="logit").fit(**TIGHT)

    fit = akaike.average_fits(fitter, "rating ~ temp * contact", dataset("wine"), criterion="aicc")
    check(fit, CASES["ordinal"])


def test_multinomial(dataset):
    def fitter(formula, data):
        return sm.MNLogit.from_formula(formula, data).fit(disp=0)

    def rename(name):
        column, category = re.fullmatch(r"(.*)\[(\w+)\]", name).groups()
        return in_r(f"{['High', 'Low', 'Medium'][int(category)]}({in_r(column)})")

    housing = dataset("housing")
    housing["sat"] = housing["sat"].astype("category").cat.codes
    households = housing.loc[housing.index.repeat(housing["freq"])]
    fit = akaike.average_fits(fitter, "sat ~ infl + type * cont", households)
    assert fit.importance.index.tolist() == ["infl", "type", "cont", "type:cont"]
    check(fit, CASES["multinomial"], rename)
