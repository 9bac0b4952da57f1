"""Times `average_many` and `average_by`, and writes their table in docs/timings.md."""

import timeit

import numpy as np
import pandas as pd

import akaike
from benches import yardsticks
from benches.pages import replace_section

LOOPED = 200


def rows():
    """A job, its number of items, the call, and the other way with its name and number of items."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6))
    y = x @ rng.normal(0, 0.1, (6, 20_000)) + rng.normal(size=(200, 20_000))
    many = akaike.average_many(x, y)
    np.testing.assert_allclose(yardsticks.many_responses(x, y), [many.params, many.bse], atol=1e-9)
    yield (
        "linear, n = 200, 6 terms, 20,000 responses",
        20_000,
        lambda: akaike.average_many(x, y, threads=1).bse,
        ("NumPy", 20_000, lambda: yardsticks.many_responses(x, y)),
    )
    binary, options = y[:, :1000] > 0, {"family": "binomial", "threads": 1}
    yield (
        "logistic, 1,000 responses",
        1000,
        lambda: akaike.average_many(x, binary, **options).bse,
        ("a loop", LOOPED, lambda: [akaike.average_arrays(x, each, **options) for each in binary.T[:LOOPED]]),
    )
    data = pd.DataFrame(rng.normal(size=(200_000, 5)), columns=list("yabcd")).assign(
        site=np.arange(200_000) % 5000
    )
    formula, groups = "y ~ a + b + c + d", [rows for _, rows in data[data.site < LOOPED].groupby("site")]
    yield (
        "linear, 4 terms, 5,000 groups of 40 rows",
        5000,
        lambda: akaike.average_by(formula, data, by="site", threads=1).bse,
        ("a loop", LOOPED, lambda: [akaike.average(formula, rows, threads=1) for rows in groups]),
    )


if __name__ == "__main__":
    lines = ["| job | µs an item | beside | its µs an item | ratio |", "|---" * 5 + "|"]
    for job, count, call, (name, other_count, other) in rows():
        ours, theirs = (
            1e6 * min(timeit.repeat(f, number=1)) / n for f, n in ((call, count), (other, other_count))
        )
        lines.append(f"| {job} | {ours:.3g} | {name} | {theirs:.3g} | {theirs / ours:.1f} |")
    replace_section("timings.md", "many", "\n".join(lines))
