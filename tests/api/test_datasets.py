"""Uploading, reading, exploring and deleting datasets."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.server import as_parquet, body_of, codes, refusal

TABLE = pd.DataFrame({"city": ["Köln", "=1+1", None], "price": [1250.5, None, -3.0]})
ROWS = json.loads(TABLE.to_json(orient="records"))


@pytest.mark.parametrize("as_form", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        TABLE.to_csv(index=False).encode(),
        TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
        ("Prices;\r\n;\r\n" + TABLE.to_csv(index=False, sep=";", decimal=",")).encode("cp1252"),
        json.dumps({"rows": ROWS}).encode(),
        as_parquet(TABLE),
    ],
    ids=["csv", "utf-16", "excel", "json", "parquet"],
)
def test_every_form_reads_the_same(api, content, as_form):
    sent = {"files": {"file": ("prices.dat", content)}} if as_form else {"content": content}
    response = api.post("/v1/datasets", **sent)
    dataset = body_of(response, 201)
    assert (dataset["name"], dataset["n_rows"]) == ("prices.dat" if as_form else None, 3)
    assert dataset["columns"][1] == {"name": "price", "type": "number", "n_missing": 1}
    assert api.rows(dataset["id"]) == ROWS
    assert body_of(api.get(response.headers["location"])) == dataset


def test_an_ambiguous_column_uploads_but_does_not_fit(api):
    text = "amount;y\n1,234;1\n2,500;2\n3,750;4\n"
    detail = refusal(api.try_fit(text, "y ~ amount"), code="unresolved_column")
    assert "1,234" in detail
    assert "decimal" in detail
    assert api.rows(api.upload(text, decimal=","), limit=1) == [{"amount": 1.234, "y": 1}]


def test_rows_page_across_row_groups(api):
    dataset = api.upload({f"x{j}": np.arange(70_000.0) for j in range(21)})
    assert [row["x3"] for row in api.rows(dataset, offset=65_534, limit=4)] == [
        *range(65_534, 65_538)
    ]
    assert api.rows(dataset, offset=70_000) == []


def test_downloads(api):
    path = f"/v1/datasets/{api.upload(TABLE)}/download"
    assert pd.read_parquet(io.BytesIO(api.get(path, params={"format": "parquet"}).content)).equals(
        TABLE
    )
    assert api.get(path).text == 'city,price\n"Köln",1250.5\n"\'=1+1",\n,-3\n'


def test_lists_page_newest_first_and_a_name_means_the_newest(api):
    ids = [api.upload(TABLE, name="paged ü") for _ in range(3)]
    first = body_of(api.get("/v1/datasets", params={"name": "paged ü", "limit": 2}))
    rest = body_of(
        api.get("/v1/datasets", params={"name": "paged ü", "cursor": first["next_cursor"]})
    )
    assert [item["id"] for item in first["items"] + rest["items"]] == ids[::-1]
    assert rest["next_cursor"] is None
    assert body_of(api.get("/v1/datasets/paged ü"))["id"] == ids[-1]
    refusal(api.delete("/v1/datasets/paged ü"), code="id_required")


def test_a_dataset_in_use_cannot_be_deleted(api, server, sample):
    before = set(server.data_dir.glob("files/*/*"))
    model = api.fit(sample, "y ~ a")
    path = f"/v1/datasets/{model['dataset_id']}"
    assert model["id"] in refusal(api.delete(path), 409)
    assert (
        api.delete(f"/v1/models/{model['id']}").status_code == api.delete(path).status_code == 204
    )
    refusal(api.get(path), 404)
    assert set(server.data_dir.glob("files/*/*")) == before


def test_the_profile_equals_pandas(api, sample):
    table = sample.assign(b=sample.b.mask(sample.index % 4 == 0))
    profile = body_of(api.get(f"/v1/datasets/{api.upload(table)}/profile"))
    found = {column["name"]: column for column in profile["columns"]}
    keys = "count mean std min q25 median q75 max variance skewness kurtosis".split()
    expected = [*table.b.describe(), table.b.var(), table.b.skew(), table.b.kurt()]
    assert_allclose([found["b"][key] for key in keys], expected)
    assert (found["g"]["levels"], found["g"]["mean"]) == (table.g.value_counts().to_dict(), None)


@pytest.mark.parametrize("gaps", [0, 50])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_equal_pandas(small_blocks, sample, method, gaps):
    table = sample.assign(b=sample.b.mask(sample.index < gaps), k=0.1)
    path = f"/v1/datasets/{small_blocks.upload(table)}/correlations"
    found = body_of(small_blocks.get(path, params={"method": method}))
    assert_allclose(np.array(found["matrix"], float), table.corr(method, numeric_only=True))
    assert [(pair["first"], pair["second"]) for pair in found["high_pairs"]] == [("a", "y")]
    assert codes(found) == ["undefined_statistic"]
    refusal(small_blocks.get(path, params={"columns": "a,g"}), code="not_numeric")


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"content": b""}, "empty"),
        ({"content": "x,y\n1,2\n3,4,5\n"}, "line 3"),
        ({"content": "x\n1\n", "params": {"delimeter": ";"}}, "delimiter"),
        ({"files": {"file": b"x\n1\n"}, "data": {"name": "a"}}, "query string"),
        (
            {"content": "--a\r\n", "headers": {"content-type": "multipart/form-data; boundary=a"}},
            "too soon",
        ),
        ({"content": "x", "headers": {"content-type": "multipart/form-data"}}, "multipart"),
    ],
)
def test_bad_uploads_name_their_cause(api, sent, cause):
    assert cause in refusal(api.post("/v1/datasets", **sent))


def test_imports_are_copied_in_order(api, server, sample):
    folder = server.data_dir / "files/imports/sales"
    folder.mkdir()
    for number, start in [(2, 0), (10, 100)]:
        sample[start : start + 100].to_parquet(folder / f"part-{number}.parquet", index=False)
    (folder / "_SUCCESS").touch()
    whole, one = (
        api.upload(b"", source=source) for source in ("sales", "imports/sales/part-2.parquet")
    )
    sample[200:].to_parquet(folder / "part-2.parquet")
    assert api.rows(whole, limit=300) == sample[:200].to_dict("records")
    assert len(api.rows(one, limit=300)) == 100


def test_an_import_takes_parquet_of_any_name_and_names_what_it_skips(api, server, sample):
    root = server.data_dir / "files/imports"
    (root / "hive").mkdir()
    for name in ("hive/000000_0", "hive/000001_0", "hive/.000000_0.crc", "alone.parquet"):
        (root / name).write_bytes(as_parquet(sample))
    for name in ("hive/_SUCCESS", "hive/README", "odd\x01name"):
        (root / name).touch()
    found = body_of(api.post("/v1/datasets?source=hive"), 201)
    assert (found["n_rows"], "README" in found["warnings"][0]["message"]) == (600, True)
    for source in ("alone.parquet", "hive/000000_0"):
        assert body_of(api.post("/v1/datasets", params={"source": source}), 201)["n_rows"] == 300
    refusal(api.post("/v1/datasets?source=alone.parquet/inside"), code="source_not_found")
    (root / "hive/odd\x01name").touch()
    assert "Rename" in refusal(api.post("/v1/datasets?source=hive"), code="invalid_source")


@pytest.mark.parametrize(
    "source", ["../datasets", "a/../../datasets", "/datasets", "s3://b/k", "", "none", "link"]
)
def test_imports_come_from_nowhere_else(api, server, sample, source):
    api.upload(sample)
    link = server.data_dir / "files/imports/link"
    if not link.exists():
        link.symlink_to(server.data_dir / "files/datasets")
    assert "imports/" in refusal(api.post("/v1/datasets", params={"source": source}))
