"""Exporting and importing models."""

from typing import Annotated

from fastapi import Query, Request, Response

from app.api import examples
from app.api.bodies import RequestBody
from app.api.charsets import as_utf8
from app.api.routing import IdempotencyKey, ModelRef, ServiceDep, new_router
from app.api.serving import PLACE_BYTES
from app.api.waiting import created
from app.modelling.export.bundle import get_max_bundle_bytes
from app.schemas.exports import ExportRequest
from app.schemas.fit_request import ModelName
from app.schemas.models import Model
from app.services import bundles

router = new_router("Shipping", "/v1/models")
FILES = {
    "bundle": ("application/json", "json"),
    "sql": ("application/sql", "sql"),
    "javascript": ("text/javascript", "mjs"),
}
_OBJECT = {"application/json": {"schema": {"type": "object"}}}
_CODE = {kind: {"schema": {"type": "string"}} for kind, _ in FILES.values()}


@router.get("/{ref}/export", responses={200: {"content": _CODE | _OBJECT}})
async def export_model(
    service: ServiceDep, ref: ModelRef, query: Annotated[ExportRequest, Query()]
) -> Response:
    """A bundle for another deployment, or code that predicts as the service does."""
    fit, (kind, suffix) = service.fit(ref), FILES[query.format]
    content = await service.analyses.run(bundles.export, fit, query)
    model = fit.predictor
    name = f"{model.name}-{model.version}" if model.name else model.id
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.{suffix}"',
        "X-Content-Type-Options": "nosniff",
    }
    return Response(content, 200, headers, kind if suffix == "json" else f"{kind}; charset=utf-8")


@router.post(
    "/import",
    status_code=201,
    response_model=Model,
    openapi_extra=examples.request_body(examples.FILES | _OBJECT),
)
async def import_model(
    request: Request,
    service: ServiceDep,
    name: ModelName | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Take a bundle from **Export model**. It predicts, with intervals, and has no dataset."""
    body = RequestBody(request, get_max_bundle_bytes(service.settings), "MAX_BODY_BYTES")
    with service.uploads.admit(0) as hold:
        content = as_utf8(await body.read(lambda size: hold(size / PLACE_BYTES)), body.charset)
        hold(1 + body.size // PLACE_BYTES)
        model = await service.uploads.run_admitted(
            bundles.import_bundle, service.loaded, content, name, idempotency_key
        )
    return created(request, "models", model)
