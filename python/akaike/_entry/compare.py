"""`compare`: models fitted anywhere."""

from __future__ import annotations

from typing import Any

from .._results.comparison import Comparison
from .._sources.outside.model_set import OutsideSet
from ..typing import (
    CHatMethod,
    Failures,
    InformationCriterion,
)


def compare(
    models: Any,
    criterion: InformationCriterion | float = "aic",
    *,
    c_hat: float | CHatMethod | None = None,
    prior: Any = None,
    failures: Failures = "raise",
) -> Comparison:
    """Rank and weight models that were fitted elsewhere.

    Parameters
    ----------
    models : mapping or sequence
        Scores, `Fit` objects, or statsmodels or lifelines results, by name. In a sequence, models are named
        by their formula, else by their position.
    criterion : {"aic", "aicc", "bic", "hqic"} or float, default "aic"
        A number is a penalty for each parameter. Plain scores are taken to be of this criterion.
    c_hat : float or "pearson", optional
        Overdispersion, for QAIC and its relatives, with binomial and Poisson results or `Fit` objects.
        "pearson" estimates it from the statsmodels result with the most parameters, and takes an estimate
        below 1 as 1. It widens model-based standard errors, and leaves a sandwich covariance as it is.
    prior : mapping or sequence, optional
        A prior weight for each model. They need not sum to one.
    failures : {"raise", "skip"}, default "raise"
        A statsmodels result that did not converge has an unknown score, which any converged result that
        contains it bounds. If such results could hold over 1% of the weight, or have no bound, the call
        raises. Otherwise, and always under "skip", they get weight 0 and a warning.

    Returns
    -------
    Comparison
        The ranking, which can also average the models' coefficients and predictions.

    Raises
    ------
    AkaikeError
        If the fits differ in their rows, their response, its scale or which outcome is the success; if
        their likelihoods are of different kinds, such as a density and probabilities; if REML fits differ
        in their fixed effects; if a fit is penalised, or ignored its offset or weights; or if the best
        model estimates a dispersion from so few rows that its AICc is undefined.

    Warns
    -----
    AkaikeWarning
        If all the models are Poisson or binomial results, the counts are clearly overdispersed, and there
        is no `c_hat`.

    Notes
    -----
    These statsmodels results are read: OLS, WLS, GLS, GLM (but for Tweedie), the discrete models, MixedLM,
    PHReg, subclasses of GenericLikelihoodModel, ARIMA, SARIMAX, AutoReg and ETSModel. So are lifelines' Cox
    and parametric fitters. Scores can differ from those libraries' own:

    - `k` counts every estimated parameter, an error variance or dispersion included, and no aliased column.
    - A GLM's log-likelihood has its dispersion at the ML value, whatever `scale` it was fitted with.
    - A negative binomial GLM's `alpha` counts in `k` if it is the ML value of one of the fits compared.
      Any other `alpha` is taken to be known in advance.
    - n is the number of rows; with frequency weights, their sum; in a Cox model, the number of events.
    - A logit of fractions is scored as the binomial GLM of them is.
    - A result has converged if a Newton step would gain next to nothing, whatever its optimiser reports.
      So a separated fit is scored at its supremum. ETS and lifelines results are taken at their word.
    - A time series' likelihood leaves out the first observations that differencing, a burn-in or `hold_back`
      use up. They do not count in n, and must be as many in every model.
    - An ETS model's `k` counts heuristic initial states too, and one seasonal state fewer than the period.

    A ZeroInflatedPoisson's covariance is worked out afresh, as statsmodels' ignores how its two parts covary.
    lifelines keeps no robust covariance, so its robust fits have weights and estimates, but no errors.

    Intervals use Student's t where a dispersion is estimated from residuals. With a robust `cov_type` they
    follow the result's `use_t`, and clusters then set the degrees of freedom.

    Examples
    --------
    >>> import akaike
    >>> comparison = akaike.compare({"A": 214.6, "B": 216.6, "C": 220.6})
    >>> comparison.table()["weight"].round(3).to_dict()
    {'A': 0.705, 'B': 0.259, 'C': 0.035}
    >>> round(comparison.evidence_ratio("A", "B"), 3)
    2.718
    """
    return Comparison._of(OutsideSet.empty(criterion, c_hat, failures).extended(models, prior))
