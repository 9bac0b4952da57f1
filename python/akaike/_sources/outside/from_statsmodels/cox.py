"""Cox's proportional hazards model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...._errors import AkaikeError
from ..origin import fingerprint
from . import separation
from .convergence import is_at_maximum
from .reading import Predictor, Reading, count_aliased, covariance, design, response, total_offset

#: At the supremum a separated row has far less than half the hazard of the event that it is at risk for.
_LEAST_LOG_RATIO = math.log(2)


def read_cox(result: Any) -> Reading:
    model = result.model
    y, exog, events = response(model), design(model), model.status == 1
    if not events.any():
        raise AkaikeError("no row has status 1, so it has no events: code an event as 1 and censoring as 0")
    risk_sets = [column for column in (events, model.entry, model.strata) if column is not None]
    tied = any(len(rows) > 1 for stratum in model.surv.ufailt_ix for rows in stratum)

    # The partial likelihood rises as each event's linear predictor leaves those at risk behind.
    event, at_risk = np.concatenate(list(_pairs(model)), axis=1)
    contrasts = exog[event] - exog[at_risk]
    linear = exog @ result.params
    return Reading(
        family="Cox proportional hazards",
        link="log hazard",
        y=y,
        measure="ranks",
        loglik=model.loglike(result.params),
        converged=is_at_maximum(result),
        params=result.params,
        cov=covariance(result),
        predictors=[Predictor(model.exog_names, exog)],
        aliased=count_aliased(contrasts),
        limits=separation.divergence(contrasts, linear[event] - linear[at_risk] > _LEAST_LOG_RATIO),
        offset=total_offset(model),
        nobs=int(events.sum()),
        likelihood="a partial likelihood" + (f" with {model.ties.title()}'s rule for ties" if tied else ""),
        conditions=fingerprint(y, *risk_sets),
    )


def _pairs(model: Any) -> Iterator[np.ndarray]:
    """By stratum, pairs of an event and a row at risk for it, whose orderings imply those of all such pairs.

    One event stands for each event time. If it was at risk at the time before, that time's event is above
    it, and so above the rows that it is above. A row then needs a pair only with the last event time of its
    stay, and with those times at which this chain breaks.
    """
    surv = model.surv
    for stratum, rows in enumerate(surv.stratum_rows):
        times, tied = surv.ufailt[stratum], surv.ufailt_ix[stratum]
        leaders = np.array([events[0] for events in tied])
        first = np.searchsorted(times, surv.entry_s[stratum])
        last = np.searchsorted(times, surv.time_s[stratum], "right") - 1
        present = np.flatnonzero(first <= last)
        yield rows[np.array([leaders[last[present]], present])]
        # Tied events are at risk for each other.
        yield rows[np.array([np.concatenate(tied), np.repeat(leaders, [len(events) for events in tied])])]
        linked = first[leaders[1:]] < np.arange(1, len(times))
        yield rows[np.array([leaders[:-1][linked], leaders[1:][linked]])]
        for time in np.flatnonzero(~linked):
            staying = np.flatnonzero((first <= time) & (time < last))
            yield rows[np.array([np.full(len(staying), leaders[time]), staying])]
