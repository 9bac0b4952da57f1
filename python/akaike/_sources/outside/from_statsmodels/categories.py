"""Multinomial and ordinal models."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._checks import Floats
from ...._errors import AkaikeError
from .. import separation
from ..columns import Predictor
from ..rank import count_aliased
from .convergence import is_at_maximum
from .reading import Reading, design, plain_reading, refuse_ignored_offset, total_offset, updated


def read_finite_multinomial(result: Any) -> Reading:
    """As `read_multinomial`, without its costly test for separation."""
    model = result.model
    refuse_ignored_offset(model)
    # A formula names the label b of a response y as "y[b]".
    labels = [re.sub(r"^.+?\[(.*)\]$", r"\1", str(label)) for label in model._ynames_map.values()]
    codes, exog = _codes(model, labels), design(model)
    if np.any(model.wendog != np.eye(len(labels))[codes]):
        raise AkaikeError("its response has counts or shares of the categories: give each row one category")
    width = exog.shape[1]
    predictors = [
        Predictor(model.exog_names, exog, index * width, f"category {index}", f"{{}}[{label}]")
        for index, label in enumerate(labels[1:])
    ]
    converged = is_at_maximum(result)
    aliased = len(predictors) * count_aliased(exog)
    reading = plain_reading(
        result, "MNLogit", "multinomial logit", "category", predictors, converged, aliased
    )
    return updated(reading, outcome=f"reference: {labels[0]}", categories=tuple(labels))


def read_multinomial(result: Any) -> Reading:
    """A row's likelihood rises with the log odds of its own category against each other one."""
    model, reading = result.model, read_finite_multinomial(result)
    codes, exog = reading.y.astype(np.intp), design(model)
    rows, others = np.nonzero(model.wendog == 0)
    equations = np.eye(model.wendog.shape[1])[:, 1:]
    contrasts = (equations[codes[rows]] - equations[others])[:, :, None] * exog[rows, None, :]
    rising = np.asarray(model.predict(result.params))[rows, others] < separation.NEAR_LIMIT
    return updated(reading, separations=[separation.separate(contrasts.reshape(len(rows), -1), rising)])


def read_finite_ordinal(result: Any) -> Reading:
    """As `read_ordinal`, without its costly test for separation.

    statsmodels holds the first threshold and the logarithms of the gaps. These become thresholds.
    """
    model = result.model
    labels = [f"{label:g}" if isinstance(label, float) else str(label) for label in model.labels]
    codes, exog = _codes(model, labels), design(model)
    width, ones = exog.shape[1], np.ones((len(codes), 1))
    cuts = model.transform_threshold_params(result.params)
    params = np.concatenate([result.params[:width], cuts[1:-1]])
    jacobian = np.eye(len(params))
    jacobian[width:, width:] = np.tri(len(labels) - 1) * np.append(1.0, np.exp(result.params[width + 1 :]))
    names = model.exog_names
    thresholds = [
        Predictor([names[at]], ones, at, f"threshold {at - width}") for at in range(width, len(params))
    ]
    link, predictors = f"ordered {model.distr.name}", [Predictor(names[:width], exog), *thresholds]
    # A subclass may have another likelihood.
    is_plain = type(model).__module__.startswith("statsmodels.")
    converged = is_at_maximum(
        result, score=_ordinal_score(model, params, cuts) @ jacobian if is_plain else None
    )
    aliased = count_aliased(np.hstack([ones, exog]))
    reading = plain_reading(result, "OrderedModel", link, "category", predictors, converged, aliased)
    return updated(
        reading,
        params=params,
        cov=None if reading.cov is None else jacobian @ reading.cov @ jacobian.T,
        offset=total_offset(model),
        outcome=" < ".join(labels),
        categories=tuple(labels),
        facts={"Thresholds": f"{', '.join(names[width:])}, on the scale of the linear predictor"},
    )


def _ordinal_score(model: Any, params: Floats, cuts: Floats) -> Floats:
    """In the coefficients and thresholds. statsmodels' own is numerical, and slow."""
    codes, exog = np.asarray(model.endog, np.intp), design(model)
    ends = cuts[np.array([codes, codes + 1])] - (exog @ params[: exog.shape[1]] + total_offset(model))
    below, densities = model.distr.cdf(ends), np.where(np.isinf(ends), 0.0, model.distr.pdf(ends))
    lower, upper = densities / np.fmax(below[1] - below[0], np.finfo(float).tiny)
    by_cut = np.bincount(codes + 1, upper, len(cuts)) - np.bincount(codes, lower, len(cuts))
    return np.concatenate([(lower - upper) @ exog, by_cut[1:-1]])


def read_ordinal(result: Any) -> Reading:
    """A row's likelihood rises as the thresholds above and below it move away from its linear predictor."""
    model, reading = result.model, read_finite_ordinal(result)
    codes, exog = reading.y.astype(np.intp), design(model)
    cuts = model.transform_threshold_params(result.params)
    linear = exog @ reading.params[: exog.shape[1]] + reading.offset
    picks = np.eye(len(model.labels) - 1)
    above, below = codes < len(picks), codes > 0
    contrasts = np.block([[-exog[above], picks[codes[above]]], [exog[below], -picks[codes[below] - 1]]])
    tails = model.distr.sf(cuts[codes + 1] - linear)[above], model.distr.cdf(cuts[codes] - linear)[below]
    rising = np.concatenate(tails) < separation.NEAR_LIMIT
    return updated(reading, separations=[separation.separate(contrasts, rising)])


def _codes(model: Any, labels: Sequence[str]) -> np.ndarray:
    codes = np.asarray(model.endog, np.intp)
    if len(unseen := np.flatnonzero(np.bincount(codes, minlength=len(labels)) == 0)):
        raise AkaikeError(
            f"no row has the response {labels[unseen[0]]!r}, whose parameters cannot be estimated: "
            "drop that category, as with .cat.remove_unused_categories(), and refit"
        )
    return codes
