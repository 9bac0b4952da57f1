"""What an interval method is asked, and what it answers."""

from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats
from .._sources.source import Batch, Source

#: From these degrees of freedom, and up to this t, Hill's series gives a tail area to eight digits.
_SERIES_DF, _SERIES_T = 20, 4.0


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


def student_tail(t: Floats, df: Floats) -> Floats:
    """The area above `t`, which is not negative. Hill's (1970) series is several times quicker than SciPy."""
    from scipy import special

    if np.isinf(df).all():
        return np.asarray(special.ndtr(-t))
    t, df = np.broadcast_arrays(t, df)
    with np.errstate(all="ignore"):
        y, b = (df - 0.5) * np.log1p(t * t / df), 48 * (df - 0.5) ** 2
        correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
        area = special.ndtr(-(1 + correction / b) * np.sqrt(y))
    beyond = (df < _SERIES_DF) | (t > _SERIES_T) | np.isinf(df)
    area[beyond] = special.stdtr(df[beyond], -t[beyond])
    return np.asarray(area)
