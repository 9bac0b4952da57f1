"""How much of what a mixed model knows about each coefficient comes from comparing its groups."""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np

from .._checks import Floats, Integers
from .model import Data

#: A smaller share would widen an interval by a few percent at most, and counts as none.
_LEAST_SHARE = 0.1


def between_shares(data: Data, derived: Floats) -> Iterator[tuple[int, Floats]]:
    """For each random intercept: its number of groups, and each column's share B / (B + W).

    W is the column's sum of squares within groups over a row's variance, and B its sum of squares between
    groups over the variance of a group's mean. A column that is constant within groups has a share of 1.
    """
    roles, intercepts = data.roles, list(_intercepts(data, derived))
    weights = np.ones(len(data.x)) * roles.get("freq_weights", 1.0) * roles.get("var_weights", 1.0)
    weights *= roles.get("trials", 1.0)
    mean = np.average(roles["y"] / roles.get("trials", 1.0), weights=weights)
    row_variance = _row_variance(data.family, mean, derived[0])
    for codes, variance in intercepts:
        sizes = np.bincount(codes, weights)
        # To these groups, the effects of smaller ones are part of the noise.
        noise = row_variance + sum(other for finer, other in intercepts if finer.max() > codes.max())
        precisions, shares = sizes / (noise + variance * sizes), np.ones(data.x.shape[1])
        for j, column in enumerate(data.x.T):
            if j != data.intercept and (spread := np.ptp(column)):
                column = (column if data.intercept is None else column - column[0]) / spread
                means = np.bincount(codes, weights * column) / sizes
                center = 0.0 if data.intercept is None else np.average(means, weights=precisions)
                between = precisions @ (means - center) ** 2
                shares[j] = between / (between + weights @ (column - means[codes]) ** 2 / noise)
        yield len(sizes), np.where(shares >= _LEAST_SHARE, shares, 0.0)


def _row_variance(family: str, mean: float, dispersion: float) -> float:
    """Of a typical row, on the scale of the logit or the log if it is a count."""
    if family == "gaussian":
        return dispersion
    if family == "binomial":
        return 1 / (mean * (1 - mean))
    return 1 / mean + (dispersion if family == "negative_binomial" else 0.0)


def _intercepts(data: Data, derived: Floats) -> Iterator[tuple[Integers, float]]:
    """For each term with an intercept: its rows' groups, and their variance at the mean of any slopes."""

    def numbered(prefix: str) -> list[Floats]:
        names = takewhile(data.roles.__contains__, (f"{prefix} {i}" for i in count()))
        return [data.roles[name] for name in names]

    start = 1
    for t, codes in enumerate(numbered("group")):
        z = numbered(f"z {t}")
        covariance = derived[start : (start := start + len(z) ** 2)].reshape(len(z), len(z))
        if (z[0] == 1).all():
            means = np.average(z, axis=1, weights=data.roles.get("freq_weights"))
            yield codes.astype(np.int64), max(float(means @ covariance @ means), 0.0)
