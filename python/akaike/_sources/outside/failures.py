"""What becomes of outside fits whose scores are unknown, or mean nothing."""

import numpy as np

from ... import _arrays
from ..._errors import AkaikeError, warn
from ...typing import Failures
from ..failures import require_negligible
from .fit import Fits
from .metadata import UNCONVERGED, MetadataByName
from .nesting import Nesting
from .scored import Scored

#: Stands for a log-likelihood without a bound, as scores cannot be -inf.
_UNBOUNDED = 1e300
_NAMES_SHOWN = 5


def refuse_unknown_weights(fits: Fits, metadata: MetadataByName, scored: Scored, failures: Failures) -> None:
    """An unconverged fit's likelihood is at most that of any converged fit that contains it."""
    unknown = [name for name, meta in metadata.items() if meta.failure == UNCONVERGED]
    if not unknown:
        return
    nesting, position = Nesting(fits, metadata), {name: row for row, name in enumerate(scored.names)}
    rows = [position[name] for name in unknown]
    bounds = [
        min((fits[outer].loglik for outer in metadata if nesting.contains(outer, name)), default=_UNBOUNDED)
        for name in unknown
    ]
    score = scored.score.copy()
    score[rows] = _arrays.scores_under(scored.criterion, bounds, scored.k[rows], scored.nobs)
    if np.isinf(score).all():
        return
    log_weights = _arrays.log_weights(score, prior=scored.prior)
    log_odds = np.logaddexp.reduce(log_weights[rows]) - np.logaddexp.reduce(np.delete(log_weights, rows))
    worst = int(log_weights[rows].argmax())
    others = f", nor did {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
    require_negligible(
        np.inf if log_odds > 0 and bounds[worst] == _UNBOUNDED else float(log_odds),
        failures,
        f"model {unknown[worst]!r} did not converge{others}, and such models have no known scores.",
        "Refit them with a larger maxiter, another method, or centred and scaled columns",
    )


def refuse_saturated_best(fits: Fits, metadata: MetadataByName, scored: Scored) -> None:
    """A dispersion from one or two residuals can be tiny by chance, and so win all the weight."""
    support = -scored.score if scored.prior is None else _arrays.log_weights(scored.score, prior=scored.prior)
    name = scored.names[support.argmax()]
    fit = fits.get(name)
    if fit is None or fit.nobs is None or fit.nobs > fit.k + 1:
        return
    if metadata[name].estimates_dispersion if name in metadata else fit.df_resid not in (None, np.inf):
        raise AkaikeError(
            f"the best model, {name!r}, estimates {fit.k:g} parameters, one a dispersion, from {fit.nobs} "
            "rows, so its AICc is undefined and the weights are noise: pass criterion='aicc', or leave out "
            "the models that large"
        )


def warn_of_skipped(metadata: MetadataByName) -> None:
    if failed := [f"{name!r} {meta.failure}" for name, meta in metadata.items() if meta.failure]:
        warn(
            f"{len(failed):,} of the models cannot be scored, and get weight 0: "
            f"{'; '.join(failed[:_NAMES_SHOWN])}. Refit them, or pass akaike.Fit(loglik, k, nobs) to score "
            "one as it is"
        )
