"""Simulated intervals from the averaged estimator's limiting distribution (Zhang and Liu 2019).

With the parameters fixed, models that omit a true term lose all their weight as n grows. So the error of the
average is drawn from `LimitLaw` over the models that contain the true one, and the interval is the estimate
less that error's 1 - alpha / 2 and alpha / 2 quantiles.
"""

import numpy as np

from .._candidates import Candidates
from .._checks import Floats, generator
from .._criteria import Criterion
from .._errors import AkaikeError
from .._sources.source import Source
from .limit_law import LimitLaw, by_entry, quantiles
from .quantities import Quantity
from .request import Interval, Request, largest_model


def asymptotic(quantity: Quantity, request: Request) -> Interval:
    source = quantity.source
    true_terms = _true_terms(source, request.true_model)
    overfitted = source.candidates.containing(true_terms)
    if not overfitted.count:
        raise AkaikeError(f"no candidate contains true_model={request.true_model!r}")
    z = generator(request.rng).standard_normal((request.n_draws, len(overfitted.term_of)))
    errors = _errors(source, overfitted, z, quantity.scaled)

    gradient = np.eye(quantity.size) if quantity.scaled else quantity.gradient(largest_model(source))
    levels = [1 - request.alpha / 2, request.alpha / 2]
    lower, upper = quantity.estimate - by_entry(errors, gradient, lambda draws: quantiles(draws, levels))
    model = overfitted.label(overfitted.row([]))
    note = f"These intervals take {model!r} as the true model, and so every other effect as exactly zero."
    if not quantity.scaled and np.isnan(lower).any():
        note += " They are undefined for what no weighted model contains: see the scaled average."
    return Interval(lower, upper, note=note)


def _true_terms(source: Source, true_model: object) -> set[int]:
    if true_model is not None:
        return source.candidates.find_model(true_model, "true_model")
    if source.nobs is None:
        raise AkaikeError("the fits have no nobs, so BIC cannot choose the true model: pass true_model")
    best = source.best(1, Criterion("bic", c_hat=source.criterion.c_hat)).included[0]
    return {term for term, included in zip(source.candidates.optional, best, strict=True) if included}


def _errors(source: Source, overfitted: Candidates, z: Floats, scaled: bool) -> Floats:
    """Draws of the error: of the full average's working parameters, or of the user's scaled ones."""
    to_user = source.layout.direction_to_user
    if source.criterion.name in ("bic", "hqic"):
        # The penalty grows with n, which leaves all the weight on the smallest models.
        errors = LimitLaw(source, overfitted.smallest(), 0.0).simulate(z).errors
        if not scaled:
            return errors
        errors = to_user(errors)
        for place, term in enumerate(overfitted.optional):
            if (smallest := overfitted.containing({term}).smallest()).count:
                own = overfitted.term_of == place
                errors[:, own] = to_user(LimitLaw(source, smallest, 0.0).simulate(z).errors)[:, own]
        return errors
    law = LimitLaw(source, overfitted, source.criterion.penalty)
    law.check_cost(len(z))
    errors, shares = _nested_mallows(law, overfitted, z) if source.criterion.is_optimal else law.simulate(z)
    if not scaled:
        return errors
    errors, shares = to_user(errors), np.column_stack([shares, np.ones(len(z))])[:, overfitted.term_of]
    if source.criterion.is_optimal:
        return _given_weight(errors, shares)
    return errors / np.where(shares > 0, shares, 1.0)


def _given_weight(errors: Floats, shares: Floats) -> Floats:
    """Optimal weights are often exactly zero, and the scaled average exists only where they are not.

    So in each column, the draws with some weight are repeated to fill the places of the others.
    """
    scaled = np.zeros_like(errors)
    for column, (error, share) in enumerate(zip(errors.T, shares.T, strict=True)):
        scaled[:, column] = np.resize(error[share > 0] / share[share > 0], len(errors))
    return scaled


def _nested_mallows(law: LimitLaw, nested: Candidates, z: Floats) -> tuple[Floats, Floats]:
    """Zhang and Liu's (2019) limit: errors, and each optional term's share of the weight.

    In the weight c_j on the models from the j-th on, the criterion is the sum over steps of
    gain_j (1 - c_j)^2 + 2 width_j c_j. As c falls from 1 to 0, its minimum is an isotonic regression.
    """
    from scipy.optimize import isotonic_regression

    included = nested.matrix()
    masks = nested.parameter_mask(included[np.argsort(included.sum(axis=1))])
    # Each step's columns, made orthogonal to those of the steps before.
    step_of = (~masks).sum(axis=0)[law.order]
    by_step = np.argsort(step_of, kind="stable")
    basis = np.linalg.qr(law.root[:, by_step])[0]
    in_step = step_of[by_step, None] == np.arange(1, len(masks))
    parts = z @ basis
    gains, widths = (parts * parts) @ in_step, in_step.sum(axis=0)
    cumulative = np.ones((len(z), len(masks) + 1))
    if len(widths):
        for row, gain in zip(cumulative, gains, strict=True):
            row[1:-1] = isotonic_regression(1 - widths / gain, weights=gain, increasing=False).x
    cumulative[:, -1] = 0.0
    cumulative = cumulative.clip(0, 1)
    errors = law.solve((parts * cumulative[:, step_of[by_step]]) @ basis.T)
    shares = cumulative[:, (~masks).sum(axis=0)]
    return np.where(shares > 0, errors, 0.0), cumulative[:, (~included).sum(axis=0)]
