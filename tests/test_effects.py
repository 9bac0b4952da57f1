"""Effect plots."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import akaike
from akaike import AkaikeError


def draw(*arguments, **options):
    ax = akaike.plot.effects(*arguments, ax=Figure(layout="constrained").subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def drawn(ax, series=0):
    """The positions, and at each the estimate and its limits."""
    x, estimate = ax.lines[series].get_data()
    paths = ax.collections[series].get_paths()
    corners = np.vstack([path.vertices for path in paths])
    limits = [corners[corners[:, 0] == each, 1] for each in x]
    return np.asarray(x), np.column_stack([estimate, [*map(min, limits)], [*map(max, limits)]])


def figures(fit, new, **options):
    return fit.get_prediction(pd.DataFrame(new), **options).summary_frame()[["estimate", "lower", "upper"]]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


def test_one_candidate_gives_statsmodels_band(frame):
    fit = akaike.average("y ~ log(t) * g + z + f", frame, keep=["log(t):g", "z", "f"])
    ax, ols = draw(fit, "t", by="g", alpha=0.1), smf.ols("y ~ np.log(t) * g + z + f", frame).fit()
    assert legend(ax) == ["u", "v"]
    for series, level in enumerate("uv"):
        t, found = drawn(ax, series)
        new = pd.DataFrame({"t": t, "g": level, "z": frame["z"].mean(), "f": frame["f"].mode()[0]})
        assert_allclose(found, ols.get_prediction(new).summary_frame(0.1).iloc[:, [0, 2, 3]])
        assert (t[0], t[-1]) == (frame["t"].min(), frame["t"].max())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ bs(x, df=4) + z", {}),
        ("y ~ poly(x, 2) * center(z)", {"search": "sample"}),
        ("I(y > 1) ~ x + z", {"family": "binomial"}),
        ("y ~ x + z + (1 | f)", {}),
        ("Surv(t, y > 0) ~ x + z + strata(g)", {"family": "cox"}),
    ],
)
@pytest.mark.parametrize("which", ["mean", "linear"])
def test_every_kind_of_model(frame, formula, options, which):
    fit = akaike.average(formula, frame, **options)
    x, found = drawn(draw(pickle.loads(pickle.dumps(fit)), "x", which=which))
    assert_allclose(found, figures(fit, {"x": x, "z": frame["z"].mean()}, which=which))


def test_factors_are_points_in_the_order_of_their_levels(frame):
    data = frame.assign(f=pd.Categorical(frame["f"], ["c", "unused", "a", "b"]), dose=frame["k"] % 3 * 5)
    fit = akaike.average("y ~ f + C(dose) + on", data.assign(on=frame["x"] > -0.5))
    held = {"dose": data["dose"].mode()[0], "on": True}
    ax = draw(fit, "f")
    assert ticks(ax) == ["c", "a", "b"]
    assert_allclose(drawn(ax)[1], figures(fit, {"f": list("cab")} | held))
    ax = draw(fit, "dose", by="on")
    assert (ticks(ax), legend(ax)) == (["0", "5", "10"], ["False", "True"])


def test_a_number_that_is_cut_stays_a_number(frame):
    x, found = drawn(draw(akaike.average("y ~ C(x > 0)", frame, candidates=[["C(x > 0)"]]), "x"))
    assert_allclose(found[:, 0], frame.groupby(frame["x"] > 0)["y"].mean().to_numpy()[1 * (x > 0)])


def test_a_number_in_by_is_taken_at_quantiles(frame):
    fit = akaike.average("y ~ x * z", frame)
    ax = draw(fit, "x", by="z")
    for series, z in enumerate(np.quantile(frame["z"], [0.1, 0.5, 0.9], method="inverted_cdf")):
        x, found = drawn(ax, series)
        assert_allclose(found, figures(fit, {"x": x, "z": z}))


def test_frequency_weights_act_as_repeated_rows_and_unused_rows_as_none(frame):
    data = frame.assign(n=np.where(frame["f"] == frame["f"].value_counts().idxmin(), 5, frame["k"] % 2))
    formula = "y ~ x * z + t + f"
    weighted = akaike.average(formula, data, freq_weights="n")
    repeated = akaike.average(formula, data.loc[data.index.repeat(data["n"])])
    for ours, theirs in zip(*(drawn(draw(fit, "x", by="z"), 2) for fit in (weighted, repeated)), strict=True):
        assert_allclose(ours, theirs)


def test_offsets_are_held_at_their_mean(frame):
    data = frame.assign(n=np.random.default_rng(0).poisson(3 * frame["t"]), u=frame["z"] / 10)
    for given in ("u", data["u"].to_numpy()):
        fit = akaike.average("n ~ x + offset(log(t))", data, family="poisson", offset=given)
        x, found = drawn(draw(fit, "x"))
        assert_allclose(found, figures(fit, {"x": x, "t": data["t"].mean()}, offset=data["u"].mean()))
    found = drawn(draw(fit, "x", at={"t": 1}, offset=0))[1]
    assert_allclose(found, figures(fit, {"x": x, "t": 1}, offset=0))


@pytest.mark.parametrize("family", ["gaussian", "cox"])
def test_array_fits(frame, family):
    x, y = frame[["k", "z"]].to_numpy(), np.column_stack([frame["t"], frame["y"] > 0])
    fit = akaike.average_arrays(x, y if family == "cox" else y[:, 0], family=family, offset=frame["x"] + 1)
    along, found = drawn(draw(fit, "x0"))
    assert_allclose(along[[0, -1]], [x[:, 0].min(), x[:, 0].max()], atol=1e-12)
    assert_allclose(found, figures(fit, {"x0": along, "x1": x[:, 1].mean()}, offset=frame["x"].mean() + 1))


def test_one_group_of_many_uses_its_own_rows(frame):
    data = frame[(frame["g"] == "v") | (frame["f"] != "c")]
    fit, own = akaike.average_by("y ~ x + z + f", data, by="g")["u"], data[data["g"] == "u"]
    ax, alone = draw(fit, "f"), draw(akaike.average("y ~ x + z + f", own), "f")
    assert_allclose(drawn(ax)[1], drawn(alone)[1])


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_dates(frame, zone):
    data = frame.assign(day=pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(frame["k"], unit="D"))
    fit = akaike.average("y ~ x + I(day.dt.day_of_year)", data)
    x, found = drawn(draw(fit, "x"))
    assert_allclose(found, figures(fit, {"x": x, "day": data["day"].mean()}))
    assert draw(fit, "day").lines[0].get_xdata()[-1] == data["day"].max()


def test_chosen_values(frame):
    fit = akaike.average("y ~ x * z + f", frame)
    ax = draw(fit, "x", by="z", at={"x": [3, 0, 9], "z": [1000.1, 1000.2], "f": "c"})
    assert legend(ax) == ["1000.1", "1000.2"]
    assert_allclose(drawn(ax, 1)[1], figures(fit, {"x": [0, 3, 9], "z": 1000.2, "f": "c"}))


@pytest.mark.parametrize("x", ["t", "dose"])
def test_a_fitter_gives_the_plot_of_average(frame, x):
    data, formula = frame.assign(dose=frame["k"] % 3), "y ~ t * g + C(dose) + f"
    outside = akaike.average_fits(lambda formula, data: smf.ols(formula, data).fit(), formula, data)
    ours, theirs = (drawn(draw(fit, x, by="g"), 1) for fit in (outside, akaike.average(formula, data)))
    assert_allclose(np.column_stack(ours), np.column_stack(theirs))


@pytest.mark.parametrize("kind", ["ordinal", "multinomial"])
def test_each_category_has_a_curve(frame, kind):
    grades = pd.qcut(frame["y"], 3, ["low", "middle", "high"])
    data = frame.assign(grade=grades if kind == "ordinal" else grades.cat.codes)

    def fitter(formula, data):
        model = OrderedModel if kind == "ordinal" else sm.MNLogit
        return model.from_formula(formula, data).fit(disp=0, method="newton")

    ax = draw(akaike.average_fits(fitter, "grade ~ x + g", data, keep=["x", "g"]), "x", by="g")
    names = grades.cat.categories if kind == "ordinal" else range(3)
    assert legend(ax) == [f"{name}, {level}" for level in "uv" for name in names]
    new = pd.DataFrame({"x": drawn(ax)[0], "g": "v"})
    curves = np.column_stack([drawn(ax, series)[1][:, 0] for series in (3, 4, 5)])
    assert_allclose(curves, fitter("grade ~ x + g", data).predict(new), atol=1e-6)


def test_a_comparison_across_links(frame):
    data = frame.assign(on=1 * (frame["y"] > 1))
    fits = {
        "logit": smf.logit("on ~ x", data).fit(disp=0),
        "probit": smf.probit("on ~ x + z", data).fit(disp=0),
    }
    comparison = akaike.compare(fits)
    x, found = drawn(draw(comparison, "x"))
    new, weights = pd.DataFrame({"x": x, "z": data["z"].mean()}), comparison.table()["weight"]
    assert_allclose(found[:, 0], sum(weights[name] * fit.predict(new) for name, fit in fits.items()))


def test_curves_of_ones_own_take_their_range_from_data():
    curve = akaike.Fit(-5, 1, params={"a": 2.0}, cov=[[0.01]], predict=lambda b, new: b["a"] * new["dose"])
    dose, found = drawn(draw(akaike.compare([curve]), "dose", data={"dose": [1, 2, 4]}))
    assert_allclose(found, np.outer(dose, [2, 2 - 0.196, 2 + 0.196]), rtol=1e-4)
    assert (dose[0], dose[-1]) == (1, 4)


def test_names_stay_text(frame):
    # As mathematics, these would fail to draw.
    data = frame.assign(f=frame["f"].map({"a": "$a^$", "b": "_b", "c": "<c>"}), g="$^$" + frame["g"])
    data = data.rename(columns={"y": "$y^$", "f": "$f^$", "g": "$g^$", "x": "$x^$"})
    fit = akaike.average("`$y^$` ~ `$f^$` + `$g^$` + `$x^$`", data)
    ax = draw(fit, "$g^$", by="$f^$")
    assert (ticks(ax), legend(ax), ax.get_xlabel()) == (["$^$u", "$^$v"], ["$a^$", "<c>", "_b"], "$g^$")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ("log(t)", {}, "x must name one variable"),
        ("y", {}, "the names are 't', 'f', 'z'"),
        ("t", {"by": ["f", "z"]}, "by must name one variable"),
        ("t", {"by": "t"}, "both 't'"),
        ("t", {"at": {"q": 1}}, "each key of at"),
        ("t", {"at": {"z": [1, 2]}}, "pass by='z'"),
        ("t", {"at": {"z": "high"}}, "values such as"),
        ("t", {"at": {"z": np.nan}}, "missing"),
        ("t", {"at": {"f": "d"}}, "not a level"),
        ("t", {"at": 3}, "at must map"),
        ("t", {"offset": 1}, "offset was an array"),
        ("t", {"data": {"t": [1, 2]}}, "holds its own rows"),
        ("t", {"which": "link"}, "which"),
    ],
)
def test_bad_input(frame, x, options, message):
    with pytest.raises(AkaikeError, match=message):
        draw(akaike.average("y ~ log(t) + f + z", frame), x, **options)


def test_fits_that_cannot_predict(frame):
    with pytest.raises(AkaikeError, match="must be an Average"):
        draw(frame, "x")
    with pytest.raises(AkaikeError, match="predictors' values"):
        draw(akaike.compare([akaike.Fit(-1, 1, params={"a": 1.0})]).average(), "x")
    with pytest.raises(AkaikeError, match="other rows"):
        draw(akaike.average("y ~ x.cumsum()", frame), "x")
