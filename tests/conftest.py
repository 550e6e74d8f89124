import os
from contextlib import ExitStack, nullcontext
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.postgres import new_database  # noqa: E402
from tests.support.server import Server  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW = ("tests/operations/", "tests/clients/", "tests/browser/")
"""These are slow throughout. Elsewhere a test carries the marker itself."""


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run the shared server on Postgres")
    parser.addoption("--rounds", type=int, default=2, help="rounds of killing and of starting")
    parser.addoption("--installs", action="store_true", help="run the tests that fetch packages")


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def server(request, tmp_path_factory):
    database = new_database() if request.config.getoption("postgres") else nullcontext()
    with database as url, Server(tmp_path_factory.mktemp("server"), database_url=url) as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def small_blocks(tmp_path_factory):
    """A client of a server that scans seven rows at a time."""
    with Server(tmp_path_factory.mktemp("small-blocks"), block_rows=7) as running:
        yield running.api


@pytest.fixture
def serve(tmp_path):
    """Start servers with settings of their own."""
    numbers = count()
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Server(tmp_path / str(next(numbers)), **options)
        )


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    with new_database() if request.param == "postgres" else nullcontext() as url:
        yield url


@pytest.fixture(scope="session")
def installs(pytestconfig):
    if not pytestconfig.getoption("installs"):
        pytest.skip("pass --installs to fetch packages")


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("LEASTWISE_REFERENCE_DIR")
    if not folder:
        pytest.skip("LEASTWISE_REFERENCE_DIR, with R's and NIST's answers, is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def sample():
    """Skewed, correlated and grouped features, with errors that fan out."""
    random, n = np.random.default_rng(7), 300
    table = pd.DataFrame({"a": random.normal(50, 10, n), "b": random.lognormal(0, 0.5, n)})
    table["c"] = 0.05 * table.a + random.normal(size=n)
    table["g"] = random.choice(["east", "north", "west"], n)
    table["w"] = random.uniform(0.5, 3, n)
    table["firm"] = random.integers(0, 25, n)
    table["time"] = random.permutation(n)
    mean = 40 + 0.5 * table.a - 2 * table.b + table.c + 3 * (table.g == "west")
    return table.assign(y=mean + random.normal(size=n) * (1 + table.b))
