"""The averaged mean along one variable."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Floats, between
from .._deferred import axes, drawn
from .._errors import AkaikeError
from .._models.model import Model
from .._results.average import Average
from .._results.comparison import Comparison
from .._results.targets import is_linear_scale
from .._sources.outside.apart import unmatched_source
from .._sources.regression.fitted import RegressionSource
from .._sources.source import Source
from ..typing import IntervalMethod, Which
from ._style import BLUE, GREY, PLAIN, axes_or_new

if TYPE_CHECKING:
    from ._grid import Grid

#: After the first, these are from Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLORS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", GREY)
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^D"
_MOST_RUG_MARKS = 500
#: Characters that fit across a new figure.
_LINE_WIDTH = 70


def effects(
    fit: Average | Comparison,
    x: str,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    which: Which = "mean",
    offset: float | None = None,
    data: Any = None,
    alpha: float = 0.05,
    method: IntervalMethod | None = None,
    ax: axes.Axes | None = None,
    obs: bool = False,
    true_model: str | Sequence[str] | None = None,
    n_draws: int = 10_000,
    rng: Any = None,
) -> drawn.Axes:
    """Draw the averaged mean along one variable, with its pointwise confidence band.

    The other predictors are held at their mean or commonest level in the fitted rows, counting frequency
    weights, and random effects at 0. A model of several categories has a curve for each one's probability.

    Parameters
    ----------
    fit : Average or Comparison
        The models whose predictions are averaged.
    x : str
        A variable as the data has it: "dose" for the term ``log(dose)``. A number gives a curve over its
        range, above marks at its values. A factor, or a number with two values, gives points with bars.
    by : str, optional
        Draws the effect for each level of this factor. A number is taken at its 10th, 50th and 90th
        percentiles, or at each value if it has five or fewer.
    at : mapping, optional
        Values to use instead: one for a predictor that is held, or several for `x` or `by`.
    which : {"mean", "linear"}
        The response scale, or the link's.
    offset : float, optional
        For a fit whose offset was an array; by default its mean, but outside fits need it given. An offset's
        column is held like any other.
    data : data frame or dict of arrays, optional
        The predictors' columns, for outside fits that do not hold them, such as ``Fit(predict=...)``. Their
        functions then get a pandas frame of these columns.
    alpha : float, default 0.05
        One minus the intervals' level.
    method : str, optional
        As for `Average.conf_int`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.
    obs, true_model, n_draws, rng
        As for `Average.conf_int`.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import stackloss
    >>> plant = stackloss.load_pandas().data
    >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
    >>> ax = akaike.plot.effects(fit, "AIRFLOW", by="WATERTEMP", at={"ACIDCONC": 85})
    >>> ax.get_xlabel()
    'AIRFLOW'
    """
    from ._grid import grid, model_predictors, outside_predictors

    is_linear = is_linear_scale(which)
    source = _source(fit)
    model = source.model if isinstance(source, RegressionSource) else None
    if model and data is not None:
        raise AkaikeError("data is for outside fits, and this fit holds its own rows: choose values with at")
    predictors = model_predictors(model) if model else outside_predictors(source, data)
    points = grid(predictors, x, by, at)
    held = dict(points.held)
    options: dict[str, Any] = {"which": which}
    if model and offset is not None and predictors.offset is None:
        raise AkaikeError("offset is for a fit whose offset was an array: set an offset's column with at")
    if predictors.offset is not None or offset is not None:
        options["offset"] = predictors.offset if offset is None else between(offset, "offset", -np.inf)
        held["offset"] = options["offset"]
    table = fit.get_prediction(points.rows, **options).summary_frame(
        alpha, obs=obs, method=method, true_model=true_model, n_draws=n_draws, rng=rng
    )
    categories = list(table.index.unique(-1)) if table.index.nlevels > 1 else [None]
    figures = table[["estimate", "lower", "upper"]].to_numpy()

    ax = axes_or_new(ax, 6.4, 4.4)
    _draw(ax, points, categories, figures.reshape(len(points.groups), len(points.along), len(categories), 3))
    quantity = "Linear predictor" if is_linear else _mean_name(source, model, len(categories))
    band = f"{100 * (1 - alpha):.10g}% interval" + (" for a new observation" if obs else "")
    ax.set_ylabel(f"{_wrapped(quantity, 45)}\nwith {band}", **PLAIN)
    ax.set_xlabel(_wrapped(x, _LINE_WIDTH), **PLAIN)
    if model and model.design.random:
        held["random effects"] = 0
    if held:
        note = _wrapped("At " + ", ".join(f"{name} = {_shown(value)}" for name, value in held.items()), 85)
        place: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "va": "top"}
        ax.annotate(note, (0.5, 0), (0, -4), ha="center", color=GREY, fontsize="small", **place, **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _source(fit: Any) -> Source:
    if isinstance(fit, Comparison):
        return unmatched_source(fit._models, fit._scored, "predict")
    if not isinstance(fit, Average):
        raise AkaikeError(f"fit must be an Average or a Comparison, not {type(fit).__name__}")
    return fit._source


def _mean_name(source: Source, model: Model | None, n_categories: int) -> str:
    if model is None:
        response = f" of {source.facts['Response']}" if "Response" in source.facts else ""
        return "Probability" if n_categories > 1 else f"Averaged prediction{response}"
    if model.family.name == "cox":
        return "Hazard relative to the mean covariates"
    if model.family.name == "binomial":
        return f"Probability of {model.facts(0)['Response']}"
    return f"Mean of {model.design.response}"


def _draw(ax: axes.Axes, points: Grid, categories: list[Any], figures: Floats) -> None:
    """`figures` is by group, value of x and category, and then holds the estimate and its limits."""
    series = [(group, category) for group in range(len(points.groups)) for category in range(len(categories))]
    is_finite = np.isfinite(figures)
    figures = np.where(is_finite, figures, np.nan)
    handles, labels = [], []
    group_names = _labels(points.groups)
    for place, (group, category) in enumerate(series):
        estimate, lower, upper = figures[group, :, category].T
        hue, style = (category, group) if len(categories) > 1 else (group, group // len(_COLORS))
        color, style = _COLORS[hue % len(_COLORS)], style % len(_DASHES)
        names = [str(categories[category])] if len(categories) > 1 else []
        labels.append(", ".join([*names, group_names[group]] if points.by else names))
        if points.is_curve:
            ax.fill_between(points.along, lower, upper, color=color, alpha=0.18, linewidth=0)
            handles += ax.plot(points.along, estimate, _DASHES[style], color=color, linewidth=1.8)
        else:
            shift = (place - (len(series) - 1) / 2) * min(0.15, 0.7 / len(series))
            places = np.arange(len(points.along)) + shift
            ax.vlines(places, lower, upper, color=color, linewidth=1.8)
            handles += ax.plot(places, estimate, _MARKERS[style], color=color, markersize=5)
    (_mark_values if points.is_curve else _name_levels)(ax, points)
    if not is_finite.all():
        remark = "Estimates or intervals that are not finite are left out"
        ax.text(1, 1, remark, transform=ax.transAxes, ha="right", va="bottom", color=GREY, fontsize="small")
    if points.by or len(categories) > 1:
        title = ", ".join(["Category"] * (len(categories) > 1) + ([points.by.name] if points.by else []))
        _legend(ax, handles, labels, title)


def _mark_values(ax: axes.Axes, points: Grid) -> None:
    """A rug, which shows where the curve has data behind it."""
    values = points.x.counts.index
    values = values[(values >= points.along[0]) & (values <= points.along[-1])]
    values = values[:: len(values) // _MOST_RUG_MARKS + 1]
    ax.vlines(values, 0, 0.02, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.6, alpha=0.6)


def _name_levels(ax: axes.Axes, points: Grid) -> None:
    names = _labels(list(points.along))
    is_crowded = max(map(len, names)) * len(names) > 0.8 * _LINE_WIDTH
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(np.arange(len(names)), [_wrapped(name, 30) for name in names], **slant, **PLAIN)
    ax.set_xlim(-0.5, len(names) - 0.5)


def _legend(ax: axes.Axes, handles: list[Any], labels: list[str], title: str) -> None:
    """Beside the axes, where it hides nothing."""
    # The labels are set afterwards, as matplotlib can drop those that start with an underscore.
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        title=" ",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + len(handles) // 16,
        frameon=False,
        alignment="left",
    )
    for text, label in zip([legend.get_title(), *legend.get_texts()], [title, *labels], strict=True):
        text.set(text=_wrapped(label, 24), **PLAIN)


def _labels(values: list[Any]) -> list[str]:
    """With more digits if they are needed to tell the values apart."""
    short = [_shown(value) for value in values]
    return short if len(set(short)) == len(short) else [str(value) for value in values]


def _shown(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        return f"{number:.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"
    return str(value)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" ...", break_on_hyphens=False)
