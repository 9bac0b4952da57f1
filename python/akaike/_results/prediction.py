"""Predictions, which also have intervals for new observations."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import Floats
from .._design.columns import require_rows
from .._design.row_order import RowOrder
from .._design.rows import read_option, whole_numbers
from .._design.table import Table, has_named_columns
from .._design.text import numbers_of
from .._errors import AkaikeError
from .._intervals.observation import RowSizes, observation_interval
from .._intervals.quantities import Linear, Quantity
from .._intervals.request import Interval
from .._models.glm import Glm
from .._sources.stored import StoredSource
from .estimate import Estimate


class Prediction(Estimate):
    """Averaged predictions, as `Average.get_prediction` returns them.

    For a linear model or GLM, ``conf_int(obs=True)`` gives intervals for new observations.
    """

    _is_fitted: bool
    _given: dict[str, Floats]

    @classmethod
    def _for_rows(cls, quantity: Quantity, labels: Any, new: Any, options: dict[str, Any]) -> Prediction:
        """`options` holds the user's `trials` and `var_weights`."""
        self = cls._of(quantity, labels)
        self._is_fitted = new is None
        self._given = {
            name: self._read(name, value, new) for name, value in options.items() if value is not None
        }
        return self

    def _read(self, name: str, value: Any, new: Any) -> Floats:
        model = self._model()
        if new is None:
            raise AkaikeError(f"{name} goes with new data: pass the data again as `new`")
        if name == "trials" and model.family.name != "binomial":
            raise AkaikeError(f"trials applies only to family='binomial', not {model.family.name!r}")
        table = Table(new, "new") if has_named_columns(new) else None
        column = read_option(value, name, RowOrder(self._quantity.size, new), table)
        values = numbers_of(column)
        known = np.where(np.isnan(values), 1.0, values)
        fix = "give each new row's own, or one number for all"
        require_rows((known > 0) & (known < np.inf), known, column.name, "positive and finite", None, fix)
        if name == "trials":
            known = whole_numbers(known, column.name, None, fix)
        return np.where(np.isnan(values), np.nan, known)

    def _model(self) -> Glm:
        """The model, if it is of a kind that has intervals for new observations."""
        quantity, source = self._quantity, self._quantity.source
        if isinstance(source, StoredSource):
            raise AkaikeError(self._NO_OBSERVATIONS)
        if source.has_random_effects:
            raise AkaikeError(
                "mixed models have no intervals for a new observation, which would need the uncertainty of "
                "its groups' effects: leave out obs=True, for the mean's interval"
            )
        if not isinstance(model := source.model, Glm):
            raise AkaikeError(
                "a Cox model has no intervals for a new observation: `survival` gives the distribution of "
                "its time"
            )
        if isinstance(quantity, Linear) and not model.family.is_linear:
            raise AkaikeError('a new observation is on the scale of the response: predict with which="mean"')
        return model

    def _observations(self, alpha: Any, method: Any) -> tuple[str, Interval, Floats]:
        roles, values = self._model().data.roles, []
        for name in RowSizes._fields:
            if name in roles and not self._is_fitted and name not in self._given:
                raise AkaikeError(
                    f"the fit had {name}, so new observations need theirs: use get_prediction(new, "
                    f"{name}=...), with a column's name, a value for each row, or one number for all"
                )
            values.append((roles if self._is_fitted else self._given).get(name, np.ones(self._quantity.size)))
        rows = RowSizes(*values)
        return *observation_interval(self._quantity, rows, alpha, method), rows.trials
