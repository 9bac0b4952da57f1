"""`subset_matrix`: the candidates as an array, for users who fit the models themselves."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from .._checks import Bools, whole
from .._terms import Terms
from .build import build_candidates, nested_candidates
from .candidates import MAX_TERMS, Candidates
from .subsets import Subsets
from .term_lists import term_list


def subset_matrix(
    p: int,
    *,
    keep: int | Iterable[int] = (),
    min_size: int = 0,
    max_size: int | None = None,
    nested: bool = False,
) -> Bools:
    """A row for each subset of `p` columns, true where the column is in the model.

    Rows come in binary counting order, with column 0 as the lowest bit.

    Parameters
    ----------
    p : int
        The number of columns.
    keep : sequence of int
        Columns that are in every model.
    min_size, max_size : int
        Limits on the number of other columns.
    nested : bool
        Only the models that add the other columns one by one, in order.

    Examples
    --------
    >>> import akaike
    >>> akaike.subset_matrix(3, keep=[0]).astype(int).tolist()
    [[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]]
    """
    p = whole(p, "p", 0, MAX_TERMS)
    listed = [keep] if isinstance(keep, int | np.integer) else term_list(keep, "keep", p)
    kept = tuple(whole(column, "each column in keep", -p, p - 1) % p for column in listed)
    sizes = whole(min_size, "min_size"), None if max_size is None else whole(max_size, "max_size")
    candidates = _subsets_of(p, kept, *sizes)
    if nested:
        included = nested_candidates(candidates).matrix()[min_size : candidates.max_size + 1]
    else:
        included = candidates.matrix()
    return candidates.parameter_mask(included) if kept else included


@lru_cache(maxsize=16)
def _subsets_of(p: int, kept: tuple[int, ...], min_size: int, max_size: int | None) -> Candidates:
    terms = Terms.one_each(tuple(map(str, range(p))))
    return build_candidates(terms, keep=kept, candidates=Subsets(min_size=min_size, max_size=max_size))
