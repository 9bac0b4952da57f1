"""The plain records in which a `Source` hands over its models."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .._checks import Bools, Floats


class Batch(NamedTuple):
    """Some fitted models, one to a row."""

    #: (models, optional terms): which of the terms that are not in every model each one has.
    included: Bools
    loglik: Floats
    #: Estimated parameters, dispersion included, before `c_hat` adds one.
    k: Floats
    score: Floats
    #: Prior included, and not normalised.
    log_weight: Floats
    #: Infinite where intervals use the normal law.
    df_resid: Floats
    #: In working coordinates, which `Source.layout` maps to the user's. Zero where omitted.
    params: Floats
    #: Estimated with the coefficients but not averaged, such as a negative binomial's overdispersion.
    auxiliary: Floats
    #: Of the user's parameters. Infinite for one with no finite MLE.
    se: Floats
    #: (models, directions, parameters) in working coordinates: a covariance is `f.T @ f`.
    #: Has no directions unless they were asked for.
    factors: Floats
    #: (models, directions): those along which a separated likelihood is flat. They add no finite variance.
    unbounded: Bools

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch._make(field[rows] for field in self)


class Detail(IntEnum):
    """What is wanted of some combinations of the parameters. Each includes those before it."""

    VALUES = 0
    ERRORS = 1
    CORRELATIONS = 2

    def count(self, entries: int) -> int:
        """How many numbers one model gives: its degrees of freedom, and these details of the entries."""
        errors = entries if self >= Detail.ERRORS else 0
        correlations = entries * (entries - 1) // 2 if self >= Detail.CORRELATIONS else 0
        return 1 + entries + errors + correlations


class Combined(NamedTuple):
    """Some models' estimates of linear combinations. Arrays that were not asked for have no columns."""

    log_weight: Floats
    df_resid: Floats
    #: (models, combinations)
    value: Floats
    se: Floats
    #: (models, pairs), for the pairs (1, 0), (2, 0), (2, 1) and so on. Zero where either is constant.
    correlations: Floats
    #: The same models in full, fitted again.
    fits: Callable[[], Iterator[Batch]]


class Union(NamedTuple):
    """The model with all the terms of the scored candidates, less any aliased columns."""

    model: Batch
    #: (dependencies, parameters): directions, in working coordinates, that change no fitted value.
    aliases: Floats
    #: For a REML fit, square matrices S: over one standard error of the variance parameters, in each of
    #: some independent directions, the covariance `f.T @ f` changes by `f.T @ S @ f`.
    covariance_slopes: Floats | None = None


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


class Sampling(NamedTuple):
    """How a sampled search went."""

    #: Monte Carlo standard errors, by optional term and by parameter.
    importance_errors: list[float]
    param_errors: list[float]
    #: Of the weight, on the models of the largest size allowed.
    share_at_limit: float
    n_sweeps: float


class Regression(NamedTuple):
    """The family, link and response, which together say what the coefficients mean."""

    #: As their library names them. Outside fits may have several.
    families: tuple[str, ...]
    link: str
    #: As the formula writes it.
    response: str
