"""The settings that locate the database and the store: paths, URLs and S3 variables."""

import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url

from app.storage.database import Database
from app.storage.files import FileStore
from app.storage.urls import parse_database_url
from tests.operations.test_backups import command
from tests.support.paths import ROOT
from tests.support.postgres import new_database, own_postgres
from tests.support.s3 import new_store
from tests.support.server import Server, as_parquet, body_of, refusal

LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}


def list_model_names(server):
    return {model["name"] for model in body_of(server.api.get("/v1/models"))["items"]}


def test_url_characters_in_a_data_directory_are_literal(serve, tmp_path):
    parent = tmp_path / "parent"
    source = serve(data_dir=parent / "a%20b?c#d")
    target = Server(tmp_path / "target", data_dir=parent / "e%41?f")
    model = source.api.fit(LINE, "y ~ x")
    command(source, "backup", source.data_dir / "backup.zip")
    command(target, "restore", source.data_dir / "backup.zip")
    with target:
        assert target.api.predict(model, {"x": 1}) == source.api.predict(model, {"x": 1})
    assert set(parent.iterdir()) == {source.data_dir, target.data_dir}
    assert len(list(parent.glob("*/leastwise.db"))) == 2


@pytest.mark.parametrize(
    ("version", "name", "legacy_name"), [(1, "a%20b", "a b/leastwise.db"), (2, "a?b", "a")]
)
def test_a_database_that_a_release_put_elsewhere_is_kept(tmp_path, version, name, legacy_name):
    data_directory = shutil.copytree(ROOT / f"tests/storage/formats/{version}", tmp_path / name)
    legacy_path = tmp_path / legacy_name
    legacy_path.parent.mkdir(exist_ok=True)
    (data_directory / "leastwise.db").rename(legacy_path)
    server = Server(tmp_path / "server", data_dir=data_directory, workers=2)
    with closing(sqlite3.connect(legacy_path, autocommit=True)) as connection:
        # While this connection is open, the change is only in the write-ahead log.
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("UPDATE models SET name = 'renamed' WHERE name = 'plain'")
        expected = {name for (name,) in connection.execute("SELECT name FROM models")}
        assert "Backed up" in command(server, "backup", tmp_path / "backup.zip")
        assert not (data_directory / "leastwise.db").exists()
        server.start()
    try:
        assert list_model_names(server) == expected
        assert server.api.predict("renamed", [])["version"] == 1
        assert (data_directory / "leastwise.db").exists()
    finally:
        server.kill()


def test_another_services_database_is_not_adopted(serve, tmp_path):
    shutil.copytree(ROOT / "tests/storage/formats/2", tmp_path / "a b")
    assert list_model_names(serve(data_dir=tmp_path / "a%20b")) == set()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:p%40ss,word@one:5432,two:5433/db?sslmode=require",
        "postgres://one,two/db",
        "postgresql://user@one,two:5433/db?target_session_attrs=any",
        "postgresql://[::1]:5432,[::2],%2Frun%2Fpostgresql:5434/db",
        "postgresql://user:pass,word@one/db",
    ],
)
def test_a_postgres_url_is_parsed_as_by_libpq(url):
    engine = Database(parse_database_url(url)).engine
    _, parameters = engine.dialect.create_connect_args(engine.url)
    expected = conninfo_to_dict(url)
    if not expected.get("port", "").strip(","):
        expected.pop("port", None)  # libpq lists an empty port for each host.
    assert {name: parameters[name] for name in expected} == expected


def test_a_multi_host_url_skips_unreachable_and_read_only_hosts(serve):
    with new_database() as url, own_postgres() as (standby_url, _), socket.socket() as unreachable:
        unreachable.bind(("127.0.0.1", 0))
        primary = make_url(url)
        standby = Database(make_url(standby_url)).engine
        with standby.connect().execution_options(isolation_level="AUTOCOMMIT") as admin:
            admin.exec_driver_sql(f"CREATE DATABASE {primary.database}")
            admin.exec_driver_sql("ALTER ROLE postgres SET default_transaction_read_only = on")
        standby.dispose()
        address = f"{primary.host}:{primary.port}"
        hosts = f"127.0.0.1:{unreachable.getsockname()[1]},127.0.0.1:{standby.url.port},{address}"
        server = serve(database_url=url.replace(address, hosts))
        assert server.api.fit(LINE, "y ~ x")["n_obs"] == 4


def put_object(storage_url, environment, key, content=b""):
    """Write with curl, since obstore would strip a trailing slash from `key`."""
    url = f"{environment['AWS_ENDPOINT']}/{storage_url.removeprefix('s3://')}/{key}"
    credentials = f"{environment['AWS_ACCESS_KEY_ID']}:{environment['AWS_SECRET_ACCESS_KEY']}"
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", credentials]
    headers = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "content-type: text/plain"]
    arguments = ["curl", "-sf", "-X", "PUT", *signing, *headers, "--data-binary", "@-", url]
    subprocess.run(arguments, input=content, check=True)


def test_an_import_ignores_directory_markers_but_not_empty_files(serve):
    url, environment = new_store()
    api = serve(storage_url=url, environment=environment).api
    for marker in ("", "sales/", "sales/empty/", "sales/2026.parquet/", "nothing/"):
        put_object(url, environment, f"imports/{marker}")
    for key in ("sales/a.parquet", "sales/2026.parquet/b.parquet"):
        put_object(url, environment, f"imports/{key}", as_parquet(LINE))

    dataset = body_of(api.post("/v1/datasets?source=sales"), 201)
    assert (dataset["n_rows"], dataset["warnings"]) == (8, [])
    refusal(api.post("/v1/datasets?source=nothing"), 422, "source_not_found")
    put_object(url, environment, "imports/sales/truncated.parquet")
    refusal(api.post("/v1/datasets?source=sales"), 422)


@pytest.mark.parametrize("value", ["false", "0"])
def test_aws_allow_http_false_rejects_an_http_endpoint(serve, monkeypatch, value):
    url, environment = new_store()
    api = serve(storage_url=url, environment=environment | {"AWS_ALLOW_HTTP": value}).api
    refusal(api.get("/health/ready"), 503, "storage_unavailable")
    refusal(api.post("/v1/datasets", content="x\n1\n"), 503, "storage_unavailable")
    for name, setting in environment.items():
        monkeypatch.setenv(name, setting)
    assert FileStore(url).list("datasets") == []
