"""The Rust core. Arrays must be of the stated type, and those written to must be aligned and in C order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Bools = NDArray[np.bool_]
_Pairs = Sequence[tuple[int, int]]
_Criterion = tuple[str, float, float | None]
_Optional = _Floats | None
_Sample = tuple[str, str, bool, _Floats, _Floats, _Optional, _Optional, _Optional, _Optional]
_Values = tuple[_Floats, _Floats, _Floats, _Floats]
#: Called with the units of work done so far.
_Progress = Callable[[int], object] | None
#: The fields of `Batch`.
_Batch = tuple[NDArray[Any], ...]

VERSION: str

class BadScores(Exception): ...

class PerfectFit(Exception):
    """Its argument lists the model's optional terms."""

def default_threads() -> int: ...
def score(
    criterion: _Criterion, loglik: _Floats, k: _Floats, n: _Floats, least_n: float, out: _Floats
) -> bool:
    """`n` may have one entry for all. Returns whether the arrays were valid."""

def weigh(output: int, scores: _Floats, axis: int, out: _Floats) -> None:
    """`output` is 0 for deltas, 1 for relative likelihoods, 2 for weights and 3 for their logs."""

def scale_weights(weights: _Floats, included: NDArray[np.uint8], out: _Floats) -> bool:
    """False if some parameter has too little weight for the result to be accurate."""

def combine(
    scores: _Floats,
    estimates: _Floats,
    se: _Optional,
    included: NDArray[np.uint8] | None,
    scaled: bool,
    buckland: bool,
) -> tuple[_Floats, bool]:
    """Flat rows of estimates, standard errors and importances, and whether all are finite."""

def invert_link(link: str, values: _Floats, derivative: bool) -> None:
    """In place."""

def survey_laws(values: _Values, origin: _Floats, reach: float, surveys: _Floats) -> None:
    """Updates a row for each entry: the highest log weight; relative to it, the weighted sums of 1, the gap
    from `origin`, its square plus the variance, se**-3 and 1 / df; the extremes of value -+ `reach` se."""

def add_tails(values: _Values, points: _Floats, sums: _Floats) -> None:
    """`points` has each entry's highest log weight and two limits. Adds to (entries, limits, 3) the weighted
    tail beyond each limit, the density there, and its slope."""

class Space:
    def __new__(
        cls,
        n_columns: int,
        spans: _Pairs,
        log_odds: Sequence[float],
        requires: _Pairs,
        exclusive: _Pairs,
        sizes: tuple[int, int],
        listed: Sequence[Sequence[int]] | None,
    ) -> Space: ...
    @property
    def count(self) -> float:
        """Exact up to 2**53, and a lower bound past 1e18."""
    @property
    def widest_model(self) -> int: ...
    def counts_by_term(self) -> list[float]: ...
    def matrix(self) -> _Bools: ...
    def limit_law(self, root: _Floats, per_column: float, draws: _Floats, threads: int | None) -> _Floats:
        """For each draw: the error by column, the share of the weight by term, and the largest weight."""

class Moments:
    @staticmethod
    def of_models(log_weights: _Floats, present: _Bools, params: _Floats, factors: _Floats) -> Moments: ...
    def merged(self, later: Moments) -> Moments: ...
    @property
    def log_total(self) -> float: ...
    @property
    def skipped(self) -> list[tuple[float, list[int]]]:
        """Rank-deficient, out of degrees of freedom, out of range, unconverged: a count and an example."""
    @property
    def log_unconverged(self) -> float:
        """A bound on the unconverged candidates' weight, like `log_total`; +inf if there is none."""
    @property
    def n_on_edge(self) -> float:
        """How many models have fitted means at the end of their range."""
    @property
    def divergence(self) -> bytes:
        """By column: 1 if some model's estimate can go to +inf, plus 2 if some model's can go to -inf."""
    @property
    def best(self) -> list[int]: ...
    def mean(self) -> _Floats: ...
    def covariance(self) -> _Floats: ...
    def log_importance(self) -> _Floats: ...
    def scaled(self) -> tuple[_Floats, _Floats]:
        """Means and variances."""

class Regression:
    def __new__(cls, sample: _Sample, threads: int | None) -> Regression: ...
    @property
    def nobs(self) -> int: ...
    def coordinates(self) -> list[_Floats]: ...
    def full_average(self, moments: Moments) -> _Floats: ...
    def costs(self, space: Space) -> tuple[float, float]:
        """Estimated nanoseconds for the average, and for one model on its own."""
    def dependencies(self) -> list[list[int]]: ...
    @property
    def is_table(self) -> bool:
        """Whether the rows are Poisson counts, or binomial with several trials."""
    @property
    def largest_cost(self) -> float:
        """Estimated nanoseconds for the model with every column."""
    def estimate_c_hat(self) -> float | None:
        """The largest GLM's Pearson dispersion, but at least 1. None if it has no fit or no residuals."""
    def limit_signs(self, factors: _Floats, unbounded: _Bools, rows: _Floats, wanted: _Bools) -> _Floats: ...

class Dispersion:
    #: Pearson's statistic over `df`.
    pearson: float
    df: float
    #: The negative binomial's 1 / theta.
    alpha: float

class Shards:
    def __len__(self) -> int: ...

class Search:
    def __new__(
        cls, data: Regression, space: Space, criterion: _Criterion, prune: bool, threads: int | None
    ) -> Search: ...
    @property
    def n_shards(self) -> int: ...
    @property
    def cost(self) -> float:
        """Estimated nanoseconds for the average, now that the columns' collinearity is known."""
    @property
    def is_fitted(self) -> bool:
        """Whether making the search found every maximum, as it does where the likelihood is not concave."""
    def is_saturated(self, moments: Moments) -> bool:
        """Whether the best of several models has a dispersion, and too few rows for AICc."""
    def dispersion(self) -> Dispersion | None:
        """Of the GLM with every column that is not aliased, if it has a fit and residuals."""
    def means(self) -> _Floats | None:
        """Those that the same model fits, by row."""
    def average(self, start: int, stop: int, progress: _Progress) -> Moments:
        """Merges shards on a binary tree, of which aligned runs of 2**j shards are subtrees."""
    def best(self, count: int) -> _Batch: ...
    def model(self, included: Sequence[bool]) -> _Batch: ...
    def largest(self) -> tuple[_Batch, _Floats]:
        """The model with every term, less the columns that earlier ones span, and the rows of a basis of the
        design's null space in working coordinates. Neither has rows if that model cannot be fitted."""
    def batches(self, size: float, most: int) -> Shards: ...
    def collect(self, shards: Shards, start: int, stop: int, factors: bool) -> list[_Batch]: ...

class Resampler:
    def __new__(
        cls,
        sample: _Sample,
        kind: str,
        model: tuple[_Optional, _Optional, float],
        groups: Sequence[int] | None,
        seed: bytes,
    ) -> Resampler:
        """`model` has the means, the residuals and the dispersion."""
    def draw(self, replicate: int) -> tuple[_Floats, _Floats, list[_Optional]] | None: ...
    def bootstrap(
        self,
        search: tuple[Space, _Criterion, bool, float, float],
        span: tuple[int, int],
        cost: float,
        threads: int | None,
        progress: _Progress,
    ) -> tuple[_Floats, _Bools]:
        """(replicates, 3, columns) of full and scaled averages and importances (NaN if failed); winners."""
