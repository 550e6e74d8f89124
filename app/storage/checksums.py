"""Checking a stored file against its SHA-256: on first use, and again whenever it changes."""

import threading
from collections import OrderedDict

from app.storage.files import FileStore

MAX_REMEMBERED = 10_000
N_LOCKS = 64


class Checksums:
    def __init__(self, store: FileStore) -> None:
        self._store = store
        self._known: OrderedDict[str, tuple[object, str]] = OrderedDict()
        self._locks = [threading.Lock() for _ in range(N_LOCKS)]

    def of(self, key: str) -> str:
        """Return the file's SHA-256 as it is now. Callers that come together read it once."""
        stamp = self._store.stamp(key)
        with self._locks[hash(key) % N_LOCKS]:
            known = self._known.get(key)
            if known is None or known[0] != stamp:
                known = stamp, self._store.sha256(key)
                self._remember(key, known)
        return known[1]

    def note(self, key: str, sha256: str) -> None:
        """Take the word of whoever has just written the file."""
        self._remember(key, (self._store.stamp(key), sha256))

    def _remember(self, key: str, known: tuple[object, str]) -> None:
        self._known[key] = known
        if len(self._known) > MAX_REMEMBERED:
            self._known.popitem(last=False)
