"""Which of a set of models are submodels of which."""

import numpy as np

from ..._checks import Bools, Floats


class Submodels:
    def __init__(self, masks: Bools) -> None:
        #: A row for each eight parameters, and a column for each model.
        self._bits = np.ascontiguousarray(np.packbits(masks, axis=1).T)

    def within(self, model: int) -> Bools:
        """By model: whether it has no parameter that `model` lacks."""
        return (self._bits & ~self._bits[:, [model]]).max(axis=0) == 0

    def containing(self, model: int) -> Bools:
        """By model: whether it has every parameter of `model`."""
        return (~self._bits & self._bits[:, [model]]).max(axis=0) == 0

    def upper_bound(self, model: int, logliks: Floats) -> float:
        """The lowest log-likelihood of a model that contains this one. Those without a fit have +inf."""
        return float(logliks[self.containing(model)].min())
