"""Describes a built-in model's fit as an outside one, so that `compare` checks and uses both alike."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Bools, Floats
from ..._models.model import Model
from .columns import Predictor, describe, offset_hashes, row_keys
from .fit import DescribedFit, Fit
from .linked import Linked, offset_identity
from .metadata import (
    DataHashes,
    Measure,
    Metadata,
    Pearson,
    hash_response,
    partial_likelihood,
    unordered_hash,
)
from .new_rows import NewRows
from .scale import Scale


def described(fit: Fit, model: Model, has: Bools, is_robust: bool) -> DescribedFit:
    """`has` marks the fit's parameters among the model's."""
    import pandas as pd

    assert fit.params is not None
    family, roles, (x, offset) = model.family, model.data.roles, model.as_given()
    keys = row_keys(roles["y"], None)
    columns = describe(Predictor([*fit.params], x[:, has]), keys, model.terms.respell is not None)
    metadata = Metadata(
        family="Cox proportional hazards" if family.name == "cox" else family.label.split(",")[0],
        link="log hazard" if family.name == "cox" else family.link,
        library="akaike",
        # This marks the families that `c_hat` applies to.
        pearson=Pearson(np.nan, False) if family.name in ("binomial", "poisson") else None,
        data_hashes=_hashes(model),
        offset=offset_hashes(offset, keys),
        constrained=False,
        columns=tuple(column for _, column in columns),
        failure=None,
        last_loglik=fit.loglik,
        identified=True,
        divergence={},
        robust=is_robust,
        estimates_dispersion=not (family.is_discrete or family.name == "cox"),
    )
    predict = Linked.plain(
        _Columns(model, has),
        fit.params,
        Scale.of(family),
        metadata,
        pd.Index(np.arange(len(x)) if model.design.rows is None else model.design.rows),
        offset=_Offset(model, offset_identity(offset)) if "offset" in roles else None,
        kind="a share of the trials" if np.any(roles.get("trials", 1) != 1) else "a mean",
    )
    return DescribedFit(fit.loglik, fit.k, fit.nobs, fit.params, fit.cov, fit.df_resid, predict, metadata)


@dataclass(frozen=True, eq=False)
class _Columns:
    model: Model
    has: Bools

    def encode(self, rows: NewRows) -> list[Floats]:
        offset = rows.given_offset if "offset" in self.model.data.roles else None
        return list(self.model.encode(rows.new, offset)[0][:, self.has].T)

    def identities(self) -> Mapping[str, Hashable]:
        return {}

    def variables(self) -> Mapping[str, Any]:
        return {}


@dataclass(eq=False)
class _Offset:
    model: Model
    identity: Hashable

    def encode(self, rows: NewRows) -> Floats:
        return np.asarray(self.model.encode(rows.new, rows.given_offset)[1])

    def variables(self, known: Mapping[str, Any]) -> Mapping[str, Any]:
        return {}


def _hashes(model: Model) -> DataHashes:
    roles, name = model.data.roles, model.family.name
    measure: Measure = "ranks" if name == "cox" else "count" if model.family.is_discrete else "density"
    if name == "binomial" and np.all(roles.get("trials", 1) == 1):
        measure = "category"
    # The variance weights of a discrete family count in its likelihood as frequencies do.
    counts = roles.get("freq_weights", np.ones(len(roles["y"])))
    if model.family.is_discrete:
        counts = counts * roles.get("var_weights", 1)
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
