"""The bulk of a large bundle as base64 strings, which take little memory to parse."""

import base64
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from app.jsontext import Body

PREFIX = "base64:"
MAX_PLAIN_CELLS = 10_000
MAX_LABELS = 2_000_000
DTYPES = ("<f8", "<f4")
_PACKED = re.compile(b'"' + PREFIX.encode() + b'[A-Za-z0-9+/=]*+"')


def pack_bytes(content: bytes) -> str:
    return PREFIX + base64.b64encode(content).decode()


def unpack_bytes(text: Any) -> bytes:
    if not (isinstance(text, str) and text.startswith(PREFIX)):
        raise ValueError(f"give a string that starts with {PREFIX}")
    return base64.b64decode(text.removeprefix(PREFIX), validate=True)


def pack_array(array: np.ndarray) -> Any:
    """Return nested lists, or for a large array its shape, type and bytes."""
    if array.size <= MAX_PLAIN_CELLS:
        return array.tolist()
    dtype = "<f4" if array.dtype == np.float32 else "<f8"
    return {"shape": array.shape, "dtype": dtype, "data": pack_bytes(array.astype(dtype).tobytes())}


def unpack_array(packed: Body) -> np.ndarray:
    if packed.keys() != {"shape", "dtype", "data"} or packed["dtype"] not in DTYPES:
        raise ValueError(f"give a shape, data, and a dtype of {' or '.join(DTYPES)}")
    return np.frombuffer(unpack_bytes(packed["data"]), packed["dtype"]).reshape(packed["shape"])


def pack_labels(labels: Sequence[str]) -> Any:
    """Return a list, or for many labels their concatenation and their lengths in characters."""
    if len(labels) <= MAX_PLAIN_CELLS:
        return labels
    return {
        "lengths": np.array(list(map(len, labels))),
        "text": pack_bytes("".join(labels).encode()),
    }


def unpack_labels(packed: Any) -> Any:
    """Return the labels of `pack_labels`. Anything else is returned as it is."""
    if not (isinstance(packed, dict) and "lengths" in packed):
        return packed
    lengths = unpack_array(packed["lengths"])
    if lengths.size > MAX_LABELS:
        raise ValueError(f"give at most {MAX_LABELS:,} labels")
    text = unpack_bytes(packed["text"]).decode()
    boundaries = np.append(0, np.cumsum(lengths.astype(np.int64))).tolist()
    return [text[start:stop] for start, stop in pairwise(boundaries)]


def count_plain_bytes(document: bytes) -> int:
    """Return the size of a JSON document without its base64 strings."""
    packed_size = sum(match.end() - match.start() for match in _PACKED.finditer(document))
    return len(document) - packed_size
