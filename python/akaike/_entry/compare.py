"""`compare`: models fitted anywhere."""

from typing import Any

from .._criteria import Criterion
from .._results.comparison import Comparison
from .._sources.outside.model_set import OutsideSet


def compare(
    models: Any, criterion: str | float = "aic", *, c_hat: float | str | None = None, prior: Any = None
) -> Comparison:
    """Rank and weight models that were fitted elsewhere.

    Parameters
    ----------
    models : mapping or sequence
        Scores, `Fit` objects or statsmodels results, by name. In a sequence, models are named by their
        formula, else by their position.
    criterion : {"aic", "aicc", "bic", "hqic"} or float, default "aic"
        A number is a penalty for each parameter. Plain scores are taken to be of this criterion.
    c_hat : float or "pearson", optional
        Overdispersion, for QAIC and its relatives, with binomial and Poisson results or `Fit` objects.
        "pearson" estimates it from the statsmodels result with the most parameters.
    prior : mapping or sequence, optional
        A prior weight for each model. They need not sum to one.

    Returns
    -------
    Comparison

    Raises
    ------
    AkaikeError
        If the fits differ in their rows, their response or its scale, or their kind of likelihood; if
        REML fits differ in their fixed effects; or if a fit is not by maximum likelihood.

    Notes
    -----
    These statsmodels results are read: OLS, WLS, GLS, GLM (but for Tweedie), the discrete models, MixedLM,
    PHReg and subclasses of GenericLikelihoodModel. Their scores can differ from statsmodels' own:

    - `k` counts every estimated parameter, an error variance or dispersion included, and no aliased column.
    - A GLM's log-likelihood has its dispersion at the ML value, whatever `scale` it was fitted with.
    - A negative binomial GLM's `alpha` counts in `k` if it is the ML value of one of the fits compared.
      Any other `alpha` is taken to be known in advance.
    - n is the number of rows, also in a Cox model; with frequency weights, their sum.

    A result that did not converge gets weight 0 and a warning.

    Examples
    --------
    >>> comparison = akaike.compare({"A": 214.6, "B": 216.6, "C": 220.6})
    >>> comparison.table()["weight"].round(3).to_dict()
    {'A': 0.705, 'B': 0.259, 'C': 0.035}
    >>> round(comparison.evidence_ratio("A", "B"), 3)
    2.718
    """
    pearson = isinstance(c_hat, str) and c_hat.lower() == "pearson"
    empty = OutsideSet(Criterion.parse(criterion, None if pearson else c_hat), pearson)
    return Comparison(empty.extended(models, prior))
