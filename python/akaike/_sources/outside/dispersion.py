"""Overdispersion of binomial and Poisson results: its estimate, and the warning of it."""

import math
from collections.abc import Hashable, Mapping

from ..._errors import AkaikeError
from ..._models.overdispersion import warn_of_overdispersion
from .fit import Fit
from .origin import Origin, Pearson


def _largest(fits: Mapping[Hashable, Fit]) -> Hashable:
    return max(fits, key=lambda name: (fits[name].loglik > -math.inf, fits[name].k, fits[name].loglik))


def estimate_c_hat(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> float:
    """Pearson's dispersion in the fit with the most parameters. Below 1 it is taken for chance."""
    largest = _largest(fits)
    pearson = origins[largest].pearson if largest in origins else None
    if pearson is None or not math.isfinite(pearson.dispersion):
        raise AkaikeError(
            f"c_hat='pearson' needs residuals from the largest model, {largest!r}, which has none: "
            "pass c_hat as a number"
        )
    return max(pearson.dispersion, 1.0)


def largest_pearson(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> Pearson | None:
    """Of the largest Poisson or binomial fit of counts, if it has residuals. 0s and 1s show no dispersion."""
    counts = {
        name: fits[name]
        for name, origin in origins.items()
        if origin.pearson and origin.sample.measure == "count" and not origin.failure
    }
    pearson = origins[_largest(counts)].pearson if counts else None
    return pearson if pearson and math.isfinite(pearson.dispersion) else None


def warn_if_overdispersed(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> None:
    """Only if no model explains the excess, by a dispersion of its own or by other terms."""
    pearson = largest_pearson(fits, origins)
    if pearson and all(
        origin.failure or (origin.pearson and origin.pearson.is_excess) for origin in origins.values()
    ):
        warn_of_overdispersion(pearson.dispersion)
