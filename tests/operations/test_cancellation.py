"""Abandoned work stops, and slow predictions leave the event loop free.

These tests compare the server's CPU time, which does not depend on the machine's load.
"""

import json
import socket
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import pytest

from benchmarks.support import linear_table
from tests.support.server import Server, body_of, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's thread ids")

GROUP_COUNT = 20_000
LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
WORK_BEFORE_CANCELLING_SECONDS = 0.5
MAX_WORK_AFTER_CANCELLING_SECONDS = 1.0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With one slot in each queue, a second request is answered only after the first has ended."""
    directory = tmp_path_factory.mktemp("cancellation")
    with Server(directory, max_fits=1, scan_threads=1) as server:
        api = server.api
        api.upload(LINE, name="line")
        api.fit(LINE, "y ~ x", name="line")
        grouped_table = linear_table(6 * GROUP_COUNT, 2)
        grouped_table["g"] = [f"g{index % GROUP_COUNT}" for index in grouped_table.index]
        dataset = api.upload(grouped_table, name="grouped")
        for name in ("x0", "x1"):
            options = {"group_by": ["g"], "min_group_rows": 4, "diagnose": False}
            api.fit(dataset, f"y ~ {name}", name=f"grouped-{name}", **options)
        wide_table = linear_table(6_000, 400)
        wide_table["y"] = np.exp(wide_table.y / wide_table.y.std())  # Remedies are then searched.
        api.upload(wide_table, name="wide")
        yield server


def get_cpu_seconds(server):
    times = psutil.Process(server.process.pid).cpu_times()
    return times.user + times.system


def get_event_loop_cpu_seconds(server):
    threads = psutil.Process(server.process.pid).threads()
    (main_thread,) = (thread for thread in threads if thread.id == server.process.pid)
    return main_thread.user_time + main_thread.system_time


def wait_for_cpu_use(server, seconds=WORK_BEFORE_CANCELLING_SECONDS):
    deadline = get_cpu_seconds(server) + seconds
    wait_until(lambda: get_cpu_seconds(server) > deadline)


@contextmanager
def send_and_disconnect(server, method, path, body=None):
    """Send a request, and close its connection on exit."""
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + content)
        yield


def assert_queue_drains_promptly(server, method, path, **request):
    before = get_cpu_seconds(server)
    assert server.api.request(method, path, **request).is_success
    assert get_cpu_seconds(server) - before < MAX_WORK_AFTER_CANCELLING_SECONDS
    assert '"level":"error"' not in server.log.read_text().replace(" ", "").lower()


def make_grouped_columns(row_count):
    return {"x0": [1] * row_count, "g": [f"g{index}" for index in range(row_count)]}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/comparisons", {"models": ["grouped-x0", "grouped-x1"]}),
        ("POST", "/v1/models/grouped-x0/evaluate", {"dataset_id": "grouped"}),
        ("GET", "/v1/models/grouped-x0/export?format=javascript", None),
        ("GET", "/v1/models/grouped-x0/groups?limit=1000", None),
        ("GET", "/v1/models/grouped-x0/report", None),
    ],
)
def test_running_and_queued_analyses_stop_on_disconnection(server, method, path, body):
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(send_and_disconnect(server, method, path, body))
        wait_for_cpu_use(server)
    assert_queue_drains_promptly(server, "GET", "/v1/models/line/anova")


def test_a_prediction_stops_on_disconnection(server):
    columns = make_grouped_columns(GROUP_COUNT)
    with send_and_disconnect(server, "POST", "/v1/models/grouped-x0/predict", columns):
        wait_for_cpu_use(server)
    assert_queue_drains_promptly(
        server, "POST", "/v1/models/line/predict", json={"x": [1] * 99_999}
    )


def test_a_shared_diagnosis_stops_with_its_last_caller(server):
    request = {"dataset_id": "wide", "target": "y", "diagnose": False}
    model = body_of(server.api.post("/v1/models", json=request), 201)
    path = f"/v1/models/{model['id']}/predict?interval=adaptive"
    row = {f"x{index}": 0 for index in range(400)}
    with send_and_disconnect(server, "POST", path, row):
        with send_and_disconnect(server, "POST", path, row):
            wait_for_cpu_use(server, 0.2)
        wait_for_cpu_use(server, 0.2)  # The diagnosis continues for the remaining caller.
    assert_queue_drains_promptly(server, "GET", "/v1/models/line/anova")
    assert body_of(server.api.get(f"/v1/models/{model['id']}"))["verdict"] is None
    assert body_of(server.api.post(path, json=row))["lower"][0] is not None


@pytest.mark.parametrize(
    "options",
    [
        {"dataset_id": "wide", "target": "y"},
        {"dataset_id": "wide", "target": "y", "method": "robust"},
        {"dataset_id": "wide", "target": "y", "method": "auto"},
        {"dataset_id": "wide", "target": "y", "method": "gradient_descent"},
        {"dataset_id": "wide", "target": "y", "penalty": {"kind": "lasso"}},
        {"dataset_id": "grouped", "formula": "y ~ x0", "group_by": ["g"], "covariance": "HC1"},
    ],
    ids=["checks", "robust", "auto", "gradient_descent", "lasso", "grouped"],
)
def test_a_deleted_fit_stops(server, options):
    response = server.api.post("/v1/models", json=options, headers={"prefer": "respond-async"})
    wait_for_cpu_use(server)
    assert server.api.delete(response.headers["location"]).status_code == 204
    request = {"dataset_id": "line", "target": "y"}
    assert_queue_drains_promptly(server, "POST", "/v1/models", json=request)


def assert_runs_off_the_event_loop(server, path, **request):
    total_before = get_cpu_seconds(server)
    loop_before = get_event_loop_cpu_seconds(server)
    while get_cpu_seconds(server) - total_before < 1:
        body_of(server.api.post(path, **request))
    loop_seconds = get_event_loop_cpu_seconds(server) - loop_before
    assert loop_seconds < 0.3 * (get_cpu_seconds(server) - total_before)


@pytest.mark.parametrize("protocol", ["json", "csv", "v2", "mlflow"])
def test_many_groups_are_predicted_off_the_event_loop(server, protocol):
    columns = make_grouped_columns(500)
    path = "/v1/models/grouped-x0/predict"
    request = {"json": columns}
    if protocol == "csv":
        request = {"content": "x0,g\n" + "".join(f"1,{group}\n" for group in columns["g"])}
    elif protocol == "v2":
        path = "/v2/models/grouped-x0/infer"
        inputs = [
            {"name": name, "datatype": datatype, "shape": [500], "data": columns[name]}
            for name, datatype in [("x0", "FP64"), ("g", "BYTES")]
        ]
        request = {"json": {"inputs": inputs}}
    elif protocol == "mlflow":
        path = "/v1/models/grouped-x0/invocations"
        request = {"json": {"inputs": columns}}
    assert_runs_off_the_event_loop(server, path, **request)


@pytest.mark.parametrize("query", ["interval=prediction", "explain=true"])
def test_a_wide_model_is_predicted_off_the_event_loop(server, query):
    table = linear_table(4_000, 1)
    table["g"] = table.index % 400
    model = server.api.fit(table, "y ~ C(g):x0", diagnose=False)
    columns = {"x0": [1] * 4_000, "g": [1] * 4_000}
    assert_runs_off_the_event_loop(
        server, f"/v1/models/{model['id']}/predict?{query}", json=columns
    )


def test_many_fixed_effects_are_not_indexed_on_the_event_loop(server):
    table = linear_table(600_000, 1)
    table["g"] = [f"g{index // 2}" for index in table.index]
    model = server.api.fit(table, "y ~ x0 | g", diagnose=False)
    before = get_event_loop_cpu_seconds(server)
    server.api.predict(model, {"x0": 1, "g": "unseen"}, on_invalid="null", interval="prediction")
    assert get_event_loop_cpu_seconds(server) - before < 0.1
