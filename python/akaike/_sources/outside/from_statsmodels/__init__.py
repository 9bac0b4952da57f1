"""Reads statsmodels results by their attributes. statsmodels is optional, and only `predicting` imports it.

Their own `aic`, `df_model` and a GLM's `llf` follow several conventions, so `k` and the log-likelihood are
worked out afresh. Each kind of result has a reader, and `result` turns what it reads into a `Fit`.
"""
