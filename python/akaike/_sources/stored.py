"""A source that holds every model in memory, for those that were fitted in Python or by another library."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _core
from .._arrays import scores_under
from .._candidates import Candidates
from .._checks import Bools, Floats, Integers
from .._criteria import Criterion
from .._errors import AkaikeError
from .records import Batch, Regression, Union
from .source import RULED_OUT, SIZE_PRIOR, Source

if TYPE_CHECKING:
    import pandas as pd

    from .outside.fit import Fit

#: Stands for an infinite estimate, as a batch holds finite numbers. It dominates any sum that it enters.
_HUGE = 1e30


class StoredFits(NamedTuple):
    """A row for each model, in the user's parameters."""

    included: Bools
    loglik: Floats
    k: Floats
    df_resid: Floats
    #: May be +-inf, or NaN if undetermined, as under separation; `factors` then has zeros for that parameter.
    params: Floats
    #: (models, directions, parameters): a covariance, before any `c_hat`, is `f.T @ f`. NaN if unknown.
    factors: Floats


class StoredSource(Source):
    """Holds every scored model, with its factors, best first."""

    #: The source that a subset was taken from.
    _whole: "StoredSource | None" = None

    #: Outside fits, in the order of `held`, and then any larger models that are no candidates.
    fits: "list[Fit] | None" = None

    def __init__(
        self,
        candidates: Candidates,
        criterion: Criterion,
        stored: StoredFits,
        /,
        *,
        nobs: int | None,
        facts: Mapping[str, str],
        largest: StoredFits | str,
        n_skipped: int = 0,
        null: Floats | None = None,
        labels: Sequence[str] | None = None,
        log_prior: Floats | None = None,
        fits: "Sequence[Fit] | None" = None,
        predictors: "pd.DataFrame | None" = None,
        is_density: bool | None = None,
        regression: Regression | None = None,
    ) -> None:
        """`fits` are the outside fits that `stored` has a row each for, and then any larger models.

        `predictors` are their data, for fits that do not hold it themselves. `null` holds each parameter's
        value in the models that omit it, and `labels` the models' own names.
        """
        self.candidates, self.criterion, self.nobs, self._facts = candidates, criterion, nobs, dict(facts)
        self._null = np.zeros(len(candidates.terms.parameters)) if null is None else null

        prior = candidates.log_prior(stored.included) if log_prior is None else log_prior
        batch = self._batch(stored, prior)
        order = np.argsort(-batch.log_weight, kind="stable")
        order = order[np.isfinite(batch.score[order])]
        if not np.isfinite(batch.log_weight).any():
            raise AkaikeError(f"no candidate has a finite {criterion.label}: use fewer parameters, or 'aic'")
        #: The models, and their rows in `stored`.
        self.held, self.order = batch.take(order), order
        self.has_covariances = not np.isnan(self.held.se).any()
        self._labels = None if labels is None else [labels[row] for row in order]
        self._predictors, self.is_density, self.regression = predictors, is_density, regression
        self.n_models = len(stored.loglik) + n_skipped
        self.n_skipped = self.n_models - len(order)
        if fits is not None:
            larger = [fit for fit in fits[len(stored.loglik) :] if fit.loglik > -np.inf]
            self.fits = [*(fits[row] for row in order), *larger]
            self.held = self.held._replace(auxiliary=np.arange(len(order), dtype=float)[:, None])
        self._largest = largest if isinstance(largest, str) else self._batch(largest, np.zeros(1))

        # The parameters beyond the coefficients, such as a dispersion.
        extra = stored.k - candidates.parameter_mask(stored.included).sum(axis=1)
        if len(extra) > candidates.count or np.ptp(extra):
            self.irregularity = "the fits differ in more than the parameters that they leave out"
        elif candidates.is_beta_binomial:
            self.irregularity = SIZE_PRIOR
        elif log_prior is not None and np.any(log_prior != log_prior[0]):
            self.irregularity = "the fits have unequal priors"

    def _place(self, model: StoredFits) -> int:
        """The position of a larger model among `fits`, or their number if it is not one of them."""
        held, others = self.held, (self.fits or [])[len(self.held.k) :]
        is_held = (held.included == model.included).all(axis=1) & (held.k == model.k)
        is_other = [fit.loglik == model.loglik[0] for fit in others]
        return int(np.argmax([*(is_held & (held.loglik == model.loglik)), *is_other, True]))

    @staticmethod
    def places(models: Batch) -> Integers:
        """The models' positions among `fits`. They are held as `auxiliary`, to survive `Batch.take`."""
        return models.auxiliary[:, 0].astype(np.int64)

    def fit_names(self) -> list[str]:
        """What messages call each of `fits`."""
        whole = self._whole or self
        names = whole.model_names(whole.candidates.term_names(whole.held.included))
        return names + ["the largest"] * (len(self.fits or ()) - len(names))

    def _batch(self, fits: StoredFits, log_prior: Floats) -> Batch:
        score = scores_under(self.criterion, fits.loglik, fits.k, self.nobs)
        factors = fits.factors * np.sqrt(self.criterion.c_hat or 1.0)
        se = np.sqrt(np.einsum("mkp,mkp->mp", factors, factors))
        params = fits.params - self._null
        figures = (fits.loglik, fits.k, score, log_prior - score / 2, fits.df_resid.astype(float))
        unbounded, diverging = np.zeros(factors.shape[:2], bool), ~np.isfinite(params)
        if diverging.any():
            # Each diverging parameter of a model gets a new flat direction of its own.
            ordinals = diverging.cumsum(axis=1) * diverging
            axes = ordinals[:, None, :] == np.arange(1, ordinals.max() + 1)[:, None]
            factors, se = np.concatenate([factors, axes], axis=1), np.where(diverging, np.inf, se)
            unbounded = np.concatenate([unbounded, axes.any(axis=2)], axis=1)
            params = np.nan_to_num(params, nan=0.0, posinf=_HUGE, neginf=-_HUGE)
        places = params[:, :0] if self.fits is None else np.full((1, 1), float(self._place(fits)))
        return Batch(fits.included, *figures, params, places, se, factors, unbounded)

    @property
    def layout(self) -> _core.Layout:  # type: ignore[override]
        return _core.Layout.shifted(self._null.tolist())

    @cached_property
    def moments(self) -> _core.Moments:  # type: ignore[override]
        weighted = next(self.batches(factors=True))
        factors = np.where(weighted.unbounded[:, :, None], 0.0, weighted.factors)
        present = self.candidates.parameter_mask(weighted.included)
        return _core.Moments.of_models(weighted.log_weight, present, weighted.params, factors)

    def batches(self, *, factors: bool, entries: int = 1) -> Iterator[Batch]:
        yield self.held.take(slice(np.isfinite(self.held.log_weight).sum()))

    @cached_property
    def scored_terms(self) -> Bools:
        return np.asarray(self.held.included.any(axis=0))

    def mixture_batches(self, *, factors: bool, by_term: bool) -> Iterator[Batch]:
        held = (self._whole or self).held
        has_dispersion = self.criterion.c_hat is None and bool(np.isfinite(held.df_resid).any())
        scores = scores_under(self.mixture_criterion(has_dispersion), held.loglik, held.k, self.nobs)
        if np.isinf(scores).all():
            scores = scores_under(self.mixture_criterion(False), held.loglik, held.k, self.nobs)
        yield held._replace(log_weight=(scores.min() - scores) / 4).take(np.flatnonzero(np.isfinite(scores)))

    def best(self, count: int, criterion: Criterion | None = None) -> Batch:
        if criterion is None:
            return self.held.take(slice(count))
        scores = scores_under(criterion, self.held.loglik, self.held.k, self.nobs)
        return self.held.take(np.argsort(scores, kind="stable")[:count])

    def lowest(self, count: int) -> Batch:
        return self.held.take(np.argsort(self.held.score, kind="stable")[:count])

    def estimates(self, count: int) -> Iterator[Batch]:
        yield self.best(count)

    def subset(self, count: int, *, by_score: bool) -> Source:
        rows = np.sort(np.argsort(self.held.score, kind="stable")[:count]) if by_score else np.arange(count)
        part = self._copy_for_subset(self.held.take(rows))
        part.held, part._whole = self.held.take(rows), self._whole or self
        part._labels = self._labels and [self._labels[row] for row in rows]
        for cached in ("moments", "divergence"):
            vars(part).pop(cached, None)
        return part

    @cached_property
    def null_loglik(self) -> float:
        is_null = ~self.held.included.any(axis=1)
        return (
            float(self.held.loglik[is_null][0]) if is_null.sum() == 1 and not self.candidates.kept else np.nan
        )

    def best_fit(self) -> Batch:
        return self.best(1)

    def lowest_score(self, best: Batch) -> float:
        return float(self.held.score.min())

    @cached_property
    def divergence(self) -> bytes:
        diverging, params = np.isinf(self.held.se), self.held.params
        up, down = (diverging & (params >= 0)).any(axis=0), (diverging & (params <= 0)).any(axis=0)
        return bytes((up + 2 * down).tolist())

    @property
    def facts(self) -> Mapping[str, str]:
        return self._facts

    @property
    def predictors(self) -> "pd.DataFrame | None":
        return self._predictors

    @property
    def largest(self) -> Batch | str:
        if self.candidates.exclusive:
            return RULED_OUT
        if not isinstance(self._largest, str) and not np.isfinite(self._largest.se).all():
            return "is separated" if self._largest.unbounded.any() else "has no covariance"
        return self._largest

    @cached_property
    def union(self) -> Union | str:
        model, no_aliases = self.largest, np.zeros((0, len(self._null)))
        if self._labels is None and not self.scored_terms.all():
            rows = np.flatnonzero((self.held.included == self.scored_terms).all(axis=1))
            if len(rows) and np.isfinite(self.held.se[rows]).all():
                model = self.held.take(rows)
        return model if isinstance(model, str) else Union(model, no_aliases)

    @cached_property
    def has_largest_candidate(self) -> bool:
        """Fits made elsewhere, which come with labels, can differ in more than their terms."""
        return self._labels is None and super().has_largest_candidate

    def limits(self, models: Batch, rows: Floats, wanted: Bools) -> Floats:
        """Infinite only where all the infinite terms of the combination have one sign."""
        diverging = np.isinf(models.se)
        net_sign = (np.sign(models.params) * diverging) @ np.sign(rows).T
        agree = (np.abs(net_sign) == diverging @ np.abs(np.sign(rows)).T) & (net_sign != 0)
        return np.where(agree, np.copysign(np.inf, net_sign), np.nan)

    @property
    def has_labels(self) -> bool:
        """Whether the models have names of their own, and so may differ in more than their terms."""
        return self._labels is not None

    def model_names(self, terms: list[tuple[str, ...]]) -> list[str]:
        return super().model_names(terms) if self._labels is None else self._labels[: len(terms)]
