"""Turns a statsmodels result into a `Fit` and its `Metadata`, or refuses it."""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from ...._errors import AkaikeError
from .. import columns, metadata
from ..fit import Fit
from ..metadata import DataHashes, DesignColumn, Metadata, hash_response, unordered_hash
from . import categories, counts, cox, generic, glm, mixed
from .predicting import predict_function
from .reading import Reading, class_names, is_robust, optimised, valid_covariance

#: By a model's nearest statsmodels class. Other subclasses of these maximise something else: GEE, GLSAR,
#: GLSHet, TheilGLS and the additive models.
_READERS: dict[str, Callable[[Any], Reading]] = {
    **dict.fromkeys(("OLS", "WLS"), glm.read_linear),
    "GLS": glm.read_gls,
    "GLM": glm.read_glm,
    **dict.fromkeys(("Logit", "Probit", "Poisson"), glm.read_discrete),
    **dict.fromkeys(("NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson"), counts.read_count),
    **dict.fromkeys(
        ("TruncatedLFPoisson", "TruncatedLFNegativeBinomialP", "TruncatedLFGeneralizedPoisson"),
        counts.read_truncated,
    ),
    **dict.fromkeys(
        ("ZeroInflatedPoisson", "ZeroInflatedNegativeBinomialP", "ZeroInflatedGeneralizedPoisson"),
        counts.read_zero_inflated,
    ),
    "HurdleCountModel": counts.read_hurdle,
    "MNLogit": categories.read_multinomial,
    "OrderedModel": categories.read_ordinal,
    "PHReg": cox.read_cox,
    "MixedLM": mixed.read_mixed,
    "BetaModel": generic.read_beta,
    "TLinearModel": generic.read_student,
    **dict.fromkeys(("PoissonGMLE", "PoissonOffsetGMLE", "PoissonZiGMLE"), generic.read_poisson),
    "DiscretizedModel": generic.read_discretized,
    "GenericLikelihoodModel": generic.read_generic,
}


def read_result(result: Any) -> tuple[Fit, Metadata]:
    result = getattr(result, "_results", result)
    reader = reader_of(result)
    # Failed and separated fits overflow, and the readers test what comes of that.
    with np.errstate(all="ignore"):
        reading = reader(result)
    model, params = result.model, np.asarray(reading.params, np.float64)
    data_hashes, keys = _hash_data(model, reading)

    described: list[DesignColumn] = []
    named: list[tuple[str, int]] = []
    for predictor in reading.predictors:
        for position, column in columns.describe(predictor, keys, hasattr(model, "formula")):
            described.append(column)
            if predictor.averaged:
                named.append((column.name, predictor.start + position))
    named = sorted([*named, *reading.others.items()], key=lambda pair: pair[1])
    names, positions = [name for name, _ in named], np.array([position for _, position in named], np.intp)
    n_zero_columns = sum(predictor.exog.shape[1] for predictor in reading.predictors) - len(described)
    identified = reading.aliased <= n_zero_columns and len(set(names)) == len(names)

    k = len(params) - reading.aliased + reading.extra_k
    nobs = len(reading.y) if reading.nobs is None else reading.nobs
    estimates_dispersion = reading.measure == "density"
    df_resid = nobs - k + estimates_dispersion
    failure = None
    if estimates_dispersion and df_resid <= 0:
        failure = metadata.NO_RESIDUALS
    elif not (reading.converged and math.isfinite(reading.loglik) and np.isfinite(params).all()):
        failure = metadata.UNCONVERGED

    divergence = np.zeros(len(names)) if failure else reading.divergence[positions]
    meta = Metadata(
        **{field.name: getattr(reading, field.name) for field in fields(metadata.Description)},
        data_hashes=data_hashes,
        offset=columns.offset_hashes(reading.offset, keys),
        constrained=optimised(result) is not result,
        columns=tuple(described),
        failure=failure,
        last_loglik=float(reading.loglik),
        identified=identified,
        divergence={name: float(limit) for name, limit in zip(names, divergence, strict=True) if limit},
        robust=is_robust(result),
        estimates_dispersion=estimates_dispersion,
    )
    if failure:
        return Fit(-math.inf, k, nobs, dict.fromkeys(names, 0.0)), meta
    estimates = dict(zip(names, params[positions], strict=True))
    cov = valid_covariance(reading.cov, positions, divergence) if identified else None
    predict = predict_function(result, reading, meta, dict(named))
    return Fit(reading.loglik, k, nobs, estimates, cov, student_df(result, reading, df_resid), predict), meta


def reader_of(result: Any) -> Callable[[Any], Reading]:
    model = result.model
    kinds = class_names(model)
    if not kinds or kinds[0] not in _READERS or _is_penalised(result):
        raise AkaikeError(
            f"this {type(model).__name__} result is not a plain maximum-likelihood fit of a known kind: "
            "refit it without any penalty, or if it has a likelihood, pass akaike.Fit(loglik, k, nobs)"
        )
    if model.endog is None:
        raise AkaikeError("its data was removed: refit it, or pass akaike.Fit(loglik, k, nobs)")
    _refuse_ignored_arguments(model)
    return _READERS[kinds[0]]


def _refuse_ignored_arguments(model: Any) -> None:
    """statsmodels keeps any keyword that a model does not take, and lists it in `_init_keys`."""
    if not type(model).__module__.startswith("statsmodels."):
        return  # A user's own likelihood may read it.
    for key in getattr(model, "_init_keys", ()):
        if (
            ("weight" in key or key == "exposure")
            and getattr(model, key, None) is not None
            and key not in inspect.signature(type(model)).parameters
        ):
            way_out = (
                "pass its log as an offset"
                if key == "exposure"
                else "use WLS, or a GLM's freq_weights or var_weights"
            )
            raise AkaikeError(
                f"{type(model).__name__} was given {key}=, but its fit ignores it: leave it out, or {way_out}"
            )


def _is_penalised(result: Any) -> bool:
    kinds = class_names(result.model)
    return (
        "PenalizedMixin" in kinds
        or any(kind.startswith(("L1", "Regularized")) for kind in class_names(result))
        or getattr(result, "regularized", False)
        or getattr(result, "cov_pen", None) is not None
        or getattr(result.model, "fe_pen", None) is not None
        # MixedLM.fit_regularized leaves no other mark than that it does not set `reml`.
        or ("MixedLM" in kinds and not hasattr(result, "reml"))
    )


def student_df(result: Any, reading: Reading, df_resid: float) -> float | None:
    """The degrees of freedom of intervals, or None for the normal law. Clusters set `df_resid_inference`."""
    fit = optimised(result)
    student = fit.use_t or (reading.uses_t and not is_robust(result))
    df = getattr(fit, "df_resid_inference", df_resid)
    return df if student and df > 0 else None


def _hash_data(model: Any, reading: Reading) -> tuple[DataHashes, np.ndarray]:
    """The hashes of the response, and the rows' keys."""
    y, labels = reading.y, model.data.row_labels
    used = np.ones(len(y), bool) if reading.used is None else reading.used
    dropped = getattr(model.data, "missing_row_idx", ())
    if labels is None and (len(dropped) or not used.all()):
        labels = np.delete(np.arange(len(used) + len(dropped)), dropped)
    # Truncated count models drop rows but keep their labels.
    labels = np.asarray(labels)[used] if labels is not None and len(labels) == len(used) else None
    hashes = hash_response(
        _response_name(model.endog_names), y, labels, reading.freq_weights, reading.measure
    )._replace(
        opposite=None if reading.trials is None else unordered_hash(reading.trials - y, np.arange(len(y))),
        likelihood=reading.likelihood,
        conditions=reading.conditions,
    )
    return hashes, columns.row_keys(y, labels)


def _response_name(names: Any) -> str:
    """A binomial response may have two columns: successes and failures, or one for each label."""
    if not isinstance(names, list):
        return str(names)
    return " + ".join(dict.fromkeys(columns.without_levels(str(name)) for name in names))
