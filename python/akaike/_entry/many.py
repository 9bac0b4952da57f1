"""`average_many` and `average_by`: one average for each of many responses, or of many groups of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Unpack, get_args

import numpy as np

from .._candidates.build import build_candidates
from .._checks import Floats, Integers, choice, floats, near_match
from .._correlated import Columns
from .._deferred import pd
from .._design.arrays import design_from_arrays
from .._design.columns import Column, is_pandas
from .._design.design import Design, Observed
from .._design.table import Table, has_named_columns
from .._design.text import numbers_of
from .._errors import AkaikeError, held_warnings, warn
from .._models.family import Family
from .._models.model import check_criterion
from .._results.items import Items
from .._results.many import Averages
from .._sources.regression.covariance import check_covariance, parse_covariance
from .._sources.regression.findings import Findings
from ..typing import Missing
from .options import AverageOptions, parse_settings
from .regression import average

_MISSING = get_args(Missing)


def _with_defaults(function: str, options: AverageOptions) -> SimpleNamespace:
    for name in options:
        if name not in AverageOptions.__annotations__:
            hint = near_match(name, AverageOptions.__annotations__)
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}: {hint}")
    given = {**(average.__kwdefaults__ or {}), **options}
    columns = {name: given[name] for name in ("offset", "trials", "var_weights", "freq_weights", "groups")}
    covariance = parse_covariance(given["cov_type"], given["groups"], given["maxlags"])
    return SimpleNamespace(**given, columns=columns, covariance=covariance)


def average_many(
    X: Any, Y: Any, *, data: Any = None, intercept: bool = True, **options: Unpack[AverageOptions]
) -> Averages:
    """Average the same candidates for each of many responses.

    Parameters
    ----------
    X : array or data frame, (n, p), or str
        The predictors, or a formula with no response, such as ``"~ a + b * c"``.
    Y : array or data frame of numbers, (n, responses)
        A missing value drops its row for that response alone. For Cox models, an array (n, responses, 2) of
        times and statuses, or (n, responses, 3) with starts.
    data : data frame, optional
        The columns of a formula.
    intercept : bool
        As for `average_arrays`. With a formula, write ``- 1`` in it instead.
    **options
        Those of `average`. An offset, trials, weights and clusters are shared by all the responses.

    Returns
    -------
    Averages
        Frames with a row for each response.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import statecrime
    >>> states = statecrime.load_pandas().data
    >>> crimes = akaike.average_many("~ poverty + single + urban", states[["violent", "murder"]], data=states)
    >>> crimes.importance.round(2)
             poverty  single  urban
    violent     0.28     1.0   0.42
    murder      0.64     1.0   0.33
    """
    given = _with_defaults("average_many", options)
    family = Family.parse(given.family, given.link)
    reading: dict[str, Any] = {"missing": given.missing, "has_baseline": family.name == "cox"}
    if isinstance(X, str) != (data is not None) or (isinstance(X, str) and intercept is not True):
        raise AkaikeError("give either a formula with data, or a matrix X with no data and any intercept=")
    if isinstance(X, str):
        from .._design.formula import design_from_formula

        Y = Y if is_pandas(Y) or isinstance(Y, Mapping) or not has_named_columns(Y) else Table(Y, "Y")
        reading["responses"] = Y.names if isinstance(Y, Table) else list(Y) if has_named_columns(Y) else ()
        design, observed = design_from_formula(X, data, given.columns, has_response=False, **reading)
    else:
        design, observed = design_from_arrays(X, 0.0, given.columns, intercept=intercept, **reading)
    labels, responses = _read_responses(Y, design, family)
    # Whether a status of 1 is an event is settled by all the responses, if they have one coding.
    status = responses[..., -1].ravel() if family.name == "cox" else None
    every_status = None if status is None or (status == 0).any() else Column("status", status)
    observed = observed._replace(response=[], every_status=every_status)
    return _fit(family, design, observed, given, labels, responses=responses)


def average_by(
    formula: str, data: Any, *, by: str | Sequence[str], **options: Unpack[AverageOptions]
) -> Averages:
    """Average the same candidates within each group of rows.

    Factors are coded once, and transforms such as `center` learn once, from all the rows. In a group that
    lacks a factor's reference level, that factor's contrasts and the intercept are NaN.

    Parameters
    ----------
    formula, data
        As for `average`.
    by : str or list of str
        The columns whose values, or combinations of values, name the groups.
    **options
        Those of `average`.

    Returns
    -------
    Averages
        Frames with a row for each group.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import grunfeld
    >>> firms = akaike.average_by("invest ~ value + capital", grunfeld.load_pandas().data, by="firm")
    >>> firms.params.shape
    (11, 3)
    >>> firms["General Motors"].best
    'value + capital'
    """
    given, names = _with_defaults("average_by", options), [by] if isinstance(by, str) else by
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise AkaikeError(f"by must be the name of a column, or a list of them, not {by!r}")
    family = Family.parse(given.family, given.link)
    reading: dict[str, Any] = {"missing": given.missing, "has_baseline": family.name == "cox", "by": names}
    table = Table(data)
    labels, group_of = _read_groups(names, table, choice(given.missing, _MISSING, "missing"))
    design, observed, errors = _read_good_groups(
        formula, table, given.columns, reading, group_of, len(labels)
    )
    used = group_of if design.rows is None else group_of[design.rows]
    ends = np.bincount(used, minlength=len(labels)).cumsum()
    rows = np.split(np.argsort(used, kind="stable"), ends)[: len(labels)]
    unread = {label: errors[group] for group, label in enumerate(labels) if group in errors} if errors else {}
    return _fit(family, design, observed, given, labels, rows=rows, unread=unread)


def _read_good_groups(
    formula: str, table: Table, columns: Any, reading: dict[str, Any], group_of: Integers, n_groups: int
) -> tuple[Design, Observed, dict[int, str]]:
    """The design without the groups that have a bad row, and a message for each of those groups."""
    from .._design.formula import design_from_formula

    errors: dict[int, str] = {}
    while True:
        left_out = np.isin(group_of, [*errors]) if errors else None
        try:
            with held_warnings() as messages:
                design, observed = design_from_formula(formula, table, columns, left_out=left_out, **reading)
            break
        except AkaikeError as error:
            if (bad := getattr(error, "bad_rows", None)) is None:
                raise
            groups, firsts = np.unique(group_of[bad.rows], return_index=True)
            found = {int(group): bad.message(at) for group, at in zip(groups, firsts, strict=True)}
            is_new = not found.keys() <= errors.keys()
            errors = found | errors
            if not is_new or errors.keys() >= set(range(n_groups)):
                raise
    for message in messages:
        warn(message)
    return design, observed, errors


def _read_responses(Y: Any, design: Design, family: Family) -> tuple[Any, Floats]:
    """The responses' labels, and their values in the rows used, which may be the caller's own array."""
    if is_pandas(Y) and Y.ndim == 2 and all(dtype.kind in "biuf" for dtype in set(Y.dtypes)) and Y.shape[1]:
        design.order.read(Y.iloc[:, 0], "Y")
        labels, values = Y.columns, Y.to_numpy(np.float64, na_value=np.nan)
    elif isinstance(Y, Table) or has_named_columns(Y):
        table = Y if isinstance(Y, Table) else Table(Y, "Y")
        columns = [numbers_of(table.read(name)) for name in table.names]
        labels, values = (
            list(Y) if isinstance(Y, Mapping) or is_pandas(Y) else table.names,
            np.array(columns).T,
        )
    else:
        is_plain = type(Y) is np.ndarray and Y.dtype.kind in "biuf"
        values = Y if is_plain else floats(Y, "Y")
        labels = range(values.shape[1] if values.ndim > 1 else 0)
    is_cox, count = family.name == "cox", design.order.count
    if values.shape[2:] not in ([(2,), (3,)] if is_cox else [()]) or not len(labels) or len(values) != count:
        wanted = f"({count}, responses{', 2 or 3' * is_cox})"
        raise AkaikeError(
            f"Y must have a column for each response, so the shape {wanted}, not {values.shape}"
        )
    if not isinstance(labels, range) and len(set(labels)) < len(labels):
        raise AkaikeError("Y has two columns with one name: rename or drop one")
    return labels, (values if design.rows is None else values[design.rows]).astype(np.float64, copy=False)


def _read_groups(names: Sequence[str], table: Table, missing: str) -> tuple[Any, Integers]:
    """The groups' labels, and each row's place among those. A row in no group comes after the last."""
    columns = [table.read(name).as_labels() for name in names]
    codes = np.array([column.values for column in columns])
    if (is_missing := np.asarray((codes < 0).any(axis=0))).any():
        if is_missing.all() or missing == "raise":
            raise AkaikeError(
                f"by has a missing value at row {is_missing.argmax()}: fill it in, or drop that row"
            )
        warn(
            f"dropped {is_missing.sum():,} of {len(is_missing):,} rows that are in no group, as by is missing"
        )
    group_of = np.zeros(len(is_missing), np.int64)
    for own in codes[:, ~is_missing]:
        pairs = group_of[~is_missing] * (own.max() + 1) + own
        _, first, group_of[~is_missing] = np.unique(pairs, return_index=True, return_inverse=True)
    group_of[is_missing] = len(first)
    levels = [
        pd.Index(column.levels)[own]
        for column, own in zip(columns, codes[:, ~is_missing][:, first], strict=True)
    ]
    labels = pd.MultiIndex.from_arrays(levels, names=names) if len(names) > 1 else levels[0].rename(names[0])
    return labels, group_of


def _fit(
    family: Family, design: Design, observed: Observed, given: SimpleNamespace, labels: Any, **which: Any
) -> Averages:
    settings = parse_settings(
        given.criterion,
        given.c_hat,
        given.threads,
        given.failures,
        given.search,
        given.tolerance,
        given.rng,
        given.covariance,
    )
    check_criterion(settings.criterion, family, family.is_linear and not design.random)
    check_covariance(settings.cov_type, family, bool(design.random), "freq_weights" in observed.options)
    terms = design.terms.absorbing_intercept() if family.name == "cox" else design.terms
    if "trials" in observed.options and family.name != "binomial":
        raise AkaikeError(f"trials applies only to family='binomial', not {family.name!r}")
    columns = Columns(observed.x, observed.options.get("freq_weights"))
    candidates = build_candidates(
        terms, keep=given.keep, candidates=given.candidates, prior=given.prior, columns=columns
    )
    missing = choice(given.missing, _MISSING, "missing")
    names = labels if isinstance(labels, range) else list(labels)
    items = Items(family, design, observed, candidates, settings, names, missing=missing, **which)
    items, found = items.fit(given.executor, given.progress)
    _report(items, found)
    return Averages._of(items, found, labels)


def _report(items: Items, found: Findings) -> None:
    """One warning for each kind of trouble, however many items have it."""
    names, count = items.names, len(items.names)
    if found.errors:
        item, error = next(iter(found.errors.items()))
        if len(found.errors) == count:
            raise AkaikeError(f"every item failed. For {names[item]!r}: {error}")
        warn(
            f"{len(found.errors):,} of {count:,} items failed, and are NaN: see .errors. "
            f"For {names[item]!r}: {error}"
        )
    if found.warnings:
        item, messages = next(iter(found.warnings.items()))
        warn(f"{len(found.warnings):,} of {count:,} items have warnings. For {names[item]!r}: {messages[0]}")
    if found.dispersions:
        most = max(found.dispersions, key=lambda each: each.excess)
        with held_warnings() as messages:
            items.check_dispersion(most)
        for message in messages:
            warn(f"For {names[most.item]!r}, the most dispersed item: {message}")
