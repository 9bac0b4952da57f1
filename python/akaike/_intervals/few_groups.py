"""Allowances for a mixed model's variances being estimated from few groups."""

import numpy as np

from .._checks import Floats
from .._sources.records import Batch, Union
from .._sources.source import Source
from .quantities import Quantity
from .student import critical_values

#: Stands for no degrees of freedom, and makes an interval tens of thousands of standard errors long.
_LEAST_DF = 0.25
#: Beyond these, SciPy's t quantiles overflow or round to 0, and two of them have no ratio.
_ALPHAS = (1e-100, 0.9999)


def satterthwaite_df(quantity: Quantity, union: Union) -> Floats:
    """For each entry, 2 over the variance of the log of its variance (Satterthwaite 1946)."""
    assert union.covariance_slopes is not None
    loadings = quantity.gradient(union.model) @ union.model.factors[0].T
    variances = np.square(loadings).sum(axis=1)
    changes = ((loadings @ union.covariance_slopes) * loadings).sum(axis=2)
    slopes = changes / np.where(variances > 0, variances, 1)
    df = 2 / (2 / union.model.df_resid[0] + np.square(slopes).sum(axis=0))
    return np.asarray(np.fmax(df, _LEAST_DF))


def widened(source: Source, models: Batch, alpha: float | Floats) -> Batch:
    """The models, with standard errors widened to allow for few groups at this level.

    With G groups, and b coefficients that are estimated between groups alone, the variance of each of those
    grows by G / (G - b), and its t law has G - b degrees of freedom. A coefficient with a share s of its
    information from between groups counts as s towards b, and b is divided by the number of random effects
    in a group. Only that share of its variance grows, and its degrees of freedom follow Satterthwaite's rule
    for a sum. The wider t quantile is folded into the standard error too, so that it carries over to any
    combination of coefficients. `alpha` may be a column, with a level for each model.
    """
    if not source.has_random_effects:
        return models
    alpha = np.clip(alpha, *_ALPHAS)
    ratios, df_resid = np.ones(models.se.shape), models.df_resid[:, None]
    for grouping in source.between_shares:
        n_groups, columns = grouping.n_groups, np.flatnonzero(grouping.shares)
        s = grouping.in_models(models.se != 0)[:, columns]
        df_between = np.maximum(n_groups - s.sum(axis=1, keepdims=True) / grouping.n_effects, _LEAST_DF)
        with np.errstate(divide="ignore"):
            df = 1 / (s**2 / df_between + (1 - s) ** 2 / df_resid)
        inflation = np.sqrt(1 - s + s * n_groups / df_between)
        ratio = inflation * critical_values(alpha, df) / critical_values(alpha, df_resid)
        ratios[:, columns] = np.maximum(ratios[:, columns], ratio)
    factors = models.factors * np.where(models.unbounded[:, :, None], 1.0, ratios[:, None, :])
    return models._replace(se=models.se * ratios, factors=factors)
