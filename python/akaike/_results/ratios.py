"""What the exponential of an estimate is called, where it means something."""

import re

from .._errors import AkaikeError
from .._intervals.quantities import Coefficients, Contrast, Linear, Quantity
from .._sources.source import Source

_UNNAMED = "exp(estimate)"
_BY_LINK = {"logit": "odds ratio", "cloglog": "hazard ratio", "log hazard": "hazard ratio"}
#: By a word in the family's name.
_UNDER_LOG_LINK = {
    "poisson": "rate ratio",
    "negative": "rate ratio",
    "binomial": "risk ratio",
    "gaussian": "mean ratio",
    "gamma": "mean ratio",
}
_NO_RATIOS = re.compile(r"identity|probit|inverse|power|sqrt|cauchy|\bloglog")
_LOGGED_RESPONSE = re.compile(r"(np\.|numpy\.)?log\([^(),]*\)")
_FAMILY_AND_LINK = re.compile(r"(.*?), (.*) link\b.*")


def ratio_name(quantity: Quantity) -> str:
    """The header of a column of exponentials."""
    if not isinstance(quantity, Coefficients | Linear):
        raise AkaikeError(
            "exponentiate=True is for coefficients, contrasts and linear predictors. A predicted mean is on "
            "the response's scale already, and a focus can apply np.exp itself"
        )
    name = _coefficient_ratio(quantity.source)
    is_ratio = isinstance(quantity, Coefficients) or (
        isinstance(quantity, Contrast) and quantity.can_be_constant
    )
    return name if is_ratio else _UNNAMED


def _coefficient_ratio(source: Source) -> str:
    """From what the summary says of the model, which is all that is known of fits made elsewhere."""
    facts = source.facts
    described = facts.get("Family", "").lower()
    if described.startswith("cox"):
        return "hazard ratio"
    if not (found := _FAMILY_AND_LINK.fullmatch(described)):
        # Only its author knows the scale of a likelihood's parameters.
        return _UNNAMED
    families, link = found.groups()
    if link == "identity" and _LOGGED_RESPONSE.fullmatch(facts.get("Response", "")):
        return "geometric mean ratio"
    if _NO_RATIOS.search(link) and not link.startswith("log "):
        raise AkaikeError(
            f"exponentiate=True has no meaning under the {link} link, whose coefficients are not logs of "
            "ratios: leave it out, or fit with a log or logit link"
        )
    # In these, some parameters are on another scale than the link's.
    if re.search("zero|hurdle|order|ordinal|beta", families):
        return _UNNAMED
    if link == "log":
        return next((name for word, name in _UNDER_LOG_LINK.items() if word in families), _UNNAMED)
    return _BY_LINK.get(link, _UNNAMED)
