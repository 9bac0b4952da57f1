"""Cox's proportional hazards model."""

from typing import Any

import numpy as np

from .._checks import Floats, Integers
from .._design.columns import Column, require_finite, require_rows
from .._design.design import Design, Observed
from .._design.text import numbers_of
from .._errors import AkaikeError, warn
from .family import Family
from .model import Averager, Data, Model

#: Times this close, for their size, differ by rounding alone, as in differences of dates, and are tied.
_SAME_TIME = 1e-10
#: The same for times from a distant origin, such as timestamps, whose small differences are real.
_SAME_DATE = 1e-15
#: Events times columns. Efron's rule needs a row for each event that a frequency weight stands for.
_MAX_EVENT_CELLS = 10**8
#: Fewer strata than this are too few for a bootstrap to draw whole.
_FEWEST_STRATA = 10


class Cox(Model):
    """There is no intercept. The columns are centred, so the baseline is the hazard at their means."""

    def __init__(self, family: Family, design: Design, observed: Observed) -> None:
        roles, rows = dict(observed.options), design.rows
        if len(observed.response) == 1:
            raise AkaikeError(
                'family="cox" needs times and statuses: write Surv(time, status) or '
                "Surv(start, stop, status) left of ~, or give average_arrays those columns as y"
            )
        if design.random:
            raise AkaikeError("a Cox model takes no random terms: use strata(), or fit.bootstrap(groups=...)")
        *times, status = observed.response
        roles |= _read_times(times, rows)
        self._duration = roles["y"].max() - roles.get("start", roles["y"]).min()
        roles["status"], self._event = _read_status(status, observed.every_status or status, rows)
        if design.strata:
            roles["strata"] = observed.groups[design.strata.name].astype(np.float64)
        weights, x = roles.get("freq_weights"), observed.x[:, 1:]
        if weights is not None and weights @ roles["status"] * x.shape[1] > _MAX_EVENT_CELLS:
            raise AkaikeError(
                f"freq_weights stand for more events times columns than the limit of {_MAX_EVENT_CELLS:,}: "
                "for so many tied events, fit a binomial model with the cloglog link"
            )
        self._center = np.average(x, axis=0, weights=weights) if x.size else np.zeros(0)
        self._offset_center = np.average(roles["offset"], weights=weights) if "offset" in roles else 0.0
        if "offset" in roles:
            roles["offset"] = roles["offset"] - self._offset_center
        data = Data(*family, x - self._center, None, roles)
        super().__init__(family, design, design.terms.absorbing_intercept(), data)

    def facts(self, nobs: int) -> dict[str, str]:
        facts = super().facts(nobs) | {"Family": "Cox proportional hazards, Efron's rule for ties"}
        facts["Events"] = f"{nobs:,}, where {self._event}"
        if strata := self.design.strata:
            facts["Strata"] = f"{len(strata.labels):,}, by {strata.name}"
        return facts

    def check_resampling(self, kind: str, c_hat: float | None, has_groups: bool) -> None:
        super().check_resampling(kind, c_hat, has_groups)
        if kind == "parametric" and "start" in self.data.roles:
            raise AkaikeError(
                'start-stop rows cannot be simulated: bootstrap with kind="pairs", and the subjects as groups'
            )

    def clusters(self, kind: str, given: Integers | None) -> Integers | None:
        strata = small_strata(self.data) if kind == "pairs" else None
        if given is None:
            return strata
        # The given groups split the strata into two or more pieces each, on average.
        if strata is not None and len(np.unique(strata * len(given) + given)) >= 2 * (strata.max() + 1):
            warn(
                "these groups split the strata, which are small, so the bootstrap is biased: give groups "
                "that hold whole strata, or none, and the strata are drawn whole"
            )
        return given

    def encode(self, new: Any, offset: Any) -> tuple[Floats, Floats | None]:
        x, offset = super().encode(new, offset)
        if new is None:
            return x, offset
        return x[:, 1:] - self._center, None if offset is None else offset - self._offset_center

    def as_given(self) -> tuple[Floats, Floats | float]:
        x, offset = super().as_given()
        return x + self._center, offset + self._offset_center

    def survival(self, new: Any, times: Floats, offset: Any, averager: Averager) -> Floats:
        """(times, rows): the mean over the models of exp(-H(t) exp(eta)), with H the baseline's total."""
        x, offset = self.encode(new, offset)
        strata = self.data.roles.get("strata", np.zeros(len(x))) if new is None else np.zeros(len(x))
        if self.design.strata and new is not None:
            strata = self.design.strata.codes_in(new).astype(np.float64)
        distinct, stratum_of = np.unique(strata, return_inverse=True)
        latest = times + _rounding(times, self._duration)
        at = np.stack(np.broadcast_arrays(distinct, latest[:, None]), axis=-1)

        def curves(params: Floats, log_hazards: Floats) -> Floats:
            eta = params @ x.T + (0.0 if offset is None else offset)
            log_hazards = log_hazards.reshape(len(params), len(times), len(distinct))[:, :, stratum_of]
            with np.errstate(over="ignore"):
                return np.exp(-np.exp(log_hazards + eta[:, None, :]))

        return np.where(strata < 0, np.nan, averager(at, curves, len(times) * len(x)).clip(0, 1))


def small_strata(data: Data) -> Integers | None:
    """Each row's stratum, if the strata are so small that a bootstrap should draw them whole.

    A row that is drawn twice is in its own risk set. With s strata of m rows, that biases a bootstrap of rows
    by the order of 1 / m, against a standard error of the order of 1 / sqrt(s m). So it matters if s >= m.
    """
    if "strata" not in data.roles:
        return None
    strata = data.roles["strata"].astype(np.int64)
    sizes = np.bincount(strata, data.roles.get("freq_weights"))
    return strata if len(sizes) >= max(_FEWEST_STRATA, np.average(sizes, weights=sizes)) else None


def _rounding(times: Floats, duration: float) -> Floats:
    """How far rounding may have moved times in a study that lasts so long."""
    return np.maximum(_SAME_TIME * np.minimum(times, duration), _SAME_DATE * times)


def _read_times(columns: list[Column], rows: Integers | None) -> dict[str, Floats]:
    times = np.array([numbers_of(column) for column in columns])
    for values, column in zip(times, columns, strict=True):
        require_finite(values, column.name, rows)
        require_rows(
            values >= 0, values, column.name, "positive or zero", rows, "measure from an earlier origin"
        )
    distinct = np.unique(times)
    is_new = np.diff(distinct, prepend=-np.inf) > _rounding(distinct, distinct[-1] - distinct[0])
    if not is_new.all():
        # Each run of times that differ by rounding takes its earliest.
        earliest = np.maximum.accumulate(distinct * is_new)
        times = earliest[np.unique(times, return_inverse=True)[1]].reshape(times.shape)
    if len(times) == 1:
        return {"y": times[0]}
    rule = f"later than {columns[0].name}"
    require_rows(
        times[1] > times[0], times[1], columns[1].name, rule, rows, "correct that row or leave it out"
    )
    return {"start": times[0], "y": times[1]}


def _read_status(column: Column, every: Column, rows: Integers | None) -> tuple[Floats, str]:
    """The status as 0 or 1, and words that say which rows are events. `every` has the unused rows too."""
    name, fix = column.name, "say which value is the event, as in Surv(time, status == {!r})"
    if column.levels is not None and not column.boolean:
        raise AkaikeError(
            f"the status, {name}, holds the labels {column.levels[:6]}: convert it to the numbers 0 and 1, "
            f"or {fix.format(column.levels[-1])}"
        )
    status = (
        numbers_of(column) if column.levels is None else np.array(column.levels, np.float64)[column.values]
    )
    # A 1 is an event beside 0s and censoring beside 2s. If the used rows have neither, the others tell which.
    codes = every.values if every.is_numeric and (status == 1).all() else status
    # R also codes censoring as 1 and an event as 2. Where there are both 0s and 2s, the rarer is the mistake.
    event = 2 if np.count_nonzero(codes == 2) > np.count_nonzero(codes == 0) else 1
    is_known = (status == event) | (status == event - 1)
    rule = f"{event - 1} for censoring or {event} for an event"
    require_rows(is_known, status, name, rule, rows, f"correct that row, or {fix.format(2)}")
    if not (status == event).any():
        raise AkaikeError(f"there are no events, as {name} shows every row censored, so no model has a fit")
    return status - (event - 1), f"{name} is {True if column.boolean else event}"
