"""What `report.py` times: a module for each section of its table."""

from benches.jobs import (
    any_fitter,
    arrays,
    bootstrap,
    combining,
    constraints,
    cox,
    estimators,
    glm,
    intervals,
    linear,
    other_models,
    outside,
    passes,
    reports,
    sandwiches,
    weights,
)

SECTIONS = [
    module.SECTION
    for module in (
        weights,
        arrays,
        combining,
        linear,
        glm,
        cox,
        other_models,
        intervals,
        bootstrap,
        constraints,
        any_fitter,
        outside,
        passes,
        reports,
        sandwiches,
        estimators,
    )
]
