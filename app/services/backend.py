"""The stores and workers that every use case shares."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Table, select

from app.data.scanning.scanner import Scanner
from app.data.scanning.table import build_table_limits
from app.errors import LeastwiseError
from app.services.generations import Generations
from app.services.worker_directory import create_worker_directory
from app.settings import Settings
from app.storage import tables
from app.storage.checksums import Checksums
from app.storage.database import Database, InDoubtError
from app.storage.files import FOLDERS, FileStore, require_writable, sha256_of, storage_errors
from app.storage.sqlite_location import copy_legacy_database, find_legacy_database
from app.storage.urls import create_sqlite_url, parse_database_url


def store_of(settings: Settings) -> FileStore:
    url = settings.storage_url or str(settings.data_dir / "files")
    return FileStore(url if "://" in url else Path(url).resolve().as_uri())


def get_sqlite_path(settings: Settings) -> Path:
    return settings.data_dir.resolve() / "leastwise.db"


def open_database(settings: Settings) -> Database:
    """Return the database of these settings, without creating or changing it."""
    if settings.database_url:
        return Database(parse_database_url(settings.database_url.get_secret_value()))
    path = get_sqlite_path(settings)
    legacy_path = find_legacy_database(path, store_of(settings))
    return Database(create_sqlite_url(legacy_path or path))


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        home, self.store = settings.data_dir.resolve(), store_of(settings)
        self.checksums = Checksums(self.store)
        self.scratch_folder = (self.store.directory or home) / "scratch"
        self.scratch_folder.mkdir(parents=True, exist_ok=True)
        if self.store.directory:
            for folder in (*FOLDERS, "imports"):
                (self.store.directory / folder).mkdir(exist_ok=True)
        if not settings.database_url:
            home.mkdir(parents=True, exist_ok=True)
            copy_legacy_database(get_sqlite_path(settings), self.store)
        self.database = open_database(settings)
        self.database.migrate()
        self.database.reserve_space()
        with self.database.read() as connection:
            self.installation: str = connection.execute(select(tables.installation)).scalar_one()
        self.scanner = Scanner(settings, self.scratch_folder)
        self.generations = Generations(create_worker_directory())
        self.limits = build_table_limits(settings)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a path to write, on the store's own disk if it has one. Nothing stays there."""
        path = self.scratch_folder / secrets.token_hex(12)
        try:
            with storage_errors(may_lack=False):
                self.scratch_folder.mkdir(exist_ok=True)  # Cleaners remove empty folders.
                yield path
        finally:
            with suppress(OSError):
                path.unlink()

    def keep(self, path: Path, folder: str) -> dict[str, str]:
        """Move a scratch file into the store under a key that nothing else will ever have.

        Return the `file` and `sha256` of its row.
        """
        key, sha256 = f"{folder}/{self.installation}-{path.name}{FOLDERS[folder]}", sha256_of(path)
        self.store.put(key, path)
        if folder == "datasets":
            self.checksums.note(key, sha256)
        return {"file": key, "sha256": sha256}

    @contextmanager
    def recording(self, key: str | None) -> Iterator[None]:
        """Remove a file just kept if its row is refused. In doubt, the sweep decides later."""
        try:
            yield
        except LeastwiseError as error:
            if key and not isinstance(error, InDoubtError):
                self.store.delete(key)
            raise

    def delete_row(self, table: Table, id: str) -> None:
        """Delete a dataset or a model, and then its files that nothing else has."""

        def remove() -> set[str]:
            with self.database.write() as connection:
                parts = select(tables.parts.c.file).where(tables.parts.c.dataset_id == id)
                files = set(connection.scalars(parts))
                removal = table.delete().where(table.c.id == id).returning(table.c.file)
                files.update(filter(None, connection.scalars(removal)))
                for column in tables.FILES[:2] if table is tables.datasets else ():
                    files -= set(connection.scalars(select(column).where(column.in_(files))))
            return files

        try:
            for file in self.database.freeing_space(remove):
                self.store.delete(file)
        finally:
            self.database.reserve_space()

    def check(self) -> None:
        self.database.check()
        self.store.check()
        with self.scratch():
            require_writable(self.scratch_folder)

    def close(self) -> None:
        self.scanner.close()
        self.database.engine.dispose()
