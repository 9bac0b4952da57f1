"""One candidate of an average, as a `Fit`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import Floats, near_match
from .._errors import AkaikeError
from .._models.model import Model
from .._sources.outside.fit import DescribedFit, Fit
from .._sources.outside.metadata import DataHashes, Measure, hash_response, partial_likelihood, unordered_hash
from .._sources.outside.named import NamedFit
from .._sources.regression.fitted import RegressionSource
from .._sources.source import Batch, Source
from .._sources.stored import StoredSource


def one_model(source: Source, name: Any) -> Fit:
    if isinstance(source, StoredSource):
        return _stored(source, name)
    assert isinstance(source, RegressionSource)
    included = source.best(1).included[0] if name is None else source.candidates.find_candidate(name)
    label, found = source.candidates.label(included), source.fit_terms(included)
    if isinstance(found, str) or len(found.aliases):
        raise AkaikeError(f"the model {label!r} {found if isinstance(found, str) else 'is rank-deficient'}")
    model, family = source.model, source.model.family
    names, params, cov = _estimates(source, found.model, label)
    terms = model.terms
    fit, metadata = NamedFit(
        family="Cox proportional hazards" if family.name == "cox" else family.label.split(",")[0],
        link="log hazard" if family.name == "cox" else family.link,
        data_hashes=_hashes(model),
        loglik=float(found.model.loglik[0]),
        k=int(found.model.k[0]),
        nobs=source.problem.model.nobs,
        names=names,
        params=params,
        cov=cov,
        terms={
            each: term
            for term, span in zip(terms.names, terms.spans, strict=True)
            for each in terms.parameters[slice(*span)]
            if each in names
        },
        estimates_dispersion=source.layout.has_dispersion,
        df_resid=float(found.model.df_resid[0]) if np.isfinite(found.model.df_resid[0]) else None,
        predict=_Mean(model),
        library="akaike",
    ).read()
    # Such a covariance already allows for overdispersion.
    is_robust = source.criterion.c_hat is not None or source.problem.settings.cov_type != "nonrobust"
    return DescribedFit(**vars(fit), metadata=replace(metadata, robust=is_robust))


def _stored(source: StoredSource, name: Any) -> Fit:
    held, candidates = source.held, source.candidates
    labels = source.model_names(candidates.term_names(held.included))
    if name is None or str(name) in labels:
        row = 0 if name is None else labels.index(str(name))
    elif (
        not source.has_labels
        and (same := (held.included == candidates.find_candidate(name)).all(axis=1)).any()
    ):
        row = int(same.argmax())
    else:
        raise AkaikeError(f"no scored model is named {name!r}: {near_match(name, labels)}")
    model = held.take(slice(row, row + 1))
    if source.fits is not None:
        return source.fits[source.places(model)[0]]
    names, params, cov = _estimates(source, model, labels[row])
    return Fit(model.loglik[0], model.k[0], source.nobs, dict(zip(names, params, strict=True)), cov)


def _estimates(source: Source, model: Batch, label: str) -> tuple[list[str], Floats, Floats]:
    """The names, values and covariance of the parameters that it has."""
    if model.unbounded.any():
        raise AkaikeError(
            f"the model {label!r} is separated, so it has infinite coefficients: see table(params=True)"
        )
    has = source.candidates.parameter_mask(model.included[0])
    factors = source.layout.direction_to_user(model.factors[0])[:, has]
    names = np.array(source.candidates.terms.parameters, object)[has].tolist()
    return names, source.layout.to_user(model.params[0])[has], factors.T @ factors


@dataclass(frozen=True)
class _Mean:
    """Predicts as `Average.predict` does."""

    model: Model

    def __call__(self, params: Mapping[str, Any], new: Any) -> Floats:
        rows, offset = self.model.encode(new, None)
        linear = rows @ [params.get(name, 0.0) for name in self.model.terms.parameters]
        return self.model.family.mean(linear if offset is None else linear + offset)


def _hashes(model: Model) -> DataHashes:
    roles, name = model.data.roles, model.family.name
    measure: Measure = "ranks" if name == "cox" else "count" if model.family.is_discrete else "density"
    if name == "binomial" and np.all(roles.get("trials", 1) == 1):
        measure = "category"
    # The variance weights of a discrete family count in its likelihood as frequencies do.
    counts = roles.get("freq_weights", np.ones(len(roles["y"]))) * (
        roles.get("var_weights", 1) if model.family.is_discrete else 1
    )
    hashes = hash_response(model.design.response, roles["y"], None, counts, measure)
    if name != "cox":
        return hashes
    risk_sets = [roles[role] for role in ("status", "start", "strata") if role in roles]
    events = np.column_stack([roles[role] for role in ("y", "strata") if role in roles])[roles["status"] == 1]
    is_tied = len(np.unique(events, axis=0)) < counts @ roles["status"]
    return hashes._replace(
        likelihood=partial_likelihood("efron" if is_tied else None),
        conditions=unordered_hash(roles["y"], *risk_sets),
    )
