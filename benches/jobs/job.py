"""How a job is declared: one of our calls and its alternatives, on the same data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

OURS = "akaike"


@dataclass
class Call:
    run: Callable[[], object]
    #: The models, replicates or rows that one call handles. A slow alternative does only a sample.
    units: float = 1


@dataclass
class Job:
    name: str
    #: Builds the data, and returns the calls by name; None for one that is not installed.
    calls: Callable[[], dict[str, Call | None]]
    rivals: tuple[str, ...]
    unit: str
    threads: int


@dataclass
class Section:
    title: str
    #: What a time is given for, unless the job says otherwise.
    unit: str = "call"
    jobs: list[Job] = field(default_factory=list)

    def add(self, name, rivals, build, *arguments, unit=None, threads=1):
        """`build(*arguments)` gives the calls. `rivals` names those to time beside ours."""
        self.jobs.append(
            Job(name, partial(build, *arguments), tuple(rivals.split()), unit or self.unit, threads)
        )
