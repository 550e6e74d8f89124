"""Clustered errors, where few clusters inform a term."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.support.public import public
from tests.support.server import codes, column

BY_G = {"covariance": "cluster", "cluster": "g"}


def panel(n_treated, seed, n_periods=8):
    """25 units with errors that persist, some treated halfway to no effect."""
    random = np.random.default_rng([n_treated, seed])
    g, t = np.divmod(np.arange(25 * n_periods), n_periods)
    y = random.normal(size=(25, n_periods)).cumsum(axis=1).ravel() + random.normal(size=25)[g]
    treated, post = 1 * (g < n_treated), 1 * (t >= n_periods / 2)
    return pd.DataFrame({"g": g, "t": t, "treated": treated, "post": post, "y": y})


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g + x", "y ~ g * x"])
def test_the_clusters_own_effect_has_no_inference(api, formula):
    table = {"g": [*"aaabbb"], "x": [1, 3, 2.5, 2, 4, 1], "y": [1.1, 5.3, 3.2, 1.4, 5.2, 3.3]}
    model = api.fit(table, formula, **BY_G)
    assert set(column(model, "p_value") + column(model, "std_error")) == {None}
    assert model["summary"]["f_p_value"] is api.read(model, "anova")["items"][0]["p_value"] is None
    assert (codes(model)[0], model["verdict"]["status"]) == ("too_few_clusters", "warn")


@pytest.mark.parametrize("n_treated", [1, 2, 3])
@pytest.mark.parametrize("formula", ["y ~ treated * post", "y ~ C(g) + C(t) + treated:post"])
def test_few_treated_clusters_do_not_find_an_effect(api, n_treated, formula):
    fits = (api.fit(panel(n_treated, seed), formula, diagnose=False, **BY_G) for seed in range(60))
    p_values = [column(model, "p_value")[-1] for model in fits]
    assert sum(p is not None and p < 0.05 for p in p_values) < 6
    assert (None in p_values) == (n_treated == 1)


@pytest.mark.parametrize("formula", ["y ~ treated * post", "y ~ C(g) + C(t) + treated:post"])
def test_many_treated_clusters_keep_the_usual_errors(api, small_blocks, formula):
    table = panel(12, 0)
    fit = smf.ols(formula, table).fit(cov_type="cluster", cov_kwds={"groups": table.g}, use_t=True)
    for client in (api, small_blocks):
        found = client.fit(table, formula, **BY_G)["coefficients"][-1]
        expected = fit.bse["treated:post"], fit.pvalues["treated:post"]
        assert (found["std_error"], found["p_value"]) == pytest.approx(expected, rel=1e-9)


def test_state_dummies_have_no_errors_but_the_slope_and_predictions_do(api):
    table = public("AER::Fatalities").eval("rate = fatal / pop * 10000")
    formula = "rate ~ beertax + state + C(year)"
    model = api.fit(table, formula, covariance="cluster", cluster="state")
    groups = {"groups": pd.factorize(table.state)[0]}
    fit = smf.ols(formula, table).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    errors = dict(zip(column(model, "term"), column(model, "std_error"), strict=True))
    assert (errors["beertax"], errors["state[az]"]) == (pytest.approx(fit.bse.beertax), None)
    row = {"beertax": 1, "state": "az", "year": 1985}
    assert api.predict(model, row, interval="prediction")["lower"] != [None]
    assert codes(api.predict(model, row, interval="confidence")) == ["no_interval"]
