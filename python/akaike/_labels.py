"""Arrays are matched by position, so pandas objects that are passed together must be labelled alike."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from ._errors import AkaikeError


def axis_labels(values: Any) -> list[Any]:
    """The pandas index of each axis; empty if there are none. A list of pandas objects starts with None."""
    if isinstance(values, (list, tuple)):
        inner = axis_labels(values[0]) if values else []
        return [None, *inner] if inner else []
    return values.axes if hasattr(values, "iloc") else []


def require_same_labels(arguments: Iterable[tuple[str, Any, Iterable[int]]]) -> None:
    """Each argument has a name, a value and a number for each axis. Axes of one number must agree."""
    first: dict[int, tuple[str, Any]] = {}
    for name, values, axes in arguments:
        for axis, labels in zip(axes, axis_labels(values), strict=False):
            if labels is None:
                continue
            other, known = first.setdefault(axis, (name, labels))
            if _conflict(labels, known):
                at = _first_difference(labels, known)
                raise AkaikeError(
                    f"the labels of {name} differ from those of {other} ({labels.tolist()[at]!r} against "
                    f"{known.tolist()[at]!r}), so it is unclear which values belong together: use .reindex() "
                    "to match by label, or .to_numpy() by position"
                )


def _conflict(labels: Any, others: Any) -> bool:
    """Unequal lengths are left to the checks on shapes."""
    if len(labels) != len(others) or labels.equals(others):
        return False
    # pandas' default numbering says nothing against names, though it does against other numbers.
    return not any(
        names.inferred_type == "string" and _is_default(numbers)
        for numbers, names in ((labels, others), (others, labels))
    )


def _first_difference(labels: Any, others: Any) -> int:
    """By `equals`, which unlike `==` takes two missing labels as the same."""
    return bisect_left(range(len(labels)), True, key=lambda i: not labels[: i + 1].equals(others[: i + 1]))


def _is_default(labels: Any) -> bool:
    are_numbers = labels.inferred_type in ("integer", "floating") and not labels.hasnans
    return are_numbers and labels.tolist() == list(range(len(labels)))
