"""Fitting, finding and deleting models."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Body, Query, Request, Response

from app.api import examples
from app.api.routing import (
    Cursor,
    IdempotencyKey,
    Limit,
    ModelRef,
    ServiceDep,
    json_response,
    new_router,
)
from app.api.waiting import Prefer, accepted, answer_job
from app.schemas.common import JobStatus
from app.schemas.fit_request import DatasetName, FitRequest, Name
from app.schemas.models import History, Model, ModelPage, Pruned, SplitMetrics
from app.services import fit_job
from app.services.registry import models

router = new_router("Models", "/v1/models")


@router.post("", status_code=201, response_model=Model, responses=accepted(Model))
async def fit_model(
    request: Request,
    service: ServiceDep,
    spec: Annotated[FitRequest, Body(openapi_examples=examples.FITS)],
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Fit a linear model to a stored dataset, and check its assumptions."""
    submit = partial(fit_job.submit, service.jobs, spec, idempotency_key)
    return await answer_job(request, prefer, "models", submit)


@router.get("", response_model=ModelPage)
def list_models(
    service: ServiceDep,
    name: DatasetName | None = None,
    dataset_id: Annotated[
        DatasetName | None, Query(description="An id, or a name for every dataset of that name.")
    ] = None,
    status: JobStatus | None = None,
    view: Literal["full", "brief"] = "full",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    filters = {"name": name, "dataset_id": dataset_id, "status": status}
    page = models.list_page(service.backend, filters, limit, cursor, brief=view == "brief")
    return json_response(page)


@router.delete("", response_model=Pruned)
def prune_models(
    service: ServiceDep, name: Name, keep_last: Annotated[int, Query(ge=0, le=10**9)]
) -> Response:
    """Delete a name's older versions. Those with an alias are spared."""
    return json_response(service.prune(name, keep_last))


@router.get("/{ref}", response_model=Model)
def get_model(service: ServiceDep, ref: ModelRef) -> Response:
    return json_response(models.get(service.backend, ref))


@router.delete("/{ref}", status_code=204)
def delete_model(service: ServiceDep, ref: str) -> None:
    """Delete one version, or cancel its fit. A bare name is refused."""
    service.delete_model(ref)


@router.get("/{ref}/metrics", response_model=SplitMetrics)
def get_metrics(service: ServiceDep, ref: ModelRef) -> Response:
    """Errors on the training rows, the test rows, and leaving each row out."""
    return json_response(models.find_ready(service.backend, ref).result["metrics"])


@router.get("/{ref}/history", response_model=History)
def get_history(service: ServiceDep, ref: ModelRef) -> Response:
    """The cost at each epoch of a gradient descent, from epoch 0."""
    return json_response(service.fit(ref).history())
