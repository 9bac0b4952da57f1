"""Each kind of call loads only the libraries that it needs."""

import subprocess
import sys

import pytest

ARRAYS = """
akaike.combine(akaike.score([-1, -2], 1), akaike.subset_matrix(1)), akaike.weights([1])
akaike.average_arrays([1, 2, 4, 3, 6, 5], [2, 1, 5, 4, 4, 6]).predict()
"""
LABELS = "akaike.average_arrays([1, 2, 3, 4, 5, 6], list('nynyny'), family='binomial')"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (ARRAYS, "pandas scipy formulaic narwhals tqdm matplotlib"),
        (LABELS, "pandas formulaic narwhals"),
        ("akaike.compare([akaike.Fit(-1, 2), 3.0]).interpret()", "statsmodels pandas scipy"),
        ("akaike.average, akaike.plot", "sklearn"),
    ],
    ids=["arrays", "labels", "compare", "package"],
)
def test_unneeded_libraries_stay_unloaded(code, unwanted):
    program = f"import sys, akaike\n{code}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not set(unwanted.split()) & set(loaded)
