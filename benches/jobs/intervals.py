"""Intervals, predictions and tables, beside NumPy or the fit itself."""

import numpy as np
from scipy import special

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import afresh

SECTION = Section("Intervals and reports")


def asymptotic():
    x, y = yardsticks.problem("gaussian", 500, 10)
    fit, design = akaike.average_arrays(x, y), np.column_stack([np.ones(500), x])
    options = {"method": "asymptotic", "true_model": [], "rng": 0}
    return {
        OURS: Call(lambda: fit.conf_int(**options), 10_000 * 1024),
        "NumPy": Call(lambda: yardsticks.limit_law(design.T @ design, 10_000), 10_000 * 1024),
    }


def streamed(method, p):
    fit = akaike.average_arrays(*yardsticks.problem("gaussian", 500, p))
    batches = list(fit._source.batches(factors=False))
    scores, df, se = (
        np.concatenate([getattr(batch, name) for batch in batches]) for name in ("score", "df_resid", "se")
    )
    params = fit._source.layout.to_user(np.concatenate([batch.params for batch in batches]))

    def buckland():
        w = yardsticks.weights(scores)
        return w @ np.sqrt(se**2 + (params - w @ params) ** 2)

    # Two of the coefficients stand for them all.
    theirs = (
        Call(buckland, 2**p)
        if method == "buckland"
        else Call(lambda: yardsticks.mata(scores, params[:, 1:3], se[:, 1:3], df), 2**p * 2 / (p + 2))
    )
    return {OURS: Call(lambda: afresh(fit).conf_int(method=method), 2**p), "NumPy": theirs}


def after_fit(family, n, p, call):
    x, y = yardsticks.problem(family, n, p, 0.1)
    new = np.random.default_rng(0).normal(size=(100_000, p))
    fit = akaike.average_arrays(x, y, family=family)
    params, square = np.random.default_rng(0).normal(size=(2**10, p)) / p, np.eye(p)
    ours = {
        "conf_int": lambda: afresh(fit).conf_int(),
        "summary": lambda: str(afresh(fit).summary()),
        "table": lambda: afresh(fit).table(top=10_000),
        "post-aic": lambda: fit.conf_int(method="post-aic", rng=0),
        "focus": lambda: fit.focus(lambda b: np.exp(b["x0"])).summary_frame(),
        "get_prediction": lambda: fit.get_prediction(new).summary_frame(),
        "predict": lambda: fit.predict(new[:10_000]),
        "coverage": lambda: fit.coverage(200, rng=0),
    }
    return {
        OURS: Call(ours[call]),
        "fit": Call(lambda: akaike.average_arrays(x, y, family=family)),
        "product": Call(lambda: new @ square),
        "NumPy": Call(
            lambda: np.concatenate(
                [special.expit(rows @ params.T) @ params[:, 0] for rows in np.split(new[:10_000], 200)]
            )
        ),
    }


SECTION.add("`asymptotic`, 10,000 draws, 1,024 models", "NumPy", asymptotic, unit="model and draw")
for method in ("buckland", "mata"):
    SECTION.add(f"`{method}`, 2^20 linear models", "NumPy", streamed, method, 20, unit="model")
for label, rival, *case in [
    ("default `conf_int`, 2^10 linear models", "fit", "gaussian", 200, 10, "conf_int"),
    ("default `conf_int`, 2^20 linear models", "fit", "gaussian", 500, 20, "conf_int"),
    ("default `conf_int`, 2^10 logistic models", "fit", "binomial", 500, 10, "conf_int"),
    ("`post-aic`, 2^10 linear models", "", "gaussian", 500, 10, "post-aic"),
    ("`focus` with its interval, 2^12 linear models", "", "gaussian", 500, 12, "focus"),
    (
        "100,000 predictions with intervals, 2^20 linear models",
        "product",
        "gaussian",
        500,
        20,
        "get_prediction",
    ),
    ("10,000 probabilities, 2^10 logistic models", "NumPy", "binomial", 500, 10, "predict"),
    ("`summary`, 2^24 linear models", "fit", "gaussian", 500, 24, "summary"),
    ("`table(top=10_000)`, 2^20 linear models", "fit", "gaussian", 500, 20, "table"),
    ("`coverage(200)`, all methods, 2^5 linear models", "", "gaussian", 100, 5, "coverage"),
]:
    SECTION.add(label, rival, after_fit, *case)
