"""An averaged vector with its standard errors and intervals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._intervals.methods import interval
from .._intervals.quantities import Quantity
from .frames import frame, series

if TYPE_CHECKING:
    import pandas as pd


class Frozen:
    """Public attributes cannot be set."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} is immutable")
        super().__setattr__(name, value)


class Estimate(Frozen):
    """A model-averaged estimate: coefficients, a focus or predictions."""

    def __init__(self, quantity: Quantity, labels: Any) -> None:
        self._quantity, self._labels = quantity, labels

    @property
    def params(self) -> "pd.Series":
        """The weighted averages."""
        return series(self._quantity.estimate, self._labels)

    @property
    def bse(self) -> "pd.Series":
        """Unconditional standard errors (Burnham and Anderson 2004): within and between models."""
        return series(self._quantity.se, self._labels)

    def conf_int(
        self,
        alpha: float = 0.05,
        *,
        method: str | None = None,
        true_model: str | Sequence[str] | None = None,
        n_draws: int = 10_000,
        rng: Any = None,
    ) -> "pd.DataFrame":
        """Confidence intervals that allow for model uncertainty, as columns "lower" and "upper".

        ``.attrs["method"]`` names the method, and ``.attrs["note"]`` says what it assumes.

        Parameters
        ----------
        alpha : float
            One less the confidence level.
        method : str, optional
            The default is "largest" where one candidate contains the others and can be fitted, and else
            "mixture"; either is stretched to contain the estimate, which a named method is not. The others
            are "hjort-claeskens", "mata", "buckland", "revised", "asymptotic" and "post-aic". All of these
            but the first can cover far less than they should.
        true_model : list of terms or a model's name, optional
            For "asymptotic". By default, the model with the lowest BIC.
        n_draws : int
            For "asymptotic" and "post-aic", which simulate.
        rng : seed or numpy.random.Generator, optional
        """
        limits, attrs = self._interval(alpha, method, true_model, n_draws, rng)
        return frame(np.column_stack(limits), self._labels, ("lower", "upper"), attrs)

    def summary_frame(
        self,
        alpha: float = 0.05,
        *,
        method: str | None = None,
        true_model: str | Sequence[str] | None = None,
        n_draws: int = 10_000,
        rng: Any = None,
    ) -> "pd.DataFrame":
        """Columns "estimate", "se", "lower" and "upper". The options are those of `conf_int`."""
        limits, attrs = self._interval(alpha, method, true_model, n_draws, rng)
        figures = np.column_stack([self._quantity.estimate, self._quantity.se, *limits])
        return frame(figures, self._labels, ("estimate", "se", "lower", "upper"), attrs)

    def _interval(self, *options: Any) -> tuple[list[np.ndarray], dict[str, Any]]:
        method, result = interval(self._quantity, *options)
        attrs: dict[str, Any] = {"method": method, "note": result.note}
        # pandas copies attrs deeply at every step, so predictions, which can be many, go without.
        if result.center is not None and isinstance(self._labels, tuple):
            attrs["center"] = tuple(result.center.tolist())
        return [result.lower, result.upper], attrs

    def __repr__(self) -> str:
        figures = np.column_stack([self._quantity.estimate, self._quantity.se])
        return repr(frame(figures, self._labels, ("estimate", "se")))
