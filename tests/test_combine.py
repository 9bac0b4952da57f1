"""`combine` on any axis and layout, with given weights, and in chunks."""

import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import akaike
from akaike import AkaikeError, Combined, combine


def plain(scores, estimates, se, included, axis, scaled=False, variance="revised"):
    """The textbook formulas, on arrays that broadcast."""
    scores, estimates, se, included = np.broadcast_arrays(scores, estimates, se, included)
    used = included & (scores < np.inf)
    estimates, se = np.where(used, estimates, 0), np.where(used, se, 0)
    with np.errstate(invalid="ignore"):
        weights = special.softmax(np.where(included | (not scaled), -scores / 2, -np.inf), axis)
    mean = (weights * estimates).sum(axis, keepdims=True)
    squares = se**2 + (estimates - mean) ** 2
    error = (
        np.sqrt((weights * squares).sum(axis))
        if variance == "revised"
        else (weights * np.sqrt(squares)).sum(axis)
    )
    return mean.squeeze(axis), error, (special.softmax(-scores / 2, axis) * included).sum(axis)


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert np.shape(mine) == np.shape(theirs)
        assert_allclose(mine, theirs, rtol=1e-9, atol=1e-140)


def shuffled(array, rng):
    """The same values, with the axes in another order in memory."""
    order = rng.permutation(array.ndim)
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


@pytest.mark.parametrize(
    "shape",
    [
        (7,),
        (8195,),
        (5, 3),
        (2, 1100),
        (70, 33),
        (9000, 2),
        (300, 5, 1),
        (40, 5, 3),
        (6, 50, 17),
        (3, 4, 2, 9),
    ],
)
@pytest.mark.parametrize("spread", [10, 1e4])
def test_any_axis_layout_and_broadcast(shape, spread):
    rng = np.random.default_rng(len(shape))
    for axis in [*range(len(shape))] * 12:

        def draw(chance, axis=axis):
            own = [n if i == axis or rng.random() < chance else 1 for i, n in enumerate(shape)]
            return shuffled(rng.random(own), rng)

        scores, estimates, se, included = spread * draw(0.5), 3 + draw(0.9), draw(0.8), draw(0.6) < 0.6
        if shape[axis] > 2:
            np.moveaxis(scores, axis, 0)[1] = np.inf
            np.moveaxis(estimates, axis, 0)[1] = np.nan
        options = {"scaled": rng.random() < 0.5, "variance": str(rng.choice(["revised", "buckland"]))}
        if rng.random() < 0.3:
            included = None
        found = combine(scores, estimates, se, included=included, axis=axis - len(shape), **options)
        assert_same(found, plain(scores, estimates, se, included is None or included, axis, **options))
        assert_allclose(found.log_total, special.logsumexp(-scores / 2, axis), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(("models", "p"), [(1, 1), (5, 3), (64, 8), (100, 21), (20_000, 5)])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("spread", [10, 1e5])
def test_estimates_far_from_zero_keep_their_digits(models, p, scaled, spread):
    rng = np.random.default_rng(3)
    scores, included = spread * rng.random((2, models)), rng.random((models, p)) < 0.5
    included[0] = True
    estimates, se = 1e6 + rng.normal(size=(2, models, p)), rng.random((2, models, p))
    logs = np.where(included | (not scaled), -scores[..., None] / 2, -np.inf)
    weights = special.softmax(logs - logs.max(axis=1, keepdims=True), axis=1)
    mean = (weights * estimates * included).sum(axis=1)
    # Beside 1e6, the last digit of the mean would swamp a variance of weight 1e-30.
    gaps = (
        (weights[:, None] * ((estimates * included)[:, :, None] - (estimates * included)[:, None])).sum(
            axis=2
        )
        if models <= 100
        else estimates * included - mean[:, None]
    )
    squares = (se * included) ** 2 + gaps**2
    estimates[:, ~included] = se[:, ~included] = np.nan
    for variance, expected in [
        ("revised", np.sqrt((weights * squares).sum(axis=1))),
        ("Buckland", (weights * np.sqrt(squares)).sum(axis=1)),
    ]:
        result = combine(scores, estimates, se, included=included, scaled=scaled, variance=variance)
        assert_allclose(result.estimate, mean, rtol=1e-11, atol=1e-300)
        assert_allclose(result.se, expected, rtol=1e-8, atol=1e-150)
        assert_allclose(
            result.importance, special.softmax(-scores / 2, axis=1) @ included, rtol=1e-10, atol=1e-300
        )
    if scaled:
        assert_allclose(akaike.scaled_weights(scores, included), weights, rtol=1e-10, atol=1e-300)


def test_one_quantity_with_a_prior():
    result = combine([1, 1, np.inf, 1], [2, 6, np.nan, np.nan], [1, 1, np.nan, 0], prior=[3, 1, 1, 0])
    assert result == pytest.approx((3, 2, 1)) and np.ndim(result.estimate) == 0
    assert combine([0, 0], [1, 3]).se is None


def test_estimates_too_large_to_square_are_refused():
    with pytest.raises(AkaikeError, match="rescale"):
        combine([1, 2], [1e160, 2e160], [1e159, 1e159])


def test_vectors_run_along_the_models():
    rng = np.random.default_rng(0)
    scores, se, prior, maps = *rng.random((3, 4)), rng.random((4, 4, 4))
    included = np.array([True, False, True, True])
    for axis in range(3):
        found = combine(scores, maps, se, included=included, prior=prior, axis=axis)
        moved = np.moveaxis(maps, axis, -1)
        assert_same(found, plain(scores - 2 * np.log(prior), moved, se, included, -1))
        assert found.log_total == pytest.approx(np.log(prior @ np.exp(-scores / 2)))
    assert_same(combine(scores, maps, 0.5, axis=-1), plain(scores, maps, 0.5, True, -1))
    assert_allclose(combine(maps, se, axis=0).estimate, akaike.weights(maps) @ se)
    assert_allclose(
        combine(scores, maps[::-1, ::2], axis=0).estimate, plain(scores, maps[::-1, ::2].T, 0, True, -1)[0].T
    )


def test_given_weights():
    rng = np.random.default_rng(1)
    weights, (estimates, se) = rng.random((3, 5)), rng.random((2, 3, 5, 2))
    weights[:, 0], estimates[:, 0] = 0, np.nan
    with np.errstate(divide="ignore"):
        expected = plain(-2 * np.log(weights[..., None]), estimates, se, True, 1)
    found = combine(None, estimates, se, weights=weights)
    assert_same(found, expected)
    assert_allclose(found.log_total, np.log(weights.sum(axis=1)))
    assert_same(combine(None, estimates, se, weights=1e-30 * weights[..., None], axis=1), expected)
    assert combine(None, [0, 4], weights=[1, 1], prior=[1, 3]).estimate == pytest.approx(3)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("level", "spread"), [(0, 10), (1e9, 10), (0, 1e5)])
@pytest.mark.parametrize("basis", ["scores", "prior", "weights", "axis"])
@pytest.mark.parametrize("batch", [(), (4,)])
def test_chunks_merge(scaled, level, spread, basis, batch):
    rng = np.random.default_rng(2)
    scores, factors = level + spread * rng.random((*batch, 30)), rng.random((*batch, 30))
    estimates, se = 100 + rng.random((2, *batch, 30, 4))
    included = rng.random((30, 4)) < [1, 0.5, 0.15, 0]

    def of(models):
        own, options = scores[..., models], {"included": included[models], "scaled": scaled}
        if basis == "axis":
            own, options["axis"] = own[..., None], -2
        elif basis != "scores":
            own, options[basis] = None if basis == "weights" else own, factors[..., models]
        return combine(own, estimates[..., models, :], se[..., models, :] - 100, **options)

    whole, chunks = of(slice(None)), [of(models) for models in np.split(np.arange(30), [1, 4, 15])]
    for order in (chunks, pickle.loads(pickle.dumps(chunks[::-1]))):
        merged = reduce(Combined.merge, order)
        assert_same(merged, whole)
        assert_same([merged.log_total], [whole.log_total])


def test_merging_one_quantity():
    merged = combine([0], [1.0]).merge(combine([0, 0], [2.0, 6.0]))
    assert merged.estimate == pytest.approx(3) and merged.se is None and merged.importance == 1
    assert merged.log_total == pytest.approx(np.log(3))
    faint = combine([0, 9000], [1, 2], [1, 3], included=[False, True], scaled=True)
    assert faint.merge(combine([9000], [4], [3], scaled=True)) == pytest.approx((3, 10**0.5, 0))


TABLE = pd.DataFrame({"p": [1.0, 3.0], "q": [2.0, 5.0]}, index=["a", "b"])
ONE = combine([1, 2], [1, 2], [1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: combine(None, [1, 2]), "either scores"),
        (lambda: combine([1, 2], [1, 2], weights=[1, 1]), "either scores"),
        (lambda: combine(None, [1, 2], weights=[2, -1]), "weights.*index 1"),
        (lambda: combine(None, [1, 2], weights=[1, np.nan]), "weights.*index 1"),
        (lambda: combine(None, np.ones((2, 2)), weights=[[1, 1], [0, 0]]), "all zero.*index 1"),
        (lambda: combine([1, 2], np.ones((2, 3, 3))), "axis="),
        (lambda: combine(np.ones([1] * 33), np.ones([1] * 33)), "33 axes"),
        (lambda: combine([1, 2], np.ones((2, 3)), axis=2), "axis must be"),
        (lambda: combine([1, 2, 3], np.ones((2, 3)), axis=0), r"scores must have shape \(2,\)"),
        (lambda: combine(np.ones((3, 3)), np.ones((2, 3, 3)), axis=0), "scores must have shape"),
        (lambda: combine([1, 2], np.ones((2, 3)), np.ones((2, 2)), axis=0), "se must have shape"),
        (lambda: combine([1, np.nan], np.ones((3, 2, 3)), axis=1), "nan at index 1;"),
        (lambda: combine([[1, 1], [1, np.nan]], np.ones((2, 2, 3)), prior=[1, 2]), r"index \(1, 1\);"),
        (lambda: combine([[1, 1], [np.inf] * 2], np.ones((2, 2, 3))), "comparison at index 1,"),
        (lambda: combine([1, 2], [[1, 2], [3, np.nan]], axis=1), r"estimates.*\(1, 1\)"),
        (lambda: combine(TABLE.p[::-1], TABLE.T, axis=1), "labels"),
        (lambda: combine(None, TABLE, weights=TABLE.p[::-1]), "labels"),
        (lambda: ONE.merge(tuple(ONE)), "results of combine"),
        (lambda: ONE.merge(combine([1], [1])), "given se"),
        (lambda: ONE.merge(combine([1], [1], [1], scaled=True)), "scaled"),
        (lambda: ONE.merge(combine(None, [1], [1], weights=[1])), "weights in place"),
        (lambda: ONE.merge(combine([1], [1], [1], variance="buckland")), "Buckland"),
        (lambda: ONE.merge(combine([1], [[1, 2]], [[1, 2]])), "shapes"),
        (lambda: combine([1, 2], TABLE).merge(combine([1, 2], TABLE[["q", "p"]])), "labels"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(AkaikeError, match=message):
        call()


def test_a_result_is_an_immutable_triple():
    estimate, se, importance = ONE
    assert_array_equal([estimate, se, importance], [ONE.estimate, ONE.se, 1])
    with pytest.raises(AttributeError):
        ONE.log_total = 0
