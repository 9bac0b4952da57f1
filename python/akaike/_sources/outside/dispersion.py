"""Overdispersion of binomial and Poisson results: its estimate, and the warning of it."""

import math
from collections.abc import Hashable

from ..._errors import AkaikeError
from ..._models.overdispersion import warn_of_overdispersion
from .fit import Fits
from .metadata import MetadataByName, Pearson


def _largest(fits: Fits) -> Hashable:
    return max(fits, key=lambda name: (fits[name].loglik > -math.inf, fits[name].k, fits[name].loglik))


def estimate_c_hat(fits: Fits, metadata: MetadataByName) -> float:
    """Pearson's dispersion in the fit with the most parameters. Below 1 it is taken for chance."""
    largest = _largest(fits)
    pearson = metadata[largest].pearson if largest in metadata else None
    if pearson is None or not math.isfinite(pearson.dispersion):
        raise AkaikeError(
            f"c_hat='pearson' needs residuals from the largest model, {largest!r}, which has none: "
            "pass c_hat as a number"
        )
    return max(pearson.dispersion, 1.0)


def largest_pearson(fits: Fits, metadata: MetadataByName) -> Pearson | None:
    """Of the largest Poisson or binomial fit of counts, if it has residuals. 0s and 1s show no dispersion."""
    counts = {
        name: fits[name]
        for name, meta in metadata.items()
        if meta.pearson and meta.data_hashes.measure == "count" and not meta.failure
    }
    pearson = metadata[_largest(counts)].pearson if counts else None
    return pearson if pearson and math.isfinite(pearson.dispersion) else None


def warn_if_overdispersed(fits: Fits, metadata: MetadataByName) -> None:
    """Only if no model explains the excess, by a dispersion of its own or by other terms."""
    pearson = largest_pearson(fits, metadata)
    if pearson and all(
        meta.failure or (meta.pearson and meta.pearson.is_excess) for meta in metadata.values()
    ):
        warn_of_overdispersion(pearson.dispersion)
