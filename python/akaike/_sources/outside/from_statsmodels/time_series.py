"""ARIMA, SARIMAX, AutoReg and ETS.

Each likelihood is the density of the later observations of a series, given some number of its first ones:
those that differencing or a burn-in uses up, or `hold_back`. Fits are comparable if that number is the same.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...._checks import Floats
from ...._errors import AkaikeError
from ..metadata import DataHashes, hash_response
from ..named import NamedFit
from ..rank import count_aliased
from . import families
from .convergence import is_at_maximum, reports_success
from .reading import class_names

#: For central differences, relative to a parameter's size.
_STEP = 1e-5
_NOT_FITTED = (
    "its parameters are not the maximum-likelihood estimates for its data: refit it with plain fit()"
)


def time_series_reader(result: Any) -> Callable[[Any], NamedFit] | None:
    kinds = class_names(getattr(result, "model", None))
    return _READERS.get(kinds[0]) if kinds else None


def _read_autoreg(result: Any) -> NamedFit:
    model = result.model
    y, exog, params = np.ravel(model._y), model._x, np.asarray(result.params, np.float64)
    if count_aliased(exog):
        raise AkaikeError("its regressors are linearly dependent: drop the redundant ones")
    if len(y) > len(params):
        families.refuse_perfect_fit("Gaussian", y, exog @ params)
    # Only `apply` and `append` leave this note, when they keep the parameters of other data.
    if result._summary_text:
        raise AkaikeError(_NOT_FITTED)
    return NamedFit(
        "AutoReg",
        "autoregression",
        _hashes(model, model.hold_back),
        float(model.loglike(params)),
        len(params) + 1,
        len(y),
        list(model.exog_names),
        params,
        np.asarray(result.cov_params_default, np.float64),
        estimates_dispersion=True,
        df_resid=len(y) - len(params) if result.use_t and len(y) > len(params) else None,
    )


def _read_arima(result: Any) -> NamedFit:
    model = result.model
    if model.state_regression:
        raise AkaikeError("its likelihood integrates its coefficients out: use mle_regression=True")
    burn = max(result.loglikelihood_burn, result.nobs_diffuse)
    observed = ~np.isnan(np.ravel(model.endog))
    if not observed[:burn].all():
        raise AkaikeError(
            f"its likelihood starts from {burn} values, of which one is missing: start the series later"
        )
    # An exact diffuse start adds terms for the first observations, which are no densities.
    loglik = np.asarray(result.llf_obs)[burn:].sum() if result.nobs_diffuse else result.llf
    free = np.array([name not in result.fixed_params for name in model.param_names], bool)
    converged = _is_arima_at_maximum(result, free)
    if not converged and not hasattr(result, "mlefit"):
        raise AkaikeError(_NOT_FITTED)
    averaged = [at for at, name in enumerate(model.param_names) if name != "sigma2"]
    cov = np.where(np.outer(free, free), np.asarray(result.cov_params_default, np.float64), 0.0)
    lost_to_differences = len(model.data.orig_endog) - len(observed)
    return NamedFit(
        class_names(model)[0],
        # ARIMA's constant is the mean, and SARIMAX's the intercept of the recursion.
        f"{class_names(model)[0]} (d = {model.orig_k_diff}, D = {model.orig_k_seasonal_diff})",
        _hashes(model, lost_to_differences + burn, observed[burn:]),
        float(loglik),
        int(free.sum()) + bool(model.concentrate_scale),
        int(observed[burn:].sum()),
        [model.param_names[at] for at in averaged],
        np.asarray(result.params, np.float64)[averaged],
        cov[np.ix_(averaged, averaged)],
        converged,
        estimates_dispersion=True,
        constrained=not free.all(),
    )


def _is_arima_at_maximum(result: Any, free: np.ndarray) -> bool:
    """The information is taken as the outer product of the scores.

    Steps are in the optimiser's coordinates, in which every point is a stationary process.
    """
    model, params = result.model, np.asarray(result.params, np.float64)
    start = model.untransform_params(params)
    if not (free.any() and np.isfinite(start).all()):
        return not free.any() or reports_success(result)

    def terms(point: Floats) -> Floats:
        moved = start.copy()
        moved[free] = point
        try:
            return np.asarray(model.loglikeobs(np.where(free, model.transform_params(moved), params)))
        except np.linalg.LinAlgError:
            return np.full(model.nobs, np.nan)

    point = start[free]
    steps = np.diag(_STEP * np.where(point == 0, 1.0, np.abs(point)))
    scores = np.array([(terms(point + step) - terms(point - step)) / (2 * step.sum()) for step in steps])
    local = SimpleNamespace(
        score=lambda _: scores.sum(axis=1),
        hessian=lambda _: -scores @ scores.T,
        # Where the filter breaks down, statsmodels gives each observation a log-likelihood of 0.
        loglike=lambda at: terms(at).sum() or -np.inf,
    )
    # Other estimators, and parameters from other data, come with no report, and pass if near the maximum.
    claimed = reports_success(result) or not hasattr(result, "mlefit")
    return is_at_maximum(SimpleNamespace(model=local, params=point, converged=claimed))


def _read_ets(result: Any) -> NamedFit:
    model = result.model
    if not hasattr(result, "mlefit"):
        raise AkaikeError(_NOT_FITTED)
    is_searched = result.mle_retvals is not None
    # The optimiser's own parameters leave out fixed ones, and the seasonal state that the others imply.
    k = 1 + (len(result.mlefit.params) if is_searched else 0)
    if model.initialization_method == "heuristic":
        k += model._k_initial_states - model.has_seasonal
    return NamedFit(
        "ETS",
        f"ETS({model.short_name}), {model.initialization_method} start",
        _hashes(model, 0),
        float(result.llf),
        int(k),
        int(model.nobs),
        list(model.param_names),
        np.asarray(result.params, np.float64),
        np.asarray(result.cov_params_default, np.float64),
        not is_searched or reports_success(result),
        estimates_dispersion=True,
        constrained=bool(result.fixed_params),
    )


def _hashes(model: Any, given: int, observed: Any = slice(None)) -> DataHashes:
    """Of the observations after the first `given`, before any differencing."""
    series = model.data.orig_endog
    y = np.ravel(np.asarray(series, np.float64))[given:][observed]
    labels = series.index[given:][observed] if hasattr(series, "iloc") else None
    return hash_response(str(model.endog_names), y, labels, None, "density")._replace(given=int(given))


_READERS = {"AutoReg": _read_autoreg, "ARIMA": _read_arima, "SARIMAX": _read_arima, "ETSModel": _read_ets}
