"""Average three dose-response curves for an ED50, the dose that gives half the greatest response.

The data are the rates of an enzyme's reaction, in counts per minute per minute, at concentrations of its
substrate in parts per million. They are the treated cells of Puromycin in R's datasets package (GPL-2 or
GPL-3), from Treloar (1974), as given by Bates and Watts (1988), Nonlinear Regression Analysis and Its
Applications.
"""

import numpy as np
from scipy import optimize

import akaike

dose = np.array([0.02, 0.02, 0.06, 0.06, 0.11, 0.11, 0.22, 0.22, 0.56, 0.56, 1.1, 1.1])
rate = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200])


def michaelis_menten(b, dose):
    return b["top"] * dose / (b["half"] + dose)


def hill(b, dose):
    return b["top"] / (1 + (np.exp(b["log_half"]) / dose) ** b["slope"])


def exponential(b, dose):
    return b["top"] * (1 - np.exp(-b["speed"] * dose))


def least_squares(curve, **start):
    def mean(dose, *values):
        return curve(dict(zip(start, values, strict=True)), dose)

    values, cov = optimize.curve_fit(mean, dose, rate, list(start.values()))
    n, variance = len(rate), np.mean((rate - mean(dose, *values)) ** 2)
    return akaike.Fit(
        loglik=-n / 2 * (np.log(2 * np.pi * variance) + 1),
        k=len(values) + 1,
        nobs=n,
        params=dict(zip(start, values, strict=True)),
        cov=cov,
        df_resid=n - len(values),
        predict=curve,
    )


fits = {
    "Michaelis-Menten": least_squares(michaelis_menten, top=200, half=0.1),
    "Hill": least_squares(hill, top=200, log_half=-2, slope=1),
    "exponential": least_squares(exponential, top=200, speed=10),
}
comparison = akaike.compare(fits, "aicc")
print(comparison)

ed50 = {
    "Michaelis-Menten": lambda b: b["half"],
    "Hill": lambda b: np.exp(b["log_half"]),
    "exponential": lambda b: np.log(2) / b["speed"],
}
print("\nED50, in parts per million")
print(comparison.focus(ed50).summary_frame().round(4))

print("\nThe greatest rate")
print(comparison.focus(lambda b: b["top"]).summary_frame().round(1))

doses = np.array([0.01, 0.1, 1, 10])
print("\nThe rate at some doses")
print(comparison.get_prediction(doses).summary_frame().set_axis(doses).round(1))
