"""Health, under the paths that each kind of client looks at, and metrics."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from app.api.routing import ServiceDep, new_router
from app.schemas.common import Health
from app.schemas.protocols import InferenceError, Liveness, Readiness

router = new_router("Operations")

OK = Health(status="ok")


@router.get("/health/live")
@router.get("/health", include_in_schema=False)
@router.get("/ping", include_in_schema=False)
async def check_live() -> Health:
    """The process answers. Also at `/health` and `/ping`."""
    return OK


@router.get("/health/ready")
def check_ready(service: ServiceDep) -> Health:
    """The database and the store answer too."""
    service.backend.check()
    return OK


@router.get("/v2/health/live")
async def check_server_live() -> Liveness:
    """`/health/live`, as the Open Inference Protocol has it."""
    return Liveness(status="ok", live=True)


@router.get("/v2/health/ready", responses={"503": {"model": InferenceError}})
def check_server_ready(service: ServiceDep) -> Readiness:
    """`/health/ready`, as the Open Inference Protocol has it."""
    return Readiness(status=check_ready(service)["status"], ready=True)


@router.get("/metrics", response_class=PlainTextResponse)
def get_prometheus_metrics(request: Request, service: ServiceDep) -> Response:
    """For Prometheus, added up over this server's workers."""
    text = request.state.metrics.text(service.jobs.counts())
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
