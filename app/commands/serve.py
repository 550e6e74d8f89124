"""`leastwise serve`."""

import shutil

import uvicorn

from app.api.connection import Connection
from app.api.middleware.logs import LOG_CONFIG
from app.services.worker_directory import get_default_worker_directory
from app.settings import Settings


def run(settings: Settings, host: str, port: int, workers: int) -> None:
    try:
        uvicorn.run(
            "app.main:app",
            host=host,
            port=port,
            workers=workers,
            http=Connection,
            ws="none",
            lifespan="on",
            log_config=LOG_CONFIG,
            log_level=settings.log_level,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # Longer than a load balancer's idle timeout.
            timeout_graceful_shutdown=int(settings.sync_wait_seconds) + 5,
            timeout_worker_healthcheck=60,  # Several workers importing SciPy at once are slow.
        )
    finally:
        shutil.rmtree(get_default_worker_directory(), ignore_errors=True)
