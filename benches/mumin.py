"""Runs MuMIn in one R process, so that it is timed as the other alternatives are."""

import subprocess
from functools import cache

import numpy as np

#: MuMIn's time for each model does not depend on their number, so it gets only this many terms.
TERMS = 8


@cache
def _r_process():
    listen = (
        'library(MuMIn); s <- file("stdin", "r"); '
        'while (length(l <- readLines(s, 1))) { eval(parse(text = l)); cat("\\n"); flush(stdout()) }'
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(["Rscript", "-e", listen], text=True, bufsize=1, **pipes)


def _run(code):
    process = _r_process()
    process.stdin.write(code + "\n")
    if not process.stdout.readline():
        raise RuntimeError("R stopped: is MuMIn installed?")


def dredge(x, y, family):
    values = ",".join(map(str, np.column_stack([y, x[:, :TERMS]]).ravel()))
    model = (
        "lm(V1 ~ ., d, na.action = na.fail)"
        if family == "gaussian"
        else f"glm(V1 ~ ., {family}, d, na.action = na.fail)"
    )
    load = f"d <- as.data.frame(matrix(c({values}), {len(y)}, byrow = TRUE))"
    _run(f"{load}; a <- model.avg(dredge({model}, rank = 'AIC'))")
