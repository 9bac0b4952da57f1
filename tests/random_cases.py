"""Random data, formulas and options for `test_properties.py`.

A seed names a case, and some seeds are tests of their own. So a new random draw must come after those that
a case already makes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from akaike import Subsets

LINKS = {
    "gaussian": ["identity"],
    "binomial": ["logit", "probit", "cloglog"],
    "poisson": ["log"],
    "negative_binomial": ["log"],
    "gamma": ["log", "inverse"],
    "inverse_gaussian": ["inverse"],
}
#: Links with an edge to their range, or with several maxima.
HARD_LINKS = {
    "gaussian": ["log", "inverse"],
    "binomial": ["log"],
    "poisson": ["identity"],
    "negative_binomial": ["identity"],
    "gamma": ["identity"],
    "inverse_gaussian": ["log", "identity"],
}
RANDOM_TERMS = ["(1 | g)", "(z | g)", "(z || g)", "(0 + z | g)", "(1 | g/h)", "(1 | g) + (1 | h)"]


class Case(NamedTuple):
    data: dict
    terms: list
    options: dict
    #: What follows the tilde in every candidate's formula, such as strata or random terms.
    shared: str = ""
    response: str = "y"

    @property
    def formula(self):
        return f"{self.response} ~ {self.shared} {' + '.join(self.terms)}"


def complete_rows(case):
    rows = pd.DataFrame(case.data).dropna()
    return rows[rows["freq_weights"] > 0] if "freq_weights" in rows else rows


def pick(rng, *options):
    return options[rng.integers(len(options))]


def without(options, *names):
    return {name: value for name, value in options.items() if name not in names}


def with_information_criterion(options):
    """Mallows and jackknife weights are for exact searches of plain linear models alone."""
    return without(options, "criterion") if options.get("criterion") in ("mallows", "jackknife") else options


def response(rng, family, eta, trials=1):
    n = len(eta)
    return {
        "gaussian": lambda: eta + pick(rng, 1, 1, 1e-4) * rng.normal(size=n),
        "binomial": lambda: rng.binomial(trials, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(eta / 4) * rng.gamma(6, 1 / 6, n),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta / 8), 30),
    }[family]()


def regression(rng, families=("gaussian", "gaussian", *LINKS), widths=(1, 2, 3, 3, 4, 6, 7)):
    """A linear model or GLM. About half the cases are spoilt in some way that real data is."""

    def sometimes(chance=0.12):
        return rng.random() < chance

    n, p = pick(rng, 3, 6, 12, 25, 40, 70, 150, 300), pick(rng, *widths)
    family = pick(rng, *families)
    x = rng.normal(size=(n, p)) + pick(rng, 0, 1, 3) * rng.normal(size=(n, 1))
    if sometimes():
        x[:, -1] = pick(rng, x[:, 0], x[:, 0] + x[:, p // 2], 1.0, x[:, -1] > 1.5)
    eta = np.clip(x @ (rng.normal(size=p) * pick(rng, 0, 0.1, 0.5, 3) * (rng.random(p) < 0.5)), -6, 6)
    trials = rng.integers(1, 9, n) if family == "binomial" and sometimes(0.3) else 1
    y = response(rng, family, eta, trials)
    terms = [f"x{j}" for j in range(p)]
    data = dict(zip(terms, x.T.copy(), strict=True)) | {"y": y.astype(float)}
    if sometimes(0.35):
        data["f"] = rng.choice(["a", "b", "c"], n, p=pick(rng, [0.3, 0.3, 0.4], [0.9, 0.07, 0.03]))
        terms += ["f", "f:x0"] if sometimes(0.4) else ["f"]
    if sometimes():
        data[pick(rng, "x0", "y")][rng.random(n) < 0.1] = pick(rng, np.nan, np.nan, np.nan, np.inf)

    options = {
        "family": family,
        "link": pick(rng, *LINKS[family]),
        "criterion": pick(rng, "aic", "aic", "aicc", "bic", "hqic", 0.5),
    }
    if family == "gaussian" and p < 5 and sometimes(0.3):
        options["criterion"] = pick(rng, "mallows", "jackknife")
    extras = {
        "offset": 0.1 * rng.random(n),
        "var_weights": rng.uniform(0.3, 3, n),
        "freq_weights": rng.integers(0, 4, n),
    }
    extras = {option: values for option, values in extras.items() if sometimes()}
    if np.ndim(trials):
        extras["trials"] = trials
    data |= extras
    options |= {option: option for option in extras}
    if sometimes(0.3):
        pair, other = (list(rng.choice(terms, 2)) for _ in range(2))
        rules = {
            "min_size": 1,
            "max_size": pick(rng, 1, 2, 4),
            "exclusive": [pair],
            "requires": dict([other]),
        }
        options["candidates"] = Subsets(**{rule: value for rule, value in rules.items() if sometimes(0.4)})
    elif sometimes():
        options["candidates"] = [terms[:size] for size in range(len(terms) + 1)]
    for option, value in {
        "keep": [pick(rng, *terms)],
        "prior": pick(rng, 0.1, 0.8),
        "c_hat": pick(rng, 2.0, "pearson"),
    }.items():
        if sometimes() and (option != "c_hat" or family in ("binomial", "poisson")):
            options[option] = value
    return Case(data, terms, options)


def hard_link(rng):
    data, terms, options, *_ = regression(rng)
    options["link"] = str(rng.choice(HARD_LINKS[options["family"]]))
    if options["family"] == "gaussian":
        data["y"] = np.exp(data["y"] / 4)
    return Case(data, terms, options)


def survival(rng):
    """Rows with a larger response fail sooner. Some cases have ties, late entry or strata."""
    data, terms, options, *_ = regression(rng)
    n, spoilt = len(data["y"]), ~np.isfinite(data["y"])
    time = rng.exponential(size=n) * np.exp(-np.where(spoilt, 0, data["y"]).clip(-6, 6))
    start = time * rng.random(n) * (rng.random(n) < rng.choice([0.5, 1]))
    if grid := rng.choice([0, 0, 2, 20]):
        start, time = np.floor(grid * start), np.ceil(grid * time)
    data["y"], data["start"] = np.where(spoilt, data["y"], time), start
    data["status"], data["site"] = rng.random(n) < rng.choice([0.2, 0.7, 1]), rng.integers(3, size=n)
    times, strata = (
        rng.choice(["Surv(y, status)", "Surv(start, y, status)"]),
        rng.choice(["", "strata(site) +"]),
    )
    options = without(options, "link", "trials", "var_weights", "c_hat") | {"family": "cox"}
    return Case(data, terms, options, strata, times)


def mixed(rng, families=("gaussian",)):
    """Random intercepts or slopes, of one factor or two, with few groups or many. Some variances are zero."""
    data, terms, options, *_ = regression(rng, families, widths=(1, 2, 2, 3))
    n = len(data["y"])
    g, h = rng.integers(pick(rng, 3, 6, 15), size=n), rng.integers(pick(rng, 2, 5), size=n)
    z, deviations = rng.normal(size=n), rng.choice([0, 0.4, 1], 3)
    intercepts, slopes, seconds = deviations[:, None] * rng.normal(size=(3, 15))
    eta = 0.2 * np.nan_to_num(data["x0"]).clip(-6, 6) + intercepts[g] + 0.5 * slopes[g] * z + seconds[h]
    y = response(rng, options["family"], eta, data.get("trials", 1))
    data |= {"y": np.where(np.isfinite(data["y"]), y, data["y"]), "g": g, "h": h, "z": z}
    return Case(data, terms, with_information_criterion(options), f"{pick(rng, '(1 | g)', *RANDOM_TERMS)} +")


def generalised_mixed(rng):
    return mixed(rng, ("binomial", "binomial", "poisson", "negative_binomial"))


def any_model(rng):
    return pick(rng, *[regression] * 7, survival, survival, mixed)(rng)


def sandwich(rng):
    case = pick(rng, regression, regression, regression, survival)(rng)
    case.data["cluster"] = rng.integers(pick(rng, 2, 8, 40), size=len(case.data["y"]))
    kind = "cluster" if case.options["family"] == "cox" else pick(rng, "HC0", "HC1", "HC3", "HAC", "cluster")
    needs = {"cluster": {"groups": "cluster"}, "HAC": {"maxlags": pick(rng, 0, 1, 4)}}
    return case._replace(options=case.options | {"cov_type": kind} | needs.get(kind, {}))


def textbook(rng, families=("gaussian", "binomial", "poisson")):
    """A linear, logistic or Poisson regression with complete rows, which other fitters can repeat."""
    data, terms, options, *_ = regression(rng, families, widths=(1, 2, 2, 3))
    terms = [term for term in terms if term.startswith("x")]
    complete = np.isfinite(data["x0"]) & np.isfinite(data["y"])
    data = {name: data[name][complete] for name in [*terms, "y"]}
    if options["family"] == "binomial":
        data["y"] = np.minimum(data["y"], 1)
    options = with_information_criterion(options)
    return Case(
        data, terms, {name: options[name] for name in options.keys() & {"family", "criterion", "prior"}}
    )
