"""Mixed models with several maxima reach the highest. `benches/mixed/maxima.py` is the full study."""

import numpy as np
import pandas as pd
import pytest

from reference_mixed_maxima import Problem, compare, draw


def check(problem, count):
    average, shortfalls = compare(problem, 0, count)
    assert average.n_skipped == 0
    assert shortfalls.max() < 1e-4
    # The reference stops a little short, but is the same likelihood.
    assert np.median(shortfalls) > -1e-4


@pytest.mark.parametrize("seed", range(20))
def test_random_problems(seed):
    check(draw(seed), 2)


@pytest.mark.parametrize("seed", [73, 128, 176, 348, 389, 408, 805, 1577])
def test_problems_where_the_parent_leads_to_a_lower_maximum(seed):
    problem = draw(seed)
    check(problem, 2 ** len(problem.terms))


@pytest.mark.parametrize("n_groups", [8, 30, 60])
@pytest.mark.parametrize("between, spread", [(5, 0.2), (10, 0.1), (30, 0.03), (60, 0.02)])
def test_an_effect_that_differs_within_and_between_groups(n_groups, between, spread):
    """Without the groups' means, x0 has one maximum near each effect, however many groups there are."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(n_groups), 12)
    means, within = rng.normal(size=n_groups)[g], spread * rng.normal(size=len(g))
    y = between * means - 5 * within + rng.normal(size=len(g))
    data = pd.DataFrame({"y": y, "one": 1.0, "g": g, "x0": means + within, "x1": means})
    check(Problem(data, ["x0", "x1"], "(1 | g)", "gaussian"), 4)
