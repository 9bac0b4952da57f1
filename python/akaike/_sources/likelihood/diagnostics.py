"""What a user is told of the candidates of a likelihood that could not be fitted, or win by chance."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from scipy import special

from ..._arrays import scores_under
from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._criteria import Criterion
from ..._errors import AkaikeError, warn
from ...typing import Failures
from ..failures import require_negligible, saturation_error, unscored_terms
from .maximum import NOT_CONVERGED, NOT_FINITE, NOT_IDENTIFIED, Maximum
from .nesting import Submodels
from .objective import Objective

NO_ROWS_LEFT = "too many parameters for the observations"
IMPOSSIBLE = "a likelihood of zero, with the omitted parameters at their null values"
_WAYS_OUT = {
    IMPOSSIBLE: "use keep or null for a parameter that cannot be 0",
    NOT_FINITE: "give a better start, or use keep or null for a parameter that cannot be 0",
    NOT_IDENTIFIED: "drop redundant parameters, or tie them with Subsets(requires=...)",
    NOT_CONVERGED: "give a better start, or bounds",
    NO_ROWS_LEFT: "limit the models with Subsets(max_size=...)",
}
#: After these failures a model has a score, but it is unknown. After the others it has none.
_UNKNOWN = (NOT_FINITE, NOT_CONVERGED)
#: The least change of the gradient, or relative change of the Hessian, that finite differences can show.
_DISCERNIBLE = 0.01
#: In standard errors: where a parameter is put, to see what it changes.
_EITHER_SIDE = (-0.25, 0.25)


def check_fits(
    objective: Objective,
    n: int,
    candidates: Candidates,
    criterion: Criterion,
    failures: Failures,
    included: Bools,
    fits: Sequence[Maximum | str],
    largest: Maximum | str,
) -> None:
    """Refuses an average whose weights mean nothing, and warns of skipped models and infinite estimates."""
    scored = np.array([isinstance(fit, Maximum) for fit in fits])
    if not scored.any():
        raise AkaikeError(f"no candidate could be fitted: {_causes(candidates, included, fits, _WAYS_OUT)}")
    masks = candidates.parameter_mask(included)
    logliks = np.array([-fit.nll if isinstance(fit, Maximum) else np.inf for fit in (*fits, largest)])
    unknown = np.array([isinstance(fit, str) and fit in _UNKNOWN for fit in fits])
    submodels, bounds = Submodels(np.vstack([masks, np.ones(masks.shape[1], bool)])), logliks[:-1].copy()
    bounds[unknown] = [submodels.upper_bound(int(row), logliks) for row in np.flatnonzero(unknown)]

    k = masks.sum(axis=1).astype(float)
    log_weights = _log_weights(criterion, bounds, k, n) + candidates.log_prior(included)
    best = int(np.where(scored, log_weights, -np.inf).argmax())
    if unknown.any() and np.isfinite(log_weights[best]):
        require_negligible(
            np.logaddexp.reduce(log_weights[unknown]) - special.logsumexp(log_weights[scored]),
            failures,
            f"Some models could not be fitted: {_causes(candidates, included, fits, _UNKNOWN)}.",
            "Do that",
        )
    if len(fits) > 1 and k[best] >= n - 1 and _has_dispersion(objective, fits[best], masks[best]):
        raise saturation_error(candidates.label(included[best]), n)

    if not scored.all():
        lost = included.any(axis=0) & ~included[scored].any(axis=0)
        names = [candidates.terms.names[term] for term in np.array(candidates.optional, int)[lost]]
        warn(
            f"{(~scored).sum():,} of {len(fits):,} models were skipped: "
            f"{_causes(candidates, included, fits, _WAYS_OUT)}.{unscored_terms(names)}"
        )
    _warn_of_divergence(candidates, [fit for fit in fits if isinstance(fit, Maximum)])


def _log_weights(criterion: Criterion, logliks: Floats, k: Floats, n: int) -> Floats:
    """+inf for a log-likelihood without a bound, but -inf wherever the criterion is undefined."""
    unbounded = np.isinf(logliks)
    scores = scores_under(criterion, np.where(unbounded, 0.0, logliks), k, n)
    return np.where(unbounded & np.isfinite(scores), np.inf, -scores / 2)


def _causes(
    candidates: Candidates, included: Bools, fits: Sequence[Maximum | str], causes: Collection[str]
) -> str:
    failed = defaultdict(list)
    for row, fit in enumerate(fits):
        if isinstance(fit, str) and fit in causes:
            failed[fit].append(row)
    return "; ".join(
        f"{len(rows):,} for {cause}, such as '{candidates.label(included[rows[0]])}' ({_WAYS_OUT[cause]})"
        for cause, rows in failed.items()
    )


@np.errstate(all="ignore")
def _has_dispersion(objective: Objective, fit: Maximum | str, free: Bools) -> bool:
    """Whether some parameter acts as a dispersion: it changes the others' precisions, not their estimates."""
    assert isinstance(fit, Maximum)
    objective = objective.restricted(free)
    axes = objective.axes(fit.theta, fit.nll, free)
    for j in range(axes.shape[1] if axes.shape[1] > 1 else 0):
        others = np.delete(axes, j, axis=1)
        sides = objective.clip(fit.theta + np.outer(_EITHER_SIDE, axes[:, j]))
        (_, before), (gradient, after) = (
            objective.derivatives(theta, objective.nll(theta), others, fit.noise) for theta in sides
        )
        rescaled = np.abs(after.diagonal() / before.diagonal() - 1) > _DISCERNIBLE
        if rescaled.all() and (np.abs(gradient) < _DISCERNIBLE).all():
            return True
    return False


def _warn_of_divergence(candidates: Candidates, maxima: list[Maximum]) -> None:
    diverging = np.array([fit.divergence for fit in maxima]) != 0
    if diverging.any():
        names = ", ".join(repr(candidates.terms.parameters[j]) for j in np.flatnonzero(diverging.any(axis=0)))
        warn(
            f"the likelihood has no finite maximum in {names} in {diverging.any(axis=1).sum():,} of the "
            "models, as under separation: they are scored at its supremum, and those estimates are not finite"
        )
