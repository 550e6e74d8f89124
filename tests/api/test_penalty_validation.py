"""Out-of-sample figures of penalised and bounded fits, and their folds for dependent rows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from tests.support.server import body_of, column

LASSO = {"kind": "lasso", "alpha": "cv"}
REPEATED_UNITS = Path(__file__).parents[1] / "cases" / "lasso_repeated_units.csv"


def get_quoted_r_squared(api, model):
    message = api.checks(model)["fit_quality"]["message"]
    return float(re.findall(r"(-?[\d.]+) on [\w ]+ left out", message)[-1])


def compute_rmse(api, model, table):
    predictions = api.predict(model, table.to_csv(index=False))["predictions"]
    return np.sqrt(np.mean((table.y - predictions) ** 2))


def simulate_units(seed, unit_count, feature_count, repeats):
    """Simulate y = x0 + a unit effect, with inputs that are constant within a unit."""
    random = np.random.default_rng(seed)
    units = pd.DataFrame(random.normal(size=(unit_count, feature_count))).add_prefix("x")
    units["y"] = units.x0 + random.normal(size=unit_count)
    table = units.loc[units.index.repeat(repeats)].reset_index(names="unit")
    table["y"] += 0.1 * random.normal(size=len(table))
    return table.sample(frac=1, random_state=seed)


def test_a_lasso_on_ames_quotes_its_cross_validated_r_squared(api, reference):
    dataset = api.upload((reference / "data" / "AmesHousing.txt").read_bytes())
    model = api.fit(dataset, target="SalePrice", penalty=LASSO, missing="impute")
    assert api.checks(model)["fit_quality"]["status"] == "pass"
    assert 0.82 < get_quoted_r_squared(api, model) < 0.91


@pytest.mark.parametrize("bounds", [None, {"x": [None, 1.5]}])
def test_single_row_levels_do_not_distort_the_quoted_r_squared(api, bounds):
    random = np.random.default_rng(0)
    levels = [f"rare{index}" if index % 20 == 0 else f"g{index % 3}" for index in range(400)]
    table = pd.DataFrame({"x": random.normal(size=400), "g": levels})
    table["y"] = 2 * table.x + random.normal(size=400)
    model = api.fit(table, "y ~ x + g", penalty={"kind": "lasso", "alpha": 0.01}, bounds=bounds)

    design = pd.get_dummies(table[["x", "g"]], drop_first=True, dtype=float)
    folds = KFold(10, shuffle=True, random_state=0)
    predictions = cross_val_predict(Lasso(0.01), design / design.std(ddof=0), table.y, cv=folds)
    if bounds:  # The bound binds, and the levels have no effect.
        predictions = 1.5 * table.x
    expected = 1 - np.mean((table.y - predictions) ** 2) / table.y.var(ddof=0)
    assert get_quoted_r_squared(api, model) == pytest.approx(expected, abs=0.02)


def test_a_bounded_fit_is_validated_within_its_bounds(api):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(60, 30))).add_prefix("x")
    bounds = {name: [0, None] for name in table}
    table["y"] = 3 * table.x0 + random.normal(size=60)
    model = api.fit(table, "y ~ .", bounds=bounds)
    folds = KFold(10, shuffle=True, random_state=0)
    peer = LinearRegression(positive=True)
    predictions = cross_val_predict(peer, table.drop(columns="y"), table.y, cv=folds)
    expected = 1 - np.mean((table.y - predictions) ** 2) / table.y.var(ddof=0)
    assert get_quoted_r_squared(api, model) == pytest.approx(expected, abs=0.03)


def test_the_gain_over_a_lasso_with_single_row_levels_is_plausible(api):
    random = np.random.default_rng(0)
    levels = [f"rare{index}" if index % 20 == 0 else "common" for index in range(400)]
    x = random.uniform(1, 50, 400)
    table = {"x": x, "g": levels, "y": 5 * np.log(x) - 20 + random.normal(size=400)}
    model = api.fit(table, "y ~ x + g", penalty={"kind": "lasso", "alpha": 0.01})
    remedy = api.checks(model)["linearity"]["remedies"][0]
    linear_rmse = np.std(table["y"] - np.polyval(np.polyfit(x, table["y"], 1), x))
    assert remedy["gain"] == pytest.approx(1 - 1 / linear_rmse, abs=0.05)


def test_cluster_tunes_a_lasso_on_whole_units(api, small_blocks):
    options = {"formula": "y ~ . - unit", "penalty": LASSO, "cluster": "unit"}
    model = api.fit(REPEATED_UNITS.read_bytes(), **options)
    # cv.glmnet with folds by unit: alpha 0.19, 3 slopes, and RMSE 1.01 on new units.
    assert 0.1 < model["solver"]["alpha"] < 0.35
    assert compute_rmse(api, model, simulate_units(1, 2_000, 30, 1)) < 1.1
    assert "levels of unit left out" in api.checks(model)["fit_quality"]["message"]
    assert model["verdict"]["status"] != "fail"
    assert set(column(model, "p_value")) == {None}
    in_blocks = small_blocks.fit(REPEATED_UNITS.read_bytes(), **options)
    assert column(in_blocks) == pytest.approx(column(model))
    assert get_quoted_r_squared(small_blocks, in_blocks) == get_quoted_r_squared(api, model)


@pytest.mark.parametrize("penalty", [LASSO, {"kind": "ridge", "alpha": 0.001}, None], ids=str)
@pytest.mark.parametrize("formula", ["y ~ . - unit", "y ~ ."])
@pytest.mark.parametrize(("feature_count", "repeats"), [(30, 5), (60, 5), (150, 3)])
def test_repeated_units_get_cluster_as_the_first_remedy(
    api, feature_count, repeats, formula, penalty
):
    if not penalty and feature_count > 30:
        formula += "".join(f" - x{index}" for index in range(33, feature_count))
    model = api.fit(simulate_units(0, 40, feature_count, repeats), formula, penalty=penalty)
    checks = api.checks(model)
    assert checks["linearity"]["status"] != "fail"
    assert "holds out of sample" not in checks["fit_quality"]["message"]
    request = checks[model["verdict"]["primary"]]["remedies"][0]["request"]
    assert request["cluster"] == "unit"
    new_units = simulate_units(1, 1_000, feature_count, 1).assign(unit=20)
    remedied = api.fit(model["dataset_id"], **request)
    assert compute_rmse(api, remedied, new_units) < compute_rmse(api, model, new_units)


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_a_real_curve_is_detected_among_repeated_units(api, cluster):
    table = simulate_units(0, 60, 3, 5)
    model = api.fit(table.assign(y=table.y + 2 * table.x1**2), "y ~ . - unit", cluster=cluster)
    assert "follows a curve in x1" in api.checks(model)["linearity"]["message"]


@pytest.mark.parametrize(("other", "expected"), [("visit", "unit"), ("region", "region")])
def test_two_way_clusters_keep_units_whole(api, other, expected):
    table = simulate_units(0, 40, 10, 5)
    table = table.assign(visit=table.groupby("unit").cumcount(), region=table.unit // 4)
    formula = "y ~ . - unit - visit - region"
    model = api.fit(table, formula, penalty=LASSO, cluster=[other, "unit"])
    assert column(model) == column(api.fit(table, formula, penalty=LASSO, cluster=expected))


def test_a_comparison_leaves_out_the_clusters_of_a_penalised_model(api):
    dataset = api.upload(REPEATED_UNITS.read_bytes())
    by_row = api.fit(dataset, "y ~ . - unit", penalty=LASSO)
    by_unit = api.fit(dataset, "y ~ . - unit", penalty=LASSO, cluster="unit")
    request = {"models": [by_row["id"], by_unit["id"]]}
    comparison = body_of(api.post("/v1/comparisons", json=request))
    assert comparison["recommendation"]["model_id"] == by_unit["id"]
    r_squared = comparison["models"][1]["metrics"]["r_squared"]
    assert get_quoted_r_squared(api, by_unit) == pytest.approx(r_squared, abs=0.02)


def test_order_by_tunes_a_lasso_on_whole_periods(api):
    def simulate_series(seed, row_count):
        noise = np.random.default_rng(seed).normal(size=(41, row_count + 100))
        series = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], noise)[:, 100:]
        table = pd.DataFrame(series[1:].T).add_prefix("x")
        return table.assign(y=table.x0 + series[0], t=table.index)

    future = simulate_series(99, 3_000)
    ratios = []
    for seed in range(3):
        dataset = api.upload(simulate_series(seed, 300).sample(frac=1, random_state=0))
        by_row = api.fit(dataset, "y ~ . - t", penalty=LASSO, diagnose=False)
        by_period = api.fit(dataset, "y ~ . - t", penalty=LASSO, order_by="t")
        ratios.append(compute_rmse(api, by_period, future) / compute_rmse(api, by_row, future))
    assert max(ratios) < 1
