"""Which estimates are infinite under separation.

A likelihood is a sum of terms in linear combinations of the parameters, here called contrasts. Some terms
rise for ever as their contrast grows, and the others have a finite maximum. The separating directions are
the cone of those d with `rising @ d >= 0` and `fixed @ d == 0`. An estimate is +inf if d is positive in it
somewhere on the cone and negative nowhere, and undetermined if d takes both signs. Linear programs decide.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from ...._checks import Bools, Floats

#: A term further than this from its supremum is not separated: it is twice what a converged fit can gain.
#: Holding such terms fixed spares nearly every fit its linear programs.
NEAR_LIMIT = 0.1
#: Relative to the largest singular value, one below this is rounding error.
_SINGULAR = 1e-13
#: In orthonormal coordinates, a length below this is 0. It is above the solver's tolerance of 1e-7.
_ZERO = 1e-6


class Cone(NamedTuple):
    #: By parameter: 0 if its estimate is finite, else +inf, -inf, or NaN if undetermined.
    limits: Floats
    #: A separating direction, in which every parameter with a definite limit moves.
    direction: Floats


def limits(contrasts: Floats, rising: Bools) -> Floats:
    return separating_cone(contrasts, rising).limits


def separating_cone(contrasts: Floats, rising: Bools) -> Cone:
    """`contrasts` has a row for each term, and those that are not `rising` are fixed."""
    found, direction = np.zeros((2, contrasts.shape[1]))
    if not rising.any() or not contrasts.any():
        return Cone(found, direction)

    # Neither the columns' units nor the rows' lengths change the answer, so both are evened out.
    unit = np.array([np.median(np.abs(column[column != 0])) if column.any() else 1 for column in contrasts.T])
    rows = _unit_rows(contrasts / unit)
    _, values, vectors = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    rank = np.count_nonzero(values > _SINGULAR * values[0])
    found[np.linalg.norm(vectors[rank:], axis=0) > _ZERO] = np.nan
    to_params = vectors[:rank].T / values[:rank]
    rows = rows @ to_params

    # The added row gives the triangle a row even if no term is fixed.
    _, values, vectors = linalg.svd(np.linalg.qr(np.vstack([rows[~rising], np.zeros(rank)]), mode="r"))
    free = vectors[np.count_nonzero(values > _ZERO) :].T
    if not free.size:
        return Cone(found, direction)
    bounds = _unit_rows(rows[rising]) @ free
    bounds = np.unique(_unit_rows(bounds[np.linalg.norm(bounds, axis=1) > _ZERO]), axis=0)

    def furthest(aim: Floats) -> Floats:
        return optimize.linprog(-aim, A_ub=-bounds, b_ub=np.zeros(len(bounds)), bounds=(-1, 1)).x

    inside = furthest(bounds.sum(axis=0))
    if np.linalg.norm(inside) <= _ZERO:
        return Cone(found, direction)
    for position, aim in enumerate(_unit_rows(to_params) @ free):
        if np.linalg.norm(aim) > _ZERO:
            highest, lowest = furthest(aim), furthest(-aim)
            up, down = aim @ highest > _ZERO, aim @ lowest < -_ZERO
            found[position] += np.nan if up and down else np.inf if up else -np.inf if down else 0.0
            inside = inside + up * highest + down * lowest
    return Cone(found, to_params @ free @ inside / unit)


def _unit_rows(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1.0)
