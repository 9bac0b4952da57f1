"""Outside fits as sources, without matching their parameters: all of them together, or one alone."""

from dataclasses import replace

import numpy as np

from ..._candidates import Candidates
from ..._errors import AkaikeError
from ..._terms import Terms
from ..stored import StoredFits, StoredSource
from .average import outside_source
from .fit import Fit
from .lined_up import interval_df
from .model_set import OutsideSet
from .scored import Scored


class Unmatched(StoredSource):
    """Weights and degrees of freedom, for quantities that each model works out itself."""

    #: For each of `fits`, its position among the models as they were given.
    positions: list[int]


def unmatched_source(models: OutsideSet, scored: Scored, task: str) -> Unmatched:
    """`task` is for messages, as the end of "the model cannot ..."."""
    positions = np.flatnonzero(np.isfinite(scored.score))
    scored = scored.take(positions)
    names, fits = scored.names, []
    for name in names:
        fit = models.models[name]
        if not isinstance(fit, Fit) or fit.params is None:
            raise AkaikeError(
                f"model {name!r} cannot {task}, as it has no parameters: pass a statsmodels result, or "
                "akaike.Fit(loglik, k, nobs, params=..., cov=..., predict=...)"
            )
        fits.append(fit)
    # A source needs a parameter, so each model gets a placeholder, whose error is NaN if its own are unknown.
    errors = [np.nan if fit.cov is None or np.isnan(fit.cov).any() else 0.0 for fit in fits]
    df_resid = [
        interval_df(fit, models.metadata.get(name), scored) for name, fit in zip(names, fits, strict=True)
    ]
    stored = StoredFits(
        np.zeros((len(fits), 0), bool),
        scored.loglik,
        scored.k,
        np.array(df_resid),
        np.zeros((len(fits), 1)),
        np.reshape(errors, (-1, 1, 1)),
    )
    source = Unmatched(
        Candidates.listed(Terms(("placeholder",), (), ()), (), stored.included),
        scored.criterion,
        stored,
        nobs=scored.nobs,
        facts={},
        largest="does not exist, as a comparison does not match the models' parameters",
        labels=[str(name) for name in names],
        log_prior=scored.log_prior,
        fits=fits,
    )
    source.positions = positions[source.order].tolist()
    return source


def alone(models: OutsideSet, scored: Scored, position: int) -> StoredSource:
    """One model's parameters and covariance, with any `c_hat` and separation allowed for."""
    name = scored.names[position]
    metadata = {name: models.metadata[name]} if name in models.metadata else {}
    fit = models.models[name]
    if isinstance(fit, Fit) and not fit.params:
        fit = replace(fit, params={"(none)": 0.0}, cov=[[0.0]])
    return outside_source(
        replace(models, models={name: fit}, metadata=metadata, prior=None),
        scored.take(np.array([position]))._replace(prior=None),
    )
