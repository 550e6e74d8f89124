"""Server-side timeouts: while a table is locked, in migrations and backups, and with PgBouncer."""

import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest
from sqlalchemy import make_url

from app.storage.database import MIGRATION_LOCK, Database, DatabaseUnavailableError
from app.storage.engines import CLIENT_TIMEOUT_SECONDS
from tests.operations.test_backups import command
from tests.support.postgres import new_database
from tests.support.server import body_of, free_port, refusal, wait_until

LINE = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
MAX_CONNECTIONS = 18


@pytest.fixture
def postgres_url():
    with new_database() as url:
        yield url


@contextmanager
def hold_lock(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)
        yield


def count_blocked_backends(url):
    query = """SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'"""
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_a_locked_table_does_not_accumulate_backends(postgres_url, serve):
    api = serve(database_url=postgres_url).api
    model = api.fit(LINE, "y ~ x")
    expected = api.predict(model, {"x": 1})
    backend_counts = []
    with hold_lock(postgres_url, "LOCK TABLE models"), ThreadPoolExecutor(24) as pool:
        futures = [pool.submit(api.get, "/v1/models") for _ in range(72)]
        while not all(future.done() for future in futures):
            backend_counts.append(count_blocked_backends(postgres_url))
            assert api.predict(model, {"x": 1}) == expected
            time.sleep(0.2)
    for future in futures:
        refusal(future.result(), 503, "database_unavailable")
    assert max(backend_counts) == MAX_CONNECTIONS
    wait_until(lambda: api.get("/v1/models").is_success)


def test_migrations_and_backups_wait_longer_than_requests(postgres_url, serve, tmp_path):
    server = serve(database_url=postgres_url)
    server.api.fit(LINE, "y ~ x")
    server.kill()
    database = Database(make_url(postgres_url))
    locks = f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK}); LOCK TABLE models"
    with ThreadPoolExecutor(2) as pool:
        with hold_lock(postgres_url, locks):
            migration = pool.submit(database.migrate)
            backup = pool.submit(command, server, "backup", tmp_path / "backup.zip")
            wait_until(lambda: count_blocked_backends(postgres_url) == 2)
            time.sleep(CLIENT_TIMEOUT_SECONDS + 1)
        migration.result()
        assert "1 model(s)" in backup.result()
    database.engine.dispose()


def test_an_idle_transaction_is_ended(postgres_url):
    database = Database(make_url(postgres_url))

    def write_after_pause():
        with database.write(timeout=0.1) as connection:
            time.sleep(2)
            connection.exec_driver_sql("CREATE TABLE late ()")

    with pytest.raises(DatabaseUnavailableError):
        write_after_pause()
    database.engine.dispose()


@pytest.fixture
def pgbouncer_url(postgres_url, tmp_path):
    """A PgBouncer in transaction mode, in which all clients share one server connection."""
    if not shutil.which("pgbouncer"):
        pytest.skip("needs pgbouncer")
    url = make_url(postgres_url)
    port = free_port()
    password = f"password={url.password}" if url.password else ""
    configuration = tmp_path / "pgbouncer.ini"
    configuration.write_text(
        f"[databases]\n* = host={url.host} port={url.port} user={url.username} {password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    user = ["--user", "nobody"] if os.geteuid() == 0 else []
    pooled_url = url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)

    def is_listening():
        with suppress(psycopg.OperationalError), psycopg.connect(pooled_url):
            return True

    with subprocess.Popen(["pgbouncer", "--quiet", *user, configuration]) as process:
        try:
            wait_until(is_listening)
            yield pooled_url
        finally:
            process.kill()


def test_pgbouncer_in_transaction_mode(postgres_url, pgbouncer_url, serve, tmp_path):
    server = serve(database_url=pgbouncer_url, workers=2)
    dataset = server.api.upload(LINE)
    for _ in range(20):  # More than psycopg's default threshold for preparing a statement
        request = {"dataset_id": dataset, "formula": "y ~ x", "name": "line"}
        body_of(server.api.post("/v1/models", json=request, headers={"connection": "close"}), 201)
    assert "20 model(s)" in command(server, "backup", tmp_path / "backup.zip")
    with psycopg.connect(pgbouncer_url) as other_client:
        assert other_client.execute("SHOW statement_timeout").fetchone() == ("0",)
    with hold_lock(postgres_url, "LOCK TABLE models"):
        refusal(server.api.get("/v1/models"), 503, "database_unavailable")
        server.kill()
        wait_until(lambda: count_blocked_backends(postgres_url) == 0)
