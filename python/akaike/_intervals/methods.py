"""Which interval methods a fit has, and which is its default."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, get_args

import numpy as np

from .._checks import Floats, between, choice, whole
from .._errors import AkaikeError
from .._models.family import mean_limits
from .._sources.source import Source
from ..typing import IntervalMethod
from . import wald
from .asymptotic import asymptotic
from .mata import mata
from .mixture import mixture
from .post_aic import post_aic
from .quantities import Mean, Quantity
from .request import Interval, Request
from .stretch import stretched_limits

METHODS: dict[str, Callable[[Quantity, Request], Interval]] = {
    "hjort-claeskens": wald.hjort_claeskens,
    "largest": wald.largest,
    "buckland": wald.buckland,
    "revised": wald.revised,
    "mata": mata,
    "mixture": mixture,
    "asymptotic": asymptotic,
    "post-aic": post_aic,
}
#: The most draws times parameters that a simulated interval may hold.
_MAX_DRAWN = 10**8
#: With columns of unit length, a singular value below this is rounding error.
_SINGULAR = 1e-13


def parse_method(method: Any) -> str | None:
    """A user's choice, or None for the default."""
    return None if method is None else choice(method, get_args(IntervalMethod), "method")


def why_undefined(method: str, source: Source) -> str | None:
    """Why a method is not defined for a fit, if it is not."""
    if not source.has_covariances:
        return "some fits have no covariance"
    if method in ("buckland", "revised", "mata", "mixture"):
        return None
    if method == "largest":
        return f"the largest model {source.union}" if isinstance(source.union, str) else None
    if isinstance(source.largest, str):
        return f"the largest model {source.largest}"
    if method == "hjort-claeskens":
        return None
    if source.irregularity:
        return source.irregularity
    if not (source.largest.se > 0).all() or _is_singular(source.largest.factors[0]):
        return "the largest model's covariance is singular"
    criterion = source.criterion
    if method == "post-aic" and (criterion.name not in ("aic", "aicc", "penalty") or criterion.penalty != 2):
        return f"it needs AIC or AICc, not {criterion.label}"
    if criterion.is_optimal:
        models = sorted(source.candidates.matrix(), key=np.sum)
        if any((smaller & ~larger).any() for smaller, larger in pairwise(models)):
            return f"{criterion.label} weights have a known limit only for nested candidates"
    return None


def _is_singular(factors: Floats) -> bool:
    return np.linalg.matrix_rank(factors / np.linalg.norm(factors, axis=0), _SINGULAR) < factors.shape[1]


def defined_methods(source: Source) -> list[str]:
    return [method for method in METHODS if not why_undefined(method, source)]


def require_defined(method: str, source: Source) -> None:
    if reason := why_undefined(method, source):
        others = ", ".join(map(repr, defined_methods(source))) or "none"
        raise AkaikeError(
            f"{method!r} intervals are not defined for this fit, as {reason}. Defined methods: {others}"
        )


def checked_draws(n_draws: Any, source: Source) -> int:
    return whole(n_draws, "n_draws", 20, _MAX_DRAWN // len(source.candidates.terms.parameters))


def default_method(source: Source) -> str:
    return "largest" if source.has_largest_candidate and not isinstance(source.union, str) else "mixture"


def interval(
    quantity: Quantity,
    alpha: Any,
    method: Any,
    true_model: Any = None,
    n_draws: Any = 10_000,
    rng: Any = None,
) -> tuple[str, Interval]:
    """Checks a user's options, and returns the method's name and its interval."""
    source = quantity.source
    named = parse_method(method)
    request = Request(between(alpha, "alpha", 0, 1), checked_draws(n_draws, source), rng, true_model)
    require_defined(name := named or default_method(source), source)
    if true_model is not None and name != "asymptotic":
        raise AkaikeError('true_model is an option of method="asymptotic" alone')
    if name in ("asymptotic", "post-aic"):
        # These are random, so they are not cached.
        return name, limits(quantity, named, request)
    if (key := (named, request.alpha)) not in quantity.intervals:
        quantity.intervals[key] = limits(quantity, named, request)
    return name, quantity.intervals[key]


def limits(quantity: Quantity, method: str | None, request: Request) -> Interval:
    """By a method that is defined for the fit, or by the default."""
    if isinstance(quantity, Mean):
        result, family = limits(quantity.linear, method, request), quantity.family
        center = None if result.center is None else family.mean(result.center)
        lower, upper = mean_limits(family, result.lower, result.upper, quantity.outside_range)
        result = Interval(lower, upper, center, result.note)
    elif quantity.inestimable.all():
        return Interval(*np.full((2, quantity.size), np.nan))
    else:
        result = METHODS[method](quantity, request) if method else _default(quantity, request)
        if (is_unbounded := wald.is_unreplicated(quantity)).any():
            lower, upper = np.where(is_unbounded, [[-np.inf], [np.inf]], result[:2])
            result = Interval(lower, upper, result.center, f"{result.note} {wald.UNREPLICATED_NOTE}".strip())
    ends = np.array(result[:2])
    if method is None:
        # The interval must contain the average of a function, and also the function of the average, so that
        # the interval of exp(b) is stretched as that of b is.
        at_average = np.where(result.lower < result.upper, quantity.at_average(), np.nan)
        ends = stretched_limits(stretched_limits(ends, quantity.estimate), at_average)
    lower, upper = np.where(quantity.inestimable, np.nan, ends)
    return result._replace(lower=lower, upper=upper)


def _default(quantity: Quantity, request: Request) -> Interval:
    source = quantity.source
    if default_method(source) == "mixture":
        result = mixture(quantity, request)
        why = f"The largest model {source.union}. " if source.has_largest_candidate else ""
        return result._replace(note=why + result.note)
    result = wald.largest(quantity, request)
    aliased = np.isnan(result.lower) & ~np.isnan(quantity.estimate)
    if not aliased.any():
        return result
    lower, upper = np.where(aliased, mixture(quantity, request)[:2], result[:2])
    note = (
        f"{result.note} Where aliased columns leave it no estimate, they pool the candidates' own (mixture)."
    )
    return Interval(lower, upper, note=note)
