"""Stored files that have been damaged."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import obstore
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from obstore.store import from_url

from app.data.store import find_plain_data_offset
from app.storage.checksums import Checksums
from app.storage.files import FileStore
from benchmarks.support import linear_table
from tests.support.paths import ROOT
from tests.support.s3 import new_store
from tests.support.server import column, refusal, wait_until

TABLE = linear_table(5_000, 2)
DAMAGES = {
    "zeroed": lambda data: data[:8192] + bytes(4096) + data[12_288:],
    "truncated": lambda data: data[:-5000],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("was_used", [True, False])
def test_a_damaged_dataset_is_refused_until_it_is_restored(api, server, damage, was_used):
    folder, model = server.data_dir / "files/datasets", api.fit(TABLE, target="y")
    before = set(folder.iterdir())
    dataset = api.upload(TABLE)
    (path,) = set(folder.iterdir()) - before
    if was_used:
        api.fit(dataset, target="y")
    path.write_bytes(DAMAGES[damage](whole := path.read_bytes()))
    for response in (
        api.try_fit(dataset, target="y"),
        api.try_evaluate(model, dataset),
        *(api.get(f"/v1/datasets/{dataset}/{leaf}") for leaf in ("rows", "profile", "download")),
    ):
        refusal(response, 409, "corrupt_dataset")
    path.write_bytes(whole)
    assert column(api.fit(dataset, target="y")) == column(model)
    path.unlink()
    refusal(api.try_fit(dataset, target="y"), 409, "dataset_file_missing")


def test_a_damaged_dataset_in_s3(serve):
    url, environment = new_store()
    api = serve(storage_url=url, environment=environment).api
    store = from_url(url, config=environment, client_options={"allow_http": True})
    dataset = api.fit(TABLE, target="y")["dataset_id"]
    key = obstore.list(store, "datasets").collect()[0]["path"]
    whole = bytes(obstore.get(store, key).bytes())
    obstore.put(store, key, DAMAGES["zeroed"](whole))
    refusal(api.try_fit(dataset, target="y"), 409, "corrupt_dataset")
    obstore.put(store, key, whole)
    api.fit(dataset, target="y")
    obstore.delete(store, key)
    refusal(api.try_fit(dataset, target="y"), 409, "dataset_file_missing")


def test_a_dataset_of_format_1_gets_a_checksum_unasked(serve, tmp_path):
    folder = shutil.copytree(ROOT / "tests/storage/formats/1", tmp_path / "data")
    api, (path,) = serve(data_dir=folder).api, folder.glob("files/datasets/*")
    with closing(sqlite3.connect(folder / "leastwise.db")) as db:
        wait_until(lambda: db.execute("SELECT sha256 FROM datasets").fetchone()[0])
    path.write_bytes(path.read_bytes()[:100] + bytes(50) + path.read_bytes()[150:])
    refusal(api.get("/v1/datasets/houses/rows"), 409, "corrupt_dataset")


def test_a_file_is_read_again_only_once_it_has_changed(tmp_path):
    reads = []

    class Counting(FileStore):
        def sha256(self, key):
            reads.append(key)
            return super().sha256(key)

    checksums = Checksums(Counting(tmp_path.as_uri()))
    for content in (b"one", b"three"):
        (tmp_path / "file").write_bytes(content)
        assert len({checksums.of("file") for _ in range(5)}) == 1
    assert len(reads) == 2


@pytest.mark.parametrize("encoding", ["PLAIN", "BYTE_STREAM_SPLIT"])
def test_only_plain_doubles_are_read_as_they_lie(tmp_path, encoding):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    path, values = tmp_path / "x.parquet", np.arange(100.0)
    pq.write_table(pa.table({"x": values}), path, column_encoding=encoding, **options)
    offset = find_plain_data_offset(pq.read_metadata(path).row_group(0).column(0))
    assert offset == (path.read_bytes().find(values.tobytes()) if encoding == "PLAIN" else None)


def test_page_checksums_are_verified(api, tmp_path):
    path, options = tmp_path / "x.parquet", {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.table(TABLE), path, write_page_checksum=True, **options)
    api.upload(path.read_bytes())
    damaged = DAMAGES["zeroed"](path.read_bytes())
    refusal(api.post("/v1/datasets", content=damaged), code="damaged_file")
