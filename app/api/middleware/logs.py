"""Logs as JSON lines. They hold no paths, queries, keys or exception texts, which may be users'."""

import asyncio
import logging
import sys
import time
import traceback
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

FLUSH_SECONDS = 0.05


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, Any] = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
        }
        if record.exc_info and record.exc_info[0]:
            frames = traceback.extract_tb(record.exc_info[2])
            entry["exception"] = record.exc_info[0].__name__
            entry["traceback"] = [f"{at.filename}:{at.lineno} in {at.name}" for at in frames]
        return orjson.dumps(entry).decode()


LOG_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"json": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["json"], "level": "WARNING"},
}


class RequestLog:
    """A line per request, written in batches: `logging` would cost as much as a prediction."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, id: str, method: str, route: str, status: int, seconds: float) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)
        entry = {
            "time": int(time.time() * 1e3) / 1e3,
            "level": "info",
            "message": "request",
            "request_id": id,
            "method": method,
            "route": route,
            "status": status,
            "ms": int(seconds * 1e5) / 100,
        }
        self._lines.append(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError):  # A full disk or a closed pipe must not fail a request.
            for start in range(0, len(lines), 16):  # Short writes stay whole among workers.
                sys.stderr.write(b"".join(lines[start : start + 16]).decode())
