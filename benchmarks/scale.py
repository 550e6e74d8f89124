"""Time and memory against the size of the data: python -m benchmarks.scale

Memory is the peak of the resident sizes of all the service's processes, added up.
"""

import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.support import duration, heading, linear_table, row, running, upload_file
from tests.support.cluster import local_cluster

CHUNK = 250_000


def write_parquet(path, n_rows, n_features, n_categories=0):
    """Write in pieces, so that the benchmark itself needs little memory."""
    random, size = np.random.default_rng(0), min(n_rows, CHUNK * 20 // n_features)
    slopes, writer = random.normal(size=n_features), None
    for _ in range(n_rows // size):
        table = linear_table(size, n_features, random.integers(2**31))
        table["y"] = table.drop(columns="y") @ slopes + random.normal(size=size)
        for index in range(n_categories):
            codes = random.integers(0, 50, size)
            table[f"g{index}"] = np.char.add("level ", np.arange(50).astype(str))[codes]
            table["y"] += codes / 50
        piece = pa.table(table.assign(firm=random.integers(0, n_rows // 100, size)))
        writer = writer or pq.ParquetWriter(path, piece.schema, compression="none")
        writer.write_table(piece)
    writer.close()


def measured(server, work):
    """Return the work's result, and its time and peak memory as text."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(process.memory_info().rss for process in processes))
            if time.monotonic() % 0.25 < 0.03:
                processes[:] = server.processes()

    processes = server.processes()
    watcher = threading.Thread(target=watch)
    started = time.perf_counter()
    watcher.start()
    try:
        return work(), f"{duration(time.perf_counter() - started)}, {peak / 1e6:.0f} MB"
    finally:
        done.set()


def steps(server, path):
    api = server.api
    dataset, found = measured(server, lambda: upload_file(server, path))
    yield "Upload", found
    names = [column["name"] for column in api.get(f"/v1/datasets/{dataset}").json()["columns"]]
    inputs = [name for name in names if name not in ("y", "firm")]
    absorbed = f"y ~ {' + '.join(inputs)} | firm"

    def fit(**options):
        return lambda: api.try_fit(dataset, target="y", features=inputs, **options)

    response, found = measured(server, fit())
    yield "Fit with all checks", found
    at, on = f"/v1/models/{response.json()['id']}", {"dataset_id": dataset}
    for name, work in {
        "Fit with a split and HC3": fit(test_size=0.2, covariance="HC3"),
        "Lasso by CV": fit(penalty={"kind": "lasso"}, diagnose=False),
        "Mini-batch descent": fit(
            method="gradient_descent", gradient_descent={"batch_size": 256}, diagnose=False
        ),
        "HAC in a shuffled order": fit(order_by="x0", covariance="HAC"),
        "Fixed effects": lambda: api.try_fit(dataset, absorbed),
        "Automatic": fit(method="auto"),
        "Profile": lambda: api.get(f"/v1/datasets/{dataset}/profile"),
        "Observations": lambda: api.get(f"{at}/observations?sort=-cooks_distance"),
        "Evaluate": lambda: api.post(f"{at}/evaluate", json=on),
        "Score": lambda: api.post(f"{at}/score", json=on),
        "Report": lambda: api.get(f"{at}/report"),
    }.items():
        response, found = measured(server, work)
        response.raise_for_status()
        yield name, found


def by_size(folder):
    shapes = {
        "1M × 20": (1_000_000, 20),
        "10M × 20": (10_000_000, 20),
        "50k × 1,000": (50_000, 1_000),
        "500k, 10 categories of 50": (500_000, 5, 10),
    }
    columns, path = [], folder / "table.parquet"
    for shape in shapes.values():
        write_parquet(path, *shape)
        with running(sync_wait_seconds=280) as server:
            columns.append(dict(steps(server, path)))
    heading("Step", *shapes)
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def csv_upload(folder):
    path = folder / "table.csv"
    pyarrow.csv.write_csv(pa.table(linear_table(1_020_000, 20).round(6)), path)
    heading("Step", "Time, peak memory")
    with running() as server:
        found = measured(server, lambda: upload_file(server, path))[1]
        row(f"Upload, {path.stat().st_size / 1e6:.0f} MB of CSV", found)


def on_a_cluster(folder, n_rows=5_000_000):
    """Everything here talks over loopback, so its counter sees each hop of each message."""
    write_parquet(path := folder / "table.parquet", n_rows, 20)
    heading("On two Dask workers, 5M × 20", "Time", "Bytes a row on the network")
    with local_cluster() as cluster, running(dask_scheduler=cluster.scheduler_address) as server:
        dataset = upload_file(server, path)
        fit = partial(server.api.fit, dataset, "y ~ . - firm")
        fit(diagnose=False)
        for name, options in [("Fit with all checks", {}), ("With a split", {"test_size": 0.2})]:
            sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            started = time.perf_counter()
            fit(**options)
            sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
            row(name, duration(time.perf_counter() - started), f"{sent / n_rows:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (csv_upload, by_size, on_a_cluster):
            part(Path(scratch))
