"""The limits on a design matrix's size and names, and the blocks of rows in which it is filled."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from .._errors import AkaikeError

MAX_COLUMNS = 5_000
MAX_CELLS = 2_000_000_000
#: A block has so many cells, which fit in the cache, but enough rows to be worth a call of NumPy.
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**16, 1024


def require_room(n_rows: int, n_columns: int, widths: Mapping[str, int] | None = None) -> None:
    """Refuse a matrix that is too large. `widths` are those of the terms."""
    if n_columns <= MAX_COLUMNS and n_rows * n_columns <= MAX_CELLS:
        return
    advice = "use fewer columns or rows"
    if widths and widths[widest := max(widths, key=widths.__getitem__)] > 1:
        advice = (
            f"the widest term is {widest!r}, with {widths[widest]:,} columns; drop it or merge its levels"
        )
    raise AkaikeError(
        f"the design matrix would have {n_rows:,} rows and {n_columns:,} columns, past the limit of "
        f"{MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells: {advice}"
    )


def require_parameters(names: Sequence[str]) -> None:
    if not names:
        raise AkaikeError("the model has no intercept and no predictor: add one")
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise AkaikeError(f"two columns of the design would be named {name!r}: rename or drop one")


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Filling a row-major matrix by columns is quick only in blocks of rows that stay in the cache."""
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // max(n_columns, 1))
    return (slice(start, start + step) for start in range(0, n_rows, step))
