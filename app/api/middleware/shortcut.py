"""A short way to the prediction routes.

FastAPI's routing and dependency solving cost more than a one-row prediction does. These routes'
own functions are called directly instead; a query that is not valid takes the long way, and is
refused there like any other.
"""

from collections.abc import Awaitable, Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope


class PredictionShortcut:
    """Each route takes the request, its path parameters and at most a model named `query`."""

    def __init__(self, routes: Iterable[APIRoute]) -> None:
        self.routes = list(routes)
        self._find = lru_cache(maxsize=1024)(self._resolve)

    def match(self, scope: Scope, receive: Receive, path: str) -> Awaitable[Response] | None:
        found = scope["method"] == "POST" and self._find(path, scope["query_string"])
        if not found:
            return None
        scope["route"], arguments = found
        call: Awaitable[Response] = scope["route"].endpoint(Request(scope, receive), **arguments)
        return call

    def _resolve(self, path: str, query: bytes) -> tuple[APIRoute, dict[str, Any]] | None:
        for route in self.routes:
            if not (match := route.path_regex.match(path)):
                continue
            pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
            given = dict(pairs)
            if len(given) < len(pairs):
                return None
            if not route.dependant.query_params:
                return None if given else (route, match.groupdict())
            model: type[BaseModel] = route.dependant.query_params[0].field_info.annotation  # type: ignore[assignment]
            try:
                return route, match.groupdict() | {"query": model.model_validate(given)}
            except ValidationError:
                return None
        return None
