"""Refuses fits whose likelihoods are not of the same data."""

from collections.abc import Hashable

from ..._errors import AkaikeError
from .metadata import REML, DataHashes, MetadataByName


def check_comparable(metadata: MetadataByName) -> None:
    # One fit stands for all that share its data, so the work is linear in the usual case.
    hashes = {meta.data_hashes: name for name, meta in reversed(list(metadata.items()))}
    seen: list[tuple[Hashable, DataHashes]] = []
    for own, name in reversed(hashes.items()):
        for other_name, other in seen:
            if reason := _conflict(other, own):
                raise AkaikeError(f"models {other_name!r} and {name!r} cannot be compared: {reason}")
        seen.append((name, own))


def _conflict(a: DataHashes, b: DataHashes) -> str | None:
    """Why two fits cannot be compared, if they cannot."""
    same_rows = "drop incomplete rows first, and fit every model to that one data frame"
    labelled = a.labels is not None and b.labels is not None
    if a.rows != b.rows and (a.given or 0) != (b.given or 0):
        most = max(a.given or 0, b.given or 0)
        return (
            f"their likelihoods leave out the first {a.given or 0} and {b.given or 0} observations, for "
            f"differencing, a burn-in or lags; leave out the same number in all, with hold_back={most} for "
            f"AutoReg, loglikelihood_burn={most} for SARIMAX (for ARIMA, set that attribute of the model "
            "before fit), and a series that starts so much later for any other"
        )
    if a.rows != b.rows:
        return f"they were fitted on different rows ({a.rows:,} and {b.rows:,} observations); {same_rows}"
    if a.sequence != b.sequence and a.opposite == b.sequence and b.opposite == a.sequence:
        return (
            "they model opposite outcomes, as a success in one is a failure in the other (of a formula's two "
            "labels, statsmodels takes the first for the success); code every response as 0 and 1"
        )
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
    if "density" in (a.measure, b.measure) and {a.measure, b.measure} & {"count", "category", "fraction"}:
        return (
            "one gives the response a density and the other gives it probabilities, which are on different "
            "scales; compare continuous models with each other, and discrete ones with each other"
        )
    return None
