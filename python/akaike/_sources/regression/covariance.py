"""Which covariance the candidates get: their own, or a sandwich."""

from typing import Any, get_args

import numpy as np

from ..._checks import Floats, Integers, whole
from ..._errors import AkaikeError
from ..._models.family import Family
from ..._models.model import Data
from ...typing import CovType

_BY_LOWER_CASE = {name.lower(): name for name in get_args(CovType)}
#: More than any series has, and few enough for the core's integers on any platform.
_MOST_LAGS = 2**31
#: A singular value or an entry this small, beside the largest, is rounding; and a leverage this high is 1.
_SINGULAR, _FULL_LEVERAGE = 1e-9, 1 - 1e-9


def parse_covariance(cov_type: Any, groups: Any, maxlags: Any) -> tuple[CovType, int]:
    """The type, and its lags."""
    name = _BY_LOWER_CASE.get(cov_type.lower()) if isinstance(cov_type, str) else None
    if name is None:
        raise AkaikeError(
            f"cov_type must be one of {', '.join(map(repr, get_args(CovType)))}, not {cov_type!r}"
        )
    for owner, option, value, meaning in (
        ("cluster", "groups", groups, "a column's name, or each row's cluster"),
        ("HAC", "maxlags", maxlags, "the furthest apart that rows are taken to be correlated"),
    ):
        if name == owner and value is None:
            raise AkaikeError(f'cov_type="{owner}" needs {option}: {meaning}')
        if name != owner and value is not None:
            raise AkaikeError(f'{option} goes with cov_type="{owner}", not {name!r}: pass both or neither')
    return name, 0 if maxlags is None else whole(maxlags, "maxlags", 0, _MOST_LAGS)


def check_covariance(cov_type: CovType, family: Family, is_mixed: bool, has_frequencies: bool) -> None:
    if cov_type == "nonrobust":
        return
    if is_mixed:
        raise AkaikeError(
            f'cov_type="{cov_type}" is not for models with random terms: drop those terms and use '
            'cov_type="cluster", or keep them and use fit.bootstrap()'
        )
    if family.name == "cox" and cov_type != "cluster":
        raise AkaikeError(
            f'a Cox model takes cov_type="cluster", not "{cov_type}": give the subjects as groups, even if '
            "each has one row"
        )
    if cov_type == "HAC" and has_frequencies:
        raise AkaikeError(
            'cov_type="HAC" takes the rows as a series, in which freq_weights give the copies of a row no '
            "place: write those rows out in their order"
        )


def clusters_of(data: Data) -> Integers | None:
    """Each row's cluster, numbered without gaps, if the covariance is by clusters."""
    return np.unique(data.roles["groups"], return_inverse=True)[1] if "groups" in data.roles else None


def one_cluster_directions(x: Floats, clusters: Integers) -> Floats:
    """(directions, columns): changes in the coefficients that move the fitted values of one cluster alone.

    Nothing replicates such an effect, so its cluster's residuals say nothing of its error.
    """
    left, values, right = np.linalg.svd(x, full_matrices=False)
    kept = values > _SINGULAR * values.max(initial=0.0)
    left, to_coefficients, directions = left[:, kept], right[kept] / values[kept, None], [x[:0]]
    # Such a cluster's block of the hat matrix has an eigenvalue of 1, and so a trace of at least 1.
    for cluster in np.flatnonzero(np.bincount(clusters, np.square(left).sum(axis=1)) > _FULL_LEVERAGE):
        own = left[clusters == cluster]
        leverages, vectors = np.linalg.eigh(own.T @ own)
        directions.append(vectors[:, leverages > _FULL_LEVERAGE].T @ to_coefficients)
    found = np.concatenate(directions)
    largest = np.abs(found).max(axis=1, keepdims=True, initial=0.0)
    return np.where(np.abs(found) > _SINGULAR * largest, found, 0.0)


def covariance_fact(cov_type: CovType, maxlags: int, data: Data) -> str:
    """What the summary says of a sandwich."""
    if (clusters := clusters_of(data)) is not None:
        return f"cluster sandwich, from {clusters.max() + 1:,} clusters"
    if cov_type == "HAC":
        return f"HAC sandwich (Newey-West), maxlags = {maxlags:,}"
    return f"{cov_type} sandwich"
