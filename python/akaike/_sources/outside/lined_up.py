"""Lines up outside fits by parameter name, so that they can be averaged."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Bools, Floats
from ..._errors import AkaikeError, warn
from ..stored import StoredFits
from .fit import Fit, Fits
from .metadata import Metadata, MetadataByName
from .scored import Scored


class LinedUp(NamedTuple):
    """A row for each fit, and a column for each of `names`. A parameter that a fit lacks is 0."""

    names: list[str]
    present: Bools
    params: Floats
    cov: Floats
    df_resid: Floats

    @classmethod
    def of(
        cls, fits: Fits, metadata: MetadataByName, spelling: Mapping[str, str], scored: Scored
    ) -> "LinedUp":
        """`spelling` gives each of the fits' names its common one."""
        distinct = list(dict.fromkeys(spelling.values()))
        position = {name: index for index, name in enumerate(distinct)}

        present = np.zeros((len(fits), len(distinct)), bool)
        params = np.zeros(present.shape)
        cov = np.zeros((*present.shape, len(distinct)))
        for row, (name, fit) in enumerate(fits.items()):
            estimates = fit.params or {}
            columns = np.array([position[spelling[parameter]] for parameter in estimates], np.intp)
            if len(set(columns.tolist())) < len(columns):
                raise AkaikeError(f"model {name!r} has one parameter under two spellings: rename one of them")
            present[row, columns] = True
            params[row, columns] = list(estimates.values())
            cov[row, columns[:, None], columns] = np.nan if fit.cov is None else fit.cov
            if name in metadata:
                for parameter, limit in metadata[name].divergence.items():
                    column = position[spelling[parameter]]
                    params[row, column] = limit
                    cov[row, column] = cov[row, :, column] = 0.0
                if metadata[name].robust:
                    # A sandwich already allows for overdispersion, so this cancels the later factor of c_hat.
                    cov[row] /= scored.criterion.c_hat or 1.0
        if (infinite := ~np.isfinite(params).all(axis=0)).any():
            warn(
                "separation: some fits have no finite estimate of "
                f"{', '.join(np.array(distinct)[infinite])}, "
                "whatever their optimiser stopped at, so those averages are infinite or NaN"
            )
        df_resid = np.array([interval_df(fit, metadata.get(name), scored) for name, fit in fits.items()])
        return cls(distinct, present, params, cov, df_resid)

    def stored(self, included: Bools, parameters: Sequence[str], scored: Scored) -> StoredFits:
        """With the columns in the order of `parameters`, of which no fit need have all."""
        position = {name: index for index, name in enumerate(parameters)}
        columns = [position[name] for name in self.names]
        params = np.zeros((len(included), len(parameters)))
        factors = np.zeros((len(included), max(len(columns), 1), len(parameters)))
        params[:, columns], factors[:, : len(columns), columns] = self.params, covariance_factors(self.cov)
        return StoredFits(included, scored.loglik, scored.k, self.df_resid, params, factors)


def take_fits(stored: StoredFits, rows: Any) -> StoredFits:
    return StoredFits._make(column[rows] for column in stored)


def covariance_factors(cov: Floats) -> Floats:
    """Square roots of the covariances, through the correlations, so that units cost no accuracy."""
    se = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    unit = np.where(se > 0, se, 1.0)
    correlation = cov / unit[:, :, None] / unit[:, None, :]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(correlation), correlation, 0.0))
    return np.sqrt(values.clip(0))[:, :, None] * vectors.transpose(0, 2, 1) * se[:, None, :]


def interval_df(fit: Fit, meta: Metadata | None, scored: Scored) -> float:
    """The degrees of freedom of a fit's intervals. An estimated `c_hat` makes them finite."""
    if fit.df_resid is not None:
        return fit.df_resid
    is_quasi = scored.criterion.c_hat is not None and not (meta and meta.robust)
    if is_quasi and scored.nobs is not None and scored.nobs > fit.k:
        return scored.nobs - fit.k
    return math.inf
