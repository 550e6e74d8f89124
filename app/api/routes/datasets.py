"""Datasets."""

import asyncio
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.api import examples
from app.api.bodies import SPOOL_BYTES, RequestBody, declared_size
from app.api.charsets import with_charset
from app.api.routing import (
    Cursor,
    DatasetRef,
    IdempotencyKey,
    Limit,
    ServiceDep,
    analyse,
    json_response,
    new_router,
)
from app.api.waiting import Prefer, accepted, answer_job, created
from app.data.options import ReadOptions
from app.errors import InvalidError
from app.modelling.exploration import correlations, profile, rows
from app.schemas.datasets import (
    CorrelationKind,
    Correlations,
    Dataset,
    DatasetPage,
    Profile,
    RowPage,
)
from app.schemas.fit_request import DatasetName
from app.services.datasets import catalog, imports, uploads

router = new_router("Datasets", "/v1/datasets")

DOWNLOADS = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class UploadQuery(ReadOptions):
    name: DatasetName | None = None
    """A name by which to refer to it. By default, a picked file's own."""
    source: str | None = Field(None, max_length=1_000)
    """Instead of a body: a Parquet file or folder under `imports/` in the store."""
    extends: DatasetName | None = Field(None, min_length=1)
    """A dataset whose rows come first. The body is read as that one was, and takes its name."""


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    responses=accepted(Dataset),
    openapi_extra=examples.UPLOAD_BODY,
)
async def upload_dataset(
    request: Request,
    service: ServiceDep,
    query: Annotated[UploadQuery, Query()],
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Store a table: CSV, TSV, xlsx, Parquet, Arrow, JSON or JSON Lines, raw or in a form."""
    options = ReadOptions(**query.model_dump(exclude={"name", "source", "extends"}))
    if query.source is not None:
        if declared_size(request, 1):
            raise InvalidError("invalid_request", "Send a body or a source, not both.")
        if query.extends:
            raise InvalidError(
                "invalid_request", "extends takes the new rows as a body, not a source."
            )
        submit = partial(
            imports.submit, service.jobs, query.source, query.name, options, idempotency_key
        )
        return await answer_job(request, prefer, "datasets", submit)
    if query.extends:  # Before a large body is waited for
        await asyncio.to_thread(catalog.find, service.backend, query.extends)
    body = RequestBody(request, service.settings.max_upload_bytes, "MAX_UPLOAD_BYTES")
    with service.uploads.admit(0) as hold, service.backend.scratch() as path:
        # Until it is whole, only its buffer takes up a place, so a slow upload keeps nobody out.
        await body.spool(path, lambda held: hold(min(held / SPOOL_BYTES, 1)))
        hold(1)
        options = with_charset(options, body.charset)
        name = query.name or (body.form.filename if body.form and not query.extends else None)
        upload = path, name, options, idempotency_key, query.extends
        stored = await service.uploads.run_admitted(uploads.store_upload, service.backend, *upload)
    return created(request, "datasets", stored)


@router.get("", response_model=DatasetPage)
def list_datasets(
    service: ServiceDep,
    name: DatasetName | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    return json_response(catalog.list_page(service.backend, name, limit, cursor))


@router.get("/{id}", response_model=Dataset)
def get_dataset(service: ServiceDep, id: DatasetRef) -> Response:
    return json_response(catalog.get(service.backend, id))


@router.delete("/{id}", status_code=204)
def delete_dataset(service: ServiceDep, id: str) -> None:
    """Delete a dataset that no model uses, or cancel the job that is making it."""
    service.delete_dataset(id)


@router.get("/{id}/rows", response_model=RowPage)
async def get_rows(
    service: ServiceDep,
    id: DatasetRef,
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """Rows as they were read, with dates in ISO 8601. A page holds at most a million cells."""
    return await analyse(service, service.ask, rows.read_rows, id, offset, limit)


@router.get(
    "/{id}/download",
    response_class=StreamingResponse,
    responses={200: {"content": dict.fromkeys(DOWNLOADS.values(), examples.BINARY)}},
)
def download_dataset(
    service: ServiceDep, id: DatasetRef, format: Literal["csv", "parquet"] = "csv"
) -> Response:
    """Stream the whole dataset."""
    dataset = catalog.open_dataset(service.backend, id)
    headers = {"Content-Disposition": f'attachment; filename="{dataset.id}.{format}"'}
    return StreamingResponse(rows.download(dataset, format), 200, headers, DOWNLOADS[format])


@router.get("/{id}/profile", response_model=Profile)
async def get_profile(service: ServiceDep, id: DatasetRef) -> Response:
    """Summary statistics of every column."""
    return await analyse(service, service.ask, profile.profile, id)


@router.get("/{id}/correlations", response_model=Correlations)
async def get_correlations(
    service: ServiceDep,
    id: DatasetRef,
    columns: Annotated[
        str | None, Query(description="Comma-separated. By default, all numeric ones.")
    ] = None,
    method: CorrelationKind = "pearson",
) -> Response:
    """Each pair of columns is taken over the rows that have both."""
    work = correlations.correlations
    return await analyse(service, service.ask, work, id, columns, method)
