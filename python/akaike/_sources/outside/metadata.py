"""What is known of an outside fit's data and model, held as hashes rather than as the data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

FULL_LIKELIHOOD = "a full likelihood"
REML = "a restricted likelihood (REML)"
UNCONVERGED = "did not converge"
NO_RESIDUALS = "has no residual degrees of freedom"
#: The log-likelihood that a fit which reports success may still lack. Default tolerances often leave 0.005.
LOOSE_GAIN = 0.05

#: What kind of response a likelihood is for. A "fraction" has a binomial's quasi-likelihood, without trials.
Measure = Literal["density", "count", "category", "fraction", "ranks", "unknown"]
#: Three hashes of a column, with its rows identified by their response, their label, and their position.
Hashes = tuple[int, ...]


class DataHashes(NamedTuple):
    """Hashes of a fit's response, by which fits to different data are refused."""

    response: str
    rows: int
    #: The hash of the response, in any order of rows.
    values: int
    #: Of the response in its given order.
    sequence: int
    #: Of the rows' labels; None for plain arrays.
    labels: int | None
    #: Of the response and its labels.
    labelled: int | None
    #: The `sequence` that a binomial would have with successes and failures swapped.
    opposite: int | None
    #: Whether no value repeats, so that the response alone tells the rows apart.
    distinct: bool
    #: Of the response and the number of times that each row counts.
    weights: int
    measure: Measure
    likelihood: str = FULL_LIKELIHOOD
    #: Of what a partial or restricted likelihood conditions on.
    conditions: int = 0
    #: For a time series, how many first observations the likelihood takes as given.
    given: int | None = None


class DesignColumn(NamedTuple):
    """A column of one of a fit's linear predictors."""

    #: Its coefficient's name.
    name: str
    term: str
    #: Which linear predictor it is in.
    role: str
    #: Of its values.
    values: Hashes
    #: The hashes of all the columns of its term.
    term_coding: Hashes
    #: The variables of its term, if that is a formula's and has levels.
    factors: tuple[str, ...] | None
    #: Of all the columns of its group: its term, or a run of 0/1 columns that are never 1 together.
    group_coding: Hashes
    #: Of how its group divides the rows into levels, if that is a factor.
    partition: Hashes | None


class Pearson(NamedTuple):
    """Pearson's dispersion of a binomial or Poisson fit."""

    #: NaN without residual degrees of freedom.
    dispersion: float
    #: Whether it is too far above 1 for chance.
    is_excess: bool


@dataclass(frozen=True, kw_only=True)
class Description:
    """What kind of model a statsmodels result is."""

    family: str
    #: Coefficients under different links cannot be averaged.
    link: str
    #: Whatever else two fits must share for one to contain the other.
    variant: Hashable = None
    #: In the families that `c_hat` applies to.
    pearson: Pearson | None = None
    #: A negative binomial's alpha, if it maximises this fit's likelihood.
    ml_alpha: float | None = None
    #: A negative binomial's alpha, if it was given to the fit, so that `k` leaves it out.
    given_alpha: float | None = None
    #: What the response's codes stand for, such as "success: yes".
    outcome: str | None = None
    #: For the summary.
    facts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Metadata(Description):
    """What another library's result tells beyond a `Fit`. It holds no data."""

    data_hashes: DataHashes
    offset: Hashes
    #: Whether linear constraints tie its coefficients.
    constrained: bool
    columns: tuple[DesignColumn, ...]
    #: Why the fit has no score, as the end of "the model ...".
    failure: str | None
    #: The log-likelihood where the optimiser stopped, converged or not.
    last_loglik: float
    identified: bool
    #: The parameters that have no finite estimate, under separation: +inf, -inf, or NaN if undetermined.
    divergence: Mapping[str, float]
    #: Whether its covariance is a sandwich or the like, which `c_hat` must not inflate.
    robust: bool
    estimates_dispersion: bool
    library: str = "statsmodels"


#: By model name, for the fits that came from statsmodels or lifelines.
MetadataByName = Mapping[Hashable, Metadata]


def hash_rows(*columns: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    from pandas.util import hash_array

    rows = np.zeros(len(columns[0]), np.uint64)
    for column in map(np.asarray, columns):
        # Adding 0.0 makes equal numbers equal bits, whatever their type or the sign of a zero.
        numeric = column.dtype.kind in "biuf"
        values = column.astype(np.float64) + 0.0 if numeric else np.array(list(map(str, column)), object)
        rows = hash_array(rows * np.uint64(3) + hash_array(values) + np.uint64(1))
    return rows


def unordered_hash(*columns: Any) -> int:
    """A hash of the rows that ignores their order."""
    return int(hash_rows(*columns).sum())


def hash_response(name: str, y: Any, labels: Any, freq_weights: Any, measure: Measure) -> DataHashes:
    """Of a response with a full likelihood. `labels` and `freq_weights` may be None."""
    return DataHashes(
        response=name,
        rows=len(y),
        values=unordered_hash(y),
        sequence=unordered_hash(y, np.arange(len(y))),
        labels=None if labels is None else unordered_hash(labels),
        labelled=None if labels is None else unordered_hash(y, labels),
        opposite=None,
        distinct=len(np.unique(y)) == len(y),
        weights=unordered_hash(y, np.ones(len(y)) if freq_weights is None else freq_weights),
        measure=measure,
    )


def partial_likelihood(ties: str | None) -> str:
    """`ties` names the rule for tied events, if there are any."""
    return "a partial likelihood" + (f" with {ties.title()}'s rule for ties" if ties else "")


def is_density(metadata: MetadataByName) -> bool | None:
    """Whether comparable fits give the response a density; None if none of them says."""
    measures = {meta.data_hashes.measure for meta in metadata.values()} - {"unknown"}
    return "density" in measures if measures else None


def row_identifier(metadata: MetadataByName) -> int:
    """Which of the three `Hashes` to compare: the first whose way of identifying rows suits every fit."""
    hashes = [meta.data_hashes for meta in metadata.values()]
    if all(own.distinct for own in hashes):
        return 0
    return 1 if all(own.labels is not None for own in hashes) else 2
