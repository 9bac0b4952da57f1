"""Small random mixed models, and their maxima by dense NumPy algebra and SciPy from five starts."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

import akaike

#: Each random part, with its terms: the grouping, and the columns whose effects are correlated.
RANDOM_PARTS = {
    "(1 | g)": [("g", ["one"])],
    "(x0 | g)": [("g", ["one", "x0"])],
    "(x0 || g)": [("g", ["one"]), ("g", ["x0"])],
    "(1 | g/h)": [("g", ["one"]), ("gh", ["one"])],
    "(1 | g) + (1 | h)": [("g", ["one"]), ("h", ["one"])],
}
#: The reference's first standard deviations, which the effects take in turn.
STARTS = [(1.0, 1.0), (0.1, 0.1), (5.0, 5.0), (2.0, 0.1), (0.1, 2.0)]
#: For the gradient, by forward differences.
DIFFERENCE = 1e-6


@dataclass
class Problem:
    data: pd.DataFrame
    terms: list[str]
    random: str
    family: str

    def average(self):
        formula = f"y ~ {' + '.join(self.terms)} + {self.random}"
        return akaike.average(formula, self.data, family=self.family, criterion="aic", threads=1)


def draw(seed, groups=(5, 12)):
    """Unequal groups, variances that may be 0, and predictors that vary within or between groups."""
    rng = np.random.default_rng(seed)
    random = str(rng.choice(list(RANDOM_PARTS)))
    family = str(rng.choice(["gaussian", "binomial", "poisson"], p=[0.8, 0.1, 0.1]))
    n_groups, p = rng.integers(groups[0], groups[1] + 1), rng.integers(3, 7)
    typical_size = rng.uniform(4, 10) * (2 if family == "binomial" else 1)
    sizes = 1 + rng.poisson(typical_size * rng.dirichlet(np.full(n_groups, rng.choice([1, 10]))) * n_groups)
    g = np.repeat(np.arange(n_groups), sizes)
    n, n_inner = len(g), 2 if "/" in random else rng.integers(5, 13)
    h = rng.integers(n_inner, size=n)
    data = pd.DataFrame({"one": 1.0, "g": g, "h": h, "gh": g * n_inner + h})

    unit, eta = 1.0 if family == "gaussian" else 0.5, np.zeros(n)
    for j in range(p):
        between, within = rng.normal(size=n_groups)[g], rng.normal(size=n)
        share = rng.choice([0, 0, 0.5, 0.95, 1] if j else [0, 0.5])
        x = np.sqrt(share) * between + np.sqrt(1 - share) * within
        data[f"x{j}"] = x
        eta += unit * rng.choice([0, 0, 0.3, 1]) * x
        # An effect between groups that differs from that within them can give a second maximum.
        eta += unit * rng.choice([0, 2], p=[0.9, 0.1]) * between
    for grouping, columns in RANDOM_PARTS[random]:
        codes = data[grouping].to_numpy()
        for column in columns:
            effects = rng.choice([0, 0.3, 0.7, 1.5]) * rng.normal(size=codes.max() + 1)
            eta += unit * effects[codes] * data[column].to_numpy()
    if family == "gaussian":
        data["y"] = eta + rng.normal(size=n)
    else:
        data["y"] = rng.binomial(1, special.expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    return Problem(data, [f"x{j}" for j in range(p)], random, family)


def _design(problem):
    """For each entry of theta: the derivative of Z Lambda by it, and its effect if it is on the diagonal."""
    blocks, entries = [], []
    for grouping, columns in RANDOM_PARTS[problem.random]:
        indicators, first = pd.get_dummies(problem.data[grouping]).to_numpy(float), len(blocks)
        blocks += [indicators * problem.data[[column]].to_numpy() for column in columns]
        entries += [(a, b) for a in range(first, len(blocks)) for b in range(first, a + 1)]
    slopes = [
        np.hstack([blocks[a] if c == b else 0 * block for c, block in enumerate(blocks)]) for a, b in entries
    ]
    return np.array(slopes), [a if a == b else None for a, b in entries]


def _profiled(u, x, y):
    """The Gaussian log-likelihood at its best coefficients and variance, for each Z Lambda in `u`."""
    (count, n, q), fixed = u.shape, np.column_stack([x, y])
    columns = np.concatenate([u, np.broadcast_to(fixed, (count, *fixed.shape))], axis=2)
    penalty = np.diag(np.arange(columns.shape[2]) < q)
    logs = np.log(np.linalg.cholesky(columns.mT @ columns + penalty).diagonal(axis1=1, axis2=2))
    return -logs[:, :q].sum(axis=1) - n * logs[:, -1] - n / 2 * (1 + np.log(2 * np.pi / n))


def _laplace(u, fixed, y, family, modes):
    """Laplace's approximation for each Z Lambda and X beta. `modes` is a start, and is updated."""
    v = np.tile(modes, (len(u), 1))
    for _ in range(200):
        eta = np.minimum(fixed + (u @ v[..., None])[..., 0], 20)
        mean = special.expit(eta) if family == "binomial" else np.exp(eta)
        weights = mean * (1 - mean) if family == "binomial" else mean
        hessian = u.mT @ (weights[..., None] * u) + np.eye(len(modes))
        step = np.linalg.solve(hessian, u.mT @ (y - mean)[..., None] - v[..., None])
        longest = np.abs(u @ step).max()
        if longest < 1e-10:
            break
        v += step[..., 0] / max(1, longest / 2)
    else:
        return np.full(len(u), -1e10)
    modes[:] = v[0]
    rows = y * eta - (np.logaddexp(0, eta) if family == "binomial" else mean + special.gammaln(y + 1))
    return rows.sum(axis=1) - (v**2).sum(axis=1) / 2 - np.linalg.slogdet(hessian)[1] / 2


def maximum(problem, terms):
    """The highest log-likelihood that the five starts reach."""
    x, y = problem.data[["one", *terms]].to_numpy(), problem.data["y"].to_numpy(float)
    slopes, effects = _design(problem)
    m, modes = len(slopes), np.zeros(slopes.shape[2])
    is_linear = problem.family == "gaussian"

    def objective(point):
        points = point + DIFFERENCE * np.eye(len(point) + 1, len(point), -1)
        u = np.tensordot(points[:, :m], slopes, 1)
        values = (
            _profiled(u, x, y) if is_linear else _laplace(u, points[:, m:] @ x.T, y, problem.family, modes)
        )
        return -values[0], (values[0] - values[1:]) / DIFFERENCE

    def climb(start):
        point = [0 if a is None else start[a % 2] for a in effects] + [0] * (0 if is_linear else x.shape[1])
        bounds = [(-100, 100) if is_linear else (-15, 15)] * len(point)
        modes[:] = 0
        return -optimize.minimize(objective, point, jac=True, bounds=bounds, tol=1e-7).fun

    return max(map(climb, STARTS))


def compare(problem, seed, count):
    """The average, and how far `count` candidates, chosen at random, are below their reference maxima."""
    with warnings.catch_warnings(action="ignore", category=akaike.AkaikeWarning):
        average = problem.average()
        table = average.table(None)
    chosen = table.sample(count, random_state=seed)
    maxima = np.array([maximum(problem, terms) for terms in chosen["terms"]])
    return average, maxima - chosen["loglik"].to_numpy()
