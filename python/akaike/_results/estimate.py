"""An averaged vector with its standard errors and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._checks import Floats, switch
from .._deferred import pd
from .._errors import AkaikeError
from .._intervals.methods import interval
from .._intervals.pvalues import pvalues
from .._intervals.quantities import Quantity
from .._intervals.request import Interval
from ..typing import IntervalMethod
from .frames import frame, series
from .report import Summary
from .result import Result
from .summary import summarise


class Estimate(Result):
    """A model-averaged estimate: coefficients, a focus or predictions.

    `Average.scaled`, `Average.focus` and `Comparison.focus` return one.
    """

    _quantity: Quantity
    _labels: Any

    _NO_OBSERVATIONS = (
        "intervals for a new observation (obs=True) are for `get_prediction` on a linear model or GLM from "
        "`average` or `average_arrays`, not for coefficients, a focus, or fits made elsewhere"
    )

    @classmethod
    def _of(cls, quantity: Quantity, labels: Any) -> Self:
        self = object.__new__(cls)
        self._quantity, self._labels = quantity, labels
        return self

    @property
    def params(self) -> pd.Series:
        """The weighted averages."""
        return series(self._quantity.estimate, self._labels)

    @property
    def bse(self) -> pd.Series:
        """Unconditional standard errors (Burnham and Anderson 2004): within and between models."""
        return series(self._quantity.se, self._labels)

    @property
    def pvalues(self) -> pd.Series:
        """The least alpha at which the default interval excludes the null; 1 if it never does.

        So ``pvalues < alpha`` just where ``conf_int(alpha)`` excludes the null. That is 0, or for a
        likelihood's parameter its `null` value. To test a focus against another value, subtract it in the
        focus. For a GLM's or Cox model's predicted mean, the null is a linear predictor of 0: a probability
        of one half under the logit link, and a mean or relative hazard of 1 under the log.
        """
        return series(pvalues(self._quantity), self._labels)

    def conf_int(
        self,
        alpha: float = 0.05,
        *,
        obs: bool = False,
        method: IntervalMethod | None = None,
        true_model: str | Sequence[str] | None = None,
        n_draws: int = 10_000,
        rng: Any = None,
    ) -> pd.DataFrame:
        """Confidence intervals that allow for model uncertainty, as columns "lower" and "upper".

        ``.attrs["method"]`` names the method, and ``.attrs["note"]`` says what it assumes.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.
        obs : bool
            For the predictions of a linear model or GLM: intervals for a new observation, not for its mean.
            Counts get whole numbers, and a binomial its number of successes. The method must be the default,
            "largest" or "mixture".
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
            For those two methods.

        Examples
        --------
        >>> import akaike
        >>> from statsmodels.datasets import stackloss
        >>> plant = stackloss.load_pandas().data
        >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
        >>> fit.conf_int().round(2)
                   lower  upper
        Intercept -65.02 -14.82
        AIRFLOW     0.43   1.00
        WATERTEMP   0.52   2.07
        ACIDCONC   -0.48   0.18
        """
        limits, attrs, _ = self._interval(obs, alpha, method, true_model, n_draws, rng)
        return frame(np.column_stack(limits), self._labels, ("lower", "upper"), attrs)

    def summary_frame(
        self,
        alpha: float = 0.05,
        *,
        obs: bool = False,
        method: IntervalMethod | None = None,
        true_model: str | Sequence[str] | None = None,
        n_draws: int = 10_000,
        rng: Any = None,
    ) -> pd.DataFrame:
        """Columns "estimate", "se", "lower" and "upper". The options are those of `conf_int`.

        With `obs`, the first two are still the mean's, and for a binomial are in successes like the limits.
        """
        limits, attrs, trials = self._interval(obs, alpha, method, true_model, n_draws, rng)
        figures = np.column_stack([trials * self._quantity.estimate, trials * self._quantity.se, *limits])
        return frame(figures, self._labels, ("estimate", "se", "lower", "upper"), attrs)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        method: IntervalMethod | None = None,
        top: int | None = 5,
        exponentiate: bool = False,
        true_model: str | Sequence[str] | None = None,
        n_draws: int = 10_000,
        rng: Any = None,
    ) -> Summary:
        """A report of the data, the best models and the estimates, to print or to export.

        Parameters
        ----------
        alpha, method, true_model, n_draws, rng
            As for `conf_int`. P-values are shown only beside the default interval.
        top : int or None
            How many models to list; all of them for None.
        exponentiate : bool
            Show the exponentials of the averages and of their limits: odds, rate, risk or hazard ratios.
            Refused under a link, such as the identity or the probit, that gives them no meaning.

        Returns
        -------
        Summary
            With the methods `as_latex`, `as_html` and `as_csv`.
        """
        options = {"true_model": true_model, "n_draws": n_draws, "rng": rng}
        exponentiate = switch(exponentiate, "exponentiate")
        return summarise(self._quantity, self._labels, alpha, method, top, exponentiate, options)

    def _observations(self, alpha: Any, method: Any) -> tuple[str, Interval, Floats]:
        """The method's name, the intervals for new observations, and their trials."""
        raise AkaikeError(self._NO_OBSERVATIONS)

    def _interval(
        self, obs: Any, alpha: Any, method: Any, true_model: Any, n_draws: Any, rng: Any
    ) -> tuple[list[np.ndarray], dict[str, Any], Floats | float]:
        """The limits, the frame's attrs, and the trials that turn a probability into the limits' units."""
        trials: Floats | float = 1.0
        if not switch(obs, "obs"):
            method, result = interval(self._quantity, alpha, method, true_model, n_draws, rng)
        elif true_model is not None:
            raise AkaikeError('true_model is an option of method="asymptotic" alone')
        else:
            method, result, trials = self._observations(alpha, method)
        attrs: dict[str, Any] = {"method": method, "note": result.note}
        # pandas copies attrs deeply at every step, so predictions, which can be many, go without.
        if result.center is not None and isinstance(self._labels, tuple):
            attrs["center"] = tuple(result.center.tolist())
        return [result.lower, result.upper], attrs, trials

    def __repr__(self) -> str:
        figures = np.column_stack([self._quantity.estimate, self._quantity.se])
        return repr(frame(figures, self._labels, ("estimate", "se")))
