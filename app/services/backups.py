"""The whole service as a zip file: an SQLite copy of the database, and every file it names."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZipFile

from alembic.util import CommandError
from sqlalchemy import Connection, MetaData, Table, func, inspect, null, select

from app.errors import ConflictError, InvalidError, NotFoundError
from app.services.backend import Backend, open_database, store_of
from app.settings import Settings
from app.storage import tables
from app.storage.database import Database
from app.storage.files import FileStore, replace_durably
from app.storage.urls import create_sqlite_url

DATABASE, REVISION = "leastwise.db", "alembic_version"
CHUNK_BYTES, CHUNK_ROWS = 1 << 20, 50
MAX_ROUNDS = 100
STATEMENT_TIMEOUT_SECONDS = 60.0
"""Longer than a request's, since one statement here may read or write a whole table."""


class Contents(NamedTuple):
    """What the archive at `path` holds. `faulty` are the files that were missing or damaged."""

    path: Path
    n_datasets: int
    n_models: int
    faulty: list[str]


class DamagedArchiveError(Exception):
    """The zip's directory or one of its members cannot be read."""


def back_up(settings: Settings, path: Path) -> Contents:
    """Write the service to `path`, or beside it if `path` exists and this backup is incomplete.

    It changes nothing, not even an older version's tables, so the service may be running.
    """
    source = open_database(settings)
    store = store_of(settings)
    if not _is_set_up(source):
        detail = (
            "There is no service here to back up. Give this command the server's LEASTWISE_* "
            "settings."
        )
        raise NotFoundError("no_database", detail)
    with TemporaryDirectory(dir=path.parent) as folder:
        unfinished, copy = Path(folder, "backup"), Path(folder, DATABASE)
        unfinished.touch(0o600)
        with ZipFile(unfinished, "w", allowZip64=True) as archive:
            sums: dict[str, str | None] = {}
            for _ in range(MAX_ROUNDS):
                wanted, counts = _snapshot(source, copy)
                new = {key: _add(archive, store, key) for key in wanted if key not in sums}
                sums |= new
                # A file that has gone was deleted meanwhile, if the next snapshot lacks its row.
                if all(new.values()):
                    break
            else:
                raise ConflictError(
                    "too_busy", "Files are deleted faster than they can be copied. Try again."
                )
            archive.write(copy, DATABASE)
        faulty = [
            key
            for key, sha256 in wanted.items()
            if not sums[key] or sha256 not in (None, sums[key])
        ]
        if faulty:  # An earlier backup may have the only intact copy of those files.
            path = _find_unused_path(path)
        replace_durably(unfinished, path)
    return Contents(path, *counts, faulty)


def _find_unused_path(path: Path) -> Path:
    """Return `path` if it does not exist, or else the first unused `name.incomplete-N.zip`."""
    numbered = (path.with_stem(f"{path.stem}.incomplete-{number}") for number in itertools.count(1))
    candidates = itertools.chain([path], numbered)
    return next(candidate for candidate in candidates if not candidate.exists())


def restore(settings: Settings, path: Path) -> Contents:
    """Files go first, and then all the rows at once, so a failure leaves the service empty."""
    backend = Backend(settings)
    with backend.database.read() as connection:
        _require_empty(connection)
    try:
        with _detect_damage():
            archive = ZipFile(path)
        with (
            archive,
            TemporaryDirectory(dir=backend.scratch_folder.parent) as directory,
            _opened(Path(directory, DATABASE)) as copy,
        ):
            _extract_member(archive, DATABASE, Path(directory, DATABASE))
            copy.migrate()
            with copy.read() as source:
                keys, faulty = _restore_files(backend, archive, _files(source, tables.metadata))
                with backend.database.write(STATEMENT_TIMEOUT_SECONDS) as target:
                    target.execute(select(tables.installation).with_for_update())
                    _require_empty(target)
                    for table in _with_content(tables.metadata):
                        _copy_rows(source, target, table, keys)
                        _resume(backend.database, target, table)
                return Contents(path, *_counts(source), faulty)
    except DamagedArchiveError as error:
        raise InvalidError("invalid_backup", f"{path} is not a whole backup ({error}).") from None
    except CommandError:
        raise InvalidError(
            "newer_format", "A newer Leastwise wrote this backup. Upgrade to restore it."
        ) from None
    finally:
        backend.close()


def _is_set_up(database: Database) -> bool:
    if database.is_sqlite and not Path(str(database.engine.url.database)).exists():
        return False
    with database.read() as connection:
        return inspect(connection).has_table(REVISION)


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    database = Database(create_sqlite_url(path))
    try:
        yield database
    finally:
        database.engine.dispose()  # Which also empties its log into the file


def _snapshot(database: Database, path: Path) -> tuple[dict[str, str | None], tuple[int, int]]:
    """Copy the tables as they are. Return the files that they name, with their checksums."""
    path.unlink(missing_ok=True)
    with database.snapshot(STATEMENT_TIMEOUT_SECONDS) as source, _opened(path) as copy:
        found, ours = MetaData(), (*tables.metadata.tables, REVISION)
        found.reflect(source, only=lambda name, _: name in ours)
        copy.migrate(source.execute(select(found.tables[REVISION])).scalar_one())
        with copy.write() as target:
            for table in _with_content(found):
                _copy_rows(source, target, table, {})
        return _files(source, found), _counts(source)


def _with_content(metadata: MetaData) -> list[Table]:
    return [t for t in metadata.sorted_tables if t.name not in (REVISION, tables.installation.name)]


def _files(connection: Connection, metadata: MetaData) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for table in (table for table in metadata.tables.values() if "file" in table.c):
        query = select(table.c.file, table.c.get("sha256", null())).where(table.c.file.is_not(None))
        found |= {key: sha256 or found.get(key) for key, sha256 in connection.execute(query)}
    return found


def _counts(connection: Connection) -> tuple[int, int]:
    datasets, models = (
        connection.execute(select(func.count()).select_from(t)).scalar_one()
        for t in (tables.datasets, tables.models)
    )
    return datasets, models


def _add(archive: ZipFile, store: FileStore, key: str) -> str | None:
    """Return the file's checksum, or None if it is not there."""
    digest = hashlib.sha256()
    try:
        with store.open(key) as file, archive.open(key, "w", force_zip64=True) as member:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
                member.write(chunk)
    except FileNotFoundError:
        return None
    return digest.hexdigest()


def _restore_files(
    backend: Backend, archive: ZipFile, checksums: Mapping[str, str | None]
) -> tuple[dict[str, str], list[str]]:
    """Store the archive's files. Return their new keys, and the old keys of the damaged ones.

    With a new key, a file is this service's own even in a store that others share.
    """
    new_keys = {}
    faulty_keys = []
    for key, expected_sha256 in checksums.items():
        is_readable = True
        with backend.scratch() as path:
            try:
                _extract_member(archive, key, path)
            except DamagedArchiveError:
                is_readable = False
                path.write_bytes(b"")  # A partial file without a checksum could pass as intact.
            stored = backend.keep(path, "models" if key.startswith("models/") else "datasets")
        new_keys[key] = stored["file"]
        if not is_readable or expected_sha256 not in (None, stored["sha256"]):
            faulty_keys.append(key)
    return new_keys, faulty_keys


def _extract_member(archive: ZipFile, name: str, destination: Path) -> None:
    """Copy a member to `destination`. A failed write is an OSError, not damage to the archive."""
    with destination.open("wb") as file:
        file.writelines(_read_member(archive, name))


def _read_member(archive: ZipFile, name: str) -> Iterator[bytes]:
    with _detect_damage(), archive.open(name) as member:
        while chunk := member.read(CHUNK_BYTES):
            yield chunk


@contextmanager
def _detect_damage() -> Iterator[None]:
    """Raise DamagedArchiveError for any failure to read a zip.

    The type of zipfile's exception depends on the damaged field and on the compression method.
    """
    try:
        yield
    except Exception as error:
        raise DamagedArchiveError(str(error)) from error


def _copy_rows(
    source: Connection, target: Connection, table: Table, keys: Mapping[str, str]
) -> None:
    found = source.execute(select(table).execution_options(yield_per=CHUNK_ROWS))
    for rows in found.mappings().partitions():
        values = [{**r, "file": keys[r["file"]]} if r.get("file") in keys else {**r} for r in rows]
        target.execute(table.insert(), values)


def _resume(database: Database, connection: Connection, table: Table) -> None:
    """Jobs that were under way start again, and new rows are numbered after the old."""
    if "status" in table.c:
        running = table.update().where(table.c.status == "running")
        connection.execute(running.values(status="queued", progress=0.0))
    if "position" in table.c and not database.is_sqlite:
        sequence = func.pg_get_serial_sequence(table.name, "position")
        connection.execute(select(func.setval(sequence, func.max(table.c.position))))


def _require_empty(connection: Connection) -> None:
    if any(_counts(connection)) or connection.scalar(select(tables.versions).limit(1)):
        detail = (
            "This service already has datasets or models. Restore into a new data folder or "
            "database."
        )
        raise ConflictError("not_empty", detail)
