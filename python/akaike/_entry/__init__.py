"""The calls that fit or compare models."""
