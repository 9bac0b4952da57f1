"""P-values that agree with the default interval: the least alpha at which it excludes the null.

Each step of `methods.limits` has its inverse here. They work on *levels*, an array of (2, entries): the least
alpha at which the lower limit is above the null, and the least at which the upper limit is below it.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from .._checks import Bools, Floats, Integers
from .._sources.records import Batch, Union
from . import mixture, wald
from .few_groups import satterthwaite_df, widened
from .mata import tail_levels
from .methods import default_method, limits, require_defined
from .pooled_tables import weightings
from .quantities import Coefficients, Mean, Quantity, Values
from .request import Request
from .smooth import Smooth
from .stretch import stretched_levels
from .student import tails
from .wald_region import WaldRegions

#: The normal scores of a level next to 1, and of one near the least positive number.
_SCORES = (1e-9, 37.0)
#: The scores between which the interval itself is searched. Past the last, a p-value is taken as 0.
_SEARCHED_SCORES = (_SCORES[0], 1.0, 2.0, 3.0, 5.0, 8.0, 16.0, 30.0)
#: Intervals to cache: more than one entry's search takes, so that entries share those at the scores above.
_KEPT_INTERVALS = 128
#: For a root in a normal score or a radius. It is about the relative error of the p-value.
_TOLERANCES = {"xatol": 1e-9, "xrtol": 1e-9}
#: The radii at which a Wald region is first tried. A null that the last does not reach is never reached.
_RADII = (0.0, 5.5, 32.0, 1e3, 1e6, 1e12)
#: A function that cannot pass the null, such as a square, reaches it when this share of the way is left.
_TOUCHES = 1e-10
#: Entries that are solved for together, where each needs the models' errors at a level of its own.
_RUN = 256
#: Root finders need finite values, so a gap to the null, or a share of the way past it, is capped at these.
_MOST_GAP, _MOST_OVERSHOOT = 1e300, 1e3


def pvalues(quantity: Quantity) -> Floats:
    require_defined(default_method(quantity.source), quantity.source)
    if "pvalues" not in quantity.intervals:
        quantity.intervals["pvalues"] = np.minimum(_levels(quantity).min(axis=0), 1.0)
    return np.asarray(quantity.intervals["pvalues"])


def nulls(quantity: Quantity) -> Floats:
    """What is tested: 0, a likelihood's own null values, or the mean at a linear predictor of 0."""
    zeros, layout = np.zeros(quantity.size), quantity.source.layout
    if isinstance(quantity, Mean):
        return quantity.family.mean(zeros)
    if isinstance(quantity, Coefficients):
        return np.where(np.arange(quantity.size) == layout.intercept, 0.0, layout.origin)
    return zeros


def _levels(quantity: Quantity) -> Floats:
    null = nulls(quantity)
    if isinstance(quantity, Mean):
        levels = _levels(quantity.linear)
        if np.isinf(null).all():
            # The pole of an inverse link, which no stretch reaches.
            return levels
        if quantity.family.mean(np.zeros(1), derivative=True)[0] < 0:
            levels = levels[::-1]
    elif quantity.inestimable.all():
        return np.full((2, quantity.size), np.nan)
    elif quantity.is_linear or isinstance(quantity, Smooth):
        levels = np.where(wald.is_unreplicated(quantity), 1.0, _default(quantity, null))
    else:
        return np.tile(searched_pvalues(quantity, null), (2, 1))
    for point in (quantity.estimate, quantity.at_average()):
        levels = stretched_levels(levels, point, null)
    return np.where(quantity.inestimable, np.nan, levels)


def searched_pvalues(quantity: Quantity, null: Floats) -> Floats:
    """For a quantity whose interval has no known inverse, at the cost of some ten intervals an entry."""
    from scipy import optimize, special

    @lru_cache(maxsize=_KEPT_INTERVALS)
    def gaps(score: float) -> Floats:
        """From the null to each interval; negative if it is inside, even at an end."""
        lower, upper = limits(quantity, None, Request(2 * special.ndtr(-score), 0, None))[:2]
        gap = np.maximum(lower - null, null - upper).clip(-_MOST_GAP, _MOST_GAP)
        return np.where(gap == 0, -np.finfo(float).tiny, gap)

    def score_of(entry: int) -> float:
        if not (first := gaps(_SEARCHED_SCORES[0])[entry]) > 0:
            return np.nan if np.isnan(first) else 0.0
        for low, high in pairwise(_SEARCHED_SCORES):
            if gaps(high)[entry] < 0:
                return float(optimize.brentq(lambda z: gaps(z)[entry], low, high, xtol=_TOLERANCES["xatol"]))
        return np.inf

    return np.asarray(2 * special.ndtr(-np.array([score_of(entry) for entry in range(quantity.size)])))


def _default(quantity: Quantity, null: Floats) -> Floats:
    if default_method(quantity.source) == "mixture":
        return _mixture(quantity, null)
    union = quantity.source.union
    assert not isinstance(union, str)
    levels = np.where(wald.is_aliased(quantity, union), np.nan, _largest(quantity, union, null))
    aliased = np.isnan(levels[0]) & ~np.isnan(quantity.estimate)
    return np.where(aliased, _mixture(quantity, null), levels) if aliased.any() else levels


def _largest(quantity: Quantity, union: Union, null: Floats) -> Floats:
    def of_model(model: Batch, df: Floats) -> Floats:
        if not quantity.is_linear:
            return 2 * tails(_signed_radii(quantity.wald_regions(model), null[0])[0], df)
        return wald.t_levels(quantity.values(model)[0] - null, quantity.errors(model)[0], df)

    model, df = union.model, union.model.df_resid
    if union.covariance_slopes is not None:
        return of_model(model, satterthwaite_df(quantity, union))
    if not quantity.source.has_random_effects:
        return of_model(model, df)
    if not quantity.is_linear:
        return _at_own_level(lambda alpha, _: of_model(widened(quantity.source, model, alpha[0]), df), 1)
    return _in_few_groups(
        quantity,
        [model],
        lambda values, at: wald.t_levels(values[0].value[0] - null[at], values[0].se[0], df),
    )


def _mixture(quantity: Quantity, null: Floats) -> Floats:
    source = quantity.source
    if not quantity.is_linear:
        if not source.has_random_effects:
            return _pooled_regions(quantity, mixture.batches(quantity), null[0])
        return _at_own_level(
            lambda alpha, _: _pooled_regions(quantity, mixture.batches(quantity, alpha[0]), null[0]), 1
        )
    if not source.has_random_effects:
        stream = mixture.kept_values(quantity, lambda: mixture.batches(quantity))
        return tail_levels(quantity, stream, null)
    return _in_few_groups(
        quantity,
        list(mixture.batches(quantity)),
        lambda values, at: tail_levels(quantity, lambda: values, null, at),
    )


def _pooled_regions(quantity: Quantity, batches: Iterable[Batch], null: float) -> Floats:
    """The inverse of the `mixture` interval of a nonlinear focus."""
    regions, log_weight, df = mixture.joined_regions(quantity, batches)
    radii, varies = _signed_radii(regions, null)
    constants = regions.function(regions.center)[~varies]
    share = np.exp(log_weight[~varies]).sum() / np.exp(log_weight).sum()
    levels = 2 * share * np.array([(constants <= null).any(), (constants >= null).any()])
    if varies.any():
        errors = mixture.comparable_errors(regions, log_weight, varies)
        weights = weightings(log_weight, varies[:, None], errors)[:, varies, 0]
        levels = np.maximum(levels, 2 * (tails(radii[varies], df[varies]) @ weights.T).max(axis=1))
    return np.asarray(levels[:, None])


def _signed_radii(regions: WaldRegions, null: float) -> tuple[Floats, Bools]:
    """Each model's t statistic: the radius at which its region reaches the null. And whether it varies."""
    from scipy.optimize import elementwise

    distance = regions.function(regions.center) - null
    signs, everyone = np.sign(distance), np.arange(len(distance))

    def ends(radii: Floats, rows: Integers) -> Floats:
        some = WaldRegions(regions.function, regions.center[rows], regions.root[rows])
        return some.ranges(radii[:, None])[:, :, 0]

    def shortfall(ranges: Floats, rows: Integers) -> Floats:
        """The share of the way to the null that is left. Finite, and negative once the null is passed."""
        nearer_end = np.where(signs[rows] > 0, ranges[0], ranges[1])
        return np.fmax((nearer_end - null) / distance[rows], -_MOST_OVERSHOOT)

    # Each root is first bracketed between two of `_RADII`.
    first = ends(np.full(len(distance), _RADII[1]), everyone)
    varies, radii = first[0] != first[1], np.where(distance == 0, 0.0, np.inf)
    left = np.ones((len(_RADII), len(distance)))
    rows = np.flatnonzero(varies & (distance != 0))
    for step, radius in enumerate(_RADII[1:], 1):
        if len(rows):
            ranges = ends(np.full(len(rows), radius), rows) if step > 1 else first[:, rows]
            left[step, rows] = shortfall(ranges, rows)
            rows = rows[left[step, rows] >= 0]
    slack = np.where((left < 0).any(axis=0), 0.0, _TOUCHES)
    steps = (left < slack).argmax(axis=0)
    if len(rows := np.flatnonzero(steps)):
        radii[rows] = elementwise.find_root(
            lambda radii, rows: shortfall(ends(radii, rows), rows) - slack[rows],
            (np.take(_RADII, steps[rows] - 1), np.take(_RADII, steps[rows])),
            args=(rows,),
            tolerances=_TOLERANCES,
        ).x
    return np.copysign(radii, distance), varies


def _in_few_groups(
    quantity: Quantity, batches: list[Batch], levels_of: Callable[[list[Values], Integers], Floats]
) -> Floats:
    """For a linear quantity of mixed models, whose errors are widened by a factor that depends on the level.

    `levels_of` takes the models' values for some entries, and those entries' positions.
    """
    levels = np.empty((2, quantity.size))
    for entries, run in quantity.runs(_RUN):
        positions = np.arange(quantity.size)[entries]

        def at_levels(
            alphas: Floats, columns: Integers, run: Quantity = run, at: Integers = positions
        ) -> Floats:
            values = [_widened_values(run, models, alphas, columns) for models in batches]
            return levels_of(values, at[columns])

        levels[:, entries] = _at_own_level(at_levels, run.size)
    return levels


def _widened_values(quantity: Quantity, models: Batch, alphas: Floats, columns: Integers) -> Values:
    """Of these entries, each with its errors at its own alpha."""
    count = len(models.loglik)
    se, step = np.empty((count, len(columns))), max(_RUN // count, 1)
    for part in (slice(start, start + step) for start in range(0, len(columns), step)):
        copies = models.take(np.tile(np.arange(count), len(columns[part])))
        errors = quantity.errors(widened(quantity.source, copies, alphas[part].repeat(count)[:, None]))
        se[:, part] = errors[np.arange(len(errors)), columns[part].repeat(count)].reshape(-1, count).T
    return Values(models.log_weight, models.df_resid, quantity.values(models)[:, columns], se)


def _at_own_level(levels_at: Callable[[Floats, Integers], Floats], size: int) -> Floats:
    """For errors that depend on alpha: the levels at the alpha which equals the p-value that it gives.

    `levels_at` takes alphas, and their entries.
    """
    from scipy import special
    from scipy.optimize import elementwise

    def levels(scores: Floats, entries: Integers) -> Floats:
        # At a tiny alpha, quantiles on few degrees of freedom overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            return levels_at(2 * special.ndtr(-scores), entries)

    def excess(scores: Floats, entries: Integers) -> Floats:
        p = np.fmin(levels(scores, entries).min(axis=0), 1.0)
        return np.asarray(np.minimum(-special.ndtri(p / 2), 2 * _SCORES[1]) - scores)

    entries = np.arange(size)
    found = elementwise.find_root(excess, _SCORES, args=(entries,), tolerances=_TOLERANCES)
    # Without a root, the p-value is beyond one end of the bracket.
    nearer_end = np.where(found.f_bracket[0] > 0, _SCORES[1], _SCORES[0])
    return levels(np.where(found.success, found.x, nearer_end), entries)
