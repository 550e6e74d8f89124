"""What the service tells its callers when something is wrong, or worth knowing."""

from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import NotRequired

from app.jsontext import Reply

MAX_LISTED = 100
"""The most rows or cells that one warning or error lists."""


class Notice(Reply):
    """A warning: the request succeeded, but something was skipped, assumed or undefined."""

    code: str
    message: str
    column: NotRequired[str]
    rows: NotRequired[list[int]]
    """The first 100 rows concerned, counting from 0."""


class BadCell(Reply):
    """A cell that cannot be used. `row` is its 0-based position."""

    row: int
    column: str
    code: str


class Problem(Reply):
    """An error, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    code: str
    """Stable, for programs."""
    detail: str
    """The cause and the way out, for people."""
    errors: list[BadCell]


def notice(
    code: str, message: str, *, column: str | None = None, rows: Iterable[int] | None = None
) -> Notice:
    made: Notice = {"code": code, "message": message}
    if column is not None:
        made["column"] = column
    if rows is not None:
        made["rows"] = [int(row) for _, row in zip(range(MAX_LISTED), rows, strict=False)]
    return made


class LeastwiseError(Exception):
    """A refusal with a stable `code`, and a `detail` that names the cause and the way out."""

    status = 500

    def __init__(self, code: str, detail: str, cells: Sequence[BadCell] = ()) -> None:
        self.code = code
        self.detail = detail
        self.cells = list(cells[:MAX_LISTED])
        super().__init__(code, detail, self.cells)  # Lets it cross a process boundary.

    def __str__(self) -> str:
        return self.detail

    def problem(self) -> Problem:
        return problem(self.status, self.code, self.detail, self.cells)


class HttpError(LeastwiseError):
    """A refusal of how a request was sent, rather than of what it asks."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.status = status


class NotFoundError(LeastwiseError):
    status = 404


class ConflictError(LeastwiseError):
    status = 409


class TooLargeError(LeastwiseError):
    status = 413


class InvalidError(LeastwiseError):
    status = 422
    n_rows = 1
    """How many rows are at fault, where that is known."""


class OverloadedError(LeastwiseError):
    status = 429


class UnavailableError(LeastwiseError):
    status = 503


def problem(status: int, code: str, detail: str, cells: Sequence[BadCell] = ()) -> Problem:
    """Return an error's body, as RFC 9457 has it."""
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        "errors": list(cells),
    }


def error_of(body: Problem) -> LeastwiseError:
    """Return the error that a stored problem came from."""
    error = LeastwiseError(body["code"], body["detail"], body["errors"])
    error.status = body["status"]
    return error


def bad_cursor() -> InvalidError:
    return InvalidError("invalid_cursor", "Pass the next_cursor of an earlier reply as cursor.")
