"""Predictions."""

from functools import partial
from typing import Annotated

import numpy as np
import pyarrow as pa
from fastapi import Body, Query, Request, Response

from app.api import examples
from app.api.accept import preferred
from app.api.bodies import header
from app.api.charsets import with_charset
from app.api.routing import (
    IdempotencyKey,
    ModelRef,
    ServiceDep,
    json_response,
    new_router,
    service_of,
)
from app.api.serving import counted, serve
from app.api.waiting import Prefer, accepted, answer_job
from app.data.export import iter_csv_chunks, serialize_arrow
from app.data.few_rows import read_few_rows
from app.data.frame import Frame
from app.data.options import ReadOptions
from app.data.reading import read_frame
from app.errors import Notice
from app.modelling.prediction import row_schema, scoring
from app.modelling.prediction.flags import to_warnings
from app.modelling.prediction.intervals import interval_warnings
from app.modelling.prediction.predictor import Answer, Predictor
from app.schemas.datasets import Dataset
from app.schemas.model_requests import ScoreRequest
from app.schemas.predict_options import PredictOptions
from app.schemas.predictions import Predictions, RowSchema
from app.services import score_job

router = new_router("Predictions", "/v1/models/{ref}")

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"
OFFERS = (JSON, CSV, ARROW, ARROW_FILE)


class PredictQuery(PredictOptions, ReadOptions):
    pass


@router.post(
    "/predict",
    response_model=Predictions,
    responses={200: {"content": dict.fromkeys([CSV, ARROW], examples.BINARY)}},
    openapi_extra=examples.PREDICT_BODY,
)
async def predict(
    request: Request, ref: ModelRef, query: Annotated[PredictQuery, Query()]
) -> Response:
    """One answer per row of a table in any format. `Accept` picks JSON, CSV or Arrow."""
    limits = service_of(request).backend.limits
    media_type = preferred(header(request, b"accept"), OFFERS)

    def answer(predictor: Predictor, body: bytes, charset: str | None) -> Response:
        reading = predictor.reading(with_charset(query, charset))
        return reply(predictor, *read_frame(body, predictor.layout_for(query), reading, limits))

    def quick(predictor: Predictor, body: bytes) -> Response | None:
        read = read_few_rows(body, predictor.layout_for(query), predictor.reading(query))
        return reply(predictor, *read) if read else None

    def reply(predictor: Predictor, frame: Frame, warnings: list[Notice]) -> Response:
        found = counted(request, predictor, frame, query)
        warnings = [
            *warnings,
            *interval_warnings(predictor.model, query),
            *to_warnings(found.flags),
        ]
        if media_type == JSON:
            return _as_json(predictor, query, found, warnings)
        return _as_table(predictor, found, warnings, media_type)

    return await serve(request, ref, query, answer, quick)


@router.get("/schema", response_model=RowSchema)
def get_schema(service: ServiceDep, ref: ModelRef) -> Response:
    """The JSON Schema of a prediction row: types, levels, typical values and training ranges.

    Each property has `examples`, and `enum`, `x-levels` or `x-training-range`.
    """
    return json_response(row_schema.row_schema(service.loaded.load(ref)))


@router.post("/score", status_code=201, response_model=Dataset, responses=accepted(Dataset))
async def score_dataset(
    request: Request,
    service: ServiceDep,
    ref: ModelRef,
    spec: Annotated[ScoreRequest, Body(openapi_examples=examples.ON_HOUSES)],
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Predict every row of a stored dataset, as a job that makes a new dataset."""
    submit = partial(score_job.submit, service.jobs, service.loaded, ref, spec, idempotency_key)
    return await answer_job(request, prefer, "datasets", submit)


def _as_json(
    predictor: Predictor, options: PredictOptions, found: Answer, warnings: list[Notice]
) -> Response:
    values = found.values
    predictions, lower, upper = values if len(values) == 3 else (values[0], None, None)
    contributions = None
    if found.contributions is not None:
        contributions = [
            None if np.isnan(row[0]) else dict(zip(predictor.term_names, row, strict=True))
            for row in found.contributions.T.tolist()
        ]
    return json_response(
        {
            "model_id": predictor.id,
            "version": predictor.version,
            "estimate": predictor.estimate_for(options),
            "predictions": predictions,
            "lower": lower,
            "upper": upper,
            "contributions": contributions,
            "warnings": warnings,
        }
    )


def _as_table(predictor: Predictor, found: Answer, warnings: list[Notice], kind: str) -> Response:
    """A table has no room for warnings, so a header lists their codes."""
    columns = dict(zip(scoring.ANSWER_COLUMNS, found.values, strict=False))
    if found.contributions is not None:
        names = (f"contribution:{name}" for name in predictor.term_names)
        columns |= zip(names, found.contributions, strict=True)
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    if kind == CSV:
        content = b"".join(iter_csv_chunks(table.to_batches(), table.schema))
    else:
        content = serialize_arrow(table, as_file=kind == ARROW_FILE)
    codes = ", ".join(dict.fromkeys(warning["code"] for warning in warnings))
    headers = {"Leastwise-Model": predictor.id, "Leastwise-Warnings": codes}
    return Response(content, headers=headers, media_type=kind)
