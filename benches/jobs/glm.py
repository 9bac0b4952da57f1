"""Searches of generalised linear models."""

import numpy as np
import statsmodels.api as sm
from scipy import special

import akaike
from benches import yardsticks
from benches.jobs.job import OURS, Call, Section
from benches.jobs.shared import mumin, statsmodels_loop

SECTION = Section("GLMs", unit="model")


def glm(family, link, n, p):
    x, y = yardsticks.problem(family if family == "binomial" else "poisson", n, p)
    rng = np.random.default_rng(0)
    if family == "negative_binomial":
        y = rng.negative_binomial(2, 0.4, n).astype(float)
    elif family in ("gamma", "inverse_gaussian"):
        y = rng.gamma(8, 0.25, n)
    links, families = sm.families.links, sm.families
    link_class = {
        "logit": links.Logit,
        "probit": links.Probit,
        "cloglog": links.CLogLog,
        "log": links.Log,
        "inverse": links.InversePower,
        "identity": links.Identity,
    }[link]
    distribution = {
        "binomial": families.Binomial,
        "poisson": families.Poisson,
        "gamma": families.Gamma,
        "inverse_gaussian": families.InverseGaussian,
    }.get(family)

    def fit(y, x):
        if family == "negative_binomial":
            return sm.NegativeBinomial(y, x).fit(disp=0)
        if link in ("logit", "probit") or family == "poisson":
            return {"logit": sm.Logit, "probit": sm.Probit, "log": sm.Poisson}[link](y, x).fit(disp=0)
        return sm.GLM(y, x, distribution(link_class())).fit()

    return {
        OURS: Call(lambda: akaike.average_arrays(x, y, family=family, link=link).params, 2**p),
        "NumPy": Call(lambda: yardsticks.glm(x, y, family), 2**p),
        "statsmodels": statsmodels_loop(x, y, fit, 20 if n < 10**5 else 1),
        "MuMIn": mumin(x, y, family),
    }


for family, link in [("binomial", "logit"), ("poisson", "log")]:
    for n, p in [(500, 10), (500, 14), (5000, 10), (5000, 14)]:
        rivals = "NumPy statsmodels MuMIn" if (n, p) == (500, 10) else "NumPy"
        SECTION.add(f"{family}, {link}, n = {n:,}, p = {p}", rivals, glm, family, link, n, p)
for n in (10**5, 10**6):
    SECTION.add(f"binomial, logit, n = {n:,}, p = 8", "statsmodels", glm, "binomial", "logit", n, 8)
for family, link in [
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("negative_binomial", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("inverse_gaussian", "log"),
]:
    for n in (500, 5000):
        SECTION.add(f"{family}, {link}, n = {n:,}, p = 11", "statsmodels", glm, family, link, n, 11)


def log_binomial(intercept):
    x, _ = yardsticks.problem("gaussian", 5000, 8)
    y = np.random.default_rng(0).random(5000) < special.expit(intercept + 0.1 * x.sum(axis=1))
    return {OURS: Call(lambda: akaike.average_arrays(x, y, family="binomial", link="log").params, 2**8)}


for label, intercept in [("inside the range", -2.5), ("on the edge", 1.5)]:
    SECTION.add(f"binomial, log, n = 5,000, p = 8, {label}", "", log_binomial, intercept)
