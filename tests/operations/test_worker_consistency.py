"""After a change is acknowledged, every worker of the server predicts from the new state."""

import sys
import time
from contextlib import ExitStack

import psutil
import psycopg
import pytest

from tests.support.postgres import new_database
from tests.support.server import Api, Server, body_of, wait_until

LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
ASYNC = {"prefer": "respond-async"}


@pytest.fixture
def connect_to_workers():
    """Return a function that gives one client per worker, each on a persistent connection."""

    def open_clients(server):
        def find_worker(api):
            stream = api.get("/health/live").extensions["network_stream"]
            address = stream.get_extra_info("client_addr")
            for process in server.processes():
                if any(socket.raddr == address for socket in process.net_connections()):
                    return process
            raise AssertionError(f"no worker has the connection from {address}")

        first = stack.enter_context(Api(base_url=server.url, timeout=60, trust_env=False))
        second = stack.enter_context(Api(base_url=server.url, timeout=60, trust_env=False))
        worker = find_worker(first)
        worker.suspend()  # Only the other worker can accept the second connection.
        try:
            wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
            second.get("/health/live")
        finally:
            worker.resume()
        assert find_worker(second) != worker
        return first, second

    with ExitStack() as stack:
        yield open_clients


def assert_all_serve(clients, reference, version):
    """`version` is None if the reference must be 404."""
    for api in clients:
        response = api.try_predict(reference, {"x": 1})
        if version is None:
            assert response.status_code == 404
        else:
            assert body_of(response)["version"] == version


def assert_changes_are_followed(writer, reader, name):
    """Each reference is cached by both workers before it changes, and `reader` is asked first."""
    clients = (reader, writer)
    dataset = writer.upload(LINE)
    path = f"/v1/models/{name}"
    for version in (1, 2, 3):
        writer.fit(dataset, "y ~ x", name=name)
        assert_all_serve(clients, name, version)

    request = {"dataset_id": dataset, "formula": "y ~ x", "name": name}
    reader.finished(writer.post("/v1/models", json=request, headers=ASYNC).headers["location"])
    assert_all_serve(clients, name, 4)

    bundle = writer.get(f"{path}/export", params={"format": "bundle"}).content
    imported = body_of(writer.post("/v1/models/import", params={"name": name}, content=bundle), 201)
    for reference in (name, f"{name}:5", imported["id"]):
        assert_all_serve(clients, reference, 5)
    writer.delete(f"{path}:5")
    assert_all_serve(clients, imported["id"], None)
    assert_all_serve(clients, f"{name}:5", None)
    assert_all_serve(clients, name, 4)

    for version in (1, 2):
        body_of(writer.put(f"{path}/aliases/live", json={"version": version}))
        assert_all_serve(clients, f"{name}@live", version)
    body_of(writer.post(f"{path}/aliases/live/rollback"))
    assert_all_serve(clients, f"{name}@live", 1)
    writer.delete(f"{path}/aliases/live")
    assert_all_serve(clients, f"{name}@live", None)

    assert_all_serve(clients, f"{name}:1", 1)
    body_of(writer.delete("/v1/models", params={"name": name, "keep_last": 1}))
    assert_all_serve(clients, f"{name}:1", None)

    unnamed = writer.fit(dataset, "y ~ x")
    for api in clients:
        api.predict(unnamed, {"x": 1})
    writer.delete(f"/v1/models/{unnamed['id']}")
    assert_all_serve(clients, unnamed, None)


@pytest.mark.parametrize("launcher", ["leastwise", "uvicorn"])
def test_every_worker_follows_at_once(tmp_path, database_url, connect_to_workers, launcher):
    server = Server(
        tmp_path, workers=2, database_url=database_url, environment={"TMPDIR": tmp_path}
    )
    if launcher == "uvicorn":
        options = [f"--port={server.port}", "--workers=2", "--timeout-keep-alive=75"]
        options.append("--timeout-worker-healthcheck=60")
        server.command = [sys.executable, "-m", "uvicorn", "app.main:app", *options]
    with server:
        first, second = connect_to_workers(server)
        assert_changes_are_followed(first, second, "one")
        assert_changes_are_followed(second, first, "two")


@pytest.mark.parametrize("path", ["/v1/models/line:{version}", "/v1/models?name=line"])
def test_a_version_seen_as_ready_is_served_whoever_fitted_it(serve, connect_to_workers, path):
    server = serve(workers=2)
    other_server = serve(data_dir=server.data_dir)
    poller, predictor = connect_to_workers(server)
    dataset = other_server.api.upload(LINE)
    for version in range(1, 6):
        other_server.api.fit(dataset, "y ~ x", name="line")
        body_of(poller.get(path.format(version=version)))
        assert_all_serve([predictor, poller], "line", version)


def test_an_invalidated_reference_is_served_in_an_outage(serve, connect_to_workers):
    with new_database() as url:
        clients = connect_to_workers(serve(workers=2, database_url=url))
        writer = clients[0]
        dataset = writer.upload(LINE)
        writer.fit(dataset, "y ~ x", name="line")
        body_of(writer.put("/v1/models/line/aliases/live", json={"version": 1}))
        assert_all_serve(clients, "line@live", 1)
        with psycopg.connect(url) as connection:
            writer.fit(dataset, "y ~ x", name="line")
            connection.execute("LOCK TABLE models, aliases")
            assert_all_serve(clients, "line@live", 1)
            started = time.monotonic()
            for _ in range(10):
                assert_all_serve(clients, "line@live", 1)
            assert time.monotonic() - started < 10  # Waiting for each query would take over 30.
