"""Predictions of separated outside fits, against `average` and against the shares in the data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import akaike
from akaike import AkaikeError, AkaikeWarning

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=120), "z": RNG.normal(size=120), "f": np.tile(list("abc"), 40)})
DATA["x"] += 0.3 * np.sign(DATA["x"]) + 2
LEVELS = pd.DataFrame({"f": list("abc")})
BINARY = [
    lambda formula, data: smf.logit(formula, data).fit(disp=0, method="bfgs", gtol=1e-9, maxiter=500),
    lambda formula, data: smf.glm(formula, data, family=sm.families.Binomial()).fit(),
]
CATEGORICAL = [
    lambda formula, data: smf.mnlogit(formula, data).fit(disp=0, method="bfgs", gtol=1e-8, maxiter=500),
    lambda formula, data: OrderedModel.from_formula(formula, data).fit(
        disp=0, method="bfgs", gtol=1e-8, maxiter=500
    ),
]


@pytest.mark.parametrize("fitter", BINARY)
def test_complete_separation(fitter):
    data = DATA.assign(y=1 * (DATA["x"] > 2))
    expected = akaike.average("y ~ x + z", data, family="binomial")
    new = pd.DataFrame({"x": [-3.0, 1.0, 3.0, 9.0, np.nan], "z": 0.1})
    listed = akaike.compare([fitter(formula, data) for formula in ("y ~ x", "y ~ x + z")])
    fit = akaike.average_fits(fitter, "y ~ x + z", data)
    for each in (fit, pickle.loads(pickle.dumps(fit)), listed, listed.average()):
        assert_allclose(each.predict(data), data["y"], atol=1e-12)
        assert_allclose(each.predict(new), expected.predict(new), atol=1e-12)
    # Between the two classes, the data leave the limit open.
    with pytest.warns(AkaikeWarning, match="1 of 1 predictions are NaN"):
        assert np.isnan(fit.predict({"x": [2.0], "z": [0.0]})).all()


@pytest.mark.parametrize(
    "fitter", [*BINARY, lambda formula, data: smf.logit(formula, data).fit(disp=0, maxiter=28)]
)
def test_a_separated_reference_level_leaves_the_others_their_errors(fitter):
    data = DATA.assign(y=(np.random.default_rng(1).random(120) < 0.5) * (DATA["f"] != "a") * 1)
    rest = data[data["f"] != "a"]
    comparison = akaike.compare([fitter("y ~ f + x", data)])
    table = comparison.get_prediction(rest).summary_frame()
    expected = BINARY[1]("y ~ f + x", rest).get_prediction(rest)
    assert_allclose(table["estimate"], expected.predicted_mean, rtol=1e-5)
    assert_allclose(table["se"], expected.se_mean, rtol=1e-4)
    assert not np.any(comparison.predict(data[data["f"] == "a"]))


@pytest.mark.parametrize("fitter", CATEGORICAL)
def test_separated_categories(fitter):
    data = DATA.assign(y=np.where(DATA["x"] < 2, 0, 1))
    data.loc[data["x"] > 3, ["y", "x"]] += [1, 1]
    assert_allclose(akaike.compare([fitter("y ~ x", data)]).predict(data), np.eye(3)[data["y"]])

    data = DATA.assign(y=np.random.default_rng(2).integers(3, size=120) * (DATA["f"] != "a"))
    result = fitter("y ~ f", data)
    predicted = np.asarray(akaike.compare([result]).predict(LEVELS))
    assert list(predicted[0]) == [1, 0, 0]
    assert_allclose(predicted, result.predict(LEVELS), atol=1e-4)


def test_a_level_of_zero_counts():
    data = DATA.assign(y=np.random.default_rng(3).poisson(3, 120) * (DATA["f"] != "a"))
    data.loc[::4, "y"] = 0
    means = data.groupby("f")["y"].mean()
    poisson = smf.glm("y ~ f", data, family=sm.families.Poisson()).fit()
    assert_allclose(akaike.compare([poisson]).predict(LEVELS), means, rtol=1e-6)
    both = sm.ZeroInflatedPoisson.from_formula("y ~ f", data, exog_infl=poisson.model.data.orig_exog)
    with pytest.raises(AkaikeError, match="separation leaves both of its parts"):
        akaike.compare([both.fit(disp=0, maxiter=500, gtol=1e-8)]).predict(LEVELS)


@pytest.mark.filterwarnings("error::akaike.AkaikeWarning")
def test_a_missing_value_is_not_blamed_on_separation():
    data = DATA.assign(y=(DATA["z"] > 0) * (DATA["f"] != "a") * 1)
    with pytest.warns(AkaikeWarning):
        fit = akaike.average_fits(BINARY[1], "y ~ x + f", data)
    assert np.isnan(fit.predict({"x": [np.nan, 0], "f": ["b", "b"]})).tolist() == [True, False]
