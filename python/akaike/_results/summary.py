"""What the summary of an estimate says."""

from typing import Any

import numpy as np

from .._checks import between, first_few
from .._errors import AkaikeError
from .._intervals.methods import checked_draws, interval
from .._intervals.pvalues import nulls, pvalues
from .._intervals.quantities import Coefficients, Quantity
from .._sources.source import Source
from .ratios import ratio_name
from .report import (
    WEIGHTS_NOTE,
    Summary,
    SummaryTable,
    criterion_fact,
    fixed,
    model_table,
    probabilities,
    significant,
)
from .tables import checked_top, row_limit

_TERMS_NAMED = 8
#: A standard deviation below this share of the largest is printed with no more decimals than that share.
_NEGLIGIBLE_SD = 1e-3


def summarise(
    quantity: Quantity,
    labels: Any,
    alpha: float,
    method: str | None,
    top: int | None,
    exponentiate: bool,
    interval_options: dict[str, Any],
) -> Summary:
    source = quantity.source
    ratio = ratio_name(quantity) if exponentiate else None
    n_scored = source.n_scored
    label = source.criterion.label
    facts = dict(source.facts)
    if source.nobs is not None:
        facts.setdefault("Rows", f"{source.nobs:,} used")
    facts["Criterion"] = criterion_fact(source.criterion)
    if sampling := source.sampling:
        facts["Models"] = f"{source.candidates.describe_count()}, sampled in {sampling.n_sweeps:,.0f} sweeps"
        facts["Sampling error"] = (
            f"at most {max(sampling.importance_errors):.2g} in importance (one standard error)"
        )
    elif source.n_chosen_from:
        facts["Models"] = (
            f"{n_scored:,} chosen from {source.n_chosen_from:,}; default intervals are those of them all"
        )
    else:
        facts["Models"] = f"{n_scored:,} scored, {source.n_skipped:,} skipped"

    # Parameters and a focus have a tuple of names, and predictions the labels of their rows.
    is_prediction = not isinstance(labels, tuple)
    intervals, estimates, notes = _estimates(
        quantity, between(alpha, "alpha", 0, 1), method, interval_options, ratio, has_test=not is_prediction
    )
    if isinstance(quantity, Coefficients):
        title = "Scaled average" if quantity.scaled else "Full average"
        importance, shares = _term_support(source)
        columns = {"parameter": labels, **estimates}
        columns |= {"importance": fixed(importance, 3), "share": fixed(shares, 3)}
        if quantity.scaled:
            notes.append("Each parameter is averaged over only the models that contain it.")
        else:
            notes += _absent_terms_note(source)
        notes += _main_effects_note(source)
        notes.append(
            "Importance is the total weight of the models that contain a term, and share is the fraction of "
            f"the candidates that do. {WEIGHTS_NOTE}"
        )
    else:
        title = "Predictions" if is_prediction else "Focus"
        columns = {"row" if is_prediction else "quantity": list(map(str, labels)), **estimates}
        notes.append(WEIGHTS_NOTE)
    tables = (
        model_table(
            "Best models found" if sampling else "Best models",
            source.ranking(checked_top(top, n_scored, row_limit(source))),
            label,
        ),
        SummaryTable(title + intervals, columns),
    )
    return Summary("Model average", facts, tables + _variances_table(source), tuple(notes))


def _estimates(
    quantity: Quantity,
    alpha: float,
    method: str | None,
    options: dict[str, Any],
    ratio: str | None,
    *,
    has_test: bool,
) -> tuple[str, dict[str, list[str]], list[str]]:
    """The end of the table's title, its columns and its notes. A `ratio` heads exponentiated estimates."""
    se = quantity.se
    checked_draws(options["n_draws"], quantity.source)
    columns = {ratio: quantity.estimate} if ratio else {"estimate": quantity.estimate, "se": se}
    title, tests = "", {}
    try:
        name, limits = interval(quantity, alpha, method, **options)
    except AkaikeError as error:
        if method is not None or options["true_model"] is not None:
            raise
        note = f"No intervals: {error}"
    else:
        if limits.center is not None:
            columns["center"] = limits.center
        columns |= {"lower": limits.lower, "upper": limits.upper}
        title = f", with {100 * (1 - alpha):.10g}% intervals ({name})"
        note = limits.note
        if method is None:
            note += " Each is stretched, if need be, to contain its estimate."
        if method is None and has_test:
            tests["p"] = probabilities(pvalues(quantity))
            null = "the parameter's null value" if nulls(quantity).any() else "1" if ratio else "0"
            note += f" p is the least alpha at which the interval excludes {null}."
    notes = [note] if note else []
    if not ratio:
        return title, {header: significant(values, se) for header, values in columns.items()} | tests, notes
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = {header: np.exp(values) for header, values in columns.items()}
        cells = {header: significant(each, each * np.fmin(se, 1.0)) for header, each in ratios.items()}
    note = "Estimates and limits are exponentiated after averaging."
    if (np.isinf(ratios[ratio]) & np.isfinite(se)).any():
        note += " Some overflow: give those variables larger units."
    if isinstance(quantity, Coefficients) and not quantity.source.candidates.terms.has_baseline:
        note += " An intercept gives the baseline, not a ratio."
    notes.append(note)
    return title, cells | tests, notes


def _variances_table(source: Source) -> tuple[SummaryTable, ...]:
    if not (components := source.variance_components):
        return ()
    sds = [each.sd for each in components]
    columns = {"effect": [f"{each.group} {each.term}".strip() for each in components]}
    columns["sd"] = significant(sds, [max(sd, _NEGLIGIBLE_SD * max(sds)) for sd in sds])
    if any(each.correlations for each in components):
        columns["correlations"] = [" ".join(fixed(each.correlations.values(), 2)) for each in components]
    return (SummaryTable("Random effects, in the best model", columns),)


def _named(source: Source, terms: list[int]) -> str:
    names = source.candidates.terms.names
    return first_few((names[term] for term in terms), _TERMS_NAMED)


def _absent_terms_note(source: Source) -> list[str]:
    absent = np.flatnonzero(source.candidates.shares() == 0).tolist()
    if not absent or source.n_chosen_from:
        return []
    starts = [source.candidates.terms.spans[term][0] for term in absent]
    value = "their null values" if source.full_average()[starts].any() else "0"
    return [f"In no candidate, and so taken as {value}, not estimated: {_named(source, absent)}."]


def _main_effects_note(source: Source) -> list[str]:
    candidates = source.candidates
    unscored = set(np.array(candidates.optional, int)[~source.scored_terms].tolist())
    by_term = candidates.terms.margins
    margins = sorted({margin for term in by_term.keys() - unscored for margin in by_term[term]})
    if not margins:
        return []
    return [
        f"Averaged with an interaction: {_named(source, margins)}. Such a main "
        "effect is its effect where the other variable is 0, or at its reference level. Write center(x) for "
        "a number x, to get effects at its mean."
    ]


def _term_support(source: Source) -> np.ndarray:
    """Each parameter's importance and share, from its term. NaN for the intercept, which has none."""
    candidates = source.candidates
    terms = candidates.terms
    support = np.full((2, len(terms.parameters)), np.nan)
    for (start, stop), importance, share in zip(
        terms.spans, source.importance(), candidates.shares(), strict=True
    ):
        support[:, start:stop] = [[importance], [share]]
    return support
