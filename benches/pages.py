"""Puts measured figures into the manual."""

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def duration(seconds):
    scale, unit = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]), (1e-9, "ns")
    )
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def replace_section(page, name, text):
    """Replaces what stands between the page's two markers of this name."""
    path, marker = DOCS / page, f"<!-- {name} -->"
    before, _, after = path.read_text(encoding="utf-8").split(marker)
    path.write_text(f"{before}{marker}\n{text}\n{marker}{after}", encoding="utf-8")
