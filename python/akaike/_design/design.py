"""What a regression needs from the user's data, whichever way it came."""

from typing import Any, NamedTuple, Protocol

from .._checks import Floats, Integers
from .._terms import Terms
from .columns import Column
from .row_order import RowOrder
from .table import Table


class Encoder(Protocol):
    """Codes new data as the fitted data was coded. Must pickle."""

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        """A row of the design matrix and an offset for each row of `new`; NaN where a value is missing."""


class Groups(Protocol):
    """A division of the rows, as into strata. Must pickle."""

    name: str
    labels: list[Any]

    def codes_in(self, new: Any) -> Integers:
        """Each new row's position in `labels`; -1 where a value is missing."""


class RandomEffects(NamedTuple):
    """Columns whose coefficients vary between groups."""

    groups: Groups
    names: tuple[str, ...]
    is_correlated: bool
    encode: Encoder


class Design(NamedTuple):
    """How the user's data was read."""

    terms: Terms
    #: Whether there is one. If so, it is column 0.
    intercept: bool
    encode: Encoder
    response: str
    #: The rows that the user passed, used or not.
    order: RowOrder
    #: Positions of the used rows in the user's data; None if all are used.
    rows: Integers | None
    #: Rows dropped for missing values.
    n_dropped: int
    #: A snapshot of the user's data, if it had named columns. Its pickle holds only the used ones.
    table: Table | None
    strata: Groups | None = None
    random: tuple[RandomEffects, ...] = ()
    #: In an average by groups, the number of the user's rows that are in the other groups.
    n_elsewhere: int = 0
    #: The parameters that are measured from a reference level which these rows lack.
    unreferenced: tuple[int, ...] = ()
    #: The number of pseudo-observations that stand for a prior. They follow the user's rows.
    n_pseudo: int = 0


class Observed(NamedTuple):
    """The values in the complete rows of positive weight.

    All but the response are checked. That is left to the model, which must copy it: it may be the user's.
    """

    #: Rows by `terms.parameters`.
    x: Floats
    #: One column, or a survival response's times and status.
    response: list[Column]
    #: Those given of "trials", "var_weights" and "freq_weights", and the sum of all offsets as "offset".
    options: dict[str, Floats]
    #: Each row's group, by the name of the `Groups`.
    groups: dict[str, Integers]
    #: The columns of each of `Design.random`.
    z: tuple[Floats, ...] = ()
    #: A survival response's status in the rows that were left out too, if any were.
    every_status: Column | None = None
