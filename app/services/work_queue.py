"""Bounding the work that requests bring: a few at once, a queue, and a refusal past that."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from app.cancellation import cancel_on
from app.data.scanning.tuning import tune_worker
from app.errors import OverloadedError


class WorkQueue:
    """Used only from the event loop, so it needs no lock."""

    def __init__(self, name: str, at_once: int, queue: int) -> None:
        self.name, self.room, self.held = name, at_once + queue, 0.0
        self._threads = ThreadPoolExecutor(at_once, name, tune_worker)
        # Work waits here, since the executor's own queue would keep a cancelled request's body.
        self._idle_threads = asyncio.Semaphore(at_once)

    @contextmanager
    def admit(self, places: float = 1) -> Iterator[Callable[[float], None]]:
        """Yield a way to hold another number of places, for a request that is still arriving."""
        own = 0.0

        def hold(wanted: float) -> None:
            nonlocal own
            others = self.held - own
            if wanted > own and others and others + wanted > self.room:
                detail = f"Too many {self.name} are waiting (LEASTWISE_MAX_QUEUED_REQUESTS)."
                raise OverloadedError("overloaded", f"{detail} Try again shortly.")
            self.held, own = others + wanted, wanted

        hold(places)
        try:
            yield hold
        finally:
            hold(0)

    async def run_admitted[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work` in a thread. If this call is cancelled, so is the work, running or queued."""
        cancellation = threading.Event()
        with cancel_on(cancellation):
            context = contextvars.copy_context()
        async with self._idle_threads:
            future = asyncio.wrap_future(self._threads.submit(context.run, work, *arguments))
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                cancellation.set()
                await asyncio.gather(future, return_exceptions=True)  # The thread is still busy.
                raise
        return future.result()

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        with self.admit():
            return await self.run_admitted(work, *arguments)
