"""The regressor and the classifier, and the search that they choose for the data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._candidates import MAX_TERMS
from .._candidates.build import build_candidates
from .._candidates.subsets import Subsets
from .._checks import Floats, choice, floats, require, whole
from .._design.matrix import MAX_CELLS
from .._entry.options import parse_settings
from .._errors import AkaikeError, held_warnings
from .._results.average import Average
from .._sources.regression.covariance import parse_covariance
from .._sources.regression.fitted import RegressionSource
from .._sources.regression.problem import Settings
from ..typing import InformationCriterion, Search, SizePrior
from ._columns import Groups, Selection, find_term, informative, parse_groups, screened
from ._rows import Regression, Rows, noise_floor, weak_prior

#: With fewer rows for each column, AIC's weights go to large models that fit by chance.
_AMPLE_ROWS = 5
#: With no more rows than this beyond the columns, some model's residual variance is tiny by chance, and even
#: BIC needs a further penalty, which grows with the columns to choose from (Chen and Chen 2008).
_FEW_SPARE_ROWS = 10

_PARAMETERS = """
    Parameters
    ----------
    criterion : {"auto", "aic", "aicc", "bic", "hqic"} or float
        As for `akaike.average`. "auto" is AIC if the rows are ample, which is five or more for each column,
        and otherwise BIC. A classifier counts twice the rows of its rarer outcome. A regressor with at most
        ten more rows than columns adds half the log of the number of columns to BIC's penalty.
    groups : mapping, list of lists, or a label for each column, optional
        Columns that enter and leave together, by name or position: ``{"site": [0, 1, 2]}``, ``[[0, 1, 2]]``
        or ``["site", "site", "site", "age"]``. Any other column is a term of its own.
    keep : sequence of str or int
        Terms that are in every model: the names of groups or columns, or positions of columns.
    max_size : int, optional
        The most terms in a model, beside those kept. By default, as many as the rows can support.
    prior : "auto", None, float, mapping from term to float, or "beta-binomial"
        As for `akaike.average`. "auto" is None if the rows are ample, and otherwise "beta-binomial".
    search : {"auto", "exact", "sample"}
        "auto" samples the models if a regressor has over 24 optional terms, or a classifier over 12.
    tolerance : float
        For a sampled search, about the largest error in any term's importance.
    random_state : int, numpy.random.RandomState or None
        For a sampled search.
    threads : int, optional
        As for `akaike.average`. Results do not depend on it.
"""


class _Averaging(BaseEstimator):
    """What the two estimators share: their options, and the choice of terms, criterion and search."""

    #: An exact search of this many terms takes about as long as a sampled one.
    _most_exact: int
    #: Screening leaves this many terms, or more if the rows are ample for more.
    _screened_terms: int

    def __init__(
        self,
        *,
        criterion: Literal["auto"] | InformationCriterion | float = "auto",
        groups: Mapping[str, Any] | Iterable[Any] | None = None,
        keep: str | Sequence[str | int] = (),
        max_size: int | None = None,
        prior: Literal["auto"] | SizePrior | float | Mapping[Any, float] | None = "auto",
        search: Search = "auto",
        tolerance: float = 0.05,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.groups = groups
        self.keep = keep
        self.max_size = max_size
        self.prior = prior
        self.search = search
        self.tolerance = tolerance
        self.random_state = random_state
        self.threads = threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Floats, np.ndarray, Floats]:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)
        weights = floats(1.0 if sample_weight is None else sample_weight, "sample_weight")
        if weights.shape not in ((), y.shape):
            raise AkaikeError(
                f"sample_weight has shape {weights.shape}: give one weight for each of the {len(y):,} rows"
            )
        require(np.isfinite(weights) & (weights >= 0), weights, "sample_weight", "finite and not negative")
        if not weights.any():
            raise AkaikeError("every sample_weight is zero, so there is nothing to fit")
        return _dense(X), y, np.full(len(y), weights)

    def _read_new(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    def _average(self, rows: Rows) -> tuple[Average, Floats, Floats]:
        """The average, and for all the columns of X the coefficients (intercept first) and importances."""
        is_named = hasattr(self, "feature_names_in_")
        names = tuple(self.feature_names_in_ if is_named else (f"x{i}" for i in range(self.n_features_in_)))
        every = parse_groups(self.groups, names)
        keep = [find_term(each, every, "keep") for each in np.array(self.keep, object).ravel()]
        search = choice(self.search, get_args(Search), "search")
        if search == "auto":
            search = "sample" if len(every.keys() - set(keep)) > self._most_exact else "exact"
        if search == "sample":
            rows = rows.merged()

        distinct = rows.y if rows.are_merged else rows.y[rows.distinct()[0]]
        ample_columns = self._effective_rows(distinct) // _AMPLE_ROWS
        groups = informative(every, rows.x)
        n_columns = sum(map(len, groups.values()))
        is_ample = n_columns <= ample_columns
        count = min(max(self._screened_terms, ample_columns), MAX_TERMS)
        groups = screened(groups, rows.x, rows.y, rows.weights, count, keep)
        selection, keep = Selection.of(groups, names, is_named), [name for name in keep if name in groups]

        prior: Any = (None if is_ample else "beta-binomial") if _is_auto(self.prior) else self.prior
        if isinstance(prior, Mapping):
            named = {find_term(term, every, "prior"): probability for term, probability in prior.items()}
            prior = {name: probability for name, probability in named.items() if name in groups}
        size = _supported_size(groups, keep, len(distinct)) if self.max_size is None else self.max_size
        subsets = "all" if whole(size, "max_size") >= len(groups) - len(keep) else Subsets(max_size=size)
        space = build_candidates(selection.terms, keep=keep, candidates=subsets, prior=prior)

        criterion: Any = self.criterion
        if _is_auto(criterion):
            criterion = "aic" if is_ample else self._strict_criterion(rows, len(distinct), n_columns)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        search = search if space.count > 1 else "exact"
        usual = parse_covariance("nonrobust", None, None)
        settings = parse_settings(criterion, None, self.threads, "raise", search, self.tolerance, seed, usual)
        # These would tell of dependent columns and separation, which are routine here and dealt with.
        with held_warnings():
            model = self._model(rows, selection, is_ample, settings)
            average = Average._from_source(RegressionSource(model, space, settings, None, False))

        params, importance = np.zeros(1 + len(names)), np.zeros(len(names))
        # A term that is in no model with a fit has NaN for its figures, and adds nothing to predictions.
        params[[0, *selection.columns + 1]] = np.nan_to_num(average._source.full_average())
        for name, value in zip(groups, np.nan_to_num(average._source.importance()), strict=True):
            importance[every[name]] = value
        return average, params, importance

    def _model(self, rows: Rows, selection: Selection, is_ample: bool, settings: Settings) -> Regression:
        """The model of these rows, with any pseudo-observations that it needs."""
        raise NotImplementedError

    def _effective_rows(self, y: Floats) -> int:
        """How many rows count in deciding whether they are ample."""
        raise NotImplementedError

    def _strict_criterion(self, rows: Rows, n_distinct: int, n_columns: int) -> str | float:
        """What criterion="auto" means if the rows are not ample."""
        raise NotImplementedError


class AveragingRegressor(RegressorMixin, _Averaging):
    __doc__ = f"""Linear regression, averaged over the subsets of the columns.
    {_PARAMETERS}
    Attributes
    ----------
    coef_ : ndarray, (n_features,)
        The full averages. A constant column has 0, as has a group's column that the others span.
    intercept_ : float
        The full average of the intercept.
    importance_ : ndarray, (n_features,)
        The total weight of the models that contain each column's term.
    average_ : akaike.Average
        For tables, intervals and plots.

    Notes
    -----
    If a model could fit perfectly, two pseudo-observations put a floor under every residual variance. They
    change no model's coefficients. Of over 1,000 terms, those most correlated with the response are used:
    1,000, or up to 2,000 if the rows are ample for them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from akaike.sklearn import AveragingRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AveragingRegressor(groups={{"lipids": ["s1", "s2", "s3", "s4"]}}).fit(X, y)
    >>> model.average_.best
    'sex + bmi + bp + lipids + s5'
    """

    _most_exact, _screened_terms = 24, 1000

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit and average the models. Whole-number weights count repeated rows, and others are relative."""
        x, y, weights = self._read(X, y, sample_weight)
        self.average_, params, self.importance_ = self._average(Rows.weighted(x, floats(y, "y"), weights))
        self.intercept_, self.coef_ = float(params[0]), params[1:]
        return self

    def predict(self, X: Any) -> Floats:
        """The average of the models' predictions."""
        return self._read_new(X) @ self.coef_ + self.intercept_

    def _model(self, rows: Rows, selection: Selection, is_ample: bool, settings: Settings) -> Regression:
        return Regression("gaussian", selection, rows, noise_floor(rows, selection))

    def _effective_rows(self, y: Floats) -> int:
        return len(y)

    def _strict_criterion(self, rows: Rows, n_distinct: int, n_columns: int) -> str | float:
        if n_distinct > n_columns + _FEW_SPARE_ROWS:
            return "bic"
        return math.log(rows.weights.sum()) + math.log(n_columns) / 2


class AveragingClassifier(ClassifierMixin, _Averaging):
    __doc__ = f"""Logistic regression, averaged over the subsets of the columns.

    With more than two classes, each has its own average against the rest.
    {_PARAMETERS}
    Attributes
    ----------
    classes_ : ndarray, (n_classes,)
        The labels, in the order of the probabilities.
    coef_ : ndarray, (1, n_features) for two classes, else (n_classes, n_features)
        The full averages. Predictions average the models' probabilities, and so are not those of `coef_`.
    intercept_ : ndarray, (1,) or (n_classes,)
        The full averages of the intercepts.
    importance_ : ndarray, (n_features,) or (n_classes, n_features)
        The total weight of the models that contain each column's term.
    average_ : akaike.Average, or a tuple with one for each class
        For tables, intervals and plots.

    Notes
    -----
    If the classes are separable, or the rows are not ample, two pseudo-observations for each column give its
    coefficient a weak prior, which keeps it finite. Of over 200 terms, those most correlated with the outcome
    are used: 200, or up to 2,000 if the rows are ample for them.

    Examples
    --------
    >>> from statsmodels.datasets import spector
    >>> from akaike.sklearn import AveragingClassifier
    >>> grades = spector.load_pandas()
    >>> AveragingClassifier().fit(grades.exog, grades.endog).predict_proba(grades.exog).shape
    (32, 2)
    """

    _most_exact, _screened_terms = 12, 200

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit and average the models. Whole-number weights count repeated rows, and others are relative."""
        x, y, weights = self._read(X, y, sample_weight)
        check_classification_targets(y)
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise AkaikeError(
                f"y has only one class, {self.classes_.tolist()[0]!r}, in the rows of positive weight: "
                "a classifier needs two or more classes"
            )
        is_binary = len(self.classes_) == 2
        outcomes = self.classes_[1:] if is_binary else self.classes_
        fits = [self._average(Rows.weighted(x, 1.0 * (y == each), weights)) for each in outcomes]
        averages, params, importances = zip(*fits, strict=True)
        self.intercept_, self.coef_ = np.array(params)[:, 0], np.array(params)[:, 1:]
        self.average_: Average | Any = averages[0] if is_binary else averages
        self.importance_: Floats = importances[0] if is_binary else np.array(importances)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The average of the models' probabilities. Those of several classes are scaled to add up to 1."""
        x, limits = _dense(self._read_new(X)), np.finfo(float)
        averages = self.average_ if isinstance(self.average_, tuple) else [self.average_]
        # Short of 0 and 1, so that their logs and log odds are finite.
        means = np.column_stack([each.predict(x) for each in averages]).clip(limits.tiny, 1 - limits.epsneg)
        return np.hstack([1 - means, means]) if len(averages) == 1 else means / means.sum(axis=1)[:, None]

    def predict_log_proba(self, X: Any) -> Floats:
        """The log of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second of two classes, or the log probability of each of several."""
        probabilities = self.predict_proba(X)
        return special.logit(probabilities[:, 1]) if len(self.classes_) == 2 else np.log(probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return self.classes_[places]

    def _model(self, rows: Rows, selection: Selection, is_ample: bool, settings: Settings) -> Regression:
        if is_ample:
            # If any model is separated, so is the largest.
            model, groups = Regression("binomial", selection, rows), selection.terms.names
            null = build_candidates(selection.terms, candidates=[[]])
            source = RegressionSource(model, null, settings._replace(search="exact"), None, False)
            largest = source.fit_terms(np.ones(len(groups), bool))
            if not isinstance(largest, str) and not largest.model.unbounded.any():
                return model
        return Regression("binomial", selection, rows, weak_prior(rows, selection))

    def _effective_rows(self, y: Floats) -> int:
        return int(2 * min(y.sum(), len(y) - y.sum()))

    def _strict_criterion(self, rows: Rows, n_distinct: int, n_columns: int) -> str | float:
        return "bic"


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _dense(x: Any) -> Floats:
    if not sparse.issparse(x):
        return x
    if math.prod(x.shape) > MAX_CELLS:
        raise AkaikeError(f"X has over {MAX_CELLS:,} cells once it is dense: use fewer columns or rows")
    return x.toarray()


def _supported_size(groups: Groups, keep: Sequence[str], n_rows: int) -> int:
    """The most optional terms. With many columns, the best of the larger models fit by chance alone."""
    widths = sorted(len(columns) for name, columns in groups.items() if name not in keep)
    n_rows -= sum(len(groups[name]) for name in keep)
    if sum(widths) <= min(0.9 * n_rows - 1, n_rows - 4):
        return len(widths)
    room = max(min(n_rows / math.log(max(n_rows, 3)), n_rows - 4), int(n_rows > 2))
    return int(np.searchsorted(np.cumsum(widths), room, side="right"))
