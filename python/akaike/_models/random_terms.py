"""How a mixed model's random terms pass to the core and back.

They go among the `roles` of its data: each term's groups, and each of its columns. The figures that the core
derives from a fit are then the dispersion, each term's covariance matrix, and each column's effects.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile

from .._checks import Floats


def group_role(term: int) -> str:
    return f"group {term}"


def column_role(term: int, column: int) -> str:
    return f"z {term} {column}"


def groups_and_columns(roles: Mapping[str, Floats]) -> Iterator[tuple[Floats, list[Floats]]]:
    """For each random term."""

    def present(names: Iterable[str]) -> list[Floats]:
        return [roles[name] for name in takewhile(roles.__contains__, names)]

    for term, groups in enumerate(present(map(group_role, count()))):
        yield groups, present(column_role(term, column) for column in count())


def covariances(derived: Floats, widths: Iterable[int]) -> Iterator[Floats]:
    """Of the effects of each term, given how many columns each has."""
    start = 1
    for width in widths:
        yield derived[start : start + width**2].reshape(width, width)
        start += width**2
