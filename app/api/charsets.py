"""The `charset` of a body's `Content-Type`."""

import codecs
from contextlib import suppress
from functools import lru_cache

from python_multipart.multipart import parse_options_header

from app.data.names import quote
from app.data.options import ReadOptions
from app.errors import HttpError, InvalidError

_SAY_NOTHING = ("", "utf-8", "utf8", "us-ascii", "binary")
"""Clients put these on any file, and text that is UTF-8 is recognised without them."""
_NOT_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


@lru_cache(maxsize=64)
def charset_of(content_type: bytes) -> str | None:
    charset = parse_options_header(content_type.lower())[1].get(b"charset", b"").decode("latin-1")
    return None if charset in _SAY_NOTHING else charset


def with_charset[AnyReadOptions: ReadOptions](
    options: AnyReadOptions, charset: str | None
) -> AnyReadOptions:
    """The `encoding` option wins."""
    if charset is None or options.encoding is not None:
        return options
    return options.model_copy(update={"encoding": _known(charset)})


def as_utf8(content: bytes, charset: str | None) -> bytes:
    if charset is None:
        return content
    try:
        return content.decode(_known(charset)).removeprefix("\ufeff").encode()
    except UnicodeError:
        detail = f"The body is not {charset} text. Correct its charset, or send UTF-8."
        raise InvalidError("bad_encoding", detail) from None


def _known(charset: str) -> str:
    with suppress(LookupError, ValueError):
        if codecs.lookup(charset).name not in _NOT_CHARSETS:
            ReadOptions(encoding=charset)  # Refuses codecs that give no text, such as zlib.
            return charset
    detail = f"The charset {quote(charset)} is not known. Name one such as utf-8 or windows-1252."
    raise HttpError(415, "unsupported_charset", detail)
