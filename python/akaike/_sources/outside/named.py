"""A result whose design matrix is not at hand, so that its parameters are known by their names alone."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Floats
from .fit import Fit, is_covariance
from .metadata import NO_RESIDUALS, UNCONVERGED, DataHashes, DesignColumn, Metadata, unordered_hash


class NamedFit(NamedTuple):
    family: str
    link: str
    data_hashes: DataHashes
    loglik: float
    k: int
    nobs: int
    #: The parameters to average.
    names: Sequence[str]
    params: Floats
    cov: Floats | None
    converged: bool = True
    #: Each parameter's term, where that is not its name.
    terms: Mapping[str, str] | None = None
    estimates_dispersion: bool = False
    df_resid: float | None = None
    constrained: bool = False
    predict: Callable[[Mapping[str, Any], Any], Any] | None = None
    library: str = "statsmodels"

    def read(self) -> tuple[Fit, Metadata]:
        failure = None
        if self.estimates_dispersion and self.nobs < self.k:
            failure = NO_RESIDUALS
        elif not (self.converged and math.isfinite(self.loglik) and np.isfinite(self.params).all()):
            failure = UNCONVERGED
        if failure:
            fit = Fit(-math.inf, self.k, self.nobs, dict.fromkeys(self.names, 0.0))
        else:
            cov = None if self.cov is None else (self.cov + self.cov.T) / 2
            cov = cov if cov is not None and np.isfinite(cov).all() and is_covariance(cov) else None
            estimates = dict(zip(self.names, self.params.tolist(), strict=True))
            fit = Fit(self.loglik, self.k, self.nobs, estimates, cov, self.df_resid, self.predict)
        return fit, Metadata(
            family=self.family,
            link=self.link,
            library=self.library,
            data_hashes=self.data_hashes,
            offset=(0, 0, 0),
            constrained=self.constrained,
            columns=self._columns(),
            failure=failure,
            last_loglik=self.loglik,
            identified=len(set(self.names)) == len(self.names),
            divergence={},
            robust=False,
            estimates_dispersion=self.estimates_dispersion,
        )

    def _columns(self) -> tuple[DesignColumn, ...]:
        """Only factors get columns, hashed from the names of their levels, which show the coding."""
        terms = {name: term for name, term in (self.terms or {}).items() if name != term}
        columns = []
        for name, term in terms.items():
            own = (unordered_hash([name]),) * 3
            coding = (unordered_hash([other for other in terms if terms[other] == term]),) * 3
            columns.append(DesignColumn(name, term, "named", own, coding, (term,), coding, None))
        return tuple(columns)
