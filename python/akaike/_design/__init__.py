"""From a user's data to checked design matrices."""
