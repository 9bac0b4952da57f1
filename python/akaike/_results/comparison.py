"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._checks import Floats, near_match
from .._deferred import pd
from .._errors import AkaikeError
from .._sources.outside.apart import alone, unmatched_source
from .._sources.outside.average import outside_source
from .._sources.outside.facts import data_facts
from .._sources.outside.model_set import OutsideSet
from .._sources.outside.scored import Scored
from .._sources.records import Ranking
from ..typing import Focus, Which
from . import outside_targets, tables, targets
from .average import Average
from .estimate import Estimate
from .report import WEIGHTS_NOTE, Summary, criterion_fact, model_table
from .result import Result

_ROWS_PRINTED = 20


class Comparison(Result):
    """Models ranked by an information criterion. Made by `akaike.compare`.

    A weight is a model's relative support within this set of models, so it changes when the set does.
    """

    _models: OutsideSet
    _scored: Scored
    _positions: dict[Hashable, int]
    _log_weights: Floats
    #: The models' positions, best first.
    _order: np.ndarray

    @classmethod
    def _of(cls, models: OutsideSet) -> Comparison:
        scored = models.scored()
        log_weights = _arrays.log_weights(scored.score, prior=models.prior)
        self = object.__new__(cls)
        vars(self).update(
            _models=models,
            _scored=scored,
            _positions={name: position for position, name in enumerate(models.models)},
            _log_weights=log_weights,
            _order=np.lexsort((scored.score, -log_weights)),
        )
        return self

    def __len__(self) -> int:
        return len(self._order)

    @property
    def best(self) -> Any:
        """The name of the model of most weight; the first given, if several tie."""
        return list(self._positions)[self._order[0]]

    def table(self, top: int | None = None) -> pd.DataFrame:
        """The `top` models, best first, or by default all of them.

        The columns are `k`, `loglik`, `score`, `delta`, `relative_likelihood`, `weight` and
        `cumulative_weight`. `k` and `loglik` are NaN for a model that came as a score. A prior acts on
        `weight` and on the order alone.
        """
        return tables.table_frame(self._ranking(tables.checked_top(top, len(self))))

    def evidence_ratio(self, a: Hashable, b: Hashable) -> float:
        """The weight of model `a` over that of `b`, prior included; right even where both underflow."""
        log_a, log_b = (self._log_weights[self._position(name)] for name in (a, b))
        if log_a == log_b == -np.inf:
            raise AkaikeError(f"models {a!r} and {b!r} both have no support at all, so they have no ratio")
        with np.errstate(over="ignore"):
            return float(np.exp(log_a - log_b))

    def confidence_set(self, level: float = 0.95) -> pd.DataFrame:
        """The fewest rows of `table` that together reach the weight `level`."""
        return tables.confidence_set(self._ranking, len(self), level)

    def interpret(self) -> str:
        """A sentence for a report: the best model, the others' relative support and the candidate set."""
        return tables.interpret(self._ranking(len(self)), len(self), self._scored.criterion.label)

    def add(self, models: Any, *, prior: Any = None) -> Comparison:
        """A new comparison, with more models and the same options. This one is left as it is.

        Parameters
        ----------
        models : mapping or sequence
            As for `compare`. A score must be of this comparison's criterion.
        prior : mapping or sequence, optional
            The new models' prior weights, on the scale of the earlier ones. Needed if, and only if, those
            had a prior.
        """
        return Comparison._of(self._models.extended(models, prior))

    def average(self) -> Average:
        """Average the models' coefficients, matched by name.

        A coefficient that a model lacks is 0 in it. Among statsmodels results, one column or factor under
        two names, such as `f` and `C(f)`, is one. Their regression coefficients are averaged, and an ordinal
        model's thresholds, but not dispersions, precisions or variance components. A coefficient that
        separation makes infinite is +-inf, or NaN if the data leave its sign open.

        Raises
        ------
        AkaikeError
            If a model has no parameters, the links or offsets differ, one name stands for two columns, or
            one factor has two codings or reference levels.
        """
        return Average._from_source(outside_source(self._models, self._scored))

    def predict(
        self,
        new: Any = None,
        *,
        which: Which = "mean",
        offset: str | ArrayLike | None = None,
    ) -> Floats:
        """The average of the models' own predictions, whatever their links, families and parameters.

        Parameters
        ----------
        new : data like the fitted data, optional
            A `Fit`'s `predict` gets it as it is. By default, the rows that statsmodels results used.
        which : {"mean", "linear"}
            The response scale or, for statsmodels results with one link, the linear predictor. A binomial's
            mean is a probability, a mixed model's has the random effects at 0, and a Cox model's is the
            hazard relative to that at the used rows' mean covariates.
        offset : a column's name or an array, optional
            For the models that have an offset or an exposure: the offset plus the log of the exposure. It is
            needed only if those were not columns of the formula's data, or the logs of columns.

        Returns
        -------
        numpy.ndarray
            A value for each row, or NaN where a predictor is missing. Ordinal and multinomial models give a
            column of probabilities for each category.
        """
        source = unmatched_source(self._models, self._scored, "predict")
        return targets.predicted(targets.prediction(source, new, which, offset), source)

    def get_prediction(
        self,
        new: Any = None,
        *,
        which: Which = "mean",
        offset: str | ArrayLike | None = None,
    ) -> Estimate:
        """`predict`, with unconditional standard errors and confidence intervals for the mean.

        Within each model the standard error is by the delta method. The default interval is "mixture", whose
        limits stay in the range of the mean. Categories are the last level of the result's index.
        """
        source = unmatched_source(self._models, self._scored, "predict")
        target = targets.prediction(source, new, which, offset)
        return Estimate._of(targets.reported(target, source), target.labels)

    def focus(self, function: Focus | Mapping[Any, Focus]) -> Estimate:
        """The average of one quantity, such as an ED50, which each model gives by its own formula.

        Parameters
        ----------
        function : mapping or callable
            A smooth function for each model's name, or one for all the models. It gets a mapping of that
            model's own parameters, each an array, and so must work elementwise. Write ``b.get("x", 0)`` for
            a parameter that some models lack.

        Examples
        --------
        >>> import akaike
        >>> line = akaike.Fit(-20.0, 2, params={"a": -4.0, "b": 2.0}, cov=[[0.1, 0], [0, 0.1]])
        >>> shift = akaike.Fit(-20.0, 2, params={"ed50": 3.0, "b": 2.0}, cov=[[0.1, 0], [0, 0.1]])
        >>> comparison = akaike.compare({"line": line, "shift": shift})
        >>> ed50 = comparison.focus({"line": lambda b: -b["a"] / b["b"], "shift": lambda b: b["ed50"]})
        >>> ed50.params.round(3).tolist()
        [2.5]
        """
        source = unmatched_source(self._models, self._scored, "give the focus")
        if callable(function):
            functions = dict.fromkeys(self._positions.values(), function)
        elif hasattr(function, "items") and all(callable(each) for _, each in function.items()):
            functions = {self._position(name): each for name, each in function.items()}
        else:
            raise AkaikeError(
                "a focus must be a function of the parameters, or map each model's name to such a function, "
                f"not {function!r}"
            )
        models = []
        for position in source.positions:
            if position not in functions:
                name = self._scored.names[position]
                raise AkaikeError(f"the focus has no function for model {name!r}: give one for each model")
            models.append((alone(self._models, self._scored, position), functions[position]))
        return Estimate._of(outside_targets.focus(source, models), ("focus",))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Summary:
        """The printed report, with the methods `as_latex`, `as_html` and `as_csv`."""
        criterion, nobs = self._scored.criterion, self._scored.nobs
        facts = data_facts(self._models.fits(), self._models.metadata)
        facts |= {"Criterion": criterion_fact(criterion), "Models": f"{len(self):,}"}
        if nobs is not None:
            facts.setdefault("Rows", f"{nobs:,}")
        if self._models.prior is not None:
            facts["Prior"] = "included in the weights"
        title = "Models" if len(self) <= _ROWS_PRINTED else f"The best {_ROWS_PRINTED} models"
        table = model_table(title, self._ranking(min(_ROWS_PRINTED, len(self))), criterion.label)
        return Summary("Model comparison", facts, (table,), (WEIGHTS_NOTE,))

    def _position(self, name: Any) -> int:
        if isinstance(name, Hashable) and name in self._positions:
            return self._positions[name]
        # Names print as text, so a position may come back as "0".
        spelt = {str(known): position for known, position in self._positions.items()}
        if str(name) in spelt:
            return spelt[str(name)]
        raise AkaikeError(f"no model is named {name!r}: {near_match(name, spelt)}")

    def _ranking(self, count: int) -> Ranking:
        criterion, _, _, k, loglik, score, prior = self._scored
        rows = self._order[:count]
        names: list[Any] = list(self._positions)
        return Ranking(
            names=[names[row] for row in rows.tolist()],
            terms=None,
            k=k[rows] + (criterion.c_hat is not None),
            loglik=loglik[rows],
            score=score[rows],
            delta=_arrays.delta(score)[rows],
            relative_likelihood=_arrays.relative_likelihood(score)[rows],
            weight=_arrays.weights(score, prior=prior)[rows],
        )
