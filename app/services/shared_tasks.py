"""One task for all the callers that need the same result."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any


class SharedTasks[T]:
    """Runs one task per key, for as long as any caller awaits it."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[T]] = {}
        self._waiter_counts = Counter[str]()

    async def run(self, key: str, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Return the result of the task for `key`, calling `start` if there is none yet."""
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(start())
        task = self._tasks[key]
        self._waiter_counts[key] += 1
        try:
            await asyncio.wait([task])  # Unlike `await task`, this passes on no cancellation.
            return task.result()
        finally:
            self._waiter_counts[key] -= 1
            if not self._waiter_counts[key]:
                del self._waiter_counts[key]
                self._tasks.pop(key).cancel()
