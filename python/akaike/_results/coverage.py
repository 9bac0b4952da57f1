"""Measures the interval methods on responses simulated for the user's own design."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from .._candidates import FEWER_MODELS
from .._checks import Floats, between, choice, find_parameter, floats, generator, require, whole
from .._deferred import pd
from .._errors import AkaikeError
from .._intervals.limit_law import NANOSECONDS_PER_DRAW
from .._intervals.methods import (
    METHODS,
    checked_draws,
    defined_methods,
    limits,
    require_defined,
    why_undefined,
)
from .._intervals.quantities import Coefficients
from .._intervals.request import Request
from .._parallel import map_tasks, refuse_if_endless
from .._sources.source import Replicates, Source
from ..typing import CoverageMethod
from .bootstrap import percentile_limits

#: The most tasks. It is fixed, so that the results do not depend on the executor.
_TASKS = 32
#: For the estimate of the time: Python's nanoseconds in a simulation, and the moves of a post-AIC draw.
_OVERHEAD, _POST_AIC_MOVES = 1e6, 50


@dataclass(frozen=True)
class _Study:
    resampling: Replicates
    truth: Floats
    methods: list[str]
    scaled: bool
    request: Request

    def run(self, span: tuple[int, int]) -> Floats:
        """(3, methods, parameters): how often each interval is defined and covers, and its total length."""
        sums = np.zeros((3, len(self.methods), len(self.truth)))
        for simulation in range(*span):
            if (source := self.resampling.source(simulation)) is None:
                continue
            quantity = Coefficients(source, scaled=self.scaled)
            for row, method in enumerate(self.methods):
                seed = [*self.resampling.seed[:16], simulation, *method.encode()]
                lower, upper = self._limits(source, quantity, method, seed)
                defined = ~np.isnan(upper - lower)
                sums[:, row] += (
                    defined,
                    (lower <= self.truth) & (self.truth <= upper),
                    np.where(defined, upper - lower, 0),
                )
        return sums

    def _limits(self, source: Source, quantity: Coefficients, method: str, seed: list[int]) -> Floats:
        undefined = np.full((2, len(self.truth)), np.nan)
        if method == "bootstrap":
            if any(source.divergence):
                return undefined
            figures, _ = source.resample("pairs", generator(seed)).run((0, self.request.n_draws))
            figures = figures[~np.isnan(figures[:, 0, 0]), int(self.scaled)]
            return percentile_limits(figures, self.request.alpha) if len(figures) > 1 else undefined
        named = None if method == "default" else method
        if named and why_undefined(named, source):
            return undefined
        return np.array(limits(quantity, named, self.request._replace(rng=seed))[:2])


def coverage(
    source: Source,
    n_simulations: Any,
    params: Any,
    methods: Any,
    alpha: Any,
    scaled: bool,
    n_draws: Any,
    rng: Any,
    executor: Any,
    progress: bool | None,
) -> pd.DataFrame:
    count = whole(n_simulations, "n_simulations", 1)
    request = Request(between(alpha, "alpha", 0, 1), checked_draws(n_draws, source), None)
    methods = defined_methods(source) if methods is None else _checked_methods(methods, source)
    truth = _truth(source, params)
    resampling = source.resample("parametric", generator(rng), params=truth)
    draws = request.n_draws * (("asymptotic" in methods) + _POST_AIC_MOVES * ("post-aic" in methods))
    fits = len(methods) + request.n_draws * ("bootstrap" in methods)
    cost = count * (_OVERHEAD + resampling.cost(fits) + NANOSECONDS_PER_DRAW * draws * source.n_models)
    refuse_if_endless(
        cost,
        lambda: f"{count:,} simulations of {source.n_models:,} models",
        f"lower n_simulations, name fewer methods, {FEWER_MODELS}",
    )

    step = -(-count // _TASKS)
    spans = [(start, min(start + step, count)) for start in range(0, count, step)]
    study = _Study(resampling, truth, methods, bool(scaled), request)
    defined, covered, length = np.sum(
        list(map_tasks(study.run, spans, executor=executor, progress=progress)), axis=0
    ).reshape(3, -1)
    with np.errstate(invalid="ignore"):
        share = covered / defined
        columns = {
            "coverage": share,
            "mc_error": np.sqrt(share * (1 - share) / defined),
            "mean_length": length / defined,
        }
    index = pd.MultiIndex.from_product(
        [methods, source.candidates.terms.parameters], names=["method", "parameter"]
    )
    return pd.DataFrame(columns | {"n_defined": defined.astype(int)}, index)


def _checked_methods(methods: Any, source: Source) -> list[str]:
    listed = methods if isinstance(methods, list | tuple) else [methods]
    names = list(dict.fromkeys(choice(name, get_args(CoverageMethod), "each method") for name in listed))
    for name in METHODS.keys() & names:
        require_defined(name, source)
    return names


def _truth(source: Source, params: Any) -> Floats:
    names = source.candidates.terms.parameters
    truth = source.generating_params
    if hasattr(params, "items"):
        for name, value in params.items():
            column = find_parameter(name, names, "params")
            truth[column] = between(value, f"params[{name!r}]", -np.inf)
    elif params is not None:
        truth = floats(params, "params").copy()
        if truth.shape != (len(names),):
            raise AkaikeError(
                f"params must have a value for each of the {len(names)} parameters, not shape {truth.shape}"
            )
        require(np.isfinite(truth), truth, "params", "finite")
    return truth
