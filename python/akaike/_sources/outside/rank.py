"""The linear dependencies among the columns of a design matrix."""

import numpy as np

from ... import _core
from ..._checks import Bools, Floats

#: In a column's expression by the others, a part this small beside it is rounding error.
_ROUNDING = 1e-9


def independent(exog: Floats) -> Bools:
    """The columns of a basis, whatever their units and origins."""
    constant = np.flatnonzero((exog == exog[:1]).all(axis=0) & exog.any(axis=0))
    return _core.independent_columns(exog, constant[0] if len(constant) else None)


def count_aliased(exog: Floats) -> int:
    if exog.shape[1] == 1:
        return int(not exog.any())
    return int(np.count_nonzero(~independent(exog)))


def dependencies(exog: Floats) -> Floats | None:
    """For each column that depends on the others, the combination of them all that is 0."""
    if (basis := independent(exog)).all():
        return None
    sizes = np.linalg.norm(exog, axis=0)
    sizes[sizes == 0] = 1.0
    aliases = -np.eye(len(basis))[~basis]
    aliases[:, basis] = np.linalg.lstsq((exog / sizes)[:, basis], (exog / sizes)[:, ~basis], rcond=None)[0].T
    return np.where(np.abs(aliases) > _ROUNDING, aliases / sizes, 0.0)
