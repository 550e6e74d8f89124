"""Movable labels, such as `production`, on a name's versions."""

from contextlib import suppress
from typing import cast

from sqlalchemy import ColumnElement, Connection, Table, select
from sqlalchemy.exc import IntegrityError

from app.errors import ConflictError, NotFoundError
from app.modelling.prediction.compatibility import find_breaking_changes
from app.schemas.model_requests import AliasMove
from app.schemas.models import Alias, AliasHistory, AliasPage, PastMove
from app.services import resources
from app.services.backend import Backend
from app.services.registry.loaded import LoadedModels
from app.services.registry.models import find_ready
from app.storage.tables import aliases, moves


def get(backend: Backend, name: str, alias: str) -> Alias:
    with backend.database.read() as connection:
        return _required(connection, name, alias)


def list_all(backend: Backend, name: str, limit: int, cursor: str | None) -> AliasPage:
    query = select(aliases).where(aliases.c.name == name).order_by(aliases.c.alias).limit(limit + 1)
    with backend.database.read() as connection:
        found = connection.execute(query.where(aliases.c.alias > cursor) if cursor else query).all()
    after = found[limit - 1].alias if len(found) > limit else None
    return {"items": list(map(_described, found[:limit])), "next_cursor": after}


def history(
    backend: Backend, name: str, alias: str, limit: int, cursor: str | None
) -> AliasHistory:
    get(backend, name, alias)
    found, after = resources.page(
        backend.database, list(moves.c), [_is(moves, name, alias)], limit, cursor
    )
    items = [{key: getattr(row, key) for key in PastMove.__annotations__} for row in found]
    return {"items": cast(list[PastMove], items), "next_cursor": after}


def point(loaded: LoadedModels, name: str, alias: str, move: AliasMove) -> Alias:
    database, id = loaded.backend.database, find_ready(loaded.backend, f"{name}:{move.version}").id
    wanted = Alias(name=name, alias=alias, version=move.version, model_id=id)
    while True:  # Models are loaded outside the transaction, so another move may come between.
        with database.read() as connection:
            seen = _current(connection, name, alias)
        _require_expected(name, alias, seen, move.expected_version)
        if seen == wanted:
            return wanted
        if seen and not move.force:
            _require_compatible(loaded, seen, wanted)
        creation = database.upsert(aliases).values(**wanted).on_conflict_do_nothing()
        change = aliases.update().filter_by(**seen).values(**wanted) if seen else creation
        try:
            with database.write() as connection:
                if connection.scalar(change.returning(aliases.c.version)):
                    return _recorded(connection, wanted, is_rollback=False)
        except IntegrityError:
            raise ConflictError(
                "model_deleted", f"{name}:{move.version} has just been deleted."
            ) from None


def roll_back(backend: Backend, name: str, alias: str, expected: int | None) -> Alias:
    """Undo the last move that still stands, so a version once rolled back never returns by this."""
    try:
        with backend.database.write() as connection:
            now, standing = _required(connection, name, alias, lock=True), list[resources.Record]()
            _require_expected(name, alias, now, expected)
            past = select(moves).where(_is(moves, name, alias)).order_by(moves.c.position)
            for move in connection.execute(past):
                if move.is_rollback:
                    standing.pop()
                else:
                    standing.append(move)
            if len(standing) < 2:
                detail = f"{name}@{alias} pointed at nothing before version {now['version']}."
                raise ConflictError("no_earlier_version", detail)
            earlier = now | {"version": standing[-2].version, "model_id": standing[-2].model_id}
            connection.execute(aliases.update().filter_by(**now).values(**earlier))
            return _recorded(connection, earlier, is_rollback=True)
    except IntegrityError:
        detail = f"Version {earlier['version']}, which came before, has been deleted. PUT another."
        raise ConflictError("model_deleted", detail) from None


def delete(backend: Backend, name: str, alias: str) -> None:
    with backend.database.write() as connection:
        _required(connection, name, alias, lock=True)
        for table in (aliases, moves):
            connection.execute(table.delete().where(_is(table, name, alias)))


def _require_expected(name: str, alias: str, now: Alias | None, expected: int | None) -> None:
    if expected not in (None, now["version"] if now else 0):
        state = f"points at version {now['version']}" if now else "does not exist"
        raise ConflictError(
            "alias_moved", f"expected_version is {expected}, but {name}@{alias} {state}."
        )


def _require_compatible(loaded: LoadedModels, old: Alias, new: Alias) -> None:
    after, reasons = loaded.load(new["model_id"]), []
    with suppress(ConflictError, NotFoundError):  # One that is damaged has no callers to break.
        reasons = find_breaking_changes(loaded.load(old["model_id"]), after)
    if reasons:
        raise ConflictError(
            "incompatible_model",
            f"Callers of version {old['version']} would break: version {new['version']} "
            f"{', and '.join(reasons)}. Once they are ready, send force: true.",
        )


def _recorded(connection: Connection, alias: Alias, *, is_rollback: bool) -> Alias:
    move = {**alias, "is_rollback": is_rollback, "moved_at": resources.now()}
    connection.execute(moves.insert(), move)
    return alias


def _current(connection: Connection, name: str, alias: str, *, lock: bool = False) -> Alias | None:
    query = select(aliases).where(_is(aliases, name, alias))
    row = connection.execute(query.with_for_update() if lock else query).first()
    return _described(row) if row else None


def _required(connection: Connection, name: str, alias: str, *, lock: bool = False) -> Alias:
    if found := _current(connection, name, alias, lock=lock):
        return found
    raise NotFoundError("alias_not_found", f"There is no alias {name}@{alias}.")


def _described(row: resources.Record) -> Alias:
    return Alias(name=row.name, alias=row.alias, version=row.version, model_id=row.model_id)


def _is(table: Table, name: str, alias: str) -> ColumnElement[bool]:
    return (table.c.name == name) & (table.c.alias == alias)
