"""Simulations of how often intervals cover the truth. Each rewrites its table in docs/coverage.md."""
