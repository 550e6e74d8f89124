"""A dask.distributed cluster as an executor. Dask itself reruns the tasks of a failed worker."""

import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from app.cancellation import raise_if_cancelled
from app.data.scanning.progress import Progress
from app.errors import UnavailableError

CONNECT_TIMEOUT_SECONDS = 4
WORKER_TIMEOUT_SECONDS = 20


class Cluster:
    """A lazily opened connection to a Dask scheduler. Failures raise UnavailableError."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            message = "LEASTWISE_DASK_SCHEDULER needs the dask extra: install leastwise[dask]."
            raise RuntimeError(message) from None
        self.address = address
        self._distributed: Any = distributed
        self._client: Any = None
        self._lock = threading.Lock()

    def wait_for_workers(self) -> int:
        """Connect if necessary, wait until there are workers, and return their thread count."""
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        try:
            while True:
                client = self._ensure_client()
                thread_counts = client.nthreads(callback_timeout=CONNECT_TIMEOUT_SECONDS)
                if thread_counts:
                    break
                if time.monotonic() > deadline:
                    raise self._build_unavailable_error("has no workers")
                raise_if_cancelled()
                time.sleep(0.2)
        except OSError as error:
            self.close()
            raise self._build_unavailable_error("cannot be reached") from error
        return int(sum(thread_counts.values()))

    def submit(self, task: Callable[[], Any]) -> Any:
        """Submit `task` and return its future.

        The task is sent pickled, so the scheduler does not need this package installed.
        """
        try:
            pickled_task = pickle.dumps(task)
            return self._ensure_client().submit(
                lambda task: pickle.loads(task)(), pickled_task, pure=False
            )
        except OSError as error:
            raise self._build_unavailable_error("cannot be reached") from error

    def wait_for_result(self, future: Any, progress: Progress) -> Any:
        """Return the result of `future`, polling for cancellation and for the loss of workers."""
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                progress.report()
                self.wait_for_workers()
            except self._distributed.KilledWorker as error:
                raise self._build_unavailable_error(
                    "keeps losing the workers that run this scan"
                ) from error
            except ImportError as error:
                raise self._build_unavailable_error(
                    "has workers without this version of Leastwise"
                ) from error
            except (CancelledError, OSError) as error:
                raise self._build_unavailable_error("was lost during the scan") from error

    def close(self) -> None:
        """Close the connection, if one is open."""
        with self._lock:
            client = self._client
            self._client = None
        if client is not None:
            with suppress(OSError):
                client.close(timeout=2)

    def _ensure_client(self) -> Any:
        with self._lock:
            if self._client is None or self._client.status != "running":
                self._client = self._distributed.Client(
                    self.address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
            return self._client

    def _build_unavailable_error(self, problem: str) -> UnavailableError:
        return UnavailableError(
            "cluster_unavailable",
            f"The Dask scheduler at {self.address} {problem}. Start the cluster, or unset "
            "LEASTWISE_DASK_SCHEDULER to work on this machine.",
        )
