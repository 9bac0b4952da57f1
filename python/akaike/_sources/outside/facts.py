"""What summaries say of outside fits."""

from collections.abc import Hashable, Mapping

from .dispersion import largest_pearson
from .fit import Fit
from .origin import Origin


def data_facts(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> dict[str, str]:
    """Of the response and the rows, which comparable fits share."""
    if not origins:
        return {}
    first = next(iter(origins.values()))
    outcome = "" if first.outcome is None else f" ({first.outcome})"
    facts = {"Response": first.sample.response + outcome}
    if first.sample.measure == "ranks":
        facts["Rows"] = (
            f"{first.sample.rows:,} used, with {next(fits[name].nobs for name in origins):,} events"
        )
    if pearson := largest_pearson(fits, origins):
        facts["Dispersion"] = f"{pearson.dispersion:.3g} (Pearson, in the largest model)"
    return facts


def model_facts(origins: Mapping[Hashable, Origin], spelling: Mapping[str, str]) -> dict[str, str]:
    """Of fits that share a link, and whose coefficients are averaged."""
    if not origins:
        return {"Family": "fitted elsewhere"}
    first = next(iter(origins.values()))
    families = " and ".join(dict.fromkeys(origin.family for origin in origins.values()))
    facts = {"Family": f"{families}, {first.link} link, from statsmodels", **first.facts}
    if renamed := [f"{name} as {chosen}" for name, chosen in spelling.items() if name != chosen]:
        facts["Shown"] = ", ".join(renamed)
    return facts
