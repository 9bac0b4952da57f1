"""Labelled facts, tables and notes, laid out for a terminal and for a notebook."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._criteria import Criterion
from .._sources.records import Ranking
from . import latex, spreadsheet

WEIGHTS_NOTE = "Weights measure relative support within this candidate set."
_MIN_WIDTH = 72
#: In a terminal, longer row names go on to further lines.
_NAME_WIDTH = 48


@dataclass(frozen=True)
class SummaryTable:
    """One table of a `Summary`.

    Attributes
    ----------
    title : str
        The line above the table.
    columns : mapping
        Each header's cells, as text. The first column names the rows.
    """

    title: str
    columns: Mapping[str, Sequence[str]]

    def rows(self) -> list[tuple[str, ...]]:
        """The headers, and then each row of cells."""
        return [tuple(self.columns), *zip(*self.columns.values(), strict=True)]


@dataclass(frozen=True, repr=False)
class Summary:
    """A report. Print it in a terminal, leave it as the last line of a notebook's cell, or export it.

    Attributes
    ----------
    title : str
        The first line.
    facts : mapping
        What is said of the data and the candidates, by label.
    tables : tuple of SummaryTable
        The best models, and then any estimates.
    notes : tuple of str
        The remarks below the tables.
    """

    title: str
    facts: Mapping[str, str]
    tables: tuple[SummaryTable, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        tables = [(table.title, _text_rows(table)) for table in self.tables]
        width = max([_MIN_WIDTH, *(len(rows[0]) for _, rows in tables)])
        lines = [self.title, "=" * width]
        indent = max(map(len, self.facts), default=0) + 3
        for label, fact in self.facts.items():
            lines += _wrap(fact, width, f"{label}:".ljust(indent), " " * indent)
        for title, (header, *rows) in tables:
            rule = "-" * len(header)
            lines += ["", title, rule, header, rule, *rows, rule]
        for note in self.notes:
            lines += _wrap(note, width, "", "")
        return "\n".join(lines)

    def as_latex(self) -> str:
        r"""The report as LaTeX, to `\input` in a document. It needs no packages.

        Names are typeset as written. A character beyond the accented Latin letters, Greek letters and common
        symbols needs XeLaTeX or LuaLaTeX and a font that has it, and is otherwise shown as its code point.
        If your document can typeset them all, put ``\newcommand{\akaikechar}[2]{#1}`` in its preamble.
        """
        return latex.report(self.title, self.facts, self._titled_rows(), self.notes)

    def as_csv(self) -> str:
        """The report as comma-separated values, with the printed digits and a blank row before each table.

        Text that a spreadsheet would take for a formula, such as the name ``=a``, gets a leading apostrophe.
        """
        return spreadsheet.report(self.title, self.facts, self._titled_rows(), self.notes)

    def as_html(self) -> str:
        """The report as an HTML element. It is all ASCII, so it suits a page in any encoding."""
        return self._repr_html_().encode("ascii", "xmlcharrefreplace").decode()

    def _titled_rows(self) -> list[tuple[str, list[tuple[str, ...]]]]:
        return [(table.title, table.rows()) for table in self.tables]

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<tr>{_cell('th', label, 'left')}{_cell('td', fact, 'left')}</tr>"
            for label, fact in self.facts.items()
        )
        tables = "".join(map(_html_table, self.tables))
        notes = "".join(f'<p style="max-width:48em;font-size:90%">{html.escape(n)}</p>' for n in self.notes)
        content = _html_frame(self.title, facts) + tables + notes
        # The classes stop MathJax from reading a name such as `a$b$` as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def criterion_fact(criterion: Criterion) -> str:
    return criterion.label if criterion.c_hat is None else f"{criterion.label}, c_hat = {criterion.c_hat:.4g}"


def fixed(values: Iterable[float], decimals: int) -> list[str]:
    """Numbers on one scale, with aligned points. NaN is left blank."""
    return [
        "" if math.isnan(value) else f"{value:z.{decimals}{'e' if abs(value) >= 1e10 else 'f'}}"
        for value in values
    ]


def significant(values: Iterable[float], errors: Iterable[float]) -> list[str]:
    """Numbers in units of their own, each to the third digit of its standard error or better."""
    cells = []
    for value, error in zip(values, errors, strict=True):
        has_magnitude = 0 < abs(value) < math.inf
        unit = error if 0 < error < math.inf else abs(value)
        decimals = 2 - math.floor(math.log10(unit)) if 0 < unit < math.inf else 0
        if -5 <= decimals <= 7:
            # Numbers of an ordinary size all get four decimals, so that their points align.
            cells.append(f"{value:z.{max(decimals, 4) if decimals >= 0 else 0}f}")
        else:
            digits = decimals + math.floor(math.log10(abs(value))) if has_magnitude else 3
            cells.append(f"{value:.{min(max(digits, 3), 15)}e}")
    return cells


def probabilities(values: Iterable[float]) -> list[str]:
    """To three decimals, or to two digits if that would show none."""
    return ["" if math.isnan(p) else f"{p:.1e}" if 0 < p < 0.001 else f"{p:.3f}" for p in values]


def model_table(title: str, ranking: Ranking, criterion_label: str) -> SummaryTable:
    """Rows of `table()`, without the columns that nothing is known of."""
    columns = {
        "model": [str(name) for name in ranking.names],
        "k": ["" if math.isnan(k) else f"{k:g}" for k in ranking.k],
        "loglik": fixed(ranking.loglik, 2),
        criterion_label: fixed(ranking.score, 2),
        "delta": fixed(ranking.delta, 2),
        "weight": fixed(ranking.weight, 3),
        "cumulative": fixed(np.cumsum(ranking.weight), 3),
    }
    return SummaryTable(
        title, {header: cells for header, cells in columns.items() if any(cells) or header == "model"}
    )


def _wrap(text: str, width: int, first: str, later: str) -> list[str]:
    lines = textwrap.wrap(text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
    return lines or [first]


def _text_rows(table: SummaryTable) -> list[str]:
    rows = [(_wrap(name, _NAME_WIDTH, "", "  "), cells) for name, *cells in table.rows()]
    name_width = max(len(line) for name, _ in rows for line in name)
    widths = [max(map(len, column)) + 2 for column in zip(*(cells for _, cells in rows), strict=True)]
    lines = []
    for (name, *more), cells in rows:
        lines += [(name.ljust(name_width) + "".join(map(str.rjust, cells, widths))).rstrip(), *more]
    return lines


def _cell(tag: str, text: str, align: str) -> str:
    # A number must not break at the sign of its exponent.
    wrap = ";white-space:nowrap" * (align == "right")
    return f'<{tag} style="text-align:{align};padding:0.15em 0.6em{wrap}">{html.escape(text)}</{tag}>'


def _html_table(table: SummaryTable) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        return f"<tr>{_cell(tag, cells[0], 'left')}{''.join(_cell(tag, c, 'right') for c in cells[1:])}</tr>"

    header, *rows = table.rows()
    head = f'<thead style="border-bottom:1px solid">{row("th", header)}</thead>'
    return _html_frame(table.title, f"{head}<tbody>{''.join(row('td', cells) for cells in rows)}</tbody>")


def _html_frame(title: str, content: str) -> str:
    return (
        '<table style="border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;'
        'margin:0 0 1em;font-variant-numeric:tabular-nums">'
        '<caption style="caption-side:top;text-align:left;font-weight:bold;white-space:nowrap">'
        f"{html.escape(title)}</caption>{content}</table>"
    )
