"""A model's file: joblib, holding only a format version, arrays and builtins."""

import hashlib
import io
from typing import Any

import joblib

from app.errors import ConflictError

FORMAT = 3


def dump(content: dict[str, Any]) -> bytes:
    sink = io.BytesIO()
    joblib.dump({"format": FORMAT, **content}, sink, protocol=5)
    return sink.getvalue()


def load(data: bytes, sha256: str) -> dict[str, Any]:
    """Loading a pickle runs code, so only the very bytes that were written are loaded."""
    if hashlib.sha256(data).hexdigest() != sha256:
        raise damaged("does not match its checksum")
    content: dict[str, Any] = joblib.load(io.BytesIO(data))
    if content["format"] > FORMAT:
        raise ConflictError(
            "newer_format", "A newer Leastwise wrote this model. Upgrade to use it."
        )
    return content


def damaged(how: str) -> ConflictError:
    return ConflictError(
        "corrupt_artifact",
        f"The model's file {how}, so it was not loaded. Restore it from a backup, or fit again.",
    )
