"""Stored fits in which some parameters have no finite estimate, as under separation."""

from functools import cached_property

import numpy as np

from .._checks import Floats
from .source import Batch
from .stored import StoredFits, StoredSource

#: A batch holds finite numbers. This one gives its sign to any sum that it enters.
_FAR = 1e30


class DriftingSource(StoredSource):
    """An estimate may be +-inf, or NaN if it is undetermined, with zeros for it in the covariance."""

    def _batch(self, fits: StoredFits, log_prior: Floats) -> Batch:
        batch = super()._batch(fits, log_prior)
        drifting = ~np.isfinite(batch.params)
        if not drifting.any():
            return batch
        axes = drifting[:, :, None] * np.eye(drifting.shape[1])
        return batch._replace(
            params=np.nan_to_num(batch.params, nan=0.0, posinf=_FAR, neginf=-_FAR),
            se=np.where(drifting, np.inf, batch.se),
            factors=np.concatenate([batch.factors, axes], axis=1),
            unbounded=np.concatenate([batch.unbounded, drifting], axis=1),
        )

    @cached_property
    def divergence(self) -> bytes:
        drifting, params = np.isinf(self.held.se), self.held.params
        up, down = (drifting & (params >= 0)).any(axis=0), (drifting & (params <= 0)).any(axis=0)
        return bytes((up + 2 * down).tolist())
