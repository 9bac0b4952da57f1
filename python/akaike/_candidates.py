"""The candidate space as users state it. The Rust core counts and walks it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from . import _core
from ._checks import Bools, Floats, between, choice, is_number, whole
from ._correlated import Columns, correlated_pairs
from ._errors import AkaikeError
from ._parallel import Sendable
from ._terms import Terms

MAX_TERMS = 2000
#: The core's count is only a lower bound from here on.
_COUNTABLE = 1e18
MAX_MATRIX_CELLS = 2**31
FEWER_MODELS = "put terms in `keep`, limit sizes with Subsets(max_size=...), or list the candidates"

Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True, kw_only=True)
class Subsets:
    """All subsets of the optional terms that meet these constraints.

    Parameters
    ----------
    min_size, max_size : int
        Limits on the number of optional terms in a model.
    exclusive : sequence of groups of terms
        No model has two terms of one group: ``[("x", "log(x)")]``.
    requires : mapping from a term to a term or several
        A model has the key only with all of its values: ``{"I(x**2)": "x"}``.
    max_correlation : float
        No model has two numeric terms whose correlation, in the rows used, is beyond this either way. It
        spares factors, interactions, and a term that requires the other.

    A term is given by its name or its position.
    """

    min_size: int = 0
    max_size: int | None = None
    exclusive: Sequence[Sequence[str | int]] = ()
    requires: Mapping[Any, str | int | Sequence[str | int]] | None = None
    max_correlation: float | None = None

    def __post_init__(self) -> None:
        if not (
            self.max_correlation is None
            or (is_number(self.max_correlation) and 0 <= self.max_correlation <= 1)
        ):
            raise AkaikeError(f"max_correlation must be a number from 0 to 1, not {self.max_correlation!r}")
        whole(self.min_size, "min_size")
        if self.max_size is not None:
            whole(self.max_size, "max_size", self.min_size)
        groups = _listed(self.exclusive, "exclusive")
        if any(len(_term_list(group, "exclusive")) < 2 for group in groups):
            raise AkaikeError('exclusive must list groups of two or more terms, as in [("a", "b")]')
        if not isinstance(self.requires, Mapping | None):
            raise AkaikeError('requires must map terms to those that they need, as in {"I(x**2)": "x"}')


#: The candidates as a user may give them.
Stated = str | Subsets | Sequence[Sequence[str | int]] | Mapping[Any, str | Sequence[str | int]] | np.ndarray


@dataclass(frozen=True, eq=False)
class Candidates(Sendable):
    """Rules name terms by their position in `terms`; rows of a matrix, by their position in `optional`."""

    terms: Terms
    kept: tuple[int, ...]
    requires: Pairs = ()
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
    def build(
        cls,
        terms: Terms,
        *,
        keep: Any = (),
        candidates: Any = "all",
        prior: Any = None,
        columns: Columns | None = None,
    ) -> "Candidates":
        """Check a user's options. `max_correlation` needs the `columns`."""
        if prior is None and type(keep) is tuple and not keep and type(candidates) is str:
            return cls._unconstrained(terms, candidates)
        return cls._built(terms, keep, candidates, prior, columns)

    @classmethod
    @lru_cache(maxsize=4)
    def _unconstrained(cls, terms: Terms, candidates: str) -> "Candidates":
        """Cached, since arrays of one width share their `Terms`, and users fit them in loops."""
        return cls._built(terms, (), candidates, None, None)

    @classmethod
    def _built(
        cls, terms: Terms, keep: Any, candidates: Any, prior: Any, columns: Columns | None
    ) -> "Candidates":
        if len(terms.names) > MAX_TERMS:
            raise AkaikeError(
                f"there are {len(terms.names):,} terms, and the limit is {MAX_TERMS:,}: screen them first"
            )
        named = [
            name for name in _term_list(keep, "keep", len(terms.names)) if not _is_intercept(name, terms)
        ]
        margins = tuple((term, margin) for term, margins in terms.margins.items() for margin in margins)
        result = cls(terms, (), margins)
        if isinstance(candidates, Subsets):
            result = result._constrained(candidates)
        if named:
            result = result._keeping({terms.find(name, "keep") for name in named})
        if isinstance(candidates, str):
            if choice(candidates, ("all", "nested"), "candidates (unless a list or Subsets)") == "nested":
                result = result._nested()
        elif isinstance(candidates, Mapping):
            result = result._named(candidates)
        elif not isinstance(candidates, Subsets):
            result = result._explicit(candidates)
        elif candidates.max_correlation is not None:
            pairs = correlated_pairs(terms, columns, candidates.max_correlation, result.requires, result.kept)
            result = replace(result, exclusive=tuple(dict.fromkeys([*result.exclusive, *pairs])))
        if prior is not None:
            result = result._with_prior(prior)
        result._check()
        return result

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

    def _constrained(self, subsets: Subsets) -> "Candidates":
        find = self.terms.find
        requires = [
            (find(term, "requires"), find(needed, "requires"))
            for term, needs in (subsets.requires or {}).items()
            for needed in ([needs] if isinstance(needs, Integral) else _term_list(needs, "requires"))
        ]
        groups = [
            {find(term, "exclusive") for term in group} for group in _listed(subsets.exclusive, "exclusive")
        ]
        return replace(
            self,
            requires=(*self.requires, *requires),
            exclusive=tuple(pair for group in groups for pair in combinations(sorted(group), 2)),
            min_size=min(subsets.min_size, MAX_TERMS + 1),
            max_size=MAX_TERMS if subsets.max_size is None else min(subsets.max_size, MAX_TERMS),
        )

    def _keeping(self, terms: set[int]) -> "Candidates":
        """Keeping a term keeps all that it needs."""
        kept = terms | set(self.kept)
        while needed := {needed for term, needed in self.requires if term in kept} - kept:
            kept |= needed
        return replace(self, kept=tuple(sorted(kept)))

    def _with_margins(self, message: str) -> "Candidates":
        """Checks that each listed model has all that its terms need."""
        assert self.models is not None
        for term, needed in self.requires:
            if needed not in self.kept and (self.models[:, term] > self.models[:, needed]).any():
                raise AkaikeError(message.format(self.terms.names[term], self.terms.names[needed]))
        return self

    def _nested(self) -> "Candidates":
        nested = self.only(np.tri(len(self.optional) + 1, len(self.optional), -1, bool))
        return nested._with_margins("nested candidates add {!r} before its margin {!r}: write that first")

    def _explicit(self, candidates: Any) -> "Candidates":
        if not (hasattr(candidates, "columns") or (isinstance(candidates, np.ndarray) and candidates.ndim)):
            candidates = _listed(candidates, "candidates")
        flags, names = _as_flags(candidates), self.terms.names
        if flags is None:
            _check_lists(candidates)
            models = np.zeros((len(candidates), len(names)), bool)
            for row, model in zip(models, candidates, strict=True):
                row[[*self.find_model(model, "candidates")]] = True
        elif hasattr(candidates, "columns"):
            models = np.zeros((len(flags), len(names)), bool)
            for name, column in zip(
                getattr(candidates, "column_names", candidates.columns), flags.T, strict=True
            ):
                if column.any():
                    models[:, [*self.find_model([name], "candidates")]] |= column[:, None]
        elif flags.shape[1:] == (len(names),):
            models = flags.copy()
        else:
            raise AkaikeError(
                f"a boolean matrix of candidates needs a column for each of the {len(names)} terms, "
                "kept ones too, and none for the intercept"
            )
        listed = replace(self, models=models)
        return listed._with_margins("a candidate has {!r} without its margin {!r}: add that to it")

    def _named(self, hypotheses: Mapping[Any, Any]) -> "Candidates":
        models = np.zeros((len(hypotheses), len(self.terms.names)), bool)
        for row, (name, model) in zip(models, hypotheses.items(), strict=True):
            try:
                row[[*self.find_model(model, "it")]] = True
                replace(self, models=row[None])._with_margins("it has {!r} without its margin {!r}: add that")
            except AkaikeError as error:
                raise AkaikeError(f"the candidate {name!r} is no model of these terms, as {error}") from None
        names: dict[tuple[str, ...], str] = {}
        for terms, name in zip(self.term_names(models[:, self.optional]), map(str, hypotheses), strict=True):
            if terms in names:
                raise AkaikeError(
                    f"the candidates {names[terms]!r} and {name!r} are one model, {self.name(terms)!r}, "
                    "which would count twice: drop one"
                )
            names[terms] = name
        if len(set(names.values())) < len(names):
            raise AkaikeError("two candidates have names that print alike: rename one")
        return replace(self, models=models, hypotheses=names)

    def _with_prior(self, prior: Any) -> "Candidates":
        if isinstance(prior, str):
            choice(prior, ["beta-binomial"], "prior (unless it is a probability, or one for each term)")
            return replace(self, is_beta_binomial=True)
        probabilities = dict.fromkeys(self.optional, 0.5 if hasattr(prior, "items") else prior)
        if hasattr(prior, "items"):
            probabilities |= {
                self.terms.find(name, "prior"): probability for name, probability in prior.items()
            }
        log_odds = [0.0] * len(self.terms.names)
        for term in self.optional:
            name = (
                f"the prior of {self.terms.names[term]!r} (`keep` a certain term, and drop an impossible one)"
            )
            probability = between(probabilities[term], name, 0, 1)
            log_odds[term] = math.log(probability) - math.log1p(-probability)
        return replace(self, log_odds=tuple(log_odds))

    def _check(self) -> None:
        names = self.terms.names
        for term, others in self.terms.coded_against.items():
            if missing := [names[other] for other in others if other not in self.kept]:
                raise AkaikeError(
                    f"the columns of {names[term]!r} would be coded differently in a model without "
                    f"{missing[0]!r}: pass keep={missing!r}, or add the intercept and lower-order terms"
                )
        for first, second in self.exclusive:
            if first in self.kept and second in self.kept:
                raise AkaikeError(f"{names[first]!r} and {names[second]!r} are both kept, yet exclusive")
        if not self.space.count:
            raise AkaikeError(
                f"no model of the {len(self.optional)} optional terms meets the constraints in `candidates`"
            )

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
            # A term that excludes itself is in no model, as one that a kept term excludes must be.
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
        return int(min(self.space.count, 1e300))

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
        """Of one model with s of the q optional terms: -log (q choose s)."""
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
            model = named[0] if named else _terms_in(model, self.terms)
        names = [name for name in _term_list(model, option) if not _is_intercept(name, self.terms)]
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
            is_free = not (self.requires or self.exclusive or self.min_size) and self.max_size >= len(
                self.optional
            )
            shares[list(self.optional)] = 0.5 if is_free else np.nan
            return shares
        shares[list(self.optional)] = np.array(self.space.counts_by_term()) / self.space.count
        return shares

    def containing(self, terms: set[int]) -> "Candidates":
        """The candidates that have these terms, which are now kept."""
        result = self._keeping(terms)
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


def subset_matrix(
    p: int, *, keep: Any = (), min_size: int = 0, max_size: int | None = None, nested: bool = False
) -> Bools:
    """A row for each subset of `p` columns, true where the column is in the model.

    Rows come in binary counting order, with column 0 as the lowest bit.

    Parameters
    ----------
    p : int
        The number of columns.
    keep : sequence of int
        Columns that are in every model.
    min_size, max_size : int
        Limits on the number of other columns.
    nested : bool
        Only the models that add the other columns one by one, in order.
    """
    p = whole(p, "p", 0, MAX_TERMS)
    listed = [keep] if isinstance(keep, int | np.integer) else _term_list(keep, "keep", p)
    kept = tuple(whole(column, "each column in keep", -p, p - 1) % p for column in listed)
    sizes = whole(min_size, "min_size"), None if max_size is None else whole(max_size, "max_size")
    candidates = _subsets_of(p, kept, *sizes)
    if nested:
        included = candidates._nested().matrix()[min_size : candidates.max_size + 1]
    else:
        included = candidates.matrix()
    return candidates.parameter_mask(included) if kept else included


@lru_cache(maxsize=16)
def _subsets_of(p: int, kept: tuple[int, ...], min_size: int, max_size: int | None) -> Candidates:
    terms = Terms.one_each(tuple(map(str, range(p))))
    return Candidates.build(terms, keep=kept, candidates=Subsets(min_size=min_size, max_size=max_size))


def _listed(values: Any, option: str) -> list[Any]:
    """A lone name stands for a list of one."""
    if values is None or isinstance(values, str):
        return [] if values is None else [values]
    try:
        return list(values)
    except TypeError:
        raise AkaikeError(f"{option} must be a list, not {values!r}") from None


def _term_list(values: Any, option: str, n_terms: int | None = None) -> list[Any]:
    """Names or positions of terms. Refuses what may be a flag for each term instead."""
    if not (terms := _listed(values, option)):
        return terms
    # Positions do not repeat. Of two terms, [0, 1] counts as positions, and [1, 0] could be either.
    unlike_positions = _are_flags(terms) and (len(set(terms)) < len(terms) or (n_terms, terms) == (2, [1, 0]))
    if unlike_positions or isinstance(values, Mapping) or any(isinstance(t, bool | np.bool_) for t in terms):
        raise _flags_error(option)
    return terms


def _as_flags(candidates: Any) -> Bools | None:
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


def _check_lists(models: Any) -> None:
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


def _terms_in(text: str, terms: Terms) -> list[str]:
    """The names in a sum of terms. Those of a formula may be written as in one, with `*` and `~`."""
    if text in terms.names:
        return [text]
    if not text.strip() or (text == "0" and not terms.has_baseline):
        return []
    if all(part in terms.names for part in text.split(" + ")):
        return text.split(" + ")
    if terms.respell is None:
        return [part.strip() for part in text.split("+")]
    from ._design.syntax import parse_formula, shown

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


def _is_intercept(name: Any, terms: Terms) -> bool:
    return isinstance(name, str) and name in ("1", "Intercept") and name not in terms.names
