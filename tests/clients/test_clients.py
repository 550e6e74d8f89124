"""Other people's clients at their defaults. Every line here is y = 1 + 2x."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

from tests.support.browser import chromium, offline_page
from tests.support.paths import UV
from tests.support.server import Server, body_of

HERE = Path(__file__).parent


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"there is no {command[0]} on PATH")
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def npm(installs, tmp_path_factory):
    folder = shutil.copytree(HERE / "typescript", tmp_path_factory.mktemp("npm") / "client")
    run("npm", "ci", "--silent", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("clients"), default_model="line") as server:
        server.api.fit({"x": [0, 1, 2], "y": [1, 3, 5]}, "y ~ x", name="line")
        yield server


def check_calls(program, source, url):
    dataset, _, answer = map(json.loads, run(program, HERE / source, url).splitlines())
    assert dataset["n_rows"] == 150_000
    assert answer["predictions"] == pytest.approx([21])


@pytest.mark.parametrize(("program", "source"), [("java", "Calls.java"), ("node", "calls.mjs")])
def test_a_standard_client_uploads_fits_and_predicts(line, program, source):
    check_calls(program, source, line.url)


def test_java_under_uvicorns_own_command(tmp_path):
    server = Server(tmp_path)
    server.command = [sys.executable, "-m", "uvicorn", "app.main:app", f"--port={server.port}"]
    server.command += ["--http", "app.api.connection:Connection"]
    with server:
        check_calls("java", "Calls.java", server.url)


def test_curl_offering_http2(line):
    answer = run("curl", "-s", "--http2", "-d", '{"x": 10}', f"{line.url}/v1/models/line/predict")
    assert json.loads(answer)["predictions"] == pytest.approx([21])


def exchange(server, sent):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(sent)
        return connection.makefile("rb").read()


def test_requests_that_offer_upgrades_may_be_pipelined(line):
    request = (
        b"POST /v1/models/line/predict HTTP/1.1\r\nHost: localhost\r\nConnection: %b\r\n"
        b'Upgrade: %b\r\nContent-Length: 8\r\n\r\n{"x": %d}'
    )
    offers = [(b"Upgrade", b"h2c", 1), (b"upgrade", b"websocket", 2), (b"Upgrade, close", b"a", 3)]
    replies = exchange(line, b"".join(request % offer for offer in offers))
    found = re.findall(rb'"predictions":\[(.+?)\]', replies)
    assert list(map(float, found)) == pytest.approx([3, 5, 7])


def test_connect_is_refused(line):
    sent = b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % line.port
    assert exchange(line, sent).startswith(b"HTTP/1.1 400")


def create_environment(package, directory, python=sys.executable):
    """Install a client that pins its own libraries, and return the environment's interpreter."""
    run(UV, "venv", "--quiet", "--no-project", "--python", python, directory)
    run(UV, "pip", "install", "--quiet", "--no-config", "--python", directory, package)
    return directory / "bin/python"


def test_mlflow(installs, line, tmp_path):
    python = create_environment("mlflow==3.19.0", tmp_path)
    quiet = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    found = json.loads(run(python, HERE / "mlflow_calls.py", str(line.port), env=quiet))
    assert found == [version("leastwise"), pytest.approx([7, 21])]


def test_kserve(installs, line, tmp_path):
    python = create_environment("kserve==0.21.0", tmp_path, python="3.14")  # It has no 3.15 build.
    assert json.loads(run(python, HERE / "kserve_calls.py", line.url)) == {
        "live": True,
        "ready": True,
        "model": True,
        "json": ["application/json", [[7], [21]]],
        "binary": ["application/octet-stream", [[7], [21]]],
    }


def test_a_generated_typescript_client_compiles_and_runs(npm, line):
    (npm / "openapi.json").write_text(line.api.get("/openapi.json").text)
    run("npm", "run", "check", cwd=npm)
    n_rows, status, answer = json.loads(run("node", "usage.js", line.url, cwd=npm))
    assert (n_rows, status, answer["predictions"]) == (4, "ready", pytest.approx([210]))


def test_swagger_offers_a_file_picker(line):
    with chromium() as browser, offline_page(browser, line.url) as (page, _):
        page.goto(f"{line.url}/docs")
        block = page.locator(".opblock[id$='-uploadDataset']")
        block.locator(".opblock-summary-control").click()
        block.get_by_label("Request content type").select_option("multipart/form-data")
        file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"x\n1\n2\n"}
        block.locator("input[type=file]").set_input_files(file)
        with page.expect_response(lambda response: "/v1/" in response.url) as answer:
            block.get_by_role("button", name="Execute").click()
        assert answer.value.json()["n_rows"] == 2


@pytest.fixture(scope="module", params=["drop", "impute"])
def mixed(request, line, sample):
    table = sample.assign(
        day=pd.date_range("2024-01-01", periods=300)[sample.time],
        moment=pd.date_range("2024-01-01", periods=300, freq="7h"),
        instant=pd.date_range("2024-01-01 08:00", periods=300, freq="1234ms")[::-1][sample.time],
        flag=sample.c > 2,
    )
    formula = "y ~ a + firm + g + day + moment + instant + flag"
    return line.api.fit(table, formula, missing=request.param, diagnose=False)


def test_a_schemas_examples_pass_ajv(npm, line, mixed):
    url = f"{line.url}/v1/models/{mixed['id']}/schema"
    assert json.loads(run("node", "validate.mjs", url, cwd=npm)) == []


def test_a_schemas_example_suits_its_inputs(line, mixed):
    schema = line.api.read(mixed, "schema")
    (row,) = schema["examples"]
    assert (type(row["firm"]), type(row["a"])) == (int, float)
    formats = [schema["properties"][name]["format"] for name in ("day", "moment", "instant")]
    assert formats == ["date", "date-time", "date-time"]
    assert body_of(line.api.try_predict(mixed, row))["predictions"] != [None]
