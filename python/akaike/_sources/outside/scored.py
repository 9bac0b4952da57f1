"""The scores of a set of outside models."""

from collections.abc import Hashable
from typing import NamedTuple

from ..._checks import Floats
from ..._criteria import Criterion


class Scored(NamedTuple):
    """By model, in the order given. `k` and `loglik` are NaN where only the score is known."""

    criterion: Criterion
    nobs: int | None
    names: list[Hashable]
    #: Before `c_hat` adds one.
    k: Floats
    loglik: Floats
    score: Floats
    prior: Floats | None
