"""Aliases."""

from typing import Annotated

from fastapi import Body, Path, Response

from app.api import examples
from app.api.routing import Cursor, Limit, ServiceDep, json_response, new_router
from app.schemas.fit_request import Name
from app.schemas.model_requests import AliasMove, Rollback
from app.schemas.models import Alias, AliasHistory, AliasPage
from app.services.registry import aliases

router = new_router("Aliases", "/v1/models/{name}/aliases")

NameInPath = Annotated[Name, Path(openapi_examples=examples.named(name="house-prices"))]
AliasName = Annotated[Name, Path(openapi_examples=examples.named(alias="production"))]


@router.put("/{alias}", response_model=Alias)
def set_alias(
    service: ServiceDep,
    name: NameInPath,
    alias: AliasName,
    move: Annotated[AliasMove, Body(openapi_examples=examples.MOVES)],
) -> Response:
    """Point an alias at a version. This server follows at once, and others within a second."""
    moved = aliases.point(service.loaded, name, alias, move)
    service.loaded.invalidate(name)
    return json_response(moved)


@router.post("/{alias}/rollback", response_model=Alias)
def roll_alias_back(
    service: ServiceDep,
    name: NameInPath,
    alias: AliasName,
    undo: Annotated[Rollback | None, Body(openapi_examples=examples.named(any={}))] = None,
) -> Response:
    """Go back to the version before. Each further call goes one further back."""
    moved = aliases.roll_back(service.backend, name, alias, undo.expected_version if undo else None)
    service.loaded.invalidate(name)
    return json_response(moved)


@router.get("/{alias}/history", response_model=AliasHistory)
def get_alias_history(
    service: ServiceDep,
    name: NameInPath,
    alias: AliasName,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Its moves, the newest first."""
    return json_response(aliases.history(service.backend, name, alias, limit, cursor))


@router.get("/{alias}", response_model=Alias)
def get_alias(service: ServiceDep, name: NameInPath, alias: AliasName) -> Response:
    return json_response(aliases.get(service.backend, name, alias))


@router.get("", response_model=AliasPage)
def list_aliases(
    service: ServiceDep, name: NameInPath, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    return json_response(aliases.list_all(service.backend, name, limit, cursor))


@router.delete("/{alias}", status_code=204)
def delete_alias(service: ServiceDep, name: NameInPath, alias: AliasName) -> None:
    aliases.delete(service.backend, name, alias)
    service.loaded.invalidate(name)
