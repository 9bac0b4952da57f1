"""Puts measured figures into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def replace_section(page, name, text):
    """Replaces what stands between the page's two markers of this name."""
    path, marker = DOCS / page, f"<!-- {name} -->"
    before, _, after = re.split(marker, path.read_text(encoding="utf-8"))
    path.write_text(f"{before}{marker}\n{text}\n{marker}{after}", encoding="utf-8")
