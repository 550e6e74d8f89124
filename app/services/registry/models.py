"""Reading, numbering and deleting models."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from app.errors import ConflictError, InvalidError
from app.jsontext import Body
from app.schemas.fit_request import ID
from app.schemas.models import BriefModel, FitResult, Model, ModelPage, Pruned
from app.services import resources
from app.services.backend import Backend
from app.services.leases import UNFINISHED
from app.services.registry.references import is_bare_name, resolve
from app.services.resources import Record
from app.storage.database import Database
from app.storage.tables import aliases, datasets, models, versions

_OWN_FIELDS = [name for name in Model.__annotations__ if name in models.c]
SHOWN = [models.c[name] for name in (*_OWN_FIELDS, "position", "result")]
_NO_RESULT = cast(FitResult, dict.fromkeys(FitResult.__annotations__) | {"warnings": []})


def describe(record: Record, labels: Sequence[str] = ()) -> Model:
    own = {name: getattr(record, name) for name in _OWN_FIELDS} | {"aliases": labels}
    return cast(Model, own | _NO_RESULT | (record.result or {}))


def get(backend: Backend, reference: str) -> Model:
    record = find(backend, reference)
    return describe(record, _aliases_of(backend, [record.id])[record.id])


def _aliases_of(backend: Backend, ids: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {id: [] for id in ids}
    query = select(aliases).where(aliases.c.model_id.in_(ids)).order_by(aliases.c.alias)
    with backend.database.read() as connection:
        for row in connection.execute(query):
            found[row.model_id].append(row.alias)
    return found


def find(backend: Backend, reference: str, *more: str) -> Record:
    id = resolve(backend.database, reference)
    columns = [*SHOWN, *(models.c[name] for name in more)]
    record = resources.fetch(backend.database, models, id, *columns)
    announce_ready_models(backend, [record])
    return record


def announce_ready_models(backend: Backend, records: Sequence[Record]) -> None:
    """Make every worker serve these models by name, before a caller is told that they are ready."""
    for record in records:
        if record.status == "ready":
            backend.generations.announce_model(record.name, record.id)


def find_ready(backend: Backend, reference: str, *more: str) -> Record:
    return resources.require_ready(find(backend, reference, *more))


def list_page(
    backend: Backend, filters: Body, limit: int, cursor: str | None, *, brief: bool
) -> ModelPage:
    given = {name: value for name, value in filters.items() if value is not None}
    conditions = []
    if (dataset := given.get("dataset_id")) is not None and not ID.fullmatch(dataset):
        # A name that means nothing is an error, since an empty list would read as "unused".
        named = select(datasets.c.id).where(datasets.c.name == given.pop("dataset_id"))
        with backend.database.read() as connection:
            if not connection.scalar(named.limit(1)):
                raise resources.not_found(datasets, dataset)
        conditions.append(models.c.dataset_id.in_(named))
    conditions += [models.c[name] == value for name, value in given.items()]
    found, after = resources.page(backend.database, SHOWN, conditions, limit, cursor)
    announce_ready_models(backend, found)
    labels = _aliases_of(backend, [record.id for record in found])
    items: list[Any] = [describe(record, labels[record.id]) for record in found]
    if brief:
        items = [{key: item[key] for key in BriefModel.__annotations__} for item in items]
    return {"items": items, "next_cursor": after}


def ready_versions(backend: Backend, name: str) -> list[int]:
    query = select(models.c.version).where(models.c.name == name, models.c.status == "ready")
    with backend.database.read() as connection:
        return sorted(connection.scalars(query))


def give_version(database: Database, connection: Connection, id: str) -> None:
    """Number a named model when its caller first hears of it, so a refused fit uses no number."""
    unnumbered = (models.c.id == id, models.c.version.is_(None))
    name = connection.scalar(select(models.c.name).where(*unnumbered).with_for_update())
    if name is not None:
        counter = database.upsert(versions).values(name=name, last=1)
        counter = counter.on_conflict_do_update(
            index_elements=["name"], set_={"last": versions.c.last + 1}
        )
        version = connection.scalar(counter.returning(versions.c.last))
        connection.execute(models.update().where(*unnumbered).values(version=version))


def acknowledge(backend: Backend, id: str) -> Model:
    """Describe a fit that its caller will poll for, as it stood before it could finish."""
    with backend.database.write() as connection:
        give_version(backend.database, connection, id)
    body = cast(Model, describe(find(backend, id)) | _NO_RESULT | {"error": None})
    return body if body["status"] in UNFINISHED else body | {"status": "running"}


def delete(backend: Backend, reference: str) -> Record:
    record = find(backend, reference)
    if is_bare_name(reference):
        detail = f"A name stands for every version. Delete one, as {reference}:{record.version}."
        raise InvalidError("version_required", detail)
    try:
        backend.delete_row(models, record.id)
    except IntegrityError:
        labels = ", ".join(_aliases_of(backend, [record.id])[record.id])
        detail = f"The alias {labels} points at this model. Move or delete it first."
        raise ConflictError("model_in_use", detail) from None
    return record


def prune(backend: Backend, name: str, keep_last: int) -> Pruned:
    """Spare the newest ready versions, aliased ones and fits under way."""
    numbered = select(*models.c["id", "version", "status"]).where(models.c.version > 0)
    query = numbered.where(models.c.name == name).order_by(models.c.version.desc())
    with backend.database.read() as connection:
        found = connection.execute(query).all()
    if not found:
        raise resources.not_found(models, name)
    newest = [row for row in found if row.status == "ready"][:keep_last]
    deleted = []
    for row in found:
        if row not in newest and row.status not in UNFINISHED:
            with suppress(IntegrityError):  # An alias holds it.
                backend.delete_row(models, row.id)
                deleted.append(row.version)
    kept = sorted({row.version for row in found}.difference(deleted), reverse=True)
    return {"deleted": deleted, "kept": kept}
