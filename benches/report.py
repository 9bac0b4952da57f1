"""Runs the benchmarks and rewrites the tables of docs/timings.md.

With arguments, such as `-k Weights`, it passes them to pytest and only prints the tables.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benches.pages import duration, replace_section

#: What a job is set against that is not another tool doing the same job.
BASES = {
    "reading": "reading the input",
    "fit": "the fit",
    "product": "one matrix product",
    "nonrobust": "the search with no sandwich",
    "loop": "a loop of the fits",
    "p=24": "p = 24 of noise",
}


def row(job, results):
    times = {r["extra_info"]["tool"]: r["stats"]["min"] / r["extra_info"]["units"] for r in results}
    ours, unit = times.pop("akaike"), results[0]["extra_info"]["unit"]
    others = [f"{tool} {duration(time)}" for tool, time in times.items() if tool not in BASES]
    others += [f"{ours / time:.2f} times {BASES[tool]}" for tool, time in times.items() if tool in BASES]
    fastest = min((time for tool, time in times.items() if tool not in BASES), default=None)
    ratio = "" if fastest is None else f"{fastest / ours:,.{int(fastest < 100 * ours)}f}x"
    return f"| {job} | {duration(ours)}{f' a {unit}' * (unit != 'call')} | {', '.join(others)} | {ratio} |"


def tables(run):
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "jax", "statsmodels")
    )
    cpu = run["machine_info"]["cpu"]
    level = "AVX-512" if "avx512f" in cpu["flags"] else "AVX2" if "avx2" in cpu["flags"] else cpu["arch"]
    yield f"Measured on {cpu['brand_raw']} ({cpu['count']} cores, {level}) with {packages}."
    sections = {}
    for result in run["benchmarks"]:
        sections.setdefault(result["extra_info"]["section"], []).append(result)
    for section, results in sections.items():
        yield f"\n### {section}\n\n| job | akaike | beside it | speed-up |\n|---|---|---|---|"
        for job, same in itertools.groupby(results, lambda result: result["extra_info"]["job"]):
            yield row(job, list(same))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "run.json"
        options = ["-q", "--benchmark-quiet", f"--benchmark-json={output}", *sys.argv[1:]]
        subprocess.run([sys.executable, "-m", "pytest", Path(__file__).parent, *options], check=True)
        text = "\n".join(tables(json.loads(output.read_text())))
    print(text)
    if not sys.argv[1:]:
        replace_section("timings.md", "speed", text)
