"""Cooperative cancellation: long computations poll the event of the job or request they serve."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOCK_POLL_SECONDS = 0.05

_cancellation_event: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class CancelledError(Exception):
    """The job was deleted, or the request's caller disconnected."""


@contextmanager
def cancel_on(event: threading.Event) -> Iterator[None]:
    """Make `raise_if_cancelled` raise, in this context and its copies, once `event` is set."""
    token = _cancellation_event.set(event)
    try:
        yield
    finally:
        _cancellation_event.reset(token)


def raise_if_cancelled() -> None:
    """Stop work that has been cancelled. Call it in each iteration of a loop that can be long."""
    event = _cancellation_event.get()
    if event is not None and event.is_set():
        raise CancelledError


@contextmanager
def acquire_cancellably(lock: threading.Lock | threading.RLock) -> Iterator[None]:
    """Hold `lock`, unless the work is cancelled before it is acquired."""
    raise_if_cancelled()
    while not lock.acquire(timeout=LOCK_POLL_SECONDS):
        raise_if_cancelled()
    try:
        yield
    finally:
        lock.release()
