"""What `combine` returns, and how the results for two chunks of models merge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._checks import Floats
from ._errors import AkaikeError
from ._labels import require_same_labels
from .typing import MaybeNone


class Chunk(NamedTuple):
    """What a merge needs beside the figures."""

    #: On the last axis: the best score, and the log of the total weight relative to that model's. They are
    #: kept apart, as a large score would round the other away. The other axes broadcast against the figures.
    totals: Floats
    #: The shape of `log_total`.
    shape: tuple[int, ...]
    #: The options that two chunks must share.
    scaled: bool
    buckland: bool
    has_given_weights: bool
    #: The pandas labels, or None, of each axis of the figures; empty if there are none.
    labels: Sequence[Any]
    #: Kept if some importance may have underflowed.
    log_importance: Floats | None = None


class _Figures(NamedTuple):
    estimate: Floats
    se: Floats | MaybeNone
    importance: Floats


class Combined(_Figures):
    """What `combine` returns: a named tuple of arrays, each with an entry for each quantity.

    Attributes
    ----------
    estimate : numpy.ndarray
        The weighted averages.
    se : numpy.ndarray or None
        The unconditional standard errors; None if the models' own were not given.
    importance : numpy.ndarray
        The total weight of the models that include the quantity.
    """

    _chunk: Chunk

    @classmethod
    def _of(cls, estimate: Floats, se: Floats | None, importance: Floats, chunk: Chunk) -> "Combined":
        combined = tuple.__new__(cls, (estimate, se, importance))
        combined.__dict__["_chunk"] = chunk
        return combined

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Combined is immutable")

    @property
    def log_total(self) -> Floats:
        """For each comparison, the log of the sum of ``prior * exp(-score / 2)``, or of the given weights."""
        totals = self._chunk.totals
        return (totals[..., 1] - totals[..., 0] / 2).reshape(self._chunk.shape)[()]

    def merge(self, other: "Combined") -> "Combined":
        """What one call would give for the models of both results.

        Scores, priors and given weights must be on one scale for both: do not normalise each chunk's.
        """
        self._require_like(other)
        mine, theirs = self._chunk, other._chunk
        best = np.minimum(mine.totals[..., 0], theirs.totals[..., 0])
        logs = [totals[..., 1] - (totals[..., 0] - best) / 2 for totals in (mine.totals, theirs.totals)]
        log_rest = np.logaddexp(*logs)
        log_shares = [log - log_rest for log in logs]
        first, second = np.exp(log_shares[0]), np.exp(log_shares[1])
        importance = (first * self.importance + second * other.importance) / (first + second)

        log_importance = None
        if mine.scaled:
            logs = [log_shares[0] + self._log_importance(), log_shares[1] + other._log_importance()]
            log_importance = np.logaddexp(*logs)
            # A quantity that is in neither chunk stays NaN.
            with np.errstate(invalid="ignore"):
                gap = logs[0] - logs[1]
                first, second = np.exp(-np.logaddexp(0, -gap)), np.exp(-np.logaddexp(0, gap))

        def mean(left: Floats, right: Floats) -> Floats:
            return np.where(first == 0, 0, first * left) + np.where(second == 0, 0, second * right)

        se = None
        if self.se is not None and other.se is not None:
            # The law of total variance.
            between = np.where(first * second == 0, 0, first * second * (self.estimate - other.estimate) ** 2)
            se = np.sqrt(mean(self.se**2, other.se**2) + between)
        chunk = mine._replace(
            totals=np.stack([best, log_rest], axis=-1),
            shape=mine.shape if mine.totals.shape == theirs.totals.shape else best.shape,
            labels=mine.labels or theirs.labels,
            log_importance=log_importance,
        )
        return self._of(mean(self.estimate, other.estimate), se, importance, chunk)

    def _log_importance(self) -> Floats:
        if self._chunk.log_importance is not None:
            return self._chunk.log_importance
        with np.errstate(divide="ignore"):
            return np.log(self.importance)

    def _require_like(self, other: Any) -> None:
        if not (isinstance(other, Combined) and hasattr(self, "_chunk") and hasattr(other, "_chunk")):
            raise AkaikeError("only unaltered results of combine can be merged")
        mine, theirs = self._chunk, other._chunk
        if mine.buckland or theirs.buckland:
            raise AkaikeError(
                "Buckland's standard errors cannot be merged, as they need each model's distance from the "
                'final average: use variance="revised", or combine all the models in one call'
            )
        differences = {
            "se": (self.se is None) != (other.se is None),
            "scaled=True": mine.scaled != theirs.scaled,
            "weights in place of scores": mine.has_given_weights != theirs.has_given_weights,
        }
        for option, differs in differences.items():
            if differs:
                raise AkaikeError(f"only one of the results was given {option}: combine both chunks alike")
        if self.estimate.shape != other.estimate.shape:
            raise AkaikeError(
                f"the results have shapes {self.estimate.shape} and {other.estimate.shape}: give both chunks "
                "every quantity, and mark those that a model lacks by `included`"
            )
        require_same_labels(
            (name, labels.to_series(), [axis])
            for name, chunk in (("this result", mine), ("the other", theirs))
            for axis, labels in enumerate(chunk.labels)
            if labels is not None
        )
