"""Which of a formula's terms each of the fitter's parameters belongs to.

A parameter belongs to a term if exactly the models with that term have it. So the fitter may name its
parameters in any way, and give a term any number of them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..._checks import Bools
from ..._errors import AkaikeError
from ..._terms import Terms

_LEVELS_AND_SPACING = re.compile(r"\[[^\[\]]*\]|[\s`'\"]")


def with_parameters(terms: Terms, has_term: Bools, names: Sequence[str], present: Bools) -> Terms:
    """`has_term` and `present` have a row for each fit, and a column for each term and each of `names`.

    A term that no fit has a parameter for is given the names of its columns.
    """
    alike: dict[bytes, list[int]] = {}
    for term, column in enumerate(has_term.T):
        alike.setdefault(column.tobytes(), []).append(term)
    parameters: list[str] = []
    members: list[list[str]] = [[] for _ in terms.names]
    for name, column in zip(names, present.T, strict=True):
        possible = alike.get(column.tobytes(), [])
        # Of terms that always come together, any would give the same averages.
        if named := [term for term in possible if _mentions(name, terms.names[term])]:
            members[max(named, key=lambda term: len(terms.names[term]))].append(name)
        elif column.all():
            parameters.append(name)
        elif possible:
            members[min(possible, key=lambda term: len(members[term]))].append(name)
        else:
            raise AkaikeError(
                f"the parameter {name!r} is in {column.sum():,} of {len(column):,} fits, but does not come "
                "and go with any one term: have the fitter name each parameter after its column, and code "
                "each term alike in every model"
            )
    spans = []
    for own, span in zip(members, terms.spans, strict=True):
        columns = (
            f"{name} (not averaged)" if name in names else name for name in terms.parameters[slice(*span)]
        )
        start = len(parameters)
        parameters += own or columns
        spans.append((start, len(parameters)))
    # The fitter may not report the formula's intercept, as an ordinal or Cox model does not.
    has_intercept = len(terms.parameters) > sum(stop - start for start, stop in terms.spans)
    return replace(terms, parameters=tuple(parameters), spans=tuple(spans), has_baseline=has_intercept)


def _mentions(parameter: str, term: str) -> bool:
    """Whether the name has each factor of the term, as `inflate_f[T.b]:x` has those of `x:f`."""
    parameter, term = (_LEVELS_AND_SPACING.sub("", name) for name in (parameter, term))
    return all(re.search(rf"(?<![^\W_]){re.escape(factor)}(?!\w)", parameter) for factor in term.split(":"))
