"""`Subsets`: the constraints that a user may put on the candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._checks import is_number, whole
from .._errors import AkaikeError
from .term_lists import as_list, term_list


@dataclass(frozen=True, kw_only=True)
class Subsets:
    """All subsets of the optional terms that meet these constraints.

    Pass it as `candidates`. A term is given by its name or its position.

    Parameters
    ----------
    min_size, max_size : int
        Limits on the number of optional terms in a model.
    exclusive : sequence of groups of terms
        No model has two terms of one group: ``[("x", "log(x)")]``.
    requires : mapping from a term to a term or several
        A model has the key only with all of its values: ``{"I(x**2)": "x"}``.
    max_correlation : float
        No model has two numeric terms whose correlation, in the rows used, is beyond this either way. It
        spares factors, interactions, and a term that requires the other.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import stackloss
    >>> rules = akaike.Subsets(max_size=2, exclusive=[("AIRFLOW", "WATERTEMP")])
    >>> formula = "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"
    >>> akaike.average(formula, stackloss.load_pandas().data, candidates=rules).n_models
    6
    """

    min_size: int = 0
    max_size: int | None = None
    exclusive: Sequence[Sequence[str | int]] = ()
    requires: Mapping[Any, str | int | Sequence[str | int]] | None = None
    max_correlation: float | None = None

    def __post_init__(self) -> None:
        if not (
            self.max_correlation is None
            or (is_number(self.max_correlation) and 0 <= self.max_correlation <= 1)
        ):
            raise AkaikeError(f"max_correlation must be a number from 0 to 1, not {self.max_correlation!r}")
        whole(self.min_size, "min_size")
        if self.max_size is not None:
            whole(self.max_size, "max_size", self.min_size)
        groups = as_list(self.exclusive, "exclusive")
        if any(len(term_list(group, "exclusive")) < 2 for group in groups):
            raise AkaikeError('exclusive must list groups of two or more terms, as in [("a", "b")]')
        if not isinstance(self.requires, Mapping | None):
            raise AkaikeError('requires must map terms to those that they need, as in {"I(x**2)": "x"}')
