"""Turns a user's `keep`, `candidates` and `prior` into `Candidates`, and refuses those that conflict."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from numbers import Integral
from typing import Any, get_args

import numpy as np

from .._checks import between, choice
from .._correlated import Columns, correlated_pairs
from .._errors import AkaikeError
from .._terms import Terms
from ..typing import CandidateSet, SizePrior
from .candidates import MAX_TERMS, Candidates
from .subsets import Subsets
from .term_lists import as_flags, as_list, check_lists, is_intercept, term_list


def build_candidates(
    terms: Terms,
    *,
    keep: Any = (),
    candidates: Any = "all",
    prior: Any = None,
    columns: Columns | None = None,
) -> Candidates:
    """Check a user's options. `max_correlation` needs the `columns`."""
    if prior is None and type(keep) is tuple and not keep and type(candidates) is str:
        return _unconstrained(terms, candidates)
    return _built(terms, keep, candidates, prior, columns)


@lru_cache(maxsize=4)
def _unconstrained(terms: Terms, candidates: str) -> Candidates:
    """Cached, since arrays of one width share their `Terms`, and users fit them in loops."""
    return _built(terms, (), candidates, None, None)


def _built(terms: Terms, keep: Any, candidates: Any, prior: Any, columns: Columns | None) -> Candidates:
    if len(terms.names) > MAX_TERMS:
        raise AkaikeError(
            f"there are {len(terms.names):,} terms, and the limit is {MAX_TERMS:,}: screen them first"
        )
    named = [name for name in term_list(keep, "keep", len(terms.names)) if not is_intercept(name, terms)]
    margins = tuple((term, margin) for term, margins in terms.margins.items() for margin in margins)
    result = Candidates(terms, (), margins)
    if isinstance(candidates, Subsets):
        result = _constrained(result, candidates)
    if named:
        result = result.keeping({terms.find(name, "keep") for name in named})
    if isinstance(candidates, str):
        if choice(candidates, get_args(CandidateSet), "candidates (unless a list or Subsets)") == "nested":
            result = nested_candidates(result)
    elif isinstance(candidates, Mapping):
        result = _named(result, candidates)
    elif not isinstance(candidates, Subsets):
        result = _explicit(result, candidates)
    elif candidates.max_correlation is not None:
        pairs = correlated_pairs(terms, columns, candidates.max_correlation, result.requires, result.kept)
        result = replace(result, exclusive=tuple(dict.fromkeys([*result.exclusive, *pairs])))
    if prior is not None:
        result = _with_prior(result, prior)
    _check(result)
    return result


def _constrained(base: Candidates, subsets: Subsets) -> Candidates:
    find = base.terms.find
    requires = [
        (find(term, "requires"), find(needed, "requires"))
        for term, needs in (subsets.requires or {}).items()
        for needed in ([needs] if isinstance(needs, Integral) else term_list(needs, "requires"))
    ]
    groups = [
        {find(term, "exclusive") for term in group} for group in as_list(subsets.exclusive, "exclusive")
    ]
    return replace(
        base,
        requires=(*base.requires, *requires),
        exclusive=tuple(pair for group in groups for pair in combinations(sorted(group), 2)),
        min_size=min(subsets.min_size, MAX_TERMS + 1),
        max_size=MAX_TERMS if subsets.max_size is None else min(subsets.max_size, MAX_TERMS),
    )


def _with_margins(base: Candidates, message: str) -> Candidates:
    """Checks that each listed model has all that its terms need."""
    assert base.models is not None
    for term, needed in base.requires:
        if needed not in base.kept and (base.models[:, term] > base.models[:, needed]).any():
            raise AkaikeError(message.format(base.terms.names[term], base.terms.names[needed]))
    return base


def nested_candidates(base: Candidates) -> Candidates:
    """The models that add the optional terms one by one, in order."""
    nested = base.only(np.tri(len(base.optional) + 1, len(base.optional), -1, bool))
    return _with_margins(nested, "nested candidates add {!r} before its margin {!r}: write that first")


def _explicit(base: Candidates, candidates: Any) -> Candidates:
    """From lists of terms, a boolean frame with terms as its columns, or a boolean matrix."""
    if not (hasattr(candidates, "columns") or (isinstance(candidates, np.ndarray) and candidates.ndim)):
        candidates = as_list(candidates, "candidates")
    flags, names = as_flags(candidates), base.terms.names
    if flags is None:
        check_lists(candidates)
        models = np.zeros((len(candidates), len(names)), bool)
        for row, model in zip(models, candidates, strict=True):
            row[[*base.find_model(model, "candidates")]] = True
    elif hasattr(candidates, "columns"):
        models = np.zeros((len(flags), len(names)), bool)
        for name, column in zip(
            getattr(candidates, "column_names", candidates.columns), flags.T, strict=True
        ):
            if column.any():
                models[:, [*base.find_model([name], "candidates")]] |= column[:, None]
    elif flags.shape[1:] == (len(names),):
        models = flags.copy()
    else:
        raise AkaikeError(
            f"a boolean matrix of candidates needs a column for each of the {len(names)} terms, "
            "kept ones too, and none for the intercept"
        )
    listed = replace(base, models=models)
    return _with_margins(listed, "a candidate has {!r} without its margin {!r}: add that to it")


def _named(base: Candidates, hypotheses: Mapping[Any, Any]) -> Candidates:
    models = np.zeros((len(hypotheses), len(base.terms.names)), bool)
    for row, (name, model) in zip(models, hypotheses.items(), strict=True):
        try:
            row[[*base.find_model(model, "it")]] = True
            _with_margins(replace(base, models=row[None]), "it has {!r} without its margin {!r}: add that")
        except AkaikeError as error:
            raise AkaikeError(f"the candidate {name!r} is no model of these terms, as {error}") from None
    names: dict[tuple[str, ...], str] = {}
    for terms, name in zip(base.term_names(models[:, base.optional]), map(str, hypotheses), strict=True):
        if terms in names:
            raise AkaikeError(
                f"the candidates {names[terms]!r} and {name!r} are one model, {base.name(terms)!r}, "
                "which would count twice: drop one"
            )
        names[terms] = name
    if len(set(names.values())) < len(names):
        raise AkaikeError("two candidates have names that print alike: rename one")
    return replace(base, models=models, hypotheses=names)


def _with_prior(base: Candidates, prior: Any) -> Candidates:
    if isinstance(prior, str):
        choice(prior, get_args(SizePrior), "prior (unless it is a probability, or one for each term)")
        return replace(base, is_beta_binomial=True)
    probabilities = dict.fromkeys(base.optional, 0.5 if hasattr(prior, "items") else prior)
    if hasattr(prior, "items"):
        probabilities |= {base.terms.find(name, "prior"): probability for name, probability in prior.items()}
    log_odds = [0.0] * len(base.terms.names)
    for term in base.optional:
        name = f"the prior of {base.terms.names[term]!r} (`keep` a certain term, and drop an impossible one)"
        probability = between(probabilities[term], name, 0, 1)
        log_odds[term] = math.log(probability) - math.log1p(-probability)
    return replace(base, log_odds=tuple(log_odds))


def _check(base: Candidates) -> None:
    """Refuses rules that leave no model, or under which a term's columns would depend on the model."""
    names = base.terms.names
    for term, others in base.terms.coded_against.items():
        if missing := [names[other] for other in others if other not in base.kept]:
            raise AkaikeError(
                f"the columns of {names[term]!r} would be coded differently in a model without "
                f"{missing[0]!r}: pass keep={missing!r}, or add the intercept and lower-order terms"
            )
    for first, second in base.exclusive:
        if first in base.kept and second in base.kept:
            raise AkaikeError(f"{names[first]!r} and {names[second]!r} are both kept, yet exclusive")
    if not base.space.count:
        raise AkaikeError(
            f"no model of the {len(base.optional)} optional terms meets the constraints in `candidates`"
        )
