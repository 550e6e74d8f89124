"""The outermost layer: the path prefix, request ids, the request log and metrics."""

import itertools
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.middleware.logs import RequestLog, request_id
from app.api.middleware.prometheus import PrometheusMetrics

HEADERS = "leastwise.headers"
"""The scope's key for the request's headers as a dictionary."""

_SAFE_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})


def route_path(scope: Scope) -> str:
    """Return the path without any prefix under which a proxy serves the service."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", "")) or "/"


class Observer:
    def __init__(
        self, app: ASGIApp, prefix: str, metrics: PrometheusMetrics, log: RequestLog | None
    ) -> None:
        self.app, self.prefix, self.metrics, self.log = app, prefix, metrics, log
        self._ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500
        if self.prefix:  # Whether or not the proxy strips it.
            scope["root_path"] = self.prefix
            if not f"{scope['path']}/".startswith(f"{self.prefix}/"):
                scope["path"] = self.prefix + scope["path"]
            scope["path"] += "/" * (scope["path"] == self.prefix)
        given = scope.setdefault(HEADERS, dict(scope["headers"])).get(b"x-request-id")
        id = given.decode() if given and _SAFE_ID.fullmatch(given) else next(self._ids)
        request_id.set(id)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        finally:
            seconds = time.perf_counter() - started
            method = scope["method"] if scope["method"] in _METHODS else "OTHER"
            route = getattr(scope.get("route"), "path", "none")
            self.metrics.observe(method, route, status, seconds)
            if self.log:
                self.log.add(id, method, route, status, seconds)
