"""How SQLite and Postgres are connected to. No call may wait long enough to hang a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import orjson
import psycopg
from psycopg.abc import RV, PQGen
from sqlalchemy import URL, Connection, Engine, create_engine, event

from app.jsontext import to_json

STATEMENT_TIMEOUT_SECONDS = 3.5
CLIENT_TIMEOUT_MARGIN_SECONDS = 0.5
"""The server must time out first: it does not notice a closed socket while it waits for a lock."""
CLIENT_TIMEOUT_SECONDS = STATEMENT_TIMEOUT_SECONDS + CLIENT_TIMEOUT_MARGIN_SECONDS
IDLE_TIMEOUT_FACTOR = 10
"""A transaction may be idle for this many statement timeouts, and then loses its locks."""

_COMMON: dict[str, Any] = {
    "json_serializer": lambda value: to_json(value).decode(),
    "json_deserializer": orjson.loads,
    "hide_parameters": True,
    "pool_size": 8,
    "pool_timeout": 3,
}


def create_sqlite_engine(url: URL) -> Engine:
    options = {"isolation_level": None, "timeout": 8}
    engine = create_engine(url, connect_args=options, max_overflow=64, **_COMMON)

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection with a client-side timeout.

    A frozen server's kernel still acknowledges packets, so no TCP timeout would notice it.
    """

    timeout_seconds: float | None = CLIENT_TIMEOUT_SECONDS

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, self.timeout_seconds if timeout is None else timeout)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError("the server did not answer in time") from None


def create_postgres_engine(url: URL) -> Engine:
    defaults = {"connect_timeout": "2", "tcp_user_timeout": "5000", "client_encoding": "utf8"}
    hosts = url.query.get("host", "")
    if isinstance(hosts, tuple) or "," in hosts:
        defaults["target_session_attrs"] = "read-write"  # Skips the standbys.
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    engine = create_engine(url, max_overflow=10, pool_pre_ping=True, **_COMMON)

    @event.listens_for(engine, "do_connect")
    def open_connection(_: Any, __: Any, arguments: Any, keywords: Any) -> TimeoutConnection:
        # Prepared statements belong to a session, which PgBouncer changes between transactions.
        return TimeoutConnection.connect(*arguments, prepare_threshold=None, **keywords)

    return engine


@contextmanager
def apply_postgres_timeouts(connection: Connection, seconds: float | None) -> Iterator[None]:
    """Limit each statement of the next transaction to `seconds`, or remove the limit with None.

    PgBouncer rejects startup options and leaks a session's settings, so these use SET LOCAL.
    """
    driver_connection = cast(TimeoutConnection, connection.connection.driver_connection)
    milliseconds = round(1000 * (seconds or 0))
    connection.exec_driver_sql(
        f"SET LOCAL statement_timeout = {milliseconds}; "
        f"SET LOCAL idle_in_transaction_session_timeout = {IDLE_TIMEOUT_FACTOR * milliseconds}"
    )
    if seconds is None:
        driver_connection.timeout_seconds = None
    else:
        driver_connection.timeout_seconds = seconds + CLIENT_TIMEOUT_MARGIN_SECONDS
    try:
        yield
    finally:
        driver_connection.timeout_seconds = CLIENT_TIMEOUT_SECONDS
