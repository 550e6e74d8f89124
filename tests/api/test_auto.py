"""`method: auto`, on tables whose truth is known and on real ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.public import public
from tests.support.server import codes, column, refusal


def auto(api, table, **options):
    return api.fit(table, **{"target": "y", "method": "auto"} | options)


def answers(api, model, table, **options):
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return api.predict(model, rows, **options)


def rmse(api, model, table):
    return np.sqrt(np.mean((table.y - answers(api, model, table)["predictions"]) ** 2))


def normals(n, width, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(n, width))).add_prefix("x"), random


def story(model):
    return " ".join(step["description"] for step in model["steps"])


@pytest.fixture(scope="module")
def bent():
    table, random = normals(6_000, 4)
    table["g"] = random.choice(list("abcd"), 6_000)
    table["y"] = 2 * np.sin(2 * table.x0) + table.x1 * table.x2 + 2 * (table.g == "b") + table.x1
    table["y"] += random.normal(size=6_000) / 2
    table["x2"] = table.x2.mask(table.index % 500 == 0)
    return table


@pytest.fixture(scope="module")
def built(api, bent):
    return auto(api, bent[:2_000], test_size=0.1)


def test_it_finds_the_curve_and_the_interaction(api, bent, built):
    assert rmse(api, built, bent[2_000:]) < 0.55
    assert "x0" in next(s for s in built["steps"] if "curve" in s["description"])["description"]
    assert "x1 with x2" in story(built) or "x2 with x1" in story(built)
    assert set(column(built, "p_value")) == {None}
    assert "no_inference" in codes(built)
    assert built["metrics"]["leave_one_out"]["rmse"] == pytest.approx(0.52, abs=0.06)


def test_explanations_add_up_by_input(api, bent, built):
    rows = pd.concat([bent[:20], bent[:1].assign(x1=1e6, x2=1e6)])
    found = answers(api, built, rows, explain=True)
    parts = pd.DataFrame(found["contributions"])
    assert {name for key in parts for name in key.split(":")} <= {"(Intercept)", *bent}
    assert_allclose(parts.sum(axis=1), found["predictions"])


def test_an_answer_is_the_same_alone_and_in_a_batch(api, bent, built):
    many, few = (answers(api, built, bent[:n])["predictions"] for n in (200, 5))
    assert many[:5] == few


def test_every_row_gets_a_sane_answer(api, bent, built):
    found = api.predict(built, [{"x0": 1e9, "x1": -1e9, "x2": 1e9, "g": "new"}, {"x0": 0}])
    assert np.abs(found["predictions"]).max() < 3 * bent.y.abs().max()
    assert {"extrapolation", "pooled_level", "imputed"} <= set(codes(found))


def test_every_call_takes_it(api, bent, built):
    path = f"/v1/models/{built['id']}"
    kinds = "fit residuals qq scale_location leverage acf histogram vif coefficients effects"
    reads = ["assumptions", "anova", "observations", "schema", "summary"]
    for read in reads + [f"plots/{kind}" for kind in f"{kinds} partial_residuals".split()]:
        assert api.get(f"{path}/{read}").status_code == 200, read
    page = api.get(f"{path}/report").text
    assert "How it was built" in page
    assert "Importance" in page
    scored = api.evaluate(built, bent[2_000:])
    assert scored["metrics"]["rmse"] == pytest.approx(rmse(api, built, bent[2_000:]))
    dataset = built["dataset_id"]
    plain, whole = api.fit(dataset, target="y"), auto(api, dataset)
    assert "try method auto" in plain["verdict"]["message"]
    assert api.compare(plain, whole)["recommendation"]["model_id"] == whole["id"]
    assert api.fit(dataset, built["formula"])["metrics"]["train"]["rmse"] < 0.55


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_lines_and_noise_cost_little(api, slope, seed):
    table, random = normals(5_000, 8, seed)
    errors = random.normal(size=5_000)
    table["y"] = slope * (table.x0 - 2 * table.x1 + table.x2 / 2) + errors
    model = auto(api, table[:1_000])
    assert rmse(api, model, table[1_000:]) < 1.02 * errors[1_000:].std()
    assert slope or model["metrics"]["leave_one_out"]["r_squared"] < 0.01


def test_more_columns_than_rows(api):
    table, random = normals(600, 200)
    table["y"] = 3 * table.x0 - 2 * table.x1 + random.normal(size=600)
    assert rmse(api, auto(api, table[:100]), table[100:]) < 1.4


def test_test_rows_never_guide_it(api, bent):
    table = bent[:500].assign(y=np.exp(bent.y[:500] / 3))
    spoiled = table.assign(y=table.y.mask(table.index >= 400, -table.y))
    first, second = (auto(api, each, test_size=0.2, split="last") for each in (table, spoiled))
    assert first["formula"].startswith("log(y)")
    assert column(first) == column(second)


def test_clusters_shape_its_figure(api):
    random = np.random.default_rng(0)
    unit = np.arange(1_200) // 20
    size, own = random.normal(size=(2, 60))[:, unit]
    table = {"unit": unit, "size": size, "y": own + random.normal(size=1_200) / 10}
    by_rows, by_units = auto(api, table), auto(api, table, cluster="unit")
    assert by_rows["metrics"]["leave_one_out"]["r_squared"] > 0.3
    assert by_units["metrics"]["leave_one_out"]["r_squared"] < 0.1


def test_a_trend_goes_on_and_a_season_returns(api):
    days = pd.date_range("2018-01-01", periods=1_800)
    t, random = np.arange(1_800), np.random.default_rng(0)
    y = t / 50 + 5 * np.sin(2 * np.pi * t / 365.25) + 3 * (days.day_of_week == 5)
    table = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "y": y + random.normal(size=1_800)})
    assert rmse(api, auto(api, table[:1_100], order_by="day"), table[1_100:]) < 1.3


@pytest.mark.parametrize("copy", [np.log, lambda y: (y * 0.92).round(1)])
def test_a_restatement_is_left_out(api, copy):
    table, random = normals(300, 2)
    table["y"] = 100 * np.exp(table.x0 / 3 + random.normal(size=300) / 5)
    model = auto(api, table.assign(again=copy(table.y), id=range(300)))
    assert "again" not in model["formula"]
    assert "again, which merely restates" in story(model)
    left_out = {w["column"] for w in model["warnings"] if w["code"] == "column_left_out"}
    assert left_out == {"again", "id"}


def test_a_well_measured_cause_is_kept(api):
    table, random = normals(300, 2)
    assert "x0" in auto(api, table.assign(y=100 * table.x0 + random.normal(size=300)))["formula"]


def test_wild_targets_hardly_move_it(api):
    table, random = normals(1_200, 3)
    table["y"] = table.x0 + random.normal(size=1_200)
    spoiled = table[:200].assign(y=table.y.mask(table.index % 70 == 0, 1e4 + table.x1))
    model = auto(api, spoiled)
    assert (model["n_obs"], rmse(api, model, table[200:]) < 1.1) == (200, True)


def test_a_small_group_far_from_the_rest_is_no_outlier(api):
    table, random = normals(3_000, 2)
    table["g"] = random.random(3_000) < 0.03
    table["y"] = table.x0 + 200 * table.g + random.normal(size=3_000)
    assert rmse(api, auto(api, table[:1_000]), table[1_000:]) < 1.05


def test_intervals_hold_under_a_skewed_fan(api):
    table, random = normals(12_000, 2)
    errors = np.exp(table.x1 / 2) * (random.exponential(size=12_000) - 1)
    table["y"] = 3 * table.x0 + table.x1 + errors
    test = table[3_000:]
    found = answers(api, auto(api, table[:3_000]), test, interval="prediction")
    covered = (test.y >= found["lower"]) & (test.y <= found["upper"])
    assert covered.mean() == pytest.approx(0.95, abs=0.015)
    assert covered[test.x1 > 1].mean() > 0.91


def test_features_weights_and_where_are_respected(api):
    table, random = normals(2_000, 3)
    table["w"] = np.where(table.index % 2, 1e4, 1e-2)
    table["y"] = np.sign(table.x2) * table.x0 + random.normal(size=2_000) / np.sqrt(table.w)
    model = auto(api, table, features=["x0", "x1"], weights="w", where="x2 > 0")
    assert model["n_obs"] == (table.x2 > 0).sum()
    assert api.predict(model, {"x0": 1, "x1": 0})["predictions"] == pytest.approx([1], abs=0.01)


def test_a_large_table_is_fitted_on_every_row(api):
    table, random = normals(100_000, 2)
    table["y"] = table.x0 + random.normal(size=100_000)
    model = auto(api, table)
    (answer,) = api.predict(model, {"x0": 1, "x1": 0})["predictions"]
    line = np.polyfit(table.x0, table.y, 1)
    assert (model["n_obs"], answer) == (100_000, pytest.approx(line.sum(), abs=0.01))


@pytest.mark.parametrize(
    "table",
    [
        {"x": range(10, 50), "y": [7] * 40},
        {"x": range(10, 50), "y": range(20, 100, 2)},
        {"x": [1, 2, 4, 3, 9], "y": [1, 2, 2, 5, 3]},
        {"x": [None, 1.0] * 20, "y": [0, 1] * 20},
        {"x": ["1", "2", "3", "4b"] * 10, "g": list("ab") * 20, "y": [True, False] * 20},
    ],
)
def test_odd_tables(api, table):
    model = auto(api, table)
    assert model["metrics"]["train"]["rmse"] <= np.std(table["y"]) + 1e-9
    assert api.get(f"/v1/models/{model['id']}/report").status_code == 200


def test_a_real_table_by_its_mean(api):
    table = public("Ecdat::Diamond").rename(columns={"price": "y"}).sample(frac=1, random_state=0)
    model, plain = auto(api, table[:230]), api.fit(table[:230], target="y")
    assert rmse(api, model, table[230:]) < 0.6 * rmse(api, plain, table[230:])
    assert answers(api, model, table[:1])["estimate"] == "mean"


@pytest.mark.parametrize(
    "options", [{"penalty": {"kind": "ridge"}}, {"covariance": "HC3"}, {"group_by": ["g"]}]
)
def test_options_that_it_cannot_take(api, built, options):
    problem = refusal(api.try_fit(built["dataset_id"], target="y", method="auto", **options))
    assert next(iter(options)) in str(problem)


def test_every_call_takes_random_intercepts(api):
    table, random = normals(7_000, 2)
    shops = random.integers(0, 700, 7_000)
    table["shop"] = pd.Series(shops).map("s{}".format).mask(table.index % 100 == 0)
    table["y"] = np.sin(2 * table.x0) + random.normal(0, 3, 700)[shops] * table.shop.notna()
    table["y"] += random.normal(size=7_000) / 2
    training = table[:6_000]
    model = auto(api, training, test_size=0.1)
    assert model["formula"].endswith("| shop")
    assert model["metrics"]["test"]["rmse"] < 0.6
    assert model["summary"]["r_squared"] == pytest.approx(1 - 0.25 / training.y.var(), abs=0.01)
    path = f"/v1/models/{model['id']}"
    plots = "fit residuals qq leverage vif coefficients effects partial_residuals".split()
    reads = ["assumptions", "anova", "observations", "schema", "summary", "report"]
    for read in reads + [f"plots/{kind}" for kind in plots]:
        assert api.get(f"{path}/{read}").status_code == 200, read
    scored = api.evaluate(model, table[6_000:])
    assert scored["metrics"]["rmse"] == pytest.approx(rmse(api, model, table[6_000:]))
    options = {"explain": True, "interval": "prediction"}
    rows = pd.concat([table[:5], table[:1].assign(shop="new")])
    answer = answers(api, model, rows, **options)
    assert_allclose(pd.DataFrame(answer["contributions"]).sum(axis=1), answer["predictions"])
    assert answer["upper"][-1] - answer["lower"][-1] == pytest.approx(2 * 1.96 * 3, rel=0.15)
    imported = api.post("/v1/models/import", content=api.get(f"{path}/export").content).json()
    assert answers(api, imported, rows, **options)["upper"] == answer["upper"]
    whole = auto(api, model["dataset_id"])
    plain = api.fit(model["dataset_id"], "y ~ x0")
    assert api.compare(plain, whole)["recommendation"]["model_id"] == whole["id"]
