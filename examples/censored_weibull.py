"""Average a censored Weibull regression over its covariates and its shape.

The data are simulated: time to failure of 300 machines, watched for 2,000 hours. Load and temperature
shorten life, vibration does so slightly, and the supplier makes no difference. A model that omits the shape
has shape 1, and so is an exponential regression.
"""

import numpy as np

import akaike

rng = np.random.default_rng(1)
n = 300
covariates = {
    "load": rng.normal(5000, 800, n),
    "temperature": rng.normal(60, 10, n),
    "vibration": rng.gamma(4, 0.005, n),
    "supplier": rng.integers(0, 2, n),
}
x = np.column_stack([np.ones(n), *covariates.values()])
life = np.exp(x @ [10.5, -0.0004, -0.02, -6, 0]) * rng.weibull(1.15, n)
failed, log_hours = life < 2000, np.log(np.minimum(life, 2000))


def loglik(theta):
    coefficients, shape = theta[:-1], theta[-1]
    z = shape * (log_hours - x @ coefficients)
    return failed @ (np.log(shape) + z - log_hours) - np.exp(z).sum()


fit = akaike.average_likelihood(
    loglik,
    start={"Intercept": 0, **dict.fromkeys(covariates, 0), "shape": 1},
    n=n,
    keep=["Intercept"],
    null={"shape": 1},
    bounds={"shape": (0, None)},
)
print(fit.summary())


def median_life(b):
    scale = np.exp(b["Intercept"] + 5000 * b["load"] + 60 * b["temperature"] + 0.02 * b["vibration"])
    return scale * np.log(2) ** (1 / b["shape"])


print("\nMedian life of a typical machine, in hours")
print(fit.focus(median_life).summary_frame().round(0))
