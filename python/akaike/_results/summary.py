"""What the summary of an average says."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import between
from .._errors import AkaikeError
from .._terms import Terms
from .report import WEIGHTS_NOTE, Summary, Table, criterion_fact, fixed, model_table, significant

if TYPE_CHECKING:
    from .average import Average

_MARGINS_NAMED = 8


def summarise(
    fit: "Average",
    alpha: float = 0.05,
    *,
    method: str | None = None,
    top: int | None = 5,
    **interval_options: Any,
) -> Summary:
    source = fit._source
    label = source.criterion.label
    facts = dict(source.facts)
    if fit.nobs is not None:
        facts.setdefault("Rows", f"{fit.nobs:,} used")
    facts["Criterion"] = criterion_fact(source.criterion)
    facts["Models"] = f"{fit.n_models - fit.n_skipped:,} scored, {fit.n_skipped:,} skipped"

    title, estimates, notes = _estimates(fit, between(alpha, "alpha", 0, 1), method, interval_options)
    importance, shares = _term_support(fit)
    coefficients = {"parameter": source.candidates.terms.parameters, **estimates}
    coefficients |= {"importance": fixed(importance, 3), "share": fixed(shares, 3)}
    notes += _main_effects_note(source.candidates.terms)
    notes.append(
        "Importance is the total weight of the models that contain a term, and share is the fraction of the "
        f"candidates that do. {WEIGHTS_NOTE}"
    )
    tables = (model_table("Best models", fit.table(top), label), Table(title, coefficients))
    return Summary("Model average", facts, tables, tuple(notes))


def _estimates(
    fit: "Average", alpha: float, method: str | None, options: dict[str, Any]
) -> tuple[str, dict[str, list[str]], list[str]]:
    """The coefficient table's title, columns and notes."""
    columns = {"estimate": fit.params.to_numpy(), "se": fit.bse.to_numpy()}
    title = "Full average"
    try:
        frame = fit.summary_frame(alpha, method=method, **options)
    except AkaikeError as error:
        if method is not None or options:
            raise
        note = f"No intervals: {error}"
    else:
        columns |= {limit: frame[limit].to_numpy() for limit in ("lower", "upper")}
        title += f", with {100 * (1 - alpha):.10g}% intervals ({frame.attrs['method']})"
        note = frame.attrs["note"]
        if method is None:
            note += " Each is stretched, if need be, to contain its estimate."
    cells = {header: significant(values, columns["se"]) for header, values in columns.items()}
    return title, cells, [note] if note else []


def _main_effects_note(terms: Terms) -> list[str]:
    margins = sorted({margin for margins in terms.margins.values() for margin in margins})
    if not margins:
        return []
    names = ", ".join(terms.names[margin] for margin in margins[:_MARGINS_NAMED])
    return [
        f"Averaged with an interaction: {names}{', ...' * (len(margins) > _MARGINS_NAMED)}. Such a main "
        "effect is its effect where the other variable is 0, or at its reference level. Write center(x) for "
        "a number x, to get effects at its mean."
    ]


def _term_support(fit: "Average") -> np.ndarray:
    """Each parameter's importance and share, from its term. NaN for the intercept, which has none."""
    candidates = fit._source.candidates
    terms = candidates.terms
    support = np.full((2, len(terms.parameters)), np.nan)
    importance = fit.importance.to_dict()
    for name, (start, stop), share in zip(terms.names, terms.spans, candidates.shares(), strict=True):
        support[:, start:stop] = [[importance[name]], [share]]
    return support
