"""Which estimates are infinite under separation.

A log-likelihood is a sum of terms in linear combinations of the parameters, here called contrasts. Some terms
rise for ever as their contrast grows, and the others have a finite maximum. The separating directions are
the cone of those d with `rising @ d >= 0` and `fixed @ d == 0`. An estimate is +inf if d is positive in it
somewhere on the cone and negative nowhere, and undetermined if d takes both signs.
"""

from typing import NamedTuple

import numpy as np

from ... import _core
from ..._checks import Bools, Floats

#: A converged fit can gain half this much log-likelihood at most, so a term that is further than this from
#: its supremum is not separated. Treating such terms as fixed spares most fits the search of the cone.
NEAR_LIMIT = 0.1
#: A sum that is this small beside its terms is rounding error.
_CANCELLED = 1e-12
#: A singular value, or a contrast's growth along a separating direction, counts if relatively above this.
_CLEARLY_POSITIVE = 1e-6


class Cone(NamedTuple):
    """The separating directions, in working coordinates, whose columns are centred and scaled."""

    #: (contrasts, parameters)
    contrasts: Floats
    #: By contrast. The others are fixed.
    rising: Bools
    #: The parameters are this matrix times the working ones.
    to_params: Floats
    #: One separating direction.
    direction: Floats

    def limits(self, combinations: Floats) -> Floats:
        """For each row: 0 if that combination of the parameters is finite, else +inf, -inf or NaN."""
        working = combinations @ self.to_params
        working[np.abs(working) <= _CANCELLED * (np.abs(combinations) @ np.abs(self.to_params))] = 0.0
        limits = self._evident(_unit_rows(working))
        unknown, width = np.isnan(limits), working.shape[1]
        rows, places = np.unique(working[unknown], axis=0, return_inverse=True)
        # The core takes a square matrix of combinations, so they go in blocks, padded with zeros.
        squares = np.pad(rows, ((0, -len(rows) % width), (0, 0))).reshape(-1, width, width)
        found = [_core.separation(self.contrasts, self.rising, square)[0] for square in squares]
        limits[unknown] = np.ravel(found)[places.ravel()]
        return limits

    def _evident(self, rows: Floats) -> Floats:
        """The limits that need no search, as at the fitted rows, and NaN for the others."""
        limits = np.full(len(rows), np.nan)
        fixed, rising = self.contrasts[~self.rising], self.contrasts[self.rising]
        # A combination of fixed contrasts is finite.
        if len(fixed):
            _, sizes, axes = np.linalg.svd(fixed, full_matrices=False)
            axes = axes[sizes > _CLEARLY_POSITIVE * sizes[0]]
            limits[np.linalg.norm(rows - rows @ axes.T @ axes, axis=1) < _CANCELLED] = 0.0
        # A rising contrast that grows along one separating direction is +inf, and its negative is -inf.
        growing = set(
            _keys(rising[rising @ self.direction > _CLEARLY_POSITIVE * np.linalg.norm(self.direction)])
        )
        for sign in (1.0, -1.0):
            limits[[key in growing for key in _keys(sign * rows)]] = sign * np.inf
        return limits


class Separation(NamedTuple):
    """Which of a run of a fit's parameters are infinite."""

    #: By parameter: 0 if its estimate is finite, else +inf, -inf, or NaN if undetermined.
    divergence: Floats
    #: None if all are finite, or if the likelihood is not known to rise along every direction of a cone.
    cone: Cone | None = None
    #: The position of the first among the fit's parameters.
    start: int = 0

    @property
    def positions(self) -> slice:
        return slice(self.start, self.start + len(self.divergence))


def _unit_rows(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1.0))


def _keys(rows: Floats) -> list[bytes]:
    """Nearly always equal for unit rows that differ by rounding error. A miss only costs a search."""
    return [row.tobytes() for row in np.rint(rows / _CANCELLED).astype(np.int64)]


def separate(contrasts: Floats, rising: Bools) -> Separation:
    """Finds the infinite estimates, given (contrasts, parameters). Those that are not `rising` are fixed."""
    if not rising.any() or not contrasts.any():
        return Separation(np.zeros(contrasts.shape[1]))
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
    rows, to_params = _unit_rows(contrasts / unit), to_params / unit
    limits, direction = _core.separation(rows, rising, to_params)
    if not limits.any():
        return Separation(limits)
    # The R of their QR factorisation has the null space of the fixed contrasts, and takes less room.
    rows = np.vstack([rows[rising], np.linalg.qr(rows[~rising], mode="r")])
    return Separation(limits, Cone(rows, np.arange(len(rows)) < rising.sum(), to_params, direction))
