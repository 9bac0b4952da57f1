"""A design from a formula and a data frame."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._checks import Bools, Floats
from .._errors import AkaikeError
from .binding import Binder
from .coding import Coding
from .columns import Column, require_finite
from .design import Design, Observed, RandomEffects
from .expansion import Term
from .expressions import Expression, bind
from .factors import Factor, ModelFrame
from .groups import Grouping
from .lags import Lags, refuse_new_rows
from .names import shown
from .offsets import OffsetOption
from .rows import missing_masks, read_options, refuse_successes_without_trials, select_rows
from .scope import caller_scope
from .syntax import Formula, parse_formula
from .table import Table
from .text import numbers_of


def design_from_formula(
    formula: str, data: Any, given: Mapping[str, Any], **options: Any
) -> tuple[Design, Observed]:
    """Takes the options of `read_formula`."""
    return read_formula(formula, data, given, **options)[1:]


def read_formula(
    formula: str,
    data: Any,
    given: Mapping[str, Any],
    *,
    missing: str,
    has_baseline: bool,
    has_response: bool = True,
    by: Sequence[str] = (),
    responses: Sequence[Any] = (),
    left_out: Bools | None = None,
    several_responses: bool = False,
) -> tuple[Formula, Design, Observed]:
    """`given` holds the options that are columns. With a baseline, factors are coded as with an intercept.

    The columns `by` divide the rows, and so `.` leaves them out, as it does any `responses`. Rows that are
    `left_out` go unused.
    """
    table, scope = data if isinstance(data, Table) else Table(data), caller_scope()
    options = read_options(given, table.order, table, has_baseline)

    columns: dict[str, Column] = {}
    lags = Lags(columns, table.order)
    in_options = [table.name_of(value) for value in (*given.values(), *by) if isinstance(value, str)]

    @cache
    def bound(code: str) -> tuple[ast.expr, Binder]:
        return bind(code, table, scope)

    @cache
    def expression(code: str) -> Expression:
        tree, binder = bound(code)
        columns.update(_read([name for name in binder.columns.values() if name not in columns], table, scope))
        return Expression(shown(code), lags.cut_from(tree, binder), binder)

    def grouping_of(codes: Iterable[str]) -> Grouping:
        parts = [expression(code) for code in codes]
        return Grouping(parts, lags.first_among(parts))

    def other_columns(codes: list[str]) -> list[str]:
        taken = {
            *in_options,
            *responses,
            *(name for code in codes for name in bound(code)[1].columns.values()),
        }
        return [name for name in table.names if name not in taken]

    parsed = parse_formula(formula, other_columns, has_response, several_responses)
    for code in parsed.removed:
        bound(code)  # A misspelt name would silently remove nothing.
    response = [expression(code) for code in parsed.response_parts]
    terms = [*parsed.terms, *(term for each in parsed.random for term in each.terms)]
    factors = {code: Factor(expression(code)) for term in terms for code in term}
    offsets = [Factor(expression(code)) for code in parsed.offsets]
    strata = grouping_of(parsed.strata)
    groupings = {term.grouping: grouping_of(term.grouping) for term in parsed.random}
    every_grouping = [*groupings.values(), *[strata] * bool(parsed.strata)]
    everything = [*factors.values(), *offsets]
    expressions = [*response, *(factor.expression for factor in everything)]
    expressions += [each for grouping in every_grouping for each in grouping.expressions]
    table.pickle_only(name for name in (*columns, *in_options) if name in table)
    lagged = lags.first_among(factor.expression for factor in everything)

    if by and lagged:
        raise AkaikeError(
            f"{lagged!r} would mix the rows of different groups: compute it by group, as a column"
        )
    if response and response[0].is_lookup:
        refuse_successes_without_trials(response[0].evaluate(columns), options)
    rows = select_rows(
        table.order.count, missing_masks(_required(expressions, columns)), options, missing, left_out
    )
    lags.relearn(rows.used, rows.options.get("freq_weights"))
    frame = ModelFrame(columns, rows.used, table.order.count)
    _refuse_infinite(expressions, frame)
    y = [frame.column(part) for part in response]
    values = {factor.name: factor.learn(frame, rows.options.get("freq_weights")) for factor in everything}
    for factor in offsets:
        if factor.levels is not None or values[factor.name].shape[1] > 1:
            numbers_of(frame.column(factor.expression))
    intercept = parsed.intercept or has_baseline
    coding = Coding(parsed.terms, factors, values, frame.count, intercept)
    offset = _total(rows.options.get("offset"), [values[factor.name][:, 0] for factor in offsets])

    def factors_of(terms: Sequence[Term]) -> list[Factor]:
        return [factors[code] for code in dict.fromkeys(code for term in terms for code in term)]

    random, z = [], []
    for term in parsed.random:
        own = Coding(term.terms, factors, values, frame.count, term.intercept)
        encode = FormulaEncoder(own, factors_of(term.terms), [], OffsetOption.of(None), lagged)
        random.append(
            RandomEffects(groupings[term.grouping], own.terms.parameters, term.is_correlated, encode)
        )
        z.append(own.matrix(values, frame))
    design = Design(
        terms=coding.terms,
        intercept=intercept,
        encode=FormulaEncoder(
            coding, factors_of(parsed.terms), offsets, OffsetOption.of(given["offset"]), lagged
        ),
        response=shown(parsed.response),
        order=table.order,
        rows=rows.used,
        n_dropped=rows.n_dropped,
        table=table,
        strata=strata if parsed.strata else None,
        random=tuple(random),
    )
    groups = {grouping.name: grouping.learn(frame) for grouping in every_grouping}
    every_status = None
    if len(response) > 1 and rows.used is not None:
        complete = ModelFrame.of_complete(columns, response[-1:], table.order.count)
        every_status = complete.unchecked_column(response[-1])
    used_options = rows.options if offset is None else rows.options | {"offset": offset}
    observed = Observed(coding.matrix(values, frame), y, used_options, groups, tuple(z), every_status)
    return parsed, design, observed


class FormulaEncoder(NamedTuple):
    """Takes frames by name."""

    coding: Coding
    factors: list[Factor]
    offsets: list[Factor]
    offset: OffsetOption
    #: A factor that depends on the order of the rows, if any does.
    lagged: str | None

    def __call__(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        refuse_new_rows(self.lagged)
        if offset is not None and self.offsets and not self.offset.given:
            raise AkaikeError(
                f"the formula's {self.offsets[0].name} comes from new, so offset would count twice: "
                "set its column in new instead"
            )
        table = Table(new, "new")
        count = table.order.count
        option = self.offset.for_new(offset, table.order, table)
        everything = self.factors + self.offsets
        expressions = [factor.expression for factor in everything]
        columns = _read({name: None for each in expressions for name in each.variables}, table, {})
        frame = ModelFrame.of_complete(columns, expressions, count)
        if frame.count == 0:
            x = np.full((count, len(self.coding.terms.parameters)), np.nan)
            return x, x[:, 0].copy() if self.offsets else option

        _refuse_infinite(expressions, frame)
        values = {factor.name: factor.apply(frame) for factor in everything}
        self.coding.warn_of_empty_cells(values, frame)

        def spread(complete: Floats) -> Floats:
            if frame.rows is None:
                return complete
            whole = np.full((count, *complete.shape[1:]), np.nan)
            whole[frame.rows] = complete
            return whole

        parts = [spread(values[factor.name][:, 0]) for factor in self.offsets]
        return spread(self.coding.matrix(values, frame)), _total(option, parts)


def _read(names: Iterable[str], table: Table, scope: Mapping[str, Any]) -> dict[str, Column]:
    return {
        name: table.read(name)
        if name in table or name not in scope
        else table.order.read(scope[name], f"variable {name!r}")
        for name in names
    }


def _required(expressions: Iterable[Expression], columns: Mapping[str, Column]) -> Iterable[Column]:
    return {name: columns[name] for expression in expressions for name in expression.required}.values()


def _refuse_infinite(expressions: Iterable[Expression], frame: ModelFrame) -> None:
    """In the columns that transforms read, as one such as `center` would spread it over every row."""
    for column in _required((each for each in expressions if not each.is_lookup), frame.columns):
        if column.is_numeric:
            require_finite(column.values, column.name, frame.rows)


def _total(option: Floats | None, parts: Sequence[Floats]) -> Floats | None:
    return np.sum(parts if option is None else [option, *parts], axis=0) if parts else option
