"""Names, dates and cells on which databases and Node could differ from the service."""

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

from tests.support.case_files import get_case_path
from tests.support.postgres import new_database
from tests.support.server import refusal

DATABASE_ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error)
DATES = [
    *("2020-01", "2020-13", "1234-05", "2020-02-29", "2024-02-30", "2023-02-29", "2100-02-29"),
    *("2000-02-29", "2021-04-31", "1969-12-31", "2021-03-04 05:06", "2021-03-04T05:06:07.25"),
    *("2021-03-04 23:06:07+02", "2021-03-04T23:06:07-0330", "2021-03-04 23:06:07 +05:45"),
    *("2021-03-04t23:06:07z", "2021-03-04 24:00:00", "2021-03-04 12:60", "2021-03-04 12:00:61"),
    *(" 2021-12-31 ", "NA", "null", "", None, "now", "today", "unknown", "2021-03-04x"),
]
NUMBERS = ["1.5", " 2 ", "-3e1", "NA", "n/a", "NaN", "-", "#N/A", "", None, "abc", "unknown", "-99"]


class Database:
    def __init__(self, api, dialect, connection):
        self.api = api
        self.dialect = dialect
        self.connection = connection

    def create_table(self, table, column_type="DOUBLE PRECISION", name="new_rows"):
        columns = ", ".join(f'"{column}" {column_type}' for column in table)
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(table))
        self.connection.execute(f"CREATE TABLE {name} ({columns})")
        rows = list(zip(*table.values(), strict=True))
        self.connection.cursor().executemany(f"INSERT INTO {name} VALUES ({marks})", rows)

    def try_export(self, model, **options):
        query = {"format": "sql", "dialect": self.dialect, "table": "new_rows"} | options
        return self.api.get(f"/v1/models/{model['id']}/export", params=query)

    def predict(self, model, selected="prediction", **options):
        response = self.try_export(model, **options)
        assert response.is_success, response.text
        rows = self.connection.execute(f"SELECT {selected} FROM ({response.text}) AS q").fetchall()
        return np.array(rows, float).ravel()


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, api):
    if request.param == "postgres":
        with new_database() as url, psycopg.connect(url, autocommit=True) as connection:
            yield Database(api, request.param, connection)
    else:
        driver = {"sqlite": sqlite3, "duckdb": duckdb}[request.param]
        with closing(driver.connect(":memory:")) as connection:
            yield Database(api, request.param, connection)


def predict_in_node(api, model, rows):
    if not shutil.which("node"):
        pytest.skip("needs node")
    module = api.get(f"/v1/models/{model['id']}/export?format=javascript").text
    main = f"console.log(JSON.stringify({json.dumps(rows)}.map(predict)))"
    output = subprocess.check_output(
        ["node", "--input-type=module"], input=(module + main).encode()
    )
    return np.array(json.loads(output), float)


def predict_in_service(api, model, table):
    return np.array(api.predict(model, table, on_invalid="null")["predictions"], float)


def fit_columns(api, names, formula, **options):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 9, (1_200, len(names))), columns=names)
    table["y"] = table @ np.arange(1, len(names) + 1) + random.normal(size=len(table))
    return api.fit(table, formula, diagnose=False, **options)


def test_the_training_table_has_a_prediction_column(api, database):
    content = get_case_path("sql_prediction_column").read_text()
    model = api.fit(api.upload(content), "y ~ x")
    table = {"x": [1.0, 2.0], "prediction": [100.0, 100.0]}
    database.create_table(table)
    expected = predict_in_service(api, model, table)
    if database.dialect == "postgres":
        assert "output_column" in refusal(database.try_export(model), code="not_exportable")
    else:
        assert_allclose(database.predict(model), expected)
    assert_allclose(database.predict(model, '"a ""b"', output_column='a "b'), expected)


def test_a_query_fails_if_only_the_new_table_has_a_prediction_column(api, database):
    model = fit_columns(api, ["x"], "y ~ x")
    database.create_table({"x": [1.0], "prediction": [100.0]})
    with pytest.raises(DATABASE_ERRORS, match=r"(?i)ambiguous"):
        database.connection.execute(database.try_export(model).text)


def test_columns_named_like_steps(api, database):
    model = fit_columns(api, ["x", "_lw2"], "y ~ log(x) + log(`_lw2`)")
    table = {"_lw1": [7.0, 8.0], "_lw2": [3.0, 4.0], "x": [1.5, 2.5], "t": [0.0, 0.0]}
    database.create_table(table, name="_lw_step1")
    actual = database.predict(model, table="_lw_step1")
    assert_allclose(actual, predict_in_service(api, model, table))


@pytest.mark.parametrize("term_count", [1, 2])
@pytest.mark.parametrize(
    ("names", "refusing"),
    [(["area", "Area"], {"sqlite", "duckdb"}), (["é" * 32 + "a", "é" * 32 + "b"], {"postgres"})],
    ids=["case", "length"],
)
def test_names_that_a_database_confuses(api, database, names, refusing, term_count):
    model = fit_columns(api, names, "y ~ " + " + ".join(f"`{n}`" for n in names[-term_count:]))
    if database.dialect in refusing:
        assert "Rename" in refusal(database.try_export(model), code="not_exportable")
        return
    table = {names[0]: [1.0], names[1]: [5.0]}
    database.create_table(table)
    assert_allclose(database.predict(model), predict_in_service(api, model, table))


def test_a_table_name_with_its_schema(api, database):
    model = fit_columns(api, ["x"], "y ~ x")
    schema = "public" if database.dialect == "postgres" else "main"
    database.create_table({"x": [2.0]}, name="houses")
    actual = database.predict(model, table=f"{schema}.houses")
    assert_allclose(actual, predict_in_service(api, model, {"x": [2.0]}))


@pytest.fixture(scope="module", params=["", "+01:00"], ids=["naive", "zoned"])
def date_model(request, api):
    moments = pd.date_range("2019-01-01", periods=90, freq="197h")
    cells = [f"{moment.isoformat()}{request.param}" for moment in moments]
    content = pd.DataFrame({"day": cells, "y": np.sin(np.arange(90)) + np.arange(90)})
    dataset = api.upload(content.to_csv(index=False), na_values="unknown,1969-12-31")
    return api.fit(dataset, "y ~ day + I(hour(day) * 1)", missing="impute", diagnose=False)


def test_dates_as_text(api, database, date_model):
    database.create_table({"day": DATES}, "TEXT")
    expected = predict_in_service(api, date_model, {"day": DATES})
    assert_allclose(database.predict(date_model), expected, rtol=1e-10)


def test_dates_in_javascript(api, date_model):
    actual = predict_in_node(api, date_model, [{"day": cell} for cell in DATES])
    assert_allclose(actual, predict_in_service(api, date_model, {"day": DATES}), rtol=1e-10)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("style", ["SQL, DMY", "German", "Postgres, MDY"])
@pytest.mark.parametrize(
    ("column_type", "cells"),
    [
        ("DATE", ["2021-03-04", "2020-12-31"]),
        ("TIMESTAMP", ["2021-03-04 05:06:07.5"]),
        ("TIMESTAMPTZ", ["2021-03-04T23:06:07Z", "1880-03-04T23:06:07Z"]),
    ],
)
def test_session_settings_change_no_date(api, database, date_model, style, column_type, cells):
    database.create_table({"day": cells}, column_type)
    database.connection.execute(f"SET DateStyle = '{style}'; SET TimeZone = 'Asia/Kolkata'")
    expected = predict_in_service(api, date_model, {"day": cells})
    assert_allclose(database.predict(date_model), expected, rtol=1e-10)


@pytest.fixture(scope="module")
def imputing_model(api):
    table = pd.DataFrame({"Area": np.arange(40.0), "new": np.arange(40) % 3 == 0})
    table["y"] = table.Area + 5 * table.new + np.sin(table.Area)
    dataset = api.upload(table, na_values="unknown,-99")
    return api.fit(dataset, "y ~ Area + new", missing="impute", diagnose=False)


def test_missing_words_are_imputed(api, database, imputing_model):
    table = {"Area": [*NUMBERS, "1", "1"], "new": ["true"] * len(NUMBERS) + ["NA", "maybe"]}
    database.create_table(table, "TEXT")
    expected = predict_in_service(api, imputing_model, table)
    assert np.isnan(expected).sum() == 2
    assert_allclose(database.predict(imputing_model), expected, rtol=1e-10)


def test_javascript_matches_names_as_the_service_does(api, imputing_model):
    rows = [{"area": 5}, {" AREA ": 5, "NEW": True}, {"area": 1, "Area": 5}, {"Ａrea": 5}]
    rows += [{"Area": cell, "new": "NA"} for cell in NUMBERS]
    expected = [predict_in_service(api, imputing_model, [row])[0] for row in rows]
    assert_allclose(predict_in_node(api, imputing_model, rows), expected, rtol=1e-10)
    rejected_rows = [{"area": 1, "AREA": 5}, {"size": 5}]
    assert np.isnan(predict_in_node(api, imputing_model, rejected_rows)).all()
    for row in rejected_rows:
        refusal(api.try_predict(imputing_model, [row]), code="missing_column")


@pytest.mark.parametrize("formula", ["y ~ C(dose)", "y ~ I(dose <= 0.2) + dose", "y ~ 1 | dose"])
def test_float32_is_its_shortest_decimal(api, database, formula):
    doses = [0.1, 0.2, 0.3, 0.7]
    model = api.fit({"dose": doses * 5, "y": np.sin(np.arange(20.0))}, formula, diagnose=False)
    database.create_table({"dose": doses}, "REAL")
    expected = predict_in_service(api, model, {"dose": doses})
    assert_allclose(database.predict(model), expected, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("term", "count"), [("ns({}, 5)", 80), ("{}", 999)])
def test_more_steps_than_a_select_list_holds(api, database, term, count):
    names = [f"c{index}" for index in range(count)]
    model = fit_columns(api, names, "y ~ " + " + ".join(map(term.format, names)))
    table = dict(
        zip(names, np.random.default_rng(1).uniform(0, 10, (count, 2)).tolist(), strict=True)
    )
    database.create_table(table)
    assert_allclose(database.predict(model), predict_in_service(api, model, table), rtol=1e-9)
