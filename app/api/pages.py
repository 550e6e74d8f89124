"""Serving the files in app/web."""

from html import escape
from pathlib import Path

from fastapi import Response
from starlette.types import Scope

from app.errors import NotFoundError

FILES = {path.name: path for path in (Path(__file__).parents[1] / "web").iterdir()}
MEDIA_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".csv": "text/csv",
}
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' blob:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
"""Inline styles are a report's, once its key is given. No form is sent, so no key reaches a URL."""
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page(name: str, scope: Scope, status: int = 200) -> Response:
    text = FILES[name].read_text("utf-8").replace("{root}", escape(scope.get("root_path", "")))
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(text, status, HEADERS | challenge, "text/html")


def file(name: str) -> Response:
    if name not in FILES or FILES[name].suffix not in MEDIA_TYPES:
        raise NotFoundError("not_found", "The page has no such file.")
    return Response(FILES[name].read_bytes(), 200, HEADERS, MEDIA_TYPES[FILES[name].suffix])
