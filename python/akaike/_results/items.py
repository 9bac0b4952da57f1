"""Many regressions with one coding of the terms: one for each response, or for each group of rows.

The core works out the ordinary items together. Any other, which needs a warning or an error, is fitted
just as a single average is.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._candidates import Candidates
from .._checks import Floats, Integers
from .._design.columns import Column, user_row
from .._design.design import Design, Observed
from .._design.parts import take_rows, without_absent_levels
from .._errors import AkaikeError, held_warnings
from .._intervals.quantities import Coefficients
from .._models.choice import model_for
from .._models.family import Family
from .._models.model import Data, Model
from .._parallel import Progress, map_tasks, split
from .._sources.regression.findings import Dispersion, Figures, Findings
from .._sources.regression.fitted import RegressionSource
from .._sources.regression.problem import Settings

#: The most items, and cells of their designs, that go to the core at once.
_MOST_ITEMS = 512
_MOST_CELLS = 2**23
#: For the size of an executor's tasks: about so many nanoseconds for each item and for each of its models.
_ITEM_COST, _MODEL_COST = 1e4, 1e3


class _Read(NamedTuple):
    """One item's rows, checked."""

    design: Design
    observed: Observed
    model: Model


@dataclass(frozen=True)
class Items:
    """The responses or groups, with all that is needed to fit any of them."""

    family: Family
    design: Design
    observed: Observed
    candidates: Candidates
    settings: Settings
    names: Sequence[Any]
    #: (rows, items), or for Cox models (rows, items, parts); or else each item's rows.
    responses: Floats | None = None
    rows: list[Integers] | None = None
    missing: str = "drop"
    #: By name, why each group with a bad row could not be read.
    unread: Mapping[Any, str] = field(default_factory=dict)

    def _read(self, item: int) -> tuple[Design, Observed]:
        if self.responses is None:
            assert self.rows is not None
            if not len(self.rows[item]):
                raise AkaikeError(
                    self.unread.get(self.names[item], "every row has a missing value or no weight")
                )
            return take_rows(self.design, self.observed, self.rows[item])
        name, values = self.names[item], self.responses[:, item].reshape(len(self.responses), -1)
        design = self.design._replace(response=str(name))
        observed = self.observed._replace(response=[Column(f"response {name!r}", part) for part in values.T])
        if not (is_missing := np.isnan(values).any(axis=1)).any():
            return design, observed
        if is_missing.all():
            raise AkaikeError(f"response {name!r} is missing in every row that is used")
        if self.missing == "raise":
            row = user_row(design.rows, is_missing.argmax())
            raise AkaikeError(
                f"response {name!r} has a missing value at row {row}: fill it in, or pass missing='drop'"
            )
        part, observed = take_rows(design, observed, np.flatnonzero(~is_missing))
        return part._replace(n_dropped=design.n_dropped + int(is_missing.sum()), n_elsewhere=0), observed

    def source(self, item: int, read: _Read | None = None) -> RegressionSource:
        """One item's own average."""
        design, observed = without_absent_levels(*(read[:2] if read else self._read(item)))
        model = read.model if read and design is read.design else model_for(self.family, design, observed)
        candidates = self.candidates
        if model.terms.parameters != candidates.terms.parameters:
            candidates = replace(candidates, terms=model.terms)
        return RegressionSource(model, candidates, self.settings, None, False)

    def check_dispersion(self, found: Dispersion) -> None:
        model = model_for(self.family, *self._read(found.item))
        model.check_dispersion(found.pearson, found.df, found.params, np.empty(0))

    def spread(self, source: RegressionSource, values: Floats) -> Floats:
        """From an item's parameters, on the last axis, to all of them: NaN for the levels that it lacks."""
        names = self.candidates.terms.parameters
        whole = np.full((*values.shape[:-1], len(names)), np.nan)
        whole[..., np.isin(names, source.candidates.terms.parameters)] = values
        return whole

    def ordinary_figures(self) -> Figures:
        """NaN for the items that would have to be fitted alone."""
        return self.fit_here(only_ordinary=True).figures

    @property
    def _suits_core(self) -> bool:
        """Whether the core can take items together. If not, they need what only a single average does."""
        settings = self.settings
        return not (self.design.random or settings.criterion.is_optimal or settings.search == "sample")

    @property
    def _shares_design(self) -> bool:
        """Whether one factorisation of the design serves every item."""
        return self._suits_core and self.responses is not None and self.family.is_linear

    def fit_here(
        self, bar: Progress | None = None, only_ordinary: bool = False, copy: Floats | None = None
    ) -> Findings:
        """Fits the items in this process: together where the core can, and then the rest one by one.

        With a shared design, the core also writes the responses to any `copy`, which saves a pass over them.
        """
        if self._shares_design:
            found = Findings.of(self._shared_figures(copy))
        else:
            found = Findings.of(Figures.unknown(len(self.names), self.candidates))
        if only_ordinary and not self._suits_core:
            return found
        space, whole = self.candidates.space, self._whole()
        for batch in self._batches(np.flatnonzero(~found.is_ordinary)):
            read: dict[int, _Read] = {}
            if whole is not None and self.rows:
                rows = [self.rows[item] for item in batch]
                sizes = [*map(len, rows)]
                found.put(
                    batch, *_core.average_groups(whole, np.concatenate(rows), sizes, space, self.settings)
                )
            elif self._suits_core and (read := self._read_all(batch, found.errors)):
                data = [each.model.data for each in read.values()]
                found.put([*read], *_core.average_each(data, space, self.settings))
            for item in np.compress(~found.is_ordinary[batch], batch).tolist():
                if not only_ordinary and item not in found.errors:
                    self._fit_alone(item, read.get(item), found)
                    if bar:
                        bar(item + 1)
            if bar:
                bar(batch[-1] + 1)
        found.figures.put([*found.errors], Figures.unknown(1, self.candidates))
        return found._replace(errors=dict(sorted(found.errors.items())))

    def _shared_figures(self, copy: Floats | None) -> Figures:
        x, responses = self.observed.x, self.responses
        assert responses is not None
        if is_by_column := _is_by_column(responses):
            responses, copy = responses.T, None if copy is None else copy.T
        roles = {"y": np.zeros(len(x)), **self.observed.options}
        data = Data(*self.family, x, 0 if self.design.intercept else None, roles)
        fields, _ = _core.average_responses(
            data, responses, is_by_column, copy, self.candidates.space, self.settings
        )
        return Figures(**fields)

    def _whole(self) -> Data | None:
        """The rows of all the groups, if the core can take each group's from them as they are."""
        if self._suits_core and self.rows and self.family.name != "cox" and len(self.observed.x):
            # If the response is bad somewhere, each group is checked on its own.
            with suppress(AkaikeError):
                return model_for(self.family, self.design, self.observed).data
        return None

    def _batches(self, items: Integers) -> Iterator[list[int]]:
        batch, cells, (n, width) = [], 0, self.observed.x.shape
        for item in items.tolist():
            batch.append(item)
            cells += width * (len(self.rows[item]) if self.rows else n)
            if len(batch) == _MOST_ITEMS or cells > _MOST_CELLS:
                yield batch
                batch, cells = [], 0
        if batch:
            yield batch

    def _read_all(self, items: list[int], errors: dict[int, str]) -> dict[int, _Read]:
        read = {}
        for item in items:
            try:
                design, observed = self._read(item)
                read[item] = _Read(design, observed, model_for(self.family, design, observed))
            except AkaikeError as error:
                errors[item] = str(error)
        return read

    def _fit_alone(self, item: int, read: _Read | None, found: Findings) -> None:
        figures, optional = found.figures, list(self.candidates.optional)
        try:
            with held_warnings() as messages:
                source = self.source(item, read)
        except AkaikeError as error:
            found.errors[item] = str(error)
            return
        coefficients = Coefficients(source)
        figures.params[item] = self.spread(source, coefficients.estimate)
        figures.se[item] = self.spread(source, coefficients.se)
        figures.importance[item] = source.importance()[optional]
        figures.best[item] = source.best(1).included[0]
        figures.nobs[item] = source.nobs
        if messages:
            found.warnings[item] = messages

    def _part(self, start: int, stop: int) -> "Items":
        """Some of the items, with only what their fits need, to be sent to another process."""
        design, observed, rows = self.design, self.observed, self.rows and self.rows[start:stop]
        if rows:
            design, observed = take_rows(design, observed, np.concatenate(rows))
            rows = np.split(np.arange(len(observed.x)), np.cumsum([len(each) for each in rows])[:-1])
        responses = None if self.responses is None else self.responses[:, start:stop]
        design, names = design._replace(table=None), self.names[start:stop]
        return replace(self, design=design, observed=observed, names=names, responses=responses, rows=rows)

    def fit(self, executor: Any, progress: bool | None) -> tuple["Items", Findings]:
        """Also returns these items with a copy of the responses, which may be the caller's own array."""
        copy, is_copied_by_core = None, executor is None and self._shares_design
        if self.responses is not None:
            copy = np.empty(self.responses.shape, order="F" if _is_by_column(self.responses) else "C")
            if not is_copied_by_core:
                copy[...] = self.responses
        kept = replace(self, responses=copy)
        if executor is not None:
            return kept, kept._fit_on(executor, progress)
        with Progress(len(self.names), "items", progress) as bar:
            return kept, self.fit_here(bar, copy=copy)

    def _fit_on(self, executor: Any, progress: bool | None) -> Findings:
        count = len(self.names)
        cost = count * (_ITEM_COST + _MODEL_COST * self.candidates.count)
        spans = split(count, cost, self.observed.x.nbytes * (self.rows is None))
        parts = map_tasks(
            Items.fit_here, [self._part(*span) for span in spans], executor=executor, progress=progress
        )
        found = Findings.of(Figures.unknown(count, self.candidates))
        for (start, _), part in zip(spans, parts, strict=True):
            found.put_part(start, part)
        return found


def _is_by_column(responses: Floats) -> bool:
    return abs(responses.strides[0]) < abs(responses.strides[1])
