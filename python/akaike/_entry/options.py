"""The options of `average`: their types, and the checks on those that set the weights and the search."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypedDict, get_args

from numpy.typing import ArrayLike

from .. import _criteria
from .._candidates.subsets import Subsets
from .._checks import between, choice, generator
from .._parallel import thread_count
from .._sources.failures import parse_failures
from .._sources.regression.problem import Settings
from ..typing import (
    CandidateSet,
    CHatMethod,
    CovType,
    Criterion,
    Executor,
    Failures,
    Family,
    Link,
    Listing,
    Missing,
    NamedNumbers,
    Search,
    SizePrior,
)

_C_HAT_METHODS, _SEARCHES = get_args(CHatMethod), get_args(Search)
#: A sampled search's `tolerance` must lie between these.
_TOLERANCES = (1e-4, 0.25)


class AverageOptions(TypedDict, total=False):
    """The keyword options of `average`, which `average_many` and `average_by` also take.

    Annotate a dict of options with it, so that a type checker accepts it as ``**options``.
    """

    family: Family
    link: Link | None
    criterion: Criterion | float
    keep: str | Iterable[str | int]
    candidates: CandidateSet | Subsets | Listing
    offset: str | ArrayLike | None
    trials: str | ArrayLike | None
    var_weights: str | ArrayLike | None
    freq_weights: str | ArrayLike | None
    c_hat: float | CHatMethod | None
    cov_type: CovType
    groups: str | ArrayLike | None
    maxlags: int | None
    prior: float | NamedNumbers | SizePrior | None
    search: Search
    tolerance: float
    rng: Any
    missing: Missing
    failures: Failures
    threads: int | None
    executor: Executor | None
    progress: bool | None


def parse_settings(
    criterion: Any,
    c_hat: Any,
    threads: Any,
    failures: Any,
    search: Any,
    tolerance: Any,
    rng: Any,
    covariance: tuple[CovType, int],
) -> Settings:
    if estimate_c_hat := isinstance(c_hat, str):
        choice(c_hat, _C_HAT_METHODS, "c_hat (unless it is a number)")
    criterion = _criteria.Criterion.parse(criterion, 1.0 if estimate_c_hat else c_hat, optimal=True)
    return Settings(
        criterion,
        estimate_c_hat,
        thread_count(threads),
        parse_failures(failures),
        choice(search, _SEARCHES, "search"),
        between(tolerance, "tolerance", *_TOLERANCES),
        (_whole_seed if type(rng) is int else _seed)(rng),
        *covariance,
    )


def _seed(rng: Any) -> int:
    return int(generator(rng).integers(2**63))


# Integer seeds are cached, as making a generator takes as long as a small search.
_whole_seed = lru_cache(maxsize=16)(_seed)
