"""Student's law: its quantiles and tails. Infinite degrees of freedom give the normal law."""

import numpy as np

from .._checks import Floats


def critical_value(alpha: float, df: float = np.inf) -> float:
    """The two-sided quantile."""
    from scipy import special

    return -float(special.ndtri(alpha / 2) if df == np.inf else special.stdtrit(df, alpha / 2))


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


def tails(t: Floats, df: Floats) -> Floats:
    """The areas above and below `t`."""
    from scipy import special

    outer = special.stdtr(df, -np.abs(t))
    return np.array([np.where(t > 0, outer, 1 - outer), np.where(t > 0, 1 - outer, outer)])
