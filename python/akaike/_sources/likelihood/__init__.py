"""Submodels of a user's likelihood, maximised by SciPy."""
