"""Transforms that depend on the order of the rows, against columns that pandas computes beforehand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import signal

from akaike import AkaikeError, AkaikeWarning, average

pytestmark = pytest.mark.filterwarnings("ignore:dropped")


@pytest.fixture
def gappy(frame):
    """Missing values in the response and in z, under an index that is not the rows' positions."""
    frame.loc[[4, 5, 20, 61], "y"] = frame.loc[[11, 40], "z"] = np.nan
    return frame.assign(a=frame.x > 0).set_axis(np.random.default_rng(1).permutation(90))


def previous(values):
    return np.concatenate([[np.nan], np.asarray(values)[:-1]])


def smoothed(values):
    return signal.lfilter([0.5], [1, -0.5], values)


def growth(values):
    return np.log(values).diff()


def two_lags(values):
    return pd.DataFrame({"one": values.shift(1), "two": values.shift(2)})


def standardised(values):
    return (values.to_numpy() - values.to_numpy().mean()) / values.to_numpy().std()


def assert_is_least_squares(formula, data, reference, columns, **options):
    expected = smf.ols(reference, columns).fit()
    fit = average(formula, data, **options)
    fit = average(formula, data, keep=list(fit.importance.index), **options)
    assert fit.nobs == expected.nobs
    assert_allclose(fit.params, expected.params, rtol=1e-8)


def grouped_window(d):
    return d.groupby("f").z.transform(lambda s: s.rolling(2).mean())


COLUMNS = {
    "lag(z)": lambda d: d.z.shift(),
    "lag(z, -2)": lambda d: d.z.shift(-2),
    "lag(lag(z))": lambda d: d.z.shift(2),
    "z.shift(1, fill_value=0)": lambda d: d.z.shift(1, fill_value=0),
    "z.shift().fillna(0)": lambda d: d.z.shift().fillna(0),
    "I((z - lag(z)).fillna(0))": lambda d: d.z.diff().fillna(0),
    "z.diff()": lambda d: d.z.diff(),
    "z.cumsum()": lambda d: d.z.cumsum(),
    "np.cumsum(x)": lambda d: d.x.cumsum(),
    "z.ffill()": lambda d: d.z.ffill(),
    "t.pct_change()": lambda d: d.t.pct_change(),
    "z.rolling(3).mean()": lambda d: d.z.rolling(3).mean(),
    "z.ewm(span=4).mean()": lambda d: d.z.ewm(span=4).mean(),
    "z.groupby(f).shift()": lambda d: d.groupby("f").z.shift(),
    "z.groupby(f).cumcount()": lambda d: d.groupby("f").cumcount(),
    "z.groupby(f).rolling(2).mean()": grouped_window,
    "I(2 * z.groupby(f).rolling(2).mean().reset_index(level=0, drop=True))": lambda d: 2 * grouped_window(d),
    "z.groupby(f).transform(lambda s: np.exp(s - s.shift()))": lambda d: np.exp(d.groupby("f").z.diff()),
    "I(x[::-1].cumsum().values[::-1])": lambda d: d.x[::-1].cumsum(),
    "I(t / t.iloc[4])": lambda d: d.t / d.t.iloc[4],
    "np.arange(len(x))": lambda d: np.arange(90),
    "np.roll(x, 1)": lambda d: np.roll(d.x, 1),
    "previous(z)": lambda d: d.z.shift(),
    "smoothed(x)": lambda d: smoothed(d.x),
    "growth(t)": lambda d: growth(d.t),
    "log(t).diff()": lambda d: growth(d.t),
    "I(z - lag(z))": lambda d: d.z.diff(),
    "I(lag(z) > 0)": lambda d: np.sign(d.z.shift()).clip(0),
    "lag(z > 0)": lambda d: np.sign(d.z.shift()).clip(0),
    "np.where(previous(z) > 0, 1, 0)": lambda d: np.sign(d.z.shift()).clip(0),
    "I(a & ~a.shift())": lambda d: (1.0 * d.a).diff().clip(0),
    "I(a - a.shift().fillna(False))": lambda d: 1.0 * d.a - d.a.shift(fill_value=False),
    "z.rolling(3).std()": lambda d: d.z.rolling(3).std(),
    "a.diff()": lambda d: (1.0 * d.a).diff(),
    "I((f != f.shift()).cumsum())": lambda d: (d.f != d.f.shift()).cumsum(),
    "k.map({0: 5}).fillna(k).shift()": lambda d: d.k.replace(0, 5).shift(),
    "x.where(x > 0).ffill()": lambda d: d.x.where(d.x > 0).ffill(),
    "lag(f)": lambda d: d.f.shift(),
    "C(lag(k % 3))": lambda d: (d.k % 3).shift().astype("category"),
}


@pytest.mark.parametrize("term", COLUMNS)
def test_all_the_rows_are_seen(gappy, term):
    assert_is_least_squares(f"y ~ {term}", gappy, "y ~ v", gappy.assign(v=COLUMNS[term](gappy)))


def test_lags_in_the_response_an_offset_and_several_columns(gappy):
    columns = gappy.assign(change=gappy.y.diff() - gappy.t.shift(), p=gappy.z.shift(), q=gappy.z.shift(2))
    assert_is_least_squares("y.diff() ~ two_lags(z) + offset(lag(t))", gappy, "change ~ p + q", columns)
    assert_is_least_squares("y ~ lag(y)", gappy, "y ~ v", gappy.assign(v=gappy.y.shift()))


def test_chains_of_methods_among_operators(gappy):
    columns = gappy.assign(p=gappy.z.rolling(2).max(), q=gappy.groupby("f").t.diff())
    formula = "y ~ (z.rolling(2).max() + x):t.groupby(f).diff() + {k / 2}"
    assert_is_least_squares(formula, gappy, "y ~ p:q + x:q + I(k / 2)", columns)


def test_rows_of_zero_weight_still_precede_others(frame):
    weights = 1.0 * (frame.x > -1)
    columns = frame.assign(v=frame.z.shift())[weights > 0]
    assert_is_least_squares("y ~ lag(z)", frame, "y ~ v", columns, var_weights=weights)


@pytest.mark.parametrize("repeats", [1, np.arange(90) % 3])
@pytest.mark.parametrize(
    ("term", "centre"),
    [
        ("center(lag(z))", "v"),
        ("lag(center(z))", "z"),
        ("previous(center(z))", "z"),
        ("center(previous(z))", "v"),
    ],
)
def test_centring_learns_from_the_used_rows(gappy, term, centre, repeats):
    used = gappy.assign(v=gappy.z.shift()).iloc[np.repeat(np.arange(90), repeats)].dropna(subset=["y", "v"])
    used = used.assign(v=used.v - used[centre].mean()).reset_index()
    options = {} if np.isscalar(repeats) else {"freq_weights": repeats}
    assert_is_least_squares(f"y ~ {term}", gappy, "y ~ v", used, **options)


@pytest.mark.parametrize("term", ["I(z - z.mean())", "standardised(z)", "z.rank()", "pd.qcut(z, 3)"])
def test_summaries_that_ignore_order_come_from_the_used_rows(gappy, term, assert_same_fit):
    assert_same_fit(average(f"y ~ {term}", gappy), average(f"y ~ {term}", gappy.dropna()))


def test_a_lag_of_the_callers_frame(gappy):
    expected = average("y ~ v", gappy.assign(v=gappy.groupby("f").z.shift()))
    assert_allclose(average("y ~ I(gappy.groupby('f')['z'].shift())", gappy).params, expected.params)


def test_the_missing_value_of_a_lag_is_counted(frame):
    with pytest.warns(AkaikeWarning, match=r"dropped 2 of 90.*2 in 'lag\(z, 2\)'"):
        average("y ~ center(lag(z, 2))", frame)
    with pytest.raises(AkaikeError, match=r"'lag\(z\)' has a missing value at row 0"):
        average("y ~ lag(z)", frame, missing="raise")


@pytest.mark.parametrize(
    ("term", "row"),
    [("log(lag(t))", 31), ("lag(log(t))", 30), ("log(t).diff()", 30), ("lag(t**0.5)", 30), ("growth(t)", 30)],
)
def test_an_invalid_value_is_not_taken_for_a_missing_one(frame, term, row):
    frame.loc[30, "t"] = -1
    with pytest.raises(AkaikeError, match=rf"t.*' must be finite, but is nan at row {row}"):
        average(f"y ~ {term}", frame)


@pytest.mark.parametrize("term", ["lag(z)", "center(x.cumsum())", "smoothed(x)", "x + offset(t.diff())"])
def test_new_rows_have_no_known_past(gappy, term):
    fit = pickle.loads(pickle.dumps(average(f"y ~ {term}", gappy)))
    assert len(fit.predict()) == fit.nobs
    with pytest.raises(AkaikeError, match="depends on other rows and their order"):
        fit.predict(gappy)


def test_a_lag_in_the_response_does_not_stop_predictions(gappy):
    expected = average("v ~ x", gappy.assign(v=gappy.y.diff()))
    assert_allclose(average("y.diff() ~ x", gappy).predict(gappy[:3]), expected.predict(gappy[:3]))
