"""What is known of an outside fit's data and model, and which fits can be compared."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._errors import AkaikeError

FULL_LIKELIHOOD = "a full likelihood"
REML = "a restricted likelihood (REML)"


class Fingerprints(NamedTuple):
    """Fingerprints of the data that a likelihood is the likelihood of."""

    response: str
    #: Of the response, in any order of rows.
    values: int
    #: Of the response and its positions.
    sequence: int
    #: Of the rows' labels; None for plain arrays.
    labels: int | None
    #: Of the response and its labels.
    labelled: int | None
    #: Whether no value repeats, so that the response alone tells the rows apart.
    distinct: bool
    #: Of the response and the number of times that each row counts.
    weights: int
    #: "density", "count" or "category".
    measure: str
    likelihood: str = FULL_LIKELIHOOD
    #: Of what a partial or restricted likelihood conditions on.
    conditions: int = 0


class Origin(NamedTuple):
    """What a statsmodels result tells beyond a `Fit`."""

    sample: Fingerprints
    family: str
    #: Coefficients under different links cannot be averaged.
    link: str
    #: Parameter -> its term.
    terms: Mapping[str, str]
    #: Parameter -> a fingerprint of its column.
    columns: Mapping[str, int]
    #: Why the fit has no score, as the end of "the model ...".
    failure: str | None
    identified: bool
    #: The parameters that have no finite estimate, under separation.
    divergent: tuple[str, ...]
    #: Pearson's dispersion, in the families that `c_hat` applies to.
    pearson: float | None
    #: A negative binomial's alpha, if it maximises this fit's likelihood.
    best_alpha: float | None
    #: A negative binomial's alpha, if it was given to the fit, so that `k` leaves it out.
    given_alpha: float | None


def fingerprint(*columns: Any) -> int:
    """A hash of the rows that ignores their order."""
    from pandas.util import hash_array

    rows = np.zeros(len(columns[0]), np.uint64)
    for column in map(np.asarray, columns):
        # Adding 0.0 makes equal numbers equal bits, whatever their type or the sign of a zero.
        numeric = column.dtype.kind in "biuf"
        values = column.astype(np.float64) + 0.0 if numeric else np.array(list(map(str, column)), object)
        rows = hash_array(rows * np.uint64(3) + hash_array(values) + np.uint64(1))
    return int(rows.sum())


def check_comparable(origins: Mapping[Hashable, Origin]) -> None:
    """Refuse fits whose likelihoods are not of the same data."""
    # One fit stands for all that share its sample, so the work is linear in the usual case.
    samples = {origin.sample: name for name, origin in reversed(list(origins.items()))}
    seen: list[tuple[Hashable, Fingerprints]] = []
    for sample, name in reversed(samples.items()):
        for other_name, other in seen:
            if reason := _conflict(other, sample):
                raise AkaikeError(f"models {other_name!r} and {name!r} cannot be compared: {reason}")
        seen.append((name, sample))


def _conflict(a: Fingerprints, b: Fingerprints) -> str | None:
    same_rows = "drop incomplete rows first, and fit every model to that one data frame"
    labelled = a.labels is not None and b.labels is not None
    if a.values != b.values:
        if a.response == b.response and labelled and a.labels != b.labels:
            return f"they were fitted on different rows; {same_rows}"
        named = f" ({a.response} and {b.response})" if a.response != b.response else ""
        return (
            f"their responses{named} differ; fit every model to the same rows and the same response on the "
            "same scale, or pass an akaike.Fit whose loglik includes the transform's Jacobian"
        )
    if not a.distinct and (a.labelled != b.labelled if labelled else a.sequence != b.sequence):
        return f"they were fitted on different rows, to judge by their index or order; {same_rows}"
    if a.weights != b.weights:
        return "their weights count the rows differently; fit every model with the same weights"
    if REML in (a.likelihood, b.likelihood) and (a.likelihood, a.conditions) != (b.likelihood, b.conditions):
        return (
            "a REML likelihood compares only with REML fits that have the same fixed effects; "
            "refit by ML, with fit(reml=False)"
        )
    if a.likelihood != b.likelihood:
        return f"one has {a.likelihood} and the other {b.likelihood}; compare models of one kind"
    if a.conditions != b.conditions:
        return "their events, entry times or strata differ; use the same ones in every model"
    if {a.measure, b.measure} == {"density", "category"}:
        return "one gives the response a density, the other gives its categories probabilities; use one kind"
    return None
