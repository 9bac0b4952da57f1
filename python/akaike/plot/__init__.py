"""Plots of averages and comparisons. They need matplotlib, which the extra `plot` installs."""

from ._effects import effects
from ._models import coefficients, importance, models, weights

__all__ = ["coefficients", "effects", "importance", "models", "weights"]
