"""The results of many regressions, in arrays with a row for each response or group: an item."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats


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

    @classmethod
    def unknown(cls, count: int, candidates: Candidates) -> "Figures":
        params, se = np.full((2, count, len(candidates.terms.parameters)), np.nan)
        importance = np.full((count, len(candidates.optional)), np.nan)
        nobs, df = np.full((2, count), np.nan)
        return cls(params, se, importance, np.zeros(importance.shape, bool), nobs, df)

    def put(self, rows: Any, figures: "Figures") -> None:
        for own, values in zip(self, figures, strict=True):
            own[rows] = values


class Dispersion(NamedTuple):
    """Pearson's dispersion in one item's largest model, with that model's estimates."""

    #: How clearly the counts are overdispersed.
    excess: float
    item: int
    pearson: float
    df: float
    params: Floats


class Findings(NamedTuple):
    """The figures, and what there is to tell the user about them."""

    figures: Figures
    #: Which items the core alone has worked out.
    is_ordinary: Bools
    #: By item.
    errors: dict[int, str]
    warnings: dict[int, list[str]]
    #: That of the most clearly overdispersed item in each batch of ordinary ones.
    dispersions: list[Dispersion]

    @classmethod
    def of(cls, figures: Figures) -> "Findings":
        return cls(figures, ~np.isnan(figures.nobs), {}, {}, [])

    def put(self, items: Sequence[int], fields: dict[str, Any], dispersion: tuple[Any, ...] | None) -> None:
        """Takes in what the core found for these items."""
        self.figures.put(items, Figures(**fields))
        self.is_ordinary[items] = ~np.isnan(fields["nobs"])
        if dispersion:
            own = Dispersion(*dispersion)
            self.dispersions.append(own._replace(item=items[own.item]))

    def put_part(self, start: int, part: "Findings") -> None:
        """Takes in the findings for a run of items, of which the first is `start`."""
        rows = slice(start, start + len(part.is_ordinary))
        self.figures.put(rows, part.figures)
        self.is_ordinary[rows] = part.is_ordinary
        self.errors.update({start + item: error for item, error in part.errors.items()})
        self.warnings.update({start + item: messages for item, messages in part.warnings.items()})
        self.dispersions.extend(each._replace(item=start + each.item) for each in part.dispersions)
