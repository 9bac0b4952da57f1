"""Many regressions with one coding of the terms: one for each response, or for each group of rows.

The core works out the ordinary items together. Any other, which needs a warning or an error, is fitted
just as a single average is.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._candidates import Candidates
from ..._checks import Bools, Floats, Integers
from ..._design.columns import Column
from ..._design.design import Design, Observed
from ..._design.parts import take_rows, without_absent_levels
from ..._errors import AkaikeError, held_warnings
from ..._intervals.quantities import Coefficients
from ..._models.choice import model_for
from ..._models.family import Family
from ..._models.model import Data
from ..._parallel import Progress, map_tasks, split
from .fitted import RegressionSource
from .problem import Settings

#: The most items, and cells of their designs, that go to the core at once.
_MOST_ITEMS = 512
_MOST_CELLS = 2**23
#: For the size of an executor's tasks: about so many nanoseconds for each item and for each of its models.
_ITEM_COST, _MODEL_COST = 1e4, 1e3


class Figures(NamedTuple):
    """A row for each item."""

    params: Floats
    se: Floats
    #: By optional term.
    importance: Floats
    best: Bools
    #: NaN for an item without figures.
    nobs: Floats
    #: Where there is one candidate, its residual degrees of freedom.
    df: Floats
    #: How clearly counts are overdispersed.
    excess: Floats

    @classmethod
    def unknown(cls, count: int, candidates: Candidates) -> "Figures":
        params, se = np.full((2, count, len(candidates.terms.parameters)), np.nan)
        importance, (nobs, df, excess) = (
            np.full((count, len(candidates.optional)), np.nan),
            np.full((3, count), np.nan),
        )
        return cls(params, se, importance, np.zeros(importance.shape, bool), nobs, df, excess)

    def put(self, rows: Any, figures: "Figures") -> None:
        for field, values in zip(self, figures, strict=True):
            field[rows] = values


class Findings(NamedTuple):
    figures: Figures
    #: Which items the core alone has worked out.
    is_ordinary: Bools
    #: By item.
    errors: dict[int, str]
    warnings: dict[int, list[str]]


@dataclass(frozen=True)
class Items:
    family: Family
    design: Design
    observed: Observed
    candidates: Candidates
    settings: Settings
    names: list[Any]
    #: (rows, items), or for Cox models (rows, items, parts); or else each item's rows.
    responses: Floats | None = None
    rows: list[Integers] | None = None
    missing: str = "drop"

    def _read(self, item: int) -> tuple[Design, Observed]:
        if self.responses is None:
            assert self.rows is not None
            if not len(self.rows[item]):
                raise AkaikeError("every row has a missing value or no weight")
            return take_rows(self.design, self.observed, self.rows[item])
        name, values = self.names[item], self.responses[:, item].reshape(len(self.responses), -1)
        design = self.design._replace(response=str(name))
        observed = self.observed._replace(response=[Column(f"response {name!r}", part) for part in values.T])
        if not (is_missing := np.isnan(values).any(axis=1)).any():
            return design, observed
        if self.missing == "raise" or is_missing.all():
            row = is_missing.argmax() if design.rows is None else design.rows[is_missing.argmax()]
            way_out = "it has no other" if is_missing.all() else "fill it in, or pass missing='drop'"
            raise AkaikeError(f"response {name!r} has a missing value at row {row}: {way_out}")
        part, observed = take_rows(design, observed, np.flatnonzero(~is_missing))
        return part._replace(n_dropped=design.n_dropped + int(is_missing.sum()), n_elsewhere=0), observed

    def source(self, item: int) -> RegressionSource:
        """One item's own average."""
        model = model_for(self.family, *without_absent_levels(*self._read(item)))
        candidates = self.candidates
        if model.terms.parameters != candidates.terms.parameters:
            candidates = replace(candidates, terms=model.terms)
        return RegressionSource(model, candidates, self.settings, None, False)

    def spread(self, source: RegressionSource, values: Floats) -> Floats:
        """From an item's parameters, on the last axis, to all of them."""
        names = self.candidates.terms.parameters
        whole = np.full((*values.shape[:-1], len(names)), np.nan)
        whole[..., np.isin(names, source.candidates.terms.parameters)] = values
        return whole

    def ordinary_figures(self, bar: Progress | None = None) -> Figures:
        space, count = self.candidates.space, len(self.names)
        # These have checks or figures that only a single average gives.
        if self.design.random or self.settings.criterion.is_optimal or self.settings.search == "sample":
            return Figures.unknown(count, self.candidates)
        if self.responses is not None and self.family.is_linear:
            x, is_by_column = self.observed.x, self.responses.flags.f_contiguous
            roles = {"y": np.zeros(len(x)), **self.observed.options}
            data = Data(*self.family, x, 0 if self.design.intercept else None, roles)
            responses = self.responses.T if is_by_column else self.responses
            figures = Figures(**_core.average_responses(data, responses, is_by_column, space, self.settings))
        else:
            figures = Figures.unknown(count, self.candidates)
        for chunk in self._chunks(np.flatnonzero(np.isnan(figures.nobs))):
            figures.put(
                list(chunk), Figures(**_core.average_each(list(chunk.values()), space, self.settings))
            )
            if bar:
                bar(max(chunk))
        return figures

    def _chunks(self, items: Integers) -> Iterator[dict[int, Data]]:
        chunk, cells = {}, 0
        for item in items.tolist():
            with suppress(AkaikeError):
                chunk[item] = model_for(self.family, *self._read(item)).data
                cells += chunk[item].x.size
            if len(chunk) == _MOST_ITEMS or cells > _MOST_CELLS:
                yield chunk
                chunk, cells = {}, 0
        if chunk:
            yield chunk

    def fit_here(self, bar: Progress | None = None) -> Findings:
        figures = self.ordinary_figures(bar)
        found = Findings(figures, ~np.isnan(figures.nobs), {}, {})
        for item in np.flatnonzero(~found.is_ordinary).tolist():
            try:
                with held_warnings() as messages:
                    source = self.source(item)
            except AkaikeError as error:
                found.errors[item] = str(error)
                figures.put([item], Figures.unknown(1, self.candidates))
                continue
            quantity, optional = Coefficients(source), list(self.candidates.optional)
            figures.params[item], figures.se[item] = self.spread(
                source, np.array([quantity.estimate, quantity.se])
            )
            figures.importance[item], figures.best[item] = (
                source.importance()[optional],
                source.best(1).included[0],
            )
            figures.nobs[item] = source.nobs
            found.warnings.update({item: messages} if messages else {})
        return found

    def _part(self, start: int, stop: int) -> "Items":
        """Some of the items, with only what their fits need, to be sent to another process."""
        design, observed, rows = self.design, self.observed, self.rows and self.rows[start:stop]
        if rows:
            design, observed = take_rows(design, observed, np.concatenate(rows))
            rows = np.split(np.arange(len(observed.x)), np.cumsum([len(each) for each in rows])[:-1])
        responses = None if self.responses is None else self.responses[:, start:stop].copy()
        design, names = design._replace(table=None), self.names[start:stop]
        return replace(self, design=design, observed=observed, names=names, responses=responses, rows=rows)

    def fit(self, executor: Any, progress: bool | None) -> Findings:
        count = len(self.names)
        if executor is None:
            with Progress(count, "items", progress) as bar:
                return self.fit_here(bar)
        cost = count * (_ITEM_COST + _MODEL_COST * self.candidates.count)
        spans = split(count, cost, self.observed.x.nbytes * (self.rows is None))
        parts = map_tasks(
            Items.fit_here, [self._part(*span) for span in spans], executor=executor, progress=progress
        )
        found = Findings(Figures.unknown(count, self.candidates), np.zeros(count, bool), {}, {})
        for (start, stop), part in zip(spans, parts, strict=True):
            found.figures.put(slice(start, stop), part.figures)
            found.is_ordinary[start:stop] = part.is_ordinary
            found.errors.update({start + item: error for item, error in part.errors.items()})
            found.warnings.update({start + item: messages for item, messages in part.warnings.items()})
        return found
