"""The rows that an estimator fits: the user's, and a few more where the likelihood would have no maximum."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._checks import Floats, Integers
from .._design.columns import Column
from .._design.design import Design, Observed
from .._design.row_order import RowOrder
from .._errors import AkaikeError
from .._models.family import Family
from .._models.glm import Glm
from .._models.model import MAX_OBSERVATIONS
from ._columns import Selection

#: The least residual spread, as a share of the response's. Its square is well above the rounding error of
#: a sampled search's cross-products.
_LEAST_NOISE = 1e-5
#: The same as a share of the response's size, which decides if the response is constant or nearly so.
_LEAST_DIGITS = 1e-11


class Rows(NamedTuple):
    x: Floats
    y: Floats
    weights: Floats
    #: Whether the weights count repeated rows. If not, their mean is 1.
    are_counts: bool
    #: Whether they are no longer the user's rows one for one.
    are_merged: bool = False

    @classmethod
    def weighted(cls, x: Floats, y: Floats, weights: Floats) -> "Rows":
        if not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        are_counts = bool((weights % 1 == 0).all() and weights.sum() < MAX_OBSERVATIONS / 2)
        return cls(x, y, weights if are_counts else weights / weights.mean(), are_counts)

    def distinct(self) -> tuple[Integers, Integers]:
        """A position for each distinct row, in an order that their values fix, and each row's place in it."""
        keys = pd.util.hash_pandas_object(pd.DataFrame(self.x, copy=False).assign(y=self.y), index=False)
        _, first, places = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
        return first, places

    def merged(self) -> "Rows":
        """Each distinct row once, with its count, so that a fit does not depend on order or repetition."""
        if not self.are_counts:
            return self
        first, places = self.distinct()
        return Rows(self.x[first], self.y[first], np.bincount(places, self.weights).astype(float), True, True)


class Regression(Glm):
    """A linear or logistic model of some rows, followed by any pseudo-observations."""

    def __init__(
        self,
        family: str,
        selection: Selection,
        rows: Rows,
        pseudo: tuple[Floats, Floats, Floats] | None = None,
    ) -> None:
        x, y, weights = _design(rows, selection), rows.y, rows.weights
        options = (
            {} if (weights == 1).all() else {"freq_weights" if rows.are_counts else "var_weights": weights}
        )
        if pseudo:
            x, y = np.vstack([x, pseudo[0]]), np.append(y, pseudo[1])
            options = {name: np.append(weights, np.ones(len(pseudo[1]))) for name in options}
            options["var_weights"] = np.append(
                np.ones(len(weights)) if rows.are_counts else weights, pseudo[2]
            )
        n_pseudo, self._are_merged = len(y) - len(weights), rows.are_merged
        design = Design(
            selection.terms, True, selection, "y", RowOrder(len(y)), None, 0, None, n_pseudo=n_pseudo
        )
        super().__init__(Family.parse(family, None), design, Observed(x, [Column("y", y)], options, {}))
        if not x[:, 0].all():
            self.data = self.data._replace(intercept=None)

    def facts(self, nobs: int) -> dict[str, str]:
        facts = super().facts(nobs)
        if self.design.n_pseudo:
            facts["Prior"] = f"{self.design.n_pseudo:,} of the rows are pseudo-observations"
        return facts

    def encode(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        if new is None and (self.design.n_pseudo or self._are_merged):
            raise AkaikeError("the estimator added or merged rows: pass the rows to predict, as new")
        return super().encode(new, offset)

    def check_resampling(self, kind: str, c_hat: float | None, has_groups: bool) -> None:
        if self.design.n_pseudo or (self._are_merged and has_groups):
            raise AkaikeError("the estimator added or merged rows: fit it again to resamples of your own")
        super().check_resampling(kind, c_hat, has_groups)


def _design(rows: Rows, selection: Selection) -> Floats:
    x = np.ones((len(rows.x), 1 + len(selection.columns)))
    x[:, 1:] = rows.x[:, selection.columns]
    return x


def _spread(values: Floats, weights: Floats) -> float:
    return float(np.sqrt(np.average((values - np.average(values, 0, weights)) ** 2, 0, weights)))


def noise_floor(rows: Rows, selection: Selection) -> tuple[Floats, Floats, Floats] | None:
    """If some model could fit perfectly: two rows at the mean of X, just above and below the mean response.

    They add the same small amount to every model's sum of squares, and change no coefficient.
    """
    x, y, weights = _design(rows, selection), rows.y, rows.weights
    least = max(_LEAST_NOISE * _spread(y, weights), _LEAST_DIGITS * np.abs(y).max()) or _LEAST_DIGITS
    center, mean = np.average(x, 0, weights), np.average(y, weights=weights)
    # A model needs three rows beyond its coefficients for its variance to be trusted.
    if len(x) >= x.shape[1] + 3:
        scaled = (x - center)[:, 1:] / np.ptp(x[:, 1:], axis=0)
        roots = np.sqrt(weights)
        slopes = np.linalg.lstsq(scaled * roots[:, None], (y - mean) * roots)[0]
        if _spread(y - scaled @ slopes, weights) > least:
            return None
    center[0] = 1.0
    step = least * np.sqrt(weights.sum() / 2)
    return np.array([center, center]), np.array([mean - step, mean + step]), np.ones(2)


def weak_prior(rows: Rows, selection: Selection) -> tuple[Floats, Floats, Floats]:
    """A log-F(2, 2) prior on each logistic slope (Greenland and Mansournia 2015).

    It is a success and a failure with that column at one unit, and the others and the intercept at 0. The
    unit is the median of the nonzero distances from the column's median: 1 for an indicator, however rare,
    and not inflated by outliers.
    """
    x = rows.x[:, selection.columns]
    distances = np.abs(x - _medians(x, np.broadcast_to(rows.weights[:, None], x.shape)))
    units = np.diag(np.append(0.0, _medians(distances, rows.weights[:, None] * (distances > 0))))[1:]
    return np.vstack([units, units]), np.repeat([0.0, 1.0], len(units)), np.ones(2 * len(units))


def _medians(x: Floats, weights: Floats) -> Floats:
    pairs = zip(x.T, weights.T, strict=True)
    return np.array([np.quantile(each, 0.5, weights=own, method="inverted_cdf") for each, own in pairs])
