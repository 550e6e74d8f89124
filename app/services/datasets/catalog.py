"""Finding, reading and deleting datasets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import NamedTuple, cast

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from app.data.names import quote_all
from app.data.scanning.row_groups import (
    build_corrupt_file_error,
    build_missing_file_error,
    open_parquet,
)
from app.data.scanning.table import Table
from app.data.scanning.table_file import TableFile
from app.data.schema import Column, TableInfo
from app.errors import ConflictError, InvalidError
from app.jsontext import Body
from app.schemas.datasets import ColumnInfo, Dataset, DatasetPage
from app.schemas.fit_request import ID
from app.services import resources
from app.services.backend import Backend
from app.services.resources import Record
from app.storage.database import DatabaseUnavailableError
from app.storage.tables import datasets, models, parts


def find(backend: Backend, reference: str) -> Record:
    """Find a dataset by its id, or the newest ready one of a name."""
    if not ID.fullmatch(reference) and "\0" not in reference:
        named = [datasets.c.name == reference, datasets.c.status == "ready"]
        for record in resources.page(backend.database, list(datasets.c), named, 1, None)[0]:
            return record
    return resources.fetch(backend.database, datasets, reference)


class Part(NamedTuple):
    """One of a dataset's files. It may join the rows of several uploads."""

    file: str
    sha256: str
    n_rows: int
    n_uploads: int = 1


def open_dataset(backend: Backend, reference: str) -> Table:
    return open_for_job(backend, reference)[0]


def open_for_job(backend: Backend, reference: str) -> tuple[Table, Callable[[], object]]:
    """Also return a check for the end, which refuses a file that has changed under the job."""
    record = resources.require_ready(find(backend, reference))
    check = partial(parts_of, backend, record)
    return table_of(backend, record, check()), check


def table_of(backend: Backend, record: Record, files: Sequence[Part]) -> Table:
    columns = {column["name"]: Column(**column) for column in record.columns}
    keys, n_rows = [part.file for part in files], sum(part.n_rows for part in files)
    file = TableFile.from_store(backend.store, keys, n_rows, columns.values())
    na_values = record.request.get("options", {}).get("na_values")
    return Table(record.id, record.name, file, columns, na_values, backend.scanner)


def parts_of(backend: Backend, record: Record) -> list[Part]:
    """Return a dataset's files, once they are known to be whole."""
    try:
        found = [Part(record.file, record.sha256 or _sealed(backend, record), record.n_rows)]
        if "extends" in record.request:
            query = select(*parts.c[Part._fields]).where(parts.c.dataset_id == record.id)
            with backend.database.read() as connection:
                found = [Part(*row) for row in connection.execute(query.order_by(parts.c.start))]
        if any(backend.checksums.of(part.file) != part.sha256 for part in found):
            raise build_corrupt_file_error("does not match its checksum")
    except FileNotFoundError:
        found = []
    if not found:
        find(backend, record.id)  # It may only just have been deleted.
        raise build_missing_file_error()
    return found


def _sealed(backend: Backend, record: Record) -> str:
    """A dataset stored before there were checksums gets that of its file as it is first seen."""
    found = backend.checksums.of(record.file)
    open_parquet(backend.store, record.file)  # One that is plainly damaged must not be sealed.
    unsealed = datasets.update().where(datasets.c.id == record.id, datasets.c.sha256.is_(None))
    with suppress(DatabaseUnavailableError), backend.database.write() as connection:
        connection.execute(unsealed.values(sha256=found))
    return found


def stored_values(info: TableInfo, kept: Body) -> Body:
    columns = [asdict(column) for column in info.columns]
    return kept | {"n_rows": info.n_rows, "columns": columns, "warnings": info.warnings}


def describe(record: Record) -> Dataset:
    shown = [{key: c[key] for key in ColumnInfo.__annotations__} for c in record.columns or []]
    fields = {name: getattr(record, name, None) for name in Dataset.__annotations__}
    fields["extends"] = record.request.get("extends")
    fields["options"] = record.request.get("options", {})
    return cast(Dataset, fields | {"columns": shown, "warnings": record.warnings or []})


def describe_pending(record: Record) -> Dataset:
    """Describe a job that its caller will poll for, as it stood before it could finish."""
    pending = describe(record) | {"n_rows": None, "columns": [], "warnings": [], "error": None}
    return pending | {"status": "queued" if record.status == "queued" else "running"}


def get(backend: Backend, reference: str) -> Dataset:
    return describe(find(backend, reference))


def list_page(backend: Backend, name: str | None, limit: int, cursor: str | None) -> DatasetPage:
    conditions = [] if name is None else [datasets.c.name == name]
    found, after = resources.page(backend.database, list(datasets.c), conditions, limit, cursor)
    return {"items": list(map(describe, found)), "next_cursor": after}


def delete(backend: Backend, id: str) -> None:
    if (found := find(backend, id).id) != id:
        detail = f"A name can stand for many datasets. Delete by id; the newest is {found}."
        raise InvalidError("id_required", detail)
    try:
        backend.delete_row(datasets, id)
    except IntegrityError:
        with backend.database.read() as connection:
            users = connection.scalars(select(models.c.id).where(models.c.dataset_id == id)).all()
        detail = f"Models use this dataset: {quote_all(users)}. Delete them first."
        raise ConflictError("dataset_in_use", detail) from None
