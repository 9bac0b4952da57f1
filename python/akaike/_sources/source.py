"""What results need from fitted candidates, wherever the fits come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .. import _core
from .._candidates import Candidates
from .._checks import Bools, Floats
from .._criteria import Criterion


class Coordinates(NamedTuple):
    """Fits are held centred and scaled, so that a predictor's origin and units cost no accuracy.

    A user's parameter is `shift + scale * working`; the intercept also loses `center @ (scale * working)`.
    """

    center: Floats
    scale: Floats
    shift: Floats

    def to_user(self, working: Floats) -> Floats:
        return self.direction_to_user(working) + self.shift

    def direction_to_user(self, working: Floats) -> Floats:
        user = working * self.scale
        if self.center.any():
            user[..., 0] -= user @ self.center
        return user

    def to_working(self, rows: Floats) -> Floats:
        """Linear combinations of the user's parameters, as combinations of the working ones."""
        return (rows - rows[..., :1] * self.center) * self.scale


class Batch(NamedTuple):
    """Some fitted models, one to a row."""

    #: By optional term.
    included: Bools
    loglik: Floats
    #: Estimated parameters, dispersion included, before `c_hat` adds one.
    k: Floats
    score: Floats
    #: Prior included, and not normalised.
    log_weight: Floats
    #: Infinite where intervals use the normal law.
    df_resid: Floats
    #: In working coordinates, so zero where omitted.
    params: Floats
    #: Of the user's parameters. Infinite for one with no finite MLE.
    variances: Floats
    #: (models, directions, parameters) in working coordinates: a covariance is `f.T @ f`.
    #: Has no directions unless they were asked for.
    factors: Floats
    #: (models, directions): those along which a separated likelihood is flat. They add no finite variance.
    unbounded: Bools

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch._make(field[rows] for field in self)


class Ranking(NamedTuple):
    """The best models, best first."""

    names: list[str]
    #: Kept terms included; None for a comparison.
    terms: list[tuple[str, ...]] | None
    #: As the criterion counts them. NaN where only scores are known, like `loglik`.
    k: Floats
    loglik: Floats
    score: Floats
    #: From the lowest score of all candidates.
    delta: Floats
    #: NaN under Mallows and jackknife weights.
    relative_likelihood: Floats
    #: Normalised over all candidates.
    weight: Floats


class Source(ABC):
    """Fitted candidates: their accumulated moments, and the models themselves on demand."""

    candidates: Candidates
    criterion: Criterion
    coordinates: Coordinates
    moments: _core.Moments
    nobs: int | None
    n_models: int
    n_skipped: int

    @property
    @abstractmethod
    def facts(self) -> Mapping[str, str]:
        """What the summary says of the model and data, such as {"Family": "Poisson, log link"}."""

    @property
    @abstractmethod
    def largest(self) -> Batch | str:
        """The model with every term, with its factors, or the end of "the largest model ..." if unusable."""

    @abstractmethod
    def batches(self, *, factors: bool) -> Iterator[Batch]:
        """Every model that can change a result, in bounded batches and always in one order."""

    @abstractmethod
    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        """The models of most weight, best first; or those with the lowest `criterion`, ignoring priors."""

    @abstractmethod
    def ranking(self, count: int) -> Ranking:
        """The first rows of the table."""
