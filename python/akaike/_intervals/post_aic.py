"""Intervals for the best model, given that AIC chose it (Charkhi and Claeskens 2018)."""

from collections.abc import Callable

import numpy as np

from .._checks import Floats, generator
from .._errors import AkaikeError
from .limit_law import LimitLaw, by_entry, quantiles
from .quantities import Quantity
from .request import Interval, Request, largest_model

#: The share of the draws that each level keeps.
_SURVIVORS = 0.25
_MOVES_BY_LEVEL = 6
#: More terms make a narrower event, in which the draws take longer to mix.
_FINAL_MOVES_BY_TERM = 6
_MAX_LEVELS = 400
#: A shortfall below this is rounding: the model is the best.
_CHOSEN = 1e-9


def post_aic(quantity: Quantity, request: Request) -> Interval:
    source, candidates = quantity.source, quantity.source.candidates
    best, law = source.best_fit(), LimitLaw(source, candidates, 2.0)
    law.check_cost(request.n_draws * (_FINAL_MOVES_BY_TERM + 2 * _MOVES_BY_LEVEL) * (1 + best.included.sum()))
    estimated = candidates.parameter_mask(best.included[0])[law.order]
    optional = (candidates.term_of[law.order] >= 0)[estimated]
    basis, triangle = np.linalg.qr(law.root[:, estimated], mode="complete")
    size = estimated.sum()
    #: Maps z to the best model's errors.
    estimator = np.linalg.solve(triangle[:size], basis[:, :size].T)
    bonus = candidates.log_prior(best.included[0]) - optional.sum()

    def shortfall(z: Floats) -> Floats:
        """How far the chosen model's log weight is below the best one's."""
        left_out = z @ basis[:, size:]
        return law.simulate(z).best + np.einsum("ij,ij->i", left_out, left_out) / 2 - bonus

    mirrors = estimator[optional] / np.linalg.norm(estimator[optional], axis=1, keepdims=True)
    rng = generator(request.rng)
    z = _split(shortfall, rng.standard_normal((request.n_draws, len(law.order))), mirrors, rng)
    errors = np.zeros_like(z)
    errors[:, law.order[estimated]] = z @ estimator.T
    gradient = quantity.gradient(largest_model(source))
    margin = by_entry(errors, gradient, lambda draws: quantiles(np.abs(draws), [1 - request.alpha])[0])
    center = quantity.values(best)[0]
    note = (
        f"These intervals are for the best model, {candidates.label(best.included[0])!r}, given its choice."
    )
    return Interval(center - margin, center + margin, note=note)


def _split(
    shortfall: Callable[[Floats], Floats], z: Floats, mirrors: Floats, rng: "np.random.Generator"
) -> Floats:
    """Moves standard normal draws into the rare event that `shortfall` is zero, by multilevel splitting.

    Each level copies the nearest draws, then mixes them with moves that keep the normal law: random walks,
    and reflections that change one estimate's sign, and so cross between the event's separate parts.
    """
    gaps, stride = shortfall(z), 0.6
    for _ in range(_MAX_LEVELS):
        rank = int(_SURVIVORS * len(z))
        level = max(np.partition(gaps, rank)[rank], _CHOSEN)
        copies = np.resize(np.flatnonzero(gaps <= level), len(z))
        z, gaps = z[copies], gaps[copies]
        for move in range(
            _MOVES_BY_LEVEL + (level == _CHOSEN) * _FINAL_MOVES_BY_TERM * min(len(mirrors), 20)
        ):
            reflect = move % 3 == 2 and len(mirrors) > 0
            if reflect:
                normals = mirrors[rng.integers(len(mirrors), size=len(z))]
                proposed = z - 2 * np.einsum("ij,ij->i", z, normals)[:, None] * normals
            else:
                proposed = np.sqrt(1 - stride**2) * z + stride * rng.standard_normal(z.shape)
            new_gaps = shortfall(proposed)
            accepted = new_gaps <= level
            z, gaps = np.where(accepted[:, None], proposed, z), np.where(accepted, new_gaps, gaps)
            if not reflect:
                stride = min(stride * np.exp(accepted.mean() - 0.35), 1.0)
        if level == _CHOSEN:
            return z
    raise AkaikeError("the choice of the best model is too rare an event to simulate: use the default method")
