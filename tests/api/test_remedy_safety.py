"""A remedy biases no mean effect, keeps main effects meaningful, and differs from its model."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.server import column

ROW_COUNT = 2_000


def get_estimates(model):
    return dict(zip(column(model, "term"), column(model), strict=True))


def simulate_revenue(seed):
    random = np.random.default_rng(seed)
    is_treated = random.random(ROW_COUNT) < 0.5
    is_buyer = random.random(ROW_COUNT) < 0.1
    revenue = is_buyer * random.lognormal(3 + 0.2 * is_treated, 1.5)
    return pd.DataFrame({"arm": np.where(is_treated, "new", "control"), "revenue": revenue})


def assert_exclusion_is_not_first(api, model):
    for name in api.checks(model):
        requests = api.requests(model, name)
        assert not requests or "exclude_rows" not in requests[0], name


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
@pytest.mark.parametrize("seed", range(5))
def test_remedies_keep_the_difference_in_mean_revenue(api, seed, covariance):
    table = simulate_revenue(seed)
    means = table.groupby("arm").revenue.mean()
    model = api.fit(table, "revenue ~ arm", covariance=covariance, focus=["arm"])
    for request in api.requests(model):
        remedied = api.fit(model["dataset_id"], **request)
        assert get_estimates(remedied)["arm[new]"] == pytest.approx(means.new - means.control)


def test_a_treatment_focus_gets_no_transform_or_weights(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"arm": random.integers(2, size=ROW_COUNT)})
    table["before"] = random.lognormal(3, 0.6, ROW_COUNT)
    table["spend"] = table.before * random.lognormal(0.1 * table.arm, 0.6)

    def has_other_estimand(request):
        return "weights" in request or not request["formula"].startswith("spend ~")

    assert any(map(has_other_estimand, api.requests(api.fit(table, "spend ~ arm + before"))))
    focused = api.fit(table, "spend ~ arm + before", focus=["arm"])
    assert not any(map(has_other_estimand, api.requests(focused)))


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
@pytest.mark.parametrize("seed", range(3))
def test_exclusion_is_not_the_first_remedy_for_skewed_revenue(api, seed, covariance):
    model = api.fit(simulate_revenue(seed), "revenue ~ arm", covariance=covariance)
    assert_exclusion_is_not_first(api, model)


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_exclusion_is_not_the_first_remedy_where_no_robust_fit_applies(api, covariance):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = pd.DataFrame({"x": x, "y": x + noise, "shop": np.arange(200) % 10})
    table.loc[7, "y"] = 500
    model = api.fit(table, "y ~ x | shop", covariance=covariance)
    assert api.checks(model)["influence"]["rows"] == [7]
    assert_exclusion_is_not_first(api, model)


TREATMENT_CODINGS = {
    "arm[new]": lambda is_treated: np.where(is_treated, "new", "control"),
    "arm[true]": lambda is_treated: is_treated,
    "arm": lambda is_treated: is_treated.astype(int),
}
EFFECT_SHAPES = {
    "linear": lambda before: before / 3,
    "logarithmic": lambda before: 12 * np.log(before),
    "periodic": lambda before: 8 * np.sin(before / 25),
}


@pytest.mark.parametrize("shape", EFFECT_SHAPES)
@pytest.mark.parametrize("term", TREATMENT_CODINGS)
def test_an_added_interaction_keeps_the_average_treatment_effect(api, term, shape):
    random = np.random.default_rng(0)
    is_treated = random.random(ROW_COUNT) < 0.5
    before = random.uniform(10, 150, ROW_COUNT)
    baseline = EFFECT_SHAPES[shape](before)
    effect = 3 + baseline - baseline.mean()
    table = pd.DataFrame({"arm": TREATMENT_CODINGS[term](is_treated), "before": before})
    table["spend"] = 2 * baseline - 60 + is_treated * effect + random.normal(size=ROW_COUNT)

    remedied = api.remedied(api.fit(table, "spend ~ arm + before"), "linearity")

    assert ":" in remedied["formula"]
    assert not any(column(remedied, "aliased_with"))
    # The standard error is 0.05 where the shape is fitted exactly, and more where it is not.
    assert get_estimates(remedied)[term] == pytest.approx(3, abs=0.25)
    rows = table[["arm", "before"]].head(5)
    predictions = api.predict(remedied, rows.to_dict("records"))["predictions"]
    sql = api.get(
        f"/v1/models/{remedied['id']}/export",
        params={"format": "sql", "dialect": "sqlite", "table": "input"},
    )
    connection = sqlite3.connect(":memory:")
    rows.to_sql("input", connection, index=False)
    exported = pd.read_sql(sql.text, connection).prediction
    connection.close()
    assert_allclose(exported, predictions)


def test_an_added_product_of_numbers_keeps_the_average_slopes(api):
    random = np.random.default_rng(0)
    x, z = random.normal([[50], [-20]], 2, (2, ROW_COUNT))
    y = x * z + random.normal(size=ROW_COUNT)
    estimates = get_estimates(api.remedied(api.fit({"x": x, "z": z, "y": y}, "y ~ x + z")))
    assert estimates["x"] == pytest.approx(z.mean(), abs=0.05)
    assert estimates["z"] == pytest.approx(x.mean(), abs=0.05)


def test_a_product_beside_a_spline_is_centered(api):
    random = np.random.default_rng(0)
    x, z, w = random.uniform(20, 26, (3, ROW_COUNT))
    y = 5 * np.sin(x) + (x - 23) * (z - 23) + 2 * z + w + random.normal(size=ROW_COUNT)
    remedied = api.remedied(api.fit({"x": x, "z": z, "w": w, "y": y}, "y ~ x + z + w"))
    assert "I(x - mean(x)):I(z - mean(z))" in remedied["formula"]
    assert get_estimates(remedied)["z"] == pytest.approx(2 + x.mean() - 23, abs=0.05)


def test_centering_does_not_change_a_focus_in_an_existing_interaction(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(10, 2, ROW_COUNT)})
    table["arm"] = random.choice(["control", "new"], ROW_COUNT)
    table["site"] = random.choice(["east", "west"], ROW_COUNT)
    slope = (table.arm == "new") + 2.0 * (table.site == "west")
    table["y"] = slope * (table.x - 10) + random.normal(size=ROW_COUNT)
    model = api.fit(table, "y ~ arm * x + site", focus=["arm"])
    assert api.checks(model)["linearity"]["status"] != "pass"
    for request in api.requests(model):
        estimates = get_estimates(api.fit(model["dataset_id"], **request))
        assert estimates["arm[new]"] == pytest.approx(-10, abs=1)  # The effect at x = 0.


@pytest.mark.parametrize(
    "options", [{"bounds": {"x": [0, 10]}}, {"penalty": {"kind": "ridge", "alpha": 1e-8}}], ids=str
)
def test_a_constrained_exact_majority_names_its_outlier(api, options):
    x = np.arange(1.0, 21)
    model = api.fit(
        {"x": x, "y": np.append(1 + 2 * x[:-1], 900)}, "y ~ x", method="robust", **options
    )
    assert "sets aside row 19 " in model["verdict"]["message"]


def test_an_exact_majority_of_zeros_sets_aside_the_other_rows(api):
    table = simulate_revenue(0)
    model = api.fit(table, "revenue ~ arm", method="robust")
    effect = api.checks(model)["influence"]["effect"]
    assert effect["value"] == pytest.approx(np.mean(table.revenue > 0))


@pytest.mark.parametrize("diagnose", [True, False])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 0.1), (0, 1e-12)])
@pytest.mark.parametrize("outliers", [[19], [0, 7, 19]])
def test_a_robust_fit_with_an_exact_majority_names_its_outliers(
    api, outliers, offset, unit, diagnose
):
    index = np.arange(1.0, 21)
    y = unit * (1 + 2 * index)
    y[outliers] += 400 * unit
    model = api.fit({"x": offset + index, "y": y}, "y ~ x", method="robust", diagnose=diagnose)
    verdict = api.read(model, "assumptions")["verdict"]
    assert verdict["status"] == "warn"
    assert "sets aside row" in verdict["message"]
    assert sorted(api.checks(model)["influence"]["rows"]) == outliers
    assert api.requests(model) == []


def test_omitted_interaction_is_not_mistaken_for_a_need_to_transform(api):
    """The omitted term also fails homoscedasticity, which would otherwise favor a log."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"arm": ["control", "new"] * 1_000})
    table["before"] = random.normal(90, 15, 2_000)
    effect = np.where(table.arm == "new", 3 + 0.3 * (table.before - 90), 0)
    table["spend"] = table.before + effect + random.normal(0, 3, 2_000)
    remedied = api.remedied(api.fit(table, "spend ~ arm + before"))
    estimates = {row["term"]: row["estimate"] for row in remedied["coefficients"]}
    assert estimates["arm[new]"] == pytest.approx(3, abs=0.5)
    assert remedied["verdict"]["status"] != "fail"
