"""A model that was fitted elsewhere."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ..._checks import Floats, between, floats, is_number, named_numbers, require, whole
from ..._errors import AkaikeError
from ...typing import MaybeNone
from .metadata import Metadata

#: The error allowed in a correlation, as a covariance may have been copied from print.
_PRINT_ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Fit:
    """A maximum-likelihood fit from any software, for `compare`.

    Parameters
    ----------
    loglik : float
        The maximised log-likelihood, with the same constants as in the fits it is compared with.
    k : float
        The number of estimated parameters, an error variance or other dispersion included.
    nobs : int, optional
        The number of observations. AICc, BIC and HQIC need it.
    params : mapping or pandas.Series, optional
        Estimates by name. `Comparison.average` needs them, and takes a name that a fit lacks to be 0 in it.
    cov : array_like or pandas.DataFrame, optional
        The covariance of `params`, which standard errors and intervals need. An array follows the order
        of `params`; a DataFrame is matched by name.
    df_resid : float, optional
        Residual degrees of freedom, if intervals should use Student's t and not the normal law. They
        mark a fit whose dispersion is estimated from its residuals.
    predict : callable, optional
        ``predict(params, new)`` gives the mean at each row of `new`, which is whatever was passed to
        `Comparison.predict`, from a mapping of `params` by name. Standard errors and intervals call it at
        other values of the parameters too. A pickle leaves out a function that does not pickle, such as
        a lambda.

    Examples
    --------
    >>> import akaike
    >>> fits = {"P": akaike.Fit(loglik=-48.2, k=4), "Q": akaike.Fit(loglik=-49.0, k=3)}
    >>> akaike.compare(fits).best
    'Q'
    """

    loglik: float
    k: float
    nobs: int | MaybeNone = None
    params: Mapping[str, float] | MaybeNone = None
    cov: Any = field(default=None, repr=False)
    df_resid: float | MaybeNone = None
    predict: Callable[[Mapping[str, Any], Any], Any] | MaybeNone = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not is_number(self.loglik) or not self.loglik < math.inf:
            raise AkaikeError(f"loglik must be a number, finite or -inf, not {self.loglik!r}")
        if not is_number(self.k) or not 0 <= self.k < math.inf:
            raise AkaikeError(f"k must be a finite number of at least 0, not {self.k!r}")
        checked: dict[str, Any] = {"loglik": float(self.loglik)}
        if self.nobs is not None:
            # statsmodels, among others, counts rows in floats.
            integral = is_number(self.nobs) and float(self.nobs).is_integer()
            checked["nobs"] = whole(int(self.nobs) if integral else self.nobs, "nobs", 1)
        if self.df_resid is not None and self.df_resid != math.inf:
            checked["df_resid"] = between(self.df_resid, "df_resid", 0)
        if self.params is not None:
            checked["params"] = MappingProxyType(named_numbers(self.params, "params"))
        if self.cov is not None:
            if self.params is None:
                raise AkaikeError("cov needs params, which name its rows")
            checked["cov"] = _covariance(self.cov, list(checked["params"]))
        if self.predict is not None:
            if not callable(self.predict):
                raise AkaikeError(f"predict must be a function of (params, new), not {self.predict!r}")
            if self.params is None:
                raise AkaikeError("predict needs params, which are its first argument")
        vars(self).update(checked)

    def __reduce__(self) -> tuple[Any, ...]:
        params = None if self.params is None else dict(self.params)
        predict = self.predict if pickles(self.predict) else _not_pickled
        return Fit, (self.loglik, self.k, self.nobs, params, self.cov, self.df_resid, predict)

    def __copy__(self) -> Fit:
        return self

    def __deepcopy__(self, memo: Any) -> Fit:
        return self


@dataclass(frozen=True, eq=False)
class DescribedFit(Fit):
    """A `Fit` that knows its data, so that `compare` can check it against others."""

    metadata: Metadata | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return DescribedFit, (*super().__reduce__()[1], self.metadata)


Fits = Mapping[Hashable, Fit]


def pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError, NotImplementedError):
        return False
    return True


def _not_pickled(params: Mapping[str, Any], new: Any) -> NoReturn:
    raise AkaikeError(
        "its predict function was left out of a pickle, as a lambda or a local function must be: define "
        "the function at the top level of a module"
    )


def is_covariance(matrix: Floats) -> bool:
    """Whether it is symmetric, with no negative variance and no correlation beyond 1. NaN entries pass."""
    if (matrix.diagonal() < 0).any():
        return False
    errors = np.sqrt(matrix.diagonal())
    bound = errors[:, None] * errors
    excess = np.fmax(np.abs(matrix - matrix.T), np.abs(matrix) - bound)
    return not (excess > _PRINT_ROUNDING * bound).any()


def _covariance(cov: Any, names: list[str]) -> Floats:
    """A read-only copy in the order of `names`. NaN stands for unknown."""
    matrix = floats(cov, "cov")
    if hasattr(cov, "columns") and hasattr(cov, "index"):
        rows, columns = [str(name) for name in cov.index], [str(name) for name in cov.columns]
        if absent := [name for name in names if name not in rows or name not in columns]:
            raise AkaikeError(f"cov has no row and column named {absent[0]!r}: label it as params is")
        matrix = matrix[np.ix_([rows.index(n) for n in names], [columns.index(n) for n in names])]
    if matrix.shape != (len(names), len(names)):
        raise AkaikeError(f"cov must be {len(names)} by {len(names)}, as params is long, not {matrix.shape}")
    if np.isinf(matrix).any() or not is_covariance(matrix):
        require(~np.isinf(matrix), matrix, "cov", "finite, or NaN if unknown")
        variances = matrix.diagonal()
        require(~(variances < 0), variances, "the diagonal of cov", "at least 0")
        raise AkaikeError("cov must be a covariance matrix: symmetric, with no correlation beyond 1")
    matrix = (matrix + matrix.T) / 2
    matrix.flags.writeable = False
    return matrix
