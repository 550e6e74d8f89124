"""Failing fast while a server is away, so that calls do not queue behind its timeouts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.errors import UnavailableError

PATIENCE_SECONDS = 0.2


class Breaker:
    """After a failure one caller at a time tries again, and the others take its word."""

    def __init__(self, refusal: Callable[[], UnavailableError]) -> None:
        self._refusal, self._is_away, self._trying = refusal, False, threading.Lock()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        has_turn = self._is_away and self._trying.acquire(timeout=PATIENCE_SECONDS)
        try:
            if self._is_away and not has_turn:
                raise self._refusal()
            try:
                yield
            except UnavailableError:
                self._is_away = True
                raise
            self._is_away = False
        finally:
            if has_turn:
                self._trying.release()
