"""From new rows to a result's design matrix and offset, without the result."""

import ast
import copyreg
import hashlib
import importlib
import io
import pickle
import warnings
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ...._checks import Floats, Integers
from ...._design.columns import is_pandas, require_finite
from ...._design.table import Table, own_copy
from ...._errors import AkaikeError
from ..linked import offset_identity
from ..new_rows import NewRows, series_of

#: A column that is worked out again agrees with the fitted one to this much of its size.
_ROUNDING = 1e-9


class Variables:
    """Some columns of the data that a formula was given. `used` are the positions of the fitted rows."""

    def __init__(self, data: Any, names: Sequence[str], used: Integers | slice) -> None:
        self.used, self._names = used, names
        if is_pandas(data):
            self._data: Any = own_copy(data, names)
        else:
            table = Table(data)
            self._data = {name: series_of(data, table, name) for name in names if name in table}

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {name: self._data[name] for name in self._names if name in self._data}

    def only(self, names: Sequence[str]) -> "Variables":
        part = object.__new__(Variables)
        part.used, part.columns = (
            self.used,
            {name: self.columns[name] for name in names if name in self.columns},
        )
        return part

    def fitted(self) -> dict[str, Any]:
        return {name: values.iloc[self.used] for name, values in self.columns.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": {name: _shared(each) for name, each in self.columns.items()}, "used": self.used}


_in_use: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()


def _shared(values: Any) -> Any:
    """One object for equal columns, so that a pickle of many models holds each once. It has no index."""
    digest = hashlib.sha256(pd.util.hash_pandas_object(values, index=False).to_numpy()).digest()
    levels = tuple(getattr(values.dtype, "categories", ()))
    return _in_use.setdefault((digest, values.dtype, levels), values.reset_index(drop=True).copy())


class FormulaColumns:
    """By patsy's `DesignInfo` or formulaic's `ModelSpec`."""

    #: Which of the formula's columns are the model's.
    _picks: list[int] | slice = slice(None)

    def __init__(
        self, spec: Any, data: Any, used: Integers | slice, exog: Floats, keys: Mapping[str, Hashable]
    ) -> None:
        """`keys` has each column's name, and a hash of its fitted values."""
        self._spec, self._keys, self._is_patsy = spec, keys, hasattr(spec, "factor_infos")
        self._variables = Variables(data, self._variable_names(), used)
        self._sample = [0, len(exog) // 2, len(exog) - 1]
        self._sample_exog = exog.take(self._sample, axis=0)

    def _variable_names(self) -> list[str]:
        codes = (
            [factor.name() for factor in self._spec.factor_infos]
            if self._is_patsy
            else [factor.expr for term in self._spec.terms for factor in term.factors]
        )
        return [name for code in codes for name in _names_in(code)]

    def only(self, names: Sequence[str]) -> "FormulaColumns":
        """Some of its columns, which need only their own terms' variables."""
        spec, every, part = self._spec, list(self._keys), object.__new__(FormulaColumns)
        terms = [term for term, span in spec.term_slices.items() if set(every[span]) & set(names)]
        vars(part).update(vars(self))
        vars(part).pop("_is_rowwise", None)
        part._spec = spec.subset([term.name() for term in terms] if self._is_patsy else terms)
        part._keys = {name: self._keys[name] for name in names}
        part._picks = [list(part._spec.column_names).index(name) for name in names]
        part._variables = self._variables.only(part._variable_names())
        part._sample_exog = self._sample_exog[:, [every.index(name) for name in names]]
        return part

    def has(self, names: Sequence[str]) -> bool:
        """Whether its formula makes columns of these names."""
        return self._formula_names.issuperset(names)

    @cached_property
    def _formula_names(self) -> set[str]:
        return set(self._keys) if list(self._keys) == list(self._spec.column_names) else set()

    def identities(self) -> Mapping[str, Hashable]:
        return {name: key for name, key in self._keys.items() if name in self._variables.columns}

    def variables(self) -> Mapping[str, Any]:
        return self._variables.fitted()

    def encode(self, rows: NewRows) -> list[Floats]:
        if not all(key in rows.columns for key in self._keys.items()):
            matrix = self._at_fitted() if rows.new is None else self._at_new(rows)
            for key, column in zip(self._keys.items(), matrix.T, strict=True):
                require_finite(np.nan_to_num(column, posinf=np.inf, neginf=-np.inf), key[0], None)
                rows.columns.setdefault(key, column.copy())
        return [rows.columns[key] for key in self._keys.items()]

    def known(self, names: Sequence[str], rows: NewRows) -> list[Floats] | None:
        """Those columns, if other models have worked them all out."""
        keys = [(name, self._keys[name]) for name in names]
        return [rows.columns[key] for key in keys] if all(key in rows.columns for key in keys) else None

    def _at_fitted(self) -> Floats:
        columns, used = self._variables.columns, self._variables.used
        if not columns:
            return (
                self._sample_exog[:1].repeat(len(_positions(used)), axis=0) if self._is_rowwise else _refuse()
            )
        matrix = self._matrix(columns, len(next(iter(columns.values()))))[used]
        return matrix if _agree(matrix[self._sample], self._sample_exog) else _refuse()

    def _at_new(self, rows: NewRows) -> Floats:
        fitted = self._variables.columns
        columns = {name: _like(rows.series(name), values, name) for name, values in fitted.items()}
        return self._matrix(columns, rows.order.count) if self._is_rowwise else _refuse()

    @cached_property
    def _is_rowwise(self) -> bool:
        """Whether a few of the fitted rows, taken alone, get the columns that they had."""
        columns = {name: values.iloc[self._sample] for name, values in self._variables.fitted().items()}
        try:
            return _agree(self._matrix(columns, len(self._sample)), self._sample_exog)
        except AkaikeError:
            return False

    def _matrix(self, columns: Mapping[str, Any], count: int) -> Floats:
        """NaN in the rows that have a missing value."""
        if not count:
            return np.empty((0, len(self._keys)))
        frame = pd.DataFrame({name: values.array for name, values in columns.items()}, range(count))
        try:
            with np.errstate(all="ignore"):
                matrix = (_by_patsy if self._is_patsy else _by_formulaic)(self._spec, frame)
        except Exception as error:  # A formula runs the user's own code.
            cause = str(error).partition("\n")[0]
            raise AkaikeError(
                f"its formula cannot be worked out for new ({cause}): give each variable the type that it "
                "had in the fit, and each factor only levels that it had there"
            ) from error
        return np.asarray(matrix.reindex(frame.index), np.float64)[:, self._picks]

    def __getstate__(self) -> dict[str, Any]:
        pickled = io.BytesIO()
        _SpecPickler(pickled, list(self._variables.columns)).dump(self._spec)
        return vars(self) | {"_spec": pickled.getvalue()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _spec=pickle.loads(state["_spec"]))


class SubmodelColumns:
    """Some of a larger model's columns.

    A formula of each model's own would hold hundreds of objects, for the garbage collector to walk.
    """

    def __init__(self, larger: FormulaColumns, names: Sequence[str]) -> None:
        self._larger, self._names = larger, names

    @cached_property
    def _own(self) -> FormulaColumns:
        return self._larger.only(self._names)

    def identities(self) -> Mapping[str, Hashable]:
        return {name: key for name, key in self._larger.identities().items() if name in self._names}

    def variables(self) -> Mapping[str, Any]:
        return self._own.variables()

    def encode(self, rows: NewRows) -> list[Floats]:
        return self._larger.known(self._names, rows) or self._own.encode(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return SubmodelColumns, (self._larger, self._names)


class _SpecPickler(pickle.Pickler):
    """patsy's objects refuse to pickle, as they may hold modules and other names that a formula uses."""

    def __init__(self, file: io.BytesIO, variables: Sequence[str]) -> None:
        super().__init__(file)
        self._variables = variables

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if type(value).__name__ == "function" and hasattr(value, "__patsy_stateful_transform__"):
            return importlib.import_module("patsy").stateful_transform, (value.__patsy_stateful_transform__,)
        if not type(value).__module__.startswith("patsy."):
            return NotImplemented
        if type(value).__name__ == "EvalEnvironment":
            # The data's columns hide any other objects of their names.
            spaces = [
                {k: v for k, v in each.items() if k not in self._variables} for each in value._namespaces
            ]
            return type(value), (spaces, value.flags)
        return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]


def _by_patsy(spec: Any, frame: pd.DataFrame) -> pd.DataFrame:
    import patsy  # type: ignore[import-untyped]

    return patsy.build_design_matrices([spec], frame, return_type="dataframe")[0]


def _by_formulaic(spec: Any, frame: pd.DataFrame) -> pd.DataFrame:
    from formulaic.errors import DataMismatchWarning

    with warnings.catch_warnings():
        # It would give an unknown level the reference level's columns.
        warnings.simplefilter("error", DataMismatchWarning)
        return pd.DataFrame(spec.get_model_matrix(frame, na_action="drop"))


@lru_cache(maxsize=1024)
def _names_in(code: str) -> tuple[str, ...]:
    """Whatever in a factor's code could name a column, as in `np.log(x)` and `Q("a b")`."""
    try:
        nodes = list(ast.walk(ast.parse(code.strip())))
    except SyntaxError:  # formulaic quotes names with backticks, and drops those of a bare name.
        return (
            code,
            *code.split("`")[1::2],
            *_names_in("_".join(code.split("`")[::2]) if "`" in code else ""),
        )
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]
    quoted = [call.args[0] for call in calls if getattr(call.func, "id", None) == "Q" and call.args]
    return (code, *names, *(str(node.value) for node in quoted if isinstance(node, ast.Constant)))


def _like(values: Any, fitted: Any, name: str) -> Any:
    """A new column in the type of the fitted one, by which a formula tells numbers from factors."""
    if isinstance(values.dtype, np.dtype) and values.dtype == fitted.dtype != object:
        return values
    plain = pd.Series(values.to_numpy(object, na_value=np.nan), dtype=object)
    if isinstance(fitted.dtype, pd.CategoricalDtype):
        if (unseen := ~(plain.isin(fitted.dtype.categories) | plain.isna())).any():
            raise AkaikeError(
                f"column {name!r} of new has the level {plain[unseen].iloc[0]!r}, which the fit did not have"
            )
        return plain.astype(fitted.dtype)
    return plain if fitted.dtype.kind == "O" else plain.infer_objects()


def _agree(again: Floats, fitted: Floats) -> bool:
    return bool((np.abs(again - fitted) <= _ROUNDING * np.abs(fitted).max(axis=0, initial=0)).all())


def _refuse() -> Any:
    raise AkaikeError(
        "a term of its formula depends on more than each row's own variables, as `x - x.mean()` and an array "
        "from outside the data do: make it a column of the data, or use `center(x)`, and refit"
    )


def _positions(used: Integers | slice) -> Any:
    return range(used.stop) if isinstance(used, slice) else used


class GivenColumns:
    """A design matrix that the fit was given as it is. A constant column may be left out of a new frame."""

    def __init__(self, exog: Floats, keys: Mapping[str, Hashable], *, is_named: bool, is_whole: bool) -> None:
        """`is_whole` is whether a matrix of new rows can stand for this one."""
        self._keys, self._is_named, self._is_whole, self._count = keys, is_named, is_whole, len(exog)
        self._columns = [float(x[0]) if (x == x[0]).all() else pd.Series(x, copy=True) for x in exog.T]

    def identities(self) -> Mapping[str, Hashable]:
        varying = (isinstance(column, pd.Series) for column in self._columns)
        return {name: key for (name, key), varies in zip(self._keys.items(), varying, strict=True) if varies}

    def variables(self) -> Mapping[str, Any]:
        pairs = zip(self._keys, self._columns, strict=True)
        return {name: column for name, column in pairs if isinstance(column, pd.Series) and self._is_whole}

    def encode(self, rows: NewRows) -> list[Floats]:
        if rows.new is None:
            return [np.broadcast_to(np.asarray(column), self._count) for column in self._columns]
        columns = list(self._at_new(rows))
        for name, column in zip(self._keys, columns, strict=True):
            require_finite(np.nan_to_num(column, posinf=np.inf, neginf=-np.inf), f"{name} in new", None)
        return columns

    def _at_new(self, rows: NewRows) -> Iterator[Floats]:
        if rows.table is None and self._is_whole:
            if rows.matrix.shape[1] != len(self._keys):
                raise AkaikeError(
                    f"it has {len(self._keys)} columns, but new has {rows.matrix.shape[1]}: for models with "
                    "different columns, fit from formulas or data frames, and pass a data frame"
                )
            yield from rows.matrix.T
            return
        for name, column in zip(self._keys, self._columns, strict=True):
            is_constant, is_read = isinstance(column, float), self._is_named or self._is_whole
            if is_constant and not (is_read and rows.table and name in rows.table):
                yield np.broadcast_to(column, rows.order.count)
            elif is_read:
                if name not in rows.columns:
                    rows.columns[name] = rows.numbers(name)
                yield rows.columns[name]
            else:
                raise AkaikeError("its exog_infl has no column names: pass it as a data frame, and refit")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": [x if isinstance(x, float) else _shared(x) for x in self._columns]}


class FittedOffset:
    """statsmodels keeps an offset's or exposure's values alone, so its column is the one that holds them."""

    def __init__(self, parts: Sequence[Floats], data: Any, used: Integers | slice, shift: float) -> None:
        """`parts` add up to the offset, and `shift` is taken from it. `data` is a formula's, or None."""
        self._values, self._shift = pd.Series(np.sum(parts, axis=0)), shift
        self.identity = offset_identity(self._values)
        table = None if data is None else Table(data)
        #: For each part, the columns that hold it, with whether it is their logarithm.
        self._sources = [{} if table is None else dict(_holding(part, table, used)) for part in parts]
        names = [name for sources in self._sources for name in sources]
        self._variables = Variables(data, names, used) if names else None

    def variables(self, known: Mapping[str, Any]) -> Mapping[str, Any]:
        fitted = self._variables.fitted() if self._variables else {}
        lacking = [next(iter(each)) for each in self._sources if each and not each.keys() & known.keys()]
        return {name: fitted[name] for name in lacking}

    def encode(self, rows: NewRows) -> Floats:
        if rows.new is None:
            return np.asarray(self._values) - self._shift
        if rows.offset is not None:
            return rows.offset - self._shift
        return np.asarray(sum(self._part(sources, rows) for sources in self._sources)) - self._shift

    def _part(self, sources: Mapping[str, bool], rows: NewRows) -> Floats:
        way_out = "pass offset for the new rows, with the log of any exposure added, or offset=0"
        found = {name: rows.numbers(name) for name in sources if rows.table and name in rows.table}
        if not found:
            source = f"column {next(iter(sources))!r}, which new lacks" if sources else "an array"
            raise AkaikeError(f"its offset or exposure came from {source}: {way_out}")
        with np.errstate(all="ignore"):
            first, *others = (np.log(x) if sources[name] else x for name, x in found.items())
        is_missing = np.isnan(next(iter(found.values())))
        require_finite(np.where(is_missing, 0.0, first), f"the offset from {next(iter(found))!r}", None)
        if not all(np.allclose(other, first, _ROUNDING, _ROUNDING, equal_nan=True) for other in others):
            names = " and ".join(map(repr, found))
            raise AkaikeError(f"its offset could have come from {names}, which disagree in new: {way_out}")
        return first

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_values": _shared(self._values)}


def _holding(part: Floats, table: Table, used: Integers | slice) -> Iterator[tuple[str, bool]]:
    """A constant could equal a column by chance, and so has none."""
    if (part == part[0]).all():
        return
    for name in table.names:
        try:
            column = table.read(name)
        except AkaikeError:
            continue
        if column.is_numeric:
            values = column.values[used]
            if np.array_equal(values, part):
                yield name, False
            elif values[0] > 0 and abs(np.log(values[0]) - part[0]) < _ROUNDING:
                with np.errstate(all="ignore"):
                    if np.allclose(np.log(values), part, 0, _ROUNDING):
                        yield name, True
