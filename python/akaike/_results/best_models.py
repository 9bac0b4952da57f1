"""The best models of an average: their own figures, and the average of them alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import is_number
from .._deferred import pd
from .._errors import AkaikeError
from .._intervals.quantities import user_params
from .._sources.source import Source
from . import tables

#: The most coefficients in a table: its rows times its parameters.
_MAX_CELLS = 10**8
#: Later digits are rounding, which could make the null model's negative.
_R_SQUARED_DIGITS = 12
#: To find the models within some delta, rank this many, and then this many times more until one is beyond it.
_FIRST_COUNT, _GROWTH = 64, 8


def table_with_params(source: Source, count: int) -> pd.DataFrame:
    names = source.candidates.terms.parameters
    if count * len(names) > _MAX_CELLS:
        raise AkaikeError(
            f"{count:,} models of {len(names):,} parameters pass the limit of {_MAX_CELLS:,}: lower top"
        )
    table, best = tables.table_frame(source.ranking(count)), source.best(count)
    figures, row = np.full((len(table), 1 + len(names)), np.nan), 0
    for models in source.estimates(count):
        params = np.where(
            source.candidates.parameter_mask(models.included), user_params(source, models), np.nan
        )
        # Adding 0.0 turns -0.0 into 0.0.
        own = np.column_stack([source.r_squared(models).round(_R_SQUARED_DIGITS) + 0.0, params])
        if np.array_equal(models.included, best.included[row : row + len(own)]):
            figures[row : row + len(own)], row = own, row + len(own)
            continue
        # A model that fails to converge when it is fitted again keeps its NaNs.
        for included, values in zip(models.included, own, strict=True):
            row += int((best.included[row:] == included).all(axis=1).argmax()) + 1
            figures[row - 1] = values
    figures[:, 1:][:, source.inestimable] = np.nan
    taken = {*table.columns, "r_squared"}
    columns = ["r_squared", *(f"{name} (coefficient)" if name in taken else name for name in names)]
    return pd.concat([table, pd.DataFrame(figures, table.index, columns)], axis=1)


def subset(source: Source, delta: Any, weight: Any) -> Source:
    if (delta is None) == (weight is None):
        raise AkaikeError("give either delta, as in subset(delta=2), or weight, as in subset(weight=0.95)")
    if source.criterion.is_optimal:
        raise AkaikeError(
            f"{source.criterion.label} weights are chosen together, and already leave most models out: "
            'a subset needs a criterion such as "aic"'
        )
    n_scored, limit = source.n_scored, tables.row_limit(source)
    if weight is not None:
        return source.subset(
            tables.ranked_to_level(source.ranking, n_scored, weight, "weight", limit)[1], by_score=False
        )
    if not (is_number(delta) and delta > 0):
        raise AkaikeError(f"delta must be a number above 0, such as 2, not {delta!r}")
    count = min(_FIRST_COUNT, n_scored)
    while True:
        scores = source.lowest(count).score
        if (within := int((scores - scores.min() < delta).sum())) < count or count == n_scored:
            return source.subset(within, by_score=True)
        if count == limit:
            raise AkaikeError(
                f"over {limit:,} models are within a delta of {delta}, which is the limit: lower it"
            )
        count = min(_GROWTH * count, n_scored, limit)
