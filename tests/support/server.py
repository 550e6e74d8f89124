"""A real `leastwise serve` process, and a client for it."""

import io
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pandas as pd
import psutil


def free_port():
    """Choose below the ephemeral range, where no outgoing connection will take it meanwhile."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(10_000)))
            return probe.getsockname()[1]


def wait_until(condition, seconds=30, pause=0.02):
    """Return the first truthy value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return value


def body_of(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status=422, code=None):
    """Return the detail of a well-formed problem."""
    problem = body_of(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["code"] == (code or problem["code"]), problem
    return problem["detail"]


def column(model, field="estimate"):
    return [row[field] for row in model["coefficients"]]


def codes(body):
    return [warning["code"] for warning in body["warnings"]]


def as_parquet(table):
    sink = io.BytesIO()
    pd.DataFrame(table).to_parquet(sink, index=False)
    return sink.getvalue()


class Api(httpx.Client):
    def upload(self, table, **options):
        """Take bytes, text, or anything that makes a data frame. Return the dataset's id."""
        content = table if isinstance(table, bytes | str) else as_parquet(table)
        return body_of(self.post("/v1/datasets", content=content, params=options), 201)["id"]

    def try_fit(self, data, formula=None, **options):
        is_id = isinstance(data, str) and data.startswith("ds_")
        request = {"dataset_id": data if is_id else self.upload(data), **options}
        return self.post("/v1/models", json=request | ({"formula": formula} if formula else {}))

    def fit(self, data, formula=None, **options):
        return body_of(self.try_fit(data, formula, **options), 201)

    def read(self, model, what, **query):
        return body_of(self.get(f"/v1/models/{model['id']}/{what}", params=query))

    def checks(self, model):
        return {check["name"]: check for check in self.read(model, "assumptions")["checks"]}

    def requests(self, model, *names):
        """Return the requests of the remedies of these checks, by default of all."""
        checks = [check for name, check in self.checks(model).items() if name in names or not names]
        return [remedy["request"] for c in checks for remedy in c["remedies"] if remedy["request"]]

    def rows(self, dataset, **query):
        reply = self.get(f"/v1/datasets/{dataset}/rows", params={"limit": 10_000} | query)
        return body_of(reply)["rows"]

    def statistics(self, model):
        checks = self.checks(model).values()
        return {test["name"]: test for check in checks for test in check["tests"]}

    def try_predict(self, model, rows, **query):
        reference = model if isinstance(model, str) else model["id"]
        content = {"content": rows} if isinstance(rows, bytes | str) else {"json": rows}
        return self.post(f"/v1/models/{reference}/predict", params=query, **content)

    def predict(self, model, rows, **query):
        return body_of(self.try_predict(model, rows, **query))

    def remedied(self, model, check=None):
        """Fit the first remedy of a check, by default the primary one."""
        request = self.checks(model)[check or model["verdict"]["primary"]]["remedies"][0]["request"]
        return body_of(self.post("/v1/models", json=request), 201)

    def try_evaluate(self, model, table, **options):
        request = {"dataset_id": table if isinstance(table, str) else self.upload(table), **options}
        return self.post(f"/v1/models/{model['id']}/evaluate", json=request)

    def evaluate(self, model, table, **options):
        return body_of(self.try_evaluate(model, table, **options))

    def try_compare(self, *models, **options):
        return self.post("/v1/comparisons", json={"models": [m["id"] for m in models], **options})

    def compare(self, *models, **options):
        return body_of(self.try_compare(*models, **options))

    def finished(self, path, seconds=60):
        def poll():
            body = body_of(self.get(path))
            return body["status"] in ("ready", "failed") and body

        return wait_until(poll, seconds)


class Server:
    """Keyword arguments are settings, without their prefix."""

    def __init__(self, folder, *, workers=1, launcher=(), command=None, environment=(), **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.log, self.folder = free_port(), folder / "server.log", folder
        self.workers, self.n_started = workers, 0
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = settings.setdefault("data_dir", folder / "data")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("LEASTWISE_")}
        self.environment |= {f"LEASTWISE_{k.upper()}": str(v) for k, v in settings.items() if v}
        self.environment |= dict(environment)
        command = command or [Path(sys.executable).with_name("leastwise")]
        self.command = [*launcher, *command, "serve", f"--port={self.port}", f"--workers={workers}"]
        self.api = Api(base_url=self.url, timeout=300, trust_env=False)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.n_started += self.workers
        wait_until(self._answers, 90)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        if self.log.read_text().count("Application startup complete") < self.n_started:
            return False
        with suppress(httpx.TransportError):
            return self.api.get("/health/live").is_success

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.api.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.kill()
