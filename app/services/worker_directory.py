"""The temporary directory that the worker processes of one server share."""

import hashlib
import multiprocessing
import os
import tempfile
from pathlib import Path

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def get_default_worker_directory() -> Path:
    """Return a path unique to this server, from the random key that workers inherit from it."""
    server_id = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:16]
    return Path(tempfile.gettempdir()) / f"leastwise-workers-{server_id}"


def create_worker_directory() -> Path | None:
    """Return the directory, or None if this process is not one of several workers."""
    if multiprocessing.parent_process() is None:
        return None
    directory = Path(os.environ.get(DIRECTORY_VARIABLE) or get_default_worker_directory())
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory
