"""Running long jobs: threads, executors, progress bars, and the limit on their time."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from pickle import PicklingError
from typing import Any, TypeVar

from ._checks import whole
from ._errors import AkaikeError

Task = TypeVar("Task")
Result = TypeVar("Result")

#: A job is refused if it is estimated to take longer than this on one core.
MAX_HOURS = 12
_NANOSECONDS_PER_HOUR = 3.6e12
MAX_NANOSECONDS = MAX_HOURS * _NANOSECONDS_PER_HOUR
_SECONDS_BEFORE_BAR = 1.5
#: In nanoseconds, a task's least work: in all, and for each byte of data that is sent with it.
_LEAST_TASK, _LEAST_PER_BYTE = 5e8, 200.0
#: Enough tasks to share among a few workers, and not so many that scheduling them takes long.
_FEWEST_TASKS, _MOST_TASKS = 4, 256


def thread_count(threads: Any) -> int | None:
    """None leaves the choice to the core, which makes it only for jobs that are worth threads."""
    return None if threads is None else whole(threads, "threads", 1, 1024)


def endless_error(nanoseconds: float, job: str, ways_out: str) -> AkaikeError:
    hours = nanoseconds / _NANOSECONDS_PER_HOUR
    span = f"about {hours:,.0f} hours or more" if hours < 10_000 else "years"
    return AkaikeError(f"{job} would take {span} on one core, and the limit is {MAX_HOURS} hours: {ways_out}")


def refuse_if_endless(nanoseconds: float, job: Callable[[], str], ways_out: str) -> None:
    if nanoseconds > MAX_NANOSECONDS:
        raise endless_error(nanoseconds, job(), ways_out)


class Sendable:
    """A dataclass that pickles its fields alone, so that another process rebuilds the core's objects."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class Progress:
    """Call it with the units done, of a `total` that may be unknown. tqdm loads only when a bar is due."""

    def __init__(self, total: int | None, unit: str, progress: bool | None, *, waits: bool = False) -> None:
        """If `progress` is None, a slow job shows a bar on a terminal. If it is True, any job shows one.

        A job that is usually instant `waits` to see whether it is slow, even then.
        """
        self._options = {"total": total, "unit": f" {unit}", "disable": False if progress else None}
        is_wanted = progress is None or progress
        self._due = time.monotonic() + _SECONDS_BEFORE_BAR if is_wanted else math.inf
        self._bar: Any = self._open(0) if progress and not waits else None

    def _open(self, done: int) -> Any:
        from tqdm.auto import tqdm

        return tqdm(initial=done, **self._options)

    def __call__(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() > self._due:
            self._bar = self._open(done)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._bar is not None:
            if error is None and self._bar.total is not None:
                self(self._bar.total)
            self._bar.close()


def split(units: int, nanoseconds: float, data_bytes: int) -> list[tuple[int, int]]:
    """The (start, stop) of an executor's tasks, each long enough to dwarf the cost of sending the data.

    Their length is a power of two, so that their results can merge on the same tree as in one process.
    """
    tasks = min(max(nanoseconds / max(_LEAST_TASK, _LEAST_PER_BYTE * data_bytes), _FEWEST_TASKS), _MOST_TASKS)
    size = 2 ** max(math.ceil(math.log2(units / tasks)), 0)
    return [(start, min(start + size, units)) for start in range(0, units, size)]


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    executor: Any,
    progress: bool | None,
    unit: str = "tasks",
) -> Iterator[Result]:
    """`function(task)` for each task in order, here or on an executor."""
    if hasattr(executor, "get_executor"):
        # A Dask Client. Its own futures are shared between equal tasks, so cancelling one harms other jobs.
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise AkaikeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}"
        )
    futures = [] if executor is None else [executor.submit(function, task) for task in tasks]
    try:
        with Progress(len(tasks), unit, progress) as bar:
            for done, task in enumerate(tasks):
                yield function(task) if executor is None else futures[done].result()
                bar(done + 1)
    except (PicklingError, AttributeError, TypeError) as error:
        # `pickle` raises any of these, by the kind of object.
        if executor is None or "pickle" not in str(error).lower():
            raise
        raise AkaikeError(
            f"the executor cannot send a function or its results to another process ({error}): define each "
            "function of yours, a Fit's `predict` included, with def at the top level of a module"
        ) from error
    finally:
        for future in futures:
            future.cancel()
