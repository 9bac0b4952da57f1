"""One candidate of an average, as a `Fit`."""

from typing import Any

import numpy as np

from .._checks import Floats, near_match
from .._errors import AkaikeError
from .._sources.outside.fit import Fit
from .._sources.outside.from_akaike import described
from .._sources.records import Batch
from .._sources.regression.fitted import RegressionSource
from .._sources.source import Source
from .._sources.stored import StoredSource


def one_model(source: Source, name: Any) -> Fit:
    if isinstance(source, StoredSource):
        return _stored(source, name)
    assert isinstance(source, RegressionSource)
    included = source.best(1).included[0] if name is None else source.candidates.find_candidate(name)
    label, found = source.candidates.label(included), source.fit_terms(included)
    if isinstance(found, str) or len(found.aliases):
        raise AkaikeError(f"the model {label!r} {found if isinstance(found, str) else 'is rank-deficient'}")
    names, params, cov = _estimates(source, found.model, label)
    has, df = source.candidates.parameter_mask(included), float(found.model.df_resid[0])
    fit = Fit(
        float(found.model.loglik[0]),
        float(found.model.k[0]),
        source.nobs,
        dict(zip(names, params, strict=True)),
        cov,
        df if df < np.inf else None,
    )
    # Such a covariance already allows for overdispersion.
    is_robust = source.criterion.c_hat is not None or source.problem.settings.cov_type != "nonrobust"
    return described(fit, source.model, has, is_robust)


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
