"""Parallel execution of scan tasks, with ordered results and a bounded number in flight."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import joblib

from app.data.scanning.cluster import Cluster
from app.data.scanning.progress import Progress
from app.data.scanning.tuning import tune_worker
from app.settings import Settings

BLOCK_CELLS = 900_000
MIN_BLOCK_ROWS = 2_048
MAX_BLOCK_ROWS = 32_768


class Scanner:
    """Runs scan tasks on a thread pool, or on a Dask cluster if the dataset is large."""

    def __init__(self, settings: Settings, scratch_directory: Path | None = None) -> None:
        self.settings = settings
        self.scratch_directory = scratch_directory
        self.n_threads = settings.scan_threads or joblib.cpu_count()
        self._thread_pool = ThreadPoolExecutor(self.n_threads, "scan", tune_worker)
        self.cluster = Cluster(settings.dask_scheduler) if settings.dask_scheduler else None

    def compute_block_rows(self, column_count: int, multiplier: int = 1) -> int:
        """Return the rows per block: enough to amortize Python's overhead, yet within the cache."""
        if self.settings.block_rows:
            return self.settings.block_rows
        cached_rows = BLOCK_CELLS // (column_count + 1)
        clamped_rows = min(max(cached_rows, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
        power_of_two = 1 << (clamped_rows.bit_length() - 1)
        return multiplier * power_of_two

    def select_cluster(self, dataset_rows: int) -> Cluster | None:
        """Return the cluster if a dataset of `dataset_rows` rows is large enough to use it."""
        return self.cluster if dataset_rows >= self.settings.dask_min_rows else None

    def map[T](
        self, tasks: Sequence[Callable[[], T]], dataset_rows: int, progress: Progress
    ) -> Iterator[T]:
        """Run `tasks` in parallel, and yield their results in order."""
        cluster = self.select_cluster(dataset_rows)
        if len(tasks) == 1 and not cluster:
            progress.report()
            yield tasks[0]()
            return
        submit = cluster.submit if cluster else self._submit_to_thread
        thread_count = cluster.wait_for_workers() if cluster else self.n_threads
        max_pending = 2 * thread_count
        pending = deque(map(submit, tasks[:max_pending]))
        try:
            for index in range(len(tasks)):
                progress.report(index / len(tasks))
                if cluster:
                    result = cluster.wait_for_result(pending[0], progress)
                else:
                    result = pending[0].result()
                pending.popleft()
                if index + max_pending < len(tasks):
                    pending.append(submit(tasks[index + max_pending]))
                yield result
        finally:
            for future in pending:
                future.cancel()

    def _submit_to_thread[T](self, task: Callable[[], T]) -> Future[T]:
        """Run `task` in a copy of the caller's context, so that it is cancelled with the caller."""
        return self._thread_pool.submit(contextvars.copy_context().run, task)

    def close(self) -> None:
        """Cancel the queued tasks, and disconnect from the cluster."""
        self._thread_pool.shutdown(wait=False, cancel_futures=True)
        if self.cluster:
            self.cluster.close()
