"""The design matrix at new rows, for a result that was fitted from a formula."""

import ast
import copyreg
import importlib
import io
import pickle
import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ...._checks import Floats, Integers
from ...._errors import AkaikeError
from ..new_rows import NewRows, refuse_infinite
from .variables import Variables

#: A column that is worked out again agrees with the fitted one to this much of its size.
_ROUNDING = 1e-9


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
        #: A few fitted rows, which check that the formula still gives the columns that it gave in the fit.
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
                refuse_infinite(column, key[0])
                rows.columns.setdefault(key, column.copy())
        return [rows.columns[key] for key in self._keys.items()]

    def known(self, names: Sequence[str], rows: NewRows) -> list[Floats] | None:
        """Those columns, if other models have worked them all out."""
        keys = [(name, self._keys[name]) for name in names]
        return [rows.columns[key] for key in keys] if all(key in rows.columns for key in keys) else None

    def _at_fitted(self) -> Floats:
        columns, used = self._variables.columns, self._variables.used
        if not columns:
            count = used.stop if isinstance(used, slice) else len(used)
            return self._sample_exog[:1].repeat(count, axis=0) if self._is_rowwise else _refuse()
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

    A formula for each of thousands of models would hold so many objects as to slow the garbage collector.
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
        pieces = code.split("`")
        quoted_names, rest = pieces[1::2], "_".join(pieces[::2]) if len(pieces) > 1 else ""
        return (code, *quoted_names, *_names_in(rest))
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


def _refuse() -> NoReturn:
    raise AkaikeError(
        "a term of its formula depends on more than each row's own variables, as `x - x.mean()` and an array "
        "from outside the data do: make it a column of the data, or use `center(x)`, and refit"
    )
