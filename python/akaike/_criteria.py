"""Information criteria as users name them. The arithmetic is in the Rust core."""

import math
from typing import Any, NamedTuple, get_args

from ._checks import between, choice, is_number
from ._errors import AkaikeError
from .typing import InformationCriterion, OptimalCriterion

_INFORMATION, _OPTIMAL = get_args(InformationCriterion), get_args(OptimalCriterion)
_QUASI = {f"q{name}": name for name in _INFORMATION}
#: The names that are not printed in capitals.
_LABELS = {"aicc": "AICc", "mallows": "Mallows", "jackknife": "jackknife"}


class Criterion(NamedTuple):
    #: "aic", "aicc", "bic", "hqic", "penalty", "mallows" or "jackknife".
    name: str
    #: For each parameter, under "aic", "aicc" and "penalty".
    penalty: float = 2.0
    c_hat: float | None = None

    @classmethod
    def parse(cls, criterion: Any, c_hat: Any = None, *, optimal: bool = False) -> "Criterion":
        """Check a user's options. `optimal` allows Mallows and jackknife weights."""
        if c_hat is not None:
            c_hat = between(c_hat, "c_hat", 0)
        if not isinstance(criterion, str) and is_number(criterion):
            if not 0 <= float(criterion) < math.inf:
                raise AkaikeError(f"a criterion's penalty must be finite and not negative, not {criterion}")
            return cls("penalty", float(criterion), c_hat)
        if isinstance(criterion, str) and (plain := _QUASI.get(criterion.lower())):
            raise AkaikeError(f"for {criterion!r}, pass criterion={plain!r} and the overdispersion as c_hat")
        names = _INFORMATION + _OPTIMAL if optimal else _INFORMATION
        return cls(choice(criterion, names, "criterion (unless it is a penalty per parameter)"), 2.0, c_hat)

    @property
    def is_optimal(self) -> bool:
        """Whether the weights minimise a quadratic, rather than follow from scores."""
        return self.name in _OPTIMAL

    @property
    def needs_n(self) -> bool:
        return self.name in ("aicc", "bic", "hqic")

    @property
    def label(self) -> str:
        is_custom = self.name == "penalty"
        label = f"IC({self.penalty:g})" if is_custom else _LABELS.get(self.name, self.name.upper())
        return label if self.c_hat is None else f"Q{label}"
