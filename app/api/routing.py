"""What every route shares."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel

from app.api.bodies import RequestBody
from app.api.charsets import as_utf8
from app.api.disconnection import run_until_disconnect
from app.api.problems import PROBLEM_RESPONSES
from app.data.names import quote, quote_all
from app.errors import InvalidError
from app.jsontext import to_json
from app.services.service import Service


async def _service(request: Request) -> Service:
    return service_of(request)


def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


ServiceDep = Annotated[Service, Depends(_service)]
ModelRef = Annotated[
    str,
    Path(
        description="A model's id, a `name` (its newest ready version), `name:3` or `name@alias`.",
        openapi_examples={"name": {"value": "house-prices"}},
    ),
]
DatasetRef = Annotated[
    str,
    Path(
        description="A dataset's id, or its name for the newest of that name.",
        openapi_examples={"name": {"value": "houses"}},
    ),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[\w.-]{1,100}$", description="The last page's `next_cursor`.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(pattern=r"^[ -~]{1,255}$", description="A retry with this key gets the same resource."),
]


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


class _JsonRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        # `curl -d` calls its JSON a form, so the declared type is not held against it.
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._body = body

    async def json(self) -> Any:
        return orjson.loads(self._body)  # Stricter than the standard library about NaN and Unicode.


class StrictRoute(APIRoute):
    """Refuses unknown or repeated query options, and reads a JSON body within its limit.

    The handler of a route that changes nothing is cancelled when its caller disconnects.
    """

    def is_read_only(self) -> bool:
        return self.methods == {"GET"}

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, known = super().get_route_handler(), []
        dependants = self.dependant, *self.dependant.dependencies
        for parameter in (p for each in dependants for p in each.query_params):
            kind = parameter.field_info.annotation
            is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
            known += list(kind.model_fields) if is_model and kind else [parameter.alias]

        choices = f"The options here are {', '.join(known)}." if known else "There are none here."
        # A synchronous endpoint's thread cannot be interrupted.
        is_cancellable = self.is_read_only() and inspect.iscoroutinefunction(self.endpoint)

        async def handle(request: Request) -> Response:
            for name in request.query_params:
                if name not in known:
                    detail = f"{quote(name)} is not a query option. {choices}"
                    raise InvalidError("unknown_option", detail)
                _require_single_value(name, request.query_params.getlist(name))
            if self.body_field:
                limit = service_of(request).settings.max_request_bytes
                body = RequestBody(request, limit, "MAX_REQUEST_BYTES")
                request = _JsonRequest(request, as_utf8(await body.read(), body.charset))
            if is_cancellable:
                return await run_until_disconnect(request, handler(request))
            return await handler(request)

        return handle


def _require_single_value(name: str, values: list[str]) -> None:
    """Reject a query option that is repeated with other values, of which one would be ignored."""
    if len(set(values)) > 1:
        detail = (
            f"The query option {name} is repeated, with the values {quote_all(values)}. Give it "
            "once; a list is comma-separated, as in na_values=-1,-2."
        )
        raise InvalidError("repeated_option", detail)


class ReadOnlyRoute(StrictRoute):
    """A route that changes nothing, even if it takes its arguments by POST."""

    def is_read_only(self) -> bool:
        return True


def new_router(
    tag: str,
    prefix: str = "",
    responses: Any = PROBLEM_RESPONSES,
    route_class: type[StrictRoute] = StrictRoute,
) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], responses=responses, route_class=route_class)


async def analyse(service: Service, question: Callable[..., Any], *arguments: Any) -> Response:
    """Run an analysis and serialize its result, both off the event loop."""
    return await service.analyses.run(lambda: json_response(question(*arguments)))
