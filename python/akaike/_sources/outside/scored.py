"""The scores of a set of outside models."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ..._checks import Floats, Integers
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

    @property
    def log_prior(self) -> Floats | None:
        with np.errstate(divide="ignore"):
            return None if self.prior is None else np.log(self.prior)

    def take(self, rows: Integers) -> "Scored":
        names, prior = [self.names[row] for row in rows], None if self.prior is None else self.prior[rows]
        return Scored(
            self.criterion, self.nobs, names, self.k[rows], self.loglik[rows], self.score[rows], prior
        )
