"""Linear and generalised mixed models."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats, Integers
from .._design.design import Design, Groups, Observed
from .._errors import AkaikeError
from .family import Family
from .glm import Glm
from .model import Averager, Component
from .random_terms import column_role, covariances, group_role

_LINKS = {"gaussian": ("identity",), "binomial": ("logit", "probit", "cloglog")}
_LINKS |= dict.fromkeys(("poisson", "negative_binomial"), ("log",))
_MAX_VARIANCE_PARAMETERS = 100
#: An eigenvalue this small, in a Gram matrix with a unit diagonal, is rounding error.
_DEPENDENT = 1e-12


class _Term(NamedTuple):
    """Effects that may be correlated: these columns of the formula's random term at `place`."""

    groups: Groups
    names: tuple[str, ...]
    place: int
    columns: range

    def __str__(self) -> str:
        effects = ("1", *self.names[1:]) if self.names[0] == "Intercept" else ("0", *self.names)
        return f"({' + '.join(effects)} | {self.groups.name})"


class Mixed(Glm):
    """A GLM with normal random effects. Here `t` numbers the random terms, and `c` a term's columns."""

    def __init__(self, family: Family, design: Design, observed: Observed) -> None:
        if family.link not in _LINKS.get(family.name, ()):
            known = "; ".join(f"{name} with {' or '.join(links)}" for name, links in _LINKS.items())
            raise AkaikeError(
                f"random terms are for these families and links: {known}. "
                "For a positive response, model its log"
            )
        super().__init__(family, design, observed)
        self._terms: list[_Term] = []
        for place, effects in enumerate(design.random):
            width = len(effects.names)
            # Uncorrelated effects, as in (x || g), are a term each.
            blocks = [range(width)] if effects.is_correlated else [range(c, c + 1) for c in range(width)]
            for columns in blocks:
                t, names = len(self._terms), effects.names[columns.start : columns.stop]
                self._terms.append(_Term(effects.groups, names, place, columns))
                self.data.roles[group_role(t)] = observed.groups[effects.groups.name].astype(np.float64)
                for c, column in enumerate(columns):
                    self.data.roles[column_role(t, c)] = observed.z[place][:, column].copy()
        count = sum(len(term.names) * (len(term.names) + 1) // 2 for term in self._terms)
        if count > _MAX_VARIANCE_PARAMETERS:
            raise AkaikeError(
                f"the random terms have {count:,} variances and correlations, and the limit is "
                f"{_MAX_VARIANCE_PARAMETERS}: write || for |, or (1 | g/f) for (f | g)"
            )
        for t in range(len(self._terms)):
            self._check_term(t)
        for terms in self._terms_by_groups():
            self._check_identified(terms)

    def _codes(self, t: int) -> Integers:
        return self.data.roles[group_role(t)].astype(np.int64)

    def _z(self, t: int) -> list[Floats]:
        return [self.data.roles[column_role(t, c)] for c in range(len(self._terms[t].names))]

    def _check_term(self, t: int) -> None:
        """Refuses a term whose variances the data cannot estimate."""
        term, codes, roles = self._terms[t], self._codes(t), self.data.roles
        name, n_groups, y = term.groups.name, len(term.groups.labels), roles["y"]
        if self.design.response in (name, *term.names):
            raise AkaikeError(f"the response {self.design.response!r} is also in {term}: remove it there")
        if n_groups < 2:
            raise AkaikeError(f"{name!r} has only one group in the rows used: remove {term}")
        if self.family.is_linear and n_groups * len(term.names) >= np.sum(roles.get("freq_weights", len(y))):
            raise AkaikeError(
                f"{term} has {n_groups:,} groups, and so an effect for every row, which cannot be told from "
                "the residuals: remove it, or a slope from it"
            )
        for column, z in zip(term.names, self._z(t), strict=True):
            if column != "Intercept" and len(term.names) > 1 and _is_constant_within(z, codes):
                raise AkaikeError(
                    f"{column!r} is constant within each group of {name!r}, so it has no slope there: "
                    f"remove it from {term}"
                )
        if "Intercept" in term.names and (self.family.is_linear or self._is_binary):
            level = y - roles.get("offset", 0.0) if self.family.is_linear else y > 0
            if _is_constant_within(level, codes):
                raise AkaikeError(
                    f"the response is constant within each group of {name!r}, so that variance has no finite "
                    f"estimate: remove {term}, and keep one row of each group"
                )

    @property
    def _is_binary(self) -> bool:
        """Whether each row is all successes or all failures."""
        y, trials = self.data.roles["y"], self.data.roles.get("trials", 1)
        return self.family.name == "binomial" and bool(((y == 0) | (y == trials)).all())

    def _terms_by_groups(self) -> list[list[int]]:
        """The terms, in sets that divide the rows alike, whatever their factors are called."""
        sets: list[list[int]] = []
        for t, term in enumerate(self._terms):
            for terms in sets:
                same_count = len(self._terms[terms[0]].groups.labels) == len(term.groups.labels)
                if same_count and _is_constant_within(self._codes(terms[0]), self._codes(t)):
                    terms.append(t)
                    break
            else:
                sets.append([t])
        return sets

    def _check_identified(self, terms: list[int]) -> None:
        """Refuses terms of the same groups if two values of their variances give the same likelihood."""
        widths, roles = [len(self._terms[t].names) for t in terms], self.data.roles
        if widths == [1]:
            return
        frequencies = roles.get("freq_weights", np.ones(len(roles["y"])))
        roots = np.sqrt(frequencies * roles.get("var_weights", 1.0))
        z = [np.linalg.qr((np.array(self._z(t)) * roots).T)[0] for t in terms]
        n_residuals = frequencies.sum() if self.family.is_linear else None
        if not _are_identified(z, self._codes(terms[0]), n_residuals):
            raise AkaikeError(
                f"the variances in {' + '.join(str(self._terms[t]) for t in terms)} cannot be told from each "
                f"other{' or from the residual variance' * self.family.is_linear}. Give the groups each "
                "effect once, as in (1 | g) + (0 + x | g), and a slope only for what varies within them"
            )

    def check_best(self, estimates: Callable[[], tuple[Floats, Floats]]) -> None:
        if not self._is_binary:
            return
        eta, successes = self._fitted_predictors(*estimates()), self.data.roles["y"] > 0
        if eta[successes].min() > eta[~successes].max():
            raise AkaikeError(
                "separation within groups: the best model's terms and random effects together predict every "
                "row's outcome, so its estimates are arbitrarily large. Drop the terms that do so"
            )

    @property
    def is_least_squares(self) -> bool:
        return False

    def facts(self, nobs: int) -> dict[str, str]:
        facts = super().facts(nobs)
        facts["Family"] += ", mixed, by ML" + ("" if self.family.is_linear else " (Laplace)")
        groups = {term.groups.name: len(term.groups.labels) for term in self._terms}
        return facts | {"Groups": "; ".join(f"{count:,} of {name}" for name, count in groups.items())}

    def _crossing(self, clusters: Integers) -> _Term | None:
        """The first term with a group that is in several of these clusters, if there is one."""
        terms = enumerate(self._terms)
        return next((term for t, term in terms if not _is_constant_within(clusters, self._codes(t))), None)

    @property
    def _outermost(self) -> int:
        """The term with the fewest groups."""
        return min(range(len(self._terms)), key=lambda t: len(self._terms[t].groups.labels))

    def check_resampling(self, kind: str, c_hat: float | None, has_groups: bool) -> None:
        if has_groups and kind == "parametric":
            raise AkaikeError(
                "a parametric bootstrap draws new effects for the formula's own groups: drop groups"
            )
        cannot_simulate = self.family.is_discrete and "var_weights" in self.data.roles
        if cannot_simulate and not has_groups and self._crossing(self._codes(self._outermost)):
            raise AkaikeError(
                f"this fit has no bootstrap: crossed groups cannot be drawn whole, and the "
                f"{self.family.name} family cannot be simulated with var_weights. Refit without those"
            )
        super().check_resampling(kind, c_hat, has_groups)

    def clusters(self, kind: str, given: Integers | None) -> Integers | None:
        if kind != "pairs":
            return None
        outermost = self._outermost
        clusters = self._codes(outermost) if given is None else given
        if term := self._crossing(clusters):
            crossed = repr(self._terms[outermost].groups.name) if given is None else "those given"
            raise AkaikeError(
                f"a pairs bootstrap draws whole clusters, but the groups of {term.groups.name!r} cross "
                f'{crossed}: use kind="parametric"'
            )
        return clusters

    def variance_components(self, derived: Floats) -> list[Component]:
        components, matrices = [], covariances(derived, (len(term.names) for term in self._terms))
        for term, covariance in zip(self._terms, matrices, strict=True):
            sd = np.sqrt(covariance.diagonal())
            with np.errstate(invalid="ignore"):
                correlation = (covariance / np.outer(sd, sd)).clip(-1, 1)
            for a, name in enumerate(term.names):
                earlier = dict(zip(term.names[:a], correlation[a].tolist(), strict=False))
                components.append(Component(term.groups.name, name, sd[a], earlier))
        if self.family.is_linear:
            components.append(Component("Residual", "", np.sqrt(derived[0]), {}))
        elif self.family.name == "negative_binomial":
            components.append(Component("Overdispersion", "1 / sqrt(theta)", np.sqrt(derived[0]), {}))
        return components

    def _modes(self) -> Iterator[tuple[int, int, slice]]:
        """For each term and each of its columns, where the derived figures hold the modes."""
        start = 1 + sum(len(term.names) ** 2 for term in self._terms)
        for t, term in enumerate(self._terms):
            for c in range(len(term.names)):
                yield t, c, slice(start, start + len(term.groups.labels))
                start += len(term.groups.labels)

    @property
    def _n_derived(self) -> int:
        return int(list(self._modes())[-1][2].stop)

    def random_effects(self, averager: Averager) -> dict[str, tuple[list[Any], dict[str, Floats]]]:
        averages = averager(np.zeros(0), lambda _, derived: derived, self._n_derived)
        effects: dict[str, tuple[list[Any], dict[str, Floats]]] = {}
        for t, c, modes in self._modes():
            groups, names = self._terms[t][:2]
            effects.setdefault(groups.name, (groups.labels, {}))[1][names[c]] = averages[modes]
        return effects

    def _effects_in(self, new: Any) -> list[tuple[Floats, Integers]]:
        """For each random column: its values (NaN without a group), and the place of each row's mode."""
        if new is None:
            return [(self._z(t)[c], modes.start + self._codes(t)) for t, c, modes in self._modes()]
        columns = [each.encode(new, None)[0] for each in self.design.random]
        try:
            groups = [each.groups.codes_in(new) for each in self.design.random]
        except AkaikeError as error:
            raise AkaikeError(
                f"random=True needs the fitted groups, and random=False predicts for any other. {error}"
            ) from None
        effects = []
        for t, c, modes in self._modes():
            term = self._terms[t]
            z, codes = columns[term.place][:, term.columns[c]], groups[term.place]
            effects.append((np.where(codes < 0, np.nan, z), modes.start + codes))
        return effects

    def _fitted_predictors(self, params: Floats, derived: Floats | None = None) -> Floats:
        effects = [] if derived is None else [z * derived[places] for z, places in self._effects_in(None)]
        return sum(effects, super()._fitted_predictors(params))

    def predict_in_groups(self, new: Any, offset: Any, is_linear: bool, averager: Averager) -> Floats:
        (x, offset), effects = self.encode(new, offset), self._effects_in(new)

        def predictions(params: Floats, derived: Floats) -> Floats:
            eta = params @ x.T + (0.0 if offset is None else offset)
            for z, places in effects:
                eta += z * derived[:, places]
            return eta if is_linear else self.family.mean(eta)

        return averager(np.zeros(0), predictions, len(x) + self._n_derived)


def _is_constant_within(values: np.ndarray, codes: Integers) -> bool:
    by_group = np.empty(codes.max() + 1, values.dtype)
    by_group[codes] = values
    return bool((by_group[codes] == values).all())


def _are_identified(terms: list[Floats], codes: Integers, n_residuals: float | None) -> bool:
    """Whether the rows' covariance V has linearly independent derivatives by the variance parameters.

    `terms` holds each term's columns. For the covariance of columns a and b, the derivative is
    z_a z_b' + z_b z_a' within each group; for a residual variance, it is the identity. Their inner products
    need only each group's Z'Z.
    """
    z = np.hstack(terms).T
    products = np.empty((len(z), len(z), codes.max() + 1))
    for i, j in combinations_with_replacement(range(len(z)), 2):
        products[i, j] = products[j, i] = np.bincount(codes, z[i] * z[j])
    term_of = np.repeat(np.arange(len(terms)), [term.shape[1] for term in terms])
    a, b = np.nonzero(np.triu(term_of[:, None] == term_of))
    gram = 2 * np.array(
        [
            (products[i, a] * products[j, b] + products[i, b] * products[j, a]).sum(axis=1)
            for i, j in zip(a, b, strict=True)
        ]
    )
    if n_residuals is not None:
        traces = 2 * products[a, b].sum(axis=1)
        gram = np.vstack([np.column_stack([gram, traces]), np.append(traces, n_residuals)])
    sizes = np.sqrt(np.fmax(gram.diagonal(), np.finfo(float).tiny))
    return bool(np.linalg.eigvalsh(gram / np.outer(sizes, sizes))[0] > _DEPENDENT)
