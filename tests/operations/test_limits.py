"""Input past a limit, a full disk and a broken connection, with memory capped."""

import io
import os
import shutil
import socket

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.server import Server, refusal, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("prlimit"), reason="needs Linux's prlimit")
LIMITS = {"max_upload_bytes": 30 << 20, "max_body_bytes": 1 << 20, "max_cells": 5_000_000}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    launcher = ["prlimit", f"--data={2 << 30}", f"--fsize={20 << 20}"]
    with Server(
        tmp_path_factory.mktemp("capped"), launcher=launcher, scan_threads=2, **LIMITS
    ) as server:
        server.api.fit({"x": [0, 1, 2], "y": [1, 3, 4]}, "y ~ x", name="line")
        yield server


def files(server):
    return set(server.data_dir.glob("files/*/*"))


def packed_parquet():
    sink, zeros = io.BytesIO(), pa.table({"x": np.zeros(4_000_000)})
    with pq.ParquetWriter(sink, zeros.schema) as writer:
        for _ in range(100):
            writer.write_table(zeros)
    return sink.getvalue()


def far_cell():
    book, sink = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("path", "content", "setting"),
    [
        ("/v1/datasets", lambda: b"1\n" * (16 << 20), "MAX_UPLOAD_BYTES"),
        (
            "/v1/datasets",
            lambda: ",".join(f"c{i}" for i in range(2001)) + "\n" + "1," * 2000 + "1",
            "MAX_COLUMNS",
        ),
        ("/v1/datasets", packed_parquet, "MAX_CELLS"),
        ("/v1/datasets", far_cell, "MAX_SHEET_CELLS"),
        ("/v1/datasets", lambda: b"[" + b'{"x": 1},' * 200_000 + b'{"x": 1}]', "MAX_BODY_BYTES"),
        ("/v1/models/line/predict", lambda: iter([b"1\n" * 100_000] * 6), "MAX_BODY_BYTES"),
        ("/v1/models", lambda: iter([b" " * 200_000] * 6), "MAX_REQUEST_BYTES"),
    ],
)
def test_too_large(capped, path, content, setting):
    before = files(capped)
    assert f"LEASTWISE_{setting}" in refusal(capped.api.post(path, content=content()), 413)
    assert files(capped) == before


def test_an_import_may_be_larger_than_an_upload(serve):
    server = serve(max_upload_bytes=10_000)
    pq.write_table(pa.table({"x": np.arange(5_000.0)}), server.data_dir / "files/imports/x.parquet")
    assert server.api.post("/v1/datasets?source=x.parquet").json()["n_rows"] == 5_000


def test_too_many_levels(capped):
    table = {"g": [f"level {i % 501}" for i in range(2000)], "y": range(2000)}
    assert "LEASTWISE_MAX_LEVELS" in refusal(capped.api.try_fit(table, "y ~ g"))


@pytest.mark.parametrize("cell", [b"1.23456789012\n", b"1\n"], ids=["spooling", "storing"])
def test_a_full_disk_leaves_nothing(capped, cell):
    before, content = files(capped), b"x\n" + cell * (2_000_000 if len(cell) > 2 else 4_000_000)
    refusal(capped.api.post("/v1/datasets", content=content), 503, "disk_full")
    assert files(capped) == before


def test_an_interrupted_upload_leaves_nothing(capped):
    before, listed = files(capped), capped.api.get("/v1/datasets").json()
    with socket.create_connection(("127.0.0.1", capped.port)) as connection:
        connection.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\nx\n1\n"
        )
        wait_until(lambda: files(capped) != before)
    wait_until(lambda: files(capped) == before)
    assert capped.api.get("/v1/datasets").json() == listed


def test_only_this_databases_old_orphans_are_swept(serve):
    server = serve()
    server.api.fit({"x": [0, 1, 2], "y": [1, 3, 4]}, "y ~ x")
    used = files(server)
    (artifact,) = (path for path in used if path.suffix == ".joblib")
    old, young = (artifact.with_stem(artifact.stem + suffix) for suffix in ("old", "young"))
    foreign, scratch = artifact.with_stem("another-database"), artifact.parents[1] / "scratch/left"
    for path in (old, young, foreign, scratch):
        path.touch()
    for path in (*used, old, foreign, scratch):
        os.utime(path, (0, 0))
    server.kill()
    server.start()
    wait_until(lambda: not old.exists())
    assert files(server) == used | {young, foreign}
