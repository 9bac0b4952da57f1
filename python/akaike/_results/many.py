"""The results of many averages."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Floats, between, near_match
from .._deferred import pd
from .._design.columns import date_label
from .._errors import AkaikeError, held_warnings
from .._intervals.methods import interval
from .._intervals.pvalues import pvalues
from .._intervals.quantities import Coefficients
from .._intervals.stretch import stretched_levels, stretched_limits
from .._intervals.student import critical_values
from .._intervals.wald import about, t_levels
from .._sources.regression.findings import Figures, Findings
from .average import Average
from .frames import crossed, frame, index_of, series
from .items import Items
from .result import Result

_DATES = (date, np.datetime64)


class Averages(Result):
    """A full average for each item: a response of `average_many`, or a group of `average_by`.

    The frames have a row for each item, which is NaN if the item failed. Iterating gives the items' names,
    and ``averages[name]`` fits that item again, as a whole `Average`.
    """

    _items: Items
    _found: Findings
    _labels: Any

    @classmethod
    def _of(cls, items: Items, found: Findings, labels: Any) -> Averages:
        self = object.__new__(cls)
        self._items, self._found, self._labels = items, found, labels
        return self

    @property
    def params(self) -> pd.DataFrame:
        """The weighted averages."""
        return frame(self._found.figures.params, self._labels, self._items.candidates.terms.parameters)

    @property
    def bse(self) -> pd.DataFrame:
        """The averages' unconditional standard errors."""
        return frame(self._found.figures.se, self._labels, self._items.candidates.terms.parameters)

    @property
    def importance(self) -> pd.DataFrame:
        """For each term, the total weight of the models that contain it."""
        candidates, figures = self._items.candidates, self._found.figures
        importance = np.ones((len(self), len(candidates.terms.names)))
        importance[np.isnan(figures.nobs)] = np.nan
        importance[:, list(candidates.optional)] = figures.importance
        return frame(importance, self._labels, candidates.terms.names)

    @property
    def best(self) -> pd.Series:
        """The name of the model with the most weight."""
        candidates, figures = self._items.candidates, self._found.figures
        names = np.array([*map(candidates.name, candidates.term_names(figures.best))], object)
        names[np.isnan(figures.nobs)] = np.nan
        return series(names, self._labels)

    @property
    def nobs(self) -> pd.Series:
        """The number of observations, as in `Average.nobs`."""
        nobs = self._found.figures.nobs
        return series(nobs if self._found.errors else nobs.astype(np.int64), self._labels)

    @property
    def errors(self) -> pd.Series:
        """A message for each item that failed."""
        errors = self._found.errors
        return series(np.array([*errors.values()], object), index_of(self._labels)[list(errors)])

    @property
    def pvalues(self) -> pd.DataFrame:
        """The least alpha at which each default interval excludes 0, with no correction for their number."""
        largest = self._largest
        levels = t_levels(largest.params, largest.se, largest.df[:, None])
        usual = np.minimum(stretched_levels(levels, self._found.figures.params, 0.0).min(axis=0), 1.0)
        return frame(self._completed(usual, pvalues), self._labels, self._items.candidates.terms.parameters)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each item's default intervals, by (item, parameter), as columns "lower" and "upper"."""
        alpha, largest = between(alpha, "alpha", 0, 1), self._largest
        usual = about(largest.params, critical_values(alpha, largest.df)[:, None] * largest.se)
        limits = self._completed(
            stretched_limits(np.array(usual[:2]), self._found.figures.params),
            lambda quantity: np.array(interval(quantity, alpha, None)[1][:2]),
        )
        parameters = pd.Index(self._items.candidates.terms.parameters, name="parameter")
        return frame(limits.reshape(2, -1).T, crossed(index_of(self._labels), parameters), ("lower", "upper"))

    def _completed(self, usual: Floats, of_one: Callable[[Coefficients], Floats]) -> Floats:
        """Fills in `usual`, (..., items, parameters), by refitting the items that `_largest` cannot serve."""
        is_known = self._found.is_ordinary & ~np.isnan(self._largest.nobs)
        usual[..., ~is_known, :] = np.nan
        for item in np.flatnonzero(~is_known & ~np.isnan(self._found.figures.nobs)).tolist():
            with held_warnings():
                source = self._items.source(item)
            usual[..., item, :] = self._items.spread(source, of_one(Coefficients(source)))
        return usual

    @cached_property
    def _largest(self) -> Figures:
        """Each item's figures for the model with every term; NaN unless that gives the default interval."""
        items, candidates = self._items, self._items.candidates
        is_candidate = not candidates.exclusive if candidates.models is None else candidates.lists_union
        # Each item may have effects that one cluster alone determines.
        if items.settings.cov_type == "cluster" or not (is_candidate and candidates.shares().all()):
            return Figures.unknown(len(self), candidates)
        return replace(items, candidates=candidates.largest_alone()).ordinary_figures()

    def __len__(self) -> int:
        return len(self._items.names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.names)

    def __getitem__(self, name: Any) -> Average:
        """Fits that item again. If it failed, this raises its error."""
        if name in (names := self._items.names):
            item = names.index(name)
        else:
            # Names print as text, so a number may come back as "0". Dates are held as text.
            spelt = [*map(str, names)]
            if (text := _as_text(name)) not in spelt:
                raise _UnknownItem(f"there is no item {name!r}: {near_match(name, spelt)}")
            item = spelt.index(text)
        with held_warnings():
            return Average._from_source(self._items.source(item))

    def __repr__(self) -> str:
        failed = f", of which {len(self._found.errors):,} failed" if self._found.errors else ""
        return f"Full averages of {len(self):,} items{failed}\n{self.params!r}"


def _as_text(name: Any) -> str:
    if isinstance(name, tuple):
        return str(tuple(date_label(part) if isinstance(part, _DATES) else part for part in name))
    return date_label(name) if isinstance(name, _DATES) else str(name)


class _UnknownItem(AkaikeError, KeyError):
    __str__ = AkaikeError.__str__
