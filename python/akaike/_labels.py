"""Arrays are matched by position, so pandas objects that are passed together must be labelled alike."""

from collections.abc import Iterable
from typing import Any

from ._errors import AkaikeError


def axis_labels(values: Any) -> list[Any]:
    """The pandas index of each axis, or None for a list of pandas objects' own axis. Empty without labels."""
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
                at = next((i for i, (a, b) in enumerate(zip(labels, known, strict=True)) if a != b), 0)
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


def _is_default(labels: Any) -> bool:
    return labels.tolist() == list(range(len(labels)))
