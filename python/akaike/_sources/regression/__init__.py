"""Linear models and GLMs, fitted in the Rust core."""
