"""Reads lifelines' fitters by their attributes, so that lifelines is never imported.

They keep their times, events and weights, but no covariates, and no record of a failure to converge: the
parametric ones raise, and a Cox model warns.
"""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Floats
from ..._design.table import Table
from ..._errors import AkaikeError
from ..._models.family import Family
from .columns import without_levels
from .fit import Fit
from .linked import Linked
from .metadata import FULL_LIKELIHOOD, DataHashes, Metadata, hash_response, partial_likelihood, unordered_hash
from .named import NamedFit
from .new_rows import NewRows
from .scale import Scale


def lifelines_classes(value: Any) -> list[str]:
    return [kind.__name__ for kind in type(value).__mro__ if kind.__module__.startswith("lifelines.")]


def read_lifelines(fitter: Any) -> tuple[Fit, Metadata]:
    name = type(fitter).__name__
    # A CoxPHFitter holds the model that suits its baseline hazard.
    fitter = vars(fitter).get("_model", fitter)
    if "log_likelihood_" not in vars(fitter):
        raise AkaikeError(
            f"this {name} has no likelihood: call its fit() first, or if it is nonparametric, leave it out"
        )
    if np.any(getattr(fitter, "penalizer", 0)):
        raise AkaikeError(
            f"this {name} is penalised, so it is no maximum-likelihood fit: refit with penalizer=0"
        )
    weights = np.asarray(fitter.weights, np.float64)
    if np.any(weights % 1):
        raise AkaikeError("its weights are not whole numbers, so they count no rows: leave them out")
    is_cox = "SemiParametricRegressionFitter" in lifelines_classes(fitter)
    return (_read_cox if is_cox else _read_parametric)(fitter, weights).read()


@dataclass(frozen=True, eq=False)
class _CentredColumns:
    """A Cox model's covariates, less their means in the fitted rows."""

    #: lifelines' coding of the covariates.
    regressors: Any
    means: dict[str, float]

    def identities(self) -> Mapping[str, Hashable]:
        return {}

    def variables(self) -> Mapping[str, Any]:
        return {}

    def encode(self, rows: NewRows) -> list[Floats]:
        from formulaic.errors import DataMismatchWarning

        if rows.new is None:
            raise AkaikeError("lifelines does not keep the rows that it fitted: pass them as `new`")
        frame = Table(rows.new, "new").to_pandas(None).reset_index(drop=True)
        if not self.means:
            return []
        try:
            with warnings.catch_warnings():
                # Otherwise an unseen level would count as the reference level.
                warnings.simplefilter("error", DataMismatchWarning)
                x = self.regressors.transform_df(frame)["beta_"].reindex(frame.index)
        except Exception as error:
            raise AkaikeError(
                f"lifelines cannot code new ({error}): give it the fitted columns and levels"
            ) from error
        return list((x.to_numpy(np.float64) - list(self.means.values())).T)


def _read_cox(fitter: Any, weights: Floats) -> NamedFit:
    if "CoxTimeVaryingFitter" in lifelines_classes(fitter):
        rows = fitter.start_stop_and_events
        times, entry, labels, index, response = rows["stop"], rows["start"], None, rows.index, fitter.stop_col
    else:
        times, entry, response = fitter.durations, fitter.entries, fitter.duration_col
        labels, index = times.index, fitter._predicted_partial_hazards_.index
    # lifelines moves the strata, whether one name or a list, to the front of the index.
    n_strata = 0 if fitter.strata is None else np.size(fitter.strata)
    strata = [index.get_level_values(level) for level in range(n_strata)]
    y, events = np.asarray(times, np.float64), np.asarray(fitter.event_observed, bool)
    event_times = list(zip(y[events], *(column[events] for column in strata), strict=True))
    tied = len(set(event_times)) < len(event_times)
    entries = [] if entry is None else [entry]
    hashes = hash_response(str(response), y, labels, weights, "ranks")._replace(
        likelihood=partial_likelihood("efron" if tied else None),
        conditions=unordered_hash(y, events, *entries, *strata),
    )
    names = [str(name) for name in fitter.params_.index]
    means = dict(zip(names, fitter._norm_mean.tolist(), strict=True))
    fit = _named(fitter, "Cox proportional hazards", "log hazard", hashes, names, weights[events].sum())
    estimates = dict(zip(names, fit.params.tolist(), strict=True))
    columns = _CentredColumns(fitter.regressors, means)
    scale, rows = Scale.of(Family("cox", "log")), times.index
    return fit._replace(predict=Linked.plain(columns, estimates, scale, fit.read()[1], rows))


def _read_parametric(fitter: Any, weights: Floats) -> NamedFit:
    censoring = fitter._censoring_type.value
    times = (fitter.lower_bound, fitter.upper_bound) if censoring == "interval" else (fitter.durations,)
    y, events = np.asarray(times[0], np.float64), np.asarray(fitter.event_observed, bool)
    entry = np.asarray(fitter.entry, np.float64)
    response = getattr(fitter, "duration_col", None) or "duration"
    hashes = hash_response(
        str(response), y, getattr(fitter.event_observed, "index", None), weights, "density"
    )
    if entry.any() or not events.all():
        kind = FULL_LIKELIHOOD if events.all() else f"a likelihood of {censoring}-censored times"
        hashes = hashes._replace(likelihood=kind, conditions=unordered_hash(*times, events, entry))

    if "ParametricUnivariateFitter" in lifelines_classes(fitter):
        names = list(fitter._fitted_parameter_names)
    else:
        # Coefficients of the main predictor go by their columns' names, and others as in `rho_Intercept`.
        is_cox = "ParametricCoxModelFitter" in lifelines_classes(fitter)
        main = "beta_" if is_cox else getattr(fitter, "_primary_parameter_name", None)
        names = [f"{'' if part == main else part}{column}" for part, column in fitter.params_.index]
    family = type(fitter).__name__.removesuffix("Fitter")
    # Parameters of one name mean something else in another law, or with other knots.
    knots = getattr(fitter, "breakpoints", getattr(fitter, "knots", None))
    link = family if knots is None else f"{family} {np.round(knots, 6).tolist()}"
    return _named(fitter, family, link, hashes, names, weights.sum())


def _named(
    fitter: Any, family: str, link: str, hashes: DataHashes, names: list[str], nobs: float
) -> NamedFit:
    # Of a sandwich lifelines keeps only the diagonal, and `variance_matrix_` stays the model's own.
    is_robust = getattr(fitter, "robust", False) or getattr(fitter, "cluster_col", None)
    return NamedFit(
        family,
        link,
        hashes,
        float(fitter.log_likelihood_),
        len(names),
        int(nobs),
        names,
        np.array(fitter.params_, np.float64),
        None if is_robust else np.array(fitter.variance_matrix_, np.float64),
        terms={name: without_levels(name) for name in names},
        library="lifelines",
    )
