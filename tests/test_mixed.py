"""Mixed models' fits and predictions, against dense likelihoods and single fits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError
from mixed_data import (
    CONVERGED,
    FAMILIES,
    FORMULA,
    RANDOM_PARTS,
    dense_fit,
    only,
    simulate,
)


@pytest.mark.filterwarnings("ignore:overdispersion")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("seed", "random"), list(enumerate(RANDOM_PARTS)))
def test_a_fit_is_the_dense_likelihoods_maximum(family, seed, random):
    rng = np.random.default_rng(seed)
    data = simulate(family, seed, slopes=0.5).sample(85, random_state=seed)
    options = {"offset": rng.normal(0, 0.2, 85)}
    weights = rng.uniform(0.5, 2, 85) if seed % 2 else np.ones(85)
    if family == "binomial":
        options["trials"] = rng.integers(1, 5, 85)
        data["y"] = rng.binomial(options["trials"], 0.2 + 0.6 * data.y)
    fit = only(f"y ~ x + w + {random}", data, family=family, var_weights=weights, **options)
    expected = dense_fit(data, ["x", "w"], random, family, weights=weights, **options)

    assert fit.table().loglik.item() == pytest.approx(expected.loglik, abs=1e-6)
    assert_allclose(fit.params, expected.params, atol=CONVERGED)
    assert_allclose(fit.cov_params(), expected.covariance, rtol=1e-3, atol=1e-5)
    assert_allclose(fit.variance_components.sd, expected.sds, atol=1e-3)
    eta = expected.eta + (family == "gaussian") * options["offset"]
    assert_allclose(fit.predict(random=True, which="linear"), eta, atol=1e-3)


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | g/half)", "(1 | g) + (1 | h)"])
def test_many_candidates_fit_as_each_does_alone(random):
    """With many candidates, the core interpolates their sums and starts each fit from another's."""
    data, rng = simulate(n_groups=30, slopes=0.5), np.random.default_rng(1)
    data = data.assign(**{f"v{j}": rng.normal(size=300) + j % 2 * data.w for j in range(7)})[:-17]
    formula = f"y ~ x + w + {' + '.join(f'v{j}' for j in range(7))} + {random}"
    fit = akaike.average(formula, data)
    table = fit.table(None)
    for _, model in table.iloc[::16].iterrows():
        alone = akaike.average(formula, data, candidates=[model.terms])
        assert alone.table().loglik.item() == pytest.approx(model.loglik, abs=1e-6)
    assert table.weight.sum() == pytest.approx(1) and len(table) == 512


@pytest.mark.parametrize("family", FAMILIES)
def test_the_average_is_that_of_the_single_fits(family):
    data, prior = simulate(family), {"x": 0.8, "z": 0.3, "w": 0.5}
    rules = akaike.Subsets(exclusive=[("z", "w")])
    fit = akaike.average(FORMULA, data, family=family, candidates=rules, prior=prior, criterion="bic")
    sets = [[], ["x"], ["z"], ["w"], ["x", "z"], ["x", "w"]]
    fits = [akaike.average(FORMULA, data, family=family, candidates=[terms]) for terms in sets]
    k = 2 + np.array([len(terms) for terms in sets]) + (family in ("gaussian", "negative_binomial"))
    weights = np.exp([each.table().loglik.item() for each in fits] - k * np.log(100) / 2)
    weights *= [np.prod([p if term in terms else 1 - p for term, p in prior.items()]) for terms in sets]

    def averaged(function):
        return np.average([function(each) for each in fits], axis=0, weights=weights)

    params = averaged(lambda each: each.params)
    assert_allclose(fit.params, params, atol=CONVERGED)
    variances = averaged(lambda each: each.bse**2 + (each.params - params) ** 2)
    assert_allclose(fit.bse, np.sqrt(variances), atol=CONVERGED)
    assert_allclose(fit.random_effects["g"], averaged(lambda each: each.random_effects["g"]), atol=CONVERGED)
    assert_allclose(fit.predict(random=True), averaged(lambda each: each.predict(random=True)), rtol=1e-3)


def test_predictions():
    fit = only("y ~ x + w + (x | g)", simulate("poisson", slopes=0.3), family="poisson")
    new = pd.DataFrame({"x": [0.5, -1, 2, np.nan], "w": 1.0, "g": [7, 2, np.nan, 1]})
    fixed = fit.params["Intercept"] + fit.params["x"] * new.x + fit.params["w"]
    modes = fit.random_effects["g"].reindex(new.g).reset_index()
    assert_allclose(fit.predict(new.drop(columns="g")), np.exp(fixed))
    assert_allclose(fit.predict(new.assign(g=99)), np.exp(fixed))
    assert_allclose(fit.predict(new, random=True), np.exp(fixed + modes.Intercept + modes.x * new.x))
    assert np.isnan(fit.predict(new, random=True)).tolist() == [False, False, True, True]
    assert fit.predict(new[:0], random=True).shape == (0,)


@pytest.mark.parametrize(
    ("groups", "message"),
    [({"g": [99], "cell": [0]}, "'g' is 99"), ({"g": [0], "cell": [5]}, "combination"), ({}, "column 'g'")],
)
def test_unseen_groups_have_no_effects(groups, message):
    fit = akaike.average("y ~ x + (1 | g/cell)", simulate())
    with pytest.raises(AkaikeError, match=f"random=False.*{message}"):
        fit.predict({"x": [0.0], **groups}, random=True)


def test_other_fits_have_no_random_effects():
    fit = akaike.average("y ~ x", simulate())
    for call in (
        lambda: fit.variance_components,
        lambda: fit.random_effects,
        lambda: fit.predict(random=True),
    ):
        with pytest.raises(AkaikeError, match="no random effects"):
            call()


def test_summary_and_plots(dataset):
    fit = akaike.average("distance ~ age * sex + (age | subject)", dataset("orthodont"))
    words = " ".join(str(fit.summary()).split())
    for expected in ("27 of subject", "subject age 0.154", "-0.60", "Residual 1.310", "Satterthwaite"):
        assert expected in words
    for name in ("weights", "importance", "coefficients", "models"):
        ax = getattr(akaike.plot, name)(fit, ax=Figure().subplots())
        assert any("age:sex" in label.get_text() for label in ax.get_yticklabels())
