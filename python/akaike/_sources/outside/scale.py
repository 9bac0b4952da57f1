"""The link on whose scale an outside fit's prediction is taken to be normal."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._checks import Floats
from ..._models.family import Family


@dataclass(frozen=True)
class _OwnLink:
    """A built-in link, under statsmodels' names."""

    family: Family

    def inverse(self, linear: Floats) -> Floats:
        return self.family.mean(linear)

    def inverse_deriv(self, linear: Floats) -> Floats:
        return self.family.mean(linear, derivative=True)


@dataclass(frozen=True)
class Scale:
    """Maps linear predictors and their intervals to means, as a `Family` does, for any statsmodels link."""

    link: str
    mean_range: tuple[float, float]
    #: statsmodels' link object.
    function: Any = field(compare=False)
    #: The family, for messages.
    name: str = field(default="", compare=False)
    #: The linear predictors over which the inverse link is monotone.
    domain: tuple[float, float] = (-math.inf, math.inf)
    #: Added to the inverse link: the least value of a truncated count.
    shift: float = 0.0

    can_leave_range = True

    @classmethod
    def of(cls, family: Family) -> "Scale":
        domain = (0.0 if family.link == "inverse" else -math.inf, math.inf)
        return cls(family.link, family.mean_range, _OwnLink(family), family.name, domain)

    def mean(self, linear: Floats, *, derivative: bool = False) -> Floats:
        """The inverse link, or its derivative."""
        with np.errstate(all="ignore"):
            if not derivative:
                return np.asarray(self.shift + self.function.inverse(linear))
            slopes = self.function.inverse_deriv(linear)
        # Far out, where the curve is flat, some links divide infinity by itself.
        return np.where(np.isnan(slopes) & ~np.isnan(linear), 0.0, slopes)

    def clipped_mean(self, linear: Floats) -> Floats:
        """The nearest mean within `mean_range`."""
        return self.mean(linear.clip(*self.domain)).clip(*self.mean_range)
