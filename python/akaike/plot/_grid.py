"""The rows at which an effect is predicted."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._checks import Floats, near_match
from .._design.operands import as_series
from .._design.predictors import Predictors, formula_encoder, formula_predictors
from .._design.table import Table
from .._errors import AkaikeError
from .._models.model import Model
from .._results.outside_targets import fitted_rows
from .._sources.source import Source
from .._sources.stored import StoredSource

_POINTS = 101
#: A number in `by` is shown at these quantiles, unless it has so few values that all can be.
_QUANTILES, _FEW_VALUES = (0.1, 0.5, 0.9), 5


class Variable:
    """One predictor's known values."""

    def __init__(self, name: str, predictors: Predictors) -> None:
        values = predictors.frame[name]
        weights = np.ones(len(values)) if predictors.freq_weights is None else predictors.freq_weights
        self.name = name
        #: The number of observations of each distinct value, in order.
        self.counts = pd.Series(weights).groupby(values.reset_index(drop=True), observed=True).sum()
        self.is_factor = name in predictors.coded or values.dtype.kind not in "iufMm"
        if self.counts.empty:
            raise AkaikeError(f"{name!r} has no value in the fitted rows: leave it out of the model")

    def typical(self) -> Any:
        if self.is_factor:
            return self.counts.idxmax()
        values = self.counts.index
        # From the least value, since dates cannot be added.
        shares = self.counts.to_numpy() / self.counts.sum()
        return values[0] + ((values - values[0]) * shares).to_series().sum()

    def along(self) -> pd.Index:
        values = self.counts.index
        if self.is_factor or len(values) <= 2:
            return values
        steps = values[0] + pd.Index(np.linspace(0, 1, _POINTS)[:-1] * (values[-1] - values[0]))
        # Rounding must not carry the end past a spline's last knot.
        return steps.append(values[-1:])

    def few(self) -> pd.Index:
        values = self.counts.index
        if self.is_factor or len(values) <= _FEW_VALUES:
            return values
        totals = self.counts.cumsum().to_numpy()
        places = np.unique(totals.searchsorted(np.multiply(_QUANTILES, totals[-1])))
        return values[places if len(places) > 1 else [0, -1]]

    def checked(self, given: Any) -> pd.Index:
        """One or more values that a user chose."""
        values = pd.Index(given if pd.api.types.is_list_like(given) else [given]).unique()
        if values.empty or values.hasnans:
            raise AkaikeError(f"at[{self.name!r}] must hold one or more values, and none that is missing")
        known = self.counts.index
        if self.is_factor:
            for value in values:
                if value not in known.tolist():
                    raise AkaikeError(
                        f"at[{self.name!r}] has {value!r}, which is not a level in the fit: "
                        f"{near_match(value, known.tolist())}"
                    )
            return values
        if values.dtype.kind not in ("iuf" if known.dtype.kind in "iuf" else known.dtype.kind):
            raise AkaikeError(f"at[{self.name!r}] must hold values such as {known[0]}, not {given!r}")
        return values.sort_values()


class Grid(NamedTuple):
    x: Variable
    along: pd.Index
    by: Variable | None
    #: The values of `by`, or one None.
    groups: list[Any]
    held: dict[str, Any]
    #: Every value `along` x, for each group in turn.
    rows: pd.DataFrame

    @property
    def is_curve(self) -> bool:
        return not self.x.is_factor and len(self.along) > 2


def grid(predictors: Predictors, x: Any, by: Any, at: Any) -> Grid:
    if not isinstance(at, Mapping | None):
        raise AkaikeError(f'at must map predictors to values, as in {{"age": 40}}, not {at!r}')
    variables = {name: Variable(name, predictors) for name in predictors.frame}

    def find(name: Any, option: str) -> Variable:
        if not isinstance(name, str) or name not in variables:
            raise AkaikeError(
                f"{option} must name one variable that predictions depend on, as the data has it, not "
                f"{name!r}: {near_match(name, variables)}"
            )
        return variables[name]

    first, second = find(x, "x"), None if by is None else find(by, "by")
    if first is second:
        raise AkaikeError(f"x and by are both {x!r}: give another variable as by, or none")
    chosen = {name: find(name, "each key of at").checked(values) for name, values in (at or {}).items()}
    along = chosen.pop(x) if x in chosen else first.along()
    groups = [None] if second is None else list(chosen.pop(by) if by in chosen else second.few())
    for name, values in chosen.items():
        if len(values) > 1:
            raise AkaikeError(f"at[{name!r}] has {len(values)} values: give one, or pass by={name!r}")
    held = {
        name: chosen[name][0] if name in chosen else variable.typical()
        for name, variable in variables.items()
        if name not in (x, by)
    }
    columns = {name: [value] * (len(along) * len(groups)) for name, value in held.items()}
    columns[x] = list(along) * len(groups)
    if second is not None:
        columns[by] = [group for group in groups for _ in along]
    rows = pd.DataFrame({name: _like(columns[name], predictors.frame[name]) for name in variables})
    return Grid(first, along, second, groups, held, rows)


def _like(values: list[Any], fitted: pd.Series) -> pd.Series:
    """Categories keep their order, on which a formula's comparisons depend."""
    return pd.Series(values, dtype=fitted.dtype if isinstance(fitted.dtype, pd.CategoricalDtype) else None)


def model_predictors(model: Model) -> Predictors:
    design, roles = model.design, model.data.roles
    used = slice(len(model.data.x) - design.n_pseudo)
    weights: Floats | None = roles["freq_weights"][used] if "freq_weights" in roles else None
    if encoder := formula_encoder(design):
        predictors = formula_predictors(design, encoder)
        has_array_offset = encoder.offset.given and encoder.offset.column is None
    else:
        names, has_array_offset = design.terms.parameters[design.intercept :], "offset" in roles
        # A Cox model holds its columns less their means.
        origin = model.encode(dict.fromkeys(names, 0.0), 0.0)[0]
        x = (model.data.x[used] - origin)[:, origin.shape[1] - len(names) :]
        predictors = Predictors(pd.DataFrame(x, columns=names))
    offset = None
    if has_array_offset and not predictors.frame.empty:
        # The model holds the sum of that array and the formula's own offsets.
        own = np.asarray(model.encode(predictors.frame, 0.0)[1])
        offset = float(np.average(roles["offset"] - own, weights=weights))
    return predictors._replace(freq_weights=weights, offset=offset)


def outside_predictors(source: Source, data: Any) -> Predictors:
    frame = fitted_rows(source)
    if data is not None:
        table = Table(data)
        frame = pd.DataFrame({name: as_series(table.read(name)) for name in table.names})
    if frame is None:
        raise AkaikeError("these fits do not hold their predictors' values: pass those columns as data")
    # Another library's formula shows only in the names of its parameters, such as `C(dose)[T.2]`.
    fits = source.fits if isinstance(source, StoredSource) else None
    text = "\n".join({name for fit in fits or () for name in fit.params or ()})
    coded = re.findall(r"""\bC\((?:Q\(['"]|`)?(.+?)(?:['"]\)|`)?[,)]""", text)
    return Predictors(frame, frozenset(coded))
