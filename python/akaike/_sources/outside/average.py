"""Lines up outside fits by parameter name, so that they can be averaged."""

import math
from collections.abc import Hashable, Mapping

import numpy as np

from ..._candidates import Candidates
from ..._checks import Bools, Floats
from ..._errors import AkaikeError, warn
from ..._terms import Terms
from ..stored import StoredFits, StoredSource
from .fit import Fit
from .model_set import OutsideSet, Scored
from .origin import Origin

_INTERCEPT = ("Intercept",)


def outside_source(models: OutsideSet, scored: Scored) -> StoredSource:
    fits = {name: _with_params(name, model) for name, model in models.models.items()}
    _check_averageable(models.origins)
    spelling = _spellings(list(fits.values()))
    if not spelling:
        raise AkaikeError("no model has a parameter to average: give each akaike.Fit its params")
    distinct = list(dict.fromkeys(spelling.values()))
    position = {name: index for index, name in enumerate(distinct)}

    present = np.zeros((len(fits), len(distinct)), bool)
    params = np.zeros(present.shape)
    cov = np.zeros((*present.shape, len(distinct)))
    for row, (name, fit) in enumerate(fits.items()):
        estimates = fit.params or {}
        columns = np.array([position[spelling[parameter]] for parameter in estimates], np.intp)
        if len(set(columns.tolist())) < len(columns):
            raise AkaikeError(f"model {name!r} has one parameter under two spellings: rename one of them")
        present[row, columns] = True
        params[row, columns] = list(estimates.values())
        cov[row, columns[:, None], columns] = np.nan if fit.cov is None else fit.cov
        if name in models.origins and not models.origins[name].failure:
            drifting = [position[spelling[parameter]] for parameter in models.origins[name].divergent]
            params[row, drifting] = np.copysign(np.inf, params[row, drifting])
            cov[row, drifting] = cov[row, :, drifting] = 0.0
    if (infinite := np.isinf(params).any(axis=0)).any():
        warn(
            f"separation: some fits have no finite estimate of {', '.join(np.array(distinct)[infinite])}, "
            "whatever their optimiser stopped at, so those averages are infinite or NaN"
        )

    term_of = {spelling[p]: term for origin in models.origins.values() for p, term in origin.terms.items()}
    terms = _terms(distinct, term_of, present)
    order = np.array([position[name] for name in terms.parameters])
    contains = present[:, order[[start for start, _ in terms.spans]]]
    in_all = contains.all(axis=0)
    stored = StoredFits(
        contains[:, ~in_all],
        scored.loglik,
        scored.k,
        np.array([_df_resid(fit, scored) for fit in fits.values()]),
        params[:, order],
        _factors(cov)[:, :, order],
    )

    complete = np.flatnonzero(present.all(axis=1) & np.isfinite(scored.score))
    largest: StoredFits | str = "is not among the fits"
    if len(complete):
        row = max(complete.tolist(), key=lambda row: (scored.k[row], -scored.score[row]))
        largest = StoredFits._make(column[row : row + 1] for column in stored)
    with np.errstate(divide="ignore"):
        log_prior = None if models.prior is None else np.log(models.prior)
    return StoredSource(
        Candidates.listed(terms, tuple(np.flatnonzero(in_all).tolist()), stored.included),
        scored.criterion,
        stored,
        nobs=scored.nobs,
        facts=_facts(models.origins),
        largest=largest,
        labels=[str(name) for name in fits],
        log_prior=log_prior,
    )


def _factors(cov: Floats) -> Floats:
    """Square roots of the covariances, through the correlations, so that units cost no accuracy."""
    se = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    unit = np.where(se > 0, se, 1.0)
    correlation = cov / unit[:, :, None] / unit[:, None, :]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(correlation), correlation, 0.0))
    return np.sqrt(values.clip(0))[:, :, None] * vectors.transpose(0, 2, 1) * se[:, None, :]


def _with_params(name: Hashable, model: float | Fit) -> Fit:
    if isinstance(model, Fit) and model.params is not None:
        return model
    raise AkaikeError(
        f"model {name!r} has no parameters to average: pass a statsmodels result, "
        "or akaike.Fit(loglik, k, nobs, params=..., cov=...)"
    )


def _check_averageable(origins: Mapping[Hashable, Origin]) -> None:
    links = {origin.link: name for name, origin in origins.items()}
    if len(links) > 1:
        (link_a, a), (link_b, b) = list(links.items())[:2]
        raise AkaikeError(
            f"coefficients under different links cannot be averaged, and model {a!r} has the {link_a} link "
            f"while {b!r} has the {link_b} link: average each link's models apart, or average their "
            "predictions with akaike.combine"
        )
    first_use: dict[str, tuple[Hashable, int]] = {}
    for name, origin in origins.items():
        if not origin.identified and not origin.failure:
            raise AkaikeError(
                f"model {name!r} is rank-deficient or repeats a name, so its coefficients are not "
                "identified: drop the redundant columns, or leave the model out"
            )
        for parameter, column in origin.columns.items():
            other, other_column = first_use.setdefault(parameter, (name, column))
            if column != other_column:
                raise AkaikeError(
                    f"parameters are matched by name, but {parameter!r} is one column in model {other!r} and "
                    f"another in {name!r}: fit from formulas or DataFrames, with one name for each column"
                )


def _meaning(name: str) -> tuple[str, ...]:
    """The same for `a:b` and `b:a`, and for statsmodels' two names for the intercept."""
    return _INTERCEPT if name == "const" else tuple(sorted(name.split(":")))


def _spellings(fits: list[Fit]) -> dict[str, str]:
    """Each name's spelling in the longest fit that has it. That fit also sets the order."""
    longest_first = sorted((fit.params or {} for fit in fits), key=len, reverse=True)
    names = dict.fromkeys(name for params in longest_first for name in params)
    chosen: dict[tuple[str, ...], str] = {}
    return {name: chosen.setdefault(_meaning(name), name) for name in names}


def _terms(names: list[str], term_of: Mapping[str, str], present: Bools) -> Terms:
    """A formula's term stays whole if its parameters always come together."""
    intercept: list[str] = []
    groups: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        if _meaning(name) == _INTERCEPT and present[:, column].all():
            intercept.append(name)
        else:
            groups.setdefault(term_of.get(name, name), []).append(column)
    members: dict[str, list[str]] = {}
    for term, columns in groups.items():
        if (present[:, columns] == present[:, columns[:1]]).all():
            members[term] = [names[column] for column in columns]
        else:
            members |= {names[column]: [names[column]] for column in columns}
    parameters, spans = intercept, []
    for group in members.values():
        spans.append((len(parameters), len(parameters) + len(group)))
        parameters += group
    return Terms(tuple(parameters), tuple(members), tuple(spans))


def _df_resid(fit: Fit, scored: Scored) -> float:
    if fit.df_resid is not None:
        return fit.df_resid
    if scored.criterion.c_hat is not None and scored.nobs is not None and scored.nobs > fit.k:
        return scored.nobs - fit.k
    return math.inf


def _facts(origins: Mapping[Hashable, Origin]) -> dict[str, str]:
    if not origins:
        return {"Family": "fitted elsewhere"}
    first = next(iter(origins.values()))
    families = " and ".join(dict.fromkeys(origin.family for origin in origins.values()))
    return {"Response": first.sample.response, "Family": f"{families}, {first.link} link, from statsmodels"}
