"""The layer before routing: it checks access, and turns every error into a reply."""

import logging

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api import pages
from app.api.middleware.access import Access
from app.api.middleware.observer import HEADERS, route_path
from app.api.middleware.shortcut import PredictionShortcut
from app.api.problems import problem_response
from app.errors import LeastwiseError, problem

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, app: ASGIApp, access: Access, shortcut: PredictionShortcut) -> None:
        self.app, self.access, self.shortcut = app, access, shortcut

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        path, has_replied = route_path(scope), False

        async def send_and_note(message: Message) -> None:
            nonlocal has_replied
            has_replied = True
            await send(message)

        try:
            self.access.check(scope, path)
            if not (call := self.shortcut.match(scope, receive, path)):
                await self.app(scope, receive, send_and_note)
                return
            response = await call
        except ClientDisconnect:
            response = problem_response(path, problem(400, "interrupted", "The body was cut off."))
        except Exception as error:
            if has_replied:  # Only a broken connection can still tell the caller.
                raise
            if not isinstance(error, LeastwiseError):
                log.exception("a request failed")
                detail = "Something went wrong in the service. Its log has this request's id."
                error = LeastwiseError("internal_error", detail)
            response = problem_response(path, error.problem())
            wants_page = b"text/html" in scope[HEADERS].get(b"accept", b"")
            if error.status == 401 and scope["method"] == "GET" and wants_page:
                response = pages.page("locked.html", scope, 401)  # A person has followed a link.
        await response(scope, receive, send)
