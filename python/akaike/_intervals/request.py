"""What an interval method is asked, and what it answers."""

from typing import Any, NamedTuple

from .._checks import Floats
from .._sources.records import Batch
from .._sources.source import Source


class Request(NamedTuple):
    alpha: float
    n_draws: int
    #: A seed or a generator.
    rng: Any
    #: Only for the `asymptotic` method.
    true_model: Any = None


class Interval(NamedTuple):
    lower: Floats
    upper: Floats
    #: Where the method centres on something other than the average.
    center: Floats | None = None
    #: A sentence for the user, or nothing.
    note: str = ""


def largest_model(source: Source) -> Batch:
    """For a method that has passed `why_undefined`, so that there is such a model."""
    assert not isinstance(source.largest, str)
    return source.largest
