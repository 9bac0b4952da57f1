"""The array back end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import akaike
from akaike import AkaikeError, _core


def test_check_values():
    assert_allclose(akaike.relative_likelihood([214.6, 216.6, 220.6]), [1, 0.3679, 0.0498], atol=5e-5)
    weights = akaike.weights([214.6, 216.6, 220.6])
    assert_allclose(weights, [0.7054, 0.2595, 0.0351], atol=5e-5)
    assert weights[0] / weights[1] == pytest.approx(2.718, abs=5e-4)
    scores = akaike.score([-48.2, -46.5, -49.0], [4, 6, 3])
    assert_allclose(scores, [104.4, 105.0, 104.0])
    assert_allclose(akaike.relative_likelihood(scores), [0.8187, 0.6065, 1], atol=5e-5)
    three, four = [301, 303, 307], [301, 303, 307, 302]
    assert_array_equal(akaike.delta(four)[:3], akaike.delta(three))
    assert_array_equal(akaike.relative_likelihood(four)[:3], akaike.relative_likelihood(three))
    assert_allclose([akaike.relative_likelihood(s).sum() for s in (three, four)], [1.4177, 2.0242], atol=5e-5)
    assert_allclose(akaike.weights([412.8, 413.8]), [0.6225, 0.3775], atol=5e-5)
    assert_allclose(akaike.weights([150, 152, 152]), [0.5761, 0.2119, 0.2119], atol=5e-5)


def test_criteria():
    loglik, k, n = np.array([[-10.0], [-20.0]]), np.array([1, 3, 5]), np.array([30, 30, 50])
    each = {
        "aic": 2,
        "AICc": 2 + 2 * (k + 1) / (n - k - 1),
        "bic": np.log(n),
        "hqic": 2 * np.log(np.log(n)),
        3.5: 3.5,
    }
    for criterion, penalty in each.items():
        assert_allclose(akaike.score(loglik, k, n, criterion=criterion), -2 * loglik + penalty * k)
    assert akaike.score(-10, 3, 20, criterion="aicc", c_hat=2) == pytest.approx(10 + 8 + 40 / 15)
    assert_array_equal(akaike.score([-1, -1, -np.inf], [4, 9, 1], 5, criterion="aicc"), np.inf)


@pytest.mark.parametrize(
    "shape", [(1,), (3,), (17,), (4096,), (300_001,), (500, 3), (9, 70), (3, 5, 40), (70_000, 2)]
)
@pytest.mark.parametrize(("level", "spread"), [(1e6, 30), (-1e6, 5000)])
def test_every_axis_matches_scipy(shape, level, spread):
    rng = np.random.default_rng(0)
    scores = level + spread * rng.random(shape)
    if min(shape) > 2:
        scores.flat[1] = np.inf
    for axis in range(-1, len(shape) - 1):
        deltas = scores - scores.min(axis=axis, keepdims=True)
        assert_array_equal(akaike.delta(scores, axis=axis), deltas)
        assert_allclose(
            akaike.relative_likelihood(scores, axis=axis), np.exp(-deltas / 2), rtol=1e-15, atol=2e-323
        )
        assert_allclose(
            akaike.weights(scores, axis=axis), special.softmax(-deltas / 2, axis), rtol=1e-12, atol=2e-323
        )
        assert_allclose(
            akaike.log_weights(scores, axis=axis), special.log_softmax(-deltas / 2, axis), atol=1e-12
        )
        prior = rng.random(shape[axis])
        expected = np.moveaxis(
            special.softmax(np.moveaxis(-deltas / 2, axis, -1) + np.log(prior), -1), -1, axis
        )
        assert_allclose(akaike.weights(scores, axis=axis, prior=prior), expected, rtol=1e-12, atol=1e-320)


def layouts(array):
    read_only = array.copy()
    read_only.flags.writeable = False
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(array.shape)
    unaligned[...] = array
    packed = np.zeros(array.shape, [("pad", "u1"), ("value", "f8")])
    packed["value"] = array
    views = [
        np.asfortranarray(array),
        array[::-1].copy()[::-1],
        array.repeat(2, axis=-1)[..., ::2],
        packed["value"],
    ]
    return [
        array.tolist(),
        read_only,
        unaligned,
        np.ma.array(array),
        *views,
        *map(array.astype, ["f4", ">f8", "i2", "O"]),
    ]


def test_layouts_change_nothing():
    rng = np.random.default_rng(1)
    scores, x = rng.integers(0, 9, (12, 6)).astype(float), rng.integers(1, 9, (12, 6, 3)).astype(float)
    for same_scores, same_x in zip(layouts(scores), layouts(x), strict=True):
        assert_array_equal(akaike.weights(same_scores), akaike.weights(scores))
        assert_array_equal(akaike.score(same_scores, same_scores), akaike.score(scores, scores))
        assert_array_equal(akaike.combine(same_scores, same_x, same_x), akaike.combine(scores, x, x))
    y = rng.normal(size=12)
    for same in layouts(scores):
        assert_array_equal(akaike.average_arrays(same, y).params, akaike.average_arrays(scores, y).params)
    assert_allclose(akaike.weights(np.broadcast_to(3.0, (2, 4))), 0.25)


def test_the_core_never_misreads_a_layout():
    scores = np.arange(6.0).reshape(3, 2) ** 2
    for array in layouts(scores)[1:8]:
        _core.weigh(0, array, 0, out := np.empty((3, 2)))
        assert_array_equal(out, scores - scores[0])
    with pytest.raises(ValueError, match="C order"):
        _core.weigh(0, scores, 0, np.ones((3, 2), order="F"))


def test_out():
    scores = np.random.default_rng(2).random((40, 3))
    for axis in (0, 1):
        expected, same = akaike.weights(scores, axis=axis), scores.copy()
        for source, out in [(scores, np.empty((40, 3))), (scores, np.empty((3, 40)).T), (same, same)]:
            assert akaike.weights(source, axis=axis, out=out) is out
            assert_array_equal(out, expected)


def test_a_quantity_in_no_model():
    included = [[True, False], [True, False]]
    assert np.isnan(akaike.scaled_weights([1, 2], included)[:, 1]).all()
    assert np.isnan(akaike.combine([1, 2], np.ones((2, 2)), included=included, scaled=True).estimate[1])
    assert_array_equal(
        np.array(akaike.combine([1, 2], np.ones((2, 2)), np.ones((2, 2)), included=included))[:, 1], 0
    )


def test_subset_matrix():
    assert_array_equal(akaike.subset_matrix(12), np.arange(4096)[:, None] >> np.arange(12) & 1)
    assert akaike.subset_matrix(0).shape == (1, 0)
    assert akaike.subset_matrix(200, max_size=2).shape == (20_101, 200)
    assert akaike.subset_matrix(3, keep=[1], min_size=1, max_size=1).tolist() == [[1, 1, 0], [0, 1, 1]]
    assert akaike.subset_matrix(4, keep=[2], nested=True, min_size=1, max_size=2).tolist() == [
        [1, 0, 1, 0],
        [1, 1, 1, 0],
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: akaike.weights([1, np.nan]), "nan at index 1"),
        (lambda: akaike.delta([[1, 2]] * 20 + [[1, -np.inf]]), r"-inf at index \(20, 1\)"),
        (lambda: akaike.weights(np.r_[np.zeros(200_000), np.nan]), "index 200000"),
        (lambda: akaike.weights(np.full((3, 9), [np.inf] + [0] * 8), axis=0), r"\+inf.*index 0"),
        (lambda: akaike.weights(np.ma.array([1, 2], mask=[0, 1])), "index 1"),
        (lambda: akaike.weights([]), "empty"),
        (lambda: akaike.weights(3), "scalar"),
        (lambda: akaike.weights(["1", "2"]), "real numbers"),
        (lambda: akaike.weights([1j]), "real numbers"),
        (lambda: akaike.weights([[1], [1, 2]]), "real numbers"),
        (lambda: akaike.weights([1], axis=1), "axis"),
        (lambda: akaike.weights([1, 2], prior=[1, -1]), "prior.*index 1"),
        (lambda: akaike.weights([1, 2], prior=[0, 0]), "prior of zero"),
        (lambda: akaike.weights([1, 2], prior=[1]), "shape"),
        (lambda: akaike.weights([1, 2], out=np.zeros(2, "f4")), "float64"),
        (lambda: akaike.score(-1, 1, criterion="bic"), "needs n"),
        (lambda: akaike.score([1, np.nan], 1), "loglik.*index 1"),
        (lambda: akaike.score(1, -1), "k must"),
        (lambda: akaike.score([1, 2], [1, 2, 3]), "broadcast"),
        (lambda: akaike.score(1, 1, criterion="mallows"), "criterion"),
        (lambda: akaike.combine([1, 2], [1, 2, 3]), "shape"),
        (lambda: akaike.combine([1, 2], [1, np.nan]), "estimates.*index 1"),
        (lambda: akaike.combine([1, 2], [1, 2], [1, np.inf]), "se.*index 1"),
        (lambda: akaike.combine([1, 2], [1, 2], included=[1, 2]), "true or false"),
        (lambda: akaike.subset_matrix(40), "1,099,511,627,776 models"),
        (lambda: akaike.subset_matrix(3, keep=[3]), "keep"),
        (lambda: akaike.subset_matrix(3, min_size=4), "no model"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(AkaikeError, match=message):
        call()


SCORES = pd.Series({"a": 10.0, "b": 12.0})
TABLE = pd.DataFrame({"p": [1.0, 3.0], "q": [2.0, 5.0]}, index=["a", "b"])


@pytest.mark.parametrize(
    "call",
    [
        lambda turn: akaike.score(-SCORES, turn(SCORES)),
        lambda turn: akaike.score(-TABLE.T, 1, turn(SCORES), criterion="bic"),
        lambda turn: akaike.weights(SCORES, prior=turn(SCORES)),
        lambda turn: akaike.weights(TABLE, axis=0, prior=turn(SCORES)),
        lambda turn: akaike.log_weights(TABLE.T, prior=turn(TABLE).T),
        lambda turn: akaike.delta([SCORES, turn(SCORES)]),
        lambda turn: akaike.scaled_weights(SCORES, turn(TABLE > 1)),
        lambda turn: akaike.combine(SCORES, turn(TABLE)).estimate,
        lambda turn: akaike.combine(TABLE.T, turn(TABLE).T).estimate,
        lambda turn: akaike.combine([1, 2], SCORES, prior=turn(SCORES)).estimate,
        lambda turn: akaike.combine([1, 2], TABLE, turn(TABLE.T).T).se,
        lambda turn: akaike.combine([1, 2], TABLE, included=turn(TABLE.T > 1).T).estimate,
        lambda turn: akaike.combine([1, 2], [SCORES, turn(SCORES)]).estimate,
        lambda turn: akaike.combine([1, 2], [SCORES, SCORES], [turn(SCORES)] * 2).se,
    ],
)
def test_labels_must_agree(call):
    assert_array_equal(call(lambda values: values), call(lambda values: values.to_numpy()))
    with pytest.raises(AkaikeError, match=r"labels of .* differ"):
        call(lambda values: values[::-1])


def test_default_numbering_conflicts_only_with_other_numbers():
    numbered = SCORES.reset_index(drop=True)
    assert akaike.combine(SCORES, numbered).estimate == pytest.approx(10 + 2 / (1 + np.e))
    with pytest.raises(AkaikeError, match="labels of estimates differ"):
        akaike.combine(numbered[::-1], numbered)


def test_a_masked_entry_is_never_read():
    row = np.ma.array([3.0, 1.0], mask=[False, True])
    for scores in ([row, row], (row.data, row), [[row], [row]]):
        with pytest.raises(AkaikeError, match="is nan at index"):
            akaike.weights(scores)
    with pytest.raises(AkaikeError, match="included"):
        akaike.combine([1, 2], [1, 2], included=row.astype(bool))
    assert_allclose(akaike.combine([1, 1], [row, row.data], included=[[1, 0], [1, 1]]).estimate, [3, 0.5])
