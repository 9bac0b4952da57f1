"""Plots of the models' weights, terms and coefficients."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._checks import whole
from .._deferred import axes, drawn
from .._errors import AkaikeError
from .._results.average import Average
from .._results.comparison import Comparison
from ..typing import IntervalMethod
from ._style import BLUE, GREY, PLAIN, axes_or_new

_LABEL_WIDTH = 60


def weights(fit: Average | Comparison, *, top: int = 20, ax: axes.Axes | None = None) -> drawn.Axes:
    """Draw the weights of the `top` models as bars, on `ax` or a new figure."""
    if not isinstance(fit, Average | Comparison):
        raise AkaikeError(f"fit must be an Average or a Comparison, not {type(fit).__name__}")
    table = fit.table(whole(top, "top", 1))
    ax = _labelled_rows(ax, table.index)
    bars = ax.barh(np.arange(len(table)), table["weight"], height=0.7, color=BLUE)
    ax.bar_label(bars, fmt="%.3f", padding=3, fontsize="small")
    ax.set_xlim(0, 1.15 * table["weight"].max())
    ax.set_xlabel(f"Weight ({table['weight'].sum():.0%} of the total is shown)")
    return ax


def importance(fit: Average, *, ax: axes.Axes | None = None) -> drawn.Axes:
    """Draw each term's importance and the share of candidates that contain it, on `ax` or a new figure."""
    ranked = _ranked_terms(fit)
    candidates = fit._source.candidates
    shares = dict(zip(candidates.terms.names, candidates.shares(), strict=True))
    ax = _labelled_rows(ax, ranked.index)
    rows = np.arange(len(ranked))
    ax.barh(rows, ranked, height=0.7, color="#8db4d8")
    marks = [shares[term] for term in ranked.index]
    ax.plot(marks, rows, "D", color=GREY, markersize=4, clip_on=False, label="Share of the candidates")
    ax.set_xlim(0, 1)
    ax.set_xlabel("Importance: total weight of the models with the term")
    _legend(ax)
    return ax


def coefficients(
    fit: Average,
    *,
    alpha: float = 0.05,
    method: IntervalMethod | None = None,
    intercept: bool = False,
    ax: axes.Axes | None = None,
    true_model: str | Sequence[str] | None = None,
    n_draws: int = 10_000,
    rng: Any = None,
) -> drawn.Axes:
    """Draw the averaged coefficients and their confidence intervals.

    Parameters
    ----------
    fit : Average
        Its full average is drawn.
    alpha : float, default 0.05
        One minus the intervals' level.
    method : str, optional
        As for `Average.conf_int`.
    intercept : bool, default False
        Whether to show the intercept, which often dwarfs the rest.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of a fitting size.
    true_model, n_draws, rng
        As for `Average.conf_int`.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import stackloss
    >>> plant = stackloss.load_pandas().data
    >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
    >>> ax = akaike.plot.coefficients(fit)
    >>> ax.get_xlabel()
    'Full average, with 95% interval (largest)'
    """
    frame = _average(fit).summary_frame(alpha, method=method, true_model=true_model, n_draws=n_draws, rng=rng)
    used = frame.attrs["method"]
    frame = frame.assign(center=frame.attrs.get("center", np.nan))
    if not intercept and len(frame) > 1:
        frame = frame.drop(["Intercept", "const"], errors="ignore")
    ax = _labelled_rows(ax, frame.index)
    rows = np.arange(len(frame))
    estimate, lower, upper = (
        np.ma.masked_invalid(frame[column].to_numpy()) for column in ("estimate", "lower", "upper")
    )
    ax.axvline(0, color="0.7", linewidth=0.8)
    ax.hlines(rows, lower, upper, color=BLUE, linewidth=1.8)
    ax.plot(estimate, rows, "o", color=BLUE, markersize=5, label="Average")
    if frame["center"].notna().any():
        ax.plot(frame["center"], rows, "|", color=GREY, markersize=9, label="Average corrected for bias")
        _legend(ax)
    for row in rows[np.ma.getmaskarray(estimate + lower + upper)]:
        remark = "no finite estimate" if np.ma.getmaskarray(estimate)[row] else "no finite interval"
        ax.text(1, row, remark, transform=ax.get_yaxis_transform(), ha="right", va="center", color=GREY)
    ax.set_xlabel(f"Full average, with {100 * (1 - alpha):.10g}% interval ({used})")
    return ax


def models(fit: Average, *, top: int = 20, ax: axes.Axes | None = None) -> drawn.Axes:
    """Draw a map of the terms in the `top` models, on `ax` or a new figure.

    Each model is a column, as wide as its weight, and each term a row. The most important term is on top.
    """
    ranked = _ranked_terms(fit)
    table = fit.table(whole(top, "top", 1))
    ax = _labelled_rows(ax, ranked.index)
    edges = np.append(0, table["cumulative_weight"])
    contains = np.array([[term in terms for terms in table["terms"]] for term in ranked.index], float)

    from matplotlib.colors import ListedColormap

    colors = ListedColormap(["#eceff2", BLUE])
    rows = np.arange(len(ranked) + 1) - 0.5
    ax.pcolormesh(edges, rows, contains, cmap=colors, vmin=0, vmax=1)
    ax.hlines(rows, 0, edges[-1], color="white", linewidth=2)
    # Lines between slivers would hide them.
    ax.vlines(edges[1:][np.diff(edges) > 0.005 * edges[-1]], rows[0], rows[-1], color="white", linewidth=0.8)
    ax.set_xlim(0, edges[-1])
    ax.set_xlabel(
        f"Cumulative weight of the best {len(table):,} of {fit.n_models:,} models (dark: term included)"
    )
    importances = ax.secondary_yaxis("right")
    importances.set_yticks(np.arange(len(ranked)), [f"{value:.2f}" for value in ranked])
    importances.set_ylabel("Importance")
    importances.tick_params(length=0)
    importances.spines["right"].set_visible(False)
    return ax


def _legend(ax: axes.Axes) -> None:
    """Above the axes, where it hides nothing."""
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0, handletextpad=0
    )


def _average(fit: Any) -> Average:
    if not isinstance(fit, Average):
        hint = ": call its average() first" if isinstance(fit, Comparison) else ""
        raise AkaikeError(f"fit must be an Average, not {type(fit).__name__}{hint}")
    return fit


def _ranked_terms(fit: Any) -> Any:
    ranked = _average(fit).importance.sort_values(ascending=False, kind="stable")
    if ranked.empty:
        raise AkaikeError("this average has no terms to draw: add some to the model")
    return ranked


def _labelled_rows(ax: axes.Axes | None, names: Iterable[Any]) -> drawn.Axes:
    """Axes with a row for each name, the first on top."""
    labels = [
        textwrap.wrap(str(name), _LABEL_WIDTH, max_lines=3, placeholder=" ...", break_on_hyphens=False)
        for name in names
    ]
    lines = max([1, *map(len, labels)])
    longest = max((len(line) for label in labels for line in label), default=0)
    ax = axes_or_new(ax, 6 + 0.08 * longest, 1 + len(labels) * (0.12 + 0.15 * lines))
    ax.set_yticks(np.arange(len(labels)), ["\n".join(label) for label in labels], **PLAIN)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax
