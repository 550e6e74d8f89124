"""Long integers keep their digits through uploads, scoring and downloads."""

import csv
import io
from decimal import Decimal

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.helpers import parquet
from tests.support.server import body_of


def write_csv(identifiers):
    return "id,x\n" + "".join(f"{identifier},1.5\n" for identifier in identifiers)


def write_json(identifiers):
    return orjson.dumps([{"id": identifier, "x": 1.5} for identifier in identifiers])


def write_int64(identifiers):
    return parquet({"id": identifiers, "x": [1.5] * len(identifiers)})


def write_decimal(identifiers):
    decimals = pa.array(map(Decimal, identifiers), pa.decimal128(38, 0))
    return parquet({"id": decimals, "x": [1.5] * len(identifiers)})


@pytest.mark.parametrize("write_file", [write_csv, write_json, write_int64, write_decimal])
@pytest.mark.parametrize("first", [12345678901, 2**53 - 1, 123456789012345678, -(2**62)])
def test_kept_identifiers_are_exact(api, write_file, first):
    identifiers = [first, first + 1, first + 2]
    expected = list(map(str, identifiers))
    model = api.fit({"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, "y ~ x")
    dataset = body_of(api.post("/v1/datasets", content=write_file(identifiers)), 201)
    request = {"dataset_id": dataset["id"], "keep": ["id"]}
    scores = api.post(f"/v1/models/{model['id']}/score", json=request).json()["id"]
    api.finished(f"/v1/datasets/{scores}")

    assert [str(row["id"]) for row in api.rows(scores)] == expected
    text = api.get(f"/v1/datasets/{scores}/download").text
    assert [row["id"] for row in csv.DictReader(io.StringIO(text))] == expected
    content = api.get(f"/v1/datasets/{scores}/download?format=parquet").content
    assert list(map(int, pq.read_table(io.BytesIO(content))["id"].to_pylist())) == identifiers


def test_long_integers_with_a_zero_fraction_stay_distinct(api):
    identifiers = ["123456789012345678.0", "123456789012345679.0"]
    assert [row["id"] for row in api.rows(api.upload(write_csv(identifiers)))] == identifiers


def test_large_numbers_that_a_double_holds_stay_numbers(api):
    dataset = api.upload("gdp\n20000000000000000\n1.5e17\n3\n")
    assert [row["gdp"] for row in api.rows(dataset)] == [2 * 10**16, 15 * 10**16, 3]
