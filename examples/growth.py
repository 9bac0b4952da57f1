"""Average all 2^41 regressions of economic growth, 1960 to 1992, in 72 countries.

They are too many to fit, so they are sampled by their weights. The data are those of Fernandez, Ley and Steel
(2001), as distributed in R's BMS.
"""

from pathlib import Path

import pandas as pd

import akaike

countries = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "growth.csv")
regressors, growth = countries.drop(columns="y"), 100 * countries["y"]

fit = akaike.average_arrays(regressors, growth, criterion="bic")
print(fit.summary(top=3))

# With 41 terms for 72 rows, the prior on a model's size matters.
by_size = akaike.average_arrays(regressors, growth, criterion="bic", prior="beta-binomial")
importance = pd.DataFrame(
    {"models alike": fit.importance, "error": fit.importance_error, "sizes alike": by_size.importance}
)
print("\nImportance, with every model or every size equally likely beforehand")
print(importance.sort_values("models alike", ascending=False).round(3))
