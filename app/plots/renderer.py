"""Vega-Lite to SVG or PNG, in a process of its own.

vl-convert holds the GIL while it works, and hangs after a fork. The process starts on first use,
is stopped when idle, and ends when its input closes, so it cannot outlive the service.
"""

import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import orjson

from app.cancellation import acquire_cancellably
from app.errors import UnavailableError
from app.plots.vega import Spec

ImageFormat = Literal["svg", "png"]
WORKER = (sys.executable, "-P", str(Path(__file__).with_name("render_worker.py")))
RETIREMENT_BYTES = 6_000_000
"""The process keeps the memory that it has used, so it is replaced after this much input."""


class Renderer:
    def __init__(
        self, command: Sequence[str] = WORKER, *, timeout: float = 30, idle_seconds: float = 60
    ) -> None:
        self.command, self.timeout, self.idle_seconds = command, timeout, idle_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._idle: threading.Timer | None = None
        self._bytes_sent = 0
        self._lock = threading.RLock()

    def render(self, spec: Spec, format: ImageFormat) -> bytes:
        request = orjson.dumps([format, spec], option=orjson.OPT_SERIALIZE_NUMPY) + b"\n"
        with acquire_cancellably(self._lock):
            process = self._running()
            deadline = _after(self.timeout, process.kill)
            try:
                image = _exchange(process, request)
            except (OSError, ValueError) as error:
                self.close()
                detail = "The plot could not be drawn. Try again, or ask for format=json."
                raise UnavailableError("renderer_failed", detail) from error
            finally:
                deadline.cancel()
            self._bytes_sent += len(request)
            self._idle = _after(self.idle_seconds, self.close)
            return image

    def close(self) -> None:
        with self._lock:
            process, self._process, self._bytes_sent = self._process, None, 0
            if process is not None:
                with suppress(OSError), process:
                    process.kill()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._idle:
            self._idle.cancel()
        if self._bytes_sent > RETIREMENT_BYTES or (self._process and self._process.poll()):
            self.close()
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe)
        return self._process


def _exchange(process: subprocess.Popen[bytes], request: bytes) -> bytes:
    assert process.stdin
    assert process.stdout
    process.stdin.write(request)
    process.stdin.flush()
    size = int(process.stdout.readline())
    if len(image := process.stdout.read(size)) < size:
        raise OSError("the image was cut short")
    return image


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
