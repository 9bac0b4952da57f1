"""What the exponential of an estimate is called, where it means something."""

import re

from .._errors import AkaikeError
from .._intervals.quantities import Coefficients, Contrast, Linear, Quantity
from .._sources.records import Regression

_UNNAMED = "exp(estimate)"
_BY_LINK = {"logit": "odds ratio", "cloglog": "hazard ratio", "log hazard": "hazard ratio"}
#: By the families' names, in lower case and without spacing.
_UNDER_LOG_LINK = {
    "rate ratio": {"poisson", "generalizedpoisson", "negativebinomial", "negativebinomialp"},
    "risk ratio": {"binomial"},
    "mean ratio": {"gaussian", "gamma", "inversegaussian"},
}
#: Words in a link's name.
_NO_RATIOS = {"identity", "probit", "inverse", "power", "sqrt", "cauchy", "loglog"}
#: A formula's code for one logarithm, whose argument may hold calls.
_LOGARITHM = re.compile(
    r"(?:np\.|numpy\.)?log(?P<kind>1p|2|10)?\((?P<of>(?:[^(),]|\([^()]*\))*)"
    r"(?:,\s*(?:base\s*=\s*)?(?P<base>[^()]+))?\)"
)


def ratio_name(quantity: Quantity) -> str:
    """The header of a column of exponentials."""
    if not isinstance(quantity, Coefficients | Linear):
        raise AkaikeError(
            "exponentiate=True is for coefficients, contrasts and linear predictors. A predicted mean is on "
            "the response's scale already, and a focus can apply np.exp itself"
        )
    name = _coefficient_ratio(quantity.source.regression)
    is_ratio = isinstance(quantity, Coefficients) or (
        isinstance(quantity, Contrast) and quantity.can_be_constant
    )
    return name if is_ratio else _UNNAMED


def _coefficient_ratio(regression: Regression | None) -> str:
    if regression is None:
        # Only its author knows the scale of a likelihood's parameters.
        return _UNNAMED
    link = regression.link.lower()
    if link == "identity" and (logarithm := _LOGARITHM.fullmatch(regression.response)):
        return _geometric_ratio(logarithm)
    # A link such as "log with probit zero inflation" also names that of a second part.
    if _NO_RATIOS.intersection(link.split()) and not link.startswith("log "):
        raise AkaikeError(
            f"exponentiate=True has no meaning under the {link} link, whose coefficients are not logs of "
            "ratios: leave it out, or fit with a log or logit link"
        )
    families = {name.lower().replace("_", "").replace(" ", "") for name in regression.families}
    if "betamodel" in families:
        return _UNNAMED  # Its mean is a share, and no probability.
    if link == "log":
        return next((name for name, members in _UNDER_LOG_LINK.items() if members & families), _UNNAMED)
    return _BY_LINK.get(link, _UNNAMED)


def _geometric_ratio(logarithm: re.Match[str]) -> str:
    """Of a linear model whose response is this `logarithm`."""
    kind, argument = logarithm["kind"], logarithm["of"]
    if kind == "1p":
        return f"geometric mean ratio of 1 + {argument}"
    if base := kind or logarithm["base"]:
        raise AkaikeError(
            f"exponentiate=True undoes a natural logarithm, but the response is {logarithm[0]}: write it as "
            f"np.log({argument}), which gives the same weights and ratios, or take {base} ** fit.params"
        )
    return "geometric mean ratio"
