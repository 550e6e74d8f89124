"""What a serving process does before it takes requests."""

import multiprocessing
import os
import signal
import threading

import pyarrow as pa


def finish_imports() -> None:
    """Arrow imports pandas as it first converts values, which the first upload would wait for."""
    pa.array([0.0]).to_pandas()


def end_with_parent() -> None:
    """A worker whose parent was killed would hold the port, so it stops as on SIGTERM."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
