"""The passes over the models that follow a fit."""

import numpy as np

import akaike
from akaike import Subsets
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import afresh

SECTION = Section("Passes after a fit")


PAIR = Subsets(exclusive=[(0, 1)])


def focus(fit, _):
    return fit.focus(lambda b: np.exp(b["x1"]) / (1 + b["x2"] ** 2)).summary_frame()


def interval(method, **options):
    return lambda fit, _: fit.conf_int(method=method, **options)


def first_time(family, p, call, candidates="all"):
    x, y = yardsticks.problem(family, 500, p)
    fit = akaike.average_arrays(x, y, family=family, candidates=candidates)
    return {OURS: Call(lambda: call(afresh(fit), x))}


def predict_again(p):
    x, y = yardsticks.problem("binomial", 500, p)
    fit = akaike.average_arrays(x, y, family="binomial")
    fit.predict(x[:1])
    return {OURS: Call(lambda: fit.predict(x[1:2]))}


for name, *case in [
    ("`buckland`, 20 terms", "gaussian", 20, interval("buckland")),
    ("`mata`, 20 terms", "gaussian", 20, interval("mata")),
    ("a nonlinear `focus` with its interval, 20 terms", "gaussian", 20, focus),
    ("a nonlinear `focus` with its interval, 16 terms, an `exclusive` pair", "gaussian", 16, focus, PAIR),
    ("`post-aic`, 12 terms", "gaussian", 12, interval("post-aic", rng=0)),
    (
        "500 prediction intervals, 16 terms, an `exclusive` pair",
        "gaussian",
        16,
        lambda fit, x: fit.get_prediction(x).conf_int(),
        PAIR,
    ),
]:
    SECTION.add(name, "", first_time, *case)
SECTION.add("`predict` on one row again, logistic, 17 terms", "", predict_again, 17)
