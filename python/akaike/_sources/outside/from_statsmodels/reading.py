"""What the reader of each kind of result gives, and what the readers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ...._checks import Bools, Floats
from ...._errors import AkaikeError
from ..columns import Predictor
from ..fit import is_covariance
from ..metadata import FULL_LIKELIHOOD, Description, Measure
from ..rank import count_aliased
from ..separation import Separation
from .families import FittedMeans

_POWER_LINKS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "inverse squared"}


@dataclass(frozen=True)
class Reading(Description):
    """What a reader takes from a result, in one form for every kind of model."""

    y: Floats
    measure: Measure
    loglik: float
    converged: bool
    params: Floats
    #: Of `params`.
    cov: Floats | None
    predictors: Sequence[Predictor]
    #: How many of `params` are redundant, because their columns are linearly dependent.
    aliased: int
    #: Estimated parameters that are not in `params`, less those in it that were fixed.
    extra_k: int = 0
    #: For each group of parameters that was tested for separation.
    separations: Sequence[Separation] = ()
    #: Under separation, a covariance that holds for the finite combinations of `params`, if `cov` may not.
    limit_cov: Floats | None = None
    #: Parameters to average that have no column, with their positions.
    others: Mapping[str, int] = field(default_factory=dict)
    offset: Floats | float = 0.0
    #: Which of the model's rows `y` holds, if not all.
    used: Bools | None = None
    #: How many times each row counts.
    freq_weights: Floats | None = None
    #: For a binomial, where `y` counts the successes.
    trials: Floats | None = None
    #: The n of AICc and BIC, if not the number of rows.
    nobs: int | None = None
    #: Whether a dispersion is estimated from residuals, so that intervals use Student's t.
    uses_t: bool = False
    likelihood: str = FULL_LIKELIHOOD
    #: A hash of what a partial or restricted likelihood conditions on.
    conditions: int = 0
    #: The labels of a multinomial or ordinal response.
    categories: tuple[str, ...] | None = None
    #: A linear model's or GLM's response and fitted means, from which its submodels are read.
    means: FittedMeans | None = None
    #: That model's sum of squared Pearson residuals.
    squares: float = 0.0

    @property
    def divergence(self) -> Floats:
        """By parameter: 0 if its estimate is finite, else +inf, -inf, or NaN if undetermined."""
        limits = np.zeros(len(self.params))
        for each in self.separations:
            limits[each.positions] = each.divergence
        return limits


_Record = TypeVar("_Record", bound=Description)


def updated(record: _Record, **changes: Any) -> _Record:
    """As `dataclasses.replace`, which is slow with so many fields."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


def plain_reading(
    result: Any,
    family: str,
    link: str,
    measure: Measure,
    predictors: Sequence[Predictor],
    converged: bool,
    aliased: int | None = None,
) -> Reading:
    """Of a result whose own log-likelihood, parameters and covariance can be used as they are."""
    model, params = result.model, np.ravel(result.params, order="F")
    y, loglik, cov = response(model), model.loglike(params), covariance(result)
    if aliased is None:
        aliased = sum(count_aliased(predictor.exog) for predictor in predictors)
    return Reading(y, measure, loglik, converged, params, cov, predictors, aliased, family=family, link=link)


def class_names(value: Any) -> list[str]:
    """The statsmodels classes that `value` is an instance of, nearest first."""
    own: type = type(value)  # Annotated, as mypy takes `type[Any]` to be unhashable.
    return _class_names(own)


@lru_cache(maxsize=64)
def _class_names(own: type) -> list[str]:
    return [kind.__name__ for kind in own.__mro__ if kind.__module__.startswith("statsmodels.")]


def require_result(result: Any) -> None:
    if "Results" not in class_names(result):
        hint = ": call its fit() first" if "Model" in class_names(result) else ""
        raise AkaikeError(
            f"it must be a score, an akaike.Fit or a statsmodels result, not {type(result).__name__}{hint}"
        )


def optimised(result: Any) -> Any:
    """A constrained result wraps the fit of a smaller model, which holds what the optimiser did."""
    return getattr(result, "results_constrained", result)


def constraints(result: Any) -> Floats:
    """A row for each linear combination of the parameters that was fixed."""
    if hasattr(result, "constraints"):
        return np.asarray(result.constraints.coefs, np.float64)
    return np.empty((0, np.size(result.params)))


def response(model: Any) -> Floats:
    if np.ndim(model.endog) > 1:
        raise AkaikeError("it has several responses: fit one at a time, or pass akaike.Fit(loglik, k, nobs)")
    return np.asarray(model.endog, np.float64)


def design(model: Any) -> Floats:
    return np.empty((len(model.endog), 0)) if model.exog is None else np.asarray(model.exog, np.float64)


def total_offset(model: Any) -> Floats | float:
    """A model holds the logarithm of its exposure."""
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    return sum((np.asarray(part, np.float64) for part in parts if part is not None), 0.0)


def refuse_ignored_offset(model: Any) -> None:
    if np.any(total_offset(model)):
        raise AkaikeError(
            f"{type(model).__name__} takes an offset, but its fit ignores it: leave the offset out, or for "
            "a linear model pass it to GLM with the Gaussian family"
        )


def covariance(result: Any) -> Floats | None:
    """None where the fit could not invert its Hessian."""
    if result.normalized_cov_params is None and not hasattr(result, "cov_params_default"):
        return None
    return np.asarray(result.cov_params(), np.float64)


def valid_covariance(cov: Floats | None, positions: np.ndarray, divergence: Floats) -> Floats | None:
    """Of the parameters at `positions`, with zeros for the infinite ones. None if it is no covariance."""
    if cov is None:
        return None
    cov = np.where(np.outer(divergence == 0, divergence == 0), cov[np.ix_(positions, positions)], 0.0)
    is_valid = np.isfinite(cov).all() and is_covariance(cov := (cov + cov.T) / 2)
    return cov if is_valid else None


def is_robust(result: Any) -> bool:
    """Whether the covariance is the user's own choice, such as a sandwich, and not the model's."""
    return getattr(optimised(result), "cov_type", "nonrobust") != "nonrobust"


def link_name(link: Any) -> str:
    if "Power" in class_names(link):
        return _POWER_LINKS.get(link.power, f"power {link.power:g}")
    name = type(link).__name__.lower()
    return link.dbn.name if name == "cdflink" else name
