"""How a formula's terms overlap, and so which factors are coded by contrasts."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from .expansion import Term


class Relations(NamedTuple):
    """One term's relation to the others, which it names by position."""

    #: Terms whose factors are some of its own, as `a` is of `a:b`.
    margins: tuple[int, ...]
    #: Terms that are not its margins, yet supply part of what it spans.
    coded_against: tuple[int, ...]
    #: Its factors that are coded by contrasts; the other categorical ones get a column for each level.
    contrasts: frozenset[str]


def term_hierarchy(terms: Sequence[Term], categorical: set[str], intercept: bool) -> dict[int, Relations]:
    """By position, in order of degree: as in R, the order written does not decide the coding.

    A factor is coded by contrasts if earlier terms span the rest of its term.
    """
    sets = [frozenset(term) for term in terms]
    written = {*sets, frozenset()} if intercept else set(sets)
    order = sorted(range(len(terms)), key=lambda position: len(sets[position]))
    degrees = sorted(map(len, sets))
    hierarchy: dict[int, Relations] = {}
    for position in order:
        term = sets[position]
        lower = order[: bisect_left(degrees, len(term))]
        margins = tuple(sorted(other for other in lower if sets[other] < term))
        factors = term & categorical
        contrasts = {factor for factor in factors if term - {factor} in written}
        against = []
        if contrasts != factors:
            spanned = [sets[other] for other in margins] + [frozenset()] * intercept
            for other in hierarchy:
                # Terms overlap only if they have the same numeric part.
                if term ^ sets[other] <= categorical:
                    shared = term & sets[other]
                    contrasts |= {factor for factor in factors if term - {factor} <= shared}
                    if not any(shared <= part for part in spanned):
                        against.append(other)
                        spanned.append(shared)
        hierarchy[position] = Relations(margins, tuple(against), frozenset(contrasts))
    return hierarchy
