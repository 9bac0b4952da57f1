"""The passes that follow a fit, on enough models for the core to take whole subtrees, against brute force."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import akaike
from akaike import AkaikeError, Subsets, _core
from akaike._intervals.limit_law import LimitLaw
from akaike._sources.regression import passes
from akaike._sources.source import Detail
from reference import fit_all, glm, simulate, subsets

TERMS = 10
#: Each term's columns. The wide ones fall among both the lanes' own terms and those that are walked.
WIDTHS = {"single": [1] * TERMS, "wide": [2, 1, 3, 2, 2, 1, 2, 2, 1, 2]}
RULES = {
    "all": (Subsets(), lambda has: has[:, 0] | True),
    "max_size": (Subsets(max_size=5), lambda has: has.sum(axis=1) <= 5),
    "min_size": (Subsets(min_size=4), lambda has: has.sum(axis=1) >= 4),
    "exclusive": (Subsets(exclusive=[("t0", "t1")]), lambda has: ~(has[:, 0] & has[:, 1])),
    "requires": (Subsets(requires={"t8": "t9"}), lambda has: ~has[:, 8] | has[:, 9]),
}


def regression(widths, rules, **options):
    """A fit of correlated terms, its design, its candidates' terms, and their fits."""
    rng, (candidates, allows) = np.random.default_rng(3), RULES[rules]
    shared, columns, data = rng.normal(size=150), [], {}
    for term, width in enumerate(WIDTHS[widths]):
        values = data[f"t{term}"] = 2 + shared + rng.normal(size=150)
        if width > 1:
            codes = np.digitize(values, np.quantile(values, np.arange(1, width + 1) / (width + 1)))
            values, data[f"t{term}"] = np.eye(width + 1)[codes, 1:], pd.Categorical(codes)
        columns.append(values)
    x, y = np.column_stack(columns), 0.3 * shared + rng.normal(size=150)
    data = pd.DataFrame(data)
    fit = akaike.average("y ~ " + " + ".join(data), data.assign(y=y), candidates=candidates, **options)
    has = subsets(TERMS)[allows(subsets(TERMS))]
    return fit, data, x, has, fit_all(x, y, has.repeat(WIDTHS[widths], axis=1))


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("widths", WIDTHS)
def test_buckland_and_mata_over_subtrees(widths, rules):
    fit, data, x, _, models = regression(widths, rules)
    assert rules != "all" or fit._source.can_combine(x.shape[1] + 1, Detail.ERRORS)
    b, w, p = models.params, models.weight[:, None], x.shape[1] + 1
    rows, identity = np.column_stack([np.ones(3), x[:3]]), np.eye(p)
    first, second = fit.params.index[[2, -1]]
    value = np.exp(b[:, [2]] + b[:, [0]]) * (1 + b[:, [-1]])
    gradient = value * (identity[2] + identity[0] + identity[-1] / (1 + b[:, [-1]]))
    focus = fit.focus(lambda b: np.exp(b[first] + b["Intercept"]) * (1 + b[second]))
    for estimate, values, gradients, weights in [
        (fit, b, identity[None], w),
        (fit.scaled, b, identity[None], models.scaled_weights),
        (fit.get_prediction(data[:3]), b @ rows.T, rows[None], w),
        (focus, value, gradient[:, None], w),
    ]:
        se, mean = np.sqrt((gradients @ models.cov * gradients).sum(axis=2)), (weights * values).sum(axis=0)
        squares, found = se**2 + (values - mean) ** 2, estimate.summary_frame(method="buckland")
        assert_allclose(found["estimate"], mean, rtol=1e-9)
        assert_allclose(found["se"], np.sqrt((weights * squares).sum(axis=0)), rtol=1e-7)
        margin = stats.norm.isf(0.025) * (weights * np.sqrt(squares)).sum(axis=0)
        assert_allclose(found["upper"] - found["estimate"], margin, rtol=1e-7)
        for limit, area in zip(estimate.conf_int(method="mata").to_numpy().T, (0.025, 0.975), strict=True):
            tails = special.stdtr(models.df[:, None], (limit - values) / np.where(se > 0, se, 1))
            assert_allclose(np.average(tails, axis=0, weights=weights * (se > 0)), area, rtol=1e-6)


def test_a_focus_whose_terms_cancel():
    x, y = simulate("gaussian", 200, TERMS, effect=0.05)
    x[:, 1] = x[:, 0] + 1e-7 * x[:, 1]
    fit = akaike.average_arrays(x, y, keep=["x0", "x1"])
    assert_allclose(fit.focus(lambda b: b["x0"] + b["x1"]).bse, fit.focus({"x0": 1, "x1": 1}).bse, rtol=1e-3)


def test_a_focus_sees_every_parameter_and_its_failures_name_a_model():
    fit = akaike.average_arrays(*simulate("gaussian", 200, TERMS, effect=0.05))
    mean = fit.focus(lambda b: b["x1"] / len(b)).summary_frame()
    assert_allclose(mean, fit.focus({"x1": 1 / (TERMS + 1)}).summary_frame(), rtol=1e-6)
    # Only where x1 is omitted does this read x2, which it does not at the average.
    lazy = fit.focus(lambda b: b["x1"] if b["x1"].all() else np.where(b["x1"] == 0, b["x2"], b["x1"]))
    assert_allclose(lazy.params, fit.focus(lambda b: np.where(b["x1"] == 0, b["x2"], b["x1"])).params)
    with pytest.raises(AkaikeError, match="not finite at or next to the fit of the model"):
        fit.focus(lambda b: 1 / b["x1"])


def test_a_missing_predictor_spoils_only_its_own_row():
    x, y = simulate("gaussian", 200, TERMS, effect=0.05)
    fit, new = akaike.average_arrays(x, y), x[:3].copy()
    new[1, 4] = np.nan
    for method in ("buckland", "mata", "mixture"):
        limits = fit.get_prediction(new).conf_int(method=method).to_numpy()
        assert np.isnan(limits[1]).all()
        assert_allclose(limits[::2], fit.get_prediction(new[::2]).conf_int(method=method), rtol=1e-9)


@pytest.mark.parametrize("count", [1, 11, 150])
def test_errors_of_many_combinations(count):
    rng = np.random.default_rng(0)
    factors, rows = (
        rng.normal(size=(150, 4, 7)) * (rng.random((150, 4, 7)) < 0.5),
        rng.normal(size=(count, 7)),
    )
    assert_allclose(_core.combination_errors(factors, rows, 2), np.linalg.norm(factors @ rows.T, axis=1))


@pytest.mark.parametrize("rules", ["all", "max_size", "requires"])
@pytest.mark.parametrize("widths", WIDTHS)
def test_shortfalls_in_the_limit_law(widths, rules):
    fit, _, _, has, models = regression(widths, rules)
    law, chosen = LimitLaw(fit._source, fit._source.candidates, 2.0), models.score.argmin()
    z = np.random.default_rng(0).normal(size=(1100, len(law.order)))
    bases = (np.linalg.qr(law.root[:, columns])[0] for columns in models.present)
    log_weights = np.array([np.square(z @ basis).sum(axis=1) / 2 - basis.shape[1] for basis in bases])
    expected = log_weights.max(axis=0) - log_weights[chosen]
    assert_allclose(law.shortfalls(has[chosen], z, np.inf), expected, atol=1e-10)
    level = np.median(expected)
    assert_allclose(
        np.minimum(law.shortfalls(has[chosen], z, level), level), expected.clip(0, level), atol=1e-10
    )


def test_many_rows_in_runs_match_each_row_alone():
    x, y = simulate("binomial", 150, 8)
    fit = akaike.average_arrays(x, y, family="binomial", candidates=Subsets(exclusive=[(0, 1)]))
    new, rows = np.random.default_rng(0).normal(size=(1300, 8)), [0, 511, 512, 1299]
    for method in ("buckland", "mata", "mixture"):
        together = fit.get_prediction(new).summary_frame(method=method).iloc[rows]
        assert_allclose(together, fit.get_prediction(new[rows]).summary_frame(method=method), rtol=1e-9)


def test_a_scaled_interval_of_a_term_of_vanishing_weight():
    x, y = simulate("gaussian", 150, 4)
    fit, models = akaike.average_arrays(x, y, criterion=800), fit_all(x, y, criterion=800)
    errors = np.hypot(models.se, models.params - models.scaled()[0])
    margins = np.diff(fit.scaled.conf_int(method="buckland"))[:, 0] / 2
    assert_allclose(margins, stats.norm.isf(0.025) * (models.scaled_weights * errors).sum(axis=0), rtol=1e-8)


def test_passes_have_the_same_bits_on_any_number_of_threads():
    x, y = simulate("gaussian", 200, 15, effect=0.05)

    def figures(threads):
        fit = akaike.average_arrays(x, y, threads=threads)
        estimates = (fit, fit.get_prediction(x[:40]), fit.focus(lambda b: np.exp(b["x1"] * b["x2"])))
        limits = [each.conf_int(method=method) for each in estimates for method in ("buckland", "mata")]
        simulated = [
            fit.conf_int(method=method, n_draws=1500, rng=0) for method in ("post-aic", "asymptotic")
        ]
        return np.vstack([*limits, *simulated, estimates[1].conf_int(method="mixture")])

    assert_array_equal(figures(1), figures(3))


def test_repeated_predictions_reuse_the_fits_within_a_bound(monkeypatch):
    x, y = simulate("binomial", 150, 6)
    fit, models = (
        akaike.average_arrays(x, y, family="binomial"),
        fit_all(x, y, fitter=glm("binomial", "logit")),
    )
    size, expected = len(pickle.dumps(fit._source._passes)), special.expit(models.params @ [1, *x[1]])
    monkeypatch.setattr(passes, "_KEPT_CELLS", 5000)
    fit.predict(x[:1])
    with monkeypatch.context() as patch:
        patch.delattr(passes.Passes, "_each_shard")
        assert_allclose(fit.predict(x[1:2]), models.weight @ expected, rtol=1e-7)
    assert len(pickle.dumps(fit._source._passes)) == size
    for method in ("mata", "mixture"):
        fit.get_prediction(x[:1]).conf_int(method=method)
    kept = fit._source._passes._kept.values()
    assert 0 < sum(field.nbytes for batches in kept for batch in batches for field in batch) <= 8 * 5000


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("method", ["buckland", "asymptotic", "post-aic"])
def test_later_passes_follow_the_progress_setting(family, method, capsys):
    for progress in (False, None, True):
        fit = akaike.average_arrays(*simulate(family, 100, 8), family=family, progress=progress)
        capsys.readouterr()
        fit.conf_int(method=method, n_draws=100)
        assert bool(capsys.readouterr().err) == bool(progress)


def test_an_endless_pass_is_refused():
    x, y = simulate("gaussian", 200, 26, effect=0.0)
    predictions = akaike.average_arrays(x, y).get_prediction(np.tile(x, (2000, 1)))
    with pytest.raises(AkaikeError, match=r"400,000 figures in each of .* hours .* fewer rows"):
        predictions.conf_int(method="buckland")


@pytest.mark.parametrize("pooled", [np.max, np.min, np.mean, np.sum])
def test_a_focus_that_pools_the_models_is_refused(pooled):
    fit = akaike.average_arrays(*simulate("gaussian", 50, 3))
    with pytest.raises(AkaikeError, match="elementwise"):
        fit.focus(lambda b: b["x0"] / pooled(b["x0"]))
