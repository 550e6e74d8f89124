"""Shared memory through which a server's workers invalidate each other's cached references."""

import mmap
import secrets
import zlib
from functools import lru_cache
from pathlib import Path

SLOT_COUNT = 4096
SIZE_BYTES = 8 * SLOT_COUNT
MAX_ANNOUNCED_MODELS = 10_000


class Generations:
    """A number for each key, which changes after every change to the models of that key.

    A key is a model's name, or its id if it has none. Keys may share a slot, which only causes
    a needless query. The numbers are random rather than incremented, so writers need no lock.
    """

    def __init__(self, directory: Path | None) -> None:
        memory = mmap.mmap(-1, SIZE_BYTES) if directory is None else _map_file(directory)
        self._slots = memoryview(memory).cast("Q")
        self._advance_once = lru_cache(MAX_ANNOUNCED_MODELS)(
            lambda key, _: self.advance_generation(key)
        )

    def get(self, key: str) -> int:
        return self._slots[_get_slot_index(key)]

    def advance_generation(self, key: str) -> None:
        """Call this after a change is committed and before it is acknowledged."""
        self._slots[_get_slot_index(key)] = secrets.randbits(64)

    def announce_model(self, name: str | None, model_id: str) -> None:
        """Advance a name the first time that this process sees one of its models ready.

        The process that fitted the model may not have advanced it yet, or may be another server.
        """
        if name is not None:
            self._advance_once(name, model_id)


def _get_slot_index(key: str) -> int:
    return zlib.crc32(key.encode()) % SLOT_COUNT  # `hash` differs between processes.


def _map_file(directory: Path) -> mmap.mmap:
    with (directory / "generations").open("a+b") as file:
        # Appending never overwrites another worker's slots, and leaves no unallocated page.
        if file.tell() < SIZE_BYTES:
            file.write(bytes(SIZE_BYTES))
            file.flush()
        return mmap.mmap(file.fileno(), SIZE_BYTES)
