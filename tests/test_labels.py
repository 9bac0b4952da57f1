"""The message for pandas arguments whose labels disagree."""

import numpy as np
import pandas as pd
import pytest

import akaike


@pytest.mark.parametrize(
    ("dtype", "labels", "message"),
    [
        ("string", [None, "a", "b"], "'b' against 'a'"),
        ("Int64", [None, 1, 2], "2 against 1"),
        (float, [np.nan, 1.5, 2.5], "2.5 against 1.5"),
    ],
)
def test_a_shared_missing_label_is_not_the_difference(dtype, labels, message):
    index = pd.Index(labels, dtype=dtype)
    scores, estimates = pd.Series([1.0, 2.0, 3.0], index), pd.Series([4.0, 5.0, 6.0], index[[0, 2, 1]])
    with pytest.raises(akaike.AkaikeError, match=message):
        akaike.combine(scores=scores, estimates=estimates)
