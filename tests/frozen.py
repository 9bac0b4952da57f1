"""Reads the results that the R scripts in oracles/ froze, and matches R's names to ours."""

import json
import re
from pathlib import Path

import numpy as np


def load(name):
    return json.loads((Path(__file__).parent / "oracles" / f"{name}.json").read_text())


def key(name):
    """The same for R's `(Intercept)`, `smoke:raceother` and `District2` as for our spellings."""
    return frozenset(re.sub(r"\bC\(|\[T\.|[()\]]", "", str(name)).split(":"))


def aligned(series, names):
    by_key = {key(name): value for name, value in series.items()}
    assert by_key.keys() == set(map(key, names))
    return np.array([by_key[key(name)] for name in names])
