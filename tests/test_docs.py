"""The code in the README, the manual and the examples runs, and prints what it is said to."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(*command, cwd=None):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0 and "AkaikeWarning" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_code(page, tmp_path):
    """With AKAIKE_REDRAW=1, the figures that a page saves replace those in the manual."""
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    shutil.copytree(ROOT / "tests" / "data", tmp_path / "tests" / "data")
    output = run("page.py", cwd=tmp_path)
    assert [shown for shown in blocks(page, "text") if shown not in output] == []
    for figure in tmp_path.glob("*.png"):
        assert f"](figures/{figure.name})" in page.read_text(encoding="utf-8")
        if os.environ.get("AKAIKE_REDRAW"):
            shutil.copy(figure, ROOT / "docs" / "figures")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quickstart():
    assert "'x1 + x2' has the most support (weight 0.566)" in run(ROOT / "examples" / "quickstart.py")


def test_other_examples(tmp_path):
    assert "shape" in run(ROOT / "examples" / "censored_weibull.py")
    assert "Best models found" in run(ROOT / "examples" / "growth.py")
    assert "ED50" in run(ROOT / "examples" / "dose_response.py")
    run(ROOT / "examples" / "plots.py", tmp_path / "models.png")
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")
