"""What is timed: each job is one of our calls and its alternatives, on the same data."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special
from statsmodels.tools.numdiff import approx_hess

import akaike
import yardsticks
from mumin import TERMS, cox_fits, dredge

OURS = "akaike"


@dataclass
class Call:
    run: Callable[[], object]
    #: The models, replicates or rows that one call handles. A slow alternative does only a sample.
    units: float = 1


@dataclass
class Job:
    section: str
    name: str
    #: Builds the data, and returns the calls by name; None for one that is not installed.
    calls: Callable[[], dict[str, Call | None]]
    rivals: tuple[str, ...]
    unit: str = "call"
    threads: int = 1


JOBS: list[Job] = []


def add(section, name, rivals, build, *arguments, unit="call", threads=1):
    JOBS.append(Job(section, name, partial(build, *arguments), tuple(rivals.split()), unit, threads))


def jax_softmax(scores, axis):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, array = jax.jit(lambda s: jax.nn.softmax(-0.5 * s, axis=axis)), jax.numpy.asarray(scores)
    return Call(lambda: compiled(array).block_until_ready())


def weights(shape, spread, axis=-1, step=1):
    scores = (spread * np.random.default_rng(0).random(shape))[..., ::step]
    return {
        OURS: Call(lambda: akaike.weights(scores, axis=axis)),
        "NumPy": Call(lambda: yardsticks.weights(scores if axis == -1 else scores.T)),
        "SciPy": Call(lambda: special.softmax(-0.5 * scores, axis=axis)),
        "JAX": jax_softmax(scores, axis),
    }


for spread in (30, 5000):
    for shape in [(3,), (100,), (4096,), (10**6,), (10**7,), (10_000, 1024)]:
        size = " x ".join(f"{length:,}" for length in shape)
        add(
            "Weights", f"`weights`, {size}, scores over {spread:,}", "NumPy SciPy JAX", weights, shape, spread
        )
add("Weights", "`weights`, 100,000 x 6", "NumPy SciPy JAX", weights, (100_000, 6), 30)
add("Weights", "`weights`, 700 x 3,000, `axis=0`", "NumPy SciPy JAX", weights, (700, 3000), 30, 0)
add("Weights", "`weights`, every third of 300,000", "NumPy SciPy JAX", weights, (300_000,), 30, -1, 3)


def array_call(name, models):
    rng = np.random.default_rng(0)
    scores, k, included = (
        30 * rng.random(models),
        rng.integers(1, 9, models) * 1.0,
        rng.random((models, 12)) < 0.7,
    )
    included[0], bits = True, max(models.bit_length() - 1, 2)

    def scaled():
        masked = yardsticks.weights(scores)[:, None] * included
        return masked / masked.sum(axis=0)

    def matrix():
        ids = np.arange(2**bits, dtype=np.uint32).view(np.uint8).reshape(-1, 4)
        return np.unpackbits(ids, axis=1, count=bits, bitorder="little").view(bool)

    ours, theirs = {
        "score": (
            lambda: akaike.score(scores, k, 50, criterion="aicc"),
            lambda: -2 * scores + 2 * k + 2 * k * (k + 1) / (49 - k),
        ),
        "delta": (lambda: akaike.delta(scores), lambda: scores - scores.min()),
        "relative_likelihood": (
            lambda: akaike.relative_likelihood(scores),
            lambda: np.exp(0.5 * (scores.min() - scores)),
        ),
        "log_weights": (
            lambda: akaike.log_weights(scores),
            lambda: (logs := 0.5 * (scores.min() - scores)) - np.log(np.exp(logs).sum()),
        ),
        "scaled_weights": (lambda: akaike.scaled_weights(scores, included), scaled),
        "subset_matrix": (lambda: akaike.subset_matrix(bits), matrix),
    }[name]
    return {OURS: Call(ours), "NumPy": Call(theirs)}


for name in ("score", "delta", "relative_likelihood", "log_weights", "scaled_weights", "subset_matrix"):
    for models in (16, 2**18):
        add("Other array calls", f"`{name}`, {models:,} models", "NumPy", array_call, name, models)


def combine(models, p, variance):
    rng = np.random.default_rng(0)
    scores, included = 30 * rng.random(models), rng.random((models, p)) < 0.5
    estimates, se = rng.random((2, models, p))
    yardstick = yardsticks.scaled_buckland if variance == "buckland" else yardsticks.scaled_revised
    return {
        OURS: Call(
            lambda: akaike.combine(scores, estimates, se, included=included, scaled=True, variance=variance)
        ),
        "Numba": Call(lambda: yardstick(scores, estimates, se, included)),
        "reading": Call(
            lambda: [array.view(np.uint64).max() for array in (scores, estimates, se, included.ravel())]
        ),
    }


for variance in ("buckland", "revised"):
    for models, p in [(4096, 20), (10**6, 20), (1000, 7)]:
        rivals = "Numba reading" if models == 10**6 else "Numba"
        add(
            "Combining",
            f"`combine`, {models:,} x {p}, scaled, {variance}",
            rivals,
            combine,
            models,
            p,
            variance,
        )


def sample_of_subsets(p, count):
    return np.random.default_rng(0).random((count, p)) < 0.5


def statsmodels_loop(x, y, fit, count):
    designs = [np.column_stack([np.ones(len(y)), x[:, row]]) for row in sample_of_subsets(x.shape[1], count)]
    return Call(
        lambda: [(result.llf, result.bse) for result in (fit(y, design) for design in designs)], count
    )


def mumin(x, y, family):
    return Call(lambda: dredge(x, y, family), 2**TERMS) if shutil.which("Rscript") else None


def linear(n, p, options=None, effect=0.0):
    x, y = yardsticks.problem("gaussian", n, p, effect)
    some = min(p, 20)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y, **options or {}).params, 2**p),
        "Numba": Call(lambda: yardsticks.linear(x[:, :some], y), 2**some)
        if p > 25
        else Call(lambda: yardsticks.linear(x, y), 2**p),
        "statsmodels": statsmodels_loop(x, y, lambda y, x: sm.OLS(y, x).fit(), 20),
        "MuMIn": mumin(x, y, "gaussian"),
    }


add("Linear models", "n = 200, p = 10", "Numba statsmodels MuMIn", linear, 200, 10, unit="model")
for p in (15, 20, 22, 24):
    add(
        "Linear models",
        f"n = 500, p = {p}, noise",
        "Numba" + " statsmodels MuMIn" * (p == 20),
        linear,
        500,
        p,
        unit="model",
    )
for threads in (1, 2):
    add(
        "Linear models",
        f"n = 500, p = 30, noise, {threads} thread" + "s" * (threads > 1),
        "",
        linear,
        500,
        30,
        unit="model",
        threads=threads,
    )
weighted = {"criterion": "bic", "var_weights": np.linspace(1, 2, 777), "prior": 0.3}
add(
    "Linear models",
    "n = 777, p = 21, BIC, weights, prior",
    "Numba",
    linear,
    777,
    21,
    weighted,
    0.1,
    unit="model",
)
add("Linear models", "n = 1,000,000, p = 12", "Numba", linear, 10**6, 12, unit="model")


def strong():
    x, noise = yardsticks.problem("gaussian", 500, 40)
    y = noise + x[:, ::2].sum(axis=1)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y).params),
        "p=24": Call(lambda: akaike.average_arrays(x[:, :24], noise).params),
    }


add("Linear models", "n = 500, p = 40 of which 20 strong", "p=24", strong)


def constrained(formula, n, p, options):
    x, y = yardsticks.problem("gaussian", n, p, 0.1)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    if "f" in formula:
        data = data.assign(f=np.arange(n) % 4, g=np.arange(n) % 7).astype({"f": "category", "g": "category"})
    count = akaike.average(formula, data, **options).n_models
    return {
        OURS: Call(lambda: akaike.average(formula, data, **options).params, count),
        "statsmodels": statsmodels_loop(
            x[:, : 60 if "candidates" in options and p == 60 else 6], y, lambda y, x: sm.OLS(y, x).fit(), 20
        ),
    }


for label, *case in [
    ("factors and interactions", "y ~ (f + g + x0 + x1 + x2)**2 + x3 + x4 + x5 + x6", 600, 7, {}),
    ("200 terms, `max_size=2`", "y ~ .", 150, 200, {"candidates": akaike.Subsets(max_size=2)}),
    ("40 terms, `max_size=5`", "y ~ .", 300, 40, {"candidates": akaike.Subsets(max_size=5)}),
    ("60 terms, nested", "y ~ .", 300, 60, {"candidates": "nested"}),
]:
    add("Linear models", f"formula, {label}", "statsmodels", constrained, *case, unit="model")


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
        add("GLMs", f"{family}, {link}, n = {n:,}, p = {p}", rivals, glm, family, link, n, p, unit="model")
for n in (10**5, 10**6):
    add(
        "GLMs",
        f"binomial, logit, n = {n:,}, p = 8",
        "statsmodels",
        glm,
        "binomial",
        "logit",
        n,
        8,
        unit="model",
    )
for family, link in [
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("negative_binomial", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
    ("inverse_gaussian", "log"),
]:
    for n in (500, 5000):
        add(
            "GLMs",
            f"{family}, {link}, n = {n:,}, p = 11",
            "statsmodels",
            glm,
            family,
            link,
            n,
            11,
            unit="model",
        )


def cox(n, p, rows, effect=0.0):
    """30% of the rows are censored. With ties there are a few hundred distinct times."""
    x, _ = yardsticks.problem("gaussian", n, p)
    rng = np.random.default_rng(0)
    time, status = rng.exponential(np.exp(-effect * x[:, ::3].sum(axis=1))), rng.random(n) < 0.7
    y = np.column_stack([time if rows == "no ties" else np.ceil(100 * time), status])
    if rows == "ties, half enter late":
        y = np.column_stack([np.floor(y[:, 0] * rng.random(n)) * (rng.random(n) < 0.5), y])
    models = sample_of_subsets(p, 100 if n < 10**5 else 4)
    return {
        OURS: Call(lambda: akaike.average_arrays(x, y, family="cox").params, 2**p),
        "survival": Call(cox_fits(x, y, models), len(models)) if shutil.which("Rscript") else None,
    }


for rows in ("no ties", "ties", "ties, half enter late"):
    add("Cox models", f"n = 500, p = 10, {rows}", "survival", cox, 500, 10, rows, unit="model")
add(
    "Cox models",
    "n = 500, p = 10, no ties, four effects",
    "survival",
    cox,
    500,
    10,
    "no ties",
    0.3,
    unit="model",
)
for rows in ("no ties", "ties"):
    for n in (10**4, 10**5, 10**6):
        add("Cox models", f"n = {n:,}, p = 6, {rows}", "survival", cox, n, 6, rows, unit="model")


def likelihood(n, p):
    x, y = yardsticks.problem("binomial", n, p, 0.3)
    design = np.column_stack([np.ones(n), x])

    def loglik(theta):
        eta = design @ theta
        return y @ eta - np.logaddexp(0, eta).sum()

    def cold_fit(row):
        free = np.flatnonzero(np.r_[True, row])
        expand = np.eye(p + 1)[:, free]
        found = optimize.minimize(lambda theta: -loglik(expand @ theta), np.zeros(len(free)))
        return approx_hess(found.x, lambda theta: loglik(expand @ theta))

    start = {f"b{j}": 0.0 for j in range(p + 1)}
    return {
        OURS: Call(lambda: akaike.average_likelihood(loglik, start, n=n, keep=["b0"]).params, 2**p),
        "SciPy": Call(lambda: [cold_fit(row) for row in sample_of_subsets(p, 50)], 50),
    }


def compare(count):
    rng = np.random.default_rng(0)
    fits = [akaike.Fit(loglik=-100 * rng.random(), k=3, nobs=50) for _ in range(count)]
    return {OURS: Call(lambda: akaike.compare(fits).table(), count)}


add(
    "Other models",
    "`average_likelihood`, logistic, n = 500, p = 10",
    "SciPy",
    likelihood,
    500,
    10,
    unit="model",
)
for count in (10_000, 100_000):
    add("Other models", f"`compare` and `table`, {count:,} fits", "", compare, count, unit="model")


def asymptotic():
    x, y = yardsticks.problem("gaussian", 500, 10)
    fit, design = akaike.average_arrays(x, y), np.column_stack([np.ones(500), x])
    options = {"method": "asymptotic", "true_model": [], "rng": 0}
    return {
        OURS: Call(lambda: fit.conf_int(**options), 10_000 * 1024),
        "NumPy": Call(lambda: yardsticks.limit_law(design.T @ design, 10_000), 10_000 * 1024),
    }


def afresh(fit):
    """The fit without the intervals and best models that earlier calls left in it."""
    fit._source._passes._kept.clear()
    return akaike.Average(fit._source)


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


add(
    "Intervals and reports",
    "`asymptotic`, 10,000 draws, 1,024 models",
    "NumPy",
    asymptotic,
    unit="model and draw",
)
for method in ("buckland", "mata"):
    add(
        "Intervals and reports",
        f"`{method}`, 2^20 linear models",
        "NumPy",
        streamed,
        method,
        20,
        unit="model",
    )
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
    add("Intervals and reports", label, rival, after_fit, *case)


def bootstrap(family, p, count, kind="pairs"):
    x, y = yardsticks.problem(family, 200, p, 0.2)
    fit, rng = akaike.average_arrays(x, y, family=family), np.random.default_rng(0)
    average = yardsticks.linear if family == "gaussian" else partial(yardsticks.glm, family=family)

    def loop():
        return [
            average(x[rows], y[rows]) for rows in (rng.integers(200, size=200) for _ in range(count // 10))
        ]

    return {
        OURS: Call(lambda: fit.bootstrap(count, kind=kind, rng=0).bse, count),
        "Numba" if family == "gaussian" else "NumPy": Call(loop, count // 10),
    }


add("Bootstrap", "linear, pairs, n = 200, p = 10", "Numba", bootstrap, "gaussian", 10, 2000, unit="replicate")
add(
    "Bootstrap",
    "linear, wild, n = 200, p = 13",
    "Numba",
    bootstrap,
    "gaussian",
    13,
    2000,
    "wild",
    unit="replicate",
)
add("Bootstrap", "logistic, pairs, n = 200, p = 8", "NumPy", bootstrap, "binomial", 8, 500, unit="replicate")
add(
    "Bootstrap",
    "logistic, pairs, n = 200, p = 8, 2 threads",
    "",
    bootstrap,
    "binomial",
    8,
    500,
    unit="replicate",
    threads=2,
)
