"""Containers, column types, missing values, weights and responses."""

import pickle
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from akaike import AkaikeError, AkaikeWarning, Subsets, average, average_arrays

FORMULA = "y ~ x * f + g + I(k**2)"


def lists(data):
    return {name: [None if pd.isna(v) else v for v in values.tolist()] for name, values in data.items()}


CONTAINERS = {
    "pandas": lambda data: data,
    "object": lambda data: data.astype(object),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow-backed": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda data: data.astype({"f": "category"}),
    "shuffled index": lambda data: data.set_axis(np.random.default_rng(0).permutation(len(data))),
    "duplicated index": lambda data: data.set_axis(["row"] * len(data)),
    "padded names": lambda data: data.rename(columns=" {} ".format),
    "polars": lambda data: pl.DataFrame(lists(data)),
    "polars NaN": lambda data: pl.DataFrame(lists(data)).with_columns(pl.col("x").fill_null(np.nan)),
    "polars categorical": lambda data: pl.DataFrame(lists(data)).cast({"f": pl.Categorical}),
    "lazy": lambda data: pl.LazyFrame(lists(data)),
    "arrow": lambda data: pa.table(lists(data)),
    "arrow dictionary": lambda data: pa.table(
        lists(data) | {"f": pa.array(lists(data)["f"]).dictionary_encode()}
    ),
    "arrow from pandas": pa.Table.from_pandas,
    "record batch": lambda data: pa.record_batch(lists(data)),
    "batch reader": lambda data: pa.table(lists(data)).to_reader(max_chunksize=7),
    "duckdb": lambda data: duckdb.from_arrow(pa.table(lists(data))),
    "lists": lists,
    "lists with NaN": lambda data: data.to_dict("list"),
    "arrays": lambda data: {name: values.to_numpy() for name, values in data.items()},
    "series": lambda data: dict(data.items()),
    "records": lambda data: data.to_records(index=False),
}


@pytest.fixture(params=CONTAINERS)
def container(request):
    return CONTAINERS[request.param]


def test_containers_agree(frame, container, assert_same_fit):
    fit, expected = average(FORMULA, container(frame)), average(FORMULA, frame)
    assert_same_fit(fit, expected)
    assert_allclose(fit.predict(container(frame[:4])), expected.predict()[:4])


def test_missing_values_drop_the_same_rows_in_every_container(frame, container, assert_same_fit):
    frame.loc[3, "x"] = frame.loc[5, "f"] = frame.loc[7, "z"] = frame.loc[9, "k"] = None
    frame.loc[len(frame)] = np.nan
    with pytest.warns(AkaikeWarning, match="dropped 4 of 91 rows") as caught:
        fit = average(FORMULA, container(frame))
    assert [warning.filename for warning in caught] == [__file__]
    assert_same_fit(fit, average(FORMULA, frame.drop([3, 5, 9, 90])))
    predicted = fit.predict(container(frame))
    assert_array_equal(np.flatnonzero(np.isnan(predicted)), [3, 5, 9, 90])
    assert_allclose(predicted[~np.isnan(predicted)], fit.predict())


def test_missing_raise_names_column_and_row(frame):
    frame.loc[3, "x"] = np.nan
    with pytest.raises(AkaikeError, match="'x' has a missing value at row 3"):
        average("y ~ x", frame, missing="raise")
    with pytest.raises(AkaikeError, match="'x0' has a missing value at row 3"):
        average_arrays(frame.x.to_numpy(), frame.y, missing="raise")


def test_no_usable_rows(frame):
    with pytest.raises(AkaikeError, match="90 in column 'empty'"):
        average("y ~ .", frame.assign(empty=None))
    with pytest.raises(AkaikeError, match="no rows"):
        average("y ~ x", frame[:0])
    with pytest.raises(AkaikeError, match="zero weight"):
        average("y ~ x", frame, var_weights=np.zeros(90))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "float32", "Int8", "int8[pyarrow]", Decimal])
def test_numeric_types_are_float64(frame, dtype, assert_same_fit):
    k = frame.k.map(Decimal) if dtype is Decimal else frame.k.astype(dtype)
    formula = "y ~ k + I(k**5) + I(-k * x)"
    for data in (frame.assign(k=k), pl.from_pandas(frame.assign(k=k)), pa.table(dict(frame.assign(k=k)))):
        assert_same_fit(average(formula, data), average(formula, frame))


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_zero_and_one(frame, dtype, assert_same_fit):
    flags = pd.DataFrame({"a": frame.z > 0, "b": frame.t > 2})
    formula = "y ~ a * x + I(a + b)"
    expected = average(formula, frame.join(flags.astype(float)))
    assert_same_fit(average(formula, frame.join(flags.astype(dtype))), expected)


def test_declared_order_of_levels_sets_the_reference(frame):
    order = ["c", "unused", "a", "b"]
    declared = frame.assign(f=pd.Categorical(frame.f, order))
    ordered = pa.array(pd.Categorical(frame.f, order, ordered=True))
    for data in (
        declared,
        pa.Table.from_pandas(declared),
        pa.RecordBatch.from_pandas(declared),
        duckdb.from_df(declared),
        pa.table(lists(frame) | {"f": ordered}),
        frame.assign(f=pd.arrays.ArrowExtensionArray(ordered)),
        pl.DataFrame(lists(frame)).cast({"f": pl.Enum(order)}),
    ):
        assert list(average("y ~ f", data).params.index) == ["Intercept", "f[T.a]", "f[T.b]"]


def test_stray_spaces_make_no_new_level(frame, assert_same_fit):
    untidy = frame.assign(f=frame.f.where(frame.x > 0, " " + frame.f + "\xa0"))
    assert_same_fit(average("y ~ f", untidy), average("y ~ f", frame))
    untidy.loc[0, "f"] = " "
    with pytest.warns(AkaikeWarning, match="dropped 1 of"):
        assert_same_fit(average("y ~ f", untidy), average("y ~ f", frame[1:]))


def test_accents_and_truth_values_have_one_spelling(frame, assert_same_fit):
    tidy = frame.assign(f=frame.f + "\xe9", g=frame.g == "u")
    untidy = frame.assign(f=tidy.f.where(frame.x > 0, frame.f + "e\u0301"), g=tidy.g.map(" {}".format))
    assert_same_fit(average("y ~ f + g", untidy), average("y ~ f + g", tidy))


@pytest.mark.parametrize("slip", ["A", "a.", "\uff41"])
def test_labels_that_look_mistyped(frame, slip):
    frame.loc[:4, "f"] = slip
    with pytest.raises(AkaikeError, match=r"spell them alike, or write C\(f\)"):
        average("y ~ f", frame)
    assert len(average("y ~ C(f)", frame).params) == 4


@pytest.mark.parametrize("value", ["1,5", "n/a", " 2.0", "12%", "$1,200", "<0.1", "1.2.3"])
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ log(t)", "t ~ x"])
def test_numbers_read_as_text(frame, value, formula):
    text = frame.t.round(2).astype(str)
    text[4] = value
    with pytest.raises(AkaikeError, match="column 't' looks numeric") as caught:
        average(formula, frame.assign(t=text))
    assert value == " 2.0" or repr(value) in str(caught.value)


@pytest.mark.parametrize("labels", [["0", "1", "n/a"], ["0,5", "1,5", "2"]])
def test_few_numbers_read_as_text(frame, labels):
    with pytest.raises(AkaikeError, match=r"looks numeric.*C\(f\)"):
        average("y ~ f", frame.assign(f=labels * 30))


@pytest.mark.parametrize(
    "labels", [["1", "2", "3"], ["1", "2", "3+"], ["0.5", "1", "2"], ["25-29", "<25", ">35"]]
)
def test_codes_are_labels(frame, labels):
    names = average("y ~ f", frame.assign(f=labels * 30)).params.index
    assert list(names[1:]) == [f"f[T.{label}]" for label in labels[1:]]


def test_identifiers_are_no_factor(frame):
    with pytest.raises(AkaikeError, match=r"'id' is text.*90 different values"):
        average("y ~ .", frame.assign(id=[f"plot {i}" for i in range(90)]))
    with pytest.raises(AkaikeError, match="too long to tell apart"):
        average("y ~ C(id)", frame.assign(id=2**60 + np.arange(90) % 3))


def test_dates(frame, assert_same_fit):
    days = pd.Series(pd.date_range("2020-01-01", periods=90, tz="Asia/Tokyo"))
    expected = average("y ~ C(day)", frame.assign(day=days.dt.month))
    for data in (
        frame.assign(day=days),
        frame.assign(day=days.dt.date),
        pl.from_pandas(frame.assign(day=days)),
    ):
        assert_allclose(average("y ~ C(day.dt.month)", data).params, expected.params)
        with pytest.raises(AkaikeError, match="'day' holds dates"):
            average("y ~ day", data)
    assert_same_fit(average("y ~ x", frame.assign(day=days)), average("y ~ x", frame))


@pytest.mark.parametrize("value", [1j, [1, 2], {"a": 1}])
def test_columns_that_are_not_data(frame, value):
    with pytest.raises(AkaikeError, match="column 'x' must hold one real number or label"):
        average("y ~ x", frame.assign(x=[value] * 90))


@pytest.mark.parametrize("data", [None, "data.csv", np.ones((5, 2)), [{"y": 1, "x": 2}], pd.Series([1.0])])
def test_data_that_is_no_table(data):
    with pytest.raises(AkaikeError, match="data must be a pandas or polars"):
        average("y ~ x", data)


def test_duplicated_names_matter_only_when_used(frame, assert_same_fit):
    doubled = pd.concat([frame, frame.z], axis=1)
    assert_same_fit(average("y ~ x", doubled), average("y ~ x", frame))
    with pytest.raises(AkaikeError, match="2 columns named 'z'"):
        average("y ~ z", doubled)
    with pytest.raises(AkaikeError, match="named 'z'"):
        average_arrays(doubled[["x", "z"]], frame.y)
    with pytest.raises(AkaikeError, match="named 'Intercept'"):
        average_arrays(frame[["x"]].assign(Intercept=1), frame.y)


@pytest.mark.parametrize("column", ["x", "y", "t"])
def test_infinity_names_column_and_row(frame, column):
    frame.loc[2, "z"], frame.loc[8, column] = np.nan, np.inf
    calls = (
        lambda: average("y ~ center(x) + z", frame, var_weights="t"),
        lambda: average_arrays(frame[["x", "z", "y", "t"]], "y", var_weights="t"),
    )
    for call in calls:
        with pytest.warns(AkaikeWarning), pytest.raises(AkaikeError, match=f"'{column}'.*inf at row 8"):
            call()


@pytest.mark.parametrize("option", ["offset", "var_weights", "freq_weights"])
def test_options_by_name_or_value(frame, option, assert_same_fit):
    frame = frame.assign(w=np.ceil(frame.t)).sample(frac=1, random_state=0)
    expected = average("y ~ x + z", frame, **{option: "w"})
    for values in (frame.w, frame.w.to_numpy(), frame.w.tolist(), pl.Series(frame.w), pa.array(frame.w)):
        assert_same_fit(average("y ~ x + z", frame, **{option: values}), expected)
    assert_same_fit(average_arrays(frame[["x", "w", "z"]], frame.y, **{option: "w"}), expected)
    with pytest.raises(AkaikeError, match=f"{option} has 89 values, but the data has 90 rows"):
        average("y ~ x", frame, **{option: np.ones(89)})
    with pytest.raises(AkaikeError, match=f"index of {option} differs"):
        average("y ~ x", frame, **{option: frame.w.sort_index()})
    with pytest.raises(AkaikeError, match="no column 'ww': did you mean 'w'"):
        average("y ~ x", frame, **{option: "ww"})


def test_rows_must_line_up(frame):
    with pytest.raises(AkaikeError, match="index of y differs"):
        average_arrays(frame[["x"]], frame.y[::-1])
    with pytest.raises(AkaikeError, match="index of column 'x' differs"):
        average("y ~ x", {"y": frame.y, "x": frame.x[::-1]})
    with pytest.raises(AkaikeError, match="column 'x' has 2 values"):
        average("y ~ x", {"y": [1, 2, 3], "x": [1, 2]})


@pytest.mark.parametrize("option", ["var_weights", "freq_weights"])
def test_zero_weights_remove_rows_and_their_levels(frame, option, assert_same_fit):
    frame["w"] = 2 * (frame.f != "a")
    frame.loc[frame.w == 0, "x"] = np.nan
    formula = "y ~ scale(x) + f"
    expected = average(formula, frame[frame.w > 0], **{option: "w"})
    assert_same_fit(average(formula, frame, **{option: "w"}), expected)


def test_frequency_weights_repeat_rows_also_for_transforms(frame, assert_same_fit):
    counts = frame.k.astype(int) % 4
    formula = "y ~ scale(x) + bs(t, df=5) + f"
    expected = average(formula, frame.loc[frame.index.repeat(counts)])
    assert_same_fit(average(formula, frame, freq_weights=counts), expected)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("y", {"freq_weights": "t"}, "whole number.*var_weights"),
        ("y", {"var_weights": "x"}, "positive or zero.*at row 1"),
        ("y", {"offset": True}, "a column's name or a value for each row"),
        ("y", {"offset": "f"}, "must be numeric"),
        ("k", {"trials": 200}, "only to family='binomial'"),
        ("t", {"family": "poisson"}, "whole number.*at row 0.*offset"),
        ("I(-k)", {"family": "negative_binomial"}, "not negative"),
        ("x", {"family": "gamma"}, "must be positive.*at row 1"),
        ("I(0 * t)", {"family": "inverse_gaussian"}, "must be positive"),
        ("I(1 / t)", {"family": "binomial"}, "0 or 1.*trials"),
        ("I(1 / t)", {"family": "binomial", "trials": 10}, "not a proportion"),
        ("k", {"family": "binomial", "trials": 10}, "at most trials"),
        ("k", {"family": "binomial", "trials": "t"}, "trials.*whole number"),
        ("f", {"family": "binomial"}, "two labels, but column 'f' has 3"),
        ("g", {}, "family='binomial'"),
        ("f", {}, "must be numeric"),
    ],
)
def test_values_out_of_range(frame, response, options, message):
    with pytest.raises(AkaikeError, match=message):
        average(f"{response} ~ z", frame, **options)


def test_binomial_responses(frame, assert_same_fit):
    won = frame.y > 1
    expected = average("y ~ x + z", frame.assign(y=won * 1.0), family="binomial")
    for y, success in [
        (won, "True"),
        (np.where(won, "yes", "no"), "yes"),
        (pd.Categorical(np.where(won, "dead", "well"), ["unused", "well", "dead"]), "dead"),
    ]:
        fit = average("y ~ x + z", frame.assign(y=y), family="binomial")
        assert_same_fit(fit, expected)
        assert success in str(fit.summary())
        assert_same_fit(average_arrays(frame[["x", "z"]], y, family="binomial"), expected)


def test_rows_without_trials_are_absent(frame, assert_same_fit):
    frame["n"] = frame.k % 5
    frame["y"] = np.minimum(frame.k % 3, frame.n)
    options = {"family": "binomial", "trials": "n"}
    assert_same_fit(average("y ~ x", frame, **options), average("y ~ x", frame[frame.n > 0], **options))
    frame.loc[6, ["n", "y"]] = 0, 2
    with pytest.raises(AkaikeError, match=r"at most trials.*at row 6"):
        average("y ~ x", frame, **options)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "big-endian": lambda x: x.astype(">f8"),
    "object": lambda x: x.astype(object),
    "masked": lambda x: np.ma.masked_equal(np.nan_to_num(x, nan=99), 99),
    "lists": np.ndarray.tolist,
    "pandas": lambda x: pd.DataFrame(x, columns=["x0", "x1"]),
    "polars": lambda x: pl.DataFrame(x, schema=["x0", "x1"]),
    "arrow": lambda x: pa.table({"x0": x[:, 0], "x1": x[:, 1]}),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_arrays_agree_with_a_formula(frame, layout, assert_same_fit):
    x = frame[["x", "z"]].to_numpy(copy=True)
    x[4, 1] = np.nan
    expected = average("y ~ x0 + x1", frame.assign(x0=x[:, 0], x1=x[:, 1]).dropna())
    with pytest.warns(AkaikeWarning, match="1 in column 'x1'"):
        fit = average_arrays(layout(x), frame.y.to_numpy())
    assert_same_fit(fit, expected)
    assert_allclose(fit.predict(layout(x)), np.insert(expected.predict(), 4, np.nan))


def test_dropping_rows_from_a_long_array(assert_same_fit):
    data = np.random.default_rng(0).normal(size=(50_000, 4))
    data[::7, 2] = np.nan
    complete = data[~np.isnan(data[:, 2])]
    with pytest.warns(AkaikeWarning):
        assert_same_fit(
            average_arrays(data[:, 1:], data[:, 0]), average_arrays(complete[:, 1:], complete[:, 0])
        )


def test_one_column_and_no_intercept(frame, assert_same_fit):
    assert_same_fit(average_arrays(frame.x, frame[["y"]]), average("y ~ x", frame))
    assert_same_fit(
        average_arrays(frame[["x", "z"]], frame.y, intercept=False), average("y ~ 0 + x + z", frame)
    )


def test_arrays_predict_by_position_and_frames_by_name(frame):
    fit = average_arrays(frame[["x", "z"]], frame.y)
    assert_allclose(fit.predict(frame[["y", "z", "x"]]), fit.predict())
    assert_allclose(fit.predict(frame[["x", "z"]].to_numpy()), fit.predict())
    assert_allclose(fit.predict(frame.loc[0, ["z", "x"]]), fit.predict()[:1])
    assert_allclose(fit.predict([frame.x[0], frame.z[0]]), fit.predict()[:1])
    with pytest.raises(AkaikeError, match="new has 3 columns, but the fit has 2"):
        fit.predict(np.ones((4, 3)))
    with pytest.raises(AkaikeError, match="new has no column 'z'"):
        fit.predict(frame[["x", "t"]])


def test_arrays_refuse_what_is_not_a_matrix(frame):
    for x, message in [
        (frame[["x", "f"]], "'f' must be numeric"),
        (frame[["k"]].astype("category"), "'k' is categorical"),
        (np.ones((90, 2, 2)), "shape"),
        ([[1, 2], [3]], "real numbers"),
        (np.broadcast_to(1.0, (90, 5000)), "5,001 columns"),
        (np.broadcast_to(1.0, (10**9, 2)), "2,000,000,000 cells"),
    ]:
        with pytest.raises(AkaikeError, match=message):
            average_arrays(x, frame.y)


def test_results_pickle_and_ignore_later_changes(frame):
    arrays = {name: values.to_numpy(copy=True) for name, values in frame.items()}
    x = np.column_stack([frame.x, frame.z])
    fits = [
        average("y ~ x + f", frame, offset="t"),
        average("y ~ x + f", arrays, offset=arrays["t"]),
        average_arrays(x, arrays["y"], intercept=False, offset=arrays["t"]),
    ]
    expected = [pickle.loads(pickle.dumps(fit)) for fit in fits]
    frame.loc[:, ["x", "y", "t"]] = x[:] = arrays["x"][:] = arrays["y"][:] = arrays["t"][:] = 0.0
    for fit, before in zip(fits, expected, strict=True):
        assert_array_equal(fit.predict(), before.predict())
        assert_array_equal(fit.conf_int(method="mata"), before.conf_int(method="mata"))


def test_pandas_metadata_gives_an_arrow_column_no_type(frame, assert_same_fit):
    stale = frame.assign(k=frame.k.astype(int).astype("string"), x=frame.x.astype("category"))
    table = pa.Table.from_pandas(stale.set_axis(np.arange(90)[::-1] ** 2))
    for name in ("k", "x"):
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(frame[name]))
    assert_same_fit(average("y ~ .", table), average("y ~ .", frame))


def test_an_unused_arrow_column_is_never_converted(frame, assert_same_fit):
    table = pa.Table.from_pandas(frame.assign(band=pd.cut(frame.z, 3)))
    assert_same_fit(average("y ~ x", table), average("y ~ x", frame))


def test_large_integers_round_as_in_pandas(frame, assert_same_fit):
    data = frame.assign(k=frame.k.astype(int) * 2**55 + 1)
    for other in (pa.table(lists(data)), duckdb.from_df(data), data.astype({"k": "int64[pyarrow]"})):
        assert_same_fit(average("y ~ k", other), average("y ~ k", data))


@pytest.mark.parametrize("arrays", [False, True])
def test_a_pickle_holds_only_the_columns_in_use(frame, arrays):
    data = frame.assign(secret_name=frame.f + "secret").set_axis([f"secret{i}" for i in range(90)])
    fit = average_arrays(data[["x", "k"]], data.y) if arrays else average("y ~ x + k", data)
    boot = fit.bootstrap(20, groups=data.f if arrays else "secret_name", rng=0)
    for result in (fit, fit.scaled, fit.get_prediction(), fit.focus({"x": 1}), boot):
        assert b"secret" not in pickle.dumps(result)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    assert_array_equal(copy.bootstrap(20, groups=data.f, rng=0).replicates, boot.replicates)
    assert_array_equal(*(each.bootstrap(20, groups="k", rng=0).replicates for each in (fit, copy)))
    with pytest.raises(AkaikeError, match="pass the values"):
        copy.bootstrap(20, groups="secret_name")
    with pytest.raises(AkaikeError, match="index of groups differs"):
        copy.bootstrap(20, groups=data.f[::-1])


@pytest.mark.parametrize(
    "options",
    [
        {"keep": [0, 1, 0]},
        {"keep": np.array([1, 1, 0])},
        {"keep": [True, False, False]},
        {"keep": {"x": True, "z": False}},
        {"candidates": [[0, 0, 1], [1, 1, 0]]},
        {"candidates": np.eye(3)},
        {"candidates": [[0, 1], [1, 0]], "keep": ["t"]},
        {"candidates": pd.DataFrame(np.eye(3, dtype=int), columns=["x", "z", "t"])},
    ],
)
def test_flags_are_not_positions(frame, options):
    with pytest.raises(AkaikeError, match="looks like a flag for each term"):
        average_arrays(frame[["x", "z", "t"]], frame.y, **options)


def test_candidates_by_position_or_as_a_boolean_matrix(frame):
    def models(candidates):
        return set(average_arrays(frame[["x", "z", "t"]], frame.y, candidates=candidates).table().index)

    matrix = np.array([[False, False, True], [True, True, False]])
    labelled = pd.DataFrame(matrix[:, ::-1], columns=["t", "z", "x"])
    for candidates in ([[2], [0, 1]], matrix, matrix.tolist(), labelled):
        assert models(candidates) == {"t", "x + z"}
    assert models([[0], [1], [0, 1]]) == {"x", "z", "x + z"}
    assert models(Subsets(requires={1: 0, 2: [1]})) == {"1", "x", "x + z", "x + z + t"}
    with pytest.raises(AkaikeError, match="each of the 3 terms"):
        models(matrix[:, :2])


@pytest.mark.parametrize(
    "options",
    [{"family": "quasipoisson"}, {"family": "quasibinomial"}, {"criterion": "qaic"}, {"criterion": "QAICc"}],
)
def test_quasi_likelihood_points_to_c_hat(frame, options):
    with pytest.raises(AkaikeError, match="c_hat"):
        average("k ~ x", frame, **options)
