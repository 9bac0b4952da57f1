"""A search over the user's own data. Unlike a replicate's, it gives warnings and can be resampled."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args

import numpy as np

from ..._candidates import Candidates
from ..._checks import Integers, choice
from ..._design.columns import user_row
from ..._design.design import Design
from ..._design.rows import read_option
from ..._errors import AkaikeError
from ..._models.model import Component, Model, check_criterion
from ..._models.overdispersion import NOTABLE_DISPERSION
from ..._parallel import thread_count
from ...typing import BootstrapKind
from ..records import Regression
from .covariance import check_covariance, clusters_of, covariance_fact
from .diagnostics import warn_if_piled, warn_of_fits
from .problem import Problem, Settings
from .resampling import Resampling, count_impossible
from .searched import SearchedSource

#: The dispersion is worked out if it costs at most this many searches, or so few nanoseconds.
_DISPERSION_SHARE = 10
_UNNOTICED = 1e8
#: The most rows times columns to simulate, once frequency weights are written out as repeated rows.
_MAX_EXPANDED = 10**8


class RegressionSource(SearchedSource):
    def __init__(
        self, model: Model, candidates: Candidates, settings: Settings, executor: Any, progress: bool | None
    ) -> None:
        check_criterion(settings.criterion, model.family, model.is_least_squares)
        is_mixed, has_frequencies = bool(model.design.random), "freq_weights" in model.data.roles
        check_covariance(settings.cov_type, model.family, is_mixed, has_frequencies)
        super().__init__(Problem(model.data, candidates, settings), executor, progress)
        # A Cox model has no parameter for the design's intercept.
        absorbed = len(model.design.terms.parameters) - len(candidates.terms.parameters)
        self._model = model
        self.unreferenced = tuple(j - absorbed for j in model.design.unreferenced if j >= absorbed)
        link = "log hazard" if model.family.name == "cox" else model.family.link
        self.regression = Regression((model.family.name,), link, model.design.response)
        warn_of_fits(self.problem, self.moments, self.unscored if self.n_skipped else None)
        if not any(self.divergence):
            model.check_best(lambda: self._best_estimates)
        if self.sampling:
            warn_if_piled(self.problem, self.sampling)
        if self.criterion.c_hat is None and self.problem.model.is_table:
            self._check_dispersion()

    def _check_dispersion(self) -> None:
        if self._dispersion and self._dispersion[0] >= NOTABLE_DISPERSION:
            largest = self.fit_terms(np.ones(len(self.candidates.optional), bool))
            assert not isinstance(largest, str)
            self.model.check_dispersion(*self._dispersion, *self._estimates_of(largest.model))

    @property
    def model(self) -> Model:
        return self._model

    @cached_property
    def variance_components(self) -> list[Component]:
        return self.model.variance_components(self._best_estimates[1]) if self.has_random_effects else []

    @cached_property
    def _dispersion(self) -> tuple[float, float] | None:
        """Pearson's in the largest model, with its degrees of freedom, unless it would dwarf the search."""
        model, search = self.problem.model, self.problem.search
        affordable = model.largest_cost <= max(_DISPERSION_SHARE * search.cost, _UNNOTICED)
        wanted = model.is_table and (affordable or self.problem.settings.estimate_c_hat)
        return search.pearson_dispersion() if wanted else None

    @property
    def facts(self) -> Mapping[str, str]:
        facts = self.model.facts(self.problem.model.nobs)
        if self._dispersion:
            facts["Dispersion"] = f"{self._dispersion[0]:.3g}, Pearson's, in the largest model"
        if self._has_sandwich:
            settings = self.problem.settings
            facts["Covariance"] = covariance_fact(settings.cov_type, settings.maxlags, self.model.data)
            if self.problem.has_jackknife_intervals:
                facts["Covariance"] += "; default intervals use the cluster jackknife"
        return facts

    def resample(
        self,
        kind: Any,
        rng: "np.random.Generator",
        groups: Any = None,
        threads: Any = None,
        params: Any = None,
    ) -> Resampling:
        kind, data = choice(kind, get_args(BootstrapKind), "kind"), self.model.data
        if self.n_chosen_from:
            raise AkaikeError(
                "the data chose this subset, which resampling its models would ignore: use the whole fit"
            )
        if any(self.divergence):
            raise AkaikeError(
                "the data are separated, and so would every resample be: merge or drop the terms at fault"
            )
        codes = None if groups is None else _group_codes(groups, self.model.design)
        # A study of coverage gives `params`, and draws independent rows whatever the covariance.
        if codes is None and params is None:
            codes = self._dependent_rows(kind)
        self.model.check_resampling(kind, self.criterion.c_hat, codes is not None)
        if kind != "pairs":
            largest = self.generating_params
            self.model.check_truth(largest if params is None else params)
            frequencies = data.roles.get("freq_weights")
            if frequencies is not None and frequencies.sum() * len(largest) > _MAX_EXPANDED:
                raise AkaikeError(
                    'the frequency weights stand for too many rows to simulate: use kind="pairs"'
                )
        codes = self.model.clusters(kind, codes)
        return Resampling(
            self.problem, count_impossible(self), kind, rng.bytes(32), codes, params, thread_count(threads)
        )

    def _dependent_rows(self, kind: str) -> Integers | None:
        """The clusters that a bootstrap must keep whole, to allow for what the covariance does."""
        if self.problem.settings.cov_type == "HAC":
            raise AkaikeError(
                'a bootstrap treats rows as independent, but cov_type="HAC" does not: give blocks of '
                "consecutive rows as groups"
            )
        clusters = clusters_of(self.model.data)
        if clusters is not None and kind not in ("pairs", "wild"):
            raise AkaikeError(
                f'a {kind} bootstrap treats rows as independent, but cov_type="cluster" does not: use '
                '"pairs" or "wild", which keep the clusters whole'
            )
        return clusters


def _group_codes(groups: Any, design: Design) -> Integers:
    column = read_option(groups, "groups", copy.copy(design.order), design.table)
    codes = column.take(design.rows).as_labels().values
    if (codes < 0).any():
        row = user_row(design.rows, codes.argmin())
        raise AkaikeError(f"groups is missing in row {row}: fill it in, or drop that row and fit again")
    if codes.max() < 1:
        raise AkaikeError("groups must have at least two clusters")
    return codes
