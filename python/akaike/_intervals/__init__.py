"""Confidence intervals, each written once against `Quantity`."""
