"""Times mixed models beside `glmm`, lme4 and, for the simplest, Numba code.

Times are the processor's. lme4 is left out unless `Rscript` is on the path.
"""

import subprocess
import tempfile
import time
import warnings
from functools import partial

import glmm
import numpy as np
import pandas as pd
from scipy import special

import akaike
from benches.mixed.yardstick import random_intercept
from benches.pages import duration, replace_section
from benches.r_packages import HAS_R

TERMS = [f"x{j}" for j in range(12)]
#: The others fit one model at a time, and are timed on candidates of average size.
#: `glmm` needs the slope's variable among them.
SAMPLE = [["x0", *TERMS[first : first + 5]] for first in (1, 3, 5, 7)]
#: The random part, the family, the rows, the levels of each factor, and the slopes' standard deviation.
JOBS = {
    "`(1 \\| g)`": ("(1 | g)", "gaussian", 500, [40], 0),
    "`(x \\| g)`": ("(1 + x0 | g)", "gaussian", 500, [40], 0.4),
    "crossed, n = 5,000, 100 x 50 levels": ("(1 | g) + (1 | h)", "gaussian", 5000, [100, 50], 0),
    "logistic, `(1 \\| g)`": ("(1 | g)", "binomial", 500, [40], 0),
    "Poisson, `(1 \\| g)`": ("(1 | g)", "poisson", 500, [40], 0),
    "negative binomial, `(1 \\| g)`": ("(1 | g)", "negative_binomial", 500, [40], 0),
    "logistic, `(x \\| g)`": ("(1 + x0 | g)", "binomial", 500, [40], 0.4),
    "Poisson, `(x \\| g)`": ("(1 + x0 | g)", "poisson", 500, [40], 0.4),
    "`(x \\| g)`, slopes that do not vary": ("(1 + x0 | g)", "gaussian", 500, [40], 0),
    "`(1 \\| g)`, 10 groups": ("(1 | g)", "gaussian", 500, [10], 0),
    "`(x \\| g)`, 10 groups": ("(1 + x0 | g)", "gaussian", 500, [10], 0.4),
    "logistic, `(1 \\| g)`, 10 groups": ("(1 | g)", "binomial", 500, [10], 0),
}


def simulate(family, n, levels, slopes=0.0, terms=TERMS, nested=False):
    """Three terms have effects of a few standard errors, so that no candidate is pruned."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, len(terms))), columns=terms)
    eta = data[terms[:3]].to_numpy() @ [4, 3, 2] / np.sqrt(n)
    for name, count, deviation in zip("gh", levels, [0.7, 0.5], strict=False):
        data[name] = data["g"] % count if nested and name == "h" else rng.integers(count, size=n)
        eta += deviation * rng.normal(size=count)[data[name]]
    eta += slopes * rng.normal(size=levels[0])[data["g"]] * data["x0"].to_numpy()
    draw = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta + 0.5)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 0.5) * rng.gamma(2, 0.5, n)),
    }
    return data.assign(y=draw[family]())


def formula(terms, random):
    return f"y ~ {' + '.join(terms)} + {random}"


def best_time(call, seconds=0.3):
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def glmm_time(data, formulas, family):
    """A fit's time, without the tests that an average does not need."""
    columns = {name: data[name].to_numpy(str if name in "gh" else float) for name in data}
    options = {"reml": False, "satterthwaite": False, "anova_test": "Wald"}
    fits = [partial(glmm.fit, columns, each, family.replace("_", ""), **options) for each in formulas]
    with warnings.catch_warnings(action="ignore"):
        return np.mean([best_time(fit, 0.05) for fit in fits])


def lme4_time(data, formulas, family):
    """A fit's time, after a first one that loads the code. None without R."""
    if not HAS_R:
        return None
    call = {"gaussian": "lmer(f, d, REML = FALSE)", "negative_binomial": "glmer.nb(f, d)"}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        data.to_csv(file.name, index=False)
        code = f"""library(lme4); d <- read.csv("{file.name}")
            invisible(glmer(cbind(incidence, size - incidence) ~ (1 | herd), cbpp, binomial))
            invisible(lmer(Yield ~ (1 | Batch), Dyestuff))
            fit <- function(f) {call.get(family, f"glmer(f, d, {family})")}
            cat(sum(system.time(for (f in c({", ".join(formulas)})) fit(f))[1:2]))"""
        output = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True, check=True)
    return float(output.stdout) / len(formulas)


def numba_time(data, fit):
    """A model's time, once the code is seen to give this average."""
    call = partial(random_intercept, data[TERMS].to_numpy(), data["y"].to_numpy(), data["g"].to_numpy())
    np.testing.assert_allclose((call() - np.array([fit.params, fit.bse])) / fit.bse.to_numpy(), 0, atol=1e-3)
    return best_time(call) / 2 ** len(TERMS)


def measure(name):
    random, family, n, levels, slopes = JOBS[name]
    data, formulas = simulate(family, n, levels, slopes), [formula(terms, random) for terms in SAMPLE]
    average = partial(akaike.average, formula(TERMS, random), data, family=family, threads=1)
    own = best_time(average) / 2 ** len(TERMS)
    cells = [name, duration(own)]
    by_hand = numba_time(data, average()) if (random, family) == ("(1 | g)", "gaussian") else None
    for other in by_hand, glmm_time(data, formulas, family), lme4_time(data, formulas, family):
        cells += [duration(other), f"{other / own:,.{int(other < 10 * own)}f}x"] if other else ["", ""]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    header = "| model | akaike, a model | Numba | speed-up | `glmm` | speed-up | lme4 | speed-up |"
    lines = [header, "|---" * 8 + "|"]
    for name in JOBS:
        lines.append(measure(name))
        print(lines[-1], flush=True)
    replace_section("timings.md", "mixed speed", "\n".join(lines))
