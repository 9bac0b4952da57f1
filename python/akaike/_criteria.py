"""Information criteria as users name them. The arithmetic is in the Rust core."""

import math
from typing import Any, NamedTuple

from ._checks import between, choice, is_number
from ._errors import AkaikeError

_LABELS = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "hqic": "HQIC"}
_OPTIMAL_LABELS = {"mallows": "Mallows", "jackknife": "jackknife"}
_ALL_LABELS = _LABELS | _OPTIMAL_LABELS
_QUASI = {f"q{name}": name for name in _LABELS}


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
        names = _ALL_LABELS if optimal else _LABELS
        return cls(choice(criterion, names, "criterion (unless it is a penalty per parameter)"), 2.0, c_hat)

    @property
    def is_optimal(self) -> bool:
        """Whether the weights minimise a quadratic, rather than follow from scores."""
        return self.name in _OPTIMAL_LABELS

    @property
    def needs_n(self) -> bool:
        return self.name in ("aicc", "bic", "hqic")

    @property
    def label(self) -> str:
        label = _ALL_LABELS.get(self.name, f"IC({self.penalty:g})")
        return label if self.c_hat is None else f"Q{label}"
