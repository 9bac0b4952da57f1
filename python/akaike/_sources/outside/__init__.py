"""Models that were fitted by other software."""
