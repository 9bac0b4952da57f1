"""`average` and `average_arrays`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .._candidates import Candidates, Subsets
from .._checks import choice
from .._criteria import Criterion
from .._design.arrays import design_from_arrays
from .._design.design import Design
from .._errors import AkaikeError
from .._families import Family
from .._parallel import thread_count
from .._results.average import Average
from .._sources.failures import Failures, parse_failures
from .._sources.regression.optimal import source_for
from .._sources.regression.problem import Problem, Sample

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_OBSERVATIONS = 1e12

Column = str | ArrayLike | None


def average(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    criterion: str | float = "aic",
    keep: str | Sequence[str] = (),
    candidates: str | Sequence[Sequence[str]] | Subsets = "all",
    offset: Column = None,
    trials: Column = None,
    var_weights: Column = None,
    freq_weights: Column = None,
    c_hat: float | str | None = None,
    prior: float | Mapping[str, float] | None = None,
    missing: str = "drop",
    failures: Failures = "raise",
    threads: int | None = None,
    executor: "Executor | None" = None,
    progress: bool | None = None,
) -> Average:
    """Fit every candidate model of a formula, and average them.

    Parameters
    ----------
    formula : str
        The largest model, such as ``"y ~ a + b * c + offset(log(t))"``. A factor's columns enter and leave
        together, and an interaction needs its margins. Formulas run Python code: trust their source.
    data : pandas or polars frame, Arrow table, or dict of arrays
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian"}
    link : {"identity", "log", "logit", "probit", "cloglog", "inverse"}, optional
        By default identity for the Gaussian, logit for the binomial, and log for the rest.
    criterion : {"aic", "aicc", "bic", "hqic", "mallows", "jackknife"} or float
        A number is a penalty for each parameter. Mallows and jackknife weights are for linear models.
    keep : sequence of str
        Terms that are in every model, beside the intercept.
    candidates : "all", "nested", a list of lists of terms, or `Subsets`
        Nested models add the terms in the order written.
    offset, trials, var_weights, freq_weights : a column's name or an array, optional
        With `trials`, the response counts successes. Variance weights divide a row's variance, and
        frequency weights repeat it.
    c_hat : float or "pearson", optional
        Overdispersion of a binomial or Poisson response, for QAIC and its kin. It also widens standard
        errors. "pearson" estimates it on the largest model, and takes an estimate below 1 as 1. Without
        `c_hat`, clear overdispersion is warned of.
    prior : float or mapping from term to float, optional
        Each optional term's prior probability of inclusion; 0.5 where not given.
    missing : {"drop", "raise"}
        Rows with a missing value in any used column are dropped for all candidates, with a warning.
    failures : {"raise", "skip"}
        A candidate that does not converge has an unknown score, which a fitted model that contains it
        bounds. "raise" refuses the average if such candidates could hold over 1% of the weight, or have no
        bound. Otherwise they are skipped, with a warning.
    threads : int, optional
        By default ``OMP_NUM_THREADS`` if it is set, else every core. Results do not depend on it.
    executor : concurrent.futures.Executor, optional
        Runs the shards of the search, on a Dask cluster for example.
    progress : bool, optional
        By default a bar appears in a terminal or notebook once the job has run for a moment.

    Notes
    -----
    A candidate that is rank-deficient, or has too few rows, is skipped with a warning. A term that is left in
    no candidate has NaN for its figures. If the best model estimates a dispersion from so few rows that its
    AICc is undefined, the call raises. A saturated model of counts or binomial trials is a usual candidate.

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
    >>> fit = akaike.average("y ~ x1 + x2 + x3 + x4", cement, criterion="aicc")  # doctest: +SKIP
    >>> fit.best  # doctest: +SKIP
    'x1 + x2'
    """
    from .._design.formula import design_from_formula

    model = Family.parse(family, link)
    design = design_from_formula(
        formula,
        data,
        family=model.name,
        offset=offset,
        trials=trials,
        var_weights=var_weights,
        freq_weights=freq_weights,
        missing=missing,
    )
    space = Candidates.build(design.terms, keep=keep, candidates=candidates, prior=prior)
    return _fit(design, model, space, criterion, c_hat, failures, threads, executor, progress)


def average_arrays(
    X: Any,
    y: ArrayLike,
    *,
    intercept: bool = True,
    family: str = "gaussian",
    link: str | None = None,
    criterion: str | float = "aic",
    keep: str | Sequence[str | int] = (),
    candidates: str | Sequence[Sequence[str | int]] | Subsets = "all",
    offset: Column = None,
    trials: Column = None,
    var_weights: Column = None,
    freq_weights: Column = None,
    c_hat: float | str | None = None,
    prior: float | Mapping[str, float] | None = None,
    missing: str = "drop",
    failures: Failures = "raise",
    threads: int | None = None,
    executor: "Executor | None" = None,
    progress: bool | None = None,
) -> Average:
    """`average` for a matrix of predictors: each column is a term, and no code is evaluated.

    Parameters
    ----------
    X : array or data frame, (n, p)
        Terms take the names of a frame's columns, else "x0", "x1", ... Options may also give a position.
    y : array_like, (n,)
    intercept : bool
        Add a column of ones, named "Intercept", to every model.

    The other options are those of `average`.
    """
    model = Family.parse(family, link)
    design = design_from_arrays(
        X,
        y,
        intercept=intercept,
        family=model.name,
        offset=offset,
        trials=trials,
        var_weights=var_weights,
        freq_weights=freq_weights,
        missing=missing,
    )
    space = Candidates.build(design.terms, keep=keep, candidates=candidates, prior=prior)
    return _fit(design, model, space, criterion, c_hat, failures, threads, executor, progress)


def _fit(
    design: Design,
    family: Family,
    candidates: Candidates,
    criterion: Any,
    c_hat: Any,
    failures: Any,
    threads: Any,
    executor: Any,
    progress: bool | None,
) -> Average:
    estimate_c_hat = isinstance(c_hat, str) and bool(
        choice(c_hat, ["pearson"], "c_hat (unless it is a number)")
    )
    criterion = Criterion.parse(criterion, 1.0 if estimate_c_hat else c_hat, optimal=True)
    _check(design, family, candidates, criterion)
    arrays = (design.x, design.y, design.offset, design.trials, design.var_weights, design.freq_weights)
    problem = Problem(
        Sample(family.name, family.link, design.intercept, *arrays),
        candidates,
        criterion,
        estimate_c_hat,
        thread_count(threads),
        failures=parse_failures(failures),
    )
    if criterion.name == "hqic" and problem.data.nobs < 3:
        raise AkaikeError("HQIC needs at least 3 observations")
    source = source_for(problem)
    source.design = design
    source.fit(executor, progress)
    source.warn()
    return Average(source)


def _check(design: Design, family: Family, candidates: Candidates, criterion: Criterion) -> None:
    if not design.terms.parameters:
        raise AkaikeError("there is nothing to estimate: give a predictor or an intercept")
    if design.freq_weights is not None and design.freq_weights.sum() > MAX_OBSERVATIONS:
        raise AkaikeError(
            f"freq_weights add up to more than {MAX_OBSERVATIONS:.0e} observations, past which rounding "
            "would decide the weights: for weights that are not counts of rows, use var_weights"
        )
    if criterion.c_hat is not None and family.name not in ("binomial", "poisson"):
        raise AkaikeError(
            f"c_hat is for binomial and Poisson models; the {family.name} family fits its own dispersion"
        )
    if criterion.is_optimal and not family.is_linear:
        raise AkaikeError(
            f'{criterion.label} weights are for Gaussian models with the identity link: use "aic"'
        )
    if criterion.is_optimal and candidates.log_odds:
        raise AkaikeError(f"{criterion.label} weights take no prior")
    if not family.has_dispersion:
        top = design.trials if design.trials is not None else 1.0
        if not design.y.any() or (family.name == "binomial" and (design.y == top).all()):
            raise AkaikeError(
                f"the response {design.response!r} is constant at the end of its range, so no model has a fit"
            )
