"""The design of some of the rows, with the coding that all the rows fixed."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Bools, Floats, Integers
from .._errors import AkaikeError
from .design import Design, Encoder, Groups, Observed

#: A new row is in the span of the fitted ones if it misses by no more than this.
_IN_SPAN = 1e-7


def take_rows(design: Design, observed: Observed, rows: Integers) -> tuple[Design, Observed]:
    """`rows` are positions among the used ones."""
    groups, codes = {}, {}
    for each in ([design.strata] if design.strata else []) + [effects.groups for effects in design.random]:
        present, codes[each.name] = np.unique(observed.groups[each.name][rows], return_inverse=True)
        groups[each.name] = _SomeGroups(each, present)
    part = design._replace(
        rows=rows if design.rows is None else design.rows[rows],
        n_dropped=0,
        n_elsewhere=design.order.count - len(rows),
        strata=design.strata and groups[design.strata.name],
        random=tuple(effects._replace(groups=groups[effects.groups.name]) for effects in design.random),
    )
    response = [column.take(rows) for column in observed.response]
    options = {name: values[rows] for name, values in observed.options.items()}
    every_status = observed.every_status or (observed.response[-1] if len(response) > 1 else None)
    z = tuple(columns[rows] for columns in observed.z)
    return part, Observed(observed.x[rows], response, options, codes, z, every_status)


class _SomeGroups:
    """The `Groups` that are `present` in some of the rows, numbered afresh."""

    def __init__(self, groups: Groups, present: Integers) -> None:
        self.name, self._groups, self._present = groups.name, groups, present
        self.labels = [groups.labels[code] for code in present.tolist()]

    def codes_in(self, new: Any) -> Integers:
        codes = self._groups.codes_in(new)
        if (unseen := (codes >= 0) & ~np.isin(codes, self._present)).any():
            raise AkaikeError(
                f"row {unseen.argmax()} of new has a value of {self.name!r} that this item lacks"
            )
        return np.where(codes < 0, -1, np.searchsorted(self._present, codes))


def without_absent_levels(design: Design, observed: Observed) -> tuple[Design, Observed]:
    """Drops the columns of a factor that these rows cannot estimate, so that its other levels still count.

    If the reference level is the one absent, the term's coefficients and its margins' lose their meaning.
    """
    terms, x = design.terms, observed.x
    kept, unreferenced = np.ones(x.shape[1], bool), np.zeros(x.shape[1], bool)
    ones = [0] if design.intercept else []
    spans = [np.arange(*span) for span in terms.spans]
    for term in sorted(range(len(spans)), key=lambda term: len(terms.margins.get(term, ()))):
        if len(own := spans[term]) > 1:
            margins = [
                column for margin in terms.margins.get(term, ()) for column in spans[margin] if kept[column]
            ]
            columns = np.array([*ones, *margins, *own])
            independent = _core.independent_columns(x[:, columns], 0 if ones else None)[-len(own) :]
            if independent.any():
                kept[own] = independent
                # The coefficients that lose their meaning are of the columns that make up a dropped one.
                basis, dropped = columns[kept[columns]], x[:, own[~independent]]
                shares = np.linalg.lstsq(x[:, basis], dropped)[0].T * np.linalg.norm(x[:, basis], axis=0)
                unreferenced[basis] |= (np.abs(shares.T) > _IN_SPAN * np.linalg.norm(dropped, axis=0)).any(
                    axis=1
                )
    if kept.all():
        return design, observed
    edges = accumulate((int(kept[own].sum()) for own in spans), initial=len(ones))
    names = tuple(np.array(terms.parameters, object)[kept])
    multiples = np.linalg.lstsq(x[:, kept], x[:, ~kept])[0].astype(np.float64)
    design = design._replace(
        terms=replace(terms, parameters=names, spans=tuple(pairwise(edges))),
        encode=_SomeColumns(design.encode, kept, multiples),
        unreferenced=tuple(np.flatnonzero(unreferenced[kept]).tolist()),
    )
    return design, observed._replace(x=np.ascontiguousarray(x[:, kept]))


class _SomeColumns(NamedTuple):
    """The `Encoder` of the `kept` columns. It gives NaN for a row of an absent level."""

    encode: Encoder
    kept: Bools
    #: The dropped columns, as combinations of the others.
    multiples: Floats

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        x, offset = self.encode(new, offset)
        kept, dropped = x[:, self.kept], x[:, ~self.kept]
        misses = np.abs(kept @ self.multiples - dropped) > _IN_SPAN * (1 + np.abs(dropped))
        return np.where(misses.any(axis=1)[:, None], np.nan, kept), offset
