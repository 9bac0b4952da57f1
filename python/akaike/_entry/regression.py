"""`average` and `average_arrays`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from .._candidates.build import build_candidates
from .._candidates.subsets import Subsets
from .._correlated import Columns
from .._design.arrays import design_from_arrays
from .._models import family as families
from .._models.choice import model_for
from .._models.model import Model
from .._results.average import Average
from .._sources.regression.covariance import parse_covariance
from .._sources.regression.fitted import RegressionSource
from .._sources.regression.problem import Settings
from ..typing import (
    CandidateSet,
    CHatMethod,
    CovType,
    Criterion,
    Executor,
    Failures,
    Family,
    Link,
    Listing,
    Missing,
    NamedNumbers,
    Search,
    SizePrior,
)
from .options import parse_settings


def average(
    formula: str,
    data: Any,
    *,
    family: Family = "gaussian",
    link: Link | None = None,
    criterion: Criterion | float = "aic",
    keep: str | Iterable[str | int] = (),
    candidates: CandidateSet | Subsets | Listing = "all",
    offset: str | ArrayLike | None = None,
    trials: str | ArrayLike | None = None,
    var_weights: str | ArrayLike | None = None,
    freq_weights: str | ArrayLike | None = None,
    c_hat: float | CHatMethod | None = None,
    cov_type: CovType = "nonrobust",
    groups: str | ArrayLike | None = None,
    maxlags: int | None = None,
    prior: float | NamedNumbers | SizePrior | None = None,
    search: Search = "auto",
    tolerance: float = 0.005,
    rng: Any = 0,
    missing: Missing = "drop",
    failures: Failures = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Average:
    """Fit every candidate model of a formula, and average them.

    Parameters
    ----------
    formula : str
        The largest model, such as ``"y ~ a + b * c + offset(log(t))"``. A factor's columns enter and leave
        together, and an interaction needs its margins. Formulas run Python code: trust their source.
        Random terms, such as ``(1 | site)``, ``(x | g)``, ``(x || g)`` or ``(1 | a/b)``, are in every
        model, and each is then fitted by maximum likelihood.
    data : pandas or polars frame, Arrow table, DuckDB relation, or dict of arrays
        The columns that the formula names.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "cox"}
        A Cox model's response is ``Surv(time, status)`` or ``Surv(start, stop, status)``, and its formula may
        add ``strata(site)``. The status is 0/1, boolean, or 1/2, and the larger value is the event.
    link : {"identity", "log", "logit", "probit", "cloglog", "inverse"}, optional
        By default identity for the Gaussian, logit for the binomial, and log for the rest.
    criterion : {"aic", "aicc", "bic", "hqic", "mallows", "jackknife"} or float
        A number is a penalty for each parameter. Mallows and jackknife weights are for linear models.
    keep : sequence of str
        Terms that are in every model, beside the intercept.
    candidates : "all", "nested", a list of lists of terms, a mapping, a boolean matrix, or `Subsets`
        Nested models add the terms in the order written. A mapping names hypotheses, as in
        ``{"habitat": "cover + mined", "null": []}``, and tables then use those names.
    offset, trials, var_weights, freq_weights : a column's name or an array, optional
        With `trials`, the response counts successes. Variance weights divide a row's variance, and
        frequency weights repeat it.
    c_hat : float or "pearson", optional
        Overdispersion of a binomial or Poisson response, for QAIC and its kin. It also widens standard
        errors. "pearson" estimates it on the largest model, and takes an estimate below 1 as 1. Without
        `c_hat`, clear overdispersion is warned of.
    cov_type : {"nonrobust", "HC0", "HC1", "HC3", "cluster", "HAC"}
        Sandwich covariances, for rows with unequal variances ("HC3" is the safest), in clusters, or in a
        series. They change standard errors and intervals, never weights, and `c_hat` does not widen them.
        Every candidate uses the residuals of the largest model, or of the best if that has none to use.
        A Cox model takes only "cluster", and a mixed model none.
    groups : a column's name or an array, optional
        For "cluster", each row's cluster. Intervals use t on one degree of freedom fewer than the clusters.
        The usual errors are too small if the clusters are few, so with several candidates the default
        intervals take theirs from leaving out each cluster in turn. One candidate keeps the usual ones.
    maxlags : int, optional
        For "HAC", the last lag with a weight in Newey and West's sum. The rows used are taken to be
        consecutive and in order, so any that are dropped leave no gap.
    prior : float, mapping from term to float, or "beta-binomial", optional
        Each optional term's prior probability of inclusion; 0.5 where not given. "beta-binomial" makes every
        number of terms equally likely.
    search : {"auto", "exact", "sample"}
        "auto" fits every candidate that matters if that would take about a minute of one core or less, and
        otherwise samples the candidates by their weights.
    tolerance : float
        For a sampled search, about the largest error in any term's importance.
    rng : seed or numpy.random.Generator
        For a sampled search. One seed gives the same bits whatever `threads` or `executor`.
    missing : {"drop", "raise"}
        Rows with a missing value in any used column are dropped for all candidates, with a warning.
    failures : {"raise", "skip"}
        A candidate that does not converge has an unknown score, which a fitted model that contains it
        bounds. "raise" refuses the average if such candidates could hold over 1% of the weight, or have no
        bound. Otherwise they are skipped, with a warning.
    threads : int, optional
        By default ``OMP_NUM_THREADS`` if it is set, else every core. Results do not depend on it.
    executor : concurrent.futures.Executor or Dask Client, optional
        Runs the shards of the search.
    progress : bool, optional
        By default a bar appears in a terminal or notebook once the job has run for a moment.

    Returns
    -------
    Average
        The averaged coefficients, with the models' weights, predictions and intervals.

    Notes
    -----
    A candidate that is rank-deficient, or has too few rows, is skipped with a warning. A term whose
    candidates were all skipped has NaN for its figures, and one that is in no candidate is taken as 0.

    If the best model estimates a dispersion from so few rows that its AICc is undefined, the call raises.
    A saturated model of counts or binomial trials is a usual candidate.

    Under separation a model is scored at its supremum. A coefficient is then +-inf if every separating
    direction gives it that sign, and NaN if they disagree.

    A maximum can lie on the edge of the mean's range, as with a log link for proportions or an identity link
    for counts. Its covariance then takes the rows on the edge to be half an observation inside.

    Some likelihoods can have several maxima: the Gaussian with a log or inverse link, the inverse Gaussian
    with a log link, and the Gamma, inverse Gaussian and negative binomial with an identity link. Each model
    is then fitted from several starts. With up to 262,144 candidates, one start is its best submodel, and the
    fits use this process's threads rather than `executor`.

    Examples
    --------
    >>> import akaike
    >>> from statsmodels.datasets import stackloss
    >>> plant = stackloss.load_pandas().data
    >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
    >>> fit.best
    'AIRFLOW + WATERTEMP'
    >>> fit.importance.round(2)
    AIRFLOW      1.00
    WATERTEMP    0.99
    ACIDCONC     0.39
    dtype: float64
    """
    from .._design.formula import design_from_formula

    named, covariance = families.Family.parse(family, link), parse_covariance(cov_type, groups, maxlags)
    given = {"offset": offset, "trials": trials, "var_weights": var_weights, "freq_weights": freq_weights}
    given["groups"] = groups
    read = design_from_formula(formula, data, given, missing=missing, has_baseline=named.name == "cox")
    model = model_for(named, *read)
    settings = parse_settings(criterion, c_hat, threads, failures, search, tolerance, rng, covariance)
    return _averaged(model, settings, keep, candidates, prior, executor, progress)


def average_arrays(
    X: Any,
    y: ArrayLike,
    *,
    intercept: bool = True,
    family: Family = "gaussian",
    link: Link | None = None,
    criterion: Criterion | float = "aic",
    keep: str | Iterable[str | int] = (),
    candidates: CandidateSet | Subsets | Listing = "all",
    offset: str | ArrayLike | None = None,
    trials: str | ArrayLike | None = None,
    var_weights: str | ArrayLike | None = None,
    freq_weights: str | ArrayLike | None = None,
    c_hat: float | CHatMethod | None = None,
    cov_type: CovType = "nonrobust",
    groups: str | ArrayLike | None = None,
    maxlags: int | None = None,
    prior: float | NamedNumbers | SizePrior | None = None,
    search: Search = "auto",
    tolerance: float = 0.005,
    rng: Any = 0,
    missing: Missing = "drop",
    failures: Failures = "raise",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Average:
    """`average` for a matrix of predictors: each column is a term, and no code is evaluated.

    The options that are not listed here are those of `average`.

    Parameters
    ----------
    X : array or data frame, (n, p)
        Terms take the names of a frame's columns, else "x0", "x1", ... Options may also give a position.
    y : array_like, (n,)
        For a Cox model, the columns (time, status) or (start, stop, status), or their names in `X`.
    intercept : bool
        Add a column of ones, named "Intercept", to every model. A Cox model has none.

    Returns
    -------
    Average
        As from `average`.

    Examples
    --------
    >>> import numpy as np
    >>> import akaike
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 4))
    >>> akaike.average_arrays(X, X[:, 1] + rng.normal(size=100), criterion="bic").best
    'x1'
    """
    named, covariance = families.Family.parse(family, link), parse_covariance(cov_type, groups, maxlags)
    given = {"offset": offset, "trials": trials, "var_weights": var_weights, "freq_weights": freq_weights}
    given["groups"] = groups
    read = design_from_arrays(
        X, y, given, intercept=intercept, missing=missing, has_baseline=named.name == "cox"
    )
    model = model_for(named, *read)
    settings = parse_settings(criterion, c_hat, threads, failures, search, tolerance, rng, covariance)
    return _averaged(model, settings, keep, candidates, prior, executor, progress)


def _averaged(
    model: Model, settings: Settings, keep: Any, candidates: Any, prior: Any, executor: Any, progress: Any
) -> Average:
    columns = Columns(model.data.x, model.data.roles.get("freq_weights"))
    space = build_candidates(model.terms, keep=keep, candidates=candidates, prior=prior, columns=columns)
    return Average._from_source(RegressionSource(model, space, settings, executor, progress))
