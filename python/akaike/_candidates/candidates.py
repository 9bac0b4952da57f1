"""The set of candidate models. The Rust core counts and walks it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._checks import Bools, Floats
from .._errors import AkaikeError
from .._parallel import Sendable
from .._terms import Terms
from .term_lists import is_intercept, term_list, terms_in

MAX_TERMS = 2000
#: The core's count is only a lower bound from here on.
_COUNTABLE = 1e18
#: A count is capped here, where it would otherwise overflow a float.
_LARGEST_COUNT = 1e300
MAX_MATRIX_CELLS = 2**31
FEWER_MODELS = "put terms in `keep`, limit sizes with Subsets(max_size=...), or list the candidates"

Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Candidates(Sendable):
    """The models that meet some rules, or a list of models.

    The fields give a term by its position in `terms`. In the methods, `included` has a row for each model
    and a column for each term in `optional`.
    """

    terms: Terms
    kept: tuple[int, ...]
    #: (a, b): a model with a must have b.
    requires: Pairs = ()
    #: (a, b): no model has both.
    exclusive: Pairs = ()
    min_size: int = 0
    max_size: int = MAX_TERMS
    #: Exactly these models, in place of the rules above: a row for each, and a column for each of `terms`.
    #: The columns of kept terms are ignored.
    models: Bools | None = None
    #: Each term's prior log odds of inclusion; empty for no prior.
    log_odds: tuple[float, ...] = ()
    #: Whether each number of optional terms is equally likely beforehand.
    is_beta_binomial: bool = False
    #: The names that the user gave to listed models, by their terms.
    hypotheses: Mapping[tuple[str, ...], str] = field(default_factory=dict)

    @classmethod
    def listed(cls, terms: Terms, kept: Sequence[int], included: Bools) -> "Candidates":
        return cls(terms, tuple(kept)).only(included)

    def only(self, included: Bools) -> "Candidates":
        """Lists these models in place of all others."""
        models = np.zeros((len(included), len(self.terms.names)), bool)
        models[:, self.optional] = included
        return replace(self, models=models)

    def largest_alone(self) -> "Candidates":
        """The model with every term, as the only candidate."""
        return Candidates(self.terms, tuple(range(len(self.terms.names))))

    def keeping(self, terms: set[int]) -> "Candidates":
        """Keeping a term keeps all that it needs."""
        kept = terms | set(self.kept)
        while needed := {needed for term, needed in self.requires if term in kept} - kept:
            kept |= needed
        return replace(self, kept=tuple(sorted(kept)))

    @cached_property
    def optional(self) -> tuple[int, ...]:
        kept = set(self.kept)
        return tuple(term for term in range(len(self.terms.names)) if term not in kept)

    @cached_property
    def space(self) -> _core.Space:
        return self.space_on([self.terms.spans[term] for term in self.optional])

    def space_on(self, spans: Sequence[tuple[int, int]]) -> _core.Space:
        """The space in which the optional terms have these columns."""
        place = {term: place for place, term in enumerate(self.optional)}
        requires, exclusive, listed = [], [], None
        if self.models is None:
            requires = [(place[a], place[b]) for a, b in self.requires if a in place and b in place]
            # A term that a kept term excludes is paired with itself, which puts it in no model.
            exclusive = [
                (place.get(a, place.get(b, 0)), place.get(b, place.get(a, 0))) for a, b in self.exclusive
            ]
        else:
            listed = self.models.take(self.optional, axis=1)
        log_odds = [self.log_odds[term] for term in self.optional] if self.log_odds else []
        return _core.Space(
            len(self.terms.parameters),
            spans,
            log_odds=log_odds,
            size_priors=self._size_priors.tolist() if self.is_beta_binomial else [],
            requires=requires,
            exclusive=exclusive,
            sizes=(self.min_size, self.max_size),
            listed=listed,
        )

    @property
    def count(self) -> int:
        return int(min(self.space.count, _LARGEST_COUNT))

    @cached_property
    def lists_union(self) -> bool:
        """Whether one of the listed `models` contains all the others."""
        assert self.models is not None
        included = self.models.take(self.optional, axis=1)
        return bool(included[:, included.any(axis=0)].all(axis=1).any())

    def describe_count(self) -> str:
        return f"{self.count:,}" if self.count <= 2**53 else f"more than {0.99 * self.count:.2g}"

    @cached_property
    def term_of(self) -> np.ndarray:
        """For each parameter, its term's position in `optional`, or -1 if it is in every model."""
        places = np.full(len(self.terms.parameters), -1)
        for place, term in enumerate(self.optional):
            places[slice(*self.terms.spans[term])] = place
        return places

    def matrix(self) -> Bools:
        if self.space.count * len(self.optional) > MAX_MATRIX_CELLS:
            raise AkaikeError(
                f"{self.describe_count()} models by {len(self.optional)} terms is past the limit of "
                f"{MAX_MATRIX_CELLS:,} cells: lower max_size, or let akaike.average walk them without a list"
            )
        return self.space.matrix()

    def parameter_mask(self, included: Bools) -> Bools:
        """Which parameters each model estimates."""
        always = np.ones((*included.shape[:-1], 1), bool)
        return np.concatenate([included, always], axis=-1).take(self.term_of, axis=-1)

    @property
    def has_prior(self) -> bool:
        return bool(self.log_odds) or self.is_beta_binomial

    @property
    def _size_priors(self) -> Floats:
        """For each s, the log prior of one model with s of the q optional terms: -log (q choose s)."""
        sizes = np.arange(1.0, len(self.optional) + 1)
        return np.cumsum(np.log([1.0, *sizes / sizes[::-1]]))

    def log_prior(self, included: Bools) -> Floats:
        if self.is_beta_binomial:
            return np.asarray(self._size_priors[included.sum(axis=-1)])
        return included @ np.array([self.log_odds[term] if self.log_odds else 0.0 for term in self.optional])

    def term_names(self, included: Bools) -> list[tuple[str, ...]]:
        """Each model's terms, the kept ones included."""
        present = np.ones((len(included), len(self.terms.names)), bool)
        present[:, self.optional] = included
        flat = np.array(self.terms.names, dtype=object)[present.nonzero()[1]].tolist()
        ends = present.sum(axis=1).cumsum().tolist()
        return [tuple(flat[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def name(self, terms: Sequence[str]) -> str:
        """A model's name, from its terms."""
        if self.hypotheses and (name := self.hypotheses.get(tuple(terms))) is not None:
            return name
        if terms:
            return " + ".join(terms)
        in_terms = sum(stop - start for start, stop in self.terms.spans)
        return "1" if self.terms.has_baseline or in_terms < len(self.terms.parameters) else "0"

    def label(self, included: Bools) -> str:
        return self.name(self.term_names(included[None])[0])

    def row(self, places: Iterable[int]) -> Bools:
        """The model with the terms at these positions in `optional`."""
        included = np.zeros(len(self.optional), bool)
        included[list(places)] = True
        return included

    def find_model(self, model: Any, option: str) -> set[int]:
        """The optional terms of a model that a user gave as a list of terms, as their sum, or by its name."""
        if isinstance(model, str):
            named = [terms for terms, name in self.hypotheses.items() if name == model]
            model = named[0] if named else terms_in(model, self.terms)
        names = [name for name in term_list(model, option) if not is_intercept(name, self.terms)]
        return {self.terms.find(name, option) for name in names} - set(self.kept)

    def find_candidate(self, model: Any) -> Bools:
        """The row of a candidate that a user gave as for `find_model`."""
        terms = self.find_model(model, "the model's name")
        included, present = np.isin(self.optional, [*terms]), {*terms, *self.kept}
        if self.models is not None:
            is_candidate = (self.models[:, self.optional] == included).all(axis=1).any()
        else:
            is_candidate = (
                self.min_size <= len(terms) <= self.max_size
                and all(needed in present for term, needed in self.requires if term in present)
                and not any(a in present and b in present for a, b in self.exclusive)
            )
        if not is_candidate:
            raise AkaikeError(f"{self.label(included)!r} is no candidate of this fit: see its table")
        return included

    def shares(self) -> Floats:
        """For each term, the share of the candidates that contain it; NaN if too many to count."""
        shares = np.ones(len(self.terms.names))
        if self.space.count >= _COUNTABLE:
            has_rules = self.requires or self.exclusive or self.min_size
            is_free = not has_rules and self.max_size >= len(self.optional)
            shares[list(self.optional)] = 0.5 if is_free else np.nan
            return shares
        shares[list(self.optional)] = np.array(self.space.counts_by_term()) / self.space.count
        return shares

    def containing(self, terms: set[int]) -> "Candidates":
        """The candidates that have these terms, which are now kept."""
        result = self.keeping(terms)
        if self.models is not None:
            return replace(result, models=self.models[self.models[:, [*terms - set(self.kept)]].all(axis=1)])
        added = len(result.kept) - len(self.kept)
        if added > self.max_size:
            return result.only(np.zeros((0, len(result.optional)), bool))
        return replace(result, min_size=max(self.min_size - added, 0), max_size=self.max_size - added)

    def smallest(self) -> "Candidates":
        """The candidates with the fewest parameters."""
        included = (self if self.models is not None else replace(self, max_size=self.min_size)).matrix()
        sizes = self.parameter_mask(included).sum(axis=1)
        return self.only(included[sizes == sizes.min(initial=len(self.term_of))])
