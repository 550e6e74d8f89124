"""Date parts of timestamps with UTC offsets are in local time, on every path."""

import io
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from numpy.testing import assert_allclose

from tests.plots.helpers import drawn
from tests.support.case_files import get_case_path
from tests.support.postgres import new_database
from tests.support.server import as_parquet, body_of, refusal

OFFSETS = ["+01:00", "+02:00", "-05:00", "+05:30", "+00:00"]
CLOCKS = pd.date_range("2023-12-29", periods=200, freq="67min")
FORMULA = "y ~ I(hour(t) + 100 * weekday(t) + 1000 * month(t)) + I(t >= '2024-01-02')"


def make_rows(offsets):
    """Return rows whose y is an exact function of the local time, with `offsets` in rotation."""
    texts = CLOCKS.strftime("%Y-%m-%dT%H:%M:%S") + np.resize(offsets, len(CLOCKS))
    target = CLOCKS.hour + 100 * (CLOCKS.day_of_week + 1) + 1000 * CLOCKS.month
    return pd.DataFrame({"t": texts, "y": target + np.where(CLOCKS >= "2024-01-02", 0.5, 0)})


@pytest.fixture(scope="module", params=[OFFSETS, OFFSETS[:1]], ids=["several", "one"])
def model(request, api):
    return api.fit(make_rows(request.param).to_csv(index=False), FORMULA)


@pytest.mark.parametrize(
    ("name", "part", "cells"),
    [
        ("dst_weekday", "weekday", ["2024-07-15T00:00:00+02:00", "2024-07-15T12:00:00+02:00"]),
        ("dst_offsets", "hour", ["2024-04-03T08:00:00+02:00", "2024-03-25T08:00:00+01:00"]),
    ],
)
def test_daylight_saving_time(api, name, part, cells):
    data = pd.read_csv(get_case_path(name))
    column = data.columns[0]
    local = pd.to_datetime(data[column].str[:19]).dt
    expected = data.y[local.day_of_week == 0 if part == "weekday" else local.hour == 8].mean()
    model = api.fit(get_case_path(name).read_text(), f"y ~ {part}({column})")
    assert_allclose(api.predict(model, {column: cells})["predictions"], expected)


@pytest.mark.parametrize("row_count", [1, 200])
def test_predictions_use_each_rows_offset(api, model, row_count):
    rows = make_rows(OFFSETS[::-1])[:row_count]
    imported = body_of(api.post("/v1/models/import", json=api.read(model, "export")), 201)
    for body in (rows.to_csv(index=False), rows.to_dict("records"), as_parquet(rows)):
        assert_allclose(api.predict(model, body)["predictions"], rows.y)
        assert_allclose(api.predict(imported, body)["predictions"], rows.y)


def test_utc_is_converted_to_the_only_training_offset(api):
    model = api.fit(make_rows(["+09:00"]).to_csv(index=False), FORMULA)
    cells = ["2024-01-01T23:00:00Z", "2024-01-02T08:00:00", "2024-01-02T08:00:00+09:00"]
    assert_allclose(api.predict(model, {"t": cells})["predictions"], 1208.5)


def test_stored_datasets_keep_their_offsets(api, model):
    rows = make_rows(OFFSETS[::-1])
    dataset = api.upload(rows.to_csv(index=False))
    evaluation = api.evaluate(model, dataset, by="t")
    assert evaluation["metrics"]["mae"] < 1e-6
    assert len(evaluation["slices"]) == CLOCKS.normalize().nunique()
    named_zone = rows.assign(t=CLOCKS.tz_localize("Asia/Tokyo"))
    assert api.evaluate(model, named_zone)["metrics"]["mae"] < 1e-6
    request = {"dataset_id": dataset, "keep": ["t", "y"]}
    scores = body_of(api.post(f"/v1/models/{model['id']}/score", json=request), 201)["id"]
    assert_allclose([row["prediction"] for row in api.rows(scores)], rows.y)
    assert api.evaluate(model, scores)["metrics"]["mae"] < 1e-6
    download = api.get(f"/v1/datasets/{dataset}/download?format=parquet").content
    assert list(pd.read_parquet(io.BytesIO(download))) == ["t", "y"]


@pytest.mark.parametrize("first_offset", ["+01:00", "Z"])
def test_extensions_keep_their_offsets(api, first_offset):
    dataset = api.upload(make_rows([first_offset])[:10].to_csv(index=False))
    for index in range(1, 20):  # Enough small files for some to be merged
        offset = first_offset if index < 3 else OFFSETS[index % len(OFFSETS)]
        rows = make_rows([offset])[10 * index : 10 * index + 10]
        dataset = api.upload(rows.to_csv(index=False), extends=dataset)
    model = api.fit(dataset, FORMULA, order_by="y", where="hour(t) != 3")
    assert model["metrics"]["train"]["mae"] < 1e-6
    assert model["n_obs"] == np.count_nonzero(CLOCKS.hour != 3)


def test_times_without_a_zone_take_that_of_an_extension(api):
    dataset = api.upload(make_rows([""])[:100].to_csv(index=False))
    dataset = api.upload(make_rows(["+01:00"])[100:].to_csv(index=False), extends=dataset)
    assert api.rows(dataset) == api.rows(api.upload(make_rows(["+01:00"]).to_csv(index=False)))
    assert api.fit(dataset, FORMULA)["metrics"]["train"]["mae"] < 1e-6
    content = make_rows(["+02:00"]).to_csv(index=False)
    assert "no zone" in refusal(api.post(f"/v1/datasets?extends={dataset}", content=content))


def test_effects_plot_has_a_curve(api, model):
    curve = drawn(api.read(model, "plots/effects"), "curve")
    assert len(curve) > 100
    assert curve.notna().all(axis=None)


def query_predictions(api, model, connection, dialect, cells, column_type="TEXT"):
    connection.execute(f"CREATE TABLE times (t {column_type})")
    connection.execute("INSERT INTO times VALUES " + ", ".join(f"('{cell}')" for cell in cells))
    options = {"format": "sql", "dialect": dialect, "table": "times"}
    query = api.get(f"/v1/models/{model['id']}/export", params=options).text
    return [row[-1] for row in connection.execute(query).fetchall()]


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "postgres":
        with new_database() as url, psycopg.connect(url, autocommit=True) as connection:
            yield connection, request.param
    else:
        driver = {"sqlite": sqlite3, "duckdb": duckdb}[request.param]
        with closing(driver.connect(":memory:")) as connection:
            yield connection, request.param


def test_sql_uses_each_rows_offset(api, model, database):
    rows = make_rows(OFFSETS[::-1])
    assert_allclose(query_predictions(api, model, *database, rows.t), rows.y)


def test_sql_has_no_prediction_where_the_offset_is_lost(api, database):
    if database[1] == "sqlite":
        pytest.skip("SQLite has no TIMESTAMPTZ")
    rows = make_rows(OFFSETS)
    model = api.fit(rows.to_csv(index=False), FORMULA)
    assert query_predictions(api, model, *database, rows.t[:2], "TIMESTAMPTZ") == [None, None]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_javascript_uses_each_rows_offset(api, model):
    rows = make_rows(OFFSETS[::-1])
    module = api.get(f"/v1/models/{model['id']}/export?format=javascript").text
    main = f"console.log(JSON.stringify({rows.to_json(orient='records')}.map(predict)))"
    output = subprocess.check_output(
        ["node", "--input-type=module"], input=module + main, text=True
    )
    assert_allclose(json.loads(output), rows.y)
