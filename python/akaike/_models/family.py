"""Families and links as users name them. Their facts and arithmetic are in the Rust core."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _core
from .._checks import Bools, Floats, choice
from .._errors import AkaikeError

#: By family. The first link is the default. A Cox model's is the log of the relative hazard.
_LINKS = dict(_core.links_by_family()) | {"cox": ["log"]}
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
    def is_discrete(self) -> bool:
        return self.name in ("binomial", "poisson", "negative_binomial")

    @property
    def mean_range(self) -> tuple[float, float]:
        return (0.0, np.inf) if self.name == "cox" else _core.mean_range(*self)

    @property
    def can_leave_range(self) -> bool:
        """Whether some linear predictors give a mean outside `mean_range`."""
        return self == ("binomial", "log") or (self.link in ("identity", "inverse") and not self.is_linear)

    def mean(self, linear: Floats, *, derivative: bool = False) -> Floats:
        """The inverse link, or its derivative."""
        values = np.array(linear, order="C")
        _core.invert_link(self.link, values, derivative)
        return values

    def clipped_mean(self, linear: Floats) -> Floats:
        """The nearest mean within `mean_range`. The inverse link passes through infinity at zero."""
        return self.mean(np.maximum(linear, 0.0) if self.link == "inverse" else linear).clip(*self.mean_range)


class InverseLink(Protocol):
    def mean(self, linear: Floats) -> Floats: ...

    def clipped_mean(self, linear: Floats) -> Floats: ...


def mean_limits(link: InverseLink, lower: Floats, upper: Floats, outside: Bools) -> Floats:
    """An interval of the linear predictor, mapped to the mean's range unless the mean is `outside` it."""
    ends = np.array([lower, upper])
    limits = link.clipped_mean(ends)
    if outside.any():
        has_pole = (lower <= 0) & (upper >= 0) & np.isinf(link.mean(np.zeros(1)))
        limits = np.where(outside, np.where(has_pole, [[-np.inf], [np.inf]], link.mean(ends)), limits)
    # Under some links, the mean falls as the predictor rises.
    return np.array([np.minimum(*limits), np.maximum(*limits)])
