"""Cox's partial likelihood, written out a risk set at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize

from reference import Models, subsets


def simulate(seed, n=60, p=3, *, ties=False, late=False, strata=1, effect=0.5):
    """Columns x0, x1, ..., start, time, status, site and shift, which is an offset."""
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)), rng.integers(strata, size=n)
    time = rng.exponential(np.exp(0.3 * site - effect * x[:, 0]))
    start = time * rng.random(n) * (rng.random(n) < 0.6) * late
    if ties:
        start, time = np.floor(6 * start), np.ceil(6 * time)
    others = {"status": 1 * (rng.random(n) < 0.7), "site": site, "shift": 0.3 * rng.normal(size=n)}
    return pd.DataFrame(x).add_prefix("x").assign(start=start, time=time, **others)


@dataclass
class PartialLikelihood:
    """Of a frame like those of `simulate`."""

    data: pd.DataFrame

    def __post_init__(self):
        start, time, status, site = self.data[["start", "time", "status", "site"]].to_numpy().T
        self.offset = self.data["shift"].to_numpy()
        #: The stratum, time, events and risk set of each event time.
        self.sets = [
            (s, t, (site == s) & (time == t) & (status == 1), (site == s) & (start < t) & (t <= time))
            for s, t in sorted(set(zip(site[status == 1], time[status == 1], strict=True)))
        ]

    def _denominators(self, eta):
        """Efron's, each as its stratum and time, its log, and each row's share of it."""
        for stratum, time, events, at_risk in self.sets:
            top = eta[at_risk].max()
            risk = np.exp(np.where(at_risk, eta - top, -np.inf))
            for gone in np.arange(events.sum()) / events.sum():
                terms = risk * (1 - gone * events)
                yield stratum, time, top + np.log(terms.sum()), terms / terms.sum()

    def expand(self, x, params):
        """The log-likelihood, its gradient and the information."""
        eta, status = x @ params + self.offset, self.data["status"].to_numpy()
        loglik, gradient, information = status @ eta, status @ x, np.zeros((len(params),) * 2)
        for _, _, log, shares in self._denominators(eta):
            gaps = x - shares @ x
            loglik, gradient = loglik - log, gradient - shares @ x
            information += gaps.T @ (gaps * shares[:, None])
        return loglik, gradient, information

    def fit(self, x):
        """The log-likelihood at the maximum, the coefficients and their covariance."""
        params = np.zeros(x.shape[1])
        for _ in range(100):
            loglik, gradient, information = self.expand(x, params)
            step = np.linalg.solve(information, gradient)
            if step @ gradient < 1e-20:
                return loglik, params, np.linalg.inv(information)
            params = params + step / max(1, np.abs(step).max())
        raise AssertionError("no maximum")

    def fit_all(self, x):
        """Every subset of the columns, under AIC."""
        present, p = subsets(x.shape[1]), x.shape[1]
        loglik, params, cov = np.zeros(2**p), np.zeros((2**p, p)), np.zeros((2**p, p, p))
        for m, columns in enumerate(present):
            loglik[m], params[m, columns], cov[m][np.ix_(columns, columns)] = self.fit(x[:, columns])
        k = present.sum(axis=1)
        return Models(present, loglik, k, params, cov, np.full(2**p, np.inf), 2 * (k - loglik), loglik - k)

    def survival(self, x, params, times):
        """By time and row."""
        eta, site = x @ params + self.offset, self.data["site"].to_numpy()
        hazard = np.zeros((len(times), len(x)))
        for stratum, time, log, _ in self._denominators(eta):
            hazard += np.outer(time <= times, (site == stratum) * np.exp(eta - log))
        return np.exp(-hazard)

    def limits(self, x):
        """By coefficient: whether it can fall, and rise, while no event falls below its risk set."""
        pairs = [x[at_risk] - x[i] for _, _, events, at_risk in self.sets for i in np.flatnonzero(events)]
        pairs, axes = np.unique(np.concatenate(pairs), axis=0), np.eye(x.shape[1])

        def can_move(direction):
            return optimize.linprog(-direction, pairs, np.zeros(len(pairs)), bounds=(-1, 1)).fun < -1e-7

        return np.array([[can_move(-axis), can_move(axis)] for axis in axes])

    def supremum(self, x):
        def negated(params):
            loglik, gradient, _ = self.expand(x, params)
            return -loglik, -gradient

        return -optimize.minimize(negated, np.zeros(x.shape[1]), jac=True, options={"gtol": 1e-9}).fun
