"""Errors as replies: RFC 9457, except where another protocol has its own form."""

import re
from http import HTTPMethod, HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from app.api.middleware.observer import route_path
from app.errors import Problem, problem
from app.jsontext import to_json
from app.schemas.validation_errors import invalid_request

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER = {"Retry-After": "1"}
_MLFLOW_PATH = re.compile(r"(/v1/models/[^/]+)?/invocations")
_MLFLOW_CODES = {
    400: "BAD_REQUEST",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}

PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{Problem.__name__}"}}},
    }
    for status, description in [
        ("4XX", "Refused. `detail` names the cause and the way out."),
        ("503", "The database, the store or the cluster is unavailable."),
    ]
}


def problem_response(path: str, body: Problem, headers: Any = None) -> Response:
    status, media_type = body["status"], MEDIA_TYPE
    sent: object = body
    is_v2, is_mlflow = f"{path}/".startswith("/v2/"), _MLFLOW_PATH.fullmatch(path)
    if is_v2 or is_mlflow:
        status, media_type = 400 if status in (409, 422) else status, "application/json"
        code = _MLFLOW_CODES.get(status, "INVALID_PARAMETER_VALUE")
        detail = body["detail"]
        sent = {"error": detail} if is_v2 else {"error_code": code, "message": detail}
    if status in (429, 503):
        headers = RETRY_AFTER
    elif status == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    elif status == 408:
        headers = {"Connection": "close"}
    return Response(to_json(sent), status, headers, media_type)


async def http_problem(request: Request, error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    detail = {
        404: "There is no such path. /docs lists them.",
        405: f"This path does not take {request.method}.",
    }.get(status, error.detail)
    body = problem(status, status.name.lower(), detail)
    headers = {"Allow": _list_allowed_methods(request)} if status == 405 else error.headers
    return problem_response(route_path(request.scope), body, headers)


def _list_allowed_methods(request: Request) -> str:
    """Return the methods of every route at the request's path. Starlette lists only the first."""
    return ", ".join(
        method
        for method in HTTPMethod
        if any(
            route.matches({**request.scope, "method": method.value})[0] == Match.FULL
            for route in request.app.routes
        )
    )


async def validation_problem(request: Request, invalid: RequestValidationError) -> Response:
    body = invalid_request(invalid.errors()).problem()
    return problem_response(route_path(request.scope), body)
