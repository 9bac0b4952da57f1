"""Builds a `Fit`'s `predict` from a statsmodels result, which can then be let go."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from ...._checks import Floats, Integers
from ..columns import Predictor
from ..linked import Columns, Index, Linked
from ..metadata import DesignColumn, Metadata
from ..new_rows import NewRows
from ..rank import dependencies
from ..scale import Scale
from . import means
from .formula_columns import FormulaColumns, SubmodelColumns
from .given_columns import GivenColumns
from .offsets import FittedOffset
from .reading import Reading, class_names, link_name, valid_covariance

_SHARES, _POSITIVE, _REAL = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)
_LOG, _LOGIT = Scale("log", _POSITIVE, links.Log()), Scale("logit", _SHARES, links.Logit())
_IDENTITY = Scale("identity", _REAL, links.Identity())

Form = Callable[[Floats], Floats] | None


def predict_function(
    result: Any, reading: Reading, meta: Metadata, positions: Mapping[str, int], larger: Linked | None = None
) -> Callable[[Mapping[str, Any], Any], Any] | None:
    """A `Fit`'s `predict`, given the `positions` of its `params` among the result's. None if it is unknown.

    A `larger` model, with the same rows and all of this one's columns, lends its formula, data and offset.
    """
    model = result.model
    kind, params = class_names(model)[0], np.array(reading.params, np.float64)
    data, (used, labels) = getattr(model.data, "frame", None), _used_rows(model, reading)
    first = next(each for each in reading.predictors if each.role != "inflation")
    lender = max(larger.indices, key=lambda index: index.is_main).columns if larger else None
    if isinstance(lender, FormulaColumns) and first.names and lender.has(first.names):
        main: Columns = SubmodelColumns(lender, tuple(first.names))
    else:
        spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
        main = _columns(first, meta.columns, spec, model.data.orig_exog, data, used)
    if kind == "GenericLikelihoodModel":
        has_own = not type(model).predict.__module__.startswith("statsmodels.")
        return OwnMethod(model, main, tuple(positions)) if has_own and len(positions) == len(params) else None
    if kind == "DiscretizedModel":
        return None

    indices, is_cox = [], kind == "PHReg"
    for predictor in (each for each in reading.predictors if each.averaged):
        columns: Columns | None = None if predictor.role.startswith("threshold") else main
        if predictor.role == "inflation" and not np.array_equal(predictor.exog, first.exog):
            given = model.model_infl.data.orig_exog
            own_spec = getattr(given, "design_info", None) or getattr(given, "model_spec", None)
            columns = _columns(predictor, meta.columns, own_spec, given, data, used)
        exog = predictor.exog
        center = exog.mean(axis=0) if is_cox else None
        aliases = None if not reading.aliased else dependencies(exog if center is None else exog - center)
        span = slice(predictor.start, predictor.start + exog.shape[1])
        indices.append(Index(columns, span, predictor.role == "mean", aliases, center))
    form, scale, extras = _mean(model, kind, reading)
    indices += [Index(None, slice(at, at + 1)) for at in extras]

    limit_cov = reading.cov if reading.limit_cov is None else reading.limit_cov
    return Linked(
        indices,
        form,
        scale,
        link=reading.link,
        kind=_what_is_predicted(reading),
        categories=reading.categories,
        offset=larger.offset if larger else _offset(model, reading, data, used, is_centred=is_cox),
        labels=larger.labels if larger else labels,
        sequence=meta.data_hashes.sequence,
        params=params,
        positions=positions,
        divergence=reading.divergence,
        cov=_whole_covariance(reading, meta) if extras else None,
        robust=meta.robust,
        separations=[each for each in reading.separations if each.divergence.any()],
        limit_cov=limit_cov if meta.divergence else None,
    )


def _what_is_predicted(reading: Reading) -> str:
    if reading.categories:
        return "each category's probability"
    has_trials = reading.trials is not None and (reading.trials != 1).any()
    return "a share of the trials" if has_trials else "a mean"


def _whole_covariance(reading: Reading, meta: Metadata) -> Floats:
    """Of all the parameters, dispersions included. NaN if unknown."""
    count = len(reading.params)
    cov = valid_covariance(reading.cov, np.arange(count), reading.divergence) if meta.identified else None
    return np.full((count, count), np.nan) if cov is None else cov


@dataclass(frozen=True, eq=False)
class OwnMethod:
    """The `predict` of a user's own subclass of GenericLikelihoodModel, which needs the model."""

    model: Any
    columns: Columns
    names: tuple[str, ...]

    def __call__(self, params: Mapping[str, Any], new: Any) -> Any:
        exog = np.column_stack(self.columns.encode(NewRows(new)))
        return self.model.predict(np.array([params[name] for name in self.names]), exog)


def _used_rows(model: Any, reading: Reading) -> tuple[Integers | slice, pd.Index]:
    """Their positions in the data that the model was given, and their labels."""
    endog, dropped = model.data.endog, getattr(model.data, "missing_row_idx", ())
    kept = np.ones(len(endog), bool) if reading.used is None else reading.used
    if len(endog) != len(kept if reading.used is not None else reading.y):
        # Only a truncated count model drops rows without a record.
        kept = endog > model.truncation
    labels = model.data.row_labels
    if kept.all() and not len(dropped):
        return slice(len(kept)), pd.RangeIndex(len(kept)) if labels is None else labels
    used = np.delete(np.arange(len(kept) + len(dropped)), dropped)[kept]
    return used, pd.Index(used) if labels is None else labels[kept]


def _columns(
    predictor: Predictor,
    described: Sequence[DesignColumn],
    spec: Any,
    given: Any,
    data: Any,
    used: Integers | slice,
) -> Columns:
    """By the formula's `spec` if there is one, or else by the design matrix that was `given`."""
    hashes = {column.name: column.values[0] for column in described}
    names = [str(name) for name in predictor.names]
    keys: dict[str, Hashable] = {name: hashes.get(predictor.named(name)) for name in names}
    if spec is not None and data is not None and len(spec.column_names) == len(names):
        return FormulaColumns(spec, data, used, predictor.exog, keys)
    is_named, is_main = hasattr(given, "iloc"), predictor.role != "inflation"
    return GivenColumns(predictor.exog, keys, is_named=is_named, is_main=is_main)


def _mean(model: Any, kind: str, reading: Reading) -> tuple[Form, Scale, list[int]]:
    """The mean's form and scale, and the positions of the parameters that it needs beyond coefficients."""
    last = len(reading.params) - 1
    if kind == "MNLogit":
        return means.multinomial, _LOGIT, []
    if kind == "OrderedModel":
        return partial(means.ordinal, model.distr), _LOGIT, []
    if kind.startswith("ZeroInflated"):
        return partial(means.zero_inflated, model.inflation == "probit"), _LOG, []
    if kind == "PoissonZiGMLE":
        return means.zero_inflated_gmle, _LOG, [last]
    if kind == "HurdleCountModel":
        laws = _law(model.model1), _law(model.model2)
        places = reading.predictors[1].start - 1, last
        alphas = [at for at, law in zip(places, laws, strict=True) if law.name != "Poisson"]
        return partial(means.hurdle, *laws), _LOG, alphas
    if kind.startswith("Truncated") and model.truncation >= 0:
        law, least = _law(model), model.truncation + 1.0
        scale = Scale("log", (least, math.inf), links.Log(), shift=least)
        return partial(means.truncated, law, model.truncation), scale, [last] * (law.name != "Poisson")
    if kind in ("Logit", "Probit", "BetaModel"):
        return None, _scale(model.link, _SHARES, "binomial" if kind != "BetaModel" else "beta"), []
    if kind == "GLM":
        link, family = model.family.link, reading.family
        is_real = family == "Gaussian" and reading.link == "identity"
        mean_range = _SHARES if family == "Binomial" else _REAL if is_real else _POSITIVE
        return None, _scale(link, mean_range, family.lower()), []
    return None, _IDENTITY if reading.link == "identity" else _LOG, []


def _scale(link: Any, mean_range: tuple[float, float], family: str = "") -> Scale:
    name, kinds = link_name(link), class_names(link)
    domain = _POSITIVE if "Power" in kinds and name != "identity" else _REAL
    if "NegativeBinomial" in kinds:
        name, domain = f"{name} {link.alpha!r}", (-math.inf, -0.0)
    return Scale(name, mean_range, link, family, domain)


def _law(model: Any) -> means.CountLaw:
    main = model.model_main
    name = class_names(main)[0]
    # NegativeBinomialP keeps its p, and GeneralizedPoisson p - 1.
    return means.CountLaw(name, getattr(main, "parameterization", 0) - (name == "NegativeBinomialP"))


def _offset(
    model: Any, reading: Reading, data: Any, used: Integers | slice, *, is_centred: bool
) -> FittedOffset | None:
    if not np.count_nonzero(reading.offset):
        return None
    given = (getattr(model, name, None) for name in ("offset", "exposure"))
    parts = [np.asarray(part, np.float64) + np.zeros(len(model.endog)) for part in given if np.any(part)]
    if reading.used is not None:
        parts = [part[reading.used] for part in parts]
    return FittedOffset(parts, data, used, float(np.mean(reading.offset)) if is_centred else 0.0)
