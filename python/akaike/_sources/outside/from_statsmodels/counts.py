"""Count models beyond the Poisson: with a dispersion, truncated, zero-inflated, or with a hurdle."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import linalg, special

from ...._checks import Floats
from ...._errors import AkaikeError
from .. import separation
from ..columns import Predictor
from ..metadata import LOOSE_GAIN
from ..rank import count_aliased
from . import families
from .convergence import STRICT_GAIN, is_at_maximum
from .glm import limit_covariance
from .reading import Reading, class_names, design, is_robust, plain_reading, total_offset, updated

#: A negative binomial whose alpha adds less than this to any row's variance, relatively, is a Poisson.
_NO_DISPERSION = 1e-3
#: Where to look for a higher likelihood than at alpha = 0.
_INNER_ALPHAS = (1e-3, 1e-2, 1e-1)
#: How near a probability must be to 0 or 1 to count as at its limit. Each is tried in turn.
_NEARNESS = (separation.NEAR_LIMIT, 1e-2, 1e-3, 1e-4, 1e-6)
#: A change of a linear predictor that takes a probability to its limit, and does not overflow.
_TO_LIMIT = 30.0
#: An eigenvalue this small beside the largest is rounding error, which a pseudo-inverse leaves out.
_NO_CURVATURE = 1e-15


def read_count(result: Any) -> Reading:
    """The negative binomials and the generalised Poisson."""
    model = result.model
    exog = design(model)
    width = exog.shape[1]
    reading = _reading(result, "log", [Predictor(model.exog_names[:width], exog)], _is_at_maximum(result))
    y, mean = reading.y, np.asarray(model.predict(result.params), np.float64)
    separations = [separation.separate(-exog, (y == 0) & (mean < separation.NEAR_LIMIT))]
    ml_alpha = float(result.params[-1]) if len(result.params) > width else None
    reading = updated(reading, separations=separations, ml_alpha=ml_alpha)
    return _as_poisson(result, reading, mean) if reading.converged and _is_at_edge(result) else reading


def _as_poisson(result: Any, reading: Reading, mean: Floats) -> Reading:
    """A negative binomial at alpha = 0, whose likelihood and information statsmodels loses to rounding."""
    rows = families.FittedMeans(reading.y, mean, *np.ones((3, len(mean))))
    reading = updated(reading, loglik=families.loglik("Poisson", rows, 0.0))
    if is_robust(result):
        return reading
    exog, weights = design(result.model), np.sqrt(mean)
    weighted = exog * weights[:, None]
    unit = np.linalg.norm(weighted, axis=0).clip(np.finfo(float).tiny)
    root = np.linalg.pinv(weighted / unit) / unit[:, None]
    limit_cov = limit_covariance(result, reading.separations, exog, weights)
    # The last row and column are alpha's, which is held at 0.
    return updated(
        reading,
        cov=np.pad(root @ root.T, (0, 1)),
        limit_cov=None if limit_cov is None else np.pad(limit_cov, (0, 1)),
    )


def read_truncated(result: Any) -> Reading:
    model = result.model
    exposure = getattr(model, "exposure", None)
    if exposure is not None and not np.allclose(exposure, model.model_main.exposure):
        raise AkaikeError(
            "a truncated model takes the logarithm of its exposure twice in part of its likelihood: "
            "pass offset=np.log(exposure) instead"
        )
    predictor = Predictor(model.exog_names[: model.exog.shape[1]], design(model))
    reading = _reading(result, "log (before truncation)", [predictor], _is_at_maximum(result))
    return updated(reading, separations=[_truncated_separation(result)])


def read_hurdle(result: Any) -> Reading:
    """Its two parts are fitted apart, from plain arrays, which renames the columns x1, x2 and so on."""
    model, zero, count = result.model, result.results_zero, result.results_count
    y, exog = model.endog, design(model)
    width = exog.shape[1]
    given = model.data.orig_exog
    names = [str(name) for name in getattr(given, "columns", count.model.exog_names[:width])]
    predictors = [Predictor(names, exog, 0, "hurdle", "zm_{}"), Predictor(names, exog, len(zero.params))]
    link = f"log with a {type(zero.model.model_main).__name__} hurdle"
    reading = _reading(result, link, predictors, _is_at_maximum(zero) and _is_at_maximum(count))

    # The chance of 0 is that of a count law, so it falls as the zero part's linear predictor rises.
    zero_share = np.exp(zero.model.model_main.loglikeobs(np.asarray(zero.params)))
    rising = np.abs((y == 0) - zero_share) < separation.NEAR_LIMIT
    hurdle = separation.separate(np.where(y == 0, -1.0, 1.0)[:, None] * exog, rising)
    return updated(
        reading,
        aliased=count_aliased(exog) + count_aliased(exog[y > 0]),
        separations=[hurdle, _truncated_separation(count)._replace(start=len(zero.params))],
        variant=_variant(count.model),
    )


def read_zero_inflated(result: Any) -> Reading:
    model = result.model
    exog, exog_infl = design(model), np.asarray(model.exog_infl, np.float64)
    start = exog_infl.shape[1]
    names = [name.removeprefix("inflate_") for name in model.exog_names[:start]]
    predictors = [
        Predictor(names, exog_infl, 0, "inflation", "inflate_{}"),
        Predictor(model.exog_names[start : start + exog.shape[1]], exog, start),
    ]
    is_plain = class_names(model)[0] == "ZeroInflatedPoisson" and model.inflation == "logit"
    if is_plain:
        score, information = _zero_inflated_poisson_derivatives(result, exog_infl, exog)
        converged = is_at_maximum(result, information=information, score=score)
    else:
        information, converged = None, _is_at_maximum(result)
    reading = _reading(result, f"log with {model.inflation} zero inflation", predictors, converged)
    if not converged:
        return reading
    return updated(
        reading,
        cov=reading.cov if information is None else _covariance_from(information, result),
        separations=_zero_inflated_separations(result, exog_infl, exog),
    )


def _zero_inflated_poisson_derivatives(result: Any, exog_infl: Floats, exog: Floats) -> tuple[Floats, Floats]:
    """The score and the information.

    statsmodels' Hessian has zeros between the two parts, which makes its standard errors too small.
    """
    model, params, start = result.model, result.params, exog_infl.shape[1]
    logit, mean = exog_infl @ params[:start], np.exp(exog @ params[start:] + total_offset(model))
    # The chance that a row is an excess zero, before and after its count is seen.
    before, after = special.expit(logit), special.expit(logit + mean) * (model.endog == 0)
    variance = after * (1 - after)
    information = np.empty((len(params),) * 2)
    information[:start, :start] = exog_infl.T * (before * (1 - before) - variance) @ exog_infl
    information[:start, start:] = exog_infl.T * (-mean * variance) @ exog
    information[start:, :start] = information[:start, start:].T
    information[start:, start:] = exog.T * (mean * (1 - after) - mean**2 * variance) @ exog
    score = np.concatenate([(after - before) @ exog_infl, (model.endog - mean * (1 - after)) @ exog])
    return score, information


def _covariance_from(information: Floats, result: Any) -> Floats | None:
    """In place of the result's own, which comes from a wrong Hessian."""
    if not np.isfinite(information).all():
        return None
    unit = np.sqrt(np.abs(information.diagonal()))
    unit[unit == 0] = 1.0
    units = np.outer(unit, unit)
    values, vectors = np.linalg.eigh(information / units)
    is_kept = np.abs(values) > _NO_CURVATURE * np.abs(values).max()
    cov = (vectors[:, is_kept] / values[is_kept]) @ vectors[:, is_kept].T / units
    if is_robust(result):
        # Replaces the bread of the sandwich.
        change = cov @ result.model.hessian(result.params)
        return np.asarray(change @ result.cov_params() @ change.T)
    return np.asarray(cov)


def _reading(result: Any, link: str, predictors: list[Predictor], converged: bool) -> Reading:
    model = result.model
    reading = plain_reading(result, type(model).__name__, link, "count", predictors, converged)
    return updated(reading, variant=_variant(model), offset=total_offset(model))


def _variant(model: Any) -> Hashable:
    """The law of the counts: its kind, how its variance grows, and where it is truncated."""
    main = getattr(model, "model_main", model)
    form = getattr(main, "loglike_method", None), getattr(main, "parameterization", None)
    return type(main).__name__, form, getattr(model, "truncation", None)


def _is_at_edge(result: Any) -> bool:
    """Whether a negative binomial's alpha has fallen to 0, the edge of its range."""
    main = getattr(result.model, "model_main", result.model)
    has_alpha = class_names(main)[0].startswith("NegativeBinomial") and main.k_extra
    return bool(has_alpha and 0 <= result.params[-1] * max(result.model.endog.max(), 1) < _NO_DISPERSION)


def _is_at_maximum(result: Any) -> bool:
    """At alpha = 0 the score in alpha need not be 0, but no larger alpha may have a higher likelihood."""
    if not _is_at_edge(result):
        return is_at_maximum(result)
    loglike, params = result.model.loglike, result.params
    inside = max(loglike(np.append(params[:-1], alpha)) for alpha in _INNER_ALPHAS)
    return is_at_maximum(result, slice(-1)) and not inside > loglike(params) + LOOSE_GAIN


def _truncated_separation(result: Any) -> separation.Separation:
    """The least count that can be seen becomes certain as the mean before truncation falls to 0."""
    model = result.model
    exog = design(model)
    mean = np.exp(exog @ result.params[: exog.shape[1]] + total_offset(model))
    least = model.truncation + 1
    rising = (model.endog == least) & (mean / (least + 1) < separation.NEAR_LIMIT)
    return separation.separate(-exog, rising)


def _zero_inflated_separations(result: Any, exog_infl: Floats, exog: Floats) -> list[separation.Separation]:
    """A row's share of excess zeros may go to 0 or 1, and at a zero its mean may go to 0.

    The likelihood is not monotone in these, so a direction counts only if the likelihood holds far along it.
    """
    model, params = result.model, result.params
    start = exog_infl.shape[1]
    excess = np.asarray(model.model_infl.predict(params[:start]))
    mean = np.exp(exog @ params[start : start + exog.shape[1]] + total_offset(model))
    zero = model.endog == 0
    for near in _NEARNESS:
        certain, vanishing = zero & (excess > 1 - near), zero & (mean < near)
        rising = np.concatenate([certain | (excess < near), vanishing])
        if not rising.any():
            break
        # A zero that one part makes certain says nothing about the other part.
        signed = np.where(certain, 1.0, -1.0)[:, None] * exog_infl
        contrasts = linalg.block_diag(signed * ~vanishing[:, None], -exog * ~certain[:, None])
        divergence, cone, _ = separation.separate(contrasts, rising)
        if cone is None:
            break
        if (direction := cone.to_params @ cone.direction).any():
            step = np.pad(direction, (0, len(params) - len(direction)))
            step *= _TO_LIMIT / np.abs(contrasts @ direction).max()
            if not model.loglike(params + step) >= model.loglike(params) - STRICT_GAIN:
                continue
        if divergence[:start].any() and divergence[start:].any():
            # Either part could account for the same zeros, so neither has a sign.
            return [separation.Separation(np.where(divergence != 0, np.nan, 0.0))]
        return [separation.Separation(divergence, cone)]
    return []
