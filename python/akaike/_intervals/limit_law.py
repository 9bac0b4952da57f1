"""The limiting distribution of the averaged estimator (Hjort and Claeskens 2003; Zhang and Liu 2019).

Let the largest model's information be R'R, and its score at the truth R'z with z standard normal. A candidate
that contains the true model, and has the columns S, then has the error (R_S'R_S)^-1 R_S'z and the log weight
|P_S z|^2 / 2 - penalty |S| / 2, where P_S projects on R_S. The core averages these for each draw of z.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .. import _core
from .._candidates import FEWER_MODELS, Candidates
from .._checks import Bools, Floats
from .._errors import AkaikeError
from .._parallel import Progress, refuse_if_endless
from .._sources.source import Source
from .quantities import CELLS
from .request import largest_model

#: The most that penalties may lower a log weight. A draw's weights share one scale, and would underflow.
_MAX_PENALTY = 300
#: The time for one model in one draw.
NANOSECONDS_PER_DRAW = 3.0
#: Between reports of progress, each thread has about so many nanoseconds of work, and at least so many draws.
_PART_COST, _LEAST_PART = 5e8, 256


class Draws(NamedTuple):
    #: The weighted average of the models' errors, in working parameters.
    errors: Floats
    #: Each optional term's share of the weight.
    shares: Floats


class LimitLaw:
    """Draws from that distribution. `root` is R, with its columns in `order`."""

    def __init__(self, source: Source, candidates: Candidates, penalty: float) -> None:
        # Kept parameters come first, then each term's.
        self.order = np.argsort(candidates.term_of, kind="stable")
        self._restore = np.argsort(self.order)
        terms = np.arange(len(candidates.optional) + 1)
        edges = np.searchsorted(candidates.term_of[self.order], terms).tolist()
        self._space = candidates.space_on(list(pairwise(edges)))
        self._source, self._candidates, self._penalty = source, candidates, penalty
        optional = len(self.order) - edges[0]
        if optional * max(penalty, 1) / 2 > _MAX_PENALTY:
            raise AkaikeError(
                f"the limit law takes up to {2 * _MAX_PENALTY / max(penalty, 1):.0f} parameters outside "
                f"the true model, not {optional}: use the default method"
            )
        factors = largest_model(source).factors[0][:, self.order]
        sizes = np.linalg.norm(factors, axis=0)
        root = np.linalg.qr(np.linalg.inv(factors / sizes).T, mode="r") / sizes
        # QR leaves each row's sign to rounding. With a positive diagonal, a seed always gives the same draws.
        self.root = np.ascontiguousarray(root * np.copysign(1.0, np.diag(root))[:, None])

    def check_cost(self, n_draws: float, nanoseconds: float = NANOSECONDS_PER_DRAW) -> None:
        refuse_if_endless(
            nanoseconds * n_draws * self._space.count,
            lambda: f"simulating the limit law of {self._candidates.describe_count()} models",
            f"lower n_draws, use the default method, or {FEWER_MODELS}",
        )

    def simulate(self, z: Floats) -> Draws:
        threads, parts = self._source.threads, []
        size = max(int(_PART_COST / NANOSECONDS_PER_DRAW / self._space.count), _LEAST_PART)
        size *= threads or _core.default_threads()
        with Progress(len(z), "draws", self._source.progress) as bar:
            for start in range(0, len(z), size):
                bar(start)
                parts.append(
                    self._space.limit_law(self.root, self._penalty / 2, z[start : start + size], threads)
                )
        figures = np.concatenate(parts)
        return Draws(figures[:, self._restore], figures[:, len(self.order) :])

    def shortfalls(self, chosen: Bools, z: Floats, level: float) -> Floats:
        """How far the model with the `chosen` terms is below the best. Infinite beyond `level`."""
        return _core.shortfalls(
            self._space, self.root, self._penalty / 2, chosen.tolist(), level, z, self._source.threads
        )

    def solve(self, z: Floats) -> Floats:
        """The largest model's errors."""
        return (z @ np.linalg.inv(self.root).T)[:, self._restore]


def by_entry(errors: Floats, gradient: Floats, summarise: Callable[[Floats], Floats]) -> Floats:
    """Summarises each entry's errors over the draws, which lie along the last axis; NaN if all are zero."""
    step, parts = max(CELLS // len(errors), 1), []
    for start in range(0, max(len(gradient), 1), step):
        entries = gradient[start : start + step] @ errors.T
        parts.append(np.where(entries.any(axis=-1), summarise(entries), np.nan))
    return np.concatenate(parts, axis=-1)


def quantiles(draws: Floats, levels: list[float]) -> Floats:
    """As `np.quantile` along the last axis, in place, by a sort, which NumPy does several times faster."""
    draws.sort(axis=-1)
    below, fraction = np.divmod(np.array(levels) * (draws.shape[-1] - 1), 1.0)
    lower = draws[..., below.astype(int)]
    upper = draws[..., np.minimum(below.astype(int) + 1, draws.shape[-1] - 1)]
    return np.moveaxis(lower + fraction * (upper - lower), -1, 0)
