"""What a file's conventions mean for a fit, and for the predictions after it."""

import numpy as np
import pandas as pd
import pytest

from tests.support.public import public
from tests.support.server import body_of, codes, column, refusal


def by_day(api, cells):
    """Return a model whose prediction is the input's days since 1970."""
    moments = pd.to_datetime(pd.Series(cells), format="mixed", dayfirst="/" in cells[0], utc=True)
    days = (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return api.fit(pd.DataFrame({"d": cells, "y": days}).to_csv(index=False), "y ~ d")


def days(*moments):
    found = [pd.Timestamp(m).timestamp() / 86_400 if m else None for m in moments]
    return pytest.approx(found, abs=1e-6)


def predicted(api, model, *cells, **options):
    return api.predict(model, {"d": list(cells)}, on_invalid="null", **options)["predictions"]


def left_out(model):
    return [w["column"] for w in model["warnings"] if w["code"] == "column_left_out"]


def test_trainings_date_order_holds(api):
    model = by_day(api, ["13/01/2024", "02/03/2024", "25/12/2024"])
    assert predicted(api, model, "02/01/2024", "01/25/2024") == days("2024-01-02", None)
    assert predicted(api, model, "01/25/2024", date_order="mdy") == days("2024-01-25")
    assert "date_order" in refusal(api.try_predict(model, {"d": "01/25/2024"}))


def test_trainings_century_holds(api):
    model = by_day(api, ["1950-01-01", "1961-05-05", "1944-02-02"])
    assert predicted(api, model, "19 Sep 55") == days("1955-09-19")


@pytest.mark.parametrize("n_rows", [1, 50])
def test_trainings_zone_holds(api, n_rows):
    model = by_day(api, [f"2024-01-0{day}T09:00:00+09:00" for day in (1, 2, 5)])
    cells = ["2024-01-03T09:00:00", "2024-01-03 00:00Z", "3 Jan 2024 9:00"]
    for cell in cells:
        assert predicted(api, model, *[cell] * n_rows) == days(*["2024-01-03"] * n_rows)
    assert predicted(api, model, *cells) == days(*["2024-01-03"] * 3)
    new = {"d": pd.to_datetime(["2024-01-03T09:00:00"]), "y": [19_725]}
    assert api.evaluate(model, new)["metrics"]["mae"] < 1e-6


def test_a_named_zone_follows_its_clocks(api):
    moments = pd.date_range("2024-01-01", periods=5, freq="70D", tz="Europe/Berlin")
    model = api.fit({"d": moments, "y": [m.timestamp() / 86_400 for m in moments]}, "y ~ d")
    found = predicted(api, model, "2024-01-03T01:00:00", "2024-07-03T02:00:00")
    assert found == days("2024-01-03", "2024-07-03")


def test_several_zones_leave_a_bare_time_invalid(api):
    model = by_day(api, [f"2024-01-0{hours}T09:00:00+0{hours}:00" for hours in (1, 2, 5)])
    assert predicted(api, model, "2024-01-03T09:00", "2024-01-03T09:00+09") == days(
        None, "2024-01-03"
    )
    assert "without a zone" in refusal(api.try_predict(model, {"d": "2024-01-03T09:00"}))


@pytest.mark.parametrize(("cell", "helps"), [("02/01/2024", True), (1_704_153_600_000, False)])
def test_a_date_is_asked_for(api, cell, helps):
    model = by_day(api, ["2024-01-13", "2024-03-02", "2024-12-25"])
    warned = api.predict(model, {"d": cell}, on_invalid="null")["warnings"][0]["message"]
    for message in (refusal(api.try_predict(model, {"d": cell})), warned):
        assert ("as a date" in message, "date_order" in message) == (True, helps)


def test_trainings_units_hold(api):
    table = "price,engine,y\nRs1500,1248 CC,2748\nRs20,998 CC,1018\nRs7,1500 CC,1507\nRs1,1 CC,2\n"
    model = api.fit(api.upload(table, types="price:number"), target="y")
    rows = {"price": ["Rs10", 10, "Rs10"], "engine": ["5 CC", 5, "5 kW"]}
    assert api.predict(model, rows, on_invalid="null")["predictions"] == pytest.approx(
        [15, 15, None]
    )


def test_case_is_meaning_in_a_short_code(api):
    model = api.fit({"unit": ["mW", "kW", "North"] * 2, "y": range(6)}, "y ~ unit")
    found = api.predict(model, {"unit": ["MW", "NORTH", "mW"]}, on_invalid="null")["predictions"]
    assert found == pytest.approx([None, 3.5, 1.5])


def test_a_missing_code_is_refused_until_it_is_settled(api):
    x = np.tile([1, 2, 3, 4, 5, -200], 20)
    table = pd.DataFrame({"x": x, "y": np.where(x > 0, 2 * x, 30) + np.arange(120) % 7 / 100})
    detail = refusal(api.try_fit(table, target="y"), code="unresolved_column")
    assert ("na_values=-200" in detail, "types=x:number" in detail) == (True, True)
    slopes = [
        column(api.fit(api.upload(table, **o), "y ~ x"))[1]
        for o in ({"na_values": -200}, {"types": "x:number"})
    ]
    assert slopes[1] < 0 < slopes[0] == pytest.approx(2, abs=0.01)


@pytest.fixture(scope="module")
def untidy(sample):
    ids = [f"id{max(row, 1)}" for row in range(300)]
    extra = {
        "empty": np.nan,
        "one": 1.0,
        "same": "s",
        "id": ids,
        "rare": sample.c.where(sample.index < 99),
    }
    return sample[["a", "g", "y"]].assign(**extra, late=sample.index == 299)


def test_default_features_leave_out_what_would_spoil_the_model(api, untidy):
    dataset = api.upload(untidy)
    for request in ({"target": "y"}, {"formula": "y ~ ."}):
        model = api.fit(dataset, **request)
        assert (model["formula"], model["n_obs"]) == ("y ~ a + g + late", 300)
        assert left_out(model) == ["empty", "one", "same", "id", "rare"]
    assert "rare" in api.fit(dataset, target="y", missing="impute")["formula"]


def test_a_named_column_is_always_used(api, untidy):
    dataset = api.upload(untidy)
    model = api.fit(dataset, "y ~ . + rare")
    assert (model["n_obs"], "rare" in left_out(model)) == (99, False)
    assert api.fit(dataset, target="y", features=["a", "one"])["formula"] == "y ~ a + one"
    assert "one" in column(api.fit(dataset, "y ~ 0 + . - same"), "term")


def test_too_many_levels_are_left_out_unless_they_are_pooled(api):
    table = {
        "g": [f"g{i % 600 if i < 1800 else i % 2}" for i in range(2000)],
        "y": np.arange(2000) % 7,
    }
    dataset = api.upload(table)
    assert left_out(api.fit(dataset, target="y")) == ["g"]
    assert "column_left_out" not in codes(api.fit(dataset, target="y", min_level_count=9))


def test_real_tables_need_only_a_target(api):
    hawks = api.fit(public("Stat2Data::Hawks"), target="Weight")
    cars = api.fit(public("ISLR::Auto"), target="mpg")
    assert hawks["n_obs"] > 500
    assert (left_out(cars), len(cars["coefficients"])) == (["name"], 8)
    assert body_of(api.get(f"/v1/models/{cars['id']}"))["summary"]["r_squared"] > 0.8
