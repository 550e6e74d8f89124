"""The OpenAPI document: its examples run, and generated requests never break it."""

import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest


def example_of(item):
    examples = [each["value"] for each in item.get("examples", {}).values()]
    return examples or [item.get("example", item.get("schema", {}).get("example"))]


def run_examples(api):
    """Run every operation but the deletions, writes first. Return their statuses by name."""
    document, statuses = api.get("/openapi.json").json(), {}
    operations = [
        (m, path, op) for path, item in document["paths"].items() for m, op in item.items()
    ]
    for method, path, operation in sorted(operations, key=lambda each: each[0] == "get"):
        if method == "delete":
            continue
        if operation["operationId"] == "importModel":  # It takes what an export gives.
            bundle = api.get("/v1/models/house-prices/export").content
            assert api.post(path, content=bundle).is_success
            continue
        given = {"path": {}, "query": {}, "header": {}}
        for parameter in operation.get("parameters", []):
            if value := next(filter(None, example_of(parameter)), None):
                given[parameter["in"]][parameter["name"]] = value
        bodies = operation.get("requestBody", {}).get("content", {"": {}})
        kind, content = next(
            each for each in bodies.items() if "form" not in each[0] and "octet" not in each[0]
        )
        for example in example_of(content):
            body = {"json": example} if "json" in kind else {"content": example}
            response = api.request(
                method, path.format(**given["path"]), params=given["query"], **body
            )
            statuses[operation["operationId"]] = response.is_success or response.text
            assert response.is_success, (path, response.text)
            reply = operation["responses"][str(response.status_code)]["content"]
            if response.headers["content-type"] == "application/json":
                jsonschema.validate(response.json(), document | reply["application/json"]["schema"])
    return statuses


@pytest.mark.slow
def test_examples_run_and_generated_requests_keep_to_the_schema(serve):
    server = serve(default_model="house-prices")
    names = run_examples(server.api)
    assert {"uploadDataset", "fitModel", "predict", "getAssumptions"} < set(names)
    assert all(re.fullmatch("[a-z][A-Za-z]+", name) for name in names)

    # This sends most generated requests to resources that exist.
    config = server.folder / "schemathesis.toml"
    config.write_text(Path(__file__).with_name("schemathesis.toml").read_text())
    conformance = ("status_code", "content_type", "response_schema")
    checks = ",".join(["not_a_server_error", *(f"{what}_conformance" for what in conformance)])
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += [
        f"--checks={checks}",
        "--phases=coverage,fuzzing",
        "--max-examples=20",
        "--seed=1",
        "--exclude-method=DELETE",
    ]
    found = subprocess.run(command, cwd=server.folder, capture_output=True, text=True, check=False)
    assert found.returncode == 0, found.stdout[-6000:]
