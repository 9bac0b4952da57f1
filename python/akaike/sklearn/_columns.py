"""Which columns of X are used, and which of them form one term."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._checks import Floats, Integers, near_match
from .._design.arrays import ArrayEncoder
from .._design.matrix import require_parameters
from .._design.offsets import OffsetOption
from .._design.table import Table, has_named_columns
from .._errors import AkaikeError
from .._terms import Terms

#: Each term's name, and its positions in X.
Groups = dict[str, list[int]]

#: A column whose range is this small beside its values varies by rounding alone.
_CONSTANT = 1e-13


def parse_groups(groups: Any, names: Sequence[str]) -> Groups:
    """Every column's term, in the order of their first columns."""
    positions = {name: position for position, name in enumerate(names)}

    def find(column: Any) -> int:
        if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(names):
            return int(column)
        if isinstance(column, str) and column in positions:
            return positions[column]
        raise AkaikeError(
            f"groups names {column!r}, which is not one of the {len(names):,} columns of X: "
            f"{near_match(column, names)}"
        )

    named, taken = [], set()
    for name, members in _listed(groups, len(names)):
        if not (columns := [find(each) for each in (members if _is_list(members) else [members])]):
            raise AkaikeError("groups has an empty group: give it columns, or leave it out")
        for column in columns:
            if column in taken:
                raise AkaikeError(f"groups has the column {names[column]!r} twice: put it in one group")
            taken.add(column)
        named.append(("+".join(names[each] for each in columns) if name is None else str(name), columns))
    named += [(name, [column]) for column, name in enumerate(names) if column not in taken]
    terms: Groups = {}
    for name, columns in sorted(named, key=lambda term: min(term[1])):
        if terms.setdefault(name, columns) is not columns:
            raise AkaikeError(f"two terms would be named {name!r}: rename the group or the column")
    return terms


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _listed(groups: Any, n_columns: int) -> list[tuple[Any, Any]]:
    """Each group's name, if it has one, and its columns."""
    if isinstance(groups, Mapping | None):
        return list((groups or {}).items())
    if _is_list(groups) and all(map(_is_list, groups)):
        return [(None, members) for members in groups]
    if not _is_list(groups) or len(groups) != n_columns or any(map(_is_list, groups)):
        raise AkaikeError(
            'groups must map names to columns, as in {"site": [0, 1, 2]}, list the groups, as in '
            f"[[0, 1, 2]], or give a label for each of the {n_columns:,} columns, not {groups!r}"
        )
    labels = np.array([str(label) for label in groups])
    return [(label, np.flatnonzero(labels == label)) for label in dict.fromkeys(labels.tolist())]


def find_term(given: Any, groups: Groups, option: str) -> str:
    """The term of this name, or that holds the column at this position."""
    if isinstance(given, str) and given in groups:
        return given
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        for name, columns in groups.items():
            if given in columns:
                return name
    raise AkaikeError(f"{option} names {given!r}, which is not a term: {near_match(given, groups)}")


def informative(groups: Groups, x: Floats) -> Groups:
    """Without constant columns, and those of a group that other columns span, such as a last indicator.

    Terms of one column may stay dependent. The search skips the models that hold all of such a set, and so
    duplicates share their effect.
    """
    varies = np.ptp(x, axis=0) > _CONSTANT * np.abs(x).max(axis=0)
    groups = {name: [each for each in columns if varies[each]] for name, columns in groups.items()}
    single = [columns[0] for columns in groups.values() if len(columns) == 1]
    if wide := [columns for columns in groups.values() if len(columns) > 1]:
        # Two groups that overlapped could never be in one model. With too few rows, all columns overlap.
        together = single + [each for columns in wide for each in columns]
        for columns in [together] if len(together) < len(x) else wide:
            design = np.ascontiguousarray(np.column_stack([np.ones(len(x)), x[:, columns]]))
            varies[columns] = _core.independent_columns(design, 0)[1:]
        varies[single] = True
    return {name: kept for name, columns in groups.items() if (kept := [c for c in columns if varies[c]])}


def screened(
    groups: Groups, x: Floats, y: Floats, weights: Floats, count: int, keep: Sequence[str]
) -> Groups:
    """The kept terms and those most correlated with the response (Fan and Lv 2008), `count` in all."""
    if len(groups) <= count:
        return groups
    x = x - np.average(x, axis=0, weights=weights)
    with np.errstate(invalid="ignore"):
        strength = np.abs((weights * (y - np.average(y, weights=weights))) @ x) / np.sqrt(weights @ x**2)
    best = set(sorted(groups, key=lambda name: (name not in keep, -strength[groups[name]].max()))[:count])
    return {name: columns for name, columns in groups.items() if name in best}


class Selection(NamedTuple):
    """The used columns, term by term. As an `Encoder`, it takes all the columns of X."""

    terms: Terms
    columns: Integers
    names: tuple[str, ...]
    is_named: bool

    @classmethod
    def of(cls, groups: Groups, names: tuple[str, ...], is_named: bool) -> "Selection":
        columns = [column for members in groups.values() for column in members]
        parameters = ("Intercept", *(names[column] for column in columns))
        require_parameters(parameters)
        spans = tuple(pairwise(accumulate(map(len, groups.values()), initial=1)))
        return cls(Terms(parameters, tuple(groups), spans), np.array(columns, np.int64), names, is_named)

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        table = Table(new, "new") if has_named_columns(new) else ()
        by_name = any(name in table for name in self.terms.parameters[1:])
        terms = Terms.one_each(self.terms.parameters if by_name else ("Intercept", *self.names), 1)
        x, offset = ArrayEncoder(terms, True, self.is_named, OffsetOption.of(None))(new, offset)
        return x if by_name else x.take([0, *self.columns + 1], axis=1), offset
