"""Predictions per second on one core, beside MLServer: python -m benchmarks.serving

It needs Linux, two cores and `wrk`. The server has one core and the load generator the other.
"""

import json
import re
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from benchmarks.support import duration, heading, linear_table, row, running
from tests.support.server import free_port, wait_until

MLSERVER = Path(__file__).parents[1] / ".tools/mlserver/bin"
ON_FIRST_CORE = ["taskset", "-c", "0"]
KEY = "benchmark-key"
TRAIN = """import joblib, numpy
from sklearn.linear_model import LinearRegression
x = numpy.random.default_rng(0).normal(size=(1000, 20))
joblib.dump(LinearRegression().fit(x, x.sum(axis=1)), "model.joblib")"""


def rate(url, body, seconds=4):
    text = body if isinstance(body, str) else json.dumps(body)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"wrk.method = 'POST'\nwrk.body = [==[{text}]==]\n")
        script.write("wrk.headers['Content-Type'] = 'application/json'\n")
        script.write(f"wrk.headers['Authorization'] = 'Bearer {KEY}'\n")
        script.flush()
        load = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", script.name, url]
        command = ["taskset", "-c", "1", *load]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])


@contextmanager
def mlserver():
    """At its fastest: inference in the server's own process, with no metrics and no debug log."""
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "debug": False}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    model = {"name": "model", "implementation": "mlserver_sklearn.SKLearnModel"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        subprocess.run([MLSERVER / "python", "-c", TRAIN], cwd=folder, check=True)
        command = [*ON_FIRST_CORE, MLSERVER / "mlserver", "start", "."]
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

        def is_ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/v2/models/model/ready").is_success

        try:
            wait_until(is_ready, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def tensor(rows):
    data = rows.to_numpy().ravel().tolist()
    return {"inputs": [{"name": "input-0", "shape": rows.shape, "datatype": "FP64", "data": data}]}


def compare_rates():
    rows, infer = linear_table(1_000, 20, seed=1).drop(columns="y"), "/v2/models/model/infer"
    one, predict = rows.iloc[0].to_dict(), "/v1/models/model/predict"
    heading("Request", "Leastwise, a second", "MLServer, a second", "Ratio")
    with running(launcher=ON_FIRST_CORE, api_keys=KEY) as server, mlserver() as peer:
        server.api.headers["authorization"] = f"Bearer {KEY}"
        server.api.fit(linear_table(100_000, 20), target="y", name="model")
        for name, path, body, theirs in [
            ("One row, native", predict, one, tensor(rows[:1])),
            (
                "One row with an interval, native",
                f"{predict}?interval=prediction",
                one,
                tensor(rows[:1]),
            ),
            ("One row, v2", infer, tensor(rows[:1]), tensor(rows[:1])),
            ("1,000 rows, v2", infer, tensor(rows), tensor(rows)),
        ]:
            runs = [
                (rate(server.url + path, body, 1), rate(peer + infer, theirs, 1)) for _ in range(7)
            ]
            ours, others = np.median(runs, axis=0)
            row(name, f"{ours:,.0f}", f"{others:,.0f}", f"{ours / others:.1f}×")
        heading("One row as", "A second", "JSON's rate over this")
        rounded = rows[:1].round(4)
        for name, options in {
            "CSV": {},
            "CSV with `;` and decimal commas": {"sep": ";", "decimal": ","},
        }.items():
            bodies = rounded.to_csv(index=False, **options), rounded.iloc[0].to_dict()
            own, plain = np.median(
                [[rate(server.url + predict, b, 1) for b in bodies] for _ in range(5)], axis=0
            )
            row(name, f"{own:,.0f}", f"{plain / own:.1f}×")


def compare_latencies():
    def p99():
        seconds = []
        for _ in range(3_000):
            started = time.perf_counter()
            api.predict("model", one)
            seconds.append(time.perf_counter() - started)
            time.sleep(0.001)
        return np.quantile(seconds, 0.99)

    def keep_fitting():
        while not done.is_set():
            api.fit(dataset, target="y")

    with running() as server:
        api, done, table = server.api, threading.Event(), linear_table(1_000_000, 20)
        dataset, one = api.upload(table), table.iloc[0].to_dict()
        api.fit(dataset, target="y", name="model")
        idle, fitting = p99(), threading.Thread(target=keep_fitting)
        fitting.start()
        busy = p99()
        done.set()
        fitting.join()
    heading("One-row p99, idle", "During 1,000,000 × 20 fits", "Ratio")
    row(duration(idle), duration(busy), f"{busy / idle:.1f}×")


if __name__ == "__main__":
    compare_rates()
    compare_latencies()
