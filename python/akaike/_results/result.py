"""What all the results share."""

from typing import Any


class Result:
    """An immutable object that only the package makes, by a private class method."""

    def __init__(self) -> None:
        raise TypeError(f"akaike.{type(self).__name__} is a result, and is not made directly")

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} is immutable")
        super().__setattr__(name, value)
