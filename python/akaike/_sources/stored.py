"""Models that were fitted in Python, or by another library."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._arrays import scores_under
from .._candidates import Candidates
from .._checks import Bools, Floats
from .._criteria import Criterion
from .._errors import AkaikeError
from .held import HeldSource
from .source import Batch, Coordinates

#: A batch holds finite numbers. This one gives its sign to any sum that it enters.
_FAR = 1e30


class StoredFits(NamedTuple):
    """A row for each model, in the user's parameters."""

    included: Bools
    loglik: Floats
    k: Floats
    df_resid: Floats
    #: May be +-inf, or NaN if undetermined, as under separation; `cov` then has zeros for that parameter.
    params: Floats
    #: Not yet multiplied by `c_hat`. NaN if unknown.
    cov: Floats


class StoredSource(HeldSource):
    def __init__(
        self,
        candidates: Candidates,
        criterion: Criterion,
        fits: StoredFits,
        *,
        nobs: int | None,
        facts: Mapping[str, str],
        largest: StoredFits | str,
        n_skipped: int = 0,
        null: Floats | None = None,
        labels: Sequence[str] | None = None,
        log_prior: Floats | None = None,
    ) -> None:
        self.candidates, self.criterion, self.nobs, self._facts = candidates, criterion, nobs, dict(facts)
        zeros = np.zeros(len(candidates.terms.parameters))
        self.coordinates = Coordinates(zeros, zeros + 1, zeros if null is None else null)

        batch = self._batch(fits, candidates.log_prior(fits.included) if log_prior is None else log_prior)
        order = np.argsort(-batch.log_weight, kind="stable")
        order = order[np.isfinite(batch.score[order])]
        if not np.isfinite(batch.log_weight).any():
            raise AkaikeError(f"no candidate has a finite {criterion.label}: use fewer parameters, or 'aic'")
        self.held = batch.take(order)
        self.has_covariances = not np.isnan(self.held.se).any()
        self._labels = None if labels is None else [labels[row] for row in order]
        self.n_models = len(fits.loglik) + n_skipped
        self.n_skipped = self.n_models - len(order)
        self._largest = largest if isinstance(largest, str) else self._batch(largest, np.zeros(1))

        extra = fits.k - candidates.parameter_mask(fits.included).sum(axis=1)
        if len(extra) > candidates.count or np.ptp(extra):
            self.irregularity = "the fits differ in more than the parameters that they leave out"
        elif log_prior is not None and np.any(log_prior != log_prior[0]):
            self.irregularity = "the fits have unequal priors"

    def _batch(self, fits: StoredFits, log_prior: Floats) -> Batch:
        score = scores_under(self.criterion, fits.loglik, fits.k, self.nobs)
        cov = fits.cov * (self.criterion.c_hat or 1.0)
        se = np.sqrt(np.abs(np.diagonal(cov, axis1=1, axis2=2)))
        params = fits.params - self.coordinates.shift
        figures = (fits.loglik, fits.k, score, log_prior - score / 2, fits.df_resid.astype(float))
        factors, drifting = _factors(cov, se), ~np.isfinite(params)
        unbounded = np.zeros(params.shape, bool)
        if drifting.any():
            factors = np.concatenate([factors, drifting[:, :, None] * np.eye(params.shape[1])], axis=1)
            unbounded, se = np.concatenate([unbounded, drifting], axis=1), np.where(drifting, np.inf, se)
            params = np.nan_to_num(params, nan=0.0, posinf=_FAR, neginf=-_FAR)
        return Batch(fits.included, *figures, params, se, factors, unbounded)

    @cached_property
    def divergence(self) -> bytes:
        drifting, params = np.isinf(self.held.se), self.held.params
        up, down = (drifting & (params >= 0)).any(axis=0), (drifting & (params <= 0)).any(axis=0)
        return bytes((up + 2 * down).tolist())

    @property
    def facts(self) -> Mapping[str, str]:
        return self._facts

    @property
    def largest(self) -> Batch | str:
        if self.candidates.exclusive:
            return "is ruled out by `exclusive`"
        if not isinstance(self._largest, str) and not np.isfinite(self._largest.se).all():
            return "is separated" if self._largest.unbounded.any() else "has no covariance"
        return self._largest

    def model_names(self, terms: list[tuple[str, ...]]) -> list[str]:
        return super().model_names(terms) if self._labels is None else self._labels[: len(terms)]


def _factors(cov: Floats, se: Floats) -> Floats:
    """Square roots of the covariances, through the correlations, so that units cost no accuracy."""
    unit = np.where(se > 0, se, 1.0)
    with np.errstate(invalid="ignore"):
        correlation = cov / unit[:, :, None] / unit[:, None, :]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(correlation), correlation, 0.0))
    return np.sqrt(values.clip(0))[:, :, None] * vectors.transpose(0, 2, 1) * se[:, None, :]
