"""Which parameters of different fits are the same one, and which only look it."""

from collections.abc import Hashable, Iterator

from ..._errors import AkaikeError
from .fit import Fits
from .metadata import DesignColumn, MetadataByName, row_identifier

INTERCEPT = ("Intercept",)


def meaning(name: str) -> tuple[str, ...]:
    """The same for `a:b` and `b:a`, and for statsmodels' two names for the intercept."""
    return INTERCEPT if name == "const" else tuple(sorted(name.split(":")))


def own_spellings(fits: Fits) -> dict[str, str]:
    """Every parameter's name, mapped to itself, with those of the longest fit first."""
    longest_first = sorted((fit.params or {} for fit in fits.values()), key=len, reverse=True)
    return {name: name for params in longest_first for name in params}


def spellings(fits: Fits, metadata: MetadataByName) -> dict[str, str]:
    """Each name's spelling in the longest fit that has its parameter. That fit also sets the order.

    Two names are one parameter if they mean the same, or name one column of terms with the same columns,
    as `f[T.b]` and `C(f)[T.b]` do.
    """
    names, row_id = own_spellings(fits), row_identifier(metadata)
    # A union-find forest, which joins the meanings of names through the columns that they stand for.
    merged: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while key in merged:
            key = merged[key]
        return key

    for meta in metadata.values():
        for column in meta.columns:
            for coding in (column.term_coding, column.group_coding) if column.name in names else ():
                named = root(meaning(column.name))
                seen = root((column.role, coding[row_id], column.values[row_id]))
                if named != seen:
                    merged[seen] = named
    chosen: dict[Hashable, str] = {}
    return {name: chosen.setdefault(root(meaning(name)), name) for name in names}


def check_same_scale(metadata: MetadataByName) -> None:
    """Refuse fits with different links or offsets."""
    links = {meta.link: name for name, meta in metadata.items()}
    if len(links) > 1:
        (link_a, a), (link_b, b) = list(links.items())[:2]
        raise AkaikeError(
            "coefficients under different links, or of different kinds of model, cannot be averaged, and "
            f"model {a!r} has {link_a!r} while {b!r} has {link_b!r}: average each kind apart or, if the fits "
            "predict, use the comparison's own `predict`"
        )
    row_id = row_identifier(metadata)
    offsets = list({meta.offset[row_id]: name for name, meta in metadata.items()}.values())
    if len(offsets) > 1:
        raise AkaikeError(
            f"models {offsets[0]!r} and {offsets[1]!r} have different offsets or exposures, so their "
            "coefficients measure different things: give every model the same one"
        )


def check_averageable(fits: Fits, metadata: MetadataByName) -> None:
    """Refuse fits whose coefficients measure different things."""
    check_same_scale(metadata)
    row_id = row_identifier(metadata)
    first_column: dict[Hashable, tuple[Hashable, DesignColumn]] = {}
    first_coding: dict[Hashable, tuple[Hashable, str, int]] = {}
    for name, meta in metadata.items():
        if not meta.identified and not meta.failure:
            raise AkaikeError(
                f"model {name!r} is rank-deficient or repeats a name, so its coefficients are not "
                "identified: drop the redundant columns, or leave the model out"
            )
        for column in meta.columns:
            if column.name not in (fits[name].params or {}):
                continue
            for factor, coding in _codings(column, row_id):
                other_name, term, other_coding = first_coding.setdefault(factor, (name, column.term, coding))
                if other_name != name and coding != other_coding:
                    raise AkaikeError(
                        f"{term!r} in model {other_name!r} and {column.term!r} in {name!r} code one "
                        "factor in two ways, so their coefficients are different contrasts: use the same "
                        "reference level and coding in every model, with the intercept and main effects"
                    )
            other_name, other = first_column.setdefault(meaning(column.name), (name, column))
            if (column.role, column.values[row_id]) != (other.role, other.values[row_id]):
                raise AkaikeError(
                    f"parameters are matched by name, but {column.name!r} is one column in model "
                    f"{other_name!r} and another in {name!r}: fit from formulas or DataFrames, with one "
                    "name for each column"
                )


def _codings(column: DesignColumn, row_id: int) -> Iterator[tuple[Hashable, int]]:
    """A column's factor and how it is coded. A factor is known by how it divides the rows, and by name."""
    if column.partition is not None:
        yield (column.role, column.partition[row_id]), column.group_coding[row_id]
    if column.factors is not None:
        yield (column.role, column.factors), column.term_coding[row_id]
