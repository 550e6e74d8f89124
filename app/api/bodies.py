"""Request bodies, raw or multipart, refused as soon as they pass their limit or fall behind."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect
from starlette.types import Message

from app.api.charsets import charset_of
from app.api.compression import Inflater
from app.api.middleware.observer import HEADERS
from app.data.names import quote
from app.data.schema import check_limit
from app.errors import HttpError, InvalidError

SMALL_BYTES = 1 << 20
SPOOL_BYTES = 2 << 20
MIN_BYTES_A_SECOND = 1_000
HOLD_SECONDS = 300
"""A sender must keep a pace at which what it holds in memory would have come in this time."""

OnGrowth = Callable[[int], None]
"""Is told how many of the body's bytes are in memory, and may refuse them."""


def header(request: Request, name: bytes) -> bytes:
    value: bytes = request.scope[HEADERS].get(name, b"")
    return value


def declared_size(request: Request, limit: int) -> int:
    """A chunked body could be as large as its limit."""
    is_chunked = bool(header(request, b"transfer-encoding"))
    return int(header(request, b"content-length") or limit * is_chunked)


class RequestBody:
    """`setting` names the limit, without its prefix. It holds both as sent and as unpacked.

    Of a multipart form, only the file counts. `is_small` is known before anything is read.
    """

    def __init__(self, request: Request, limit: int, setting: str) -> None:
        self.request, self.limit, self.setting = request, limit, setting
        self.size = self._n_sent = self._n_spooled = 0
        declared = declared_size(request, limit)
        check_limit(declared, limit, "The body has", "bytes", setting)
        headers = request.scope[HEADERS]
        kind, coding = headers.get(b"content-type", b""), headers.get(b"content-encoding")
        self.form = _Form(kind) if kind[:19].lower() == b"multipart/form-data" else None
        self.charset = None if self.form else charset_of(kind)
        self._inflater = Inflater.of(coding) if coding else None
        self.is_small = declared <= SMALL_BYTES and not self._inflater
        self._is_sent = self._is_finished = False
        self._seconds_behind = 0.0

    async def read(self, on_growth: OnGrowth | None = None) -> bytes:
        chunks = []
        while not self._is_finished:
            chunks.append(await self._next_chunk())
            if on_growth:
                on_growth(self.size)
        return b"".join(chunks)

    async def spool(self, path: Path, on_growth: OnGrowth) -> None:
        with path.open("wb") as file:
            while not self._is_finished:
                batch, held, due = [], 0, time.monotonic() + 1  # A slow sender then holds little.
                while not self._is_finished and held < SPOOL_BYTES and time.monotonic() < due:
                    batch.append(await self._next_chunk())
                    on_growth(held := self.size - self._n_spooled)
                await asyncio.to_thread(file.writelines, batch)
                self._n_spooled = self.size
                on_growth(0)

    async def _next_chunk(self) -> bytes:
        inflater, chunk = self._inflater, b""
        if inflater and inflater.has_more:
            await asyncio.sleep(0)  # Other requests get a turn between the steps.
        else:
            # A timer would slow every small prediction, and until it starts a body holds nothing.
            is_timed = self._n_sent or not self.is_small
            message = await (self._receive_in_time() if is_timed else self.request.receive())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk = message.get("body", b"")
            self._n_sent += len(chunk)
            self._is_sent = self._is_finished = not message.get("more_body")
        if inflater:
            check_limit(self._n_sent, self.limit, "The body has", "bytes", self.setting)
            chunk = inflater.step(chunk)
            self._is_finished = self._is_sent and not inflater.has_more
            if self._is_finished:
                inflater.finish()
        self.size += len(chunk)
        check_limit(self.size, self.limit, "The body has", "bytes", self.setting)
        if self.form:
            chunk, self.charset = self.form.feed(chunk, self._is_finished), self.form.charset
        return chunk

    async def _receive_in_time(self) -> Message:
        """Waiting puts a sender behind, and its bytes make that up, but earn nothing ahead."""
        allowed = self.request.scope["state"]["service"].settings.body_wait_seconds
        pace = max(MIN_BYTES_A_SECOND, (self.size - self._n_spooled) // HOLD_SECONDS)
        started = time.monotonic()
        try:
            async with asyncio.timeout(allowed - self._seconds_behind):
                message = await self.request.receive()
        except TimeoutError:
            raise HttpError(
                408,
                "too_slow",
                f"The body fell {allowed:g} seconds behind {pace:,} bytes a second "
                "(LEASTWISE_BODY_WAIT_SECONDS). Send it again, without pausing.",
            ) from None
        made_up = len(message.get("body", b"")) / pace
        self._seconds_behind = max(self._seconds_behind + time.monotonic() - started - made_up, 0)
        return message


class _Form:
    """Streams the one file of a form, which Starlette's own parser would spool a second time."""

    def __init__(self, content_type: bytes) -> None:
        self.filename: str | None = None
        self.charset: str | None = None
        self._pieces: list[bytes] = []
        self._headers = bytearray()
        self._n_parts, self._is_whole = 0, False
        try:
            self._parser = MultipartParser(
                parse_options_header(content_type)[1].get(b"boundary", b""),
                {
                    "on_header_value": lambda data, i, j: self._headers.extend(data[i:j]),
                    "on_header_end": self._on_header,
                    "on_headers_finished": self._on_part,
                    "on_part_data": lambda data, i, j: self._pieces.append(data[i:j]),
                    "on_end": lambda: setattr(self, "_is_whole", True),
                },
            )
        except FormParserError:
            raise _bad_form("has no usable boundary") from None

    def feed(self, chunk: bytes, is_last: bool) -> bytes:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise _bad_form("is malformed") from None
        if is_last and not (self._is_whole and self._n_parts):
            raise _bad_form("has no file, or ends too soon")
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def _on_header(self) -> None:
        value = bytes(self._headers)
        self._headers.clear()
        kind, options = parse_options_header(value)
        if kind != b"form-data":
            self.charset = self.charset or charset_of(value)
            return
        if (field := options.get(b"name", b"")) != b"file":
            raise _bad_form(f"has a field {quote(field.decode(errors='replace'))}")
        filename = options.get(b"filename", b"").decode(errors="replace").replace("\0", "")
        self.filename = filename[:200] or None

    def _on_part(self) -> None:
        self._n_parts += 1
        if self._n_parts > 1:
            raise _bad_form("has more than one part")


def _bad_form(fault: str) -> InvalidError:
    way_out = "Send one part named `file`, and put options in the query string."
    return InvalidError("invalid_form", f"The multipart form {fault}. {way_out}")
