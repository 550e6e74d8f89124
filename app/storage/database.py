"""Connections to SQLite or Postgres, and migrations."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from alembic import command
from alembic.config import Config
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Double, Table, exc, false, literal_column
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import UnavailableError
from app.storage.breaker import Breaker
from app.storage.engines import (
    STATEMENT_TIMEOUT_SECONDS,
    apply_postgres_timeouts,
    create_postgres_engine,
    create_sqlite_engine,
)
from app.storage.tables import installation

log = logging.getLogger(__name__)

MIGRATION_LOCK = 0x4C656173
RESERVE_BYTES = 2 << 20
READ_ONLY = "25006"
TIMED_OUT = ("57014", "25P03")  # A statement, and an idle transaction
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the migrations inside the package; a checkout has them beside it.
MIGRATIONS = next(
    p for p in (_PACKAGE / "migrations", _PACKAGE.parent / "migrations") if p.is_dir()
)


class DatabaseUnavailableError(UnavailableError):
    pass


class InDoubtError(DatabaseUnavailableError):
    """The connection was lost during a commit, which may or may not have happened."""


def _unavailable(cause: str = "cannot be reached") -> DatabaseUnavailableError:
    return DatabaseUnavailableError(
        "database_unavailable", f"The database {cause}. Try again shortly."
    )


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = create_sqlite_engine(url) if self.is_sqlite else create_postgres_engine(url)
        self._breaker = Breaker(_unavailable)
        self._reserve = Path(f"{self.engine.url.database}.reserve") if self.is_sqlite else None
        clock = "(julianday('now') - 2440587.5) * 86400"
        if not self.is_sqlite:
            clock = "extract(epoch from clock_timestamp())"
        self.now: ColumnElement[float] = literal_column(f"({clock})", Double)

    @contextmanager
    def read(self, timeout: float | None = STATEMENT_TIMEOUT_SECONDS) -> Iterator[Connection]:
        """Yield a connection for one transaction. Postgres gives a statement `timeout` seconds."""
        with self._breaker.attempt(), self._outages():
            connection = self.engine.connect()
        timeouts = nullcontext() if self.is_sqlite else apply_postgres_timeouts(connection, timeout)
        with self._outages(), connection, timeouts:
            yield connection

    @contextmanager
    def write(self, timeout: float | None = STATEMENT_TIMEOUT_SECONDS) -> Iterator[Connection]:
        with self.read(timeout) as connection:
            if self.is_sqlite:  # Take the lock now: a reader that upgrades later cannot wait.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            try:
                connection.commit()
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                raise InDoubtError(*_unavailable().args) from error

    @contextmanager
    def snapshot(self, timeout: float) -> Iterator[Connection]:
        """Every read sees the database as it was at the first."""
        with self.read(timeout) as connection:
            repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else repeatable)
            yield connection

    def check(self) -> None:
        """A write of no rows shows that the database would take one."""
        with self.write() as connection:
            connection.execute(installation.delete().where(false()))

    def freeing_space[T](self, deletion: Callable[[], T]) -> T:
        """Even a deletion writes to SQLite's log, so on a full disk a reserve makes way for it."""
        try:
            return deletion()
        except DatabaseUnavailableError:
            if not (self._reserve and self._reserve.exists()):
                raise
            self._reserve.unlink(missing_ok=True)
            return deletion()

    def reserve_space(self) -> None:
        """Fill the reserve, as far as there is room."""
        if self._reserve:
            with suppress(OSError), self._reserve.open("ab") as file:
                file.write(os.urandom(max(RESERVE_BYTES - file.tell(), 0)))

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def migrate(self, revision: str = "head") -> None:
        """Bring the tables up to date, one process at a time."""
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        lock = FileLock(f"{self.engine.url.database}.lock") if self.is_sqlite else nullcontext()
        with lock, self.write(timeout=None) as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
            config.attributes["connection"] = connection
            command.upgrade(config, revision)

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            sqlstate = getattr(cause, "sqlstate", None)
            if sqlstate == READ_ONLY:
                self.engine.dispose()  # After a failover, new connections find the new primary.
                found = _unavailable("is read-only")
            elif sqlstate in TIMED_OUT:
                found = _unavailable("timed out")
            elif isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
                is_full = "is full" in str(cause) or "No space" in str(cause)
                found = _unavailable("has no space left") if is_full else _unavailable()
            else:
                raise
            log.warning("database unavailable: %s", type(cause).__name__)
            raise found from error
