"""The Rust core. Arrays must be of the stated type, and those written to must be aligned and in C order."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Bools = NDArray[np.bool_]
_Pairs = Sequence[tuple[int, int]]
_Optional = _Floats | None
#: Called with the units of work done so far.
_Progress = Callable[[int], object] | None
#: The fields of `Batch`.
_Batch = dict[str, NDArray[Any]]
#: The classes of these names in the Python layer, which are read by their fields' names.
_Criterion = tuple[Any, ...]
_Data = tuple[Any, ...]
_FittedMeans = tuple[Any, ...]
_Settings = tuple[Any, ...]
_Values = tuple[Any, ...]

VERSION: str
#: In the `mixture` interval, a standard error counts as at most this many times the typical one.
MOST_ERROR_RATIO: float
#: Weights that add up to less than this may have underflowed.
LEAST_TOTAL_WEIGHT: float

def refuse_with(error: type[ValueError], /) -> None:
    """Names the class that the core raises for bad input."""

class BadScores(Exception):
    """A score is NaN or -inf, or every score of a comparison is +inf."""

class PerfectFit(Exception):
    """Its argument lists the model's optional terms."""

class TooLong(Exception):
    """Its argument is the estimated nanoseconds."""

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
    axis: int,
    scaled: bool,
    buckland: bool,
) -> tuple[_Floats, _Floats, bool]:
    """The estimates, standard errors and importances, on the first axis; each comparison's least score and
    log of its total relative likelihood, on the last; and whether all are finite and, if scaled, accurate.

    The arrays broadcast and have no gaps. `scores` is in C order, with as many axes as `estimates`.
    """

def invert_link(link: str, values: _Floats, derivative: bool) -> None:
    """Turns linear predictors into means, or the means' derivatives, in place."""

def links_by_family() -> list[tuple[str, list[str]]]: ...
def mean_range(family: str, link: str) -> tuple[float, float]: ...
def loglik(family: str, fitted: _FittedMeans, alpha: float) -> float:
    """With any dispersion at its ML value. `alpha` is the negative binomial's."""

def independent_columns(x: _Floats, intercept: int | None) -> _Bools:
    """Which columns add to the rank of those before them. `intercept` is a constant one, taken first."""

def separation(contrasts: _Floats, rising: _Bools, to_params: _Floats) -> tuple[_Floats, _Floats]:
    """The limits of `to_params @ coefficients` (0 if finite), and a separating direction."""

def combination_errors(factors: _Floats, rows: _Floats, threads: int | None) -> _Floats:
    """(models, rows): the length of each model's `factors @ row`."""

def shortfalls(
    space: Space,
    root: _Floats,
    per_column: float,
    chosen: Sequence[bool],
    level: float,
    draws: _Floats,
    threads: int | None,
) -> _Floats:
    """By draw of the limit law: the best log weight less the chosen model's. Infinite beyond `level`."""

class TailAreas:
    """Add every model, and do so again for as long as `next_pass` says."""

    def __new__(cls, origins: _Floats, *, alpha: float, z: float, is_mixture: bool) -> TailAreas: ...
    @staticmethod
    def at(nulls: _Floats) -> TailAreas:
        """For the `levels` of the mixture interval."""
    def add(self, models: _Values, first: int) -> None:
        """Their columns are the entries from `first` on."""
    def next_pass(self, is_sample: bool) -> bool:
        """A sample's limits have an error of their own, and so take fewer passes."""
    def limits(self, extended: bool) -> _Floats:
        """(entries, 2). With `extended`, they reach any constant that holds enough of the weight."""
    def levels(self, extended: bool) -> _Floats:
        """(entries, 2): the least alpha at which the lower limit is above the null, and the upper below."""

class Space:
    """The candidates. `spans` are the optional terms' columns, and rules name terms by their places."""

    def __new__(
        cls,
        n_columns: int,
        spans: _Pairs,
        *,
        log_odds: Sequence[float],
        size_priors: Sequence[float],
        requires: _Pairs,
        exclusive: _Pairs,
        sizes: tuple[int, int],
        listed: _Bools | None,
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
    """What an average keeps of its models, in working coordinates. It pickles."""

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
        """By column, the mean and variance over the models that have it."""

class Layout:
    """The map from the centred and scaled coefficients that fits hold. It acts along an array's last axis."""

    #: A coefficient is its origin plus its unit times the working one, except for the intercept.
    unit: _Floats
    origin: _Floats
    intercept: int | None
    has_dispersion: bool
    @staticmethod
    def shifted(origin: Sequence[float]) -> Layout: ...
    def to_user(self, params: _Floats) -> _Floats: ...
    def direction_to_user(self, directions: _Floats) -> _Floats: ...
    def to_working(self, rows: _Floats) -> _Floats:
        """Linear combinations of the user's coefficients, as combinations of the working ones."""

class Model:
    """Costs are estimated nanoseconds on one core."""

    nobs: int
    layout: Layout
    #: Whether the rows are Poisson counts, or binomial with several trials.
    is_table: bool
    largest_cost: float
    def __new__(cls, data: _Data, threads: int | None) -> Model: ...
    def limit_signs(self, factors: _Floats, unbounded: _Bools, rows: _Floats, wanted: _Bools) -> _Floats:
        """(models, rows): +1 or -1 where every separating direction sends a row that way, else NaN."""
    def deviance_explained(
        self, params: _Floats, auxiliary: _Floats, threads: int | None
    ) -> list[float] | None:
        """By model; None unless it is a GLM other than the linear one."""
    def derive(self, params: _Floats, auxiliary: _Floats, at: _Floats, threads: int | None) -> _Floats:
        """(models, figures). Each kind of model says what these are, and what `at` is."""

class Search:
    """Visits a model's candidates. `start` and `stop` are a range of its shards."""

    c_hat: float | None
    #: Of the average, and of one typical model on its own.
    cost: float
    model_cost: float
    is_exact: bool
    n_shards: int
    #: At most so many models are fitted.
    n_visited: float
    #: Whether making the search fitted every candidate, so that other processes would only repeat that.
    has_every_fit: bool
    #: Whether most models are taken a subtree at a time, so that `combine` is far quicker than `collect`.
    takes_subtrees: bool
    #: Sets of linearly dependent columns.
    dependencies: list[list[int]]
    def __new__(cls, model: Model, space: Space, settings: _Settings) -> Search: ...
    def is_saturated(self, moments: Moments) -> bool:
        """Whether the best of several models has a dispersion, and too few rows for AICc."""
    def pearson_dispersion(self) -> tuple[float, float] | None:
        """The largest model's, and its degrees of freedom, if it has a fit and residuals."""
    def average(self, start: int, stop: int, progress: _Progress) -> Moments:
        """Merges shards on a binary tree, of which aligned runs of 2**j shards are subtrees."""
    def best(self, count: int, progress: _Progress) -> _Batch: ...
    def union(self, included: Sequence[bool], restricted: bool) -> tuple[_Batch, _Floats, _Floats] | str:
        """The fields of `Union` for these terms, by REML if that is wanted and can be had; or why not."""
    def rescored(self, criterion: _Criterion) -> Search:
        """Under another criterion, and without the prior."""
    def root_sample(
        self, criterion: _Criterion, by_term: bool, most_cost: float, progress: _Progress
    ) -> Search:
        """Stands for the models under the square roots of this criterion's weights."""
    def restricted(self, included: _Bools, log_weights: _Floats) -> Search:
        """Of only these models, in this order and with these weights. It ranks none."""
    def null_loglik(self) -> float: ...
    def divided(self, size: float, most: int) -> Search:
        """In shards of at most `size` models, unless that takes `most` shards."""
    def collect(self, start: int, stop: int, factors: bool) -> list[_Batch]: ...
    def combine(
        self, start: int, stop: int, rows: _Floats, offsets: _Floats, detail: int
    ) -> list[tuple[_Floats, _Floats]]:
        """By shard: log weights, and the other arrays of `Combined` stacked, with a column for each model."""

class Sampler:
    """The calls of a search that is not exact."""

    CHAINS: ClassVar[int]
    #: The units of progress in a run.
    STEPS: ClassVar[int]
    def __new__(cls, search: Search) -> Sampler: ...
    def sample(
        self, runner: Callable[[bytes], list[bytes]] | None, progress: _Progress
    ) -> tuple[Moments, dict[str, Any]]:
        """With the fields of `Sampling`. `runner` gives a round to `run_chains`, for each chain in turn."""
    def run_chains(self, round: bytes, start: int, stop: int) -> bytes: ...
    def log_total(self) -> float:
        """An estimate, for the weights of all the candidates."""

#: The fields of `Figures`, and of any `Dispersion`.
_Many = tuple[_Batch, tuple[float, int, float, float, _Floats] | None]

def average_each(items: Sequence[_Data], space: Space, settings: _Settings) -> _Many: ...
def average_groups(
    data: _Data, rows: NDArray[np.int64], sizes: Sequence[int], space: Space, settings: _Settings
) -> _Many:
    """For a GLM. `rows` has each group's in turn."""

def average_responses(
    data: _Data, responses: _Floats, is_by_column: bool, copy: _Optional, space: Space, settings: _Settings
) -> _Many:
    """For a linear model, with a column of `responses` for each item, or a row if `is_by_column`.

    They are written to any `copy` as they are read.
    """

class Resampler:
    """Draws the bootstrap's data sets, each from its own random stream."""

    #: The nanoseconds that one replicate takes.
    cost: float
    def __new__(
        cls,
        search: Search,
        *,
        kind: str,
        groups: NDArray[np.uintp] | None,
        params: Sequence[float] | None,
        seed: bytes,
    ) -> Resampler: ...
    def means(
        self,
        space: Space,
        replicates: Sequence[int],
        function: Callable[[_Floats, _Bools], _Floats],
        size: int,
        threads: int | None,
        progress: Callable[[int], object],
    ) -> _Floats:
        """(replicates, size): averages of a function of the models' working parameters and their terms."""
    def draw(self, replicate: int) -> dict[str, Any] | None:
        """The fields of `Data` that change."""
    def bootstrap(
        self,
        space: Space,
        span: tuple[int, int],
        *,
        n_impossible: float,
        log_tolerated: float,
        threads: int | None,
        progress: _Progress,
    ) -> tuple[_Floats, _Bools]:
        """(replicates, 3, columns) of full and scaled averages and importances (NaN if failed); winners."""
