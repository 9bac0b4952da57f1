"""What a regression needs from the user's data, whichever way it came."""

from dataclasses import dataclass
from typing import Any, Protocol

from .._checks import Floats, Integers
from .._terms import Terms
from .table import RowOrder, Table


class Encoder(Protocol):
    """Codes new data as the fitted data was coded. Must pickle."""

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        """A row of the design matrix and an offset for each row of `new`; NaN where a value is missing."""


@dataclass(frozen=True)
class Design:
    """Complete rows of positive weight. Arrays are finite, float64, C-ordered, and copies of the user's."""

    #: Rows by `terms.parameters`. With an intercept, column 0 is ones.
    x: Floats
    #: For a binomial, the number of successes.
    y: Floats
    terms: Terms
    intercept: bool
    encode: Encoder
    response: str
    #: The rows that the user passed, used or not.
    order: RowOrder
    #: Positions of the used rows in the user's data; None if all are used.
    rows: Integers | None = None
    #: Rows dropped for missing values.
    n_dropped: int = 0
    #: The offset option plus the formula's offsets.
    offset: Floats | None = None
    trials: Floats | None = None
    var_weights: Floats | None = None
    #: Whole numbers.
    freq_weights: Floats | None = None
    #: The label counted as a success, where a binomial response came as labels or booleans.
    success: str | None = None
    #: A snapshot of the user's data, if it had named columns. Its pickle holds only the used ones.
    table: Table | None = None
