"""Which estimates are infinite under separation.

A log-likelihood is a sum of terms in linear combinations of the parameters, here called contrasts. Some terms
rise for ever as their contrast grows, and the others have a finite maximum. The separating directions are
the cone of those d with `rising @ d >= 0` and `fixed @ d == 0`. An estimate is +inf if d is positive in it
somewhere on the cone and negative nowhere, and undetermined if d takes both signs.
"""

import numpy as np

from .... import _core
from ...._checks import Bools, Floats

#: A term further than this from its supremum is not separated: it is twice what a converged fit can gain.
#: Holding such terms fixed spares nearly every fit the search of the cone.
NEAR_LIMIT = 0.1


def divergence(contrasts: Floats, rising: Bools) -> Floats:
    """By parameter: 0 if its estimate is finite, else +inf, -inf, or NaN if undetermined."""
    return separate(contrasts, rising)[0]


def separate(contrasts: Floats, rising: Bools) -> tuple[Floats, Floats]:
    """The `divergence`, and a separating direction. Contrasts that are not `rising` are fixed."""
    if not rising.any() or not contrasts.any():
        return np.zeros(contrasts.shape[1]), np.zeros(contrasts.shape[1])
    # Columns are centred on any intercept, so that a distant origin costs no digits.
    to_params, sizes = np.eye(contrasts.shape[1]), np.abs(contrasts[rising])
    if (is_intercept := (sizes == sizes[0]).all(axis=0) & (sizes[0] > 0)).any():
        ones = is_intercept.argmax()
        signs = contrasts[:, ones] / sizes[0, ones]
        centers = np.median(contrasts[rising] * signs[rising, None], axis=0)
        centers[ones] = 0.0
        contrasts = contrasts - np.outer(signs, centers)
        to_params[ones] -= centers / sizes[0, ones]
    # Neither the columns' units nor the rows' lengths change the answer, so both are evened out.
    unit = np.array([np.median(np.abs(column[column != 0])) if column.any() else 1 for column in contrasts.T])
    rows, to_params = contrasts / unit, to_params / unit
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    limits, direction = _core.separation(rows / np.where(lengths > 0, lengths, 1.0), rising, to_params)
    return limits, to_params @ direction
