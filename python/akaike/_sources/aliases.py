"""Which combinations of the coefficients a fit with dependent columns can estimate."""

import numpy as np

from .._checks import Bools, Floats

#: A combination is estimable if it moves this little, for its size, along each dependency among the columns.
_ESTIMABLE = 1e-7


def aliased_rows(rows: Floats, aliases: Floats) -> Bools:
    """Which `rows` are not estimable. Each of `aliases` is a change in the coefficients that fits alike."""
    moves, sizes = np.abs(rows @ aliases.T), np.abs(rows) @ np.abs(aliases.T)
    return np.asarray((moves > _ESTIMABLE * sizes).any(axis=1))
