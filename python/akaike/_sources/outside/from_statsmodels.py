"""Reads statsmodels results by their attributes, so that statsmodels is never imported.

Their own `aic`, `df_model` and a GLM's `llf` follow several conventions, so `k` and the log-likelihood are
worked out afresh.
"""

import copy
import math
import re
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ..._checks import Bools, Floats
from ..._errors import AkaikeError
from . import families
from .fit import Fit
from .origin import FULL_LIKELIHOOD, REML, Fingerprints, Origin, fingerprint

_SUPPORTED = {"WLS", "GLS", "GLM", "DiscreteModel", "GenericLikelihoodModel", "MixedLM", "PHReg"}
_NOT_ML = {"GEE", "GLSAR", "PenalizedMixin"}
_WITH_DISPERSION = ("Gaussian", "Gamma", "InverseGaussian")
_WITHOUT_DISPERSION = ("Binomial", "Poisson", "NegativeBinomial")
_POWER_LINKS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "inverse squared"}


class _Reading(NamedTuple):
    """What differs between kinds of model."""

    family: str
    link: str
    loglik: float
    #: Of the first parameters, which are the ones to average. Dispersions are not among them.
    names: list[str]
    #: Estimated parameters that are not in `params`, less those in it that were fixed.
    extra_k: int
    y: Floats
    measure: str
    repeats: Floats | None = None
    nobs: int | None = None
    #: Replaces a model-based covariance's own dispersion.
    dispersion: float | None = None
    student: bool = False
    pearson: float | None = None
    likelihood: str = FULL_LIKELIHOOD
    conditions: int = 0
    best_alpha: float | None = None
    given_alpha: float | None = None
    #: The rows whose fitted mean has all but reached a response at the end of its range.
    at_limit: Bools | None = None


def _lineage(value: Any) -> set[str]:
    return {kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("statsmodels.")}


def read_result(result: Any) -> tuple[Fit, Origin]:
    result = getattr(result, "_results", result)
    model = _checked_model(result)
    kinds = _lineage(model)
    used = _used_rows(model, kinds)
    exog = np.empty((len(used), 0)) if model.exog is None else np.asarray(model.exog, np.float64)
    exog = exog[used]
    params = np.ravel(result.params, order="F")

    aliased = exog.shape[1] - int(np.linalg.matrix_rank(exog)) if exog.size else 0
    constraints = np.linalg.matrix_rank(result.constraints.coefs) if hasattr(result, "constraints") else 0
    equations = np.shape(result.params)[1] if "MNLogit" in kinds else 1 + ("HurdleCountModel" in kinds)
    n_free = len(params) - aliased * equations - int(constraints)

    if kinds & {"WLS", "GLM"}:
        reading = _read_glm(result, kinds, used, n_free)
    elif "MixedLM" in kinds:
        reading = _read_mixed(result, exog)
    elif "PHReg" in kinds:
        reading = _read_cox(result)
    else:
        reading = _read_other(result, kinds, n_free)

    nobs = len(exog) if reading.nobs is None else reading.nobs
    failure = _failure(result, reading, params, nobs - n_free)
    column_of = _named_columns(model, kinds, exog)
    # A category without rows leaves a column of zeros, which stands for no parameter.
    empty = {name for name, column in column_of.items() if not column.any()}
    positions = [position for position, name in enumerate(reading.names) if name not in empty]
    names = [reading.names[position] for position in positions]
    identified = aliased == len(empty) and len(set(names)) == len(names)

    k = n_free + reading.extra_k
    if failure:
        fit = Fit(-math.inf, k, nobs, dict.fromkeys(names, 0.0))
    else:
        estimates = dict(zip(names, params[positions], strict=True))
        cov = _covariance(result, reading, positions) if identified else None
        fit = Fit(reading.loglik, k, nobs, estimates, cov, nobs - n_free if reading.student else None)
    from_formula = hasattr(model, "formula")
    return fit, Origin(
        sample=_sample(model, reading, used),
        family=reading.family,
        link=reading.link,
        terms={name: re.sub(r"\[[^\[\]]*\](?=:|\[|$)", "", name) if from_formula else name for name in names},
        columns={name: _column_print(column_of[name], reading.y) for name in names if name in column_of},
        failure=failure,
        identified=identified,
        divergent=_divergent(reading, {name: column_of.get(name) for name in names}) if identified else (),
        pearson=reading.pearson,
        best_alpha=reading.best_alpha,
        given_alpha=reading.given_alpha,
    )


def _checked_model(result: Any) -> Any:
    if "Results" not in _lineage(result):
        hint = ": call its fit() first" if "Model" in _lineage(result) else ""
        raise AkaikeError(
            f"it must be a score, an akaike.Fit or a statsmodels result, not {type(result).__name__}{hint}"
        )
    model = result.model
    kinds = _lineage(model)
    penalised = (
        any(kind.startswith(("L1", "Regularized")) for kind in _lineage(result))
        or getattr(result, "regularized", False)
        or getattr(result, "cov_pen", None) is not None
        or getattr(model, "fe_pen", None) is not None
    )
    if penalised or kinds & _NOT_ML or not kinds & _SUPPORTED:
        raise AkaikeError(
            f"this {type(model).__name__} result is not a plain maximum-likelihood fit of a known kind: "
            "if it has a likelihood, pass akaike.Fit(loglik, k, nobs)"
        )
    if model.endog is None:
        raise AkaikeError("its data was removed: refit it, or pass akaike.Fit(loglik, k, nobs)")
    return model


def _named_columns(model: Any, kinds: set[str], exog: Floats) -> dict[str, Floats]:
    """`exog_names` may go on to name parameters that have no column."""
    names = list(model.exog_names or ())
    if "GenericZeroInflated" in kinds:
        exog = np.column_stack([model.exog_infl, exog])
    elif "HurdleCountModel" in kinds:
        names, exog = [name for name in names if name != "zm_alpha"], np.hstack([exog, exog])
    return dict(zip(names, exog.T, strict=False))


def _weights(model: Any, kinds: set[str]) -> tuple[Floats, Floats]:
    """Variance and frequency weights."""
    ones = np.ones(len(model.endog))
    if "GLM" in kinds:
        return model.var_weights * ones, model.freq_weights * ones
    return (model.weights * ones if "WLS" in kinds else ones), ones


def _used_rows(model: Any, kinds: set[str]) -> Bools:
    variance, frequency = _weights(model, kinds)
    return variance * frequency > 0


def _read_glm(result: Any, kinds: set[str], used: Bools, n_free: int) -> _Reading:
    model = result.model
    precision, frequency = (weights[used] for weights in _weights(model, kinds))
    if np.any(frequency % 1):
        raise AkaikeError("its freq_weights are not whole numbers, so they count no rows: use var_weights")
    if np.ndim(model.endog) > 1:
        raise AkaikeError("it has several responses: fit one at a time")
    y, ones = np.asarray(model.endog, np.float64)[used], np.ones(len(precision))
    if "GLM" in kinds:
        known = _lineage(model.family) & {*_WITH_DISPERSION, *_WITHOUT_DISPERSION}
        if not known:
            raise AkaikeError(
                f"statsmodels has no exact likelihood for the {type(model.family).__name__} family: "
                "compute one, and pass akaike.Fit(loglik, k, nobs)"
            )
        family, link, mean = known.pop(), _link_name(model.family.link), np.asarray(result.mu)[used]
    else:
        family, link = "Gaussian", "identity"
        mean = (model.exog @ result.params + getattr(model, "offset", 0.0))[used]

    dispersed = family in _WITH_DISPERSION
    rows = families.Rows(y, mean, ones, precision, frequency)
    if family == "Binomial":
        rows = _binomial_rows(rows, np.asarray(model.n_trials, np.float64)[used])
    elif not dispersed:
        rows = rows._replace(precision=ones, repeats=frequency * precision)
    df_resid = frequency.sum() - n_free
    alpha = float(model.family.alpha) if family == "NegativeBinomial" else None
    pearson = None
    if alpha is None:
        pearson = families.pearson_statistic(family, rows) / df_resid if df_resid > 0 else math.nan
    saturated = dispersed and df_resid <= 0
    return _Reading(
        family=family,
        link=link,
        loglik=math.nan if saturated else families.loglik(family, rows, alpha or 0.0),
        names=list(model.exog_names),
        extra_k=int(dispersed),
        y=rows.y,
        measure="density" if dispersed else "category" if _is_binary(family, rows) else "count",
        repeats=rows.repeats,
        nobs=int(frequency.sum()),
        dispersion=pearson if dispersed else 1.0,
        student=dispersed,
        pearson=None if dispersed else pearson,
        best_alpha=alpha if alpha and families.is_best_alpha(rows, alpha) else None,
        given_alpha=alpha,
        at_limit=None if dispersed else _at_limit(rows.y / rows.trials, mean, family),
    )


def _is_binary(family: str, rows: families.Rows) -> bool:
    return family == "Binomial" and bool(np.all(rows.trials == 1))


def _binomial_rows(rows: families.Rows, trials: Floats) -> families.Rows:
    """Successes out of trials. As in R, the variance weights of proportions are their trials."""
    weights = rows.precision
    if np.all(trials == 1) and np.any(rows.y % 1):
        trials, weights = weights, trials
    successes = rows.y * trials
    successes = np.where(np.isclose(successes, successes.round(), rtol=1e-12), successes.round(), successes)
    return families.Rows(successes, rows.mean, trials, np.ones(len(trials)), rows.repeats * weights)


def _link_name(link: Any) -> str:
    if "Power" in _lineage(link):
        return _POWER_LINKS.get(link.power, f"power {link.power:g}")
    name = type(link).__name__.lower()
    return link.dbn.name if name == "cdflink" else name


def _read_mixed(result: Any, exog: Floats) -> _Reading:
    # `llf` follows the model's latest fit, which may have been by the other method.
    model = copy.copy(result.model)
    model.reml = result.reml
    y = np.asarray(model.endog, np.float64)
    fixed = 0
    if result.freepat is not None:
        fixed = int(np.sum(result.freepat.get_packed(use_sqrt=False, has_fe=True) == 0))
    return _Reading(
        family="Linear mixed model",
        link="identity",
        loglik=model.loglike(result.params_object, profile_fe=False),
        names=list(model.exog_names[: model.k_fe]),
        extra_k=1 - fixed,
        y=y,
        measure="density",
        likelihood=REML if result.reml else FULL_LIKELIHOOD,
        conditions=sum(_column_print(column, y) for column in exog.T) if result.reml else 0,
    )


def _read_cox(result: Any) -> _Reading:
    model = result.model
    y = np.asarray(model.endog, np.float64)
    risk_sets = [column for column in (model.status, model.entry, model.strata) if column is not None]
    tied = len(np.unique(y[model.status == 1])) < np.count_nonzero(model.status == 1)
    return _Reading(
        family="Cox proportional hazards",
        link="log hazard",
        loglik=result.llf,
        names=list(model.exog_names),
        extra_k=0,
        y=y,
        measure="density",
        likelihood="a partial likelihood" + (f" with {model.ties.title()}'s rule for ties" if tied else ""),
        conditions=fingerprint(y, *risk_sets),
    )


def _read_other(result: Any, kinds: set[str], n_free: int) -> _Reading:
    """The discrete models, GLS and subclasses of GenericLikelihoodModel, whose `llf` is complete."""
    model = result.model
    kind = type(model).__name__
    y, names = np.asarray(model.endog, np.float64), list(model.exog_names or ())
    if y.ndim > 1:
        raise AkaikeError("it has several responses: pass akaike.Fit(loglik, k, nobs)")
    link = f"{kind} {_link_name(model.link)}" if hasattr(model, "link") else kind
    reading = _Reading(kind, link, result.llf, names, 0, y, "unknown")
    if "GLS" in kinds:
        return reading._replace(
            family="Gaussian", link="identity", extra_k=1, measure="density", student=True
        )
    if "MNLogit" in kinds:
        names = [f"{name}[{level}]" for level in range(1, model.J) for name in names]
        return reading._replace(link="multinomial logit", names=names, measure="category")
    if "OrderedModel" in kinds:
        return reading._replace(link=f"ordered {model.distr.name}", measure="category")
    if "BinaryModel" in kinds:
        reading = reading._replace(family="Binomial", link=_link_name(model.link), measure="category")
    elif "CountModel" in kinds:
        link = "log"
        if "GenericZeroInflated" in kinds:
            link = f"log with {model.inflation} zero inflation"
        elif kinds & {"HurdleCountModel", "TruncatedLFGeneric"}:
            link = f"log ({kind})"
        has_alpha = names[-1:] == ["alpha"] and bool(getattr(model, "k_extra", 0))
        alpha = float(result.params[-1]) if has_alpha else None
        names = names[: len(names) - has_alpha]
        reading = reading._replace(link=link, names=names, measure="count", best_alpha=alpha)
    if reading.link in ("log", "logit", "probit"):
        reading = reading._replace(at_limit=_at_limit(y, result.predict(), reading.family))
    if reading.family in ("Binomial", "Poisson"):
        ones = np.ones(len(y))
        statistic = families.pearson_statistic(
            reading.family, families.Rows(y, result.predict(), *[ones] * 3)
        )
        return reading._replace(pearson=statistic / (len(y) - n_free) if len(y) > n_free else math.nan)
    return reading


def _failure(result: Any, reading: _Reading, params: Floats, df_resid: float) -> str | None:
    if reading.student and df_resid <= 0:
        return "has no residual degrees of freedom"
    optimised = getattr(result, "results_constrained", result)
    report = getattr(optimised, "mle_retvals", None)
    converged = report["converged"] if isinstance(report, dict) else getattr(optimised, "converged", True)
    finite = math.isfinite(reading.loglik) and np.isfinite(params).all()
    return None if finite and (np.all(converged) or _is_at_supremum(result)) else "did not converge"


def _at_limit(y: Floats, mean: Floats, family: str) -> Bools:
    return ((y == 0) | ((y == 1) & (family == "Binomial"))) & (np.abs(y - mean) < 1e-4)


def _divergent(reading: _Reading, columns: dict[str, Any]) -> tuple[str, ...]:
    """The parameters that only rows at their limit say anything about."""
    if reading.at_limit is None or not reading.at_limit.any() or not columns:
        return ()
    exog = np.column_stack(list(columns.values()))
    exog = exog / np.linalg.norm(exog, axis=0) * ~reading.at_limit[:, None]
    flat = linalg.null_space(np.linalg.qr(exog, mode="r"), rcond=1e-12)
    return tuple(name for name, row in zip(columns, flat, strict=True) if np.linalg.norm(row) > 1e-7)


def _is_at_supremum(result: Any) -> bool:
    """Whether a Newton step would gain nothing, as when separation stopped a discrete model's optimiser."""
    if "DiscreteModel" not in _lineage(result.model) or result.normalized_cov_params is None:
        return False
    score = result.model.score(np.ravel(result.params, order="F"))
    return bool(0 <= score @ result.normalized_cov_params @ score < 1e-4)


def _covariance(result: Any, reading: _Reading, positions: list[int]) -> Floats | None:
    """A robust covariance is kept as it is. None where the fit has none that is valid."""
    if result.normalized_cov_params is None and not hasattr(result, "cov_params_default"):
        return None
    if reading.dispersion is not None and not hasattr(result, "cov_params_default"):
        cov = result.normalized_cov_params * reading.dispersion
    else:
        cov = result.cov_params()
    cov = np.asarray(cov, np.float64)[np.ix_(positions, positions)]
    variances = cov.diagonal()
    valid = (
        np.isfinite(cov).all()
        and (variances >= 0).all()
        and (cov**2 <= 1.001 * np.outer(variances, variances)).all()
    )
    return (cov + cov.T) / 2 if valid else None


def _column_print(column: Floats, y: Floats) -> int:
    # Rounded, because a centred column depends on the order of the rows in its last digits.
    mantissa, exponent = np.frexp(column)
    return fingerprint(np.ldexp(mantissa.astype(np.float32).astype(np.float64), exponent), y)


def _sample(model: Any, reading: _Reading, used: Bools) -> Fingerprints:
    y, labels = reading.y, model.data.row_labels
    dropped = getattr(model.data, "missing_row_idx", ())
    if labels is None and (len(dropped) or not used.all()):
        labels = np.delete(np.arange(len(used) + len(dropped)), dropped)
    # Truncated count models drop rows but keep their labels.
    labels = np.asarray(labels)[used] if labels is not None and len(labels) == len(used) else None
    return Fingerprints(
        response=str(model.endog_names),
        values=fingerprint(y),
        sequence=fingerprint(y, np.arange(len(y))),
        labels=None if labels is None else fingerprint(labels),
        labelled=None if labels is None else fingerprint(y, labels),
        distinct=len(np.unique(y)) == len(y),
        weights=fingerprint(y, np.ones(len(y)) if reading.repeats is None else reading.repeats),
        measure=reading.measure,
        likelihood=reading.likelihood,
        conditions=reading.conditions,
    )
