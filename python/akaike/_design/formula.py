"""A design from a formula and a data frame."""

import ast
from collections.abc import Iterable, Mapping, Sequence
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
    """`given` holds the options that have a value for each row, such as weights.

    A Cox model `has_baseline`: its baseline hazard acts as an intercept, so factors are coded as with one.
    `.` leaves out the columns `by`, which divide the rows, and any `responses`. Rows that are `left_out` go
    unused.
    """
    table = data if isinstance(data, Table) else Table(data)
    options = read_options(given, table.order, table, has_baseline)
    in_options = [table.name_of(value) for value in (*given.values(), *by) if isinstance(value, str)]
    reader = _Reader(table)
    columns, lags = reader.columns, reader.lags

    def other_columns(codes: list[str]) -> list[str]:
        taken = {*in_options, *responses}.union(*(reader.bound(code)[1].columns.values() for code in codes))
        return [name for name in table.names if name not in taken]

    # Which columns and functions the formula uses.
    parsed = parse_formula(formula, other_columns, has_response, several_responses)
    for code in parsed.removed:
        reader.bound(code)  # A misspelt name would silently remove nothing.
    response = [reader.expression(code) for code in parsed.response_parts]
    terms = [*parsed.terms, *(term for each in parsed.random for term in each.terms)]
    factors = {code: Factor(reader.expression(code)) for term in terms for code in term}
    offsets = [Factor(reader.expression(code)) for code in parsed.offsets]
    strata = reader.grouping(parsed.strata) if parsed.strata else None
    groupings = {term.grouping: reader.grouping(term.grouping) for term in parsed.random}
    every_grouping = [*groupings.values(), *([strata] if strata else [])]
    everything = [*factors.values(), *offsets]
    expressions = [*response, *(factor.expression for factor in everything)]
    expressions += [each for grouping in every_grouping for each in grouping.expressions]
    table.pickle_only(name for name in (*columns, *in_options) if name in table)
    lagged = lags.first_among(factor.expression for factor in everything)
    if by and lagged:
        raise AkaikeError(
            f"{lagged!r} would mix the rows of different groups: compute it by group, as a column"
        )

    # Which rows are used.
    if response and response[0].is_lookup:
        refuse_successes_without_trials(response[0].evaluate(columns), options)
    rows = select_rows(
        table.order.count, missing_masks(_required(expressions, columns)), options, missing, left_out
    )

    # The factors' values in those rows, and then the terms' columns.
    freq_weights = rows.options.get("freq_weights")
    lags.relearn(rows.used, freq_weights)
    frame = ModelFrame(columns, rows.used, table.order.count)
    _refuse_infinite(expressions, frame)
    y = [frame.column(part) for part in response]
    values = {factor.name: factor.learn(frame, freq_weights) for factor in everything}
    for factor in offsets:
        if factor.levels is not None or values[factor.name].shape[1] > 1:
            numbers_of(frame.column(factor.expression))  # Says why it is not one column of numbers.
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
        strata=strata,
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


class _Reader:
    """Turns each piece of a formula's code into an expression, once, and reads the columns that it needs."""

    def __init__(self, table: Table) -> None:
        self._table, self._scope = table, caller_scope()
        self._bound: dict[str, tuple[ast.expr, Binder]] = {}
        self._expressions: dict[str, Expression] = {}
        #: By name: those read so far, and any lags of them.
        self.columns: dict[str, Column] = {}
        self.lags = Lags(self.columns, table.order)

    def bound(self, code: str) -> tuple[ast.expr, Binder]:
        """Reads no column."""
        if code not in self._bound:
            self._bound[code] = bind(code, self._table, self._scope)
        return self._bound[code]

    def expression(self, code: str) -> Expression:
        if code not in self._expressions:
            tree, binder = self.bound(code)
            unread = [name for name in binder.columns.values() if name not in self.columns]
            self.columns.update(_read(unread, self._table, self._scope))
            self._expressions[code] = Expression(shown(code), self.lags.cut_from(tree, binder), binder)
        return self._expressions[code]

    def grouping(self, codes: Iterable[str]) -> Grouping:
        parts = [self.expression(code) for code in codes]
        return Grouping(parts, self.lags.first_among(parts))


class FormulaEncoder(NamedTuple):
    """The `Encoder` of a formula, which finds the new data's columns by name."""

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

        parts = [frame.spread(values[factor.name][:, 0], np.nan) for factor in self.offsets]
        return frame.spread(self.coding.matrix(values, frame), np.nan), _total(option, parts)


def _read(names: Iterable[str], table: Table, scope: Mapping[str, Any]) -> dict[str, Column]:
    return {
        name: table.read(name)
        if name in table or name not in scope
        else table.order.read(scope[name], f"variable {name!r}")
        for name in names
    }


def _required(expressions: Iterable[Expression], columns: Mapping[str, Column]) -> Iterable[Column]:
    """The columns in which a missing value loses the row."""
    return {name: columns[name] for expression in expressions for name in expression.required}.values()


def _refuse_infinite(expressions: Iterable[Expression], frame: ModelFrame) -> None:
    """Checks the columns that transforms read, since `center` would spread an infinity over every row."""
    for column in _required((each for each in expressions if not each.is_lookup), frame.columns):
        if column.is_numeric:
            require_finite(column.values, column.name, frame.rows)


def _total(option: Floats | None, parts: Sequence[Floats]) -> Floats | None:
    return np.sum(parts if option is None else [option, *parts], axis=0) if parts else option
