"""Count models beyond the Poisson: with a dispersion, truncated, zero-inflated, or with a hurdle."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import linalg

from ...._checks import Floats
from ...._errors import AkaikeError
from ..origin import LOOSE_GAIN
from . import families, separation
from .convergence import STRICT_GAIN, is_at_maximum
from .reading import (
    Predictor,
    Reading,
    count_aliased,
    covariance,
    design,
    is_robust,
    lineage,
    response,
    total_offset,
)

#: A negative binomial whose alpha adds less than this to any row's variance, relatively, is a Poisson.
_NO_DISPERSION = 1e-3
#: Where to look for a higher likelihood than at alpha = 0.
_INNER_ALPHAS = (1e-3, 1e-2, 1e-1)
#: How near a probability must be to 0 or 1 to count as at its limit. Each is tried in turn.
_NEARNESS = (separation.NEAR_LIMIT, 1e-2, 1e-3, 1e-4, 1e-6)
#: A change of a linear predictor that takes a probability to its limit, and does not overflow.
_FAR = 30.0


def read_count(result: Any) -> Reading:
    """The negative binomials and the generalised Poisson."""
    model = result.model
    y, exog = response(model), design(model)
    width = exog.shape[1]
    reading = _reading(result, "log", [Predictor(model.exog_names[:width], exog)], _is_at_maximum(result))
    mean = np.asarray(model.predict(result.params))
    if reading.converged and _is_at_edge(result):
        # This is a Poisson fit, whose likelihood and information statsmodels loses to rounding here.
        loglik = families.loglik("Poisson", families.FittedMeans(y, mean, *np.ones((3, len(y)))), 0.0)
        weighted = exog * np.sqrt(mean)[:, None]
        unit = np.linalg.norm(weighted, axis=0).clip(np.finfo(float).tiny)
        root = np.linalg.pinv(weighted / unit) / unit[:, None]
        reading = reading._replace(loglik=loglik, cov=reading.cov if is_robust(result) else root @ root.T)
    rising = (y == 0) & (mean < separation.NEAR_LIMIT)
    return reading._replace(
        limits=_padded(separation.divergence(-exog, rising), result),
        best_alpha=float(result.params[-1]) if len(result.params) > width else None,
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
    return reading._replace(limits=_truncated_limits(result))


def read_hurdle(result: Any) -> Reading:
    """Its two parts are fitted apart, from plain arrays, which renames the columns x1, x2 and so on."""
    model, zero, count = result.model, result.results_zero, result.results_count
    y, exog = response(model), design(model)
    width = exog.shape[1]
    given = model.data.orig_exog
    names = [str(name) for name in getattr(given, "columns", count.model.exog_names[:width])]
    predictors = [Predictor(names, exog, 0, "hurdle", "zm_{}"), Predictor(names, exog, len(zero.params))]
    link = f"log with a {type(zero.model.model_main).__name__} hurdle"
    reading = _reading(result, link, predictors, _is_at_maximum(zero) and _is_at_maximum(count))

    # The zero part gives the probability of 0 under a count law, which falls as its predictor rises.
    zero_share = np.exp(zero.model.model_main.loglikeobs(np.asarray(zero.params)))
    rising = np.abs((y == 0) - zero_share) < separation.NEAR_LIMIT
    crossing = separation.divergence(np.where(y == 0, -1.0, 1.0)[:, None] * exog, rising)
    return reading._replace(
        aliased=count_aliased(exog) + count_aliased(exog[y > 0]),
        limits=np.concatenate([_padded(crossing, zero), _truncated_limits(count)]),
        variant=_variant(count.model),
    )


def read_zero_inflated(result: Any) -> Reading:
    model = result.model
    exog, inflation = design(model), np.asarray(model.exog_infl, np.float64)
    start = inflation.shape[1]
    names = [name.removeprefix("inflate_") for name in model.exog_names[:start]]
    predictors = [
        Predictor(names, inflation, 0, "inflation", "inflate_{}"),
        Predictor(model.exog_names[start : start + exog.shape[1]], exog, start),
    ]
    reading = _reading(
        result, f"log with {model.inflation} zero inflation", predictors, _is_at_maximum(result)
    )
    return reading._replace(limits=_inflated_limits(result, inflation, exog) if reading.converged else None)


def _reading(result: Any, link: str, predictors: list[Predictor], converged: bool) -> Reading:
    model = result.model
    return Reading(
        family=type(model).__name__,
        link=link,
        y=response(model),
        measure="count",
        loglik=model.loglike(result.params),
        converged=converged,
        params=result.params,
        cov=covariance(result),
        predictors=predictors,
        aliased=sum(count_aliased(predictor.exog) for predictor in predictors),
        variant=_variant(model),
        offset=total_offset(model),
    )


def _variant(model: Any) -> Hashable:
    """The law of the counts: its kind, how its variance grows, and where it is truncated."""
    main = getattr(model, "model_main", model)
    form = getattr(main, "loglike_method", None), getattr(main, "parameterization", None)
    return type(main).__name__, form, getattr(model, "truncation", None)


def _is_at_edge(result: Any) -> bool:
    """Whether a negative binomial's alpha has fallen to 0, the edge of its range."""
    main = getattr(result.model, "model_main", result.model)
    has_alpha = lineage(main)[0].startswith("NegativeBinomial") and main.k_extra
    return bool(has_alpha and 0 <= result.params[-1] * max(result.model.endog.max(), 1) < _NO_DISPERSION)


def _is_at_maximum(result: Any) -> bool:
    """At the edge the slope in alpha need not be 0, but the likelihood must be no higher further in."""
    if not _is_at_edge(result):
        return is_at_maximum(result)
    loglike, params = result.model.loglike, result.params
    inside = max(loglike(np.append(params[:-1], alpha)) for alpha in _INNER_ALPHAS)
    return is_at_maximum(result, slice(-1)) and not inside > loglike(params) + LOOSE_GAIN


def _padded(limits: Floats, result: Any) -> Floats:
    """With a finite dispersion last, if the result has one."""
    return np.pad(limits, (0, len(result.params) - len(limits)))


def _truncated_limits(result: Any) -> Floats:
    """The least count that can be seen becomes certain as the mean before truncation falls to 0."""
    model = result.model
    exog = design(model)
    mean = np.exp(exog @ result.params[: exog.shape[1]] + total_offset(model))
    least = model.truncation + 1
    rising = (model.endog == least) & (mean / (least + 1) < separation.NEAR_LIMIT)
    return _padded(separation.divergence(-exog, rising), result)


def _inflated_limits(result: Any, inflation: Floats, exog: Floats) -> Floats | None:
    """A row's share of excess zeros may go to 0 or 1, and at a zero its mean may go to 0.

    The likelihood is not monotone in these, so a direction counts only if the likelihood holds far along it.
    """
    model, params = result.model, result.params
    start = inflation.shape[1]
    excess = np.asarray(model.model_infl.predict(params[:start]))
    mean = np.exp(exog @ params[start : start + exog.shape[1]] + total_offset(model))
    zero, needed = model.endog == 0, model.loglike(params) - STRICT_GAIN
    for near in _NEARNESS:
        certain, empty = zero & (excess > 1 - near), zero & (mean < near)
        # A zero that one part makes certain says nothing about the other part.
        signed = np.where(certain, 1.0, -1.0)[:, None] * inflation
        contrasts = linalg.block_diag(signed * ~empty[:, None], -exog * ~certain[:, None])
        rising = np.concatenate([certain | (excess < near), empty])
        limits, direction = separation.separate(contrasts, rising)
        if not limits.any():
            break
        if direction.any():
            step = _padded(direction, result) * _FAR / np.abs(contrasts @ direction).max()
            if not model.loglike(params + step) >= needed:
                continue
        if limits[:start].any() and limits[start:].any():
            # Either part could account for the same zeros, so neither has a sign.
            limits[limits != 0] = np.nan
        return _padded(limits, result)
    return None
