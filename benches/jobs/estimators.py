"""The scikit-learn estimators, beside its own cross-validated linear models, and effect plots."""

import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.model_selection import GridSearchCV

import akaike
from akaike.sklearn import AveragingClassifier, AveragingRegressor
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import afresh

SECTION = Section("Estimators and effect plots")


RIVAL = "scikit-learn"


def fit_and_predict(family, n, p):
    x, y = yardsticks.problem(family, n, p)
    if family == "gaussian":
        ours, theirs = AveragingRegressor(), LassoCV()
    else:
        ours, theirs = AveragingClassifier(), GridSearchCV(LogisticRegression(), {"C": [0.01, 0.1, 1, 10]})
    return {OURS: Call(lambda: ours.fit(x, y).predict(x)), RIVAL: Call(lambda: theirs.fit(x, y).predict(x))}


def effects(family, p):
    x, y = yardsticks.problem(family, 500, p)
    fit = akaike.average_arrays(pd.DataFrame(x).add_prefix("x"), y, family=family)
    return {OURS: Call(lambda: akaike.plot.effects(afresh(fit), "x0", by="x1", ax=Figure().subplots()))}


for name, *case in [
    ("`AveragingRegressor`, 500 x 15, against `LassoCV`", "gaussian", 500, 15),
    ("`AveragingRegressor`, 500 x 60, sampled, against `LassoCV`", "gaussian", 500, 60),
    ("`AveragingClassifier`, 500 x 10, against a grid of 4 ridge penalties", "binomial", 500, 10),
    ("`AveragingClassifier`, 500 x 30, sampled, against a grid of 4 ridge penalties", "binomial", 500, 30),
]:
    SECTION.add(name, RIVAL, fit_and_predict, *case)
SECTION.add("`plot.effects` with three bands, linear, 20 terms", "", effects, "gaussian", 20)
SECTION.add("`plot.effects` with three bands, logistic, 12 terms", "", effects, "binomial", 12)
