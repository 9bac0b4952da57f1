"""Linear models and GLMs."""

import numpy as np

from .._checks import Floats, Integers, first_few
from .._design.columns import Column, require_finite, require_rows
from .._design.design import Design, Observed
from .._design.rows import whole_numbers
from .._design.text import numbers_of, refuse_misread
from .._errors import AkaikeError
from .family import Family
from .model import Data, Model
from .overdispersion import is_clear_excess, warn_of_overdispersion
from .scatter import unit_variance

#: Larger means would overflow a simulated count.
_LARGEST_MEAN = 1e18


class Glm(Model):
    """A linear model is the Gaussian family with the identity link."""

    def __init__(self, family: Family, design: Design, observed: Observed) -> None:
        if len(observed.response) > 1 or design.strata:
            raise AkaikeError('Surv() and strata() are for Cox models: pass family="cox"')
        trials = observed.options.get("trials")
        y, self._success = _read_response(observed.response[0], family.name, trials, design.rows)
        all_succeed = family.name == "binomial" and (y == (1 if trials is None else trials)).all()
        if family.is_discrete and (all_succeed or not y.any()):
            raise AkaikeError(
                f"the response {design.response!r} is constant at the end of its range, so no model has a fit"
            )
        data = Data(*family, observed.x, 0 if design.intercept else None, {"y": y, **observed.options})
        super().__init__(family, design, design.terms, data)

    @property
    def is_least_squares(self) -> bool:
        return self.family.is_linear

    def facts(self, nobs: int) -> dict[str, str]:
        facts = super().facts(nobs)
        if self._success is not None:
            facts["Response"] += f" (success: {self._success})"
        return facts

    def check_resampling(self, kind: str, c_hat: float | None, has_groups: bool) -> None:
        super().check_resampling(kind, c_hat, has_groups)
        if kind != "parametric" or not self.family.is_discrete:
            return
        name, roles = self.family.name, self.data.roles
        if "var_weights" in roles:
            raise AkaikeError(
                f'the {name} family cannot be simulated with var_weights: bootstrap with kind="pairs"'
            )
        if name == "binomial" and c_hat and c_hat > 1 and np.max(roles.get("trials", 1)) <= c_hat:
            raise AkaikeError(
                f'so few trials cannot be overdispersed by c_hat={c_hat:.3g}: bootstrap with kind="pairs"'
            )

    def _fitted_predictors(self, params: Floats, derived: Floats | None = None) -> Floats:
        return self.data.x @ params + self.data.roles.get("offset", 0.0)

    def check_truth(self, params: Floats) -> None:
        means, name = self.family.mean(self._fitted_predictors(params)), self.family.name
        top = 1 if name == "binomial" else _LARGEST_MEAN
        if name != "gaussian" and not ((means >= 0) & (means <= top)).all():
            raise AkaikeError(f"params give means outside the range of the {name} family")

    def check_dispersion(self, pearson: float, df: float, params: Floats, derived: Floats) -> None:
        roles, means = self.data.roles, self.family.mean(self._fitted_predictors(params, derived))
        trials, weights = roles.get("trials", 1.0), roles.get("var_weights", 1.0)
        frequencies = roles.get("freq_weights", np.ones(len(means)))
        variances = weights * trials * unit_variance(self.family.name, means)
        residuals = weights * (roles["y"] - trials * means)
        if is_clear_excess(pearson, residuals, variances, frequencies, df / frequencies.sum()):
            warn_of_overdispersion(pearson)


def _read_response(
    column: Column, family: str, trials: Floats | None, rows: Integers | None
) -> tuple[Floats, str | None]:
    """A copy of the response, and the label counted as a success if it has labels."""
    name = column.name
    if trials is not None and family != "binomial":
        raise AkaikeError(
            f"trials applies only to family='binomial', not {family!r}: see offset for exposure"
        )
    if column.levels is not None and trials is None:
        if family == "binomial":
            return _from_labels(column)
        if len(column.levels) == 2:
            raise AkaikeError(
                f"the response, {name}, holds the labels {column.levels}: use family='binomial'"
            )

    y = numbers_of(column)
    require_finite(y, name, rows)
    if family == "binomial":
        return _successes(y, trials, name, rows), "True" if column.boolean else None
    if family in ("poisson", "negative_binomial"):
        fix = f"family={family!r} is for counts; for a rate, give the count, and log exposure as the offset"
        return whole_numbers(y, name, rows, fix), None
    if family != "gaussian":
        require_rows(y > 0, y, name, "positive", rows, f"family={family!r} allows no other values")
    return y.copy(), None


def _from_labels(column: Column) -> tuple[Floats, str]:
    labels = column.as_labels()
    levels = labels.levels or ()
    if len(levels) != 2:
        refuse_misread(column)
        shown = first_few(map(repr, levels), 6)
        raise AkaikeError(
            f"a binomial response needs two labels, but {column.name} has {len(levels)} ({shown}): "
            "recode it as 0 and 1"
        )
    return labels.values.astype(np.float64), str(levels[1])


def _successes(y: Floats, trials: Floats | None, name: str, rows: Integers | None) -> Floats:
    fix = "give the number of successes, not a proportion, and each row's total as trials"
    if trials is None:
        require_rows((y == 0) | (y == 1), y, name, "0 or 1", rows, f"recode it, or {fix}")
        return y.copy()
    y = whole_numbers(y, name, rows, fix)
    require_rows(
        y <= trials, y, name, "at most trials", rows, "trials counts successes and failures together"
    )
    return y
