"""Putting the application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from app.api.middleware.access import Access
from app.api.middleware.dispatcher import Dispatcher
from app.api.middleware.logs import RequestLog
from app.api.middleware.observer import Observer
from app.api.middleware.prometheus import PrometheusMetrics
from app.api.middleware.shortcut import PredictionShortcut
from app.api.openapi import complete_openapi
from app.api.problems import http_problem, validation_problem
from app.api.protocols import inference_protocol, mlflow
from app.api.routes import (
    aliases,
    analysis,
    datasets,
    exports,
    health,
    inference,
    models,
    plots,
    predictions,
    web,
)
from app.api.startup import end_with_parent, finish_imports
from app.services.service import Service
from app.settings import VERSION, Settings

DESCRIPTION = """Send a table, fit a linear model, learn whether it can be trusted, and predict.

**[The web page](./)** does all that without JSON.

To try it here, open **Upload dataset** and pick a file. If you pick these
[made-up houses](web/houses.csv) and choose the name `houses`, the other examples run as they stand.
Go on with **Fit model**, and then **Predict**."""

ROUTERS = [
    datasets,
    models,
    predictions,
    analysis,
    inference,
    plots,
    aliases,
    exports,
    inference_protocol,
    mlflow,
    health,
    web,
]
SHORTCUTS = ("predict", "infer", "infer_version", "invoke_model", "invoke_default_model")
# Browsers do not take `*` for these when a page sends credentials.
EXPOSED_HEADERS = [
    "Content-Disposition",
    inference_protocol.JSON_LENGTH,
    "Leastwise-Model",
    "Leastwise-Warnings",
    "Location",
    "Retry-After",
    "WWW-Authenticate",
    "X-Request-ID",
]


def create_app(settings: Settings) -> FastAPI:
    metrics, log = PrometheusMetrics(), RequestLog()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        end_with_parent()
        finish_imports()
        service = Service(settings)
        yield {"service": service, "metrics": metrics}
        await asyncio.to_thread(service.close)
        log.flush()

    app: FastAPI = FastAPIOffline(
        title="Leastwise",
        version=VERSION,
        description=DESCRIPTION,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # `Observer` does that.
        redirect_slashes=False,
        lifespan=lifespan,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: to_camel(route.name),
        exception_handlers={
            HTTPException: http_problem,
            RequestValidationError: validation_problem,
        },
        swagger_ui_parameters={
            "tryItOutEnabled": True,
            "persistAuthorization": True,
            "validatorUrl": None,
        },
    )
    for module in ROUTERS:
        app.include_router(module.router)
    routes = [route for module in ROUTERS for route in module.router.routes]
    quick = PredictionShortcut(r for r in routes if isinstance(r, APIRoute) and r.name in SHORTCUTS)
    # The last added is the outermost.
    app.add_middleware(Dispatcher, Access(settings), quick)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    request_log = log if settings.log_level == "info" else None
    app.add_middleware(Observer, settings.root_path, metrics, request_log)
    complete_openapi(app)
    return app
