"""What must not change a mixed model: units, labels, spellings, threads and pickling."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import akaike
from mixed_data import (
    CONVERGED,
    FAMILIES,
    FORMULA,
    assert_same,
    figures_of,
    simulate,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_frequency_weights_repeat_rows(family):
    data, counts = simulate(family, slopes=0.3), np.random.default_rng(0).integers(0, 3, 100)
    counts[:10] = 0
    options = {"family": family, "criterion": "bic", "c_hat": 1.5 if family == "poisson" else None}
    fit = akaike.average("y ~ x + w + (x | g)", data, freq_weights=counts, **options)
    repeated = akaike.average("y ~ x + w + (x | g)", data.loc[data.index.repeat(counts)], **options)
    assert_same(fit, repeated)
    assert_allclose(fit.conf_int(method="mixture"), repeated.conf_int(method="mixture"), atol=1e-3)
    assert fit.random_effects["g"].index.tolist() == list(range(1, 10))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (-1, 1e7)])
def test_units_and_origins(family, unit, origin):
    data, formula = simulate(family, seed=2, n_groups=20, slopes=0.3), "y ~ x + w + (x | g)"
    fit = akaike.average(formula, data, family=family)
    moved = akaike.average(formula, data.assign(x=data.x * unit + origin, w=data.w + origin), family=family)
    assert_allclose(moved.table().loglik, fit.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(np.sort(moved.conf_int().loc["x"] * unit), fit.conf_int().loc["x"], atol=CONVERGED)
    assert_allclose(moved.conf_int().loc["w"], fit.conf_int().loc["w"], atol=CONVERGED)
    assert_allclose(moved.get_prediction().conf_int(), fit.get_prediction().conf_int(), rtol=1e-3, atol=1e-3)
    assert_allclose(moved.predict(random=True), fit.predict(random=True), rtol=1e-3, atol=1e-3)
    sds = moved.variance_components.sd["g", "x"] * abs(unit), fit.variance_components.sd["g", "x"]
    assert_allclose(*sds, atol=1e-3)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e8)])
def test_the_responses_unit_and_origin(unit, origin):
    data = simulate()
    fit, moved = (akaike.average(FORMULA, each) for each in (data, data.assign(y=data.y * unit + origin)))
    assert_allclose(moved.table().loglik + 100 * np.log(unit), fit.table().loglik, rtol=0, atol=1e-6)
    assert_allclose(moved.conf_int()[1:] / unit, fit.conf_int()[1:], atol=CONVERGED)
    assert_allclose(moved.variance_components / unit, fit.variance_components, atol=CONVERGED)
    assert_allclose(moved.random_effects["g"] / unit, fit.random_effects["g"], atol=CONVERGED)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    "relabel",
    [
        lambda g: 1e6 - 0.5 * g,
        lambda g: g.astype(str),
        lambda g: "<site> " + g.astype(str),
        lambda g: pd.Categorical(g, range(12, -1, -1)),
        lambda g: g.astype("Int8"),
    ],
)
def test_row_order_and_labels(family, relabel):
    data, formula = simulate(family, slopes=0.3), "y ~ x + w + (1 | g) + (1 | h)"
    fit = akaike.average(formula, data, family=family)
    shuffled = data.assign(g=relabel(data.g)).sample(frac=1, random_state=0)
    other = akaike.average(formula, shuffled, family=family)
    assert_same(other, fit)
    assert_allclose(other.predict(shuffled.sort_index(), random=True), fit.predict(random=True), atol=1e-3)
    modes = other.random_effects["g"].loc[list(relabel(pd.Series(range(10))))]
    assert_allclose(modes, fit.random_effects["g"], atol=CONVERGED)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("(1 | g/half)", "(1 | g) + (1 | g:half)"),
        ("(1 | g/half)", "(1 | g) + (1 | cell)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(x | g)", "(1 + x | C(g))"),
        ("(0 + x | g)", "(x - 1 | `the group`)"),
    ],
)
def test_spellings(first, second):
    data = simulate(slopes=0.5).assign(**{"the group": lambda d: d.g})
    polars = pl.DataFrame(data.to_dict("list"))
    assert_same(akaike.average(f"y ~ x + {first}", data), akaike.average(f"y ~ {second} + x", polars))


def test_a_dot_leaves_out_the_groups():
    data = simulate()[["y", "x", "z", "w", "g"]]
    assert_same(akaike.average("y ~ . + (1 | g)", data), akaike.average(FORMULA, data))


def figures_of_every_job(**options):
    data, rng = simulate(n_groups=30, slopes=0.3), np.random.default_rng(0)
    data = data.assign(**{f"v{j}": rng.normal(size=300) for j in range(10)}, b=data.y > 0.5)
    many = " + ".join(f"v{j}" for j in range(10))
    linear = akaike.average(f"y ~ x + w + {many} + (1 | g)", data, **options)
    logistic = akaike.average(f"b ~ {many} + (1 | g)", data, family="binomial", **options)
    small = akaike.average("y ~ x + w + (x | g)", data, **options)
    parts = [figure for fit in (linear, logistic, small) for figure in figures_of(fit)]
    parts += [linear.random_effects["g"], logistic.predict(random=True)]
    parts += [small.bootstrap(40, kind=kind, rng=0, **options).replicates for kind in ("pairs", "parametric")]
    parts += [small.coverage(10, methods=["default"], rng=0, executor=options.get("executor"))]
    return np.concatenate([np.ravel(part) for part in parts])


def test_threads_and_executors_give_the_same_bits():
    expected = figures_of_every_job(threads=1)
    assert_array_equal(figures_of_every_job(threads=3), expected)
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as executor:
        assert_array_equal(figures_of_every_job(executor=executor), expected)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_pickles_and_later_changes_to_the_data(family):
    data, formula = simulate(family, slopes=0.3), "y ~ w + (scale(x) | g) + (1 | g:half)"
    fit, expected = (akaike.average(formula, each, family=family) for each in (data, data.copy()))
    new = data[:5].copy()
    data.loc[:, ["x", "g"]] = 0
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert str(each) == str(expected)
        assert_array_equal(each.predict(new, random=True), expected.predict(new, random=True))
        assert_allclose(each.predict(new, random=True), expected.predict(random=True)[:5])
