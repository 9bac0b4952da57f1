"""Turns rows to predict, or a focus for each model, into a quantity of outside fits."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats
from .._deferred import pd
from .._design.columns import literal
from .._design.table import Table, has_named_columns
from .._errors import AkaikeError, warn
from .._intervals.by_model import ByModel, LinkedMean
from .._intervals.own_estimates import OwnCurve, OwnFocus, OwnMean
from .._intervals.own_scales import OwnScales, WithLimits
from .._intervals.quantities import Quantity
from .._intervals.smooth import Smooth
from .._sources.outside.fit import Fit
from .._sources.outside.linked import Linked, LinkedRows, have_same_rows, predictor_frame
from .._sources.outside.new_rows import NewRows
from .._sources.source import Source
from .._sources.stored import StoredSource
from .frames import crossed


class Predictions(NamedTuple):
    #: With the categories of each row together.
    quantity: Quantity
    labels: Any
    #: (rows,) or (rows, categories)
    shape: tuple[int, ...]


def predictions(source: StoredSource, new: Any, offset: Any, *, is_linear: bool) -> Predictions:
    assert source.fits is not None
    fits, c_hat = source.fits, source.criterion.c_hat or 1.0
    names = source.fit_names()
    for name, fit in zip(names, fits, strict=True):
        if fit.predict is None:
            raise AkaikeError(
                f"model {name!r} cannot predict: pass it as akaike.Fit(..., predict=function), "
                "or write the prediction as a `focus`"
            )
    linked = {place: fit.predict for place, fit in enumerate(fits) if isinstance(fit.predict, Linked)}
    _check_alike({names[place]: model for place, model in linked.items()}, new, offset, is_linear)
    if len(linked) < len(fits):
        own = next(name for place, name in enumerate(names) if place not in linked)
        if is_linear or offset is not None:
            option = 'which="linear"' if is_linear else "offset"
            raise AkaikeError(f"model {own!r} predicts by a function of its own, which takes no {option}")
        if new is None and (new := fitted_rows(source)) is None:
            raise AkaikeError(
                f"model {own!r} does not hold the rows that it was fitted on: pass them as `new`"
            )

    linear: dict[int, LinkedRows] = {}
    rows = NewRows(new, offset) if linked else None
    # The longest first, whose columns then serve the others.
    for place in sorted(linked, key=lambda place: -len(linked[place].positions)):
        fit = fits[place]
        assert rows and fit.params is not None
        with _blaming(names[place], "predict"):
            linear[place] = LinkedRows(
                linked[place], fit.params, fit.cov, rows, c_hat=c_hat, is_linear=is_linear
            )
    curves = _curves(fits, names, set(linked), new, c_hat)

    first = next(iter(linked.values()), None)
    categories = None if is_linear or first is None else first.categories
    shapes = {names[place]: curve.shape for place, curve in curves.items()}
    for place, each in linear.items():
        shapes[names[place]] = (each.count, len(categories)) if categories else (each.count,)
    shape = _common_shape(shapes, new)
    for curve in curves.values():
        if not curve.shape:
            curve.repeat(int(np.prod(shape)))
        categories = categories or (None if curve.columns is None else tuple(curve.columns))

    size, quantity = int(np.prod(shape)), None
    if first and not curves and (is_linear or all(model.scale == first.scale for model in linked.values())):
        on_link = ByModel(source, [linear[place] for place in range(len(fits))], size)
        is_identity = first.scale.mean_range == (-np.inf, np.inf)
        quantity = on_link if is_linear or is_identity else LinkedMean(on_link, first.scale)
    else:
        estimates: dict[int, WithLimits] = {p: OwnMean(each, linked[p].scale) for p, each in linear.items()}
        estimates.update(curves)
        quantity = OwnScales(source, [estimates[place] for place in range(len(fits))], size)
    separated = [names[place] for place, model in linked.items() if model.divergence.any()]
    if separated and (count := _count_unexplained(quantity.estimate.reshape(shape), linear.values())):
        warn(
            f"{count:,} of {size:,} predictions are NaN. Separation leaves some parameters of model "
            f"{separated[0]!r} without finite estimates, and what depends on several may have no limit"
        )
    return Predictions(quantity, _labels(new, first, shape, categories), shape)


def _count_unexplained(predicted: Floats, models: Iterable[LinkedRows]) -> int:
    """The predictions that are NaN although their rows have no missing value."""
    return int(np.isnan(predicted[np.all([each.is_complete() for each in models], axis=0)]).sum())


def focus(source: StoredSource, models: Sequence[tuple[Source, Any]]) -> Quantity:
    """For each of the source's fits: a source of that model alone, and its function."""
    estimates = []
    for name, (alone, function) in zip(source.fit_names(), models, strict=True):
        with _blaming(name, "give the focus"):
            estimates.append(OwnFocus(Smooth(alone, function)))
    return OwnScales(source, estimates, 1)


@contextmanager
def _blaming(name: Hashable, task: str) -> Iterator[None]:
    try:
        yield
    except AkaikeError as error:
        raise AkaikeError(f"model {name!r} cannot {task}: {error}") from error.__cause__


def _curves(
    fits: Sequence[Fit], names: Sequence[str], linked: set[int], new: Any, c_hat: float
) -> dict[int, OwnCurve]:
    curves: dict[int, OwnCurve] = {}
    if places := [place for place in range(len(fits)) if place not in linked]:
        try:
            # Intervals call the functions later, when the caller may have changed the rows.
            new = copy.deepcopy(new)
        except TypeError as error:
            raise AkaikeError(f"new cannot be copied ({error}): pass a data frame or an array") from None
    for place in places:
        with _blaming(names[place], "predict"):
            curves[place] = OwnCurve(names[place], fits[place], new, c_hat)
    return curves


def _check_alike(models: Mapping[str, Linked], new: Any, offset: Any, is_linear: bool) -> None:
    """Refuse models whose predictions would be of different things."""

    def refuse_several(features: Mapping[Any, str], problem: str) -> None:
        if len(features) > 1:
            (first, a), (second, b) = list(features.items())[:2]
            raise AkaikeError(f"models {a!r} and {b!r} " + problem.format(first, second))

    kinds = {model.kind: name for name, model in models.items()}
    refuse_several(kinds, "predict different things, {} and {}: compare models of one kind")
    if is_linear:
        links = {model.link: name for name, model in models.items()}
        refuse_several(links, 'have different links, {} and {}: predict with which="mean"')
    if offset is not None and models:
        offsets = {model.offset.identity: name for name, model in models.items() if model.offset}
        refuse_several(offsets, "have different offsets, so one cannot serve both: put their columns in new")
        if not offsets:
            raise AkaikeError("no model has an offset or an exposure: leave offset out")
    if new is None:
        if models and not have_same_rows(list(models.values())):
            raise AkaikeError("the models hold their rows in different orders: pass the data as `new`")
        return
    meanings: dict[str, dict[Hashable, str]] = {}
    for name, model in models.items():
        for design in {index.columns for index in model.indices if index.columns}:
            for column, identity in design.identities().items():
                meanings.setdefault(column, {})[identity] = name
    for column, identities in meanings.items():
        shown = literal(repr(column))
        refuse_several(
            identities,
            f"have different columns under the name {shown}, so new cannot serve both: fit from formulas "
            "or DataFrames, with one name for each column",
        )


def _common_shape(shapes: Mapping[str, tuple[int, ...]], new: Any) -> tuple[int, ...]:
    """A single number stands for every row."""
    count = len(new) if hasattr(type(new), "columns") and hasattr(new, "__len__") else None
    given = {shape: name for name, shape in shapes.items() if shape}
    for shape, name in given.items():
        if len(shape) > 2 or count not in (None, shape[0]):
            rows = "" if count is None else f" of the {count:,} in new"
            raise AkaikeError(
                f"model {name!r} predicts an array of shape {shape}: return a value for each row{rows}, or a "
                "row of them with a column for each category"
            )
    if len(given) > 1:
        (first, a), (second, b) = list(given.items())[:2]
        raise AkaikeError(f"models {a!r} and {b!r} predict arrays of different shapes, {first} and {second}")
    if given:
        return next(iter(given))
    return (Table(new, "new").order.count if has_named_columns(new) else len(np.atleast_1d(new)),)


def _labels(new: Any, fitted: Linked | None, shape: tuple[int, ...], categories: Sequence[Any] | None) -> Any:
    """A pandas frame's index, or else positions; with categories as the last level."""
    rows = fitted.labels if new is None and fitted else getattr(new, "index", None)
    if not isinstance(rows, pd.Index) or len(rows) != shape[0]:
        rows = pd.RangeIndex(shape[0])
    if len(shape) == 1:
        return rows
    return crossed(rows, pd.Index(range(shape[1]) if categories is None else categories, name="category"))


def fitted_rows(source: Source) -> pd.DataFrame | None:
    """The predictors' columns in the rows that outside fits used: the fits' own, or else the source's."""
    fits = source.fits or [] if isinstance(source, StoredSource) else []
    linked = [fit.predict for fit in fits if isinstance(fit.predict, Linked)]
    return predictor_frame(linked) if linked and len(linked) == len(fits) else source.predictors
