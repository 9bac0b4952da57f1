"""Independent answers: each candidate fitted on its own, and the formulas written out directly."""

import itertools
from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats

LINKS = {
    "identity": sm.families.links.Identity,
    "log": sm.families.links.Log,
    "inverse": sm.families.links.InversePower,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}
FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
}


def simulate(family, n, p, effect=0.3, seed=0):
    """Correlated predictors, of which every third has an effect."""
    rng = np.random.default_rng([seed, n, p])
    x = rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))
    eta = 0.2 + x[:, ::3] @ (effect * (-1.0) ** np.arange(len(range(0, p, 3))))
    draw = {
        "gaussian": lambda: eta + rng.standard_normal(n),
        "binomial": lambda: rng.random(n) < special.expit(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(eta) * rng.gamma(8, 1 / 8, n),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta), 20),
    }
    return x, draw[family]().astype(float)


def subsets(q):
    return np.array(list(itertools.product([False, True], repeat=q)), bool).reshape(2**q, q)


def least_squares(x, y, weights=None):
    """Log-likelihood, k, coefficients, covariance and degrees of freedom, by QR."""
    n, k = x.shape
    root = np.ones(n) if weights is None else np.sqrt(weights)
    q, r = np.linalg.qr(x * root[:, None])
    inverse, effects = np.linalg.inv(r), q.T @ (y * root)
    rss = np.sum((y * root - q @ effects) ** 2)
    loglik = -n / 2 * (np.log(2 * np.pi * rss / n) + 1) + np.log(root).sum()
    return loglik, k + 1, inverse @ effects, rss / (n - k) * inverse @ inverse.T, n - k


def glm(family, link, weights=None, offset=None):
    """A fitter like `least_squares`, on statsmodels, with dispersions maximised by SciPy."""

    def maximum(loglik):
        found = optimize.minimize_scalar(
            lambda log: -loglik(np.exp(log)), bounds=(-12, 12), options={"xatol": 1e-9}
        )
        return -found.fun

    def fit(x, y):
        n, k = x.shape
        w = np.ones(n) if weights is None else weights

        def irls(distribution):
            model = sm.GLM(y, x, distribution, offset=offset, var_weights=weights)
            flat = np.eye(k)[0] * distribution.link(y.mean())
            start = model.fit(start_params=flat, tol=1e-13, maxiter=300).params
            return model.fit(start_params=start, tol=1e-14, tol_criterion="params", maxiter=300)

        def theta_score(theta, mu):
            gammas = special.digamma(y + theta) - special.digamma(theta)
            return w @ (gammas - np.log1p(mu / theta) + (mu - y) / (mu + theta))

        if family == "negative_binomial":
            theta = 1.0
            for _ in range(12):
                result = irls(sm.families.NegativeBinomial(LINKS[link](), 1 / theta))
                theta = optimize.brentq(theta_score, 1e-3, 1e5, (result.mu,))
            loglik = w @ stats.nbinom.logpmf(y, theta, theta / (theta + result.mu))
            return loglik, k + 1, result.params, result.cov_params(), np.inf
        result = irls(FAMILIES[family](LINKS[link]()))
        mu = result.mu
        densities = {
            "gaussian": lambda s: stats.norm.logpdf(y, mu, np.sqrt(s / w)),
            "gamma": lambda s: stats.gamma.logpdf(y, w / s, scale=mu * s / w),
            "inverse_gaussian": lambda s: stats.invgauss.logpdf(y, mu * s / w, scale=w / s),
        }
        if family not in densities:
            return result.llf, k, result.params, result.cov_params(), np.inf
        return maximum(lambda s: densities[family](s).sum()), k + 1, result.params, result.cov_params(), n - k

    return fit


@dataclass
class Models:
    """Every candidate's fit, with the intercept first."""

    present: np.ndarray
    loglik: np.ndarray
    k: np.ndarray
    params: np.ndarray
    cov: np.ndarray
    df: np.ndarray
    score: np.ndarray
    log_weight: np.ndarray

    @property
    def weight(self):
        return special.softmax(self.log_weight)

    @property
    def se(self):
        return np.sqrt(np.diagonal(self.cov, axis1=1, axis2=2))

    @property
    def scaled_weights(self):
        return special.softmax(np.where(self.present, self.log_weight[:, None], -np.inf), axis=0)

    def full(self):
        mean = self.weight @ self.params
        gaps = self.params - mean
        return mean, np.einsum("m,mij->ij", self.weight, self.cov + gaps[:, :, None] * gaps[:, None, :])

    def scaled(self):
        mean = (self.scaled_weights * self.params).sum(axis=0)
        return mean, np.sqrt((self.scaled_weights * (self.se**2 + (self.params - mean) ** 2)).sum(axis=0))


def fit_all(x, y, included=None, fitter=least_squares, criterion="aic", log_prior=0.0):
    n, p = x.shape
    included = subsets(p) if included is None else included
    present, design = (
        np.column_stack([np.ones(len(included), bool), included]),
        np.column_stack([np.ones(n), x]),
    )
    loglik, k, df = np.zeros((3, len(present)))
    params, cov = np.zeros(present.shape), np.zeros((len(present), p + 1, p + 1))
    for m, columns in enumerate(present):
        loglik[m], k[m], params[m, columns], cov[m][np.ix_(columns, columns)], df[m] = fitter(
            design[:, columns], y
        )
    each = {"aic": 2, "aicc": 2 * n / (n - k - 1), "bic": np.log(n), "hqic": 2 * np.log(np.log(n))}
    score = -2 * loglik + k * each.get(criterion, criterion)
    return Models(present, loglik, k, params, cov, df, score, log_prior - score / 2)


def assert_matches(fit, models, tolerance=1e-9):
    """Estimates agree to this many standard errors, and everything else to this relative error."""
    mean, cov = models.full()
    se = np.sqrt(cov.diagonal())
    scaled_mean, scaled_se = models.scaled()
    assert fit.n_models - fit.n_skipped == len(models.score)
    np.testing.assert_array_less(np.abs(fit.params - mean), tolerance * (se + np.abs(mean)) + 1e-300)
    np.testing.assert_allclose(fit.bse, se, rtol=tolerance, atol=1e-150)
    np.testing.assert_array_less(np.abs(fit.cov_params() - cov), tolerance * np.outer(se, se) + 1e-300)
    np.testing.assert_array_less(
        np.abs(fit.scaled.params - scaled_mean), tolerance * (scaled_se + np.abs(scaled_mean))
    )
    np.testing.assert_allclose(fit.scaled.bse, scaled_se, rtol=tolerance)
    if len(fit.importance) == models.present.shape[1] - 1:
        np.testing.assert_allclose(
            fit.importance, (models.weight @ models.present)[1:], rtol=tolerance, atol=1e-300
        )
    table, order = fit.table(top=30), np.argsort(-models.log_weight)[:30]
    np.testing.assert_allclose(table["score"], models.score[order], rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(table["weight"], models.weight[order], atol=tolerance)
