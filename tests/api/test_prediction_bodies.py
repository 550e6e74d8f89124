"""Absent keys, and the shapes in which pandas writes a table."""

import json

import pandas as pd
import pytest

from tests.support.server import body_of, codes, refusal


@pytest.fixture(scope="module")
def imputing(api, sample):
    return api.fit(sample, "y ~ a + b + g", missing="impute")


@pytest.fixture(scope="module")
def strict(api, sample):
    return api.fit(sample, "y ~ a + g")


@pytest.mark.parametrize(
    "body", [{"a": 40}, [{"A": 40}, {"b": 1}], {"a": [40]}, {"columns": {"a": [40]}}, "a\n40\n"]
)
def test_an_absent_key_is_a_missing_cell(api, imputing, body):
    expected = api.predict(imputing, {"a": 40, "b": None, "g": None})["predictions"]
    found = api.predict(imputing, body)
    assert (found["predictions"][:1], set(codes(found))) == (expected, {"imputed"})


def test_other_protocols_and_the_schema_agree(api, imputing):
    path, records = f"/v1/models/{imputing['id']}/invocations", {"dataframe_records": [{"a": 40}]}
    found = body_of(api.post(path, json=records))["predictions"]
    assert found == api.predict(imputing, {"a": 40})["predictions"]
    assert api.read(imputing, "schema")["required"] == []


def test_without_imputation_the_row_has_no_answer(api, strict):
    assert "'g'" in refusal(api.try_predict(strict, {"a": 40}), code="missing_column")
    found = api.predict(strict, {"a": 40}, on_invalid="null")
    assert (found["predictions"], codes(found)) == ([None], ["missing_value"])


@pytest.mark.parametrize("body", [{}, {"z": 1}, [{"z": 1}, {}], {"z": [1, 2]}, "z\n1\n"])
def test_a_body_with_none_of_the_columns_is_refused(api, imputing, body):
    refusal(api.try_predict(imputing, body, on_invalid="null"), code="missing_column")


def test_a_misspelt_key_is_pointed_out(api, sample):
    model = api.fit(sample.assign(area=sample.b), "y ~ a + area", missing="impute")
    assert "'aera'" in api.predict(model, {"a": 40, "aera": 1})["warnings"][0]["message"]


@pytest.mark.parametrize("orient", ["list", "dict"])
@pytest.mark.parametrize("on_invalid", ["error", "null"])
def test_columns_as_pandas_writes_them(api, strict, sample, orient, on_invalid):
    rows = sample[:3]
    found = api.predict(strict, json.dumps(rows.to_dict(orient)), on_invalid=on_invalid)
    assert found["predictions"] == api.predict(strict, rows.to_dict("records"))["predictions"]


def test_lists_beside_cells(api, strict):
    assert len(api.predict(strict, {"a": 40, "g": "east", "tags": [1, 2]})["predictions"]) == 1
    for body in ({"a": [40, 41], "g": "east"}, {"a": [40, 41], "g": ["east"]}):
        assert "'g'" in refusal(api.try_predict(strict, body, on_invalid="null"))


def test_an_upload_of_lists(api):
    table = pd.DataFrame({"rows": [1, 2, 3], "y": [2.0, 1, 5]})
    dataset = api.upload(json.dumps(table.to_dict("list")))
    assert body_of(api.get(f"/v1/datasets/{dataset}/rows"))["rows"] == table.to_dict("records")
