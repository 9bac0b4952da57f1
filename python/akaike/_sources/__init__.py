"""Model sources: each yields fitted candidates to the same accumulators."""
