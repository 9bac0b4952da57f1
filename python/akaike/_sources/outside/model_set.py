"""A named set of scores and outside fits, checked and scored as one."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import _arrays
from ..._checks import Floats, floats, near_match
from ..._criteria import Criterion
from ..._errors import AkaikeError
from ...typing import Failures
from ..failures import parse_failures
from . import dispersion
from .comparable import check_comparable
from .failures import refuse_saturated_best, refuse_unknown_weights, warn_of_skipped
from .fit import Fit
from .metadata import Metadata
from .read_model import read_model
from .scored import Scored


@dataclass(frozen=True)
class OutsideSet:
    criterion: Criterion
    #: Whether `c_hat` is to come from the largest model.
    pearson: bool
    failures: Failures
    models: dict[Hashable, float | Fit] = field(default_factory=dict)
    metadata: dict[Hashable, Metadata] = field(default_factory=dict)
    prior: Floats | None = None

    @classmethod
    def empty(cls, criterion: Any, c_hat: Any, failures: Any) -> "OutsideSet":
        """Checks a user's options."""
        pearson = isinstance(c_hat, str) and c_hat.lower() == "pearson"
        return cls(Criterion.parse(criterion, None if pearson else c_hat), pearson, parse_failures(failures))

    def extended(self, models: Any, prior: Any) -> "OutsideSet":
        added: dict[Hashable, float | Fit] = {}
        metadata: dict[Hashable, Metadata] = {}
        for name, model in self._named(models):
            if name in added or name in self.models:
                raise AkaikeError(f"two models are named {name!r}: give each its own name")
            added[name], meta = read_model(name, model)
            if meta is not None:
                metadata[name] = meta
        if not added:
            raise AkaikeError("models is empty: pass at least one score or fit")
        prior = self._extended_prior(list(added), prior)
        return replace(self, models=self.models | added, metadata=self.metadata | metadata, prior=prior)

    def fits(self) -> dict[Hashable, Fit]:
        return {name: model for name, model in self.models.items() if isinstance(model, Fit)}

    def scored(self) -> Scored:
        """Raises if the weights would be unknown or meaningless, and warns if they are in doubt."""
        fits, scored = self.fits(), self.scores()
        refuse_unknown_weights(fits, self.metadata, scored, self.failures)
        if np.isinf(scored.score).all():
            why = ""
            if any(meta.failure for meta in self.metadata.values()):
                why = " (as for any fit that did not converge, or has no residual degrees of freedom)"
            elif fits and self.criterion.name == "aicc":
                why = " (AICc needs more than k + 1 observations)"
            raise AkaikeError(f"every model's score is +inf{why}: at least one must be finite")
        refuse_saturated_best(fits, self.metadata, scored)
        warn_of_skipped(self.metadata)
        self.warn_if_overdispersed()
        return scored

    def warn_if_overdispersed(self) -> None:
        # Only if every model is known, since a bare score or `Fit` may allow for overdispersion.
        if self.criterion.c_hat is None and not self.pearson and len(self.metadata) == len(self.models):
            dispersion.warn_if_overdispersed(self.fits(), self.metadata)

    def scores(self) -> Scored:
        """Raises if they are not of the same data. A fit that failed has +inf."""
        fits = self.fits()
        check_comparable(self.metadata)
        nobs = self._common_nobs(fits)
        criterion = self._with_c_hat(fits)
        # A negative binomial GLM takes its alpha as given, and so leaves it out of k. If that alpha is the
        # ML value of some fit in the set, the user estimated it, and it counts.
        estimated = {meta.ml_alpha for meta in self.metadata.values()} - {None}
        uncounted = {name for name, meta in self.metadata.items() if meta.given_alpha in estimated}

        is_fit = np.array([name in fits for name in self.models])
        k, loglik, score = np.full((3, len(is_fit)), np.nan)
        score[~is_fit] = [model for model in self.models.values() if not isinstance(model, Fit)]
        if fits:
            k[is_fit] = [fit.k + (name in uncounted) for name, fit in fits.items()]
            loglik[is_fit] = [fit.loglik for fit in fits.values()]
            score[is_fit] = _arrays.scores_under(criterion, loglik[is_fit], k[is_fit], nobs)
        return Scored(criterion, nobs, list(self.models), k, loglik, score, self.prior)

    def _named(self, models: Any) -> Iterable[tuple[Hashable, Any]]:
        """Models in a list are named by their formulas, or else by their positions."""
        if hasattr(models, "items"):
            return models.items()
        if isinstance(models, str | bytes | set | frozenset) or not np.iterable(models):
            raise AkaikeError(
                f"models must be a dict or a list of scores or fits, not {type(models).__name__}"
            )
        models = list(models)
        # A lifelines fitter has the formula itself.
        formulas = [getattr(getattr(model, "model", None) or model, "formula", None) for model in models]
        formulas = [formula if isinstance(formula, str) else None for formula in formulas]
        uses = Counter([*formulas, *self.models])
        names = [
            position if formula is None else formula if uses[formula] == 1 else f"{formula} [{position}]"
            for position, formula in enumerate(formulas, len(self.models))
        ]
        return zip(names, models, strict=True)

    def _extended_prior(self, names: list[Hashable], prior: Any) -> Floats | None:
        if self.models and (prior is None) != (self.prior is None):
            raise AkaikeError(
                "prior must cover all models or none: pass one to add if, and only if, compare had one"
            )
        if prior is None:
            return None
        if hasattr(prior, "items"):
            given, known = dict(prior.items()), set(names)
            if unknown := [name for name in given if name not in known]:
                hint = near_match(unknown[0], [str(name) for name in names])
                raise AkaikeError(f"prior names {unknown[0]!r}, which is not among the models passed: {hint}")
            if absent := [name for name in names if name not in given]:
                raise AkaikeError(f"prior has no value for model {absent[0]!r}: give one for each model")
            prior = [given[name] for name in names]
        values = floats(prior, "prior")
        if values.shape != (len(names),):
            raise AkaikeError(f"prior must have one value for each of the {len(names):,} models")
        return np.concatenate([() if self.prior is None else self.prior, values])

    def _common_nobs(self, fits: dict[Hashable, Fit]) -> int | None:
        first_with = {fit.nobs: name for name, fit in reversed(fits.items())}
        if None in first_with and self.criterion.needs_n:
            raise AkaikeError(
                f"{self.criterion.label} needs the number of observations: "
                f"give model {first_with[None]!r} its nobs"
            )
        counts = [(nobs, name) for nobs, name in reversed(first_with.items()) if nobs is not None]
        if len(counts) > 1:
            (n_a, a), (n_b, b) = counts[:2]
            raise AkaikeError(
                f"models {a!r} and {b!r} were fitted on different rows ({n_a:,} and {n_b:,} observations): "
                "drop incomplete rows first, and fit every model to that one data frame"
            )
        return counts[0][0] if counts else None

    def _with_c_hat(self, fits: dict[Hashable, Fit]) -> Criterion:
        if self.criterion.c_hat is None and not self.pearson:
            return self.criterion
        if not fits:
            raise AkaikeError("c_hat cannot act on scores alone: pass akaike.Fit(loglik, k, nobs) for each")
        for name, meta in self.metadata.items():
            if meta.pearson is None:
                raise AkaikeError(
                    f"c_hat applies to binomial and Poisson fits, but model {name!r} is {meta.family}: "
                    "leave c_hat out"
                )
        if not self.pearson:
            return self.criterion
        return self.criterion._replace(c_hat=dispersion.estimate_c_hat(fits, self.metadata))
