"""Families and links as users name them. Their arithmetic is in the Rust core."""

from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._checks import Floats, choice
from ._errors import AkaikeError

#: The first link is the default.
_LINKS = {
    "gaussian": ("identity", "log", "inverse"),
    "binomial": ("logit", "probit", "cloglog", "log"),
    "poisson": ("log", "identity"),
    "negative_binomial": ("log", "identity"),
    "gamma": ("log", "inverse", "identity"),
    "inverse_gaussian": ("log", "inverse", "identity"),
}
_LABELS = {"negative_binomial": "Negative binomial", "inverse_gaussian": "Inverse Gaussian"}


class Family(NamedTuple):
    name: str
    link: str

    @classmethod
    def parse(cls, family: Any, link: Any) -> "Family":
        if isinstance(family, str) and family.lower().startswith("quasi"):
            plain = "binomial" if "binomial" in family.lower() else "poisson"
            raise AkaikeError(
                f"for {family!r}, pass family={plain!r} and c_hat='pearson', or the overdispersion as c_hat"
            )
        name = choice(family, _LINKS, "family")
        return cls(
            name, _LINKS[name][0] if link is None else choice(link, _LINKS[name], f"link, for {name},")
        )

    @property
    def label(self) -> str:
        return f"{_LABELS.get(self.name, self.name.capitalize())}, {self.link} link"

    @property
    def is_linear(self) -> bool:
        return self == ("gaussian", "identity")

    @property
    def has_dispersion(self) -> bool:
        """Whether a dispersion is estimated from the residuals."""
        return self.name in ("gaussian", "gamma", "inverse_gaussian")

    def mean(self, linear: Floats, *, derivative: bool = False) -> Floats:
        """The inverse link, or its derivative."""
        values = np.array(linear, order="C")
        _core.invert_link(self.link, values, derivative)
        return values

    def mean_limits(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """An interval of the linear predictor, mapped to the mean's range."""
        if self.link == "inverse":
            # The mean falls as the predictor rises, and passes through infinity at zero.
            lower, upper = np.maximum(upper, 0.0), np.maximum(lower, 0.0)
        low, high = -np.inf if self.is_linear else 0.0, 1.0 if self.name == "binomial" else np.inf
        return self.mean(lower).clip(low, high), self.mean(upper).clip(low, high)
