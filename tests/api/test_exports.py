"""Exported code, run by real databases and by Node, against the service."""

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

from app.formula.expressions import COMPARISONS, FUNCTIONS
from tests.support.kinds import KINDS, awkward_rows, mixed_table
from tests.support.postgres import new_database
from tests.support.server import as_parquet, refusal

ROWS, TABLE = awkward_rows(), 'new "rows"; --'
TYPES = {"flag": "BOOLEAN", "day": "DATE", "at": "TIMESTAMPTZ"} | dict.fromkeys(
    ["g", "h", "sparse"], "TEXT"
)


def cells(table, as_text=("day", "at")):
    table = table.assign(**{name: table[name].map(str, na_action="ignore") for name in as_text})
    return table.astype(object).where(table.notna(), None)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def querying(connection, dialect, mark):
    columns = ", ".join(f"{quoted(n)} {TYPES.get(n, 'DOUBLE PRECISION')}" for n in ROWS)
    connection.execute(f"CREATE TABLE {quoted(TABLE)} ({columns})")
    insert = f"INSERT INTO {quoted(TABLE)} VALUES ({', '.join([mark] * ROWS.shape[1])})"
    connection.cursor().executemany(insert, cells(ROWS).to_numpy().tolist())

    def run(export):
        found = connection.execute(export(format="sql", dialect=dialect, table=TABLE))
        assert [column[0] for column in found.description] == [*ROWS, "prediction"]
        return [row[-1] for row in found.fetchall()]

    return run


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres", "node"])
def engine(request, tmp_path_factory):
    if request.param == "postgres":
        with new_database() as url, psycopg.connect(url, autocommit=True) as connection:
            yield querying(connection, "postgres", "%s")
    elif request.param != "node":
        with closing(
            {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
        ) as connection:
            yield querying(connection, request.param, "?")
    else:
        if not shutil.which("node"):
            pytest.skip("needs node")
        folder, rows = tmp_path_factory.mktemp("node"), json.dumps(cells(ROWS).to_dict("records"))
        main = f"console.log(JSON.stringify({rows}.map(predict)))"
        (folder / "main.mjs").write_text("import { predict } from './model.mjs'\n" + main)

        def run(export):
            (folder / "model.mjs").write_text(code := export(format="javascript"))
            assert "</script" not in code
            return json.loads(subprocess.check_output(["node", folder / "main.mjs"]))

        yield run


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(mixed_table())


@pytest.fixture(scope="module", params=KINDS)
def model(request, api, dataset):
    return api.fit(dataset, **KINDS[request.param])


def assert_equal_to_service(api, engine, model, **options):
    def export(**query):
        reply = api.get(f"/v1/models/{model['id']}/export", params=query | options)
        assert reply.is_success, reply.text
        return reply.text

    expected = api.predict(model, as_parquet(ROWS), on_invalid="null", **options)["predictions"]
    found, expected = (np.array(each, float) for each in (engine(export), expected))
    typical = np.nanmedian(np.abs(expected))
    assert np.isfinite(expected).mean() > 0.3
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9 * typical, err_msg=model["formula"])


@pytest.mark.parametrize("options", [{}, {"estimate": "mean"}, {"scale": "model"}], ids=str)
def test_every_kind_of_model(api, engine, model, options):
    assert_equal_to_service(api, engine, model, **options)


def test_an_automatic_model_with_a_contrast_and_random_intercepts(api, engine):
    random = np.random.default_rng(0)
    codes = random.integers(0, 600, 4_000)
    shops = np.array(["lo", "mid", "hi", *(f"shop{code}" for code in range(597))])
    x = random.uniform(-1e4, 1e4, 4_000)
    z = x + random.normal(size=4_000)
    y = 3 * (z - x) + random.normal(size=600)[codes] + random.normal(size=4_000) / 3
    model = api.fit({"x": x, "z": z, "h": shops[codes], "y": y}, target="y", method="auto")
    assert "trend(z - x" in model["formula"]
    assert model["formula"].endswith("| h")
    assert_equal_to_service(api, engine, model)


def expression(random, depth):
    def inner():
        return expression(random, depth - 1)

    if not depth:
        return random.choice(["x", "z", "k", "gappy", "flag", "(x - 2)", "(z * pi)"])
    name = random.choice([*FUNCTIONS, *"+-*/^&|!", *"+-*/", *COMPARISONS])
    if name in ("sin", "cos"):  # Of a huge angle, the last bit would decide.
        return f"{name}({expression(random, 0)})"
    if name.isidentifier():
        count = {"pmin": 2, "pmax": 3, "ifelse": 3}.get(name, 1)
        return f"{name}({', '.join(inner() for _ in range(count))})"
    other = random.choice([inner(), "2", "(-0.5)", "3"])
    return f"(!{inner()})" if name == "!" else f"({inner()} {name} {other})"


@pytest.fixture(scope="module")
def generated(api, dataset):
    """Models of random formulas, less those that are undefined on the training rows."""
    random, models = np.random.default_rng(3), []
    while len(models) < 40:
        first, second = (expression(random, random.integers(1, 4)) for _ in range(2))
        formula = f"line ~ I({first}) + I({second}){random.choice(['', ':h', ':z'])}"
        reply = api.try_fit(
            dataset, formula, missing=random.choice(["drop", "impute"]), diagnose=False
        )
        assert reply.status_code in (201, 422), formula
        models += [reply.json()] * reply.is_success
    return models


def test_generated_formulas(api, engine, generated):
    for model in generated:
        assert_equal_to_service(api, engine, model)


def test_cells_that_were_declared_missing(api, engine):
    model = api.fit(api.upload(mixed_table(), na_values="-800,lo"), "y ~ z + h", missing="impute")
    assert_equal_to_service(api, engine, model)


def test_times_without_a_zone_are_in_that_of_training(api, dataset):
    model = api.fit(dataset, "y ~ at + hour(at)")
    times = [
        "2021-03-28 02:30:00",
        "2021-10-31 02:30:00",
        "2021-07-01 12:00:00",
        "2021-07-01T12:00:00Z",
    ]
    sql = api.get(f"/v1/models/{model['id']}/export?format=sql&dialect=sqlite&table=t").text
    with closing(sqlite3.connect(":memory:")) as connection:
        pd.DataFrame({"at": times}).to_sql("t", connection)
        found = pd.read_sql(sql, connection).prediction
    assert_allclose(found, api.predict(model, {"at": times})["predictions"], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula", ["y ~ poly(x, 20) + ns(z, 30) * g + C(firm) * h * k", "y ~ x | day"]
)
def test_the_largest_terms(api, engine, dataset, formula):
    assert_equal_to_service(
        api,
        engine,
        api.fit(dataset, formula, penalty={"kind": "ridge", "alpha": 1}, diagnose=False),
    )


def test_sql_needs_its_options(api, dataset):
    path = f"/v1/models/{api.fit(dataset, 'y ~ x')['id']}/export"
    assert "dialect" in refusal(api.get(f"{path}?format=sql&table=t"))
    assert "format sql" in refusal(api.get(f"{path}?table=t"))
    assert (
        'FROM "a"."b.c" AS t'
        in api.get(f"{path}?format=sql&dialect=postgres&table=b.c&table_schema=a").text
    )
