"""Where the linear combinations of a separated model's coefficients go."""

from ..._checks import Bools, Floats
from ..source import Batch
from .problem import Problem


def limit_signs(problem: Problem, models: Batch, rows: Floats, wanted: Bools) -> Floats:
    """(models, rows): +1 or -1 where every separating direction sends a combination that way, else NaN.

    `rows` are in working coordinates, and `models` need their factors. Only the `wanted` entries are worked
    out: those that move along their model's unbounded directions.
    """
    return problem.data.limit_signs(models.factors, models.unbounded, rows, wanted)
