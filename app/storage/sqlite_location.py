"""Finding a data directory's SQLite file, which earlier releases could put outside it.

They formatted the path into a URL, which decoded `%20` and discarded everything after a `?`.
"""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import make_url

from app.storage.files import FOLDERS, FileStore, replace_durably

log = logging.getLogger(__name__)


def find_legacy_database(path: Path, store: FileStore) -> Path | None:
    """Return the file that an earlier release used in place of `path`, unless `path` exists.

    That location may belong to another service, so the database must own a file in `store`.
    """
    legacy_path = Path(str(make_url(f"sqlite:///{path}").database))
    if path.exists() or not legacy_path.is_file():
        return None
    installation_id = _read_installation_id(legacy_path)
    if installation_id is None:
        return None
    for directory in FOLDERS:
        prefix = f"{directory}/{installation_id}-"
        if any(key.startswith(prefix) for key, _ in store.list(directory)):
            return legacy_path
    return None


def copy_legacy_database(path: Path, store: FileStore) -> None:
    """Copy any legacy database to `path`. The original stays, since services may have shared it."""
    with FileLock(f"{path}.lock"):
        legacy_path = find_legacy_database(path, store)
        if legacy_path is None:
            return
        temporary_path = path.with_suffix(".copying")
        temporary_path.unlink(missing_ok=True)
        with (
            closing(sqlite3.connect(legacy_path)) as source,
            closing(sqlite3.connect(temporary_path)) as target,
        ):
            source.backup(target)  # Unlike a file copy, this includes the write-ahead log.
        replace_durably(temporary_path, path)
    log.warning("copied the database of an earlier release into the data directory")


def _read_installation_id(path: Path) -> str | None:
    """Return None if the file is not a Leastwise database."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            row = connection.execute("SELECT id FROM installation").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return None
        raise
    return str(row[0]) if row else None
