"""Finding the columns that earlier ones already span."""

import numpy as np

from .._checks import Bools, Floats

_TOLERANCE = 1e-10


def independent_columns(x: Floats, intercept: bool) -> Bools:
    """Which columns add to the rank of those before them, and of the intercept. Overwrites `x`."""
    if intercept:
        # Differences from the first row take out the intercept, and leave a constant exactly zero.
        x = np.subtract(x[1:], x[0], out=x[1:])
    largest = np.abs(x).max(axis=0, initial=0)
    independent = largest > 0
    if not independent.any():
        return independent
    x = x[:, independent] / largest[independent]
    r = np.asarray(np.linalg.qr(x / np.linalg.norm(x, axis=0), mode="r"))
    small = np.flatnonzero(np.abs(np.diagonal(r)) <= _TOLERANCE)
    first = small[0] if len(small) else len(r)

    # Past the first dependent column, QR's diagonal no longer tells: orthogonalise the rest one by one.
    rest = r[first:, first:]
    basis = np.empty((len(rest), len(rest)))
    rank = 0
    for position, column in zip(np.flatnonzero(independent)[first:], rest.T, strict=True):
        for _ in range(2):
            column = column - (basis[:rank] @ column) @ basis[:rank]
        norm = np.linalg.norm(column)
        independent[position] = norm > _TOLERANCE
        if independent[position]:
            basis[rank] = column / norm
            rank += 1
    return independent
