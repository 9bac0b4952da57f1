"""Every candidate of a formula, fitted by a function of the user's."""
