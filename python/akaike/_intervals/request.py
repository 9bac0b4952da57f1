"""What an interval method is asked, and what it answers."""

from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats
from .._sources.source import Batch, Source


class Request(NamedTuple):
    alpha: float
    n_draws: int
    #: A seed or a generator.
    rng: Any
    true_model: Any = None


class Interval(NamedTuple):
    lower: Floats
    upper: Floats
    #: Where the method centres on something other than the average.
    center: Floats | None = None
    #: A sentence for the user, or nothing.
    note: str = ""


def largest_model(source: Source) -> Batch:
    """For methods that are known to be defined."""
    assert not isinstance(source.largest, str)
    return source.largest


def critical_values(alpha: float | Floats, df: Floats) -> Floats:
    """`critical_value` for each of many degrees of freedom, of which few differ."""
    from scipy import special

    if np.ndim(alpha):
        # As a complex number, a pair is sorted and compared as one value.
        pairs = np.empty(np.broadcast(alpha, df).shape, complex)
        pairs.real, pairs.imag = df, alpha
        distinct, places = np.unique(pairs, return_inverse=True)
        return np.asarray(-special.stdtrit(distinct.real, distinct.imag / 2)[places])
    distinct, places = np.unique(df, return_inverse=True)
    return np.asarray(-special.stdtrit(distinct, alpha / 2)[places])


def critical_value(alpha: float, df: float = np.inf) -> float:
    """The two-sided quantile of Student's t, or of the normal law."""
    from scipy import special

    return -float(special.ndtri(alpha / 2) if df == np.inf else special.stdtrit(df, alpha / 2))
