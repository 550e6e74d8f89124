"""Bytes to text."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import chardet

from app.data.readers.raw import Opener
from app.data.schema import check_limit
from app.errors import InvalidError, Notice, notice

_EXAMINED_BYTES = 16 << 20
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@dataclass(frozen=True, slots=True)
class Text:
    opener: Opener
    encoding: str
    notices: list[Notice]

    @classmethod
    def of(cls, opener: Opener, encoding: str | None) -> Text:
        if encoding is not None:
            return cls(opener, encoding, [])
        with opener() as file:
            start = file.read(_EXAMINED_BYTES)
        found = chardet.detect(start, max_bytes=_EXAMINED_BYTES, include_encodings=_ENCODINGS)
        encoding = (found["encoding"] or "ascii").lower().replace("ascii", "utf-8")
        message = f"The text was read as {encoding}. Set encoding if letters look wrong."
        usual = encoding.startswith("utf-8")
        return cls(opener, encoding, [] if usual else [notice("encoding_assumed", message)])

    def start(self, size: int) -> str:
        """Return the first `size` characters."""
        return next(self._read(lambda file: file.read(size)), "")

    def chunks(self, size: int, longest_line: int, *wording: str) -> Iterator[str]:
        """Yield whole lines, about `size` characters at a time, each line ending in "\\n".

        A longer line is refused, with `wording` as `at_most` takes it.
        """

        def read(file: io.TextIOWrapper) -> str:
            chunk, rest = file.read(size), file.readline(longest_line + 1)
            check_limit(len(rest), longest_line, *wording)
            chunk += rest
            return chunk + "\n" if chunk and not chunk.endswith("\n") else chunk

        return self._read(read)

    def _read(self, read: Callable[[io.TextIOWrapper], str]) -> Iterator[str]:
        try:
            with io.TextIOWrapper(self.opener(), self.encoding) as file:
                piece = read(file).removeprefix("\ufeff")
                while piece:
                    yield piece
                    piece = read(file)
        except UnicodeError as error:
            raise InvalidError(
                "bad_encoding",
                f"The file is not {self.encoding} text ({getattr(error, 'reason', error)}). Name "
                "its encoding with the encoding option, or save it as UTF-8.",
            ) from error
