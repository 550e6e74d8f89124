"""A job's lease, on the row of the resource that it makes.

Any process may take a row that is queued or whose lease has run out. That raises `attempt`, and
every later write names that attempt, so a worker that was presumed dead can do no harm.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    Update,
    bindparam,
    case,
    func,
    select,
)

from app.errors import LeastwiseError
from app.jsontext import Body
from app.services.resources import Record
from app.storage.database import Database

LEASE_SECONDS = 8.0
MAX_CRASHES = 5
SUSPECT_CRASHES = 2
"""From then on a job runs alone in its process, so that only the one at fault goes on dying."""
UNFINISHED = ("queued", "running")


@dataclass(frozen=True, slots=True)
class Lease:
    table: Table
    id: str
    attempt: int = 1
    is_suspect: bool = False

    def write(self, connection: Connection, values: Body, *shown: Column[Any]) -> Record | None:
        """Return None if the row has been deleted, or is another worker's by now."""
        return connection.execute(_fenced(self.table, *shown), values | self._fence).first()

    def renew(self, database: Database, progress: float) -> bool:
        beat = _fenced(self.table).values(lease_until=expiry(database), progress=progress)
        with database.write() as connection:
            return connection.execute(beat, self._fence).first() is not None

    @property
    def _fence(self) -> Body:
        return {"own_id": self.id, "own_attempt": self.attempt}


@cache
def _fenced(table: Table, *shown: Column[Any]) -> Update:
    is_own = (table.c.id == bindparam("own_id")) & (table.c.attempt == bindparam("own_attempt"))
    update = table.update().where(is_own, table.c.status == "running")
    return update.returning(*shown or [table.c.id])


@lru_cache(maxsize=1)
def expiry(database: Database) -> ColumnElement[float]:
    return database.now + LEASE_SECONDS


def longest_waiting(database: Database, kinds: Iterable[Table]) -> Table | None:
    with database.read() as connection:
        since = {
            table: connection.scalar(
                select(func.min(table.c.created_at)).where(_waits(database, table))
            )
            for table in kinds
        }
    return min(filter(since.get, since), key=lambda table: str(since[table]), default=None)


def take(database: Database, table: Table, *, is_idle: bool) -> tuple[Lease, Body] | None:
    """Return the oldest waiting job's lease and request. A suspect waits for an idle process."""
    columns = table.c
    crashes = (columns.crashes + case((columns.status == "running", 1), else_=0)).label("n")
    waiting = select(columns.position, crashes).where(_waits(database, table))
    first = waiting.order_by(columns.position).limit(1).with_for_update(skip_locked=True)
    with database.write() as connection:
        found = connection.execute(first).first()
        if found is None or (found.n >= SUSPECT_CRASHES and not is_idle):
            return None
        taking = table.update().where(columns.position == found.position).returning(table)
        taking = taking.values(attempt=columns.attempt + 1, lease_until=expiry(database))
        taken = connection.execute(taking.values(status="running", crashes=found.n)).one()
        lease = Lease(table, taken.id, taken.attempt, found.n >= SUSPECT_CRASHES)
        if found.n < MAX_CRASHES:
            return lease, taken.request
        detail = f"The job's process died {MAX_CRASHES} times, perhaps for lack of memory."
        lease.write(connection, failure(LeastwiseError("worker_lost", detail)))
        return None


def failure(error: LeastwiseError) -> Body:
    return {"status": "failed", "error": error.problem()}


def _waits(database: Database, table: Table) -> ColumnElement[bool]:
    status, has_expired = table.c.status, table.c.lease_until < database.now
    return status.in_(UNFINISHED) & ((status == "queued") | has_expired)
