"""What `id`, `name`, `name:3` and `name@alias` point at."""

import re
from collections.abc import Collection

from sqlalchemy import Connection, func, select, tuple_

from app.schemas.fit_request import ID, NAME_PATTERN
from app.services.resources import not_found
from app.storage.database import Database
from app.storage.tables import aliases, models

_NAMED = re.compile(rf"({NAME_PATTERN})(?::([1-9][0-9]{{0,8}})|@({NAME_PATTERN}))?")


def is_bare_name(reference: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, reference) and not ID.fullmatch(reference))


def resolve(database: Database, reference: str) -> str:
    with database.read() as connection:
        found = resolve_all(connection, [reference])
    if reference not in found:
        raise not_found(models, reference)
    return found[reference]


def resolve_all(connection: Connection, references: Collection[str]) -> dict[str, str]:
    """Map each reference that points somewhere to a model's id, in a query per kind of them."""
    ids, names, versions, labels = [], [], [], []
    for reference in references:
        if ID.fullmatch(reference):
            ids.append(reference)
        elif match := _NAMED.fullmatch(reference):
            name, version, alias = match.groups()
            if version:
                versions.append((name, int(version)))
            elif alias:
                labels.append((name, alias))
            else:
                names.append(name)
    found: dict[str, str] = {}
    model, numbered = models.c, tuple_(models.c.name, models.c.version)
    if ids:
        found |= {id: id for id in connection.scalars(select(model.id).where(model.id.in_(ids)))}
    if names:
        ready = select(model.name, func.max(model.version)).group_by(model.name)
        newest = ready.where(model.name.in_(names), model.status == "ready")
        rows = connection.execute(select(model.name, model.id).where(numbered.in_(newest)))
        found |= {row.name: row.id for row in rows}
    if versions:
        query = select(model.name, model.version, model.id).where(numbered.in_(versions))
        found |= {f"{row.name}:{row.version}": row.id for row in connection.execute(query)}
    if labels:
        labelled = select(aliases).where(tuple_(aliases.c.name, aliases.c.alias).in_(labels))
        found |= {f"{row.name}@{row.alias}": row.model_id for row in connection.execute(labelled)}
    return found
