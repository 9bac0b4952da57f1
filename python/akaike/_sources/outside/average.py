"""Lines up outside fits by parameter name, so that they can be averaged."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._errors import AkaikeError, warn
from ..._terms import Terms
from ..stored import StoredFits, StoredSource
from .facts import data_facts, model_facts
from .fit import Fit, Fits
from .matching import INTERCEPT, check_averageable, meaning, spellings
from .metadata import Metadata, MetadataByName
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
    distinct = list(dict.fromkeys(spelling.values()))
    position = {name: index for index, name in enumerate(distinct)}

    present = np.zeros((len(fits), len(distinct)), bool)
    params = np.zeros(present.shape)
    cov = np.zeros((*present.shape, len(distinct)))
    for row, (name, fit) in enumerate(fits.items()):
        estimates = fit.params or {}
        columns = np.array([position[spelling[parameter]] for parameter in estimates], np.intp)
        if len(set(columns.tolist())) < len(columns):
            raise AkaikeError(f"model {name!r} has one parameter under two spellings: rename one of them")
        present[row, columns] = True
        params[row, columns] = list(estimates.values())
        cov[row, columns[:, None], columns] = np.nan if fit.cov is None else fit.cov
        if name in metadata:
            for parameter, limit in metadata[name].divergence.items():
                column = position[spelling[parameter]]
                params[row, column] = limit
                cov[row, column] = cov[row, :, column] = 0.0
            if metadata[name].robust:
                # A sandwich already allows for overdispersion, and every covariance is multiplied by c_hat.
                cov[row] /= scored.criterion.c_hat or 1.0
    if (infinite := ~np.isfinite(params).all(axis=0)).any():
        warn(
            f"separation: some fits have no finite estimate of {', '.join(np.array(distinct)[infinite])}, "
            "whatever their optimiser stopped at, so those averages are infinite or NaN"
        )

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
    stored = StoredFits(
        contains[:, ~in_all],
        scored.loglik,
        scored.k,
        np.array([_df_resid(fit, metadata.get(name), scored) for name, fit in fits.items()]),
        params[:, order],
        _factors(cov)[:, :, order],
    )

    with np.errstate(divide="ignore"):
        log_prior = None if models.prior is None else np.log(models.prior)
    return StoredSource(
        Candidates.listed(terms, tuple(np.flatnonzero(in_all).tolist()), stored.included),
        scored.criterion,
        stored,
        nobs=scored.nobs,
        facts=data_facts(fits, metadata) | model_facts(metadata, spelling),
        largest=_largest(fits, metadata, scored, stored),
        labels=[str(name) for name in fits],
        log_prior=log_prior,
    )


def _factors(cov: Floats) -> Floats:
    """Square roots of the covariances, through the correlations, so that units cost no accuracy."""
    se = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    unit = np.where(se > 0, se, 1.0)
    correlation = cov / unit[:, :, None] / unit[:, None, :]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(correlation), correlation, 0.0))
    return np.sqrt(values.clip(0))[:, :, None] * vectors.transpose(0, 2, 1) * se[:, None, :]


def _with_params(name: Hashable, model: float | Fit) -> Fit:
    if isinstance(model, Fit) and model.params is not None:
        return model
    raise AkaikeError(
        f"model {name!r} has no parameters to average: pass a statsmodels result, "
        "or akaike.Fit(loglik, k, nobs, params=..., cov=...)"
    )


def _terms(names: list[str], term_of: Mapping[str, str], present: Bools) -> Terms:
    """A formula's term stays whole if its parameters always come together."""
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


def _df_resid(fit: Fit, meta: Metadata | None, scored: Scored) -> float:
    if fit.df_resid is not None:
        return fit.df_resid
    is_quasi = scored.criterion.c_hat is not None and not (meta and meta.robust)
    if is_quasi and scored.nobs is not None and scored.nobs > fit.k:
        return scored.nobs - fit.k
    return math.inf


def _largest(fits: Fits, metadata: MetadataByName, scored: Scored, stored: StoredFits) -> StoredFits | str:
    """The fit of which every other is a restriction, or else why there is none."""
    row = int(scored.k.argmax())
    if not np.isfinite(scored.score[row]):
        return "has no score"
    nesting, outer = Nesting(fits, metadata), scored.names[row]
    for name, k in zip(scored.names, scored.k, strict=True):
        if name != outer and not (k < scored.k[row] and nesting.contains(outer, name)):
            return f"is not among the fits, as {name!r} is no restriction of {outer!r}"
    return StoredFits._make(column[row : row + 1] for column in stored)
