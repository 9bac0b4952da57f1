"""A ranking as a table, a confidence set and a sentence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._checks import is_number, whole
from .._deferred import pd
from .._errors import AkaikeError
from .._sources.records import Ranking
from .._sources.source import Source

MAX_ROWS = 2**20 + 1
#: A sampled search has to look for each model that it ranks.
MAX_SAMPLED_ROWS = 10_000
#: A sum of weights that is this close to a level has reached it.
_ROUNDING = 1e-12
_RIVALS_NAMED = 3


def row_limit(source: Source) -> int:
    return MAX_ROWS if source.sampling is None else MAX_SAMPLED_ROWS


def checked_top(top: Any, n_scored: int, limit: int = MAX_ROWS) -> int:
    """How many rows a table will have."""
    count = n_scored if top is None else min(whole(top, "top"), n_scored)
    if count > limit:
        raise AkaikeError(
            f"a table of {count:,} models is past the limit of {limit:,} rows: "
            "pass a smaller top, use confidence_set, or narrow the candidates"
        )
    return count


def table_frame(ranking: Ranking) -> pd.DataFrame:
    columns: dict[str, Any] = {
        "k": ranking.k.astype(np.int64) if np.all(ranking.k % 1 == 0) else ranking.k,
        "loglik": ranking.loglik,
        "score": ranking.score,
        "delta": ranking.delta,
        "relative_likelihood": ranking.relative_likelihood,
        "weight": ranking.weight,
        "cumulative_weight": np.minimum(np.cumsum(ranking.weight), 1.0),
    }
    if ranking.terms is not None:
        columns["terms"] = ranking.terms
    return pd.DataFrame(columns, index=pd.Index(ranking.names, name="model", tupleize_cols=False))


def confidence_set(
    ranking_of: Callable[[int], Ranking], n_scored: int, level: Any, limit: int = MAX_ROWS
) -> pd.DataFrame:
    """The table's first rows that together reach the weight `level`."""
    ranking, size = ranked_to_level(ranking_of, n_scored, level, "level", limit)
    return table_frame(ranking).iloc[:size].copy()


def ranked_to_level(
    ranking_of: Callable[[int], Ranking], n_scored: int, level: Any, option: str, limit: int
) -> tuple[Ranking, int]:
    """A ranking, and how many of its models reach the weight `level`."""
    if not is_number(level) or not 0 < float(level) <= 1:
        raise AkaikeError(f"{option} must be a number above 0 and at most 1, such as 0.95, not {level!r}")
    if level == 1:
        return ranking_of(checked_top(None, n_scored, limit)), n_scored
    target = float(level) - _ROUNDING
    count = min(256, n_scored)
    while True:
        ranking = ranking_of(count)
        cumulative = np.cumsum(ranking.weight)
        if cumulative[-1] >= target or count == n_scored or ranking.weight[-1] == 0:
            return ranking, min(int(np.searchsorted(cumulative, target)) + 1, len(cumulative))
        # No later model outweighs the last one seen.
        at_least = count + (target - cumulative[-1]) / ranking.weight[-1]
        if at_least > limit:
            raise AkaikeError(
                f"the confidence set at level {level} holds more than {limit:,} of the {n_scored:,} "
                "models, which is the limit for a table: lower the level, or narrow the candidates"
            )
        count = min(max(8 * count, int(2 * at_least)), n_scored, limit)


def interpret(ranking: Ranking, n_scored: int, criterion_label: str) -> str:
    """The best model, its rivals' relative support, and the candidate set."""
    best = f"'{ranking.names[0]}'"
    if n_scored == 1:
        return f"Model {best} is the only candidate, so its {criterion_label} weight of 1 compares nothing."
    rivals = [_rival(ranking, row) for row in range(1, min(len(ranking.names), 1 + _RIVALS_NAMED))]
    if unnamed := n_scored - 1 - len(rivals):
        rest = max(0.0, 1.0 - ranking.weight[: 1 + len(rivals)].sum())
        others = "the one other model" if unnamed == 1 else f"the other {unnamed:,} models together"
        rivals.append(f"{others} (weight {_weight(rest)})")
    listed = rivals[0] if len(rivals) == 1 else f"{', '.join(rivals[:-1])} and {rivals[-1]}"
    tied = len(ranking.names) > 1 and ranking.weight[1] >= ranking.weight[0] * (1 - _ROUNDING)
    return (
        f"Among the {n_scored:,} candidate models compared by {criterion_label}, {best} "
        f"{'ties for' if tied else 'has'} the most support (weight {_weight(ranking.weight[0])}), "
        f"followed by {listed}; weights measure relative support within this candidate set only."
    )


def _rival(ranking: Ranking, row: int) -> str:
    weight, best = ranking.weight[row], ranking.weight[0]
    support = f"weight {_weight(weight)}"
    # Mallows and jackknife weights are not ratios of likelihoods.
    if not np.isnan(ranking.relative_likelihood[row]):
        ratio = f"{best / weight:.3g}" if weight * 999 > best else "above 999"
        support += f", evidence ratio {ratio}"
    return f"'{ranking.names[row]}' ({support})"


def _weight(weight: float) -> str:
    return "below 0.001" if weight < 0.0005 else f"{weight:.3f}"
