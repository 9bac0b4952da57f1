"""What formulas mean: terms, their coding, transforms, offsets and new data."""

import itertools
import math
import pickle

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from akaike import AkaikeError, AkaikeWarning, average


def assert_candidates_fit_as_their_own_formulas(fit, data, start="1"):
    for model in fit.table(top=None).itertuples():
        design = smf.ols(f"y ~ {' + '.join((start, *model.terms))}", data).exog
        coefficients, _, rank, _ = np.linalg.lstsq(design, data.y, rcond=1e-10)
        variance = np.mean((data.y - design @ coefficients) ** 2)
        assert model.k == rank + 1
        assert model.loglik == pytest.approx(-len(data) / 2 * (np.log(2 * np.pi * variance) + 1), rel=1e-10)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("z + x:f + x + f", ["z", "x:f", "x", "f"]),
        ("(x + z + t)^2", ["x", "z", "t", "x:z", "x:t", "z:t"]),
        ("(x + z)**9 - z:x", ["x", "z"]),
        ("x * z + z:x + x", ["x", "z", "x:z"]),
        ("f / x", ["f", "f:x"]),
        ("f + x %in% f", ["f", "x:f"]),
        (". - k - g", ["x", "z", "t", "f"]),
        (". + offset(log(t))", ["x", "z", "k", "f", "g"]),
        ("log( t ) +\n I(x**2)", ["log(t)", "I(x ** 2)"]),
        ("1", []),
    ],
)
def test_terms_keep_the_order_written(frame, right, terms):
    assert list(average(f"y ~ {right}", frame).importance.index) == terms


def test_dot_leaves_out_options_and_the_response(frame):
    fit = average("log(t) ~ .", frame, offset="z", freq_weights="k")
    assert list(fit.importance.index) == ["x", "f", "g", "y"]


@pytest.mark.parametrize("right", ["0 + x", "x - 1", "-1 + x", "x + 0"])
def test_removing_the_intercept(frame, right):
    assert list(average(f"y ~ {right}", frame).params.index) == ["x"]


@pytest.mark.parametrize(
    "right",
    [
        "f * g * x",
        "f:g + g + f",
        "f:g + x",
        "f / g",
        "f / x + z",
        "x + f:x + g:x",
        "x:z + f:x",
        "f + f:g:x",
        "C(f, Sum) * g",
        "f * bs(t, df=4)",
        "f * cr(t, df=4)",
    ],
)
def test_each_candidate_fits_as_its_own_formula(frame, right):
    fit = average(f"y ~ {right}", frame)
    assert fit.n_skipped == 0
    assert_candidates_fit_as_their_own_formulas(fit, frame)


def test_order_of_terms_does_not_change_the_coding(frame):
    expected = average("y ~ f + x + f:x", frame).params
    assert list(expected.index) == ["Intercept", "f[T.b]", "f[T.c]", "x", "f[T.b]:x", "f[T.c]:x"]
    for terms in itertools.permutations(["f", "x", "f:x"]):
        assert_allclose(average(f"y ~ {' + '.join(terms)}", frame).params[expected.index], expected)


@pytest.mark.parametrize(("start", "right", "keep"), [("0", "f + g", "f"), ("1", "f:x + g:x", "f:x")])
def test_coding_that_depends_on_an_optional_term(frame, start, right, keep):
    with pytest.raises(AkaikeError, match=f"keep.*{keep}"):
        average(f"y ~ {start} + {right}", frame)
    assert_candidates_fit_as_their_own_formulas(
        average(f"y ~ {start} + {right}", frame, keep=[keep]), frame, start
    )


@pytest.mark.parametrize("cell", ["au", "av", "bu", "cv"])
@pytest.mark.parametrize("right", ["f * g", "f * g * x", "f:g", "f / g", "C(f, Sum) * g"])
def test_empty_cells_lose_their_columns(frame, cell, right):
    data = frame[frame.f + frame.g != cell]
    fit = average(f"y ~ {right}", data)
    assert fit.n_skipped == 0
    assert_candidates_fit_as_their_own_formulas(fit, data)
    assert_allclose(fit.predict(data), fit.predict())
    with pytest.warns(AkaikeWarning, match="row 0 is in a cell"):
        fit.predict({"f": cell[0], "g": cell[1], "x": 0})


def test_a_level_with_one_row_has_no_slope(frame):
    frame.loc[0, "f"] = "d"
    fit = average("y ~ f * x", frame)
    assert "f[T.d]:x" not in fit.params
    assert_candidates_fit_as_their_own_formulas(fit, frame)


def test_a_slope_that_only_the_last_rows_determine_is_kept(frame):
    frame.loc[:79, "x"] = 0.0
    fit = average("y ~ g * x", frame.assign(g=["u", "v"] * 45, f=["a", "b", "c"] * 30))
    assert "g[T.v]:x" in fit.params
    assert "f[T.c]:x" in average("y ~ f * x", frame.assign(f=["a", "b", "c"] * 30)).params


def test_a_predictor_far_from_zero_keeps_its_interaction(frame):
    moved = average("y ~ f * x", frame.assign(x=frame.x + 1e7))
    assert_allclose(moved.importance, average("y ~ f * x", frame).importance, rtol=1e-6)


def test_levels_are_those_of_the_rows_used(frame, assert_same_fit):
    frame.loc[frame.f == "a", "x"] = np.nan
    with pytest.warns(AkaikeWarning):
        fit = average("y ~ x + f", frame.astype({"f": "category"}))
    assert_same_fit(fit, average("y ~ x + f", frame.dropna()))
    with pytest.raises(AkaikeError, match="'f' has only one level, 'b'"):
        average("y ~ f", frame[frame.f == "b"])


@pytest.mark.parametrize(
    ("term", "fields"),
    [
        ("C(f, Treatment('b'))", ["T.a", "T.c"]),
        ("C(f, levels=['c', 'none', 'b', 'a'])", ["T.b", "T.a"]),
        ("C(f, contr.sum)", ["S.a", "S.b"]),
        ("factor(k % 3)", ["T.1", "T.2"]),
        ("C(x > 0)", ["T.True"]),
        ("poly(x, 2)", ["1", "2"]),
    ],
)
def test_names_of_columns(frame, term, fields):
    assert list(average(f"y ~ {term}", frame).params.index[1:]) == [f"{term}[{field}]" for field in fields]


@pytest.mark.parametrize(
    "name", ["my var", "a.b", "größe", "\xb5g", "<b>", "a:b", "class", "2020", "C", "log", "it's"]
)
def test_awkward_names(frame, name):
    expected = average("y ~ t * C(f) + log(t)", frame)
    data = frame.rename(columns={"t": name})
    fit = average(f"y ~ `{name}` * C(f) + log(`{name}`)", data)
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(data), expected.predict())
    assert fit.params.index[1] == name
    assert average("y ~ .", data, keep=[name]).importance[name] == pytest.approx(1)


@pytest.mark.parametrize("term", ["log(a.b)", "log(Q('a.b'))", "np.log(`a.b`)"])
def test_dotted_names_inside_calls(frame, term):
    fit = average(f"y ~ {term}", frame.rename(columns={"t": "a.b"}))
    assert_allclose(fit.params, average("y ~ log(t)", frame).params)


def test_terms_are_found_under_other_spellings(frame, assert_same_fit):
    formula = "y ~ x * f + I(z**2) + t"
    expected = average(formula, frame, keep=["x:f", "I(z ** 2)"])
    assert_same_fit(average(formula, frame, keep=["f : `x`", "I(z**2)"]), expected)
    with pytest.raises(AkaikeError, match="did you mean 'x:f'"):
        average(formula, frame, keep=["x:ff"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ z + x**3", r"I\(x\*\*3\)"),
        ("y ~ log(t)^2", r"I\(log\(t\)\*\*2\)"),
        ("y ~ I(x^2)", r"write a power with \*\*"),
        ("y ~ np.log(t, 2)", r"log\(x, 2\)"),
        ("y ~ I(k %in% [1, 2])", "isin"),
        ("y ~ log(yield)", "'yield', which is not a column"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ x + (1 | g):z", "random term on its own"),
        ("y ~ x | g", "in parentheses"),
        ("cbind(k, t) ~ x", "trials"),
        ("k / t ~ x", "one response"),
        ("y + z ~ x", "one response"),
        ("y ~ as.factor(k)", r"C\(x\)"),
        ("y > 0 ~ x", r"I\(x > 0\)"),
        ("y ~ s(x)", r"bs\(x"),
        ("y ~ frame$x", "name columns alone"),
        ("~ x", "needs a response"),
        ("x + z", "needs a response"),
        ("", "needs a response"),
        ("y ~", "cannot read"),
        ("y ~ x +", "cannot read"),
        ("y ~ (x", "cannot read"),
        ("y ~ x z", "backticks"),
        ("y ~ x ~ z", "cannot read"),
        ("y ~ 0", "no intercept and no predictor"),
        ("y ~ x + y", "also a term"),
        ("y ~ xx", "'xx'.*did you mean 'x'"),
        ("y ~ . - kk", "'kk'.*did you mean 'k'"),
        ("y ~ x + type", "'type', which is not a column"),
        ("y ~ Sepal.Length", "'Sepal.Length', which is not a column"),
        ("y ~ lg(t)", "not a known function"),
        ("y ~ poly(x, 'a')", "cannot evaluate"),
        ("y ~ log(x)", r"'log\(x\)' must be finite, but is nan at row 1"),
        ("y ~ log(0 * t)", "is -inf at row 0"),
        ("y ~ I(1e200 * x):I(1e200 * z)", "must be finite"),
        ("y ~ x[:5]", "5 values for 90 rows"),
        ("y ~ pd.cut(x, [0, 9])", "no value at row 1"),
        ("y ~ C(f, Treatment('q'))", "contrasts"),
        ("y ~ C(f, levels=['a', 'b'])", "is 'c' at row"),
        ("y ~ x:offset(t)", "offset"),
        ("y ~ x + offset(f)", "must be numeric"),
        (None, "must be a string"),
    ],
)
def test_bad_formulas(frame, formula, message):
    with pytest.raises(AkaikeError, match=message):
        average(formula, frame)


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 3)", "bs(x, df=5)", "center(x):f"])
def test_transforms_learn_from_the_settled_rows_and_remember(frame, term, assert_same_fit):
    frame.loc[1, "x"] = frame.loc[2, "y"] = np.nan
    with pytest.warns(AkaikeWarning, match="dropped 2 of 90"):
        fit = average(f"y ~ {term} + z", frame)
    assert_same_fit(fit, average(f"y ~ {term} + z", frame.dropna()))
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame[3:6]), fit.predict()[1:4])


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x > x.median())", "I(t / t.max())", "pd.qcut(x, 3)"])
def test_transforms_that_depend_on_other_rows_do_not_predict(frame, term):
    fit = average(f"y ~ {term}", frame)
    with pytest.raises(AkaikeError, match="depends on other rows"):
        fit.predict(frame[:10])


def test_a_formula_may_fill_missing_values(frame):
    frame.loc[:9, "x"] = np.nan
    expected = average("y ~ a + b", frame.assign(a=frame.x.fillna(0), b=frame.x.isna()))
    assert_allclose(average("y ~ x.fillna(0) + x.isna()", frame).params, expected.params)


def cube(values):
    return values**3


def test_names_from_the_calling_scope(frame):
    powers, extra = [2], frame.z.to_numpy()  # noqa: F841
    C = scale = x = 7  # noqa: F841
    expected = average(
        "y ~ a + b + z + C(f) + c", frame.assign(a=frame.x**3, b=math.pi * frame.t**2, c=frame.k)
    )
    fit = average("y ~ cube(x) + I(math.pi * t ** powers[0]) + extra + C(f) + scale(k)", frame)
    powers[0] = 5
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame.assign(extra=frame.z)), expected.predict())
    with pytest.raises(AkaikeError, match="new has no column 'extra'"):
        fit.predict(frame)


def test_exp10(frame):
    assert_allclose(average("y ~ exp10(t)", frame).params, average("y ~ I(10**t)", frame).params)


def test_offsets_reach_every_model_and_prediction(frame, assert_same_fit):
    frame["log_t"] = np.log(frame.t)
    frame["total"] = frame.log_t + frame.z
    in_formula = average("y ~ x + f + offset(log(t)) + offset(z)", frame)
    in_both = average("y ~ x + f + offset(z)", frame, offset="log_t")
    by_name = average("y ~ x + f", frame, offset="total")
    by_value = average("y ~ x + f", frame, offset=frame.total)
    expected = average("y ~ x + f", frame.assign(y=frame.y - frame.total))
    predicted = (expected.predict() + frame.total)[:5]
    for fit in (in_formula, in_both, by_name):
        assert_same_fit(fit, expected)
        assert_allclose(fit.predict(frame[:5]), predicted)
    assert_allclose(by_value.predict(frame[:5], offset="total"), predicted)
    assert_allclose(by_name.predict(frame[:5], offset=0), expected.predict()[:5])
    with pytest.raises(AkaikeError, match="offset was an array"):
        by_value.predict(frame)
    with pytest.raises(AkaikeError, match="column 'total', which new lacks"):
        by_name.predict(frame[["x", "f"]])
    with pytest.raises(AkaikeError, match="count twice"):
        in_formula.predict(frame, offset=frame.total)


def test_new_data(frame):
    fit = average("y ~ log(t) + f + C(k % 2) + offset(z)", frame)
    row = frame.loc[0, ["t", "f", "k", "z"]].to_dict()
    assert_allclose(fit.predict(row), fit.predict()[:1])
    assert_allclose(fit.predict(row | {"z": [row["z"], None]}), [fit.predict()[0], np.nan])
    assert np.isnan(fit.predict(row | {"f": [None, None]})).tolist() == [True, True]
    assert fit.predict(frame[:0]).shape == (0,)
    for change, message in [
        ({"f": ["a", "d"]}, "'f' is 'd' at row 1, which is not a level"),
        ({"f": 1.5}, "not a level"),
        ({"t": [1, -1]}, "nan at row 1"),
        ({"t": np.inf}, "'t' must be finite"),
        ({"t": "1,5"}, "'t' looks numeric"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            fit.predict(row | change)


def test_a_long_formula():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1201))).add_prefix("x")
    fit = average(f"x0 ~ {' + '.join(data.columns[1:])}", data, candidates=[["x1"], ["x1200"]])
    assert len(fit.params) == 1201


def test_limits_name_the_widest_term():
    rows = np.arange(10**6)
    data = {"y": rows % 7, "a": rows % 101, "b": rows % 103, "c": rows % 3000}
    with pytest.raises(AkaikeError, match=r"widest term is 'C\(a\):C\(b\)', with 10,200 columns"):
        average("y ~ C(a) * C(b)", data)
    with pytest.raises(AkaikeError, match=r"2,000,000,000 cells.*'C\(c\)'"):
        average("y ~ C(c)", data)
    with pytest.raises(AkaikeError, match="5,000 terms"):
        average(f"y ~ {' * '.join(f'I(a + {i})' for i in range(40))}", data)


TYPED = {
    "I((x > 0) + (z > 0) + a)": lambda d: 1.0 * (d.x > 0) + (d.z > 0) + d.a,
    "I(a - b)": lambda d: 1.0 * d.a - d.b,
    "I(-a)": lambda d: -1.0 * d.a,
    "np.add(a, b)": lambda d: 1.0 * d.a + d.b,
    "I(a.add(b))": lambda d: 1.0 * d.a + d.b,
    "I(f.isin(['a']) + g.eq('u'))": lambda d: 1.0 * (d.f == "a") + (d.g == "u"),
    "exp(a)": lambda d: np.exp(1.0 * d.a),
    "I(a & ~b | (t > 2))": lambda d: d.a & ~d.b | (d.t > 2),
    "I(a ^ b)": lambda d: d.a != d.b,
    "x.where(a, 0)": lambda d: d.x * d.a,
    "I(~gap.fillna(False))": lambda d: ~(d.a & d.b),
    "I(word == 'TRUE')": lambda d: d.a,
    "C(f + g)": lambda d: d.f + d.g,
    "f.str.contains('a')": lambda d: d.f == "a",
    "I(day.dt.year ** 7 / 1e23)": lambda d: d.day.dt.year.astype(float) ** 7 / 1e23,
    "np.power(day.dt.year, 3)": lambda d: d.day.dt.year.astype(float) ** 3,
    "I(k.astype('int8') + k.astype('int8'))": lambda d: 2 * d.k,
    "I(day.astype('int64') / 864e11)": lambda d: (d.day - pd.Timestamp(0)).dt.days,
    "I(span.astype('int64'))": lambda d: d.k,
    "I(local.dt.tz_convert('UTC').dt.hour)": lambda d: d.local.dt.tz_convert("UTC").dt.hour,
    "log(t, 2)": lambda d: np.log2(d.t),
    "log(t, base=10)": lambda d: np.log10(d.t),
}


@pytest.mark.parametrize("term", TYPED)
def test_types_inside_a_formula(frame, term):
    data = frame.assign(
        a=frame.y > 1,
        b=frame.t > 1.5,
        gap=(frame.y > 1).astype("boolean").where(frame.t > 1.5),
        word=np.where(frame.y > 1, "TRUE", "FALSE"),
        day=pd.date_range("2001", periods=90, freq="50D", unit="ns"),
        local=pd.date_range("2021-03-20", periods=90, freq="7h", tz="Europe/Paris"),
        span=frame.k.to_numpy().astype("m8[s]"),
    )
    expected = average("y ~ v", data.assign(v=TYPED[term](data)))
    for container in (data, pa.Table.from_pandas(data).replace_schema_metadata()):
        fit = average(f"y ~ {term}", container)
        assert_allclose(fit.params, expected.params, rtol=1e-8)
        assert_allclose(fit.predict(data[:7]), expected.predict()[:7], rtol=1e-8)


def test_new_dates_take_the_unit_of_the_fitted_ones(frame):
    data = frame.assign(day=pd.date_range("2001", periods=90, unit="ns"))
    fit = average("y ~ I(day.astype('int64') / 864e11)", data)
    assert_allclose(fit.predict(data.astype({"day": "M8[s]"})), fit.predict())


@pytest.mark.parametrize("name", ["yield", "lambda", "in", "bio.1", "a.2.b", "age.class", "yield.kg"])
def test_names_that_python_cannot_parse(frame, name):
    expected = average("t ~ I(x * 2)", frame).params, average("y ~ log(t) + I(t / 2):f", frame).params
    data = frame.rename(columns={"t": name})
    assert_allclose(average(f"I({name}) ~ I(x * 2)", data).params, expected[0])
    formula = f"y ~ log({name}) + I({name} / 2):f"
    assert_allclose(average(formula, data).params, expected[1])
    fit = average(formula, data, keep=[f"log(`{name}`)"])
    assert fit.importance[f"log({name})"] == pytest.approx(1)


def test_nesting_spans_what_formulaic_does(frame):
    fit = average("y ~ x %in% f", frame, keep=["x:f"])
    columns = formulaic.model_matrix("x %in% f", frame)
    assert_allclose(fit.params, np.linalg.lstsq(columns, frame.y)[0])


def test_a_transform_used_twice_remembers_twice(frame):
    fit = average("y ~ I(center(x) * center(x))", frame)
    assert_allclose(fit.predict(frame[:3]), fit.predict()[:3])


def test_a_pickle_holds_only_what_the_formula_picks_from_the_callers_objects(frame):
    other, settings = frame.assign(note="secret"), {"power": 2, "key": "secret"}  # noqa: F841
    fit = average("y ~ I(x - other.x.mean()) + I(t ** settings['power'])", frame)
    assert b"secret" not in pickle.dumps(fit)
    expected = average("y ~ center(x) + I(t**2)", frame)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame[:3]), expected.predict()[:3])
