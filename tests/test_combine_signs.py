"""`combine` refuses a negative standard error, wherever it lies and unless its entry is ignored."""

import numpy as np
import pytest

import akaike

# Each takes a different kernel: short rows, long rows, models in the lanes, and several tasks.
SHAPES = [(5, 3), (7, 601), (4, 9, 13), (50, 3, 2), (101,), (3, 37), (20_001, 1)]


@pytest.mark.parametrize("variance", ["revised", "buckland"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_negative_se_is_refused_unless_ignored(shape, variance):
    rng = np.random.default_rng(0)
    estimates, se = rng.normal(size=shape), rng.uniform(1, 2, shape)
    for axis, models in enumerate(shape):
        if models == 1:
            continue
        options = {"axis": axis, "variance": variance}
        scores = rng.uniform(0, 4, models)
        for flat in (0, se.size - 1, *rng.integers(se.size, size=4)):
            place = np.unravel_index(flat, shape)
            negative, included, unscored = se.copy(), np.ones(shape, bool), scores.copy()
            negative[place], included[place], unscored[place[axis]] = -1, False, np.inf
            for mask in (None, np.ones(shape, bool)):
                with pytest.raises(akaike.AkaikeError, match="se must not be negative"):
                    akaike.combine(scores, estimates, negative, included=mask, **options)
            for own, mask in ((scores, included), (unscored, None)):
                found, expected = (
                    akaike.combine(own, estimates, errors, included=mask, **options).se
                    for errors in (negative, se)
                )
                np.testing.assert_array_equal(found, expected)


def test_minus_zero_is_no_negative_se():
    assert akaike.combine([0, 0], [1, 3], [-0.0, 0.0]).se == 1
