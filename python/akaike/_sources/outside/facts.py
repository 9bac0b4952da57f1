"""What summaries say of outside fits."""

from collections.abc import Mapping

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


def model_facts(metadata: MetadataByName, spelling: Mapping[str, str]) -> dict[str, str]:
    """Of fits that share a link, and whose coefficients are averaged."""
    if not metadata:
        return {"Family": "fitted elsewhere"}
    first = next(iter(metadata.values()))
    families = " and ".join(dict.fromkeys(meta.family for meta in metadata.values()))
    facts = {"Family": f"{families}, {first.link} link, from {first.library}", **first.facts}
    if renamed := [f"{name} as {chosen}" for name, chosen in spelling.items() if name != chosen]:
        facts["Shown"] = ", ".join(renamed)
    return facts
