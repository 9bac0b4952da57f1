"""Runs MuMIn and survival in one R process, so that they are timed as the other alternatives are."""

import subprocess
import tempfile
from functools import cache

import numpy as np

#: MuMIn's time for each model does not depend on their number, so it gets only this many terms.
TERMS = 8


@cache
def _r_process():
    listen = (
        'library(MuMIn); library(survival); s <- file("stdin", "r"); '
        'while (length(l <- readLines(s, 1))) { eval(parse(text = l)); cat("\\n"); flush(stdout()) }'
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(["Rscript", "-e", listen], text=True, bufsize=1, **pipes)


def _run(code):
    process = _r_process()
    process.stdin.write(code + "\n")
    if not process.stdout.readline():
        raise RuntimeError("R stopped: are MuMIn and survival installed?")


def dredge(x, y, family):
    values = ",".join(map(str, np.column_stack([y, x[:, :TERMS]]).ravel()))
    model = (
        "lm(V1 ~ ., d, na.action = na.fail)"
        if family == "gaussian"
        else f"glm(V1 ~ ., {family}, d, na.action = na.fail)"
    )
    load = f"d <- as.data.frame(matrix(c({values}), {len(y)}, byrow = TRUE))"
    _run(f"{load}; a <- model.avg(dredge({model}, rank = 'AIC'))")


def cox_fits(x, y, models):
    """A call that fits these subsets, already in R, by the routine under `coxph`, with no residuals."""
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate([array.ravel("F") for array in (x, y, models)]).tofile(file.name)
        _run(
            f"f <- file('{file.name}', 'rb'); read <- function(n, p) matrix(readBin(f, 0, n * p), n); "
            f"x <- read{x.shape}; y <- do.call(Surv, asplit(read{y.shape}, 2)); m <- read{models.shape}; "
            "close(f); xs <- apply(m == 1, 1, function(j) x[, j, drop = FALSE], simplify = FALSE); "
            "control <- coxph.control()"
        )
    routine = "coxph.fit" if y.shape[1] == 2 else "agreg.fit"
    fit = f"{routine}(x, y, NULL, NULL, NULL, control, NULL, 'efron', NULL, resid = FALSE)"
    return lambda: _run(f"for (x in xs) {fit}")
