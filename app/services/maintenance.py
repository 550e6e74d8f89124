"""Looking after the store: files that a crash left behind, and datasets without a checksum."""

import time
from contextlib import suppress

from sqlalchemy import select

from app.errors import ConflictError, NotFoundError
from app.services.backend import Backend
from app.services.datasets.catalog import parts_of
from app.storage import tables
from app.storage.files import FOLDERS

MIN_AGE_SECONDS = 24 * 3600
"""Older than any write in progress could be."""


def sweep(backend: Backend) -> None:
    cutoff = time.time() - MIN_AGE_SECONDS
    backend.database.reserve_space()
    for path in backend.scratch_folder.glob("*"):
        if path.stat().st_mtime < cutoff:
            path.unlink(missing_ok=True)
    for folder in FOLDERS:
        own = f"{folder}/{backend.installation}-"
        old = {key for key, at in backend.store.list(folder) if at < cutoff and key.startswith(own)}
        with backend.database.read() as connection:
            for column in tables.FILES:
                old.difference_update(connection.scalars(select(column)))
        for key in old:
            backend.store.delete(key)


def seal(backend: Backend) -> None:
    unsealed = tables.datasets.c.sha256.is_(None) & (tables.datasets.c.status == "ready")
    with backend.database.read() as connection:
        found = connection.execute(select(tables.datasets).where(unsealed)).all()
    for record in found:
        with suppress(ConflictError, NotFoundError):  # Its users will be told.
            parts_of(backend, record)
