"""Intervals of the form centre plus or minus a multiple of a standard error."""

import numpy as np

from .._checks import Bools, Floats
from .._sources.aliases import aliased_rows
from .._sources.records import Union
from .few_groups import satterthwaite_df, widened
from .quantities import Quantity
from .request import Interval, Request, largest_model
from .student import critical_value, critical_values, tails

UNREPLICATED_NOTE = "What depends on an effect of one cluster alone has no finite limits."
#: With columns of unit length, a singular value this small beside the largest is rounding error.
_SINGULAR = 1e-14


def revised(quantity: Quantity, request: Request) -> Interval:
    return about(quantity.estimate, critical_value(request.alpha) * quantity.se)


def buckland(quantity: Quantity, request: Request) -> Interval:
    return about(quantity.estimate, critical_value(request.alpha) * quantity.mean_error(root=True))


def largest(quantity: Quantity, request: Request) -> Interval:
    """The largest model's own interval. NaN for what it cannot estimate, because of aliased columns."""
    union = quantity.source.union
    assert not isinstance(union, str)
    if union.covariance_slopes is None:
        model = widened(quantity.source, union.model, request.alpha)
        radius = np.array([critical_value(request.alpha, model.df_resid[0])])
    else:
        model, radius = union.model, critical_values(request.alpha, satterthwaite_df(quantity, union))
    if quantity.is_linear:
        lower, upper = about(quantity.values(model)[0], radius * quantity.errors(model)[0])[:2]
    else:
        lower, upper = quantity.wald_regions(model).ranges(radius[None])[:, 0]
    if len(union.aliases):
        lower, upper = np.where(is_aliased(quantity, union), np.nan, [lower, upper])
    terms = "every term" if quantity.source.scored_terms.all() else "the terms of all the scored candidates"
    note = (
        f"The intervals are those of the model with {terms}, so they hold whichever effects are zero. They "
        "assume that this model is right."
    )
    if quantity.source.has_random_effects:
        how = "" if union.covariance_slopes is None else ", by REML with Satterthwaite's rule"
        note += f" They allow for the number of groups{how}."
    return Interval(lower, upper, note=note)


def t_levels(distance: Floats, se: Floats, df: Floats) -> Floats:
    """The alphas at which a t interval's lower and upper limits reach a null `distance` below its centre."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * tails(np.where(np.isinf(se) | (distance == 0), 0.0, distance / se), df)


def is_unreplicated(quantity: Quantity) -> Bools:
    """The entries that depend on an effect of one cluster alone."""
    directions = quantity.source.unreplicated
    return np.zeros(quantity.size, bool) if directions is None else is_aliased(quantity, directions)


def is_aliased(quantity: Quantity, union: Union) -> Bools:
    """The entries that the largest model cannot estimate."""
    if not len(union.aliases):
        return np.zeros(quantity.size, bool)
    return aliased_rows(quantity.gradient(union.model), union.aliases)


def hjort_claeskens(quantity: Quantity, request: Request) -> Interval:
    """The largest model's width, about the average less its estimated bias (Hjort and Claeskens 2003)."""
    source = quantity.source
    model, optional = largest_model(source), source.candidates.term_of >= 0
    # The gap is the largest model's optional parameters less their averages. With V = F'F, the correction
    # is gradient' V[:, optional] V[optional, optional]^-1 gap.
    factors = source.inverse_information(model)
    gap, part = (model.params[0] - source.moments.mean())[optional], factors[:, optional]
    sizes = np.linalg.norm(part, axis=0)
    sizes[sizes == 0] = 1.0
    move = np.linalg.lstsq((part / sizes).T, gap / sizes, rcond=_SINGULAR)[0] @ factors
    move[optional] = gap
    center = quantity.full_estimate + quantity.gradient(model) @ move
    note = (
        "Intervals are centred on the average corrected for the bias of omitting terms, not on the average."
    )
    margin = critical_value(request.alpha, model.df_resid[0]) * quantity.errors(model)[0]
    return about(center, margin)._replace(center=center, note=note)


def about(center: Floats, margin: Floats) -> Interval:
    """An infinite margin gives the whole line, even about an infinite centre."""
    unbounded = np.isinf(margin)
    margin = np.where(unbounded, 0.0, margin)
    return Interval(
        np.where(unbounded, -np.inf, center - margin), np.where(unbounded, np.inf, center + margin)
    )
