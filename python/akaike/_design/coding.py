"""From the values of factors to the columns of terms."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from .. import _core
from .._checks import Floats, Integers
from .._errors import warn
from .._terms import Terms
from .columns import require_finite
from .expansion import Term
from .factors import Factor, ModelFrame
from .hierarchy import term_hierarchy
from .matrix import require_parameters, require_room, row_blocks
from .syntax import TermFinder

#: Each factor's values, by its name.
FactorValues = Mapping[str, np.ndarray]
#: In the first check of a term's rank, each cell gives so many rows for each numeric column.
_ROWS_PER_COLUMN = 4


class _Product:
    """One term: the products of its factors' columns, the first factor varying fastest."""

    def __init__(self, factors: Sequence[tuple[Factor, bool]]) -> None:
        """Each factor comes with whether it is coded by contrasts."""
        self.factors = factors
        self.name = ":".join(factor.name for factor, _ in factors)
        self._names = [factor.names(contrasts) for factor, contrasts in factors]
        self.width = math.prod(map(len, self._names))
        #: If some columns were aliased: the others, and the combinations of levels that occur in the fit.
        self._kept: Integers | None = None
        self._filled_cells: Integers | None = None

    def names(self) -> list[str]:
        names = [":".join(reversed(parts)) for parts in itertools.product(*reversed(self._names))]
        return names if self._kept is None else [names[position] for position in self._kept]

    def columns(self, values: FactorValues, rows: slice | Integers) -> np.ndarray:
        block, *others = (factor.columns(values[factor.name][rows], coded) for factor, coded in self.factors)
        for other in others:
            block = (other[:, :, None] * block[:, None, :]).reshape(len(block), -1)
        return block if self._kept is None else block[:, self._kept]

    def drop_aliased(self, earlier: Sequence["_Product"], values: FactorValues, intercept: bool) -> None:
        """Drop the columns that its margins and its own earlier columns span, as for an empty cell."""
        if self.width == 1 or (len(self.factors) == 1 and self.factors[0][0].is_plain_factor):
            return
        products = [*earlier, self]
        factors = {factor for product in products for factor, _ in product.factors}
        cells = _cells(sorted(factors, key=lambda factor: factor.name), values)
        n_numeric = math.prod(values[factor.name].shape[1] + 1 for factor in factors if factor.levels is None)

        def independent(rows: slice | Integers) -> Integers:
            blocks = [product.columns(values, rows) for product in products]
            x = np.hstack([np.ones((len(blocks[0]), int(intercept))), *blocks], dtype=float)
            if not np.isfinite(x).all():
                return np.arange(self.width)  # Filling the matrix reports the overflow, with its row.
            return np.flatnonzero(_core.independent_columns(x, 0 if intercept else None)[-self.width :])

        # For factors alone one row of each cell decides. With numbers, a few rows usually show full rank.
        rows = _first_in_each(cells, 1 if n_numeric == 1 else _ROWS_PER_COLUMN * n_numeric)
        kept = independent(rows)
        if len(kept) < self.width and n_numeric > 1 and len(rows) < len(cells):
            kept = independent(slice(None))
        if len(kept) < self.width:
            # A term with nothing of its own keeps a column, which makes its candidates rank-deficient.
            self._kept = kept if len(kept) else np.array([0])
            self.width = len(self._kept)
            self._filled_cells = np.unique(_cells([factor for factor, _ in self.factors], values))

    def warn_of_empty_cells(self, values: FactorValues, frame: ModelFrame) -> None:
        if self._filled_cells is not None:
            empty = ~np.isin(_cells([factor for factor, _ in self.factors], values), self._filled_cells)
            if empty.any():
                warn(
                    f"row {frame.row(np.argmax(empty))} is in a cell of {self.name!r} that was empty in the "
                    "fit, so its prediction takes the interaction's dropped columns to have no effect"
                )


class Coding:
    """The columns of a formula's design matrix, as the fitted data fixed them."""

    def __init__(
        self,
        terms: Sequence[Term],
        factors: Mapping[str, Factor],
        values: FactorValues,
        count: int,
        intercept: bool,
    ) -> None:
        categorical = {code for code, factor in factors.items() if factor.levels is not None}
        hierarchy = term_hierarchy(terms, categorical, intercept)
        self._intercept = intercept
        self._products = products = [
            _Product([(factors[code], code in hierarchy[position].contrasts) for code in term])
            for position, term in enumerate(terms)
        ]
        widths = {product.name: product.width for product in products}
        require_room(count, intercept + sum(product.width for product in products), widths)
        with np.errstate(over="ignore", invalid="ignore"):
            for position, relations in hierarchy.items():
                margins = relations.margins
                support = [other for own in (position, *margins) for other in hierarchy[own].coded_against]
                earlier = [products[other] for other in sorted({*margins, *support})]
                products[position].drop_aliased(earlier, values, intercept)

        parameters = ["Intercept"] * intercept + [name for product in products for name in product.names()]
        require_parameters(parameters)
        edges = itertools.accumulate((product.width for product in products), initial=int(intercept))
        self.terms = Terms(
            parameters=tuple(parameters),
            names=tuple(product.name for product in products),
            spans=tuple(itertools.pairwise(edges)),
            margins={term: relations.margins for term, relations in hierarchy.items() if relations.margins},
            coded_against={
                term: relations.coded_against
                for term, relations in hierarchy.items()
                if relations.coded_against
            },
            respell=TermFinder(terms),
        )

    def matrix(self, values: FactorValues, frame: ModelFrame) -> Floats:
        x = np.empty((frame.count, len(self.terms.parameters)))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in row_blocks(*x.shape):
                x[rows, : int(self._intercept)] = 1.0
                for product, (start, stop) in zip(self._products, self.terms.spans, strict=True):
                    x[rows, start:stop] = block = product.columns(values, rows)
                    if len(product.factors) > 1 and not np.isfinite(block).all():
                        require_finite(x[: rows.stop, start:stop], repr(product.name), frame.rows)
        return x

    def warn_of_empty_cells(self, values: FactorValues, frame: ModelFrame) -> None:
        for product in self._products:
            product.warn_of_empty_cells(values, frame)


def _cells(factors: Sequence[Factor], values: FactorValues) -> Integers:
    """A number for each row's combination of levels."""
    cells = np.zeros(len(values[factors[0].name]), np.int64)
    for factor in factors:
        if factor.levels is not None:
            cells = cells * len(factor.levels) + values[factor.name]
    return cells


def _first_in_each(cells: Integers, count: int) -> Integers:
    """The first `count` rows of each cell."""
    # NumPy sorts small integers by radix, in linear time.
    order = np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")
    ordered = cells[order]
    return np.concatenate([order[:count], order[count:][ordered[count:] != ordered[:-count]]])
