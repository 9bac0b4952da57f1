"""Advice for formulas that are written as in R, where that differs from Python."""

import re

#: A pattern in the code, and the advice for it. The first that matches is given.
_R_HABITS = {
    r"\|": "put each random term in parentheses, as in y ~ x + (1 | site)",
    r"\b(cluster|frailty)\(": 'for clustered rows, pass cov_type="cluster" and groups=...',
    r"\btt\(": "for an effect that changes with time, split the rows, and use Surv(start, stop, status)",
    r"\bcbind\(": "put the successes left of ~ and pass the totals as trials",
    r"\b(as\.factor|ordered|relevel)\(": "write C(x), or C(x, Treatment('a')) to set the reference level",
    r"\w\(.*\^": "inside a call, write a power with **, as in I(x**2)",
    r"\b(s|te|ns)\(": "for a spline, write bs(x, df=4) or cr(x, df=4)",
    r"\b(TRUE|FALSE)\b": "write True and False",
    r"\bifelse\(": "write np.where for ifelse",
    r"%in%": "to test for membership, write x.isin([1, 2])",
    r"[<>=]=?[^()]*(~|$)": "wrap a comparison in I(), as in I(x > 0)",
    r"\$": "name columns alone, without the data frame and $",
}


def r_habit(code: str) -> str | None:
    """Advice for code that failed, if it looks like R."""
    return next((advice for habit, advice in _R_HABITS.items() if re.search(habit, code)), None)
