"""SIGKILL under load, and many workers starting at once. `--rounds` sets how often."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import httpx
import numpy as np
import pytest

from tests.support.postgres import new_database
from tests.support.server import Server, body_of, wait_until


def work_until_killed(api, seed, datasets, models):
    """Upload and fit lines of known slope, noting what the service acknowledges."""
    chance = random.Random(seed)
    with suppress(httpx.TransportError):
        while True:
            x, slope = np.arange(float(chance.choice([50, 30_000]))), chance.randint(1, 999)
            dataset = api.upload({"x": x, "y": slope * x + np.where(x % 2, 0.01, -0.01)})
            datasets[dataset] = len(x)
            request = {"dataset_id": dataset, "formula": "y ~ x", "name": "chaos"}
            headers = chance.choice([{}, {"prefer": "respond-async"}])
            response = api.post("/v1/models", json=request, headers=headers)
            if response.status_code != 429:
                model = response.raise_for_status().json()
                models[model["id"]] = model["version"], slope


def every(api, collection):
    query = {"limit": 1000}
    while query.get("cursor", True):
        page = body_of(api.get(f"/v1/{collection}", params=query))
        query["cursor"] = page["next_cursor"]
        yield from page["items"]


def test_what_was_acknowledged_survives(serve, database_url, pytestconfig):
    server, datasets, models, chance = serve(database_url=database_url), {}, {}, random.Random(0)
    for round in range(pytestconfig.getoption("rounds")):
        with ThreadPoolExecutor(4) as pool:
            clients = [
                pool.submit(work_until_killed, server.api, 4 * round + i, datasets, models)
                for i in range(4)
            ]
            wait_until(lambda: models)
            time.sleep(chance.uniform(0.05, 0.8))
            server.kill()
        for client in clients:
            client.result()
        server.start()
    api = server.api
    unfinished = [f"/v1/models?status={status}" for status in ("queued", "running")]
    wait_until(lambda: not any(api.get(path).json()["items"] for path in unfinished), 15, 0.2)
    stored = {model["id"]: model for model in every(api, "models")}
    versions = [model["version"] for model in stored.values() if model["version"]]
    assert len(set(versions)) == len(versions)
    for id, (version, slope) in models.items():
        assert (stored[id]["status"], stored[id]["version"]) == ("ready", version)
        assert api.predict(id, {"x": 40})["predictions"] == pytest.approx([40 * slope], abs=0.1)
    listed = {dataset["id"]: dataset["n_rows"] for dataset in every(api, "datasets")}
    assert datasets.items() <= listed.items()
    for id, n_rows in listed.items():
        assert (
            api.get(f"/v1/datasets/{id}/rows?offset={n_rows - 1}").json()["rows"][0]["x"]
            == n_rows - 1
        )
    print(f"{len(datasets)} datasets and {len(models)} models were acknowledged")


@pytest.mark.parametrize("database", [nullcontext, new_database], ids=["sqlite", "postgres"])
def test_four_workers_start_on_an_empty_database(tmp_path, database, pytestconfig):
    for round in range(pytestconfig.getoption("rounds")):
        with (
            database() as url,
            Server(tmp_path / str(round), workers=4, database_url=url) as server,
        ):
            assert server.log.read_text().count("Started server process") == 4
            assert server.api.get("/health/ready").status_code == 200
