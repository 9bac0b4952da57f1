"""`average_likelihood`: any model for which the user can write a log-likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, SupportsFloat

import numpy as np

from .._candidates.build import build_candidates
from .._candidates.subsets import Subsets
from .._checks import Floats, floats, is_number, named_numbers, whole
from .._criteria import Criterion
from .._errors import AkaikeError
from .._parallel import thread_count
from .._results.average import Average
from .._sources.failures import parse_failures
from .._sources.likelihood.fits import UserModel, likelihood_source
from .._sources.likelihood.objective import Objective
from .._terms import Terms
from ..typing import CandidateSet, Executor, Failures, InformationCriterion, Listing, NamedNumbers, SizePrior

#: In the check of a gradient: the step, in standard errors, and the relative error allowed.
_STEP = _GRADIENT_TOLERANCE = 1e-3
#: A bound on a difference quotient's rounding error, relative to the log-likelihood.
_ROUNDING = 1e-9


def average_likelihood(
    loglik: Callable[[Floats], SupportsFloat],
    start: NamedNumbers,
    *,
    n: int,
    keep: str | Iterable[str | int] = (),
    null: NamedNumbers | None = None,
    gradient: Callable[[Floats], Any] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    criterion: InformationCriterion | float = "aic",
    candidates: CandidateSet | Subsets | Listing = "all",
    c_hat: float | None = None,
    prior: float | NamedNumbers | SizePrior | None = None,
    failures: Failures = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Average:
    """Average over the submodels of a likelihood that you write.

    A submodel fixes some parameters at their null values, and estimates the rest by maximum likelihood.

    Parameters
    ----------
    loglik : callable
        Takes all the parameters as one array, in the order of `start`, and returns the total
        log-likelihood. Where that is undefined it may return NaN or -inf, or raise ValueError or
        ArithmeticError.
    start : mapping
        Each parameter's name and starting value. A crude start will do, if `loglik` is finite there.
    n : int
        The number of observations.
    keep : sequence of str, optional
        Parameters that every model estimates, such as an intercept and a scale.
    null : mapping, optional
        A parameter's value in the models that omit it. 0 by default.
    gradient : callable, optional
        The gradient of `loglik` in all the parameters. It saves most of the calls, and is checked
        against differences of `loglik`.
    bounds : mapping, optional
        `(low, high)` by name, with None for no limit. No estimated parameter is tried outside them.
    criterion : {"aic", "aicc", "bic", "hqic"} or float, default "aic"
        A number is a penalty for each parameter.
    candidates : "all", "nested", list of lists of str, mapping, or Subsets, default "all"
        The submodels, as for `average`. Each parameter is a term.
    c_hat : float, optional
        Overdispersion, for QAIC and its relatives. It also multiplies every covariance.
    prior : float, mapping or "beta-binomial", optional
        Each optional parameter's prior probability of inclusion, as for `average`.
    failures : {"raise", "skip"}, default "raise"
        A model that cannot start or does not converge has an unknown score, which a fitted model that
        contains it bounds. "raise" refuses the average if such models could hold over 1% of the weight, or
        have no bound. Otherwise they are skipped, with a warning.
    threads : int, optional
        How many threads call `loglik` at once. One by default, as more need a `loglik` that is
        thread-safe, and help only if it releases the GIL.
    executor : concurrent.futures.Executor or Dask Client, optional
        Runs the fits, in batches. For other processes, `loglik` and `gradient` must pickle.
    progress : bool, optional
        Whether to show a progress bar. By default, long jobs do.

    Returns
    -------
    Average
        Its parameters and its terms are the names in `start`.

    Notes
    -----
    Each model's covariance is its inverse observed information, also where an estimate lies on a bound,
    though normal theory is then only a rough guide. A model that fails from a warm start is tried again from
    `start`, and one that fails or scores below a submodel is refitted from there. The search is local, so a
    likelihood with several maxima needs a start near the right one.

    A model that is not identified, has more parameters than `n`, or has a likelihood of zero at its null
    values is skipped, counted in `n_skipped` and warned of. If the best model estimates a dispersion from so
    few observations that its AICc is undefined, the call raises.

    The limit is 262,144 models, or fewer where their covariances would pass 1 GiB.

    Examples
    --------
    >>> import numpy as np
    >>> import akaike
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = rng.logistic(size=200) < X[:, 0]
    >>> def loglik(theta):
    ...     eta = theta[0] + X @ theta[1:]
    ...     return y @ eta - np.logaddexp(0, eta).sum()
    >>> start = {"Intercept": 0, "dose": 0, "age": 0}
    >>> fit = akaike.average_likelihood(loglik, start, n=len(y), keep=["Intercept"])
    >>> fit.best
    'Intercept + dose'
    """
    parsed = Criterion.parse(criterion, c_hat)
    failures = parse_failures(failures)
    values = named_numbers(start, "start")
    if not values:
        raise AkaikeError("start is empty: give each parameter's name and starting value")
    terms = Terms.one_each(tuple(values))
    space = build_candidates(terms, keep=keep, candidates=candidates, prior=prior)
    theta = np.array(list(values.values()))
    objective = Objective(loglik, gradient, *_bounds(bounds, terms, theta))
    model = UserModel(objective, theta, _null(null, terms), whole(n, "n", 1))
    workers = thread_count(threads) or 1
    with np.errstate(all="ignore"):
        _check_loglik(loglik, theta)
        if gradient is not None:
            _check_gradient(objective, theta, terms.names)
    with ThreadPoolExecutor(workers) if executor is None and workers > 1 else nullcontext(executor) as pool:
        return Average._from_source(
            likelihood_source(model, space, parsed, failures=failures, executor=pool, progress=progress)
        )


def _null(null: Any, terms: Terms) -> Floats:
    values = np.zeros(len(terms.names))
    for name, value in named_numbers({} if null is None else null, "null").items():
        values[terms.find(name, "null")] = value
    return values


def _bounds(bounds: Any, terms: Terms, start: Floats) -> tuple[Floats, Floats]:
    lows, highs = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    if bounds is not None and not hasattr(bounds, "items"):
        raise AkaikeError(f"bounds must map names to (low, high), but is of type {type(bounds).__name__}")
    for name, pair in () if bounds is None else bounds.items():
        index = terms.find(name, "bounds")
        limits = list(pair) if np.iterable(pair) else []
        if len(limits) != 2 or not all(limit is None or is_number(limit) for limit in limits):
            raise AkaikeError(f"bounds[{name!r}] must be (low, high), with None for no limit, not {pair!r}")
        low = -math.inf if limits[0] is None else limits[0]
        high = math.inf if limits[1] is None else limits[1]
        if not low < high:
            raise AkaikeError(f"bounds[{name!r}] must have low below high, not {pair!r}")
        if not low <= start[index] <= high:
            raise AkaikeError(
                f"start[{name!r}] is {start[index]:g}, outside its bounds {pair!r}: move it inside"
            )
        lows[index], highs[index] = low, high
    return lows, highs


def _check_loglik(loglik: Any, start: Floats) -> None:
    """Errors in the user's own code surface here, with their traceback."""
    if not callable(loglik):
        raise AkaikeError(f"loglik must be a function of the parameters, not {type(loglik).__name__}")
    value = floats(loglik(start.copy()), "loglik's value")
    if value.ndim:
        raise AkaikeError(f"loglik must return one number, not an array of shape {value.shape}: sum it")
    if not np.isfinite(value):
        raise AkaikeError(f"loglik is {value} at start: choose a start at which it is finite")


def _check_gradient(objective: Objective, start: Floats, names: tuple[str, ...]) -> None:
    if not callable(objective.loglik_gradient):
        raise AkaikeError(f"gradient must be a function, not {type(objective.loglik_gradient).__name__}")
    shape = floats(objective.loglik_gradient(start.copy()), "gradient's value").shape
    if shape != start.shape:
        raise AkaikeError(
            f"gradient must return {len(start)} numbers, one for each parameter, not shape {shape}"
        )
    nll = objective.nll(start)
    basis = objective.axes(start, nll, np.ones(len(start), bool))
    # Away from the start too, where zeros can hide a mistake.
    for theta in (start, start + 0.1 * basis.sum(axis=1), start - 0.1 * basis.sum(axis=1)):
        for name, axis in zip(names, basis.T, strict=True):
            points = theta + np.outer([-_STEP, 0, _STEP], axis)
            if (objective.clip(points) != points).any():
                continue
            behind, middle, ahead = objective.nlls(points)
            measured = (ahead - behind) / (2 * _STEP)
            given = objective.exact_gradient(theta, axis[:, None])[0]
            error = abs(ahead - 2 * middle + behind) / _STEP + _ROUNDING * (abs(middle) + 1)
            tolerance = _GRADIENT_TOLERANCE * abs(measured) + error
            if math.isfinite(tolerance) and not abs(given - measured) <= tolerance:
                raise AkaikeError(
                    f"gradient gives {-given / axis.sum():.6g} for {name!r} near start, but loglik "
                    f"has the slope {-measured / axis.sum():.6g}: correct the gradient, or leave it out"
                )
