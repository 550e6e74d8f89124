"""Automatic models on simulated tables, where the true mean is known."""

import numpy as np
import pandas as pd
import pytest

from app import modelling
from app.data.scanning.table import Table
from tests.support.case_files import get_case_path


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fit_automatic(columns, **options):
    request = {"target": "y", "method": "auto", "diagnose": False} | options
    return modelling.fit(Table.from_data(pd.DataFrame(columns)), request)


def predict_intervals(fit, columns):
    return fit.predict(pd.DataFrame(columns).to_dict("records"), interval="prediction").values


def predict_means(fit, columns):
    return predict_intervals(fit, columns)[0]


def get_training_rmse(fit):
    return fit.result()["metrics"]["train"]["rmse"]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("row_count", [1_000, 30_000])
def test_rare_large_targets_count_toward_the_mean(random, row_count, noise):
    x = random.normal(size=row_count)
    y = np.where(np.arange(row_count) % 100, 0, 10_000) + noise * random.normal(size=row_count)
    means, lower, upper = predict_intervals(fit_automatic({"x": x, "y": y}), {"x": x})
    assert means.mean() == pytest.approx(100, abs=1)
    assert np.mean((lower <= y) & (y <= upper)) >= 0.94
    assert np.all((lower <= means) & (means <= upper))


@pytest.mark.parametrize("noise", [0, 1])
def test_a_tail_that_depends_on_an_input_moves_its_effect(random, noise):
    group = random.choice(["a", "b"], 6_000)
    has_claim = random.random(6_000) < np.where(group == "a", 0.01, 0.05)
    y = np.where(has_claim, 10_000, 0) + noise * random.normal(size=6_000)
    expected = [y[group == "a"].mean(), y[group == "b"].mean()]
    means = predict_means(fit_automatic({"g": group, "y": y}), {"g": ["a", "b"]})
    assert means == pytest.approx(expected, abs=20)


@pytest.mark.parametrize("row_count", [3_000, 30_000])
def test_a_tail_counts_toward_the_mean_under_a_transform(random, row_count):
    x = random.normal(size=(row_count, 8))
    multiplier = np.where(random.random(row_count) < 0.01, 10, 1)
    y = np.exp(x.sum(axis=1) / 3 + random.normal(size=row_count) / 20) * multiplier
    table = pd.DataFrame(x).add_prefix("x")
    fit = fit_automatic(table.assign(y=y))
    assert fit.result()["formula"].startswith("log(y)")
    at_origin = predict_means(fit, dict.fromkeys(table, (0.0,)))
    assert at_origin == pytest.approx([multiplier.mean()], rel=0.02)


@pytest.mark.parametrize(
    ("usual", "rare"), [("a", "b"), (0, 1), (False, True), (0.0, None), (3.0, -7.5)]
)
@pytest.mark.parametrize("effect", [500, -8])
def test_a_rare_value_in_a_large_table_has_its_effect(random, usual, rare, effect):
    is_rare = np.isin(np.arange(200_000), random.choice(200_000, 20, replace=False))
    x = random.normal(size=200_000)
    y = x + effect * is_rare + random.normal(size=200_000)
    fit = fit_automatic({"x": x, "g": [rare if flag else usual for flag in is_rare], "y": y})
    means = fit.predict([{"x": 0, "g": usual}, {"x": 0, "g": rare}]).values[0]
    assert means == pytest.approx([0, effect], abs=0.7)  # Three standard errors
    assert fit.result()["metrics"]["leave_one_out"]["rmse"] == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "level_counts", [(401,), (501,), (3_000,), (300, 300), (600, 700)], ids=str
)
def test_many_levels_keep_their_effects(random, level_counts):
    row_count = 30 * max(level_counts)
    table = pd.DataFrame({"x": random.normal(size=row_count)})
    mean = np.zeros(row_count)
    for index, level_count in enumerate(level_counts):
        codes = random.permutation(row_count) % level_count
        table[f"shop{index}"] = [f"s{code}" for code in codes]
        mean += random.normal(0, 5, level_count)[codes]
    table["x"] += mean / 5  # Confounded with the levels
    mean += 2 * table.x
    fit = fit_automatic(table.assign(y=mean + random.normal(size=row_count)))
    # The error of the dummy regression's fitted values
    ols_error = np.sqrt(sum(level_counts) / row_count)
    assert np.sqrt(np.mean((predict_means(fit, table) - mean) ** 2)) < 1.15 * ols_error
    assert get_training_rmse(fit) == pytest.approx(np.sqrt(1 - ols_error**2), abs=0.03)
    assert fit.result()["metrics"]["leave_one_out"]["rmse"] == pytest.approx(1.03, abs=0.07)


def test_many_levels_with_multiplicative_effects_and_a_gross_error(random):
    codes = random.integers(0, 600, 6_000)
    table = pd.DataFrame({"shop": [f"s{code}" for code in codes], "x": random.normal(size=6_000)})
    mean = np.exp(table.x / 2 + random.normal(size=600)[codes])
    y = mean * random.lognormal(0, 0.05, 6_000)
    fit = fit_automatic(table.assign(y=y.mask(table.index == 0, 1e-60)))
    assert fit.result()["formula"].startswith("log(y)")
    assert np.median(np.abs(predict_means(fit, table) / mean - 1)) < 0.02


def test_many_levels_without_an_effect_are_left_out(random):
    x = random.normal(size=6_000)
    shops = [f"s{code}" for code in random.integers(0, 2_000, 6_000)]
    fit = fit_automatic({"x": x, "shop": shops, "y": x + random.normal(size=6_000)})
    assert "shop" not in fit.result()["formula"]


@pytest.mark.parametrize(("intercept", "slope"), [(0, 2), (50, -2), (1e9, 2)])
def test_a_linear_effect_is_extrapolated(random, intercept, slope):
    x = random.uniform(0, 10, 500)
    fit = fit_automatic({"x": x, "y": intercept + slope * x + random.normal(size=500)})
    new_x = np.array([-20, 30])
    means, lower, upper = predict_intervals(fit, {"x": new_x})
    expected = intercept + slope * new_x
    assert means == pytest.approx(expected, abs=2.5)  # 5% of the distance from the mean
    assert np.all((lower < expected) & (expected < upper))


def test_exponential_growth_is_extrapolated(random):
    x = random.uniform(0, 10, (1_000, 3))
    y = np.exp(x.sum(axis=1) / 4 + random.normal(size=1_000) / 20)
    fit = fit_automatic(pd.DataFrame(x, columns=list("abc")).assign(y=y))
    means = predict_means(fit, {"a": [30], "b": [5], "c": [5]})
    assert means == pytest.approx([np.exp(10)], rel=0.1)


def test_an_interval_covers_a_trend_that_the_prediction_does_not_follow(random):
    x = random.uniform(0, 10, 1_000)
    group = random.choice(["a", "b"], 1_000)
    y = np.where(group == "a", 2 * x, -x) + random.normal(size=1_000)
    fit = fit_automatic({"x": x, "g": group, "y": y})
    _, lower, upper = predict_intervals(fit, {"x": [30, 30], "g": ["a", "b"]})
    assert np.all((lower < [60, -30]) & (upper > [60, -30]))


@pytest.mark.parametrize("unit", [1, 1_000])
@pytest.mark.parametrize("span", [1e4, 1e6, 3e8])
def test_a_difference_of_collinear_inputs_is_found(random, span, unit):
    start = np.round(unit * random.uniform(1.4e9, 1.4e9 + span, 1_000))
    duration = random.integers(0, 3_600, 1_000)
    noise = random.normal(size=1_000)
    fit = fit_automatic({"start": start, "end": start + duration, "y": duration / 100 + noise})
    assert get_training_rmse(fit) < 1.01 * noise.std()


def test_a_remainder_of_several_collinear_inputs_is_found(random):
    table = pd.DataFrame(random.normal(0, 1e5, (500, 4)), columns=list("abcd"))
    remainder = random.normal(size=500)
    noise = random.normal(size=500)
    table["total"] = table.a + 2.5 * table.b - table.c + remainder
    fit = fit_automatic(table.assign(y=10 * remainder + noise))
    assert "total - a - 2.5 * b + c" in fit.result()["formula"]
    assert get_training_rmse(fit) < 1.01 * noise.std()


def test_an_input_nearly_collinear_with_a_category_is_found(random):
    codes = random.integers(0, 10, 1_000)
    discount = random.normal(size=1_000)
    noise = random.normal(size=1_000)
    price = random.normal(5_000, 1_000, 10)[codes] - discount
    products = [f"p{code}" for code in codes]
    fit = fit_automatic({"product": products, "price": price, "y": 5 * discount + noise})
    assert get_training_rmse(fit) < 1.01 * noise.std()


def test_a_cause_of_a_rounded_target_is_kept():
    fit = fit_automatic(pd.read_csv(get_case_path("auto_drops_cause")), target="fee")
    assert "amount" in fit.result()["formula"]
    # Rounding to cents leaves 0.01/√12.
    assert fit.result()["metrics"]["leave_one_out"]["rmse"] == pytest.approx(0.003, abs=0.001)


@pytest.mark.parametrize("noise", [1e-3, 0.5])
def test_a_cause_that_other_inputs_predict_is_kept(random, noise):
    item_count = random.integers(1, 10, 200)
    amount = np.round(20 * item_count + random.normal(0, 15, 200), 2)
    y = 3 * amount + random.normal(0, noise, 200)
    fit = fit_automatic({"items": item_count, "amount": amount, "y": y})
    assert get_training_rmse(fit) < 1.2 * noise
    assert "target leakage" in fit.result()["steps"][0]["description"]
