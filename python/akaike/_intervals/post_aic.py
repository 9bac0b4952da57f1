"""Intervals for the best model, given that AIC chose it (Charkhi and Claeskens 2018).

In the limit the model's error is a linear function of a standard normal z (see `limit_law`), and AIC chooses
the model when z lies in a region bounded by quadrics. Draws of z in that region give the interval's half
width, as the 1 - alpha quantile of the absolute error.
"""

from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from .._checks import Floats, generator
from .._errors import AkaikeError
from .._parallel import Progress
from .limit_law import LimitLaw, by_entry, quantiles
from .quantities import Quantity
from .request import Interval, Request, largest_model

#: The share of the draws that each level keeps.
_SURVIVORS = 0.25
#: The moves that mix each level's draws.
_MOVES_BY_LEVEL = 6
#: More terms make a narrower event, in which the draws take longer to mix.
_FINAL_MOVES_BY_TERM = 6
#: Past so many parameters, more moves are not added.
_MOST_COUNTED = 20
_MAX_LEVELS = 400
#: The shortfall is how far the model's log weight is below the best one's. Below this, the model is the best.
_CHOSEN = 1e-9
#: A random walk's first step size, which then adapts until this share of the moves is accepted.
_FIRST_STEP, _ACCEPTANCE = 0.6, 0.35
#: For one model in one move of one draw.
_NANOSECONDS_PER_MODEL = 0.05


def post_aic(quantity: Quantity, request: Request) -> Interval:
    source, candidates = quantity.source, quantity.source.candidates
    best, law = source.best_fit(), LimitLaw(source, candidates, 2.0)
    moves = (_FINAL_MOVES_BY_TERM + 2 * _MOVES_BY_LEVEL) * (1 + best.included.sum())
    law.check_cost(request.n_draws * moves, _NANOSECONDS_PER_MODEL)
    estimated = candidates.parameter_mask(best.included[0])[law.order]
    optional = (candidates.term_of[law.order] >= 0)[estimated]
    basis, triangle = np.linalg.qr(law.root[:, estimated])
    # Maps z to the best model's errors.
    estimator = np.linalg.solve(triangle, basis.T)
    hyperplanes = estimator[optional] / np.linalg.norm(estimator[optional], axis=1, keepdims=True)
    rng = generator(request.rng)
    z = rng.standard_normal((request.n_draws, len(law.order)))
    with Progress(None, "moves", source.progress) as bar:
        z = _multilevel_splitting(partial(law.shortfalls, best.included[0]), z, hyperplanes, rng, bar)
    errors = np.zeros_like(z)
    errors[:, law.order[estimated]] = z @ estimator.T
    gradient = quantity.gradient(largest_model(source))
    margin = by_entry(errors, gradient, lambda draws: quantiles(np.abs(draws), [1 - request.alpha])[0])
    center = quantity.values(best)[0]
    note = (
        f"These intervals are for the best model, {candidates.label(best.included[0])!r}, given its choice."
    )
    return Interval(center - margin, center + margin, note=note)


def _multilevel_splitting(
    shortfall: Callable[[Floats, float], Floats],
    z: Floats,
    hyperplanes: Floats,
    rng: "np.random.Generator",
    bar: Progress,
) -> Floats:
    """Moves standard normal draws into the rare event that `shortfall` is zero.

    Each level copies the nearest draws, then mixes them by moves that preserve the normal distribution:
    autoregressive steps, and reflections in `hyperplanes`, given by their unit normals. A reflection changes
    one estimate's sign, and so crosses between the event's separate parts.
    """
    shortfalls, step, moves = shortfall(z, np.inf), _FIRST_STEP, count(1)
    for _ in range(_MAX_LEVELS):
        rank = int(_SURVIVORS * len(z))
        level = max(np.partition(shortfalls, rank)[rank], _CHOSEN)
        copies = np.resize(np.flatnonzero(shortfalls <= level), len(z))
        z, shortfalls = z[copies], shortfalls[copies]
        n_moves = _MOVES_BY_LEVEL
        if level == _CHOSEN:
            n_moves += _FINAL_MOVES_BY_TERM * min(len(hyperplanes), _MOST_COUNTED)
        for move in range(n_moves):
            reflect = move % 3 == 2 and len(hyperplanes) > 0
            if reflect:
                normals = hyperplanes.take(rng.integers(len(hyperplanes), size=len(z)), axis=0)
                proposed = normals * (-2 * np.einsum("ij,ij->i", z, normals))[:, None]
                proposed += z
            else:
                proposed = rng.standard_normal(z.shape)
                proposed *= step
                proposed += np.sqrt(1 - step**2) * z
            at_proposed = shortfall(proposed, level)
            accepted = np.flatnonzero(at_proposed <= level)
            z[accepted], shortfalls[accepted] = proposed.take(accepted, axis=0), at_proposed[accepted]
            bar(next(moves))
            if not reflect:
                step = min(step * np.exp(len(accepted) / len(z) - _ACCEPTANCE), 1.0)
        if level == _CHOSEN:
            return z
    raise AkaikeError("the choice of the best model is too rare an event to simulate: use the default method")
