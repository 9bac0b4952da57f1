"""Subclasses of GenericLikelihoodModel: statsmodels' own, and a user's."""

from typing import Any

import numpy as np

from .. import separation
from ..columns import Predictor
from ..rank import count_aliased
from .convergence import is_at_maximum
from .reading import Reading, design, link_name, plain_reading, refuse_ignored_offset, total_offset, updated


def read_generic(result: Any) -> Reading:
    """Nothing is known of the likelihood, so every parameter is averaged on the scale that it has there."""
    model = result.model
    kind, count = type(model).__name__, np.size(result.params)
    exog = design(model)[:, :count]
    names, width = list(model.exog_names or ())[:count], exog.shape[1]
    link = f"{kind} {link_name(model.link)}" if hasattr(model, "link") else kind
    predictors = [Predictor(names[:width], exog)]
    reading = plain_reading(result, kind, link, "unknown", predictors, is_at_maximum(result))
    return updated(reading, others={name: position for position, name in enumerate(names[width:], width)})


def read_beta(result: Any) -> Reading:
    """The precision is a dispersion: it counts in k and is not averaged, so its link and columns may vary."""
    model = result.model
    refuse_ignored_offset(model)
    reading = read_generic(result)
    exog = np.asarray(model.exog_precision, np.float64)
    precision = Predictor(list(reading.others), exog, model.exog.shape[1], "precision", averaged=False)
    return updated(
        reading,
        link=link_name(model.link),
        measure="density",
        predictors=[*reading.predictors, precision],
        aliased=reading.aliased + count_aliased(exog),
        others={},
        variant=link_name(model.link_precision),
        facts={"Precision": "estimated in each model, and not averaged"},
    )


def read_student(result: Any) -> Reading:
    """Regression with t errors, whose scale and degrees of freedom are not averaged."""
    refuse_ignored_offset(result.model)
    reading = read_generic(result)
    return updated(reading, link="identity", measure="density", others={}, variant=result.model.fix_df)


def read_poisson(result: Any) -> Reading:
    """The Poisson models of `miscmodels`. One has a share of excess zeros, held as its negated logit."""
    reading = read_generic(result)
    exog, offset = design(result.model), total_offset(result.model)
    mean = np.exp(exog @ reading.params[: exog.shape[1]] + offset)
    rising = (reading.y == 0) & (mean < separation.NEAR_LIMIT)
    return updated(
        reading,
        measure="count",
        separations=[separation.separate(-exog, rising)],
        others={f"-logit({name})": position for name, position in reading.others.items()},
        offset=offset,
    )


def read_discretized(result: Any) -> Reading:
    """A continuous law, rounded to counts."""
    law = type(result.model.distr.distr).__name__.removesuffix("_gen")
    return updated(read_generic(result), link=f"discretized {law}", measure="count")
