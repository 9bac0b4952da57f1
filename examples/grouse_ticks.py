"""Average Poisson mixed models of the ticks on red grouse chicks.

Chicks are grouped in broods, and broods in locations. An effect for each chick takes up the remaining
overdispersion. The data are those of Elston and others (2001), as distributed in R's lme4.
"""

from pathlib import Path

import pandas as pd

import akaike

chicks = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "grouseticks.csv")
chicks = chicks.rename(columns={"index": "chick"}).astype({"year": "category"})
chicks["altitude"] = (chicks["height"] - 450) / 100

formula = "ticks ~ year * altitude + (1 | location/brood) + (1 | chick)"
fit = akaike.average(formula, chicks, family="poisson", criterion="aicc")
print(fit.summary())

print("\nTicks on a typical chick in 1996, at 410, 450 and 530 metres")
print(fit.get_prediction({"year": [96] * 3, "altitude": [-0.4, 0, 0.8]}).summary_frame().round(1))

print("\nThe locations with the most ticks for their altitude and year, on the log scale")
print(fit.random_effects["location"].nlargest(3, "Intercept").round(2))
