"""Fresh databases on the server that LEASTWISE_TEST_POSTGRES_URL names, or a server to harm."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from sqlalchemy import make_url

from tests.support.server import free_port, wait_until


@contextmanager
def new_database():
    admin = os.environ.get("LEASTWISE_TEST_POSTGRES_URL")
    if not admin:
        pytest.skip("LEASTWISE_TEST_POSTGRES_URL is not set")
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(admin).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def own_postgres():
    """Yield the URL and the main process of a server that nothing else uses."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("needs Postgres's initdb")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # It refuses to be root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {
            "user": user,
            "cwd": folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        subprocess.run(
            [found, "-NA", "trust", "-U", "postgres", "-E", "UTF8", folder], check=True, **quietly
        )
        command = [Path(found).with_name("postgres"), "-D", folder, "-k", folder, "-p", str(port)]
        server = psutil.Popen(command, **quietly)
        url = f"postgresql://postgres@127.0.0.1:{port}/postgres"

        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(url):
                return True

        try:
            wait_until(answers)
            yield url, server
        finally:
            for process in [*server.children(), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()
