"""Mixed models' likelihoods with dense matrices, maximised by SciPy."""

from types import SimpleNamespace

import numpy as np
from scipy import linalg, optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess3


class Effects:
    """Random terms, each given as its rows' groups and its columns."""

    def __init__(self, *terms):
        self.terms = [(np.unique(g, return_inverse=True)[1], np.column_stack(z)) for g, z in terms]
        self.start = np.concatenate([np.eye(z.shape[1])[np.tril_indices(z.shape[1])] for _, z in self.terms])

    def roots(self, theta):
        entries = iter(theta)
        for _, z in self.terms:
            root, places = np.zeros((z.shape[1],) * 2), np.tril_indices(z.shape[1])
            root[places] = [next(entries) for _ in places[0]]
            yield root

    def matrix(self, theta):
        """What multiplies independent standard normal effects."""
        return np.hstack(
            [
                np.eye(g.max() + 1)[g] * column[:, None]
                for (g, z), root in zip(self.terms, self.roots(theta), strict=True)
                for column in (z @ root).T
            ]
        )

    def sds(self, theta):
        return np.concatenate([np.linalg.norm(root, axis=1) for root in self.roots(theta)])


def _maximise(loglik, start):
    return optimize.minimize(lambda p: -loglik(p), start, jac="3-point", method="BFGS", tol=1e-6).x


def linear(x, y, effects, weights=1.0, restricted=False):
    """By ML or REML. The parameters are theta and the log of the residual standard deviation."""

    def at(p):
        u = effects.matrix(p[:-1])
        factor = linalg.cho_factor(u @ u.T + np.eye(len(y)) * np.exp(2 * p[-1]) / weights)
        covariance = np.linalg.inv(x.T @ linalg.cho_solve(factor, x))
        params = covariance @ x.T @ linalg.cho_solve(factor, y)
        solved = linalg.cho_solve(factor, y - x @ params)
        deviance = len(y) * np.log(2 * np.pi) + 2 * np.log(factor[0].diagonal()).sum() + solved @ y
        deviance -= restricted * np.linalg.slogdet(covariance)[1]
        return SimpleNamespace(
            loglik=-deviance / 2, params=params, covariance=covariance, eta=x @ params + u @ (u.T @ solved)
        )

    p = _maximise(lambda p: at(p).loglik, np.append(effects.start, 0))

    def satterthwaite_limits(contrast):
        def variance(p):
            return contrast @ at(p).covariance @ contrast

        gradient = approx_fprime(p, variance, centered=True).ravel()
        spread = gradient @ np.linalg.solve(-approx_hess3(p, lambda p: at(p).loglik, 1e-3), gradient)
        return stats.t.interval(
            0.95, 2 * variance(p) ** 2 / spread, contrast @ fit.params, variance(p) ** 0.5
        )

    fit = at(p)
    fit.sds, fit.limits = np.append(effects.sds(p[:-1]), np.exp(p[-1])), satterthwaite_limits
    return fit


def _rows(family, y, trials, eta, log_size):
    """Each row's log-likelihood, with its first derivative and its negated second."""
    if family == "binomial":
        mean = special.expit(eta)
        value = y * eta - trials * np.logaddexp(0, eta) + np.log(special.comb(trials, y))
        return value, y - trials * mean, trials * mean * (1 - mean)
    mean = np.exp(eta)
    if family == "poisson":
        return y * eta - mean - special.gammaln(y + 1), y - mean, mean
    size = np.exp(log_size)
    share = mean / (mean + size)
    value = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    value += y * np.log(share) + size * np.log1p(-share)
    return value, y - (y + size) * share, (y + size) * share * (1 - share)


def generalised(x, y, effects, family, weights=1.0, offset=0.0, trials=1):
    """By Laplace's approximation. The parameters are the coefficients, theta, and any log of a size."""
    k, has_size = x.shape[1], family == "negative_binomial"
    modes = np.zeros(effects.matrix(effects.start).shape[1])

    def at(p):
        u, step = effects.matrix(p[k:]), np.inf
        while np.abs(step).max() > 1e-12:
            eta = offset + x @ p[:k] + u @ modes
            value, score, curvature = (weights * each for each in _rows(family, y, trials, eta, p[-1]))
            hessian = np.eye(len(modes)) + (u.T * curvature) @ u
            step = np.linalg.solve(hessian, u.T @ score - modes)
            modes[:] += step / max(1, np.abs(u @ step).max())
        return value.sum() - modes @ modes / 2 - np.linalg.slogdet(hessian)[1] / 2, eta

    p = _maximise(lambda p: at(p)[0], np.r_[np.zeros(k), effects.start / 2, [0.0] * has_size])
    covariance = np.linalg.inv(-approx_hess3(p, lambda p: at(p)[0], 1e-3))[:k, :k]
    sds = np.append(effects.sds(p[k:]), [np.exp(-p[-1] / 2)] * has_size)
    loglik, eta = at(p)
    return SimpleNamespace(loglik=loglik, params=p[:k], covariance=covariance, eta=eta, sds=sds)
