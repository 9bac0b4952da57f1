"""The result of averaging."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Floats, floats, require
from .._deferred import pd
from .._errors import AkaikeError
from .._intervals.quantities import Coefficients
from .._models.model import NO_RANDOM_TERMS
from .._sources.outside.fit import Fit
from .._sources.source import Source
from ..typing import BootstrapKind, CoverageMethod, Executor, Focus, MaybeNone, NamedNumbers, Which
from . import best_models, tables, targets
from .bootstrap import Bootstrap, bootstrap
from .coverage import coverage
from .estimate import Estimate
from .frames import frame, series
from .one_model import one_model
from .prediction import Prediction


class Average(Estimate):
    """Averaged models, as `average` and its relatives return them.

    As an `Estimate` it is the full average: a parameter counts at its null value, usually 0, in the models
    that omit it.
    """

    _source: Source

    @classmethod
    def _from_source(cls, source: Source) -> Average:
        self = cls._of(Coefficients(source), source.candidates.terms.parameters)
        self._source = source
        return self

    @property
    def scaled(self) -> Estimate:
        """The scaled (conditional) average: each parameter over only the models that contain it."""
        return Estimate._of(Coefficients(self._source, scaled=True), self._labels)

    @property
    def nobs(self) -> int | MaybeNone:
        """The rows used, or their frequency weights' sum, or a Cox model's events. None if no fit says."""
        return self._source.nobs

    @property
    def n_models(self) -> int:
        """The number of candidates."""
        return self._source.n_models

    @property
    def n_skipped(self) -> int:
        """The number of candidates that could not be scored. A sampled search counts only some of them."""
        return self._source.n_skipped

    @property
    def c_hat(self) -> float | MaybeNone:
        """The overdispersion that was given or estimated; otherwise None."""
        return self._source.criterion.c_hat

    @property
    def importance(self) -> pd.Series:
        """For each term, the total weight of the models that contain it; NaN if all those were skipped."""
        return series(self._source.importance(), self._source.candidates.terms.names)

    @property
    def search(self) -> Literal["exact", "sample"]:
        """Either "exact", or "sample" if the candidates were sampled by their weights."""
        return "exact" if self._source.sampling is None else "sample"

    @property
    def importance_error(self) -> pd.Series:
        """The Monte Carlo standard errors of `importance`; zeros for an exact search."""
        candidates, sampling = self._source.candidates, self._source.sampling
        errors = np.zeros(len(candidates.terms.names))
        errors[list(candidates.optional)] = sampling.importance_errors if sampling else 0.0
        return series(errors, candidates.terms.names)

    @property
    def params_error(self) -> pd.Series:
        """The Monte Carlo standard errors of `params`; zeros for an exact search."""
        if (sampling := self._source.sampling) is None:
            return series(np.zeros(len(self._labels)), self._labels)
        return series(np.abs(self._source.with_limits(np.array(sampling.param_errors))), self._labels)

    def cov_params(self) -> pd.DataFrame:
        """The unconditional covariance of the full average: within models plus between them."""
        to_user, se = self._source.layout.direction_to_user, self._quantity.se
        covariance = to_user(to_user(self._source.moments.covariance()).T)
        covariance = np.where(
            np.isfinite(se) & np.isfinite(se)[:, None], (covariance + covariance.T) / 2, np.nan
        )
        np.fill_diagonal(covariance, se * se)
        return frame(covariance, self._labels, self._labels)

    def focus(self, function: Focus | NamedNumbers) -> Estimate:
        """The average of a function of the parameters, which is not that function of the average.

        Parameters
        ----------
        function : callable or mapping
            A smooth, elementwise function such as ``lambda b: np.exp(b["x1"])``, where `b` maps each
            parameter's name to its values over a batch of models; or a contrast, ``{"x1": 1, "x2": -1}``.

        Examples
        --------
        >>> import akaike
        >>> from statsmodels.datasets import stackloss
        >>> plant = stackloss.load_pandas().data
        >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
        >>> fit.focus(lambda b: b["AIRFLOW"] * b["WATERTEMP"]).summary_frame().round(2)
               estimate    se  lower  upper
        focus      0.88  0.19   0.47   1.31
        """
        target = targets.focus(self._source, function)
        quantity = target.of(self._source)
        # A function that fails should fail here.
        _ = quantity.estimate
        return Estimate._of(quantity, target.labels)

    def predict(
        self,
        new: Any = None,
        *,
        which: Which = "mean",
        offset: str | ArrayLike | None = None,
        random: bool = False,
    ) -> Floats:
        """The average of the models' predictions, a value for each row; NaN where a predictor is missing.

        Parameters
        ----------
        new : data like the fitted data, optional
            By default, the rows that were used.
        which : {"mean", "linear"}
            The response scale, or the link's. For a binomial the former is a probability, and for a Cox
            model the hazard relative to that at the used rows' mean covariates.
        offset : a column's name or an array, optional
            Needed only if the fit's offset was an array.
        random : bool
            For a mixed model, add the effects of each row's groups, which must be among those fitted.
            Otherwise the random effects are 0, and `new` needs no groups.
        """
        if not isinstance(random, bool | np.bool_):
            raise AkaikeError(f"random must be True, for all the random effects, or False, not {random!r}")
        if random:
            is_linear = targets.is_linear_scale(which)
            return self._source.model.predict_in_groups(new, offset, is_linear, self._source.mean_derived)
        return targets.predicted(targets.prediction(self._source, new, which, offset), self._source)

    def get_prediction(
        self,
        new: Any = None,
        *,
        which: Which = "mean",
        offset: str | ArrayLike | None = None,
        trials: str | ArrayLike | None = None,
        var_weights: str | ArrayLike | None = None,
    ) -> Prediction:
        """`predict`, with standard errors and intervals for the mean or, with ``obs=True``, a new value.

        Parameters
        ----------
        new, which, offset
            As for `predict`.
        trials, var_weights : a column's name, an array or a number, optional
            Those of the new rows. Only ``obs=True`` uses them, and it needs each that the fit had. Otherwise
            they are 1, or without `new` those of the rows that were used.

        Examples
        --------
        >>> import akaike
        >>> from statsmodels.datasets import stackloss
        >>> plant = stackloss.load_pandas().data
        >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
        >>> fit.get_prediction(plant[:2]).summary_frame().round(1)
           estimate   se  lower  upper
        0      38.5  1.8   35.0   42.5
        1      38.5  1.8   35.1   42.8
        """
        target = targets.prediction(self._source, new, which, offset)
        options = {"trials": trials, "var_weights": var_weights}
        return Prediction._for_rows(targets.reported(target, self._source), target.labels, new, options)

    @property
    def variance_components(self) -> pd.DataFrame:
        """The standard deviations and correlations of the best mixed model's random effects.

        The rows are by (group, term). The columns are "sd", and "corr x" for correlations with each term x.
        The last row is a linear model's "Residual", or a negative binomial's "Overdispersion".
        """
        if not (components := self._source.variance_components):
            raise AkaikeError(NO_RANDOM_TERMS)
        rows = [
            {"sd": each.sd} | {f"corr {x}": r for x, r in each.correlations.items()} for each in components
        ]
        return pd.DataFrame(
            rows, pd.MultiIndex.from_tuples([each[:2] for each in components], names=["group", "term"])
        )

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, the models' conditional modes, averaged: a row for each group."""
        effects = self._source.model.random_effects(self._source.mean_derived)
        return {
            name: frame(np.column_stack([*modes.values()]), labels, [*modes]).rename_axis(name)
            for name, (labels, modes) in effects.items()
        }

    def survival(self, new: Any, times: ArrayLike, *, offset: str | ArrayLike | None = None) -> pd.DataFrame:
        """The Cox models' survival curves, averaged: a row for each time, a column for each row of `new`.

        A curve is that of covariates which stay as given, and is level after its stratum's last event.

        Parameters
        ----------
        new : data like the fitted data, or None
            With any strata. None stands for the rows that were used.
        times : array_like
            When to evaluate the curves.
        offset : a column's name or an array, optional
            As for `predict`.
        """
        source, times = self._source, floats(times, "times").ravel()
        require((times >= 0) & (times < np.inf), times, "times", "finite and not negative")
        curves = source.model.survival(new, times, offset, source.mean_derived)
        return frame(curves, times, targets.row_labels(source, new, curves.shape[1])).rename_axis("time")

    @property
    def best(self) -> str:
        """The name of the model with the most weight."""
        return self._source.model_names(self._source.candidates.term_names(self._source.best(1).included))[0]

    def table(self, top: int | None = 20, *, params: bool = False) -> pd.DataFrame:
        """The `top` models by weight, or all of them for None, with weights over the whole set.

        With `params`, it also has each model's coefficients (NaN where omitted) and "r_squared": the usual
        one for a linear model, the share of the null deviance for a GLM, and otherwise Nagelkerke's. The null
        model has no term, but has the intercept, offset, strata and random terms.

        Examples
        --------
        >>> import akaike
        >>> from statsmodels.datasets import stackloss
        >>> plant = stackloss.load_pandas().data
        >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
        >>> fit.table(2)[["k", "delta", "weight"]].round(2)
                                        k  delta  weight
        model
        AIRFLOW + WATERTEMP             4   0.00    0.60
        AIRFLOW + WATERTEMP + ACIDCONC  5   0.86    0.39
        """
        count = tables.checked_top(top, self._source.n_scored, tables.row_limit(self._source))
        if params:
            return best_models.table_with_params(self._source, count)
        return tables.table_frame(self._source.ranking(count))

    def subset(self, *, delta: float | None = None, weight: float | None = None) -> Average:
        """The average over only the best models, with their weights scaled to add up to 1.

        The data chose those models, so the default intervals stay those of the whole fit, stretched if need
        be to contain the new estimates. A subset cannot be bootstrapped.

        Parameters
        ----------
        delta : float, optional
            Take the models whose score is less than this above the lowest.
        weight : float, optional
            Or those of ``confidence_set(weight)``.
        """
        return Average._from_source(best_models.subset(self._source, delta, weight))

    def model(self, name: str | Sequence[str] | None = None) -> Fit:
        """One candidate, by default the best, as a `Fit` that predicts and whose rows `compare` checks.

        `name` is as in the table, or is a list of terms. The covariance includes any `c_hat` or sandwich.
        """
        return one_model(self._source, name)

    def confidence_set(self, level: float = 0.95) -> pd.DataFrame:
        """The table's first rows that together reach this weight."""
        return tables.confidence_set(
            self._source.ranking, self._source.n_scored, level, tables.row_limit(self._source)
        )

    def interpret(self) -> str:
        """A sentence for a report: the best model, the others' relative support, and the candidate set."""
        source = self._source
        return tables.interpret(
            source.ranking(min(source.n_scored, 5)), source.n_scored, source.criterion.label
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def bootstrap(
        self,
        n_resamples: int = 2000,
        *,
        kind: BootstrapKind = "pairs",
        groups: str | ArrayLike | None = None,
        rng: Any = None,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit every candidate, and recompute the weights, on each of many resamples.

        Parameters
        ----------
        n_resamples : int
            The number of replicates.
        kind : {"pairs", "parametric", "residual", "wild"}
            Resample rows; or simulate from the largest model, by its family or, for linear models, with its
            leverage-adjusted residuals shuffled or given random signs.
        groups : a column's name or an array, optional
            Clusters, which "pairs" draws whole and "wild" gives one sign each. For a mixed model they are
            by default the outermost groups; with crossed groups, use "parametric". For a Cox model with
            many small strata, such as matched pairs, they are by default the strata.
        rng : seed or numpy.random.Generator, optional
            One seed gives the same bits whatever `threads` or `executor`.
        threads, executor, progress
            As for `akaike.average`.

        Examples
        --------
        >>> import akaike
        >>> from statsmodels.datasets import stackloss
        >>> plant = stackloss.load_pandas().data
        >>> fit = akaike.average("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", plant)
        >>> fit.bootstrap(200, kind="residual", rng=0).replicates.shape
        (200, 4)
        """
        return bootstrap(self._source, n_resamples, kind, groups, rng, threads, executor, progress)

    def coverage(
        self,
        n_simulations: int = 1000,
        *,
        params: NamedNumbers | ArrayLike | None = None,
        methods: CoverageMethod | Sequence[CoverageMethod] | None = None,
        alpha: float = 0.05,
        scaled: bool = False,
        n_draws: int = 1000,
        rng: Any = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Simulate responses on this design, and measure each interval method's real coverage.

        Returns a frame by (method, parameter) with "coverage", its "mc_error", "mean_length", and
        "n_defined": the simulations in which that interval was defined, over which the others are taken.

        Parameters
        ----------
        n_simulations : int
            The number of simulated responses.
        params : mapping or array, optional
            The true coefficients. Any not given, and the dispersion, are the largest model's estimates.
        methods : sequence of str, optional
            By default, every method of `conf_int` that this fit has. "default" and "bootstrap" (pairs,
            with percentile intervals) may be named too.
        alpha : float
            One minus the intervals' nominal level.
        scaled : bool
            Measure the intervals of the scaled average instead of the full one.
        n_draws : int
            The draws, or resamples, for each interval that simulates.
        rng, executor, progress
            As for `bootstrap`.
        """
        return coverage(
            self._source, n_simulations, params, methods, alpha, scaled, n_draws, rng, executor, progress
        )
