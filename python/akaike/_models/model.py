"""What every kind of regression offers the results. What a kind lacks, it refuses here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._checks import Floats, Integers
from .._criteria import Criterion
from .._design.design import Design
from .._errors import AkaikeError
from .._terms import Terms
from .family import Family
from .random_terms import group_role

#: Past so many, the rounding error of a log-likelihood would show in the weights.
MAX_OBSERVATIONS = 1e12
NO_RANDOM_TERMS = "this fit has no random effects: add a term such as (1 | site) to its formula"

#: `averager(at, function, cells)` is the weighted mean of `function(params, derived)` over the models, which
#: it is given in batches. `derived` holds what the core works out from each fit beyond its coefficients: a
#: mixed model's variances and random effects, or a Cox model's log cumulative hazards `at` some strata and
#: times. `cells` is the size of the function's arrays for one model, and sets the size of a batch.
Averager = Callable[[Floats, Callable[[Floats, Floats], Floats], int], Floats]


class Data(NamedTuple):
    """What the core fits: finite numbers, in complete rows of positive weight."""

    family: str
    link: str
    x: Floats
    #: The column of ones, if any.
    intercept: int | None
    #: The other columns, by name: "y", options such as "offset", and a model's own, such as "status".
    roles: dict[str, Floats]

    @property
    def has_random_terms(self) -> bool:
        return group_role(0) in self.roles


class Component(NamedTuple):
    """The spread of one random effect."""

    group: str
    term: str
    sd: float
    #: With the earlier effects of its random term, by name.
    correlations: dict[str, float]


def check_criterion(criterion: Criterion, family: Family, is_least_squares: bool) -> None:
    if criterion.c_hat is not None and family.name not in ("binomial", "poisson"):
        raise AkaikeError(f"c_hat is for binomial and Poisson models, not family={family.name!r}")
    if criterion.is_optimal and not is_least_squares:
        raise AkaikeError(
            f"{criterion.label} weights are for Gaussian models with the identity link and no random "
            'effects: use "aic"'
        )


class Model:
    """A kind of regression, with its data checked and laid out for the core."""

    def __init__(self, family: Family, design: Design, terms: Terms, data: Data) -> None:
        self.family, self.design, self.terms, self.data = family, design, terms, data
        if not terms.parameters:
            raise AkaikeError("there is nothing to estimate: give a predictor")
        if "freq_weights" in data.roles and data.roles["freq_weights"].sum() > MAX_OBSERVATIONS:
            raise AkaikeError(
                f"freq_weights add up to more than {MAX_OBSERVATIONS:.0e} observations, past which rounding "
                "would decide the weights: for weights that are not counts of rows, use var_weights"
            )

    @property
    def is_least_squares(self) -> bool:
        """Whether it is an ordinary or weighted linear regression."""
        return False

    def facts(self, nobs: int) -> dict[str, str]:
        """What the summary says of the model and data."""
        design, used = self.design, len(self.data.x)
        rows = f"{used:,} used, {design.n_dropped:,} dropped for missing values"
        if unweighted := design.order.count - design.n_dropped - design.n_elsewhere - used:
            rows += f", {unweighted:,} with no weight"
        facts = {"Response": design.response, "Family": self.family.label, "Rows": rows}
        if "freq_weights" in self.data.roles:
            facts["Observations"] = f"{self.data.roles['freq_weights'].sum():,.0f}, by frequency weights"
        return facts

    def check_resampling(self, kind: str, c_hat: float | None, has_groups: bool) -> None:
        """Refuses a kind of bootstrap that does not suit this model."""
        if kind in ("residual", "wild") and not self.is_least_squares:
            raise AkaikeError(
                f"a {kind} bootstrap is for Gaussian models with the identity link and no random effects: "
                'use "pairs" or "parametric"'
            )
        if has_groups and kind not in ("pairs", "wild"):
            raise AkaikeError(
                f'a {kind} bootstrap treats rows as independent: with groups, use "pairs" or "wild"'
            )

    def clusters(self, kind: str, given: Integers | None) -> Integers | None:
        """Each row's cluster, if a bootstrap is to draw whole clusters. The user may have `given` some."""
        return given

    def check_truth(self, params: Floats) -> None:
        """Refuses coefficients from which no response can be simulated."""

    def check_best(self, estimates: Callable[[], tuple[Floats, Floats]]) -> None:
        """Refuses a meaningless best model. `estimates` gives its coefficients and derived figures."""

    def check_dispersion(self, pearson: float, df: float, params: Floats, derived: Floats) -> None:
        """Warns if the largest model, with these estimates, leaves too much scatter."""

    def encode(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        """The rows that multiply the coefficients, and their offsets. By default those fitted."""
        if new is not None:
            return self.design.encode(new, offset)
        if offset is not None:
            raise AkaikeError("offset goes with new data: pass the data again as `new`")
        return self.data.x, self.data.roles.get("offset")

    def as_given(self) -> tuple[Floats, Floats | float]:
        """The used rows' columns and offsets, before any centring."""
        return self.data.x, self.data.roles.get("offset", 0.0)

    def variance_components(self, derived: Floats) -> list[Component]:
        return []

    def random_effects(self, averager: Averager) -> dict[str, tuple[list[Any], dict[str, Floats]]]:
        """For each grouping: its labels, and each effect's averaged modes."""
        raise AkaikeError(NO_RANDOM_TERMS)

    def predict_in_groups(self, new: Any, offset: Any, is_linear: bool, averager: Averager) -> Floats:
        raise AkaikeError(NO_RANDOM_TERMS)

    def survival(self, new: Any, times: Floats, offset: Any, averager: Averager) -> Floats:
        raise AkaikeError('survival curves are for fits with family="cox"')
