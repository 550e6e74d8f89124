"""Answering a request that started a job: 201 if it ends in time, 202 if not."""

import asyncio
import re
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Header, Request, Response

from app.api.problems import RETRY_AFTER
from app.api.routing import json_response, service_of
from app.errors import NotFoundError
from app.schemas.common import Job
from app.services.datasets import catalog
from app.services.leases import UNFINISHED
from app.services.registry import models
from app.services.service import Service

Prefer = Annotated[
    str | None,
    Header(
        description="`respond-async` asks for a 202 at once, and a `Location` to poll. "
        "`wait=1` asks for that after a second."
    ),
]


def accepted(schema: type) -> dict[int | str, dict[str, Any]]:
    return {202: {"model": schema, "description": "Still running. Poll the `Location` header."}}


def created(request: Request, collection: str, body: Job) -> Response:
    location = {"Location": f"{request.scope.get('root_path', '')}/v1/{collection}/{body['id']}"}
    if body["status"] in UNFINISHED:
        return json_response(body, 202, location | RETRY_AFTER)
    return json_response(body, 201, location)


async def answer_job(
    request: Request, prefer: str | None, collection: str, submit: Callable[[], tuple[str, bool]]
) -> Response:
    service = service_of(request)
    prefer, most = (prefer or "").lower(), service.settings.sync_wait_seconds
    wait = re.search(r"\bwait=([0-9]{1,9})\b", prefer)
    seconds = min(int(wait[1]), most) if wait else 0 if "respond-async" in prefer else most
    while True:
        id, is_new = await asyncio.to_thread(submit)
        try:
            job = await _outcome(service, collection, id, is_new, seconds)
            return created(request, collection, job)
        except NotFoundError as error:
            # Another caller's job with this key has failed and gone, so this one is no retry.
            if is_new or id not in error.detail:
                raise


async def _outcome(service: Service, collection: str, id: str, is_new: bool, seconds: float) -> Job:
    record = await service.jobs.settle(collection, id, is_new, seconds)
    is_pending = record.status in UNFINISHED or (is_new and not seconds)
    if collection == "datasets":
        return catalog.describe_pending(record) if is_pending else catalog.describe(record)
    if is_pending:
        return await asyncio.to_thread(models.acknowledge, service.backend, id)
    if is_new:
        models.announce_ready_models(service.backend, [record])
        return models.describe(record)
    return await asyncio.to_thread(models.get, service.backend, id)
