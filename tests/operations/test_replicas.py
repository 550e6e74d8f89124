"""Several workers or replicas as one service, and what happens when a store is away."""

import json
import os
import re
import time

import obstore
import psycopg
import pytest
from obstore.store import from_url

from tests.support.postgres import new_database
from tests.support.s3 import new_store
from tests.support.server import as_parquet, body_of, free_port, refusal, wait_until

LINE = {"x": [0, 1, 2], "y": [1, 3, 5]}
FRESH = {"connection": "close"}  # So that requests spread over the workers.


@pytest.fixture
def postgres():
    with new_database() as url:
        yield url


def test_replicas_share_postgres_and_s3(postgres, serve, sample):
    url, environment = new_store()
    one, other = (
        serve(database_url=postgres, storage_url=url, environment=environment) for _ in "12"
    )
    store = from_url(
        url,
        config=environment,
        client_options={"allow_http": True},
    )
    obstore.put(store, "imports/sales/part.parquet", as_parquet(sample))
    dataset = one.api.upload(b"", source="sales")
    models = [server.api.fit(dataset, "y ~ a + g", name="shared") for server in (one, other)]
    assert [model["version"] for model in models] == [1, 2]
    assert one.api.predict(models[1], sample.to_csv()) == other.api.predict(
        models[1], sample.to_csv()
    )
    assert other.api.get(f"/v1/datasets/{dataset}/download?format=parquet").content[-4:] == b"PAR1"
    assert not list(one.data_dir.rglob("*.parquet"))

    for version in (1, 2, 1):
        one.api.put("/v1/models/shared/aliases/live", json={"version": version})
        wait_until(
            lambda wanted=version: other.api.predict("shared@live", [])["version"] == wanted, 1
        )
    one.api.delete("/v1/models/shared:2")
    wait_until(lambda: other.api.try_predict(models[1], []).status_code == 404, 1)
    assert len(obstore.list(store, "models").collect()) == 1


def test_workers_follow_moves_and_count_together(serve):
    server = serve(workers=2)
    api, dataset = server.api, server.api.upload(LINE)

    def answers(reference):
        path = f"/v1/models/{reference}/predict"
        return {
            api.post(path, json={"x": 1}, headers=FRESH).json().get("version") for _ in range(30)
        }

    for version in (1, 2):
        api.fit(dataset, "y ~ x", name="line")
        api.put("/v1/models/line/aliases/live", json={"version": version})
        assert answers("line@live") == answers(f"line:{version}") == {version}
    api.delete("/v1/models/line:1")
    assert answers("line:1") == {None}

    labels = 'method="POST",route="/v1/models/{ref}/predict",status="200"'
    counted = rf"leastwise_http_requests_total{{{labels}}} (\S+)"
    assert {re.search(counted, api.get("/metrics", headers=FRESH).text)[1] for _ in range(10)} == {
        "120.0"
    }


def test_logs_are_json_with_request_ids_and_no_user_data(api, server):
    table = "secret_column,y\nsecret-cell,1\n"
    response = api.post(
        "/v1/datasets?name=secret-name", content=table, headers={"x-request-id": "trace-1"}
    )
    refused = api.get("/v1/models/secret-model")
    assert response.headers["x-request-id"] == "trace-1"
    wait_until(lambda: refused.headers["x-request-id"] in server.log.read_text())
    entries = {
        entry["request_id"]: entry for entry in map(json.loads, server.log.read_text().splitlines())
    }
    assert (entries["trace-1"]["route"], entries["trace-1"]["status"]) == ("/v1/datasets", 201)
    assert "secret" not in server.log.read_text()


def test_loaded_models_predict_while_the_database_is_away(postgres, serve):
    api, name = serve(database_url=postgres).api, postgres.rpartition("/")[2]
    model = api.fit(LINE, "y ~ x", name="line")
    before = api.predict("line", {"x": 1})
    with psycopg.connect(os.environ["LEASTWISE_TEST_POSTGRES_URL"], autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        time.sleep(1)
        assert api.predict("line", {"x": 1}) == before
        for response in (
            api.try_fit(model["dataset_id"], "y ~ x"),
            api.post("/v1/datasets", content="x\n1\n"),
            api.get("/health/ready"),
        ):
            refusal(response, 503, "database_unavailable")
            assert "retry-after" in response.headers
        assert api.get("/health/live").status_code == api.get("/metrics").status_code == 200
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    body_of(api.get("/health/ready"))
    assert api.fit(model["dataset_id"], "y ~ x", name="line")["version"] == 2


def test_readiness_reflects_the_store(serve):
    environment = {"AWS_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    api = serve(storage_url="s3://nowhere", environment=environment).api
    refusal(api.get("/health/ready"), 503, "storage_unavailable")
    refusal(api.post("/v1/datasets", content="x\n1\n"), 503, "storage_unavailable")
    assert api.get("/v1/datasets").json()["items"] == []
