"""Turning a library's complaint about bad bytes into a refusal."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from app.data.names import quote
from app.errors import InvalidError


@contextmanager
def refusing_damage(*kinds: type[Exception]) -> Iterator[None]:
    """Refuse the file on errors of these kinds. A fault of the disk or the network passes."""
    caught: tuple[type[Exception], ...] = (*kinds, OSError)
    try:
        yield
    except caught as error:
        # Bad bytes also show as an OSError without a number, or as a seek before the start.
        is_bad_bytes = type(error) is OSError and error.errno in (None, errno.EINVAL)
        if not (isinstance(error, kinds) or is_bad_bytes):
            raise
        raise InvalidError(
            "damaged_file",
            f"The file is damaged or cut short: {quote(str(error).strip())}. Save it again, and "
            "send it as binary (with curl, --data-binary).",
        ) from error
