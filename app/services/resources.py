"""What the rows of datasets and models have in common: ids, paging and idempotency."""

import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Executable, Row, Table, bindparam, select
from sqlalchemy.exc import IntegrityError

from app.data.names import quote
from app.errors import ConflictError, InvalidError, NotFoundError, bad_cursor
from app.jsontext import Body, to_json
from app.schemas.fit_request import ID
from app.services.backend import Backend
from app.storage.database import Database

Record = Row[Any]

_PREFIXES = {"datasets": "ds", "models": "mdl"}


@dataclass(frozen=True, slots=True)
class Idempotency:
    """An Idempotency-Key, and a digest of the request that came with it."""

    key: str
    fingerprint: str

    @classmethod
    def of(cls, key: str | None, *request: Any) -> Idempotency | None:
        return None if key is None else cls(key, hashlib.sha256(to_json(request)).hexdigest())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def not_found(table: Table, reference: str) -> NotFoundError:
    kind = table.name.removesuffix("s")
    detail = f"There is no {kind} {quote(reference)}. GET /v1/{table.name} lists them."
    return NotFoundError(f"{kind}_not_found", detail)


def fetch(database: Database, table: Table, id: str, *columns: Column[Any]) -> Record:
    record = None
    if ID.fullmatch(id):
        with database.read() as connection:
            record = connection.execute(_by_id(table, *columns), {"id": id}).first()
    if record is None:
        raise not_found(table, id)
    return record


@cache
def _by_id(table: Table, *columns: Column[Any]) -> Executable:
    """Building a query takes longer than SQLite takes to answer it."""
    return select(*columns or table.c).where(table.c.id == bindparam("id"))


def require_ready(record: Record) -> Record:
    if record.status != "ready":
        raise ConflictError("not_ready", f"{record.id} is {record.status}, not ready.")
    return record


def earlier_attempt(database: Database, table: Table, retry: Idempotency | None) -> str | None:
    """Return the id of what this key has already created."""
    if retry is None:
        return None
    query = select(table.c.id, table.c.fingerprint).where(table.c.idempotency_key == retry.key)
    with database.read() as connection:
        found = connection.execute(query).first()
    if found and found.fingerprint != retry.fingerprint:
        detail = "This Idempotency-Key was used with a different request. Send a new key."
        raise InvalidError("idempotency_key_reused", detail)
    return str(found.id) if found else None


def insert(
    database: Database,
    table: Table,
    values: Body,
    retry: Idempotency | None,
    also: Callable[[Connection, str], None] | None = None,
    until: ColumnElement[float] | None = None,
) -> tuple[str, bool]:
    """Return the row's id, and whether it is new rather than an earlier attempt's.

    `also` joins the transaction. A job that starts at once is leased `until` then.
    """
    id = f"{_PREFIXES[table.name]}_{secrets.token_hex(10)}"
    values = {**values, "id": id, "created_at": now()}
    if retry:
        values |= {"idempotency_key": retry.key, "fingerprint": retry.fingerprint}
    while True:
        try:
            with database.write() as connection:
                connection.execute(_insertion(table, until), values)
                if also:
                    also(connection, id)
            return id, True
        except IntegrityError as error:
            if "idempotency_key" not in str(error.orig):
                detail = "The dataset has just been deleted."
                raise ConflictError("dataset_deleted", detail) from None
        if earlier := earlier_attempt(database, table, retry):  # Else it has failed, and is gone.
            return earlier, False


@lru_cache(maxsize=8)
def _insertion(table: Table, until: ColumnElement[float] | None) -> Executable:
    return table.insert().values(lease_until=until)


def page(
    database: Database,
    columns: Sequence[Column[Any]],
    conditions: Sequence[ColumnElement[bool]],
    limit: int,
    cursor: str | None,
) -> tuple[Sequence[Record], str | None]:
    """Return rows newest first, and the cursor of the next page."""
    position = columns[0].table.c.position
    query = select(*columns).where(*conditions).order_by(position.desc()).limit(limit + 1)
    if cursor is not None:
        if not re.fullmatch("[0-9]{1,9}", cursor):
            raise bad_cursor()
        query = query.where(position < int(cursor))
    with database.read() as connection:
        found = connection.execute(query).all()
    return found[:limit], str(found[limit - 1].position) if len(found) > limit else None


def insert_ready(
    backend: Backend,
    table: Table,
    values: Body,
    retry: Idempotency | None,
    also: Callable[[Connection, str], None] | None = None,
) -> str:
    """Record a file that has just been kept. A crash before this leaves only an orphan."""
    with backend.recording(values["file"]):
        done = values | {"status": "ready", "progress": 1.0}
        id, is_new = insert(backend.database, table, done, retry, also)
    if not is_new:
        backend.store.delete(values["file"])
    return id
