"""Past a stated limit the refusal is quick and clear, and no input escapes as another error."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import akaike
from akaike import AkaikeError, AkaikeWarning
from reference import simulate

WITH_UNITS = ("gaussian", "gamma", "inverse_gaussian")
REFUSALS = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import functools, numpy as np, akaike
from akaike import Subsets, average, average_arrays
rng = np.random.default_rng(0)
x, y = rng.normal(size=(300, 2001)), rng.normal(size=300)
data = {"y": y} | {f"x{j}": x[:, j] for j in range(60)}
pairs = "y ~ (" + " + ".join(f"x{j}" for j in range(40)) + ")**2"
exact = functools.partial(average_arrays, search="exact")
big, small = average_arrays(x[:, :24], y), average_arrays(x[:, :3], y)
for call, words in [
    (lambda: exact(x[:, :50], y), "1,125,899,906,842,624 models"),
    (lambda: exact(x[:, :1500], y), "years"),
    (lambda: average_arrays(x[:, :1500], y), "max_size"),
    (lambda: exact(x[:, :36], y > 0, family="binomial"), "68,719,476,736 models"),
    (lambda: exact(x[:, :1] + 1e-6 * x[:, :41], y), "hours"),
    (lambda: exact(x[:, :500], y, candidates=Subsets(max_size=6)), "max_size"),
    (lambda: average(pairs, data, search="exact"), "more than"),
    (lambda: average(pairs, data, candidates=Subsets(max_size=15)), "max_size"),
    (lambda: average_arrays(x, y, candidates=Subsets(max_size=1)), "2,001 terms"),
    (lambda: average("y ~ C(id)", {"y": np.arange(60_000.0), "id": np.arange(60_000) // 3}), "5,000"),
    (lambda: average_arrays(x[:, :2], y, freq_weights=np.full(300, 1e12)), "1e+12"),
    (lambda: big.table(top=None), "16,777,216"),
    (lambda: big.bootstrap(10**6), "hours"),
    (lambda: big.coverage(10**6), "hours"),
    (lambda: big.conf_int(method="post-aic", n_draws=10**6), "hours"),
    (lambda: small.conf_int(method="asymptotic", n_draws=10**9), "n_draws"),
    (lambda: small.bootstrap(rng=0).get_prediction(np.zeros((10**6, 3))), "fewer rows"),
    (lambda: akaike.subset_matrix(60), "limit"),
    (lambda: akaike.average_likelihood(sum, dict.fromkeys(map(str, range(30)), 0), n=9), "1,073,741,824"),
]:
    try:
        call()
    except akaike.AkaikeError as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_refusals_under_a_cap_on_memory_and_time():
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    subprocess.run([sys.executable, "-c", REFUSALS], check=True, env=os.environ | threads)


def must_succeed(family, change, size):
    """The sizes that the stated limits allow, and at which rounding need not decide the weights."""
    has_units = family in WITH_UNITS
    lowest, highest = {
        "x": (0, 1e150),
        "one x": (0, 1e150),
        "y": (1e-300, 1e150) if has_units else (1, 1),
        "offset": (0, 1),
        "one offset": (0, 1e300 if family == "gaussian" else 1),
        "var_weights": (1e-30, 1e30 if has_units else 1),
        "one var_weights": (1e-150, 1),
        "criterion": (0, 1),
        "c_hat": (1, np.inf) if family in ("binomial", "poisson") else (1, 1),
        "prior": (0, np.inf),
    }[change]
    return lowest <= size <= highest


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian"]
)
@pytest.mark.parametrize("size", [5e-324, 1e-300, 1e-150, 1e-30, 1e30, 1e150, 1e300, 1.7e308])
def test_extreme_magnitudes(family, size):
    x, y = simulate(family, 30, 5)
    x, ones = x / np.abs(x).max(), np.ones(30)
    spike = np.where(np.arange(30) == 3, size, 1.0)
    cases = {
        "x": {"X": x * size},
        "one x": {"X": x * spike[:, None]},
        "y": {"y": y / np.abs(y).max() * size},
        "criterion": {"criterion": size},
        "c_hat": {"c_hat": size},
        "prior": {"prior": min(size, 0.5)},
    }
    for option in ("offset", "var_weights"):
        cases |= {option: {option: ones * size}, f"one {option}": {option: spike}}
    plain = akaike.average_arrays(x, y, family=family)
    for change, options in cases.items():
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", AkaikeWarning)
            try:
                fit = akaike.average_arrays(**{"X": x, "y": y} | options, family=family)
                assert fit.table(top=None)["weight"].sum() == pytest.approx(1), change
                str(fit), fit.predict(), fit.conf_int(method="mata"), fit.bootstrap(9, rng=0)
            except AkaikeError:
                assert not must_succeed(family, change, size), change
                continue
        # A count's weight is no unit, and a subnormal number has lost its digits.
        is_unit = change == "x" or (change in ("y", "var_weights") and family in WITH_UNITS)
        if is_unit and must_succeed(family, change, size) and size > 1e-310:
            np.testing.assert_allclose(fit.importance, plain.importance, rtol=1e-6, err_msg=change)


@pytest.mark.parametrize(
    "value",
    [
        None,
        "text",
        b"bytes",
        -1,
        2.5,
        np.nan,
        True,
        [],
        [[None]],
        {"x0": None},
        object(),
        np.eye(2),
        10**30,
        pd.NA,
    ],
)
def test_options_of_any_type(value):
    x, y = simulate("gaussian", 30, 2)
    fit = akaike.average_arrays(x, y)
    calls = [
        (
            akaike.average_arrays,
            {"X": x, "y": y},
            "X y intercept family link criterion keep candidates offset var_weights c_hat prior missing "
            "threads executor search tolerance rng",
        ),
        (akaike.average, {"formula": "y ~ x", "data": {"y": y, "x": x[:, 0]}}, "formula data"),
        (akaike.Subsets, {}, "min_size max_size exclusive requires"),
        (akaike.weights, {"scores": [1, 2]}, "scores axis prior out"),
        (akaike.score, {"loglik": 1, "k": 1, "n": 9}, "loglik k n criterion c_hat"),
        (
            akaike.combine,
            {"scores": [1, 2], "estimates": [1, 2]},
            "scores estimates se included variance prior",
        ),
        (akaike.subset_matrix, {"p": 3}, "p keep min_size max_size"),
        (akaike.compare, {"models": [1.0, 2.0]}, "models criterion prior"),
        (fit.conf_int, {"method": "asymptotic", "n_draws": 50}, "alpha method true_model n_draws rng"),
        (fit.predict, {"new": x}, "new which offset"),
        (fit.focus, {}, "function"),
        (fit.table, {}, "top"),
        (fit.confidence_set, {}, "level"),
        (fit.bootstrap, {"n_resamples": 9}, "n_resamples kind groups rng threads executor"),
        (fit.coverage, {"n_simulations": 1, "methods": ["revised"]}, "n_simulations params methods alpha"),
    ]
    escaped = []
    for call, given, options in calls:
        for option in options.split():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", AkaikeWarning)
                try:
                    call(**given | {option: value})
                except AkaikeError:
                    pass
                except Exception as error:
                    escaped.append(f"{call.__name__}({option}): {error!r}")
    assert not escaped


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("method", [None, "mata", "buckland", "asymptotic", "post-aic"])
def test_predicting_no_rows_or_a_missing_one(family, method):
    fit = akaike.average_arrays(*simulate(family, 40, 2), family=family)
    assert fit.get_prediction(np.empty((0, 2))).summary_frame(method=method, n_draws=50).shape == (0, 4)
    rows = fit.get_prediction([[np.nan, 1], [1, 1]]).summary_frame(method=method, n_draws=50)
    assert rows.iloc[0].isna().all() and rows.iloc[1].notna().all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_model_and_no_terms(family):
    y = np.array([1.0, 4, 2, 5])
    fit = akaike.average("y ~ 1", {"y": y}, family=family)
    assert (fit.best, fit.n_models, len(fit.importance)) == ("1", 1, 0)
    np.testing.assert_allclose(fit.predict(), 3)
    assert np.isfinite(fit.coverage(3, rng=0)["coverage"]).all()
    assert fit.bootstrap(9, rng=0).selection_frequency.to_dict() == {"1": 1}
