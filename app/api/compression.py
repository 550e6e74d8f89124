"""Undoing a body's `Content-Encoding`, a short step at a time."""

import zlib

from app.data.names import quote
from app.errors import HttpError, InvalidError, TooLargeError

STEP_BYTES = 256 << 10
MAX_RATIO, TRUSTED_BYTES = 500, 64 << 20
"""Runs of one byte pack 1,000 to 1, and must not fill gigabytes before they are refused."""


class Inflater:
    def __init__(self, coding: str) -> None:
        self.coding, self._pending = coding, b""
        self._stream: zlib._Decompress | None = None
        self._n_packed = self._n_unpacked = 0
        self._was_cut = False

    @classmethod
    def of(cls, content_encoding: bytes) -> Inflater | None:
        named = content_encoding.decode("latin-1").lower().replace(",", " ").split()
        match [coding for coding in named if coding != "identity"]:
            case []:
                return None
            case ["gzip" | "x-gzip" | "deflate" as coding]:
                return cls(coding)
        detail = f"Content-Encoding {quote(', '.join(named))} is not read. Use gzip or deflate."
        raise HttpError(415, "unsupported_content_encoding", detail)

    @property
    def has_more(self) -> bool:
        return bool(self._pending) or self._was_cut

    def step(self, packed: bytes) -> bytes:
        """Take in `packed`, and return the next piece. Call again while it `has_more`."""
        self._pending += packed
        self._n_packed += len(packed)
        if not self.has_more:
            return b""
        if self._stream is None or self._stream.eof:  # A gzip file may have several members.
            self._stream = zlib.decompressobj(self._window_bits())
        try:
            piece = self._stream.decompress(self._pending, STEP_BYTES)
        except zlib.error as error:
            raise self._damaged(str(error).rpartition(": ")[2]) from None
        has_ended = self._stream.eof
        self._pending = self._stream.unused_data if has_ended else self._stream.unconsumed_tail
        self._was_cut = len(piece) == STEP_BYTES and not has_ended
        self._n_unpacked += len(piece)
        if self._n_unpacked > max(TRUSTED_BYTES, MAX_RATIO * (self._n_packed - len(self._pending))):
            detail = f"The body unpacks to over {MAX_RATIO} times its size. Send it uncompressed."
            raise TooLargeError("too_large", detail)
        return piece

    def finish(self) -> None:
        if self._stream is None or not self._stream.eof:
            raise self._damaged("it ends too soon")

    def _window_bits(self) -> int:
        if self.coding != "deflate":
            return 16 + zlib.MAX_WBITS
        # Some clients leave out the zlib wrapper, whose first byte names the method.
        return zlib.MAX_WBITS if self._pending[0] & 0xF == zlib.DEFLATED else -zlib.MAX_WBITS

    def _damaged(self, fault: str) -> InvalidError:
        detail = f"The body is not whole {self.coding} data ({fault})."
        way_out = "Send it again, or correct Content-Encoding."
        return InvalidError("bad_content_encoding", f"{detail} {way_out}")
