"""What summaries say of outside fits."""

from collections.abc import Mapping

from ..records import Regression
from .dispersion import largest_pearson
from .fit import Fits
from .metadata import MetadataByName


def data_facts(fits: Fits, metadata: MetadataByName) -> dict[str, str]:
    """Of the response and the rows, which comparable fits share."""
    if not metadata:
        return {}
    first = next(iter(metadata.values()))
    outcome = "" if first.outcome is None else f" ({first.outcome})"
    facts = {"Response": first.data_hashes.response + outcome}
    if first.data_hashes.measure == "ranks":
        facts["Rows"] = (
            f"{first.data_hashes.rows:,} used, with {next(fits[name].nobs for name in metadata):,} events"
        )
    if pearson := largest_pearson(fits, metadata):
        facts["Dispersion"] = f"{pearson.dispersion:.3g} (Pearson, in the largest model)"
    return facts


def regression_of(metadata: MetadataByName) -> Regression | None:
    """Of fits that share a link."""
    if not metadata:
        return None
    first = next(iter(metadata.values()))
    families = tuple(dict.fromkeys(meta.family for meta in metadata.values()))
    return Regression(families, first.link, first.data_hashes.response)


def model_facts(metadata: MetadataByName, spelling: Mapping[str, str]) -> dict[str, str]:
    """Of fits that share a link, and whose coefficients are averaged."""
    if not (regression := regression_of(metadata)):
        return {"Family": "fitted elsewhere"}
    first, families = next(iter(metadata.values())), " and ".join(regression.families)
    facts = {"Family": f"{families}, {regression.link} link, from {first.library}", **first.facts}
    if renamed := [f"{name} as {chosen}" for name, chosen in spelling.items() if name != chosen]:
        facts["Shown"] = ", ".join(renamed)
    return facts
