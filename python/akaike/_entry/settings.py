"""Checks the options that say how candidates are weighted and searched."""

from functools import lru_cache
from typing import Any

from .._checks import between, choice, generator
from .._criteria import Criterion
from .._parallel import thread_count
from .._sources.failures import parse_failures
from .._sources.regression.covariance import CovType
from .._sources.regression.problem import Settings

_TOLERANCES = (1e-4, 0.25)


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
        choice(c_hat, ["pearson"], "c_hat (unless it is a number)")
    criterion = Criterion.parse(criterion, 1.0 if estimate_c_hat else c_hat, optimal=True)
    return Settings(
        criterion,
        estimate_c_hat,
        thread_count(threads),
        parse_failures(failures),
        choice(search, ("auto", "exact", "sample"), "search"),
        between(tolerance, "tolerance", *_TOLERANCES),
        (_whole_seed if type(rng) is int else _seed)(rng),
        *covariance,
    )


def _seed(rng: Any) -> int:
    return int(generator(rng).integers(2**63))


# Making a generator takes as long as a small search.
_whole_seed = lru_cache(maxsize=16)(_seed)
