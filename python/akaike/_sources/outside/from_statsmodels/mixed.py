"""Linear mixed models."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np

from ...._errors import AkaikeError
from ..columns import Predictor, rounded
from ..metadata import FULL_LIKELIHOOD, LOOSE_GAIN, REML, unordered_hash
from ..rank import count_aliased
from .reading import Reading, covariance, design, response

#: Multiples of the random effects' covariance, at none of which a maximum's likelihood can be higher.
_TRIAL_SCALES = (0.8, 1.25)


def read_mixed(result: Any) -> Reading:
    # The model's likelihood follows its latest fit, which may have had other options.
    model = copy.copy(result.model)
    model.reml, model.cov_pen = result.reml, None
    y, exog = response(model), design(model)
    loglik = model.loglike(result.params_object, profile_fe=False)
    free = np.ones(len(result.params), bool)
    if result.freepat is not None:
        free = result.freepat.get_packed(use_sqrt=False, has_fe=True) != 0
    if not free[: model.k_fe].all():
        raise AkaikeError(
            "`free` holds a fixed effect, but the fit estimates it anyway: drop the term instead"
        )
    improvable = free.all() and any(
        model.loglike(_scaled(result.params_object, factor)) > loglik + LOOSE_GAIN for factor in _TRIAL_SCALES
    )
    return Reading(
        family="Linear mixed model",
        link="identity",
        y=y,
        measure="density",
        loglik=loglik,
        converged=bool(result.converged) and not improvable,
        params=result.params,
        cov=covariance(result),
        predictors=[Predictor(model.exog_names[: model.k_fe], exog)],
        aliased=count_aliased(exog),
        extra_k=1 - int(np.count_nonzero(~free)),
        variant=(_random_design(model), free[model.k_fe :].tobytes()),
        likelihood=REML if result.reml else FULL_LIKELIHOOD,
        conditions=sum(unordered_hash(rounded(column), y) for column in exog.T) if result.reml else 0,
    )


def _scaled(params: Any, factor: float) -> Any:
    scaled = params.copy()
    scaled.cov_re, scaled.vcomp = params.cov_re * factor, params.vcomp * factor
    return scaled


def _random_design(model: Any) -> Hashable:
    slopes = () if model.exog_re is None else np.asarray(model.exog_re).T
    components = tuple(
        unordered_hash(np.concatenate(list(map(np.ravel, mats)))) for mats in model.exog_vc.mats
    )
    return unordered_hash(model.endog, model.groups, *slopes), components
