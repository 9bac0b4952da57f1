"""The code in the README, the manual and the examples runs, and prints what it is said to."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(*command):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 0 and "AkaikeWarning" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_code(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    output = run(script)
    assert all(shown in output for shown in blocks(page, "text"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([\w./]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quickstart():
    assert "'x1 + x2' has the most support (weight 0.566)" in run(ROOT / "examples" / "quickstart.py")


def test_other_examples(tmp_path):
    assert "shape" in run(ROOT / "examples" / "censored_weibull.py")
    assert "location:brood" in run(ROOT / "examples" / "grouse_ticks.py")
    assert "Best models found" in run(ROOT / "examples" / "growth.py")
    assert "ED50" in run(ROOT / "examples" / "dose_response.py")
    run(ROOT / "examples" / "plots.py", tmp_path / "models.png")
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")
