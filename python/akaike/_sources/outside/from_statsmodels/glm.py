"""Linear models and GLMs, and Logit, Probit and Poisson, which are GLMs under other names."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...._checks import Bools, Floats
from ...._errors import AkaikeError
from ...._models.overdispersion import is_clear_excess
from .. import separation
from ..columns import Predictor
from ..metadata import LOOSE_GAIN, Measure, Pearson, unordered_hash
from ..rank import count_aliased, independent
from . import families
from .convergence import STRICT_GAIN, reports_success
from .families import FittedMeans
from .reading import (
    Reading,
    class_names,
    constraints,
    covariance,
    design,
    is_robust,
    link_name,
    optimised,
    refuse_ignored_offset,
    response,
    total_offset,
    updated,
)

_WITH_DISPERSION = ("Gaussian", "Gamma", "InverseGaussian")
#: How far past the edge of its range an optimiser may leave a mean whose maximum is on that edge.
_EDGE = 1e-6
#: A proportion times its trials is a whole number if it is this near one, relatively.
_WHOLE = 1e-12
_EPSILON = np.finfo(np.float64).eps


def read_linear(result: Any) -> Reading:
    """OLS and WLS."""
    model = result.model
    refuse_ignored_offset(model)
    y = response(model)
    weights = model.weights * np.ones(len(y))
    if "OLS" in class_names(model) and np.any(weights != 1):
        raise AkaikeError("OLS takes weights, but its fit ignores them: use WLS")
    ones = np.ones(len(y))
    rows = FittedMeans(y, design(model) @ result.params, ones, weights, ones)
    return updated(_read(result, "Gaussian", None, rows, True), uses_t=bool(result.use_t))


def read_gls(result: Any) -> Reading:
    """The errors' covariance is taken to be known, up to a factor."""
    model = result.model
    refuse_ignored_offset(model)
    y, exog = response(model), design(model)
    aliased, residuals = count_aliased(exog), np.asarray(result.wresid)
    df_resid = len(y) - exog.shape[1] + aliased
    variance = residuals @ residuals / df_resid if df_resid > 0 else math.nan
    if df_resid > 0:
        families.refuse_perfect_fit("Gaussian", y, exog @ result.params)
    sigma = np.ones(len(y)) if model.sigma is None else model.sigma
    return Reading(
        family="Gaussian",
        link="identity",
        y=y,
        measure="density",
        loglik=result.llf,
        converged=_explained(model.wexog[:, independent(exog)], residuals) / (2 * variance) < LOOSE_GAIN,
        params=result.params,
        cov=_covariance(result, variance),
        predictors=[Predictor(model.exog_names, exog)],
        aliased=aliased,
        extra_k=1,
        variant=unordered_hash(y, sigma) if sigma.ndim == 1 else unordered_hash(sigma.ravel()),
        uses_t=bool(result.use_t),
    )


def read_glm(result: Any) -> Reading:
    model = result.model
    known = set(class_names(model.family)) & families.CORE_NAMES.keys()
    if not known:
        raise AkaikeError(
            f"statsmodels has no exact likelihood for the {type(model.family).__name__} family: "
            "compute one, and pass akaike.Fit(loglik, k, nobs)"
        )
    y = response(model)
    ones = np.ones(len(y))
    if np.any(model.freq_weights % 1):
        raise AkaikeError("its freq_weights are not whole numbers, so they count no rows: use var_weights")
    weights = (model.n_trials * ones, model.var_weights * ones, model.freq_weights * ones)
    rows = FittedMeans(y, np.asarray(model.predict(result.params), np.float64), *weights)
    return _read(result, known.pop(), model.family.link, rows, reports_success(result))


def read_discrete(result: Any) -> Reading:
    """Logit, Probit and Poisson."""
    model = result.model
    y = response(model)
    rows = FittedMeans(y, np.asarray(model.predict(result.params), np.float64), *np.ones((3, len(y))))
    if "Poisson" in class_names(model):
        return _read(result, "Poisson", model.family.link, rows, reports_success(result))
    reading = _read(result, "Binomial", model.link, rows, reports_success(result))
    # `loglike` is the more accurate far in the tails, but it is no likelihood of fractions.
    return updated(reading, loglik=model.loglike(result.params)) if reading.measure == "category" else reading


def _read(result: Any, family: str, link: Any, rows: FittedMeans, reported: bool) -> Reading:
    """`rows` are as the model holds them. `link` is None for a linear model.

    `reported` is whether the optimiser claims to have converged.
    """
    model = result.model
    used = rows.var_weights * rows.freq_weights * rows.trials > 0
    rows = FittedMeans._make(column[used] for column in rows)
    taken = slice(None) if used.all() else used
    exog, nobs = design(model)[taken], int(rows.freq_weights.sum())
    frequencies, has_dispersion = rows.freq_weights, family in _WITH_DISPERSION
    if family == "Binomial":
        rows = _binomial_rows(rows)
    elif not has_dispersion:
        rows = rows._replace(
            var_weights=np.ones(len(exog)), freq_weights=rows.freq_weights * rows.var_weights
        )

    # Under constraints these are the columns that were left free.
    free = design(optimised(result).model)[taken]
    basis = free if (kept := independent(free)).all() else free[:, kept]
    df_resid = nobs - basis.shape[1]
    alpha = float(model.family.alpha) if family == "NegativeBinomial" else None
    residuals, weights = _pearson_residuals(family, link, rows, alpha or 0.0)
    pearson = float(residuals @ residuals)
    dispersion = 1.0 if not has_dispersion else pearson / df_resid if df_resid > 0 else math.nan
    loglik = families.loglik(family, rows, alpha or 0.0) if math.isfinite(dispersion) else math.nan
    # What one more step of Fisher scoring would add to the log-likelihood.
    gain = _explained(basis * weights[:, None], residuals) / (2 * dispersion)
    converged = _is_in_range(family, rows.mean) and gain < (LOOSE_GAIN if reported else STRICT_GAIN)

    can_separate, takes_c_hat = converged and not has_dispersion, family in ("Binomial", "Poisson")
    name, measure = "identity" if link is None else link_name(link), _measure(family, rows)
    separations = _separations(family, name, rows, exog, constraints(result)) if can_separate else []
    return Reading(
        family=family,
        link=name,
        y=rows.y,
        measure=measure,
        loglik=loglik,
        converged=bool(converged),
        params=result.params,
        cov=_covariance(result, dispersion),
        predictors=[Predictor(model.exog_names, exog)],
        aliased=free.shape[1] - basis.shape[1],
        extra_k=has_dispersion + free.shape[1] - exog.shape[1],
        separations=separations,
        limit_cov=limit_covariance(result, separations, exog, weights),
        variant=alpha or unordered_hash(rows.y, rows.var_weights * rows.trials),
        offset=(total_offset(model) + np.zeros(len(used)))[used],
        used=used,
        freq_weights=rows.freq_weights,
        trials=rows.trials if family == "Binomial" else None,
        nobs=nobs,
        uses_t=has_dispersion,
        pearson=_pearson(family, rows, frequencies, pearson, df_resid) if takes_c_hat else None,
        ml_alpha=alpha if alpha and families.is_ml_alpha(rows, alpha) else None,
        given_alpha=alpha,
        outcome=_success(model, measure) if family == "Binomial" else None,
        means=rows,
        squares=pearson,
    )


def read_submodel(result: Any, large: Reading) -> Reading:
    """Of a result with the family and rows of `large`, some of its columns, and a model-based covariance."""
    model, params, family, kinds = result.model, result.params, large.family, class_names(result.model)
    assert large.means is not None and large.nobs is not None
    exog, df_resid, alpha = design(model), large.nobs - len(params), large.given_alpha
    rows, predictors = large.means, [Predictor(model.exog_names or (), exog)]
    if "RegressionModel" in kinds:
        residuals = model.wendog - model.wexog @ params
        squares = residuals @ residuals
        loglik = large.loglik - large.nobs / 2 * np.log(squares / large.squares)
        cov = result.normalized_cov_params * (squares / df_resid)
        return updated(
            large, loglik=loglik, params=params, cov=cov, predictors=predictors, uses_t=result.use_t
        )

    link = model.link if "BinaryModel" in kinds else model.family.link
    rows = rows._replace(mean=np.asarray(model.predict(params), np.float64))
    residuals, weights = _pearson_residuals(family, link, rows, alpha or 0.0)
    statistic = float(residuals @ residuals)
    dispersion = statistic / df_resid if family in _WITH_DISPERSION else 1.0
    cov, score = _covariance(result, dispersion), (weights * residuals) @ exog / dispersion
    gain = math.inf if cov is None else score @ cov @ score / 2
    is_binary = "BinaryModel" in kinds and large.measure == "category"
    frequencies = model.freq_weights * np.ones(len(exog)) if "GLM" in kinds else rows.freq_weights
    return updated(
        large,
        loglik=model.loglike(params) if is_binary else families.loglik(family, rows, alpha or 0.0),
        converged=bool(0 <= gain < STRICT_GAIN and _is_in_range(family, rows.mean)),
        params=params,
        cov=cov,
        predictors=predictors,
        separations=(),
        pearson=large.pearson and _pearson(family, rows, frequencies, statistic, df_resid),
        ml_alpha=alpha if alpha and families.is_ml_alpha(rows, alpha) else None,
    )


def _is_in_range(family: str, mean: Floats) -> bool:
    highest = 1 + _EDGE if family == "Binomial" else math.inf
    return family in _WITH_DISPERSION or bool(mean.min() >= -_EDGE and mean.max() <= highest)


def _binomial_rows(rows: FittedMeans) -> FittedMeans:
    """Successes out of trials. As in R, the variance weights of proportions are their trials."""
    trials, weights = rows.trials, rows.var_weights
    if np.all(trials == 1) and np.any(rows.y % 1):
        trials, weights = weights, trials
    successes = rows.y * trials
    successes = np.where(np.isclose(successes, successes.round(), rtol=_WHOLE), successes.round(), successes)
    return FittedMeans(successes, rows.mean, trials, np.ones(len(trials)), rows.freq_weights * weights)


def _measure(family: str, rows: FittedMeans) -> Measure:
    if family in _WITH_DISPERSION:
        return "density"
    if family == "Binomial" and np.all(rows.trials == 1):
        return "fraction" if np.any(rows.y % 1) else "category"
    return "count"


def _success(model: Any, measure: Measure) -> str | None:
    """Which outcome is modelled. statsmodels takes the first of two columns, or of a formula's two labels."""
    names = model.endog_names
    if isinstance(names, list):
        label = re.fullmatch(r".*?\[([^\[]*)\]", str(names[0]))
        return f"success: {label[1] if label and measure == 'category' else names[0]}"
    return f"success: {True if model.endog.dtype == bool else 1}" if measure == "category" else None


def _pearson_residuals(family: str, link: Any, rows: FittedMeans, alpha: float) -> tuple[Floats, Floats]:
    """Pearson residuals, and the square roots of the weights of Fisher scoring."""
    mean = rows.mean
    if family not in _WITH_DISPERSION:
        mean = mean.clip(_EPSILON, 1 - _EPSILON if family == "Binomial" else None)
    root = np.sqrt(
        rows.freq_weights * rows.var_weights * rows.trials / families.variance(family, mean, alpha)
    )
    return root * (rows.y / rows.trials - mean), root if link is None else root / link.deriv(mean)


def _pearson(family: str, rows: FittedMeans, frequencies: Floats, statistic: float, df_resid: int) -> Pearson:
    if df_resid <= 0:
        return Pearson(math.nan, False)
    # A row of variance weight w is the mean of w counts.
    weights, dispersion = rows.freq_weights / frequencies, statistic / df_resid
    residuals = weights * (rows.y - rows.trials * rows.mean)
    variances = weights * rows.trials * families.variance(family, rows.mean, 0.0)
    share = df_resid / frequencies.sum()
    return Pearson(dispersion, is_clear_excess(dispersion, residuals, variances, frequencies, share))


def _explained(columns: Floats, residuals: Floats) -> float:
    """The sum of squares that regressing the residuals on the columns would remove.

    statsmodels' pseudo-inverse leaves some, without a warning, if the columns' scales differ enough.
    """
    triangle = lapack.dgeqrf(np.vstack([columns.T, residuals]).T, overwrite_a=True)[0]
    return float(np.sum(triangle[: columns.shape[1], -1] ** 2))


def _covariance(result: Any, dispersion: float) -> Floats | None:
    """A robust covariance is kept as it is. The model's own gets `dispersion`, whatever `scale` it had."""
    cov = covariance(result)
    if cov is None or is_robust(result):
        return cov
    if hasattr(result, "cov_params_default"):
        return cov * dispersion / optimised(result).scale
    return result.normalized_cov_params * dispersion


def _separations(
    family: str, link: str, rows: FittedMeans, exog: Floats, fixed: Floats
) -> list[separation.Separation]:
    """A row can be separated if its response is a mean that the link reaches only at infinity.

    `fixed` has the fit's linear constraints, which no separating direction may break.
    """
    if link in ("identity", "sqrt") or (link.startswith("power") and "-" not in link):
        return []
    share = rows.y / rows.trials
    low: Bools = (share == 0) & (link != "logc")
    # Whether the mean falls as the linear predictor rises.
    falling = link.startswith(("inverse", "power", "logc"))
    high = (share == 1) & (family == "Binomial" and (link == "logc" or (link != "log" and not falling)))
    rising = (low | high) & (rows.freq_weights * np.abs(share - rows.mean) < separation.NEAR_LIMIT)
    signs = np.where(high == falling, -1.0, 1.0)
    return [separation.separate(np.vstack([signs[:, None] * exog, fixed]), np.pad(rising, (0, len(fixed))))]


def limit_covariance(
    result: Any, separations: Sequence[separation.Separation], exog: Floats, weights: Floats
) -> Floats | None:
    """The covariance of a fit to only the rows that are not separated.

    It gives the variance of a finite combination of infinite estimates. From the result's own covariance,
    that variance is a small difference of huge numbers. `weights` are the roots of those of Fisher scoring.
    """
    cone = separations[0].cone if separations else None
    if cone is None or is_robust(result) or len(constraints(result)):
        return None
    is_finite, cov = cone.limits(exog) == 0, np.zeros((exog.shape[1],) * 2)
    if is_finite.any():
        basis = independent(exog[is_finite])
        triangle = np.linalg.qr((exog * weights[:, None])[np.ix_(is_finite, basis)], mode="r")
        root = np.linalg.inv(triangle)
        cov[np.ix_(basis, basis)] = root @ root.T
    return cov
