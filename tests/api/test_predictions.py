"""Predictions, their intervals, explanations, warnings and formats."""

import io

import jsonschema
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from benchmarks.intervals import ERRORS, coverage
from tests.support.server import as_parquet, body_of, codes, refusal


@pytest.fixture(scope="module")
def model(api, sample):
    return api.fit(sample, "log(y) ~ g + a + g:b", weights="w")


@pytest.fixture(scope="module")
def expected(sample):
    fit = smf.wls("np.log(y) ~ g + a + g:b", sample, weights=sample.w).fit()
    return fit.get_prediction(sample, weights=sample.w).summary_frame(0.2)


@pytest.mark.parametrize(("interval", "prefix"), [("confidence", "mean"), ("prediction", "obs")])
def test_intervals_equal_statsmodels(api, sample, model, expected, interval, prefix):
    bounds = expected[["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]].T
    for scale, values in [("model", bounds), ("target", np.exp(bounds))]:
        found = api.predict(model, sample.to_csv(), interval=interval, level=0.8, scale=scale)
        assert_allclose([found["predictions"], found["lower"], found["upper"]], values, rtol=1e-10)


def test_every_format_gives_the_same_answers(api, sample, model, expected):
    workbook, rows = io.BytesIO(), sample.to_dict("records")
    sample.to_excel(workbook, index=False)
    for body in [
        rows,
        {"rows": rows},
        {"columns": sample.to_dict("list")},
        sample.to_json(orient="records", lines=True, double_precision=15),
        sample.rename(columns=str.upper)
        .assign(G=sample.g.str.title())
        .to_csv(sep=";", decimal=","),
        as_parquet(sample),
        workbook.getvalue(),
    ]:
        assert_allclose(api.predict(model, body)["predictions"], np.exp(expected["mean"]))
    form = api.post(f"/v1/models/{model['id']}/predict", files={"file": sample.to_csv().encode()})
    assert_allclose(body_of(form)["predictions"], np.exp(expected["mean"]))
    assert api.predict(model, [], interval="prediction", explain=True)["predictions"] == []


@pytest.mark.parametrize(
    ("accept", "read"),
    [
        ("application/json;q=0.5, text/csv", lambda body: pd.read_csv(io.BytesIO(body))),
        (
            "application/vnd.apache.arrow.stream",
            lambda body: pa.ipc.open_stream(body).read_pandas(),
        ),
        ("application/vnd.apache.arrow.file", lambda body: pa.ipc.open_file(body).read_pandas()),
    ],
)
def test_replies_as_tables(api, model, accept, read):
    rows = [{"g": "east", "a": 50, "b": 1}, {"g": "east", "a": None, "b": 1}]
    query = {"interval": "prediction", "on_invalid": "null"}
    response = api.post(
        f"/v1/models/{model['id']}/predict", json=rows, params=query, headers={"accept": accept}
    )
    found = api.predict(model, rows, **query)
    expected = np.array([found["predictions"], found["lower"], found["upper"]], float)
    assert_allclose(
        read(response.content)[["prediction", "lower", "upper"]].T, expected, rtol=1e-15
    )
    assert response.headers["leastwise-warnings"] == "missing_value, no_weight"


def test_contributions_sum_to_the_prediction_on_the_models_scale(api, sample, model, expected):
    parts = api.predict(model, sample.to_csv(), explain=True)["contributions"]
    assert list(parts[0]) == ["(Intercept)", "g", "a", "g:b"]
    assert_allclose([sum(part.values()) for part in parts], expected["mean"])
    assert_allclose([part["a"] for part in parts], sample.a * model["coefficients"][3]["estimate"])


def test_warnings_name_their_rows(api, sample):
    model = api.fit(sample.assign(double=2 * sample.a), "y ~ a + double + log(b)")
    rows = {"columns": {"a": [50, 50, 50, 500], "double": [100, 90, 100, 1000], "b": [1, 1, 50, 1]}}
    found = {(w["code"], w["column"]): w["rows"] for w in api.predict(model, rows)["warnings"]}
    assert found == {
        ("non_estimable", "double"): [1],
        ("extrapolation", "b"): [2],
        ("extrapolation", "a"): [3],
        ("extrapolation", "double"): [3],
        ("outside_target_range", "y"): [3],
    }


def test_many_rows_of_a_wide_model(api):
    levels = [f"level {index}" for index in range(400)]
    model = api.fit({"g": levels * 2, "y": [*range(400), *range(2, 402)]}, "y ~ g", diagnose=False)
    found = api.predict(model, {"columns": {"g": [*levels * 10, "other"]}}, on_invalid="null")
    assert found["predictions"] == pytest.approx([*range(1, 401)] * 10 + [None])
    assert found["warnings"][0]["rows"] == [4000]


def test_a_penalised_model_has_only_adaptive_intervals(api, sample):
    model = api.fit(sample, "y ~ a + b", penalty={"kind": "ridge"}, diagnose=False)
    found = api.predict(model, {"a": 50, "b": 1}, interval="prediction")
    assert (found["lower"], codes(found)) == ([None], ["no_interval"])
    found = api.predict(model, sample.to_csv(), interval="adaptive", level=0.9)
    assert sample.y.between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("errors", ERRORS)
def test_adaptive_intervals_cover_everywhere(api, errors):
    overall, fifths = coverage(api, errors, 5_000, seed=0)["adaptive"]
    assert 0.94 <= overall <= 0.96
    assert min(fifths) >= 0.92


def test_the_schema_is_enough_to_build_a_form(api, sample):
    table = sample.assign(day=pd.to_datetime(sample.time, unit="D"), flag=sample.c > 2)
    model = api.fit(table, "y ~ log(b) + g + day + flag + C(firm)")
    schema = api.read(model, "schema")
    assert schema["required"] == ["b", "g", "day", "flag", "firm"]
    assert schema["properties"]["g"]["enum"] == ["east", "north", "west"]
    assert schema["properties"]["b"]["x-training-range"] == [sample.b.min(), sample.b.max()]
    (typical,) = schema["examples"]
    jsonschema.validate(typical | {"b": 1e6}, schema)
    assert api.predict(model, typical)["warnings"] == []


def test_a_model_without_features(api, sample):
    found = api.predict(api.fit(sample, "y ~ 1"), [{"a": 1}, {"a": 2}], interval="confidence")
    assert found["predictions"] == pytest.approx([sample.y.mean()] * 2)


def test_bad_requests(api, model):
    assert "'b'" in refusal(api.try_predict(model, {"g": "east", "a": 1}), code="missing_column")
    assert "intervals" in refusal(api.try_predict(model, {}, intervals="prediction"))
    assert "level" in refusal(api.try_predict(model, {}, level=95))
    refusal(api.try_predict(model, "{not json"))
    refusal(api.try_predict("no-such-model", {}), 404, "model_not_found")


def test_scoring_makes_a_dataset_of_the_same_answers(small_blocks, sample):
    api, new = small_blocks, sample.assign(a=sample.a.mask(sample.index == 20))
    model, request = api.fit(sample, "y ~ a + g"), {"dataset_id": small_blocks.upload(new)}
    path = f"/v1/models/{model['id']}/score"
    assert "row 20" in refusal(api.post(path, json=request))
    accepted = api.post(
        path, json=request | {"on_invalid": "null"}, headers={"prefer": "respond-async"}
    )
    assert (accepted.status_code, accepted.json()["n_rows"]) == (202, None)
    scored = api.finished(accepted.headers["location"])
    table = pd.read_parquet(
        io.BytesIO(api.get(f"/v1/datasets/{scored['id']}/download?format=parquet").content)
    )
    found = api.predict(model, new.to_csv(), interval="prediction", on_invalid="null")
    assert_allclose(
        table.T,
        np.array([sample.index, found["predictions"], found["lower"], found["upper"]], float),
    )
    assert scored["warnings"] == found["warnings"]
    assert [column["n_missing"] for column in scored["columns"]] == [0, 1, 1, 1]
