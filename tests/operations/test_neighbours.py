"""One caller's request must not harm the others: a quick refusal, or little memory and no stall."""

import io
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.support import linear_table
from tests.data.helpers import parquet
from tests.support.server import Server, body_of, refusal, wait_until

ASYNC = {"prefer": "respond-async"}
pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("watched"), scan_threads=2) as server:
        server.api.fit({"x": [0, 1, 2], "y": [1, 3, 4]}, "y ~ x", name="line")
        yield server


def peak_megabytes(process):
    return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1000


@pytest.fixture
def send(watched):
    """Make a call with 15 seconds and 800 MB for it, and a second for each heartbeat."""

    def send(method, path, **request):
        process = Path(f"/proc/{watched.process.pid}")
        (process / "clear_refs").write_text("5")  # Resets the peak.
        before = peak_megabytes(process)
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(watched.api.request, method, path, timeout=15, **request)
            while not call.done():
                watched.api.get("/health/live", timeout=1)
                time.sleep(0.02)
        assert peak_megabytes(process) - before < 800
        return call.result()

    return send


def repeating(n_rows, n_texts=3):
    texts = [letter * 100_000 for letter in "abc"[:n_texts]]
    return parquet(
        {"t": pa.DictionaryArray.from_arrays(np.arange(n_rows) % n_texts, texts)},
        compression="zstd",
    )


def sparse_workbook(n_sheets):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for sheet in [book.active, *(book.create_sheet() for _ in range(n_sheets - 1))]:
        sheet["A1"], sheet["J1000000"] = "x", 1
    book.save(sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        lambda: parquet({"x": np.zeros(33_000_000, np.int8)}),
        lambda: b"x\n" + b"1\n" * 16_000_000,
        lambda: b"[" + b"{}," * 11_000_000 + b"{}]",
        lambda: b'{"x": [' + b"1," * 16_000_000 + b"1]}",
    ],
    ids=["parquet", "csv", "rows", "lists"],
)
def test_a_prediction_of_too_many_rows(send, body):
    assert "MAX_BODY_BYTES" in refusal(send("POST", "/v1/models/line/predict", content=body()), 413)


def test_too_many_rows_by_other_protocols(send):
    tensor = {"name": "x", "shape": [33_000_000], "datatype": "BOOL"}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": 33_000_000}}]})
    length = {"inference-header-content-length": str(len(head))}
    body = head.encode() + bytes(33_000_000)
    assert send("POST", "/v2/models/line/infer", content=body, headers=length).status_code == 413
    body = b'{"inputs": [' + b"[1]," * 8_000_000 + b"[1]]}"
    kind = {"content-type": "application/json"}
    for path in ("/v1/models/line/invocations", "/v2/models/line/infer"):
        assert send("POST", path, content=body, headers=kind).status_code == 413


def test_the_most_rows_that_a_prediction_may_have(send):
    body = parquet({"x": np.linspace(0, 1, 2_000_000)})
    assert send("POST", "/v1/models/line/predict?interval=prediction", content=body).is_success


def test_a_small_file_that_repeats_long_texts(send):
    assert "far more than its size" in refusal(
        send("POST", "/v1/datasets", content=repeating(10_000)), 413
    )


@pytest.mark.parametrize("n_texts", [1, 3])
def test_rows_of_long_texts_come_in_short_pages(send, n_texts):
    dataset = body_of(send("POST", "/v1/datasets", content=repeating(1_000, n_texts)), 201)["id"]
    offset, letters = 0, ""
    while offset is not None:
        page = send("GET", f"/v1/datasets/{dataset}/rows?limit=10000&offset={offset}")
        assert len(page.content) < 50_000_000
        letters += "".join(row["t"][-1] for row in page.json()["rows"])
        offset = page.json()["next_offset"]
    assert letters == ("abc"[:n_texts] * 1_000)[:1_000]
    assert send("GET", f"/v1/datasets/{dataset}/download").text.count("\n") == 1_001


def test_explaining_with_long_names(send, watched):
    table = linear_table(2_000, 40).rename(
        columns=lambda name: name if name == "y" else name.ljust(200, "n")
    )
    model = watched.api.fit(table, "y ~ .^2", diagnose=False)
    path = f"/v1/models/{model['id']}/predict?explain=true"
    assert "at most" in refusal(send("POST", path, content=table.to_csv()), 413)
    assert send("POST", path, content=table[:100].to_csv()).is_success


@pytest.mark.parametrize(("n_levels", "options"), [(400, {}), (2_000, {"min_level_count": 3})])
def test_very_long_levels(send, watched, n_levels, options):
    levels = [str(i % n_levels).ljust(20_000, "g") for i in range(2_000)]
    dataset = watched.api.upload({"g": levels, "y": range(2_000)})
    request = {"dataset_id": dataset, "formula": "y ~ g", **options}
    assert "characters" in refusal(send("POST", "/v1/models", json=request), 413)


def test_workbooks_that_are_all_but_empty(send):
    assert send("POST", "/v1/datasets", content=sparse_workbook(1)).status_code in (201, 422)
    assert "MAX_SHEET_CELLS" in refusal(
        send("POST", "/v1/datasets", content=sparse_workbook(50)), 413
    )


def test_very_many_names(send, watched):
    dataset = watched.api.upload(linear_table(5, 1_500))
    path = f"/v1/datasets/{dataset}/correlations?columns="
    refusal(send("GET", path + "," * 60_000), code="unknown_column")
    assert body_of(send("GET", path + "X1," * 15_000 + "y"))["columns"] == ["x1", "y"]
    keys = {f"key{i}": 1 for i in range(500_000)}
    assert send("POST", "/v1/models/line/predict", json=keys | {"X": 1}).is_success


def test_a_long_cross_validation_reports_progress_and_can_be_cancelled(serve):
    api, penalty = serve(max_fits=1).api, {"kind": "lasso", "folds": 20}
    request = {
        "dataset_id": api.upload(linear_table(1_200, 1_000)),
        "target": "y",
        "penalty": penalty,
    }
    location = api.post("/v1/models", json=request, headers=ASYNC).headers["location"]
    wait_until(lambda: 0.31 < api.get(location).json()["progress"] < 0.7, 60)
    request = {"dataset_id": api.upload({"x": [0, 1, 2], "y": [1, 3, 4]}), "target": "y"}
    waiting = api.post("/v1/models", json=request, headers=ASYNC).headers["location"]
    api.delete(location)
    assert api.finished(waiting, seconds=3)["status"] == "ready"


def test_adaptive_predictions_share_one_diagnosis(serve):
    server = serve()
    api, row = server.api, dict.fromkeys([f"x{j}" for j in range(100)], 0)
    dataset, process = api.upload(linear_table(200_000, 100)), server.processes()[0]

    def seconds_of_work(n_callers):
        model, before = api.fit(dataset, target="y", diagnose=False), process.cpu_times().user
        with ThreadPoolExecutor(n_callers) as pool:
            list(pool.map(lambda _: api.predict(model, row, interval="adaptive"), range(n_callers)))
        return process.cpu_times().user - before

    assert seconds_of_work(8) < 3 * seconds_of_work(1)


def test_failing_fits_that_share_a_key_all_get_the_error(api):
    dataset = api.upload(pd.DataFrame({"x": np.arange(50_000.0)[::-1], "y": 1}))
    request = {"dataset_id": dataset, "formula": "y ~ log(x)"}

    def fit(key):
        return api.post("/v1/models", json=request, headers={"idempotency-key": f"{dataset}{key}"})

    with ThreadPoolExecutor(8) as pool:
        for response in pool.map(fit, itertools.chain.from_iterable([k] * 8 for k in range(10))):
            refusal(response, code="out_of_domain")
