"""Whatever is away, calls get 503 in ten seconds, readiness fails, and SIGTERM still works."""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import psycopg
import pytest

from tests.support.postgres import own_postgres
from tests.support.relay import Relay
from tests.support.s3 import new_store
from tests.support.server import as_parquet, body_of, free_port, refusal, wait_until

LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
LARGE = as_parquet({"x": np.random.default_rng(0).normal(size=300_000)})


def assert_unavailable(api, dataset, code, copies=1):
    calls = [
        ("GET", "/health/ready", {}),
        ("POST", "/v1/datasets", {"content": "x\n1\n"}),
        ("POST", "/v1/datasets", {"content": LARGE}),
        ("POST", "/v1/models", {"json": {"dataset_id": dataset, "formula": "y ~ x"}}),
    ]
    with ThreadPoolExecutor(len(calls) * copies) as pool:
        sent = [
            pool.submit(api.request, *call[:2], timeout=10, **call[2]) for call in calls * copies
        ]
    for each in sent:
        refusal(each.result(), 503, code)
    body_of(api.get("/health/live"))


def assert_recovers(api, dataset):
    wait_until(lambda: api.get("/health/ready").is_success)
    api.fit(dataset, "y ~ x")


def assert_ends(server):
    server.process.terminate()
    server.process.wait(20)


@contextmanager
def frozen(parent):
    parent.suspend()
    children = parent.children()
    for child in children:
        child.suspend()
    try:
        yield
    finally:
        for process in [*children, parent]:
            process.resume()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_frozen_postgres(serve):
    with own_postgres() as (url, postgres):
        server = serve(database_url=url)
        api, model = server.api, server.api.fit(LINE, "y ~ x")
        before = api.predict(model, {"x": 1})
        with frozen(postgres):
            assert_unavailable(api, model["dataset_id"], "database_unavailable", copies=8)
            assert api.predict(model, {"x": 1}) == before
        assert_recovers(api, model["dataset_id"])
        with frozen(postgres):
            assert_ends(server)


def test_a_read_only_postgres(serve):
    with own_postgres() as (url, _), psycopg.connect(url, autocommit=True) as admin:
        server = serve(database_url=url)
        api, dataset = server.api, server.api.upload(LINE)

        def set_read_only(value):
            admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            admin.execute("SELECT pg_reload_conf()")
            wait_until(lambda: admin.execute("SHOW transaction_read_only").fetchone() == (value,))

        set_read_only("on")
        assert_unavailable(api, dataset, "database_unavailable")
        assert "read-only" in refusal(api.delete(f"/v1/datasets/{dataset}"), 503)
        assert len(body_of(api.get(f"/v1/datasets/{dataset}/rows"))["rows"]) == 4
        assert len(list(server.data_dir.glob("files/*/*"))) == 1
        set_read_only("off")
        assert_recovers(api, dataset)


def test_a_frozen_s3(serve):
    url, environment = new_store()
    with closing(Relay(int(environment["AWS_ENDPOINT"].rpartition(":")[2]))) as relay:
        environment["AWS_ENDPOINT"] = f"http://127.0.0.1:{relay.port}"
        server = serve(storage_url=url, environment=environment)
        dataset = server.api.upload(LINE)
        relay.flowing.clear()
        assert_unavailable(server.api, dataset, "storage_unavailable", copies=3)
        relay.flowing.set()
        assert_recovers(server.api, dataset)
        relay.flowing.clear()
        assert_ends(server)


@pytest.mark.parametrize(("status", "code"), [(404, "NoSuchBucket"), (403, "AccessDenied")])
def test_a_bucket_that_is_missing_or_denied(serve, status, code):
    """SeaweedFS makes a bucket on the first write, so a stand-in answers as AWS does."""

    class Refusing(BaseHTTPRequestHandler):
        def refuse(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

        do_GET = do_HEAD = do_PUT = do_POST = refuse  # noqa: N815

    first = serve()
    dataset = first.api.upload(LINE)
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as s3:
        Thread(target=s3.serve_forever, daemon=True).start()
        environment = {"AWS_ENDPOINT": f"http://127.0.0.1:{s3.server_port}"}
        environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        server = serve(storage_url="s3://gone/x", environment=environment, data_dir=first.data_dir)
        assert_unavailable(server.api, dataset, "storage_unavailable")
        s3.shutdown()


def test_a_read_only_store(small_disk, serve):
    api = serve(storage_url=small_disk).api
    dataset = api.upload(LINE)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert_unavailable(api, dataset, "storage_unavailable")
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    assert_recovers(api, dataset)


def test_a_removed_scratch_folder_is_made_again_but_not_a_removed_store(serve):
    server = serve()
    files = server.data_dir / "files"
    shutil.rmtree(files / "scratch")
    dataset = server.api.upload(LINE)
    files.rename(files.with_name("away"))
    assert_unavailable(server.api, dataset, "storage_unavailable")
    files.with_name("away").rename(files)
    assert_recovers(server.api, dataset)


def test_a_full_disk_can_be_freed(small_disk, serve):
    api = serve(data_dir=small_disk).api
    large, models = api.upload(LARGE), [api.fit(LINE, "y ~ x") for _ in range(3)]
    before, filler = set(small_disk.glob("files/*/*")), small_disk / "filler"

    def fill(spare=0):
        with filler.open("ab") as file:
            file.write(bytes(max(shutil.disk_usage(small_disk).free - spare, 0)))

    fill(spare=12_288)  # Room for a small file, but not for its row as well
    refusal(api.post("/v1/datasets", content="x\n1\n"), 503)
    refusal(api.try_fit(models[0]["dataset_id"], "y ~ x"), 503)
    assert set(small_disk.glob("files/*/*")) == before
    for path in [*(f"models/{model['id']}" for model in models), f"datasets/{large}"]:
        fill()
        refusal(api.get("/health/ready"), 503)
        assert api.delete(f"/v1/{path}").status_code == 204
    assert_recovers(api, models[0]["dataset_id"])


@pytest.mark.parametrize("workers_have_it", [True, False])
def test_a_dask_cluster_without_leastwise(serve, sample, tmp_path, workers_have_it):
    address = f"tcp://127.0.0.1:{free_port()}"
    # -S leaves out the file that puts this checkout on the path.
    bare = {"env": os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}, "cwd": tmp_path}
    dask = [sys.executable, "-S", "-m", "dask"]
    assert subprocess.run(
        [*dask[:2], "-c", "import app.errors"], capture_output=True, **bare
    ).returncode
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = [*dask, "scheduler", "--host", address, *quiet]
    worker = [Path(sys.executable).with_name("dask")] if workers_have_it else dask
    worker = [*worker, "worker", address, "--host", "127.0.0.1", "--no-nanny", *quiet]
    processes = [subprocess.Popen(command, **bare) for command in (scheduler, worker)]
    try:
        api = serve(dask_scheduler=address, dask_min_rows=1).api
        response = api.try_fit(sample, "y ~ a")
    finally:
        for process in processes:
            process.kill()
            process.wait()
    if workers_have_it:
        assert body_of(response, 201)["n_obs"] == 300
    else:
        assert "without this version of Leastwise" in refusal(response, 503, "cluster_unavailable")
