"""What becomes of outside fits whose scores are unknown, or mean nothing."""

from collections.abc import Hashable, Mapping

import numpy as np

from ... import _arrays
from ..._errors import AkaikeError, warn
from .fit import Fit
from .nesting import Nesting
from .origin import UNCONVERGED, Origin
from .scored import Scored

#: The most weight that unconverged fits may be able to hold, and still be left out.
_NEGLIGIBLE_WEIGHT = 0.01
#: Stands for a log-likelihood without a bound, as scores cannot be -inf.
_UNBOUNDED = 1e300
_NAMES_SHOWN = 5


def refuse_unknown_weights(
    fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin], scored: Scored
) -> None:
    """An unconverged fit's likelihood is at most that of any converged fit that contains it."""
    unknown = [name for name, origin in origins.items() if origin.failure == UNCONVERGED]
    if not unknown:
        return
    nesting, position = Nesting(fits, origins), {name: row for row, name in enumerate(scored.names)}
    rows = [position[name] for name in unknown]
    bounds = [
        min((fits[outer].loglik for outer in origins if nesting.contains(outer, name)), default=_UNBOUNDED)
        for name in unknown
    ]
    score = scored.score.copy()
    score[rows] = _arrays.scores_under(scored.criterion, bounds, scored.k[rows], scored.nobs)
    if np.isinf(score).all():
        return
    weights = _arrays.weights(score, prior=scored.prior)[rows]
    if weights.sum() > _NEGLIGIBLE_WEIGHT:
        worst = int(weights.argmax())
        stake = (
            "no converged fit contains it, so its weight has no bound"
            if bounds[worst] == _UNBOUNDED
            else f"such fits could hold {weights.sum():.0%} of the weight"
        )
        raise AkaikeError(
            f"model {unknown[worst]!r} did not converge to its likelihood's maximum, and {stake}. Refit it "
            "with a larger maxiter, another method, or centred and scaled columns; or pass failures='skip' "
            "to give it weight 0"
        )


def refuse_saturated_best(
    fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin], scored: Scored
) -> None:
    """A dispersion from one or two residuals can be tiny by chance, and so win all the weight."""
    support = -scored.score if scored.prior is None else _arrays.log_weights(scored.score, prior=scored.prior)
    name = scored.names[support.argmax()]
    fit = fits.get(name)
    if fit is None or fit.nobs is None or fit.nobs > fit.k + 1:
        return
    if origins[name].estimates_dispersion if name in origins else fit.df_resid not in (None, np.inf):
        raise AkaikeError(
            f"the best model, {name!r}, estimates {fit.k:g} parameters, one a dispersion, from {fit.nobs} "
            "rows, so its AICc is undefined and the weights are noise: pass criterion='aicc', or leave out "
            "the models that large"
        )


def warn_of_skipped(origins: Mapping[Hashable, Origin]) -> None:
    if failed := [f"{name!r} {origin.failure}" for name, origin in origins.items() if origin.failure]:
        warn(
            f"{len(failed):,} of the models cannot be scored, and get weight 0: "
            f"{'; '.join(failed[:_NAMES_SHOWN])}. Refit them, or pass akaike.Fit(loglik, k, nobs) to score "
            "one as it is"
        )
