"""`compare` on scores and `Fit` objects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from akaike import AkaikeError, Fit, compare


def test_scores_give_the_check_values():
    comparison = compare({"C": 220.6, "A": 214.6, "B": 216.6})
    table = comparison.table()
    assert list(table.index) == ["A", "B", "C"]
    assert_allclose(table["relative_likelihood"], [1, 0.3679, 0.0498], atol=5e-5)
    assert_allclose(table["weight"], [0.7054, 0.2595, 0.0351], atol=5e-5)
    assert comparison.best == "A"
    assert comparison.evidence_ratio("A", "B") == pytest.approx(np.e)
    assert [len(comparison.confidence_set(level)) for level in (0.7, 0.95, 0.97, 1)] == [1, 2, 3, 3]
    assert list(comparison.table(top=1).index) == ["A"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 96.4 + 8),
        ({"criterion": "AICc"}, 96.4 + 8 + 40 / 75),
        ({"criterion": "bic"}, 96.4 + 4 * np.log(80)),
        ({"criterion": 3}, 96.4 + 12),
        ({"c_hat": 2}, 48.2 + 10),
    ],
)
def test_a_fit_is_scored_by_the_criterion(options, expected):
    assert compare([Fit(-48.2, 4, 80)], **options).table()["score"].item() == pytest.approx(expected)


def test_adding_a_model_keeps_the_deltas_and_the_original():
    first = compare({"A": 301, "B": 303, "C": 307})
    table = first.add({"D": 302}).table()
    assert table["delta"].to_dict() == {"A": 0, "D": 1, "B": 2, "C": 6}
    assert table["relative_likelihood"].sum() == pytest.approx(2.0242, abs=5e-5)
    assert first.table()["relative_likelihood"].sum() == pytest.approx(1.4177, abs=5e-5)
    assert list(compare([3.0, 2.0]).add([1.0]).table().index) == [2, 1, 0]


def test_extreme_scores_rank_by_score():
    comparison = compare({"never": np.inf, "far": -1e6 + 2e4 + 2, "near": -1e6 + 2e4, "best": -1e6})
    assert list(comparison.table().index) == ["best", "near", "far", "never"]
    assert comparison.evidence_ratio("near", "far") == pytest.approx(np.e)
    assert comparison.evidence_ratio("best", "never") == np.inf


def test_a_prior_multiplies_the_weights():
    comparison = compare({"A": 0.0, "B": 2.0}, prior={"B": 9, "A": 1})
    assert comparison.best == "B"
    assert comparison.evidence_ratio("B", "A") == pytest.approx(9 / np.e)
    assert comparison.add({"C": 0.0}, prior=[2]).evidence_ratio("C", "A") == pytest.approx(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare({}), "empty"),
        (lambda: compare(3.0), "dict or a list"),
        (lambda: compare({"A": 1, "B": np.nan}), "'B' is nan"),
        (lambda: compare([1, -np.inf]), "model 1 is -inf"),
        (lambda: compare([np.inf]), r"\+inf"),
        (lambda: compare({"A": "3"}), "'A'.*not str"),
        (lambda: compare({"A": 1}).add({"A": 2}), "two models"),
        (lambda: compare({"small": 1}).evidence_ratio("smal", "small"), "did you mean 'small'"),
        (lambda: compare({"A": 1}).confidence_set(95), "level"),
        (lambda: compare({"A": 1}).average(), "no parameters"),
        (lambda: compare({"A": 1}, c_hat=2), "scores alone"),
        (lambda: compare({"A": 1, "B": 2}, prior={"A": 1}), "no value for model 'B'"),
        (lambda: compare({"A": 1, "B": 2}, prior=[1, -1]), "prior"),
        (lambda: compare({"A": 1}, prior=[1]).add({"B": 2}), "all models or none"),
        (lambda: compare([Fit(-1, 2)], criterion="bic"), "nobs"),
        (lambda: compare([Fit(-1, 2, 10), Fit(-1, 2, 11)]), "different rows"),
        (lambda: compare([Fit(-1, 2, 10)], c_hat="pearson"), "as a number"),
        (lambda: Fit(np.nan, 2), "loglik"),
        (lambda: Fit(-1, -2), "k must"),
        (lambda: Fit(-1, 2, 2.5), "nobs"),
        (lambda: Fit(-1, 2, params=[1, 2]), "names"),
        (lambda: Fit(-1, 2, params={"a": 1}, cov=np.eye(2)), "1 by 1"),
        (lambda: Fit(-1, 2, params={"a": 1, "b": 1}, cov=[[1, 2], [2, 1]]), "covariance"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(AkaikeError, match=message):
        call()


def test_fits_are_averaged_by_name_and_survive_pickling_and_later_changes():
    params, cov = {"b": 2.0, "a": 1.0}, np.diag([0.04, 0.09])
    labelled = pd.DataFrame(np.diag([0.25, 0.01]), index=["b", "a"], columns=["b", "a"])
    fits = {
        "P": Fit(-10, 2, 50, params, cov),
        "Q": Fit(-10, 2, 50, pd.Series({"a": 3.0, "b": 4.0}), labelled),
        "R": Fit(-11, 1, 50, {"a": 5.0}, [[0.16]]),
    }
    comparison = compare(fits)
    params["a"], cov[:] = 99.0, 99.0
    average = pickle.loads(pickle.dumps(comparison)).average()
    assert average.params.to_dict() == pytest.approx({"a": 3, "b": 2})
    assert average.bse.to_dict() == pytest.approx({"a": np.sqrt(8.26 / 3), "b": np.sqrt(8.29 / 3)})
    assert average.scaled.params["b"] == pytest.approx(3)
    assert average.importance.to_dict() == pytest.approx({"a": 1, "b": 2 / 3})
