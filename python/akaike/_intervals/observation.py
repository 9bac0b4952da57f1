"""Intervals for a new observation.

In a linear model the residual variance is added to each model's own, and the method then runs as for a mean.
In a GLM, the linear predictor's intervals at every level define a distribution of the mean. The family's
distribution is averaged over that, and the limits are the quantiles of the result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._checks import Floats, Integers, between
from .._errors import AkaikeError
from .._models.scatter import Scatter, unit_variance
from .._sources.records import Batch
from .._sources.source import Source
from . import mixture
from .methods import default_method, limits, parse_method, require_defined
from .quantities import CELLS, Linear, Mean, Quantity
from .request import Interval, Request
from .stretch import stretched_limits
from .student import critical_value

_NOTE = " They are for a new observation, which is taken to be independent, with the family's distribution."
#: The mean's limits are found at normal scores this far apart.
_STEP = 0.5
#: Those scores go this far past the level's own.
_BEYOND = 3.5
#: Where the scatter is less than a step of the mean, each step is cut in so many, by interpolation.
_SUBSTEPS = 16
#: Tail areas at greater normal scores would underflow.
_MOST_SCORE = 30.0
#: A limit is found to this relative error.
_TOLERANCE = 1e-11
#: A limit is sought within this range on a log-like scale. Beyond it, the limit is 0 or infinite.
_LOG_RANGE = 100.0


class RowSizes(NamedTuple):
    """What the scatter of each new observation depends on, beside its mean. NaN where that is missing."""

    trials: Floats
    var_weights: Floats


def observation_interval(quantity: Quantity, rows: RowSizes, alpha: Any, method: Any) -> tuple[str, Interval]:
    """Like `methods.interval`, for the predicted means of a linear model or a GLM."""
    source = quantity.source
    named = parse_method(method)
    if named not in (None, "largest", "mixture"):
        raise AkaikeError(
            f'{named!r} intervals are not for a new observation: use the default, "largest" or "mixture"'
        )
    require_defined(name := named or default_method(source), source)
    request = Request(between(alpha, "alpha", 0, 1), 0, None)
    if isinstance(quantity, Mean):
        result = _quantiles(quantity, rows, named, request)
    else:
        result = limits(_WithResidual(quantity, np.nan_to_num(rows.var_weights, nan=1.0)), named, request)
    is_missing = np.isnan(rows.trials + rows.var_weights + quantity.estimate)
    lower, upper = np.where(is_missing, np.nan, result[:2])
    return name, Interval(lower, upper, note=(result.note + _NOTE).strip())


class _WithResidual(Quantity):
    """A linear model's prediction, with the errors of a new observation."""

    def __init__(self, mean: Quantity, var_weights: Floats) -> None:
        self.source, self.size, self.can_be_constant = mean.source, mean.size, mean.can_be_constant
        self._mean, self._var_weights = mean, var_weights

    @property
    def estimate(self) -> Floats:
        return self._mean.estimate

    def runs(self, length: int) -> Iterator[tuple[slice, Quantity]]:
        return ((at, _WithResidual(run, self._var_weights[at])) for at, run in self._mean.runs(length))

    def values(self, models: Batch) -> Floats:
        return self._mean.values(models)

    def gradient(self, model: Batch) -> Floats:
        return self._mean.gradient(model)

    def errors(self, models: Batch) -> Floats:
        variances = _dispersions(self.source, models)[:, None] / self._var_weights
        return np.sqrt(np.square(self._mean.errors(models)) + variances)


def _residual_df(source: Source, models: Batch) -> Floats:
    """For a family with a dispersion, which `k` counts beside the coefficients."""
    assert source.nobs is not None
    return source.nobs - (models.k - 1)


def _dispersions(source: Source, models: Batch) -> Floats:
    """Each model's Pearson dispersion, in a continuous family."""
    family, data = source.model.family, source.model.data
    frequencies = data.roles.get("freq_weights", 1.0)
    if family.is_linear:
        # The log-likelihood is (sum of log weights - n log(2 pi e RSS / n)) / 2.
        n = source.nobs or 0
        log_weights = np.sum(frequencies * np.log(data.roles.get("var_weights", 1.0)))
        squares = n * np.exp((log_weights - 2 * models.loglik) / n - 1) / (2 * np.pi)
        return np.asarray(squares / _residual_df(source, models))
    fitted, parts = Mean(Linear(source, data.x, data.roles.get("offset")), family), []
    weights, step = frequencies * data.roles.get("var_weights", 1.0), max(CELLS // len(data.x), 1)
    for start in range(0, len(models.k), step):
        means = fitted.values(models.take(slice(start, start + step)))
        parts.append(
            (weights * (data.roles["y"] - means) ** 2 / unit_variance(family.name, means)).sum(axis=1)
        )
    return np.concatenate(parts) / _residual_df(source, models)


def _scatter(mean: Mean, rows: RowSizes, method: str) -> tuple[Scatter, float]:
    """The law of an observation about its mean, and the degrees of freedom of its dispersion.

    The dispersion is the largest model's, or the average over the mixture's models.
    """
    source, family = mean.source, mean.family
    if family.name in ("binomial", "poisson"):
        c_hat = source.criterion.c_hat
        df = np.inf if c_hat is None else source.best_fit().df_resid[0]
        return Scatter(family.name, (c_hat or 1.0) / rows.var_weights, rows.trials), df
    union = source.union if method == "largest" else ""
    parts = []
    for models in mixture.batches(mean.linear) if isinstance(union, str) else [union.model]:
        df = np.maximum(_residual_df(source, models), 1.0)
        if family.is_discrete:
            # Maximum likelihood understates an overdispersion, as it does any variance.
            spread = models.auxiliary[:, 0] * (source.nobs / df)
        else:
            spread = _dispersions(source, models)
        parts.append([models.log_weight if method == "mixture" else np.zeros(1), spread, 1 / df])
    log_weight, *figures = np.concatenate(parts, axis=1)
    spread, per_df = np.average(figures, axis=1, weights=np.exp(log_weight - log_weight.max()))
    if family.is_discrete:
        return Scatter(family.name, 1 / rows.var_weights, rows.trials, max(spread, 0.0)), 1 / per_df
    return Scatter(family.name, spread / rows.var_weights, rows.trials), 1 / per_df


def _quantiles(mean: Mean, rows: RowSizes, method: str | None, request: Request) -> Interval:
    """For a GLM: the quantiles of the family's law, averaged over a grid of the mean's quantiles."""
    from scipy import special

    scatter, df = _scatter(mean, rows, method or default_method(mean.source))
    # An estimated dispersion is allowed for once, here, as t allows for it in a linear model.
    score = min(critical_value(request.alpha, df), _MOST_SCORE)
    scores = np.arange(_STEP / 2, score + _BEYOND, _STEP)
    alphas = 2 * special.stdtr(df if mean.source.layout.has_dispersion else np.inf, -scores)
    intervals = [limits(mean.linear, method, request._replace(alpha=alpha)) for alpha in alphas]
    # (rows, scores): the quantiles of each row's linear predictor.
    nodes = np.array([each.lower for each in intervals[::-1]] + [each.upper for each in intervals]).T
    scores = np.concatenate([-scores[::-1], scores])

    found = np.full((2, mean.size), np.nan)
    with np.errstate(all="ignore"):
        is_known = (
            ~np.isnan(nodes).any(axis=1) & ~np.isnan(rows.trials + rows.var_weights) & ~mean.outside_range
        )
        means = mean.family.clipped_mean(nodes)
        steps = np.abs(np.diff(means))
        noise = np.sqrt(scatter.take(np.arange(mean.size)).variance((means[:, 1:] + means[:, :-1]) / 2))
        is_smooth = (steps <= noise)[:, np.abs(scores[1:]) <= score + _STEP].all(axis=1)
        for wanted, substeps in ((is_known & is_smooth, 1), (is_known & ~is_smooth, _SUBSTEPS)):
            places, size = np.flatnonzero(wanted), max(CELLS // (len(scores) * substeps * 8), 1)
            weights = np.exp(-np.square(_subdivided(scores, substeps)) / 2)
            for at in (places[start : start + size] for start in range(0, len(places), size)):
                grid = mean.family.clipped_mean(_subdivided(nodes[at], substeps))
                some = scatter._replace(dispersion=scatter.dispersion[at], trials=scatter.trials[at])
                found[:, at] = [
                    _limit(some, grid, weights / weights.sum(), score, up) for up in (False, True)
                ]
    if method is None:
        estimate = np.rint(mean.estimate * rows.trials) if mean.family.is_discrete else mean.estimate
        found = stretched_limits(found, estimate)
    return Interval(found[0], found[1], note=intervals[0].note)


def _subdivided(nodes: Floats, substeps: int) -> Floats:
    """Interpolated along the last axis. Next to an infinite node, the nearer node stands."""
    places = np.arange((nodes.shape[-1] - 1) * substeps + 1) / substeps
    low, high, nearer = (nodes[..., rounded(places).astype(int)] for rounded in (np.floor, np.ceil, np.rint))
    return np.where(np.isfinite(high - low), low + places % 1 * (high - low), nearer)


def _limit(scatter: Scatter, means: Floats, weights: Floats, score: float, upper: bool) -> Floats:
    """For each row of `means`: where their weighted tail area is that of this normal score."""
    from scipy import special
    from scipy.optimize import elementwise

    rows, family = np.arange(len(means)), scatter.family
    middle = np.nan_to_num(means[:, means.shape[1] // 2], posinf=0.0, neginf=0.0)
    is_count = family in ("binomial", "poisson", "negative_binomial")

    def response(u: Floats, rows: Integers) -> Floats:
        """The response at `u`, a scale on which the tails' normal scores are nearly linear."""
        if family == "gaussian":
            return middle[rows] + np.sqrt(scatter.dispersion[rows]) * np.sinh(u)
        return np.expm1(u) if is_count else np.where(middle[rows] > 0, middle[rows], 1.0) * np.exp(u)

    def excess(u: Floats, rows: Integers) -> Floats:
        """Rises with `u`."""
        area = scatter.take(rows).tail(response(u, rows)[:, None], means[rows], upper=upper) @ weights
        beyond = special.ndtri(area.clip(0, 1)).clip(-2 * _MOST_SCORE, _MOST_SCORE) + score
        return np.asarray(-beyond if upper else beyond)

    least = -np.inf if family == "gaussian" else 0.0
    most = scatter.trials if family == "binomial" else np.inf
    top = np.log(scatter.trials) if family == "binomial" else _LOG_RANGE
    tolerances = {"xatol": _TOLERANCE, "xrtol": 0.0}
    root = elementwise.find_root(
        excess, (0.0 if is_count else -_LOG_RANGE, top), args=(rows,), tolerances=tolerances
    )
    inside = np.ceil(response(root.x, rows)) if is_count else response(root.x, rows)
    at_low, at_high = root.f_bracket
    is_bracketed = root.success & (root.nit > 0)
    return np.where(is_bracketed, inside, np.where(at_low >= 0, least, np.where(at_high <= 0, most, np.nan)))
