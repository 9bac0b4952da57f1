"""Alternatives and set-up that several sections use."""

import numpy as np

import akaike
from benches import r_packages
from benches.jobs.job import Call

#: MuMIn's time for each model does not depend on their number, so it gets only this many terms.
MUMIN_TERMS = 8


def sample_of_subsets(p, count):
    return np.random.default_rng(0).random((count, p)) < 0.5


def statsmodels_loop(x, y, fit, count):
    designs = [np.column_stack([np.ones(len(y)), x[:, row]]) for row in sample_of_subsets(x.shape[1], count)]
    return Call(
        lambda: [(result.llf, result.bse) for result in (fit(y, design) for design in designs)], count
    )


def mumin(x, y, family):
    if not r_packages.HAS_R:
        return None
    return Call(r_packages.dredge(x[:, :MUMIN_TERMS], y, family), 2**MUMIN_TERMS)


def afresh(fit):
    """The fit without the intervals and best models that earlier calls left in it."""
    fit._source._passes._kept.clear()
    return akaike.Average._from_source(fit._source)
