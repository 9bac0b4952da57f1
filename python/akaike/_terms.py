"""The units that enter and leave a model together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from ._checks import near_match
from ._errors import AkaikeError


@dataclass(frozen=True, eq=False)
class Terms:
    """Terms in the order written. A parameter outside every span (the intercept) is in every model."""

    parameters: tuple[str, ...]
    names: tuple[str, ...]
    #: Each term's (start, stop) in `parameters`.
    spans: tuple[tuple[int, int], ...]
    #: Term -> the lower-order terms that it needs.
    margins: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    #: Term -> other terms, not its margins, without which its own formula would code it differently.
    coded_against: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    #: Finds a term under another spelling, such as "b:a" for "a:b". Must pickle.
    respell: Callable[[str], int | None] | None = None
    #: Whether every model has an intercept that is no parameter, as a Cox model's baseline hazard is.
    has_baseline: bool = False

    @classmethod
    def one_each(cls, parameters: tuple[str, ...], first: int = 0) -> "Terms":
        """A term for each parameter from `first` on."""
        count = len(parameters)
        spans = zip(range(first, count), range(first + 1, count + 1), strict=True)
        return cls(parameters, parameters[first:], tuple(spans))

    def absorbing_intercept(self) -> "Terms":
        """Without the intercept, which a Cox model's baseline hazard replaces."""
        spans = tuple((start - 1, stop - 1) for start, stop in self.spans)
        return replace(self, parameters=self.parameters[1:], spans=spans, has_baseline=True)

    def find(self, name: Any, option: str) -> int:
        """The position of the term that a user named, or numbered, in `option`."""
        if isinstance(name, Integral) and not isinstance(name, bool) and 0 <= int(name) < len(self.names):
            return int(name)
        if isinstance(name, str):
            if name in self.names:
                return self.names.index(name)
            if self.respell and (index := self.respell(name)) is not None:
                return index
        raise AkaikeError(f"{option} names {name!r}, which is not a term: {near_match(name, self.names)}")
