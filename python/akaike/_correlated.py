"""Which terms `Subsets(max_correlation=...)` keeps apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._checks import Floats
from ._errors import AkaikeError
from ._terms import Terms

#: A correlation must pass the limit by more than rounding.
_ROUNDING = 1e-12


class Columns(NamedTuple):
    """The used rows of a design, whose last columns are the parameters'."""

    x: Floats
    frequencies: Floats | None


def correlated_pairs(
    terms: Terms,
    columns: Columns | None,
    limit: float,
    requires: Sequence[tuple[int, int]],
    kept: Sequence[int],
) -> list[tuple[int, int]]:
    """The numeric main effects whose correlation is beyond `limit`, unless one of the two needs the other."""
    if columns is None:
        raise AkaikeError(
            "max_correlation needs terms that are columns of data: list the pairs in `exclusive`"
        )
    # Only a term of one numeric column has a parameter of its own name.
    numeric = [
        term
        for term, (start, stop) in enumerate(terms.spans)
        if terms.parameters[start:stop] == (terms.names[term],) and not terms.margins.get(term)
    ]
    x = columns.x[:, [terms.spans[term][0] - len(terms.parameters) for term in numeric]]
    x -= x[0]
    # A constant column has no correlation, and comes out as NaN.
    with np.errstate(invalid="ignore"):
        x /= np.abs(x).max(axis=0)
        x -= np.average(x, axis=0, weights=columns.frequencies)
        if columns.frequencies is not None:
            x *= np.sqrt(columns.frequencies)[:, None]
        x /= np.linalg.norm(x, axis=0)
        correlations = x.T @ x
    needs, pairs = set(requires), []
    for i, j in np.argwhere(np.triu(np.abs(correlations) > limit + _ROUNDING, 1)).tolist():
        a, b = numeric[i], numeric[j]
        if (a, b) in needs or (b, a) in needs:
            continue
        if a in kept and b in kept:
            raise AkaikeError(
                f"{terms.names[a]!r} and {terms.names[b]!r} are both kept, yet their correlation of "
                f"{correlations[i, j]:.3f} is beyond max_correlation: keep one, or raise the limit"
            )
        pairs.append((a, b))
    return pairs
