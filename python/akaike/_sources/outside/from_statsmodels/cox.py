"""Cox's proportional hazards model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...._errors import AkaikeError
from .. import separation
from ..columns import Predictor
from ..metadata import partial_likelihood, unordered_hash
from ..rank import count_aliased
from .convergence import is_at_maximum
from .reading import Reading, design, plain_reading, total_offset, updated

#: A row at risk with over half the event's hazard is not separated from it, as the ratio would tend to 0.
_LEAST_LOG_RATIO = math.log(2)


def read_cox(result: Any) -> Reading:
    model = result.model
    exog, events = design(model), model.status == 1
    if not events.any():
        raise AkaikeError("no row has status 1, so it has no events: code an event as 1 and censoring as 0")
    risk_sets = [column for column in (events, model.entry, model.strata) if column is not None]
    tied = any(len(rows) > 1 for stratum in model.surv.ufailt_ix for rows in stratum)

    # The partial likelihood rises as each event's linear predictor leaves those at risk behind.
    event, at_risk = np.concatenate(list(_pairs(model)), axis=1)
    contrasts = exog[event] - exog[at_risk]
    linear = exog @ result.params
    family, predictors = "Cox proportional hazards", [Predictor(model.exog_names, exog)]
    reading = plain_reading(result, family, "log hazard", "ranks", predictors, is_at_maximum(result))
    return updated(
        reading,
        aliased=count_aliased(contrasts),
        separations=[separation.separate(contrasts, linear[event] - linear[at_risk] > _LEAST_LOG_RATIO)],
        offset=total_offset(model),
        nobs=int(events.sum()),
        likelihood=partial_likelihood(model.ties if tied else None),
        conditions=unordered_hash(reading.y, *risk_sets),
    )


def _pairs(model: Any) -> Iterator[np.ndarray]:
    """By stratum, pairs of an event and a row at risk for it, whose orderings imply those of all such pairs.

    One event represents each event time. If it was at risk at the previous event time, the two form a pair,
    and by transitivity so do the earlier event and every row paired with the later. So a row needs a pair
    only for the last event time at which it is at risk, and for the times at which late entry breaks this
    chain.
    """
    surv = model.surv
    for stratum, rows in enumerate(surv.stratum_rows):
        times, tied = surv.ufailt[stratum], surv.ufailt_ix[stratum]
        firsts = np.array([events[0] for events in tied])
        first = np.searchsorted(times, surv.entry_s[stratum])
        last = np.searchsorted(times, surv.time_s[stratum], "right") - 1
        present = np.flatnonzero(first <= last)
        yield rows[np.array([firsts[last[present]], present])]
        # Tied events are at risk for each other.
        yield rows[np.array([np.concatenate(tied), np.repeat(firsts, [len(events) for events in tied])])]
        linked = first[firsts[1:]] < np.arange(1, len(times))
        yield rows[np.array([firsts[:-1][linked], firsts[1:][linked]])]
        for time in np.flatnonzero(~linked):
            spanning = np.flatnonzero((first <= time) & (time < last))
            yield rows[np.array([np.full(len(spanning), firsts[time]), spanning])]
