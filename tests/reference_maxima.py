"""Independent maxima of GLMs with awkward links, by SciPy from several starts and under constraints."""

import numpy as np
from scipy import optimize, special

#: The means stay this far inside their range.
_MARGIN = 1e-11


def precision(family, y, mean):
    """The reciprocal of the dispersion, at its maximum."""
    if family == "gamma":
        gap = np.nan_to_num(np.mean(y / mean - 1 - np.log(y / mean)), nan=1e8).clip(1e-8, 1e8)
        return optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 0.25 / gap, 2 / gap)
    if family == "inverse_gaussian":
        return 1 / np.mean((y / mean - 1) ** 2 / y)
    return 1 / np.mean((y - mean) ** 2) if family == "gaussian" else 1.0


def loglik(family, link, y, eta, alpha=0.0):
    """With any dispersion at its maximum. `alpha` is the negative binomial's 1 / theta."""
    mean = np.exp(eta) if link == "log" else 1 / eta if link == "inverse" else eta
    if family == "binomial":
        return np.sum(y * eta + special.xlog1py(1 - y, -mean))
    if family in ("poisson", "negative_binomial"):
        below = np.arange(y.max())
        rising = np.sum(np.log1p(alpha * below) * (y[:, None] > below))
        spread = mean if alpha < 1e-12 else (y + 1 / alpha) * np.log1p(alpha * mean)
        return rising + np.sum(special.xlogy(y, mean) - spread - special.gammaln(y + 1))
    shape = precision(family, y, mean)
    if family == "gamma":
        return np.sum(shape * (np.log(shape * y / mean) - y / mean) - special.gammaln(shape) - np.log(y))
    constant = 0 if family == "gaussian" else -1.5 * np.log(y).sum()
    return constant - len(y) / 2 * (np.log(2 * np.pi / shape) + 1)


@np.errstate(all="ignore")
def highest(family, link, x, y, starts=1, seed=0):
    """The highest log-likelihood found, for a design whose first column is ones."""
    rng, k, extra = np.random.default_rng(seed), x.shape[1], int(family == "negative_binomial")
    inward = 1 if link != "log" else -1 if family == "binomial" else 0
    level = {"identity": y.mean(), "log": np.log(np.abs(y).mean()), "inverse": 1 / np.abs(y).mean()}[link]
    rows = np.block(
        [[inward * x, np.zeros((len(x), extra))], [np.zeros((extra, k)), np.ones((extra, extra))]]
    )
    constraints = [optimize.LinearConstraint(rows, _MARGIN, np.inf)] if inward else []

    def predictors(theta):
        eta = x @ theta[:k]
        return inward * np.maximum(inward * eta, _MARGIN) if inward else eta

    def cost(theta):
        value = -loglik(family, link, y, predictors(theta), *theta[k:].clip(0))
        return np.nan_to_num(value, nan=1e10, posinf=1e10)

    def gradient(theta):
        """In closed form, as finite differences would take the means out of their range."""
        eta, alpha = predictors(theta), theta[k:].clip(0).sum()
        by_link = {"identity": (eta, 1), "log": (np.exp(eta), np.exp(eta)), "inverse": (1 / eta, -(eta**-2))}
        mean, slope = by_link[link]
        power = {"gaussian": 0, "gamma": 2, "inverse_gaussian": 3}.get(family, 1)
        variance = mean**power * (-np.expm1(eta) if family == "binomial" else 1 + alpha * mean)
        residual = np.where(y == 1, -np.expm1(eta), y - mean) if link == "log" else y - mean
        by_alpha = [(cost(theta + 1e-7 * np.eye(k + 1)[k]) - cost(theta)) / 1e-7] if extra else []
        return np.r_[-(residual * slope / variance) @ x * precision(family, y, mean), by_alpha]

    best = -np.inf
    for attempt in range(starts):
        start = np.r_[level, np.zeros(k - 1), [0.5] * extra]
        move = rng.normal(size=k) * (attempt > 0)
        if inward and attempt:
            move *= rng.uniform(0.5, 1) * abs(level) / np.abs(x @ move).max()
        start[:k] += move
        options = {"ftol": 1e-13, "maxiter": 500}
        found = optimize.minimize(
            cost, start, jac=gradient, method="SLSQP", constraints=constraints, options=options
        )
        if (rows @ found.x > -1e-8).all():
            best = max(best, -found.fun)
    return best


def simulate_awkward(family, link, n, p, seed):
    """Means that come near the edge of their range, or so much noise that there can be several maxima."""
    rng = np.random.default_rng([seed, n, p])
    x = rng.normal(size=(n, p)) if seed % 3 else rng.integers(-1, 2, (n, p)).astype(float)
    z = x[:, 0].clip(-3, 3)
    draw = {
        "binomial": lambda: rng.random(n) < special.expit(1 + 2 * z),
        "poisson": lambda: rng.poisson(np.maximum(1 + 2 * z, 0)),
        "negative_binomial": lambda: rng.poisson(np.maximum(2 + 3 * z, 0.1) * rng.gamma(1, 1, n)),
        "gamma": lambda: (4 + z) * rng.gamma(1, 1, n),
        "inverse_gaussian": lambda: rng.wald(np.exp(z) if link != "identity" else 4 + z, 3),
        "gaussian": lambda: np.exp(z / 2) * rng.gamma(1, 1, n),
    }
    return x, draw[family]().astype(float)
