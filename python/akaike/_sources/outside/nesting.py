"""Which fits are restrictions of which."""

import math
from collections.abc import Hashable

from .fit import Fits
from .matching import meaning
from .metadata import LOOSE_GAIN, MetadataByName, row_identifier


class Nesting:
    """Columns are matched one by one, so a restriction under another coding goes unseen."""

    def __init__(self, fits: Fits, metadata: MetadataByName) -> None:
        self._fits, self._metadata = fits, metadata
        row_id = row_identifier(metadata)
        self._kinds = {
            name: (meta.family, meta.link, meta.variant, meta.offset[row_id])
            for name, meta in metadata.items()
        }
        self._columns = {
            name: {(column.role, column.values[row_id]) for column in meta.columns}
            for name, meta in metadata.items()
        }

    def contains(self, outer: Hashable, inner: Hashable) -> bool:
        """Whether `outer` was scored, and `inner` is the same model or a restriction of it."""
        large, small = self._fits[outer], self._fits[inner]
        last_loglik = self._metadata[inner].last_loglik if inner in self._metadata else small.loglik
        # A likelihood that is higher under the restriction disproves it, or shows a local maximum.
        if last_loglik > large.loglik + LOOSE_GAIN or large.loglik == -math.inf:
            return False
        if outer in self._metadata and inner in self._metadata:
            return (
                not self._metadata[outer].constrained
                and self._kinds[outer] == self._kinds[inner]
                and self._columns[outer] >= self._columns[inner]
                and self._without_columns(outer) >= self._without_columns(inner)
            )
        # A bare `Fit` has only its names to compare, and the number of its unnamed parameters.
        wide, narrow = ({meaning(name) for name in fit.params or {}} for fit in (large, small))
        return wide >= narrow and large.k - len(wide) == small.k - len(narrow)

    def _without_columns(self, name: Hashable) -> set[str]:
        """Its parameters that are not coefficients of columns."""
        return set(self._fits[name].params or {}) - {column.name for column in self._metadata[name].columns}
