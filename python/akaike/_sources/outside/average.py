"""The average of a set of outside fits, whose terms are found from their parameters."""

from collections.abc import Hashable, Mapping

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools
from ..._errors import AkaikeError
from ..._terms import Terms
from ..stored import StoredFits, StoredSource
from .facts import data_facts, model_facts, regression_of
from .fit import Fit, Fits
from .lined_up import LinedUp, take_fits
from .matching import INTERCEPT, check_averageable, meaning, spellings
from .metadata import MetadataByName, is_density
from .model_set import OutsideSet
from .nesting import Nesting
from .scored import Scored


def outside_source(models: OutsideSet, scored: Scored) -> StoredSource:
    fits = {name: _with_params(name, model) for name, model in models.models.items()}
    metadata = models.metadata
    check_averageable(fits, metadata)
    spelling = spellings(fits, metadata)
    if not spelling:
        raise AkaikeError("no model has a parameter to average: give each akaike.Fit its params")
    lined_up = LinedUp.of(fits, metadata, spelling, scored)
    distinct, present = lined_up.names, lined_up.present
    position = {name: index for index, name in enumerate(distinct)}
    term_of = {
        column.name: column.term
        for meta in metadata.values()
        for column in meta.columns
        if column.name in position
    }
    terms = _terms(distinct, term_of, present)
    order = np.array([position[name] for name in terms.parameters])
    contains = present[:, order[[start for start, _ in terms.spans]]]
    in_all = contains.all(axis=0)
    stored = lined_up.stored(contains[:, ~in_all], terms.parameters, scored)

    return StoredSource(
        Candidates.listed(terms, tuple(np.flatnonzero(in_all).tolist()), stored.included),
        scored.criterion,
        stored,
        nobs=scored.nobs,
        facts=data_facts(fits, metadata) | model_facts(metadata, spelling),
        is_density=is_density(metadata),
        regression=regression_of(metadata),
        largest=_largest(fits, metadata, scored, stored),
        labels=[str(name) for name in fits],
        log_prior=scored.log_prior,
        fits=list(fits.values()),
    )


def _with_params(name: Hashable, model: float | Fit) -> Fit:
    if isinstance(model, Fit) and model.params is not None:
        return model
    raise AkaikeError(
        f"model {name!r} has no parameters to average: pass a fitted result, "
        "or akaike.Fit(loglik, k, nobs, params=..., cov=...)"
    )


def _terms(names: list[str], term_of: Mapping[str, str], present: Bools) -> Terms:
    """Groups the parameters into terms. A formula's term stays whole if its parameters come together."""
    intercept: list[str] = []
    groups: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        if meaning(name) == INTERCEPT and present[:, column].all():
            intercept.append(name)
        else:
            groups.setdefault(term_of.get(name, name), []).append(column)
    members: dict[str, list[str]] = {}
    for term, columns in groups.items():
        if (present[:, columns] == present[:, columns[:1]]).all():
            members[term] = [names[column] for column in columns]
        else:
            members |= {names[column]: [names[column]] for column in columns}
    parameters, spans = intercept, []
    for group in members.values():
        spans.append((len(parameters), len(parameters) + len(group)))
        parameters += group
    factors = [set(term.split(":")) for term in members]
    margins = {i: tuple(j for j, low in enumerate(factors) if low < high) for i, high in enumerate(factors)}
    return Terms(tuple(parameters), tuple(members), tuple(spans), margins)


def _largest(fits: Fits, metadata: MetadataByName, scored: Scored, stored: StoredFits) -> StoredFits | str:
    """The fit of which every other is a restriction, or else why there is none."""
    row = int(scored.k.argmax())
    if not np.isfinite(scored.score[row]):
        return "has no score"
    nesting, outer = Nesting(fits, metadata), scored.names[row]
    for name, k in zip(scored.names, scored.k, strict=True):
        if name != outer and not (k < scored.k[row] and nesting.contains(outer, name)):
            return f"is not among the fits, as {name!r} is no restriction of {outer!r}"
    return take_fits(stored, slice(row, row + 1))
