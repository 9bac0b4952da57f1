"""Which parameters of different fits are the same one, and which only look it."""

from collections.abc import Hashable, Iterator, Mapping

from ..._errors import AkaikeError
from .fit import Fit
from .origin import Column, Origin, row_naming

INTERCEPT = ("Intercept",)


def meaning(name: str) -> tuple[str, ...]:
    """The same for `a:b` and `b:a`, and for statsmodels' two names for the intercept."""
    return INTERCEPT if name == "const" else tuple(sorted(name.split(":")))


def spellings(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> dict[str, str]:
    """Each name's spelling in the longest fit that has its parameter. That fit also sets the order.

    Two names are one parameter if they mean the same, or name one column of terms with the same columns,
    as `f[T.b]` and `C(f)[T.b]` do.
    """
    longest_first = sorted((fit.params or {} for fit in fits.values()), key=len, reverse=True)
    names = dict.fromkeys(name for params in longest_first for name in params)
    naming = row_naming(origins)
    merged: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while key in merged:
            key = merged[key]
        return key

    for origin in origins.values():
        for column in origin.columns:
            for coding in (column.term_coding, column.group_coding) if column.name in names else ():
                named = root(meaning(column.name))
                seen = root((column.role, coding[naming], column.values[naming]))
                if named != seen:
                    merged[seen] = named
    chosen: dict[Hashable, str] = {}
    return {name: chosen.setdefault(root(meaning(name)), name) for name in names}


def check_averageable(fits: Mapping[Hashable, Fit], origins: Mapping[Hashable, Origin]) -> None:
    """Refuse fits whose coefficients measure different things."""
    links = {origin.link: name for name, origin in origins.items()}
    if len(links) > 1:
        (link_a, a), (link_b, b) = list(links.items())[:2]
        raise AkaikeError(
            f"coefficients under different links cannot be averaged, and model {a!r} has the {link_a} link "
            f"while {b!r} has the {link_b} link: average each link's models apart, or average their "
            "predictions with akaike.combine"
        )
    naming = row_naming(origins)
    offsets = list({origin.offset[naming]: name for name, origin in origins.items()}.values())
    if len(offsets) > 1:
        raise AkaikeError(
            f"models {offsets[0]!r} and {offsets[1]!r} have different offsets or exposures, so their "
            "coefficients measure different things: give every model the same one"
        )
    first_column: dict[Hashable, tuple[Hashable, Column]] = {}
    first_coding: dict[Hashable, tuple[Hashable, str, int]] = {}
    for name, origin in origins.items():
        if not origin.identified and not origin.failure:
            raise AkaikeError(
                f"model {name!r} is rank-deficient or repeats a name, so its coefficients are not "
                "identified: drop the redundant columns, or leave the model out"
            )
        for column in origin.columns:
            if column.name not in (fits[name].params or {}):
                continue
            for factor, coding in _codings(column, naming):
                other_name, term, other_coding = first_coding.setdefault(factor, (name, column.term, coding))
                if other_name != name and coding != other_coding:
                    raise AkaikeError(
                        f"{term!r} in model {other_name!r} and {column.term!r} in {name!r} code one "
                        "factor in two ways, so their coefficients are different contrasts: use the same "
                        "reference level and coding in every model, with the intercept and main effects"
                    )
            other_name, other = first_column.setdefault(meaning(column.name), (name, column))
            if (column.role, column.values[naming]) != (other.role, other.values[naming]):
                raise AkaikeError(
                    f"parameters are matched by name, but {column.name!r} is one column in model "
                    f"{other_name!r} and another in {name!r}: fit from formulas or DataFrames, with one "
                    "name for each column"
                )


def _codings(column: Column, naming: int) -> Iterator[tuple[Hashable, int]]:
    """A column's factor and how it is coded. A factor is known by how it divides the rows, and by name."""
    if column.partition is not None:
        yield (column.role, column.partition[naming]), column.group_coding[naming]
    if column.factors is not None:
        yield (column.role, column.factors), column.term_coding[naming]
