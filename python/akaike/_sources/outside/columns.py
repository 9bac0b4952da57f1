"""Hashes of a fit's columns and terms, by which those of different fits are matched.

A column's hash is the sum over rows of key_i * hash(x_i), modulo 2^64, where the key identifies the row. So
it does not depend on the order of the rows, and a term's hash is the sum of its columns'.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Floats
from .metadata import DesignColumn, Hashes, hash_rows

#: Columns are compared to this many bits, as the last bits of a centred one depend on the order of the rows.
_BITS = 24
_LEVEL = re.compile(r"\[[^\[\]]*\](?=:|\[|$)")
_CATEGORICAL = re.compile(r"\bC\((\w+)(?:,.*?)?\)(?=\[\])")


class Predictor(NamedTuple):
    """A linear predictor. A model may have several, such as one for counts and one for excess zeros."""

    names: Sequence[str]
    exog: Floats
    #: The position of its first coefficient among the parameters.
    start: int = 0
    #: Columns of two fits stand for one parameter only if their predictors have the same role.
    role: str = "mean"
    #: Makes the name of a coefficient or term from that of its column.
    pattern: str = "{}"
    #: False for a dispersion's predictor.
    averaged: bool = True

    def named(self, column: str) -> str:
        """The name of that column's coefficient."""
        return self.pattern.replace("{}", column, 1)


def row_keys(y: Floats, labels: Any) -> np.ndarray:
    """(3, rows): each row's key by its response, by that and its label, and by that and its position.

    Keys are odd, so that multiplying by one modulo 2^64 loses nothing.
    """
    by_position = hash_rows(y, np.arange(len(y)))
    by_label = by_position if labels is None else hash_rows(y, labels)
    return np.array([hash_rows(y), by_label, by_position]) | np.uint64(1)


def rounded(column: Floats) -> Floats:
    """To `_BITS` bits of its spread, so that rounding error does not change its hash."""
    deviations = np.abs(column - np.median(column))
    spread = np.median(deviations[deviations > 0]) if deviations.any() else abs(column[0])
    # Spreads are often exact powers of 2, where rounding could change the exponent. Times pi they are not.
    exponent = math.frexp(math.pi * spread)[1] - _BITS
    return np.ldexp(np.ldexp(column, -exponent).round(), exponent)


def without_levels(name: str) -> str:
    """The term of a formula's column: `f:x` for `f[T.b]:x`."""
    return _LEVEL.sub("", name)


def offset_hashes(offset: Floats | float, keys: np.ndarray) -> Hashes:
    return _as_tuple(keys @ hash_rows(rounded(offset + np.zeros(keys.shape[1]))))


def describe(
    predictor: Predictor, keys: np.ndarray, from_formula: bool
) -> Iterator[tuple[int, DesignColumn]]:
    """Each column with its position. `keys` are from `row_keys`."""
    # A category without rows leaves a column of zeros, which stands for no parameter.
    nonzero = np.flatnonzero(predictor.exog.any(axis=0)).tolist()
    names = [str(name) for name in predictor.names]
    terms = [without_levels(name) if from_formula else name for name in names]
    hashes = {position: keys @ hash_rows(rounded(predictor.exog[:, position])) for position in nonzero}
    codings: dict[str, np.ndarray] = {}
    for position in nonzero:
        codings[terms[position]] = codings.get(terms[position], np.uint64(0)) + hashes[position]
    # A multinomial's suffix names a category, and its term spans them all.
    has_category = predictor.pattern.endswith("]")
    for group in _groups(nonzero, terms, predictor.exog):
        group_coding = _as_tuple(np.sum([hashes[position] for position in group], axis=0))
        partition = _partition(predictor.exog[:, group], keys)
        for position in group:
            name, term = names[position], terms[position]
            column = DesignColumn(
                name=predictor.named(name),
                term=term if has_category else predictor.named(term),
                role=predictor.role,
                values=_as_tuple(hashes[position]),
                term_coding=_as_tuple(codings[term]),
                factors=None if name == term else _factors(name),
                group_coding=group_coding,
                partition=partition,
            )
            yield position, column


def _groups(positions: Sequence[int], terms: Sequence[str], exog: Floats) -> list[list[int]]:
    """The columns of each term. Neighbouring 0/1 columns that are never 1 together also code one factor."""
    groups: list[list[int]] = []
    covered = None
    for position in positions:
        column = exog[:, position]
        alone = terms.count(terms[position]) == 1 and np.isin(column, (0, 1)).all()
        if alone and covered is not None and not (covered @ column):
            groups[-1].append(position)
            covered = covered + column
            continue
        covered = column if alone else None
        if group := next((group for group in groups if terms[group[0]] == terms[position]), None):
            group.append(position)
        else:
            groups.append([position])
    return groups


def _partition(columns: Floats, keys: np.ndarray) -> Hashes | None:
    """Hashes how the rows fall into levels, if the columns give each of several levels a mean of its own."""
    # The first rows usually show that a column is no factor.
    if len(set(map(tuple, columns[: 4 * columns.shape[1] + 4].tolist()))) > columns.shape[1] + 1:
        return None
    levels, codes = np.unique(hash_rows(*columns.T), return_inverse=True)
    if not 2 <= len(levels) <= columns.shape[1] + 1:
        return None
    members = np.array([keys[:, codes == level].sum(axis=1) for level in range(len(levels))])
    return _as_tuple((members * members).sum(axis=0))


def _factors(name: str) -> tuple[str, ...]:
    """The same for every column of `x:f`, `f:x` and `x:C(f, Sum)`."""
    return tuple(sorted(_CATEGORICAL.sub(r"\1", _LEVEL.sub("[]", name)).split(":")))


def _as_tuple(values: np.ndarray) -> Hashes:
    return tuple(values.tolist())
