"""`average_fits`: every candidate of a formula, for any function that fits one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .._candidates.build import build_candidates
from .._candidates.subsets import Subsets
from .._correlated import Columns
from .._deferred import pd
from .._design.formula import FormulaEncoder, read_formula
from .._errors import AkaikeError
from .._results.average import Average
from .._sources.fitter.source import Job, fitter_source
from .._sources.outside.model_set import OutsideSet
from ..typing import (
    CandidateSet,
    CHatMethod,
    Executor,
    Failures,
    InformationCriterion,
    Listing,
    Missing,
    NamedNumbers,
    SizePrior,
)


def average_fits(
    fitter: Callable[[str, pd.DataFrame], Any],
    formula: str,
    data: Any,
    *,
    criterion: InformationCriterion | float = "aic",
    keep: str | Iterable[str | int] = (),
    candidates: CandidateSet | Subsets | Listing = "all",
    c_hat: float | CHatMethod | None = None,
    prior: float | NamedNumbers | SizePrior | None = None,
    missing: Missing = "drop",
    failures: Failures = "raise",
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Average:
    """Fit every candidate model of a formula with a function of your own, and average them.

    Parameters
    ----------
    fitter : callable
        Called as ``fitter(formula, data)`` with each candidate's formula and a pandas frame, which it may
        change. It returns anything that `compare` reads: a statsmodels or lifelines result, a `Fit`, or a
        score. Parameters are matched by name.
    formula : str
        The largest model, as for `average`. The response, and any offset, ``strata()`` or random term, are
        in every candidate's formula. The response may be a sum, ``successes + failures``, or be left out,
        as in ``"~ a + b"``.
    data : pandas or polars frame, Arrow table, DuckDB relation, or dict of arrays
        The fitter gets all its columns, in the rows where the formula's columns have no missing value.
    criterion : {"aic", "aicc", "bic", "hqic"} or float, default "aic"
        A number is a penalty for each parameter.
    keep, candidates, prior, missing, progress
        As for `average`.
    c_hat : float or "pearson", optional
        Overdispersion, as for `compare`. "pearson" estimates it on the largest model.
    failures : {"raise", "skip"}, default "raise"
        A candidate has an unknown score if the fitter raises, or its result has not converged or is below
        one of its submodels. A fitted model that contains it gives a bound. "raise" refuses the average if
        such candidates could hold over 1% of the weight, or have no bound. Otherwise they are skipped.
        The error or warning quotes the fitter's message.
    executor : concurrent.futures.Executor or Dask Client, optional
        Runs the fits, in batches. For other processes, `fitter` must pickle.

    Returns
    -------
    Average
        Importance and tables go by the formula's terms, however many parameters each has. If the fitter
        returns scores, or fits without parameters, the estimates are NaN.

    Notes
    -----
    The largest model sets the default intervals, so it is also fitted where only `max_size` rules it out.

    The limit is 131,072 models, or fewer where their covariances would pass 512 MiB.

    Examples
    --------
    >>> import akaike
    >>> import statsmodels.api as sm
    >>> def probit(formula, data):
    ...     return sm.Probit.from_formula(formula, data).fit(disp=0)
    >>> grades = sm.datasets.spector.load_pandas().data
    >>> akaike.average_fits(probit, "GRADE ~ GPA + TUCE + PSI", grades).best
    'GPA + PSI'
    """
    if not callable(fitter) or isinstance(fitter, type):
        raise AkaikeError(
            "fitter must be a function of a formula and a frame, such as "
            f"lambda formula, data: smf.ols(formula, data).fit(), not {fitter!r:.60}"
        )
    empty = OutsideSet.empty(criterion, c_hat, failures)
    has_response = not (isinstance(formula, str) and formula.lstrip().startswith("~"))
    parsed, design, observed = read_formula(
        formula,
        data,
        {"offset": None},
        missing=missing,
        has_baseline=False,
        has_response=has_response,
        several_responses=True,
    )
    assert design.table is not None and isinstance(design.encode, FormulaEncoder)
    if lagged := design.encode.lagged:
        raise AkaikeError(
            f"{lagged!r} depends on other rows, but the fitter gets only the complete ones: compute it as a "
            "column beforehand"
        )
    space = build_candidates(
        design.terms, keep=keep, candidates=candidates, prior=prior, columns=Columns(observed.x, None)
    )
    frame = design.table.to_pandas(design.rows)
    facts = {"Response": design.response} if has_response else {}
    if design.n_dropped:
        facts["Rows"] = f"{len(frame):,} used, {design.n_dropped:,} dropped for missing values"
    used = {
        name
        for factor in design.encode.factors + design.encode.offsets
        for name in factor.expression.variables
    }
    predictors = frame.loc[:, [name in used for name in design.table.names]]
    job = Job(fitter, parsed, frame, predictors, observed.x, facts)
    return Average._from_source(fitter_source(job, space, empty, executor, progress))
