"""Checks that mixed models with few groups reach their highest maximum.

Each random problem is averaged over all subsets of its terms, so that most fits start from a parent's. Four
of its candidates are then fitted by SciPy from five starts. It takes about two minutes.
"""

import pandas as pd
from tests.reference_mixed_maxima import compare, draw

from benches.pages import replace_section

PROBLEMS = 1000
#: A fit this far below the reference has missed the maximum.
MISS = 0.01


def measure(seed):
    problem = draw(seed)
    average, shortfalls = compare(problem, seed, 4)
    return {
        "random part": "`" + problem.random.replace("|", "\\|") + "`",
        "problems": 1,
        "not Gaussian": problem.family != "gaussian",
        "candidates": 2 ** len(problem.terms),
        "not converged": average.n_skipped,
        "compared": len(shortfalls),
        f"lower by {MISS}": sum(shortfalls > MISS),
        f"higher by {MISS}": sum(shortfalls < -MISS),
    }, shortfalls.max()


if __name__ == "__main__":
    rows, shortfalls = zip(*map(measure, range(PROBLEMS)), strict=True)
    table = pd.DataFrame(rows).groupby("random part").sum()
    table.loc["all"] = table.sum()
    lines = [f"| random part | {' | '.join(table)} |", "|---" * (1 + table.shape[1]) + "|"]
    lines += [f"| {name} | {' | '.join(f'{count:,}' for count in row)} |" for name, row in table.iterrows()]
    lines += ["", f"No fit was below SciPy's by more than {max(shortfalls):.1e}."]
    print("\n".join(lines))
    replace_section("timings.md", "mixed maxima", "\n".join(lines))
