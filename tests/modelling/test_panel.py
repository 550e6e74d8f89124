"""HAC errors and the independence check on panel data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.support.paths import ROOT
from tests.support.server import body_of, column, refusal

HAC = {"covariance": "HAC", "order_by": "year", "max_lags": 4}


@pytest.fixture(scope="module")
def firms():
    """Thirty firms over twenty years, with autocorrelated inputs and errors, in random order."""
    return pd.read_csv(ROOT / "tests/cases/panel_hac.csv").sample(frac=1, random_state=0)


def test_panel_hac_matches_fixest(api, small_blocks, firms):
    for client in (api, small_blocks):
        model = client.fit(firms, "y ~ x | firm", panel_id="firm", **HAC)
        # fixest 0.14: feols(y ~ x | firm, firms, panel.id = ~firm + year, vcov = NW(4))
        assert column(model, "std_error") == [pytest.approx(0.07462519928, rel=1e-8)]
        assert column(model, "p_value") == [pytest.approx(0.2628753821, rel=1e-7)]


def test_lags_count_the_gaps_in_a_series(small_blocks, firms):
    table = firms[:450]
    reference = smf.ols("y ~ x", table).fit()
    design = reference.model.exog
    scores = design * reference.resid.to_numpy()[:, None]
    lags = np.abs(np.subtract.outer(table.year.to_numpy(), table.year.to_numpy()))
    is_same_firm = np.equal.outer(table.firm.to_numpy(), table.firm.to_numpy())
    kernel = np.where(is_same_firm, (1 - lags / 5).clip(0), 0)
    bread = np.linalg.inv(design.T @ design)
    covariance = bread @ scores.T @ kernel @ scores @ bread * (20 / 19) * (449 / 448)
    model = small_blocks.fit(table, "y ~ x", panel_id="firm", **HAC)
    assert_allclose(column(model, "std_error"), np.sqrt(covariance.diagonal()), rtol=1e-9)


@pytest.mark.parametrize("covariance", ["HAC", "random_walk"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | firm"])
def test_tied_times_need_panel_id(api, firms, formula, covariance):
    response = api.try_fit(firms, formula, covariance=covariance, order_by="year")
    assert "panel_id" in refusal(response, code="repeated_time")


def test_repeated_time_within_a_series_is_named(api, firms):
    table = pd.concat([firms, firms.query("firm == 7 and year == 2003")])
    response = api.try_fit(table, "y ~ x", panel_id="firm", **HAC)
    assert "firm = 7, year = 2003" in refusal(response, code="repeated_time")


def test_groups_are_the_series_of_the_pooled_model(api, firms):
    grouped = api.fit(firms, "y ~ x", group_by=["firm"], diagnose=False, **HAC)
    panel = api.fit(firms, "y ~ x", panel_id="firm", diagnose=False, **HAC)
    assert_allclose(column(grouped, "std_error"), column(panel, "std_error"))


@pytest.mark.parametrize("diagnose", [True, False])
@pytest.mark.parametrize(
    "options", [{"order_by": "year"}, {"order_by": "year", "panel_id": "firm"}]
)
@pytest.mark.parametrize("firm_count", [8, 30])
def test_independence_is_checked_within_series(api, firms, firm_count, options, diagnose):
    table = firms[firms.firm < firm_count]
    model = api.fit(table, "y ~ x | firm", diagnose=diagnose, **options)
    check = api.checks(model)["independence"]
    assert check["status"] == "fail"
    request = check["remedies"][0]["request"]
    assert request["cluster" if firm_count == 30 else "panel_id"] == "firm"
    remedied = body_of(api.post("/v1/models", json=request), 201)
    assert api.checks(remedied)["independence"]["status"] != "fail"


@pytest.mark.parametrize("options", [{}, {"order_by": "day"}])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_remedies_for_tied_times_can_be_fitted(api, options, is_sorted):
    random = np.random.default_rng(0)
    days = np.sort(random.integers(0, 300, 400))
    daily_shocks = np.convolve(random.normal(size=310), np.ones(10), mode="valid")
    table = pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "x": random.normal(size=400)})
    table["y"] = table.x + daily_shocks[days] + random.normal(size=400)
    if not is_sorted:
        table = table.sample(frac=1, random_state=0)
    requests = api.requests(api.fit(table, "y ~ x", **options), "independence")
    assert requests
    for request in requests:
        assert api.post("/v1/models", json=request).status_code == 201


def test_fixed_effects_induce_no_independence_failure(api):
    table = pd.read_csv(ROOT / "tests/cases/independence_false_alarm.csv")
    model = api.fit(table, "y ~ x | firm + state^year")
    assert api.checks(model)["independence"]["status"] == "pass"
