"""Process and thread settings that speed up scans and predictions."""

import ctypes
import gc
import os
import platform
import sys
import threading
from contextlib import suppress

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

M_ARENA_MAX = -8
BACKGROUND_NICENESS = 5  # At a lower priority, fits would be starved on a busy machine.
BUFFER_CELLS = 512
"""NumPy copies rows that are shorter than its buffer, which doubles the cost of centring them."""


def tune_process() -> None:
    """Configure garbage collection, threading and memory allocation for this process."""
    # Imported objects are permanent, so no collection needs to pause a request to traverse them.
    gc.freeze()
    gc.set_threshold(20_000)  # A small fit then finishes before a young-generation collection.
    np.setbufsize(BUFFER_CELLS)
    threadpool_limits(1, "blas")  # Scans have their own thread pool.
    sys.setswitchinterval(0.0005)  # A prediction then waits less for a fit to release the GIL.
    if platform.libc_ver()[0] == "glibc":
        # With the default, each thread's arena retains its own free memory.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    # Freeing one large allocation raises glibc's dynamic mmap threshold. Without that, each
    # block's temporary arrays are mapped anew, which costs more than the arithmetic on them.
    np.empty(30 << 20, dtype=np.uint8)


def tune_worker() -> None:
    """Lower this thread's priority, so that predictions do not wait behind a fit."""
    np.setbufsize(BUFFER_CELLS)
    if sys.platform == "linux":  # Elsewhere priority belongs to the whole process.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), BACKGROUND_NICENESS)


def release_memory() -> None:
    """Return to the operating system the free memory that Arrow's allocator and glibc retain."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
