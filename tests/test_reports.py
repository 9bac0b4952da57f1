"""Tables, sentences, summaries and plots."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError, AkaikeWarning

FORMULA = "y ~ x1 + x2 + x3 + x4"
MARKUP = ["<b>bold</b>", "$a^$", "x & y"]


def noise(p, n=200):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, p)), rng.normal(size=n)


@pytest.fixture(scope="module")
def marked_up():
    x, y = noise(3)
    return akaike.average_arrays(pd.DataFrame(x, columns=MARKUP), y)


def printed_row(text, name):
    line = [line for line in text.splitlines() if line.startswith(f"{name}  ")][-1]
    return [float(cell) for cell in line.removeprefix(name).split()]


def html_cells(report):
    return [
        cell.text for cell in ElementTree.fromstring(report._repr_html_()).iter() if cell.tag in ("td", "th")
    ]


def axes():
    return Figure().subplots()


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_confidence_set_is_the_shortest_head_of_the_table():
    fit = akaike.average_arrays(*noise(12))
    table = fit.table(top=None)
    size = np.argmax(table["weight"].cumsum() >= 0.95) + 1
    assert size > 1000
    pd.testing.assert_frame_equal(fit.confidence_set(0.95), table[:size])


def test_a_level_that_is_met_exactly_needs_no_further_model():
    assert len(akaike.compare([1.0] * 10).confidence_set(0.8)) == 8


def test_tables_past_the_limit_are_refused():
    x, y = noise(22)
    # Without effects or a penalty, all models weigh the same.
    fit = akaike.average_arrays(x, sm.OLS(y, sm.add_constant(x)).fit().resid, criterion=0)
    with pytest.raises(AkaikeError, match=r"4,194,304 models.*smaller top"):
        fit.table(top=None)
    with pytest.raises(AkaikeError, match="lower the level"):
        fit.confidence_set(0.95)


def test_the_sentence_names_the_best_model_its_rivals_and_the_set():
    sentence = akaike.compare({"A": 214.6, "B": 216.6, "C": 220.6}).interpret()
    assert "3 candidate models compared by AIC, 'A' has the most support (weight 0.705)" in sentence
    assert "'B' (weight 0.259, evidence ratio 2.72)" in sentence
    assert not re.search("probab|true|chance", sentence)
    assert "ties" in akaike.compare([1.0, 1.0]).interpret()
    assert "only candidate" in akaike.compare([1.0]).interpret()
    assert "the other 6 models together (weight 0.600)" in akaike.compare([1.0] * 10).interpret()


def test_the_summary_shows_the_fit(cement):
    text = str(akaike.average(FORMULA, cement, criterion="aicc").summary())
    for fact in ("Gaussian", "13 used", "AICc", "16 scored, 0 skipped", "95% intervals (largest)"):
        assert fact in text
    assert printed_row(text, "x1 + x2")[-2] == 0.566
    largest = sm.OLS(cement["y"], sm.add_constant(cement[["x1", "x2", "x3", "x4"]])).fit()
    _, _, lower, upper, p, _, share = printed_row(text, "x1")
    assert_allclose([lower, upper], largest.conf_int().loc["x1"], atol=5e-5)
    assert (p, share) == (round(largest.pvalues["x1"], 3), 0.5)


def test_the_summary_shows_dropped_rows_and_unequal_shares(cement):
    holed = cement.assign(x1=cement["x1"].mask(cement.index == 0))
    with pytest.warns(AkaikeWarning):
        fit = akaike.average("y ~ x1 * x2", holed)
    text = str(fit.summary(0.1, method="revised"))
    assert re.search("12 used.*1 dropped", text)
    assert "90% intervals (revised)" in text
    assert [printed_row(text, name)[-1] for name in ("x1", "x1:x2")] == [0.6, 0.2]


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e3, 1e9])
def test_printed_estimates_keep_their_digits_in_any_units(cement, unit):
    fit = akaike.average(FORMULA, cement.assign(x1=cement["x1"] * unit))
    assert_allclose(printed_row(str(fit.summary()), "x1")[:2], [fit.params["x1"], fit.bse["x1"]], rtol=5e-3)


def test_a_summary_without_covariances_says_why_it_has_no_intervals():
    fits = [akaike.Fit(-10, 1, params={"a": 1.0}), akaike.Fit(-9, 2, params={"a": 3.0, "b": 1.0})]
    text = str(akaike.compare(fits).average().summary())
    assert "No intervals" in text
    assert printed_row(text, "a")[0] == 2


def test_names_stay_text_in_html(marked_up):
    assert set(MARKUP) <= set(html_cells(marked_up.summary()))
    assert set(MARKUP) <= set(html_cells(akaike.compare(dict.fromkeys(MARKUP, 1.0))))


@pytest.mark.parametrize("name", [name for name in akaike.plot.__all__ if name != "effects"])
def test_names_stay_text_in_plots(marked_up, name):
    ax = axes()
    assert getattr(akaike.plot, name)(marked_up, ax=ax) is ax
    # As mathematics, "$a^$" would fail to draw.
    ax.figure.draw_without_rendering()
    assert set(MARKUP) <= set(labels(ax))


def test_plots_draw_the_numbers_of_the_fit(cement):
    fit = akaike.average(FORMULA, cement)
    table = fit.table(top=5)

    ax = akaike.plot.weights(fit, top=5, ax=axes())
    assert (
        dict(zip(labels(ax), (bar.get_width() for bar in ax.patches), strict=True))
        == table["weight"].to_dict()
    )

    ax = akaike.plot.importance(fit, ax=axes())
    assert_allclose([bar.get_width() for bar in ax.patches], fit.importance[labels(ax)])

    ax = akaike.plot.coefficients(fit, method="mata", ax=axes())
    assert labels(ax) == ["x1", "x2", "x3", "x4"]
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], fit.conf_int(method="mata")[1:])

    ax = akaike.plot.models(fit, top=5, ax=axes())
    drawn = [set(np.array(labels(ax))[column == 1]) for column in ax.collections[0].get_array().T]
    assert drawn == [set(terms) for terms in table["terms"]]


def test_a_comparison_has_weights_to_plot_but_no_terms():
    comparison = akaike.compare({"A": 2.0, "B": 1.0})
    assert labels(akaike.plot.weights(comparison, ax=axes())) == ["B", "A"]
    with pytest.raises(AkaikeError, match=r"average\(\)"):
        akaike.plot.importance(comparison)
