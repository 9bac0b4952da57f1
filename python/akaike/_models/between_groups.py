"""How much of what a mixed model knows about each coefficient comes from comparing its groups.

A coefficient that rests on such comparisons has about as many degrees of freedom as there are groups, not
rows. The default interval allows for that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._checks import Bools, Floats, Integers
from .model import Data
from .random_terms import covariances, groups_and_columns

#: A smaller share would widen an interval by a few percent at most, and counts as none.
_LEAST_SHARE = 0.1
#: A sum of squares this small beside its column's is rounding.
_ROUNDING = 1e-12
#: A share above this is 1, but for rounding.
_WHOLE = 1 - 1e-9


class BetweenShares(NamedTuple):
    """For a grouping's intercept, or for its slopes together."""

    n_groups: int
    n_effects: int
    #: By column of the design, B / (B + W), for the information from between the groups and from within them.
    #: The column is regressed on the random columns in each group. W is the residual sum of squares over a
    #: row's variance, and B the explained sum of squares over the variance of a group's estimated effects.
    shares: Floats

    def is_used_up(self, has_column: Bools) -> Bools:
        """By model, given its columns: whether it has a coefficient for every random effect."""
        return np.asarray(has_column[:, self.shares > _WHOLE].sum(axis=1) >= self.n_groups * self.n_effects)

    def in_models(self, has_column: Bools) -> Floats:
        """(models, columns). Coefficients that use up the groups leave the others nothing between them."""
        is_within = self.is_used_up(has_column)[:, None] & (self.shares <= _WHOLE)
        return np.where(has_column & ~is_within, self.shares, 0.0)


class _Grouping(NamedTuple):
    """The random effects of one set of groups, in a form that is the same however the formula wrote them."""

    codes: Integers
    #: An orthonormal basis of its columns, less their mean if they span the intercept.
    slopes: Floats
    #: Of the effects at the columns' mean; None unless they span the intercept.
    intercept_variance: float | None
    #: Each row's effect, as a combination of standard normals.
    loadings: Floats


def between_shares(data: Data, derived: Floats) -> Iterator[BetweenShares]:
    roles, x = data.roles, data.x
    weights = np.ones(len(x)) * roles.get("freq_weights", 1.0) * roles.get("var_weights", 1.0)
    weights *= roles.get("trials", 1.0)
    mean = np.average(roles["y"] / roles.get("trials", 1.0), weights=weights)
    row_variance, groupings = _row_variance(data.family, mean, derived[0]), _groupings(data, derived, weights)
    # Shifting and scaling the columns changes no share, and keeps their squares accurate and finite.
    x = x if data.intercept is None else np.where(np.arange(x.shape[1]) == data.intercept, x, x - x[0])
    x = x / np.maximum(np.abs(x).max(axis=0), np.finfo(float).tiny)
    rounding = _ROUNDING * (weights @ x**2)
    for grouping in groupings:
        codes, variance = grouping.codes, grouping.intercept_variance
        # To these groups, the effects of smaller ones are part of the noise.
        finer = (other.intercept_variance or 0.0 for other in groupings if other.codes.max() > codes.max())
        noise, sizes, within = row_variance + sum(finer), np.bincount(codes, weights), x
        if variance is not None:
            means, precisions = _sums(codes, weights, x) / sizes[:, None], sizes / (noise + variance * sizes)
            center = 0.0 if data.intercept is None else np.average(means, 0, precisions)
            within = x - means[codes]
            squares = weights @ within**2
            shares = _shares(precisions @ (means - center) ** 2, squares / noise)
            shares[squares <= rounding] = 1.0
            yield BetweenShares(len(sizes), 1, shares)
        if n_slopes := grouping.slopes.shape[1]:
            shares = _slope_shares(grouping, within, weights, noise, data.intercept)
            shares[weights @ within**2 <= rounding] = 0.0
            yield BetweenShares(len(sizes), n_slopes, shares)


def _slope_shares(
    grouping: _Grouping, x: Floats, weights: Floats, noise: float, intercept: int | None
) -> Floats:
    """From each group's regression of `x` on the slopes' columns."""
    codes, z, loadings = grouping.codes, grouping.slopes, grouping.loadings
    if grouping.intercept_variance is not None:
        sizes = np.bincount(codes, weights)[:, None]
        z, loadings = (each - (_sums(codes, weights, each) / sizes)[codes] for each in (z, loadings))
    products, moments = (
        np.stack([_sums(codes, weights * own, each) for own in z.T], axis=1) for each in (z, x)
    )
    coefficients = np.linalg.pinv(products, _ROUNDING, hermitian=True) @ moments
    fitted = sum(own[:, None] * coefficients[codes, c] for c, own in enumerate(z.T))
    residuals = x - fitted
    if grouping.intercept_variance is None and intercept is not None:
        # A column's origin is arbitrary, so it takes the one that fits best.
        ones = residuals[:, intercept]
        size = max(weights @ ones**2, np.finfo(float).tiny)
        shifts = (weights * ones) @ residuals / size * (np.arange(x.shape[1]) != intercept)
        fitted, residuals = fitted - np.outer(1 - ones, shifts), residuals - np.outer(ones, shifts)
    variances = noise + np.bincount(codes, weights * np.square(loadings).sum(axis=1)) / z.shape[1]
    return _shares((1 / variances) @ _sums(codes, weights, np.square(fitted)), weights @ residuals**2 / noise)


def _sums(codes: Integers, weights: Floats, columns: Floats) -> Floats:
    """(groups, columns): weighted sums."""
    return np.column_stack([np.bincount(codes, weights * column) for column in columns.T])


def _shares(between: Floats, within: Floats) -> Floats:
    shares = between / np.maximum(between + within, np.finfo(float).tiny)
    return np.where(shares >= _LEAST_SHARE, shares, 0.0)


def _row_variance(family: str, mean: float, dispersion: float) -> float:
    """Of a row with the average response, on the scale of the link, taken as the logit for a binomial."""
    if family == "gaussian":
        return dispersion
    if mean == 0 or (family == "binomial" and mean == 1):  # A simulated response can be constant.
        return 1.0
    if family == "binomial":
        return 1 / (mean * (1 - mean))
    return 1 / mean + (dispersion if family == "negative_binomial" else 0.0)


def _groupings(data: Data, derived: Floats, weights: Floats) -> list[_Grouping]:
    """Merges the random terms that have the same groups."""
    given = list(groups_and_columns(data.roles))
    matrices = covariances(derived, (len(columns) for _, columns in given))
    terms: dict[bytes, list[tuple[Floats, Floats]]] = {}
    groupings = []
    for (codes, columns), covariance in zip(given, matrices, strict=True):
        z = np.column_stack(columns)
        values, vectors = np.linalg.eigh(covariance)
        terms.setdefault(codes.tobytes(), []).append((z, z @ (vectors * np.sqrt(values.clip(0)))))
    for key, parts in terms.items():
        z, loadings = map(np.hstack, zip(*parts, strict=True))
        basis, variance = np.linalg.qr(z)[0], None
        if np.square(1 - basis @ basis.sum(axis=0)).mean() < _ROUNDING:  # The columns span the intercept.
            basis = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)[0][:, :-1]
            variance = float(np.square(np.average(loadings, 0, weights)).sum())
        groupings.append(_Grouping(np.frombuffer(key).astype(np.int64), basis, variance, loadings))
    return groupings
