"""Reads the ways to give a model's terms: a list of names or positions, a row of flags, or a sum."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._checks import Bools, is_number
from .._errors import AkaikeError
from .._terms import Terms


def as_list(values: Any, option: str) -> list[Any]:
    """A lone name stands for a list of one."""
    if values is None or isinstance(values, str):
        return [] if values is None else [values]
    try:
        return list(values)
    except TypeError:
        raise AkaikeError(f"{option} must be a list, not {values!r}") from None


def term_list(values: Any, option: str, n_terms: int | None = None) -> list[Any]:
    """Names or positions of terms. Refuses what may be a flag for each term instead."""
    if not (terms := as_list(values, option)):
        return terms
    # Positions do not repeat. Of two terms, [0, 1] counts as positions, and [1, 0] could be either.
    unlike_positions = _are_flags(terms) and (len(set(terms)) < len(terms) or (n_terms, terms) == (2, [1, 0]))
    if unlike_positions or isinstance(values, Mapping) or any(isinstance(t, bool | np.bool_) for t in terms):
        raise _flags_error(option)
    return terms


def as_flags(candidates: Any) -> Bools | None:
    """The candidates as an array, if they are a boolean row for each model. Ragged rows give no columns."""
    if hasattr(candidates, "columns") or isinstance(candidates, np.ndarray):
        if (flags := np.asarray(candidates)).dtype == np.bool_:
            return flags
        if hasattr(candidates, "columns"):
            # Nullable booleans come as objects.
            if not all(isinstance(flag, bool | np.bool_) for flag in flags.flat):
                raise _flags_error("candidates")
            return flags.astype(bool)
    if not (
        _are_rows(candidates) and all(isinstance(flag, bool | np.bool_) for row in candidates for flag in row)
    ):
        return None
    return np.array(candidates if len({*map(len, candidates)}) == 1 else [[]], bool)


def _are_rows(models: Any) -> bool:
    return len(models) > 0 and all(
        isinstance(model, list | tuple | np.ndarray) and np.iterable(model) and len(model) for model in models
    )


def check_lists(models: Any) -> None:
    if any(isinstance(model, str) for model in models):
        raise AkaikeError('candidates must be a list of lists of terms, as in [["a"], ["a", "b"], []]')
    is_matrix = (len(models) > 1 or isinstance(models, np.ndarray)) and _are_rows(models)
    if is_matrix and all(len(model) > 1 and _are_flags(model) for model in models):
        raise _flags_error("candidates")


def _are_flags(values: Iterable[Any]) -> bool:
    return all(is_number(value) and value in (0, 1) for value in values)


def _flags_error(option: str) -> AkaikeError:
    matrix = ", or pass a matrix of True and False (.astype(bool))" * (option == "candidates")
    return AkaikeError(
        f"{option} looks like a flag for each term, which would be misread as names or positions: "
        f"list each wanted term once, by name or position (see numpy.flatnonzero){matrix}"
    )


def terms_in(text: str, terms: Terms) -> list[str]:
    """The names in a sum of terms. Those of a formula may be written as in one, with `*` and `~`."""
    if text in terms.names:
        return [text]
    if not text.strip() or (text == "0" and not terms.has_baseline):
        return []
    if all(part in terms.names for part in text.split(" + ")):
        return text.split(" + ")
    if terms.respell is None:
        return [part.strip() for part in text.split("+")]
    from .._design.names import shown
    from .._design.syntax import parse_formula

    def refuse_dot(_: object) -> list[str]:
        raise AkaikeError(f"{text!r} has a dot: name the terms")

    if text.partition("~")[0].strip() and "~" in text:
        raise AkaikeError(
            f"{text!r} has a response, which only the formula gives: leave out what is left of ~"
        )
    parsed = parse_formula(text if "~" in text else f"~ {text}", refuse_dot, False)
    if parsed.offsets or parsed.strata or parsed.random or not parsed.intercept:
        raise AkaikeError(
            f"{text!r} may give only terms: the intercept, offsets, strata and random terms are those of the "
            "formula, in every model"
        )
    return [":".join(map(shown, term)) for term in parsed.terms]


def is_intercept(name: Any, terms: Terms) -> bool:
    return isinstance(name, str) and name in ("1", "Intercept") and name not in terms.names
