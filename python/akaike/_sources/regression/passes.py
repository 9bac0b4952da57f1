"""Passes over a search's models after the fit, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import _core
from ..._candidates import FEWER_MODELS
from ..._checks import Floats
from ..._errors import AkaikeError
from ..._parallel import Progress, Result, refuse_if_endless
from ..records import Batch, Combined, Detail
from .problem import Problem

#: Numbers in a batch, and in all the batches that are kept for later calls.
_BATCH_CELLS = 2**18
_KEPT_CELLS = 2**24
_CELL_BYTES = 8
#: A pass that needs more batches is refused.
_MAX_BATCHES = 2**19
#: Slow fits come in batches of about so many nanoseconds, so that threads can share them.
_BATCH_COST = 1e7
#: Nanoseconds to work out one entry of a quantity in one model, and to add it up.
_ENTRY_COST = 4.0
#: The core is quickest on batches of at least so many models, which limits the figures wanted of each.
_LEAST_COMBINED = 2048
MOST_COMBINED_FIGURES = 1100
#: A batch of `Combined` has no more models, so that a quantity's working arrays stay in the cache.
_MOST_COMBINED = 2**14


class Passes:
    """Fits the models again, a batch at a time, and keeps what there is room for."""

    def __init__(self, problem: Problem, progress: bool | None) -> None:
        self._problem, self._progress = problem, progress
        #: Oldest first.
        self._kept: dict[Any, list[Batch]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Passes, (self._problem, self._progress)

    def kept(self, key: Any) -> list[Batch] | None:
        return self._kept.get(key)

    def keep(self, key: Any, batches: list[Batch]) -> None:
        """Keeps these batches if they fit, and forgets the oldest others to make room."""
        room, kept = _CELL_BYTES * _KEPT_CELLS, {}
        for name, each in reversed([*self._kept.items(), (key, batches)]):
            if name not in kept and (size := sum(map(_n_bytes, each))) <= room:
                kept[name], room = each, room - size
        self._kept = dict(reversed(kept.items()))

    def batches(
        self, key: Any, make_search: Callable[[], _core.Search], factors: bool, entries: int = 1
    ) -> Iterator[Batch]:
        """A search's models, which are kept under `key` if there is room."""
        if (kept := self.kept((key, True)) or self.kept((key, factors))) is not None:
            self._check_cost(sum(len(batch.loglik) for batch in kept), 0.0, entries)
            return self._read(kept)
        search, candidates = self._problem.call(make_search), self._problem.candidates
        directions = factors * candidates.space.widest_model
        width = len(candidates.terms.parameters)
        # The fields of a `Batch`: estimates, errors and factors; flags of a byte each; and five figures.
        cells = width * (2 + directions) + (width + directions) / _CELL_BYTES + 5
        search = self._divided(search, min(_BATCH_CELLS / cells, _BATCH_COST / search.model_cost))
        self._check_cost(search.n_visited, search.model_cost, entries)
        shards = self._each_shard(search, partial(search.collect, factors=factors))
        batches = (Batch(**fields) for fields in shards if len(fields["loglik"]))
        if search.n_visited * cells > _KEPT_CELLS:
            return batches
        self.keep((key, factors), kept := list(_joined(batches)))
        return self._read(kept)

    def combined(self, rows: Floats, offsets: Floats, detail: Detail) -> Iterator[Combined]:
        """As `Source.combined`. Nothing is kept."""
        size = np.clip(_BATCH_CELLS / detail.count(len(rows)), _LEAST_COMBINED, _MOST_COMBINED)
        search, count = self._divided(self._problem.search, size), len(rows)
        self._check_cost(search.n_visited, 0.0, count)
        combine = partial(search.combine, rows=rows, offsets=offsets, detail=detail)
        for shard, (log_weight, figures) in enumerate(self._each_shard(search, combine)):
            if len(log_weight):
                df_resid, rest = figures[0], figures[1:].T
                value, se, correlations = rest[:, :count], rest[:, count : 2 * count], rest[:, 2 * count :]
                fits = partial(self._fits, search, shard, detail > Detail.VALUES)
                yield Combined(log_weight, df_resid, value, se, correlations, fits)

    def _fits(self, search: _core.Search, shard: int, factors: bool) -> Iterator[Batch]:
        return (Batch(**fields) for fields in self._problem.call(search.collect, shard, shard + 1, factors))

    def _divided(self, search: _core.Search, size: float) -> _core.Search:
        search = search.divided(size := max(size, 1), _MAX_BATCHES)
        if search.n_shards >= _MAX_BATCHES:
            raise AkaikeError(
                f"this needs each model's own estimates, and too many of the "
                f"{self._problem.candidates.count:,} models matter (the limit is about "
                f"{size * _MAX_BATCHES / 2:.1g}): {FEWER_MODELS}"
            )
        return search

    def _check_cost(self, models: float, fit_cost: float, entries: int) -> None:
        refuse_if_endless(
            models * (fit_cost + _ENTRY_COST * entries),
            lambda: f"working out {entries:,} figures in each of {models:,.0f} models",
            "ask for fewer rows, or " * (entries > 1) + FEWER_MODELS,
        )

    def _each_shard(
        self, search: _core.Search, work: Callable[[int, int], Sequence[Result]]
    ) -> Iterator[Result]:
        step = self._problem.settings.threads or _core.default_threads()
        with Progress(search.n_shards, "batches", self._progress) as bar:
            for start in range(0, search.n_shards, step):
                bar(start)
                yield from self._problem.call(work, start, start + step)

    def _read(self, kept: list[Batch]) -> Iterator[Batch]:
        with Progress(len(kept), "batches", self._progress, waits=True) as bar:
            for done, batch in enumerate(kept):
                bar(done)
                yield batch


def _n_bytes(batch: Batch) -> int:
    return sum(field.nbytes for field in batch)


def _joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Joins small batches, as each costs every later pass some calls of NumPy."""
    parts: list[Batch] = []
    size = 0
    for batch in batches:
        parts.append(batch)
        if (size := size + _n_bytes(batch)) >= _CELL_BYTES * _BATCH_CELLS:
            yield _concatenated(parts)
            parts, size = [], 0
    if parts:
        yield _concatenated(parts)


def _concatenated(parts: list[Batch]) -> Batch:
    return parts[0] if len(parts) == 1 else Batch._make(map(np.concatenate, zip(*parts, strict=True)))
