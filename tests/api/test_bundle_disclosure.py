"""A bundle holds no training row, and its model still predicts as the original does."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from app import modelling
from app.data.scanning.table import Table
from app.modelling.export.bundle import to_bundle
from app.modelling.rounding import round_outward
from app.storage.artifacts import FORMAT
from tests.support.bundles import assert_same_answers, find_disclosed
from tests.support.server import as_parquet, body_of, column

ROW_COUNT = 240
PLANTED = {"x": 14.738291046512, "z": 3.918273645091, "y": 61.592837461928, "w": 7.314159265358}
"""The only row of the level "solo". It has each column's maximum."""


def build_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": random.uniform(1, 9, ROW_COUNT),
            "z": random.uniform(-3, 3, ROW_COUNT),
            "w": random.uniform(0.5, 2, ROW_COUNT),
            "h": random.choice(["hi", "lo"], ROW_COUNT),
            "shop": random.choice(list("bcdefg"), ROW_COUNT),
        }
    )
    table["y"] = 10 + 2 * table.x + table.z + 3 * (table.shop == "c")
    table["y"] += random.normal(size=ROW_COUNT)
    table.loc[0, [*PLANTED, "shop"]] = [*PLANTED.values(), "solo"]
    table["pair"] = table.shop.mask(table.index < 2, "two")
    table["first"] = table.shop.replace("solo", "a reference level")
    table["event"] = (table.index == 0).astype(float)
    table["gappy"] = table.z.mask(table.index == 0)
    return table


TABLE = build_table()
EXTREMES = [value for name in "xzy" for value in (TABLE[name].min(), TABLE[name].max())]
GROUP_EXTREMES = TABLE[1:].groupby("shop")[["x", "y"]].agg(["min", "max"]).to_numpy().ravel()
CASES = {
    # The request, and the rows of TABLE whose prediction interval is withheld.
    "plain": ({"formula": "y ~ x + z", "scaling": "minmax", "exclude_rows": [77]}, []),
    "intercept": ({"formula": "y ~ 1"}, []),
    "smeared": ({"formula": "sqrt(y) ~ x + z"}, []),
    "reciprocal": ({"formula": "1/y ~ x + z", "weights": "w"}, []),
    "robust": ({"formula": "y ~ x + z", "method": "robust"}, []),
    "absorbed": ({"formula": "y ~ x + z | shop"}, [0]),
    "absorbed_pair": ({"formula": "log(y) ~ x + z | pair", "covariance": "HC1"}, [0, 1]),
    "absorbed_weighted": ({"formula": "y ~ x + z | shop", "weights": "w"}, [0]),
    "crossed": ({"formula": "y ~ x + z | h + shop"}, [0]),
    "absorbed_ridge": ({"formula": "y ~ x + z | shop", "penalty": {"kind": "ridge"}}, []),
    "level": ({"formula": "y ~ x + z + shop"}, [0]),
    "level_pair": ({"formula": "y ~ x + z + pair", "covariance": "HC3"}, [0, 1]),
    "level_clustered": ({"formula": "y ~ x + shop", "cluster": "pair"}, [0]),
    "level_robust": ({"formula": "y ~ x + z + pair", "method": "robust"}, []),
    "level_lasso": ({"formula": "y ~ x + z + shop", "penalty": {"kind": "lasso"}}, []),
    "slopes_lasso": ({"formula": "y ~ x * shop", "penalty": {"kind": "lasso", "alpha": 1e-3}}, []),
    "absorbed_indicator": ({"formula": "y ~ x + event | shop"}, [0]),
    "no_intercept": ({"formula": "y ~ 0 + shop + x"}, [0]),
    "reference": ({"formula": "y ~ x + z + first", "weights": "w"}, [0]),
    "slopes": ({"formula": "y ~ (x + z) * shop"}, [0]),
    "reference_slopes": ({"formula": "y ~ x * first + z"}, [0]),
    "cells": ({"formula": "y ~ x + h * pair"}, [0, 1]),
    "indicator": ({"formula": "y ~ x + z + event"}, [0]),
    "missing": ({"formula": "y ~ x + gappy", "missing": "impute"}, [0]),
    "grouped": ({"formula": "y ~ x + z", "group_by": ["shop"]}, []),
    "summarized": ({"formula": "sqrt(y) ~ x", "group_by": ["shop"], "diagnose": False}, []),
    "summarized_level": ({"formula": "y ~ x + pair", "group_by": ["h"], "diagnose": False}, [0, 1]),
    "group_of_two": ({"formula": "y ~ 1", "group_by": ["pair"]}, [0, 1]),
    "line_of_two": ({"formula": "y ~ x", "group_by": ["pair"], "min_group_rows": 2}, []),
}


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(TABLE)


def move_model(api, model):
    bundle = api.read(model, "export")
    return bundle, body_of(api.post("/v1/models/import", json=bundle), 201)


@pytest.mark.parametrize("case", CASES)
def test_planted_values_are_absent_and_answers_are_equal(api, dataset, case):
    request, expected_withheld = CASES[case]
    model = api.fit(dataset, **request)
    bundle, moved = move_model(api, model)

    secrets = [*PLANTED.values(), *EXTREMES, *GROUP_EXTREMES, TABLE.x[1], TABLE.y[1]]
    assert find_disclosed(bundle, secrets) == []
    assert '"rows"' not in json.dumps(bundle)
    assert bundle["request"]["exclude_rows"] is None

    extrapolated = TABLE[2:40].assign(x=TABLE.x * 5 - 8)
    rows = as_parquet(pd.concat([TABLE, extrapolated]))
    for interval in ("confidence", "prediction", "adaptive"):
        options = {"interval": interval, "estimate": "mean", "on_invalid": "null"}
        answers = [api.predict(each, rows, **options) for each in (moved, model)]
        withheld = assert_same_answers(*answers).tolist()
        if (case, interval) == ("reference_slopes", "adaptive"):
            # The nearest row within the ranges of x and of its products lies in no single level.
            withheld = [row for row in withheld if row < ROW_COUNT]
        assert set(withheld) <= {0, 1}
        if interval == "prediction":
            assert withheld == expected_withheld


def test_an_automatic_model_hides_its_ranges_and_knots(api, dataset):
    model = api.fit(dataset, target="y", method="auto", features=["x", "z", "shop"])
    bundle, moved = move_model(api, model)
    description = bundle["model"]["description"]
    assert find_disclosed(bundle, [*EXTREMES, *TABLE.x, *TABLE.z]) == []
    assert any(len(knots) > 2 for knots, _, _ in description["constants"].values())
    # Each limit is a fixed function of the exact range, until it is rounded.
    assert description["limits"] == [float(f"{limit:.3g}") for limit in description["limits"]]
    rows = as_parquet(pd.concat([TABLE, TABLE[1:].assign(x=TABLE.x * 50)]))
    answers = [api.predict(each, rows, interval="prediction") for each in (moved, model)]
    assert assert_same_answers(*answers).tolist() == []


def test_a_fixed_effect_is_not_the_remainder_of_the_others(api, dataset):
    stored = api.read(api.fit(dataset, "y ~ x + z | shop"), "export")["model"]
    effects = np.array(stored["absorbed"][0]["effects"])[:6]
    sizes = np.array(stored["absorbed"][0]["sizes"])[:6]
    center = np.array(stored["ols"]["shift"][1:])
    level_means = TABLE[1:].groupby("shop")[["x", "z", "y"]].mean()
    assert_allclose(effects + center, level_means)
    input_means = [stored["description"]["ranges"][name][2] for name in "xz"]
    for means in (center[:2], stored["ols"]["mean"][1:3], input_means):
        remainder = ROW_COUNT * np.array(means) - sizes @ (effects + center)[:, :2]
        assert (np.abs(remainder - [PLANTED["x"], PLANTED["z"]]) > 0.01).all()


@pytest.mark.parametrize("name", ["shop", "first"])
def test_cross_products_do_not_give_the_row_of_a_level(api, dataset, name):
    ols = api.read(api.fit(dataset, f"y ~ x + {name}"), "export")["model"]["ols"]
    factor = np.array(ols["factor"])
    raw_factor = factor + np.outer(factor[:, 0], ols["shift"][:-1])
    sums_of_x = (raw_factor.T @ raw_factor)[1]
    other_sum = TABLE.x[1:].sum()
    candidates = [*sums_of_x, sums_of_x[0] - sums_of_x[2:].sum(), sums_of_x[0] - other_sum]
    candidates.append(ROW_COUNT * ols["mean"][1] - other_sum)
    assert np.abs(np.array(candidates) - PLANTED["x"]).min() > 0.01


def test_inference_that_needs_a_small_level_is_null_and_the_rest_is_equal(api, dataset):
    model = api.fit(dataset, "y ~ x + shop")
    _, moved = move_model(api, model)
    assert moved["coefficients"][-1]["term"] == "shop[solo]"
    assert column(moved, "std_error")[-1] is None
    assert_allclose(column(moved, "std_error")[:-1], column(model, "std_error")[:-1], 1e-10)
    x_test, shop_test = api.read(moved, "anova")["items"]
    assert x_test == pytest.approx(api.read(model, "anova")["items"][0])
    assert (shop_test["sum_sq"], shop_test["p_value"]) == (None, None)


def test_level_counts_come_from_the_dataset_if_a_weighted_model_lacks_them():
    table = Table.from_data(TABLE)
    fit = modelling.fit(table, {"formula": "y ~ x | shop", "weights": "w", "test_size": 0.1})
    expected = to_bundle(fit, FORMAT)
    model = fit.predictor.model
    fit.predictor.model = replace(model, absorbed=replace(model.absorbed, row_counts=None))
    assert to_bundle(fit, FORMAT) == expected


def test_levels_that_look_like_numbers_stay_text(api):
    content = TABLE.assign(code=[f"0{index % 4}" for index in range(ROW_COUNT)]).to_csv(index=False)
    model = api.fit(api.upload(content), "y ~ x | code")
    bundle, moved = move_model(api, model)
    assert bundle["model"]["absorbed"][1][0][1] == [["00", "01", "02", "03"]]
    assert_same_answers(*(api.predict(m, content, interval="prediction") for m in (moved, model)))


def test_results_quote_no_row(api):
    table = TABLE.assign(shop=TABLE.shop.mask(TABLE.index == 5, "dropped level"))
    table.loc[5, "x"] = np.nan
    model = api.fit(table, "y ~ x + shop", test_size=0.001, split="last", covariance="HC3")
    assert "dropped level" in json.dumps(model["warnings"])
    assert model["metrics"]["test"]["n"] == 1
    results = api.read(model, "export")["results"]
    assert "dropped level" not in json.dumps(results)
    assert "row 0" not in json.dumps(results)
    assert results["metrics"]["test"]["mape"] is None  # With the MAE, it gives the row's target.


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([31_415.9, 987_654.3], [30_000, 990_000]),
        ([-2.718, 0.3], [-2.8, 0.3]),
        ([0.0123, 456.0], [0.01, 460]),
        ([-456.0, -0.0123], [-460, -0.01]),
        ([0.0, 1.0], [0, 1]),
        ([2.5, 2.5], [2.5, 2.5]),
    ],
)
def test_ranges_round_outward_and_keep_their_signs(bounds, expected):
    assert round_outward(np.array(bounds)).tolist() == expected
