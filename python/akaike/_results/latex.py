"""A report as LaTeX that needs no package, and in which any name is typeset as it was written."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

#: A column with longer names is wrapped, to at least so many letters of about this width in ems.
_NAME_WIDTH, _LEAST_WRAPPED, _LETTER_WIDTH = 24, 18, 0.55
#: Where a name may break, beside its spaces.
_BREAK = re.compile(r"(?<=[:_)])(?=[\w\[])")
#: Only XeTeX and LuaTeX can ask whether the font has a character. Without it, its code point is shown.
_CHARACTER_MACRO = (
    r"\providecommand{\akaikechar}[2]{\ifdefined\Umathcode\iffontchar\font`#1#1\else[U+#2]\fi\else[U+#2]\fi}"
)
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega mu leq geq neq infty"
)
_WORDS = (
    "textbackslash textasciicircum textasciitilde textless textgreater textbar textasciigrave ss ae AE oe OE "
    "o O l L i textdegree textpm texttimes textdiv textperiodcentered textperthousand texteuro pounds "
    "textendash textemdash textquoteleft textquoteright textquotedblleft textquotedblright"
)
_SYMBOLS = {
    **{char: "\\" + char for char in "{}$&#_%"},
    # After the end of a row, these would be read as its options.
    **{char: f"{{{char}}}" for char in "[]*"},
    '"': r"\texttt{\char34}",
    "\u2212": "$-$",
    **{
        c: f"$\\{name}$"
        for c, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩµ≤≥≠∞", _GREEK.split(), strict=True)
    },
    **{
        char: f"\\{name}{{}}"
        for char, name in zip(
            "\\^~<>|`ßæÆœŒøØłŁı°±\u00d7÷·‰€£\u2013\u2014\u2018\u2019“”", _WORDS.split(), strict=True
        )
    },
    **{char: f"$^{digit}$" for digit, char in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
#: The first of two characters that TeX would join into a dash or a quotation mark.
_LIGATURE = re.compile(r"([-',])(?=\1)")
_NUMBER = re.compile(r"(-?)(?:inf|([\d.]+)(?:e([-+]\d+))?)")


def report(
    title: str,
    facts: Mapping[str, str],
    tables: Iterable[tuple[str, Sequence[Sequence[str]]]],
    notes: Iterable[str],
) -> str:
    """Each table has a title and rows, of which the first is the header."""
    rows = [_row([_text(label), _text(fact)]) for label, fact in facts.items()]
    blocks = [_tabular(title, r"lp{0.7\linewidth}", rows)]
    for heading, (header, *body) in tables:
        first, names = _first_column([name for name, *_ in body])
        rows = [_row(map(_text, header)), r"\hline"]
        rows += [_row([name, *map(_figure, cells[1:])]) for name, cells in zip(names, body, strict=True)]
        blocks.append(_tabular(heading, first + "r" * (len(header) - 1), rows))
    blocks += [rf"\noindent {_text(note)}\par" for note in notes]
    content = "\n".join(blocks)
    opening = [r"\begingroup\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}"]
    opening += [_CHARACTER_MACRO] * (r"\akaikechar" in content)
    return "\n".join([*opening, content, r"\endgroup", ""])


def _first_column(names: list[str]) -> tuple[str, list[str]]:
    """Its format and its cells. Long names wrap, in a column as wide as their longest unbroken piece."""
    if all(_length(name) <= _NAME_WIDTH for name in names):
        return "l", list(map(_text, names))
    pieces = [_BREAK.split(name) for name in names]
    longest = max(_length(word) for each in pieces for piece in each for word in piece.split(" "))
    cells = [
        r"\raggedright\hangindent1em\relax " + r"\allowbreak{}".join(map(_text, each)) for each in pieces
    ]
    return f"p{{{1 + _LETTER_WIDTH * max(longest, _LEAST_WRAPPED):.1f}em}}", cells


def _length(text: str) -> int:
    """As typeset, allowing for code points in place of characters."""
    return sum(len("[U+0000]") if "akaikechar" in _character(char) else 1 for char in text)


def _tabular(title: str, columns: str, rows: list[str]) -> str:
    heading = rf"\par\noindent\textbf{{{_text(title)}}}\par\nopagebreak\smallskip\noindent"
    begin, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}\par\medskip"
    return "\n".join([heading, begin, r"\hline", *rows, r"\hline", end])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _figure(cell: str) -> str:
    if not (number := _NUMBER.fullmatch(cell)):
        return _text(cell)
    sign, digits, exponent = number.groups()
    power = rf"\mathrm{{e}}{{{int(exponent)}}}" if exponent else ""
    return "$" + sign + (digits or r"\infty") + power + "$"


def _text(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt", "".join(map(_character, unicodedata.normalize("NFC", text))))


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isspace():
        return " "
    if not char.isprintable():
        return f"{{[U+{ord(char):04X}]}}"
    if char.isascii():
        return char
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return rf"\akaikechar{{{char}}}{{{ord(char):04X}}}"
