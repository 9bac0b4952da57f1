"""Calls the user's function for each formula, and keeps only what averaging needs of each result."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._design.table import own_copy
from ..._errors import AkaikeError
from ..._parallel import map_tasks, split
from ...typing import Executor
from ..outside.fit import Fit
from ..outside.metadata import Metadata
from ..outside.read_model import read_model

if TYPE_CHECKING:
    from ..outside.from_statsmodels.submodels import Supermodel

Fitter = Callable[[str, Any], Any]

#: A guess at the time of one fit, which only sizes the tasks.
_NANOSECONDS_PER_MODEL = 2e7
#: The characters that are kept of an exception's message.
_MESSAGE_LENGTH = 400


class Outcome(NamedTuple):
    """What became of one formula."""

    #: None if the function raised.
    model: float | Fit | None
    metadata: Metadata | None = None
    #: What it raised, as the end of "the model ...".
    error: str | None = None


def fit_all(
    fitter: Fitter,
    formulas: Sequence[str],
    widest: int,
    frame: Any,
    executor: Executor | None,
    progress: bool | None,
) -> list[Outcome]:
    """The `widest` formula is fitted first, in this process, as its submodels are then quicker to read."""
    first, supermodel = _fit_widest(fitter, frame, formulas[widest])
    others = [*formulas[:widest], *formulas[widest + 1 :]]
    if executor is None or not others:
        tasks, unit = [[formula] for formula in others], "models"
    else:
        spans = split(len(others), _NANOSECONDS_PER_MODEL * len(others), 8 * frame.size)
        tasks, unit = [others[start:stop] for start, stop in spans], "batches"
    work = functools.partial(_fit_each, fitter, frame, supermodel)
    batches = map_tasks(work, tasks, executor=executor, progress=progress, unit=unit)
    outcomes = [outcome for batch in batches for outcome in batch]
    outcomes.insert(widest, first)
    return outcomes


def _fit_widest(fitter: Fitter, frame: Any, formula: str) -> tuple[Outcome, "Supermodel | None"]:
    result = _call(fitter, frame, formula)
    outcome = _read(formula, result, None)
    fit, metadata, _ = outcome
    if not (isinstance(fit, Fit) and metadata and metadata.library == "statsmodels"):
        return outcome, None
    from ..outside.from_statsmodels.submodels import Supermodel

    return outcome, Supermodel.of(result, fit, metadata)


def _fit_each(
    fitter: Fitter, frame: Any, supermodel: "Supermodel | None", formulas: list[str]
) -> list[Outcome]:
    return [_read(formula, _call(fitter, frame, formula), supermodel) for formula in formulas]


def _call(fitter: Fitter, frame: Any, formula: str) -> Any:
    """The fitter's result, or an `Outcome` if it raises."""
    try:
        return fitter(formula, own_copy(frame))
    except Exception as error:
        # The exception itself would hold on to the fitter's variables, and may not pickle.
        message = " ".join(str(error).split())[:_MESSAGE_LENGTH]
        return Outcome(None, error=f"raised {type(error).__name__}: {message}")


def _read(formula: str, result: Any, supermodel: "Supermodel | None") -> Outcome:
    if isinstance(result, Outcome):
        return result
    if result is None:
        raise AkaikeError(f"the fitter returned None for {formula!r}: return the fitted result")
    return Outcome(*((supermodel and supermodel.read(result)) or read_model(formula, result)))
