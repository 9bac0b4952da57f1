"""The fastest Numba code that we could write for all subsets of a linear model with a random intercept.

With t the log of the variance ratio, the generalised cross-products of [X y] are those within the groups,
plus those of the means of the groups of each size s, times s / (1 + s e^t). Each model's profile likelihood
is maximised over t by successive parabolas, from the last model's maximum. It makes no checks, and looks for
no second maximum.
"""

import numba
import numpy as np

#: The first spacing in t, and a last step that leaves an error of about 1e-6 in a log-likelihood.
SPACING, LAST_STEP = 0.02, 5e-4


def random_intercept(x, y, groups):
    """The full averages under AIC and their standard errors, with the intercept first."""
    z, counts = np.column_stack([np.ones(len(y)), x, y]), np.bincount(groups)
    means = np.array([np.bincount(groups, column) for column in z.T]).T / np.maximum(counts, 1)[:, None]
    residuals, (sizes, n_groups) = z - means[groups], np.unique(counts, return_counts=True)
    between = np.stack([means[counts == size].T @ means[counts == size] for size in sizes], axis=2)
    return _average(residuals.T @ residuals, between, sizes * 1.0, n_groups * 1.0, len(y))


@numba.njit(fastmath=True, error_model="numpy")
def _profile(t, columns, sums, lower, shrunk):
    """The log-likelihood, less a constant. Leaves the cross-products' Cholesky factor in `lower`."""
    (within, between, sizes, n_groups, n), ratio, log_determinant = sums, np.exp(t), 0.0
    for s in range(len(sizes)):
        shrunk[s] = sizes[s] / (1 + sizes[s] * ratio)
        log_determinant += n_groups[s] * np.log(1 + sizes[s] * ratio)
    for i, a in enumerate(columns):
        for j in range(i + 1):
            entry = within[a, columns[j]]
            for s in range(len(sizes)):
                entry += shrunk[s] * between[a, columns[j], s]
            for m in range(j):
                entry -= lower[i, m] * lower[j, m]
            # The diagonal holds reciprocals.
            lower[i, j] = entry * lower[j, j] if j < i else 1 / np.sqrt(entry)
    return n * np.log(lower[len(columns) - 1, len(columns) - 1]) - 0.5 * log_determinant


@numba.njit(fastmath=True, error_model="numpy")
def _maximise(t, columns, sums, lower, shrunk):
    a, b, c = t - SPACING, t + SPACING, t
    fa, fb = _profile(a, columns, sums, lower, shrunk), _profile(b, columns, sums, lower, shrunk)
    fc = _profile(c, columns, sums, lower, shrunk)
    for _ in range(30):
        left, right = (fc - fa) / (c - a), (fc - fb) / (c - b)
        curvature = (right - left) / (b - a)
        step = -0.5 * (right + curvature * (c - b)) / curvature
        if abs(step) < LAST_STEP:
            break
        a, fa, b, fb, c = b, fb, c, fc, c + step
        fc = _profile(c, columns, sums, lower, shrunk)
    return c, fc


@numba.njit(fastmath=True, error_model="numpy")
def _average(within, between, sizes, n_groups, n):
    q, sums = len(within) - 1, (within, between, sizes, n_groups, n)
    lower, inverse, shrunk = np.empty((q + 1, q + 1)), np.empty((q + 1, q + 1)), np.empty(len(sizes))
    columns, first, second, total = np.arange(q + 1), np.zeros(q), np.zeros(q), 0.0
    t, highest = _maximise(-1.0, columns, sums, lower, shrunk)
    for number in range(2 ** (q - 1)):
        # In Gray's order, each model differs from the last by one term.
        code, k = number ^ number >> 1, 1
        for j in range(1, q):
            columns[k] = j
            k += code >> (j - 1) & 1
        columns[k] = q
        t, loglik = _maximise(t, columns[: k + 1], sums, lower, shrunk)
        weight, variance = np.exp(loglik - highest - k), 1 / (n * lower[k, k] ** 2)
        for j in range(k):
            estimate = squares = 0.0
            for i in range(j, k):
                entry = 1.0 if i == j else 0.0
                for m in range(j, i):
                    entry -= lower[i, m] * inverse[j, m]
                inverse[j, i] = entry * lower[i, i]
                estimate += inverse[j, i] * lower[k, i]
                squares += inverse[j, i] ** 2
            first[columns[j]] += weight * estimate
            second[columns[j]] += weight * (estimate**2 + variance * squares)
        total += weight
    return first / total, np.sqrt(second / total - (first / total) ** 2)
