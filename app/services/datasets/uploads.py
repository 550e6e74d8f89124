"""Making a dataset from an uploaded file."""

from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from sqlalchemy import Connection, select

from app.data.ingest import ingest_file
from app.data.names import quote
from app.data.options import ReadOptions
from app.data.scanning.extension import ingest_extension, prepend_rows
from app.data.store import compute_row_group_size
from app.errors import ConflictError
from app.jsontext import Body
from app.schemas.datasets import Dataset
from app.services import resources
from app.services.backend import Backend
from app.services.datasets import catalog
from app.services.datasets.catalog import Part
from app.services.resources import Idempotency, Record
from app.storage.files import sha256_of
from app.storage.tables import datasets, parts

JOINED = 8
"""So many small files become one, which keeps a long chain about as quick to read as one file."""


def store_upload(
    backend: Backend,
    upload: Path,
    name: str | None,
    options: ReadOptions,
    key: str | None,
    extends: str | None,
) -> Dataset:
    request: Body = {"options": options.model_dump(exclude_none=True)}
    retry = None
    if key is not None:
        retry = Idempotency.of(key, name, request, sha256_of(upload), *filter(None, [extends]))
        if earlier := resources.earlier_attempt(backend.database, datasets, retry):
            return catalog.get(backend, earlier)
    while extends is not None:
        with suppress(_OvertakenError):
            return catalog.get(backend, _extend(backend, extends, upload, name, options, retry))
    with backend.scratch() as typed:
        info = ingest_file(upload, typed, options, backend.limits)
        values = catalog.stored_values(info, backend.keep(typed, "datasets"))
    values |= {"name": name, "request": request}
    return catalog.get(backend, resources.insert_ready(backend, datasets, values, retry))


class _OvertakenError(ConflictError):
    """The dataset to extend has gone, or its name has come to mean a newer one."""


def _extend(
    backend: Backend,
    reference: str,
    upload: Path,
    name: str | None,
    own_options: ReadOptions,
    retry: Idempotency | None,
) -> str:
    base = resources.require_ready(catalog.find(backend, reference))
    # The name whose newest dataset the base must be, so that no rows vanish from that name.
    continued_name = base.name if reference != base.id or name in (None, base.name) else None
    if reference == base.id:
        with backend.database.read() as connection:
            _require_newest(connection, base, continued_name)
    files = catalog.parts_of(backend, base)
    options = own_options.with_defaults(ReadOptions(**base.request.get("options", {})))
    with backend.scratch() as typed:
        table = catalog.table_of(backend, base, files)
        info, replaces_earlier_files = ingest_extension(table, upload, typed, options, own_options)
        if replaces_earlier_files:
            files = []
        own = Part("", "", info.n_rows - sum(part.n_rows for part in files))
        while joined := _to_join(files[1:], own, compute_row_group_size(len(info.columns))):
            earlier = catalog.table_of(backend, base, joined)
            prepend_rows(earlier.file, typed)
            files = files[: -len(joined)]
            own = Part("", "", own.n_rows + earlier.file.n_rows, JOINED * own.n_uploads)
        kept = backend.keep(typed, "datasets")
    files.append(own._replace(**kept))  # type: ignore[arg-type]

    def share_files(connection: Connection, id: str) -> None:
        """The lock keeps the base's files there, and lets rows sent at once follow one another."""
        held = select(datasets.c.id).where(datasets.c.id == base.id).with_for_update()
        if not connection.scalar(held) or _find_newer(connection, base, continued_name, id):
            raise _OvertakenError("overtaken", reference)
        starts = accumulate((part.n_rows for part in files), initial=0)
        rows = [
            p._asdict() | {"dataset_id": id, "start": s}
            for p, s in zip(files, starts, strict=False)
        ]
        connection.execute(parts.insert(), rows)

    request = {"options": options.model_dump(exclude_none=True), "extends": base.id}
    values = catalog.stored_values(info, kept) | {"name": name or base.name, "request": request}
    return resources.insert_ready(backend, datasets, values, retry, share_files)


def _find_newer(
    connection: Connection, base: Record, name: str | None, own_id: str = ""
) -> str | None:
    """Return the id of the newest ready dataset of `name` that was stored after `base`, if any."""
    if name is None:
        return None
    newer = select(datasets.c.id).where(
        datasets.c.name == name,
        datasets.c.position > base.position,
        datasets.c.status == "ready",
        datasets.c.id != own_id,
    )
    newest: str | None = connection.scalar(newer.order_by(datasets.c.position.desc()).limit(1))
    return newest


def _require_newest(connection: Connection, base: Record, name: str | None) -> None:
    if newest_id := _find_newer(connection, base, name):
        raise ConflictError(
            "dataset_superseded",
            f"{base.id} is no longer the newest dataset named {quote(base.name)}, so extending it "
            f"would drop the rows of {newest_id} from that name. Extend the name or the newest "
            "dataset, or give this extension another name.",
        )


def _to_join(files: list[Part], new: Part, small: int) -> list[Part]:
    last = files[1 - JOINED :]
    are_alike = all(p.n_uploads == new.n_uploads and p.n_rows < small for p in (*last, new))
    return last if len(last) == JOINED - 1 and are_alike else []
