"""Runs R's packages in one R process, so that they are timed as the other alternatives are.

Each public function returns a call to time. Its data are in R by then.
"""

import itertools
import shutil
import subprocess
import tempfile
from functools import cache, partial

import numpy as np

HAS_R = shutil.which("Rscript") is not None
_SCOPES = itertools.count()


@cache
def _process():
    listen = (
        's <- file("stdin", "r"); '
        'while (length(l <- readLines(s, 1))) { eval(parse(text = l)); cat("\\n"); flush(stdout()) }'
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(["Rscript", "-e", listen], text=True, bufsize=1, **pipes)


def _run(scope, code):
    """The numbers that one line of code prints, in the R environment of this name."""
    process = _process()
    process.stdin.write(f"with({scope}, {{ {code} }})\n")
    if not (line := process.stdout.readline()):
        raise RuntimeError(f"R stopped, perhaps for want of a package, at: {code}")
    return np.array(line.split(), float)


def _with_matrices(package, **matrices):
    """Loads the package, and returns a function that runs code among these matrices."""
    scope = f"scope{next(_SCOPES)}"
    _run("globalenv()", f"library({package}); {scope} <- new.env()")
    for name, matrix in matrices.items():
        with tempfile.NamedTemporaryFile() as file:
            np.ravel(matrix, "F").astype(float).tofile(file.name)
            _run(scope, f"{name} <- matrix(readBin('{file.name}', 0, {matrix.size}), {len(matrix)})")
    return partial(_run, scope)


def dredge(x, y, family):
    """MuMIn's average of all subsets."""
    run = _with_matrices("MuMIn", yx=np.column_stack([y, x]))
    run("d <- as.data.frame(yx)")
    start = "lm(V1 ~ ." if family == "gaussian" else f"glm(V1 ~ ., {family}"
    return partial(run, f"model.avg(dredge({start}, d, na.action = na.fail), rank = 'AIC'))")


def cox_fits(x, y, models):
    """Fits these subsets by the routine under `coxph`, with no residuals."""
    run = _with_matrices("survival", x=x, y=y, models=models)
    run(
        "y <- do.call(Surv, asplit(y, 2)); control <- coxph.control(); "
        "designs <- apply(models == 1, 1, function(j) x[, j, drop = FALSE], simplify = FALSE)"
    )
    routine = "coxph.fit" if y.shape[1] == 2 else "agreg.fit"
    fit = f"{routine}(x, y, NULL, NULL, NULL, control, NULL, 'efron', NULL, resid = FALSE)"
    return partial(run, f"for (x in designs) {fit}")


def leaps(x, y, repeats):
    """Every subset's residual sum of squares, this many times over."""
    p = x.shape[1]
    search = f"regsubsets(x, c(y), nbest = choose({p}, {p // 2}), nvmax = {p}, really.big = TRUE)"
    return partial(_with_matrices("leaps", x=x, y=y), f"for (i in 1:{repeats}) {search}")


#: The unit information prior is the nearest to BIC. BMS is fastest when it keeps no table of models.
_BMS_OPTIONS = "g = 'UIP', mprior = 'uniform', nmodel = 0, user.int = FALSE"


def bms_enumeration(x, y):
    """BMS's average of all subsets."""
    run = _with_matrices("BMS", yx=np.column_stack([y, x]))
    return partial(run, f"bms(yx, mcmc = 'enumerate', {_BMS_OPTIONS})")


def bms_sampler(x, y):
    """BMS's MC3, as a function of the numbers of draws to discard and to keep. It gives the importances."""
    run = _with_matrices("BMS", yx=np.column_stack([y, x]))

    def importance(burn_in, draws, seed):
        fit = f"bms(yx, burn = {burn_in}, iter = {draws}, {_BMS_OPTIONS})"
        return run(f"set.seed({seed}); cat(coef({fit}, order.by.pip = FALSE)[, 'PIP'])")

    return importance
