"""Awkward statsmodels results. Separated ones are checked against fits to the rows that are not."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=150), "f": np.tile(list("abc"), 50)})
# The reference level has only zeros, so the other levels' means are differences of infinite coefficients.
IS_FINITE = DATA["f"] != "a"
UNDERDISPERSED = DATA.assign(y=RNG.binomial(6, 0.5, 150) * IS_FINITE)
OVERDISPERSED = DATA.assign(y=RNG.negative_binomial(2, 0.4, 150) * IS_FINITE)
CATEGORIES = DATA.assign(y=RNG.integers(3, size=150) * IS_FINITE)
NEW = pd.DataFrame({"f": ["b", "c"], "x": 0.3})
FORMULA = "y ~ f + x"


def table(result):
    return akaike.compare([result]).get_prediction(NEW).summary_frame()


def test_a_negative_binomial_without_overdispersion():
    found = table(smf.negativebinomial(FORMULA, UNDERDISPERSED).fit(disp=0, maxiter=500))
    poisson = smf.glm(FORMULA, UNDERDISPERSED[IS_FINITE], family=sm.families.Poisson()).fit()
    expected = poisson.get_prediction(NEW)
    assert_allclose(found["estimate"], expected.predicted_mean, rtol=1e-3)
    assert_allclose(found["se"], expected.se_mean, rtol=1e-3)


def test_a_multinomial():
    found = table(smf.mnlogit(FORMULA, CATEGORIES).fit(disp=0, maxiter=20))
    expected = table(smf.mnlogit(FORMULA, CATEGORIES[IS_FINITE]).fit(disp=0))
    assert_allclose(found, expected, rtol=1e-5)


def test_an_error_that_rounding_has_swamped_is_refused():
    expected = smf.negativebinomial(FORMULA, OVERDISPERSED[IS_FINITE]).fit(disp=0).get_prediction(NEW)
    model = smf.negativebinomial(FORMULA, OVERDISPERSED)
    fitted = model.fit(disp=0, maxiter=500, gtol=1e-8).params.to_numpy()

    def stopped_at(intercept):
        """The same fit, moved along the separating direction. Its variance there is near exp(-intercept)."""
        params = fitted + (intercept - fitted[0]) * np.array([1, -1, -1, 0, 0])
        return model.fit(start_params=params, disp=0, method="newton", maxiter=1)

    assert_allclose(table(stopped_at(-18))["se"], expected.se, rtol=1e-3)
    far = akaike.compare([stopped_at(-29)])
    assert_allclose(far.predict(NEW), expected.predicted, rtol=1e-3)
    with pytest.raises(AkaikeError, match="separated, rounding has swamped its covariance"):
        far.get_prediction(NEW).summary_frame()


def test_an_unknown_object_is_refused_without_statsmodels():
    code = """
import sys
sys.modules["statsmodels"] = None
import akaike
try:
    akaike.compare([1.0, "2.0"])
except akaike.AkaikeError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "must be a score, an akaike.Fit or a statsmodels result, not str" in done.stdout


def test_a_multinomials_labels_may_hold_brackets():
    labels = pd.Series(np.array(["[0, 1)", "[1, 2)", "[2, 3)"])[CATEGORIES["y"]])
    x = sm.add_constant(DATA[["x"]])
    predicted = akaike.compare([sm.MNLogit(labels, x).fit(disp=0)]).get_prediction(x[:1]).summary_frame()
    assert list(predicted.index.get_level_values(-1)) == ["[0, 1)", "[1, 2)", "[2, 3)"]
