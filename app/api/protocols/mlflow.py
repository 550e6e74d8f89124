"""MLflow's scoring protocol."""

from typing import Annotated, Any

import pydantic_core
from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from app.api import examples
from app.api.bodies import header
from app.api.charsets import as_utf8, with_charset
from app.api.protocols.tensors import bad_input, by_position, flatten
from app.api.routing import ModelRef, json_response, new_router, service_of
from app.api.serving import counted, serve
from app.data.frame import Frame
from app.data.options import ReadOptions
from app.data.reading import read_frame, read_parsed
from app.data.schema import BodyLimits
from app.errors import HttpError, NotFoundError
from app.modelling.prediction.predictor import Predictor
from app.schemas.protocols import InvocationError, InvocationQuery, InvocationResult
from app.settings import VERSION

router = new_router("MLflow", "", {status: {"model": InvocationError} for status in ("4XX", "503")})

JSON = b"application/json"
MEDIA_TYPES = (JSON, b"text/csv", b"application/vnd.apache.parquet")
FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")

InvocationOptions = Annotated[InvocationQuery, Query()]


@router.get("/version", response_class=PlainTextResponse)
def get_version() -> str:
    """Leastwise's version, where an MLflow server gives its own."""
    return VERSION


@router.post(
    "/v1/models/{ref}/invocations",
    response_model=InvocationResult,
    openapi_extra=examples.INVOCATION_BODY,
)
async def invoke_model(request: Request, ref: ModelRef, query: InvocationOptions) -> Response:
    media_type = header(request, b"content-type").partition(b";")[0].strip().lower()
    if media_type not in MEDIA_TYPES:
        detail = f"Content-Type must be one of {b', '.join(MEDIA_TYPES).decode()}."
        raise HttpError(415, "unsupported_media_type", detail)
    limits = service_of(request).backend.limits

    def answer(predictor: Predictor, body: bytes, charset: str | None) -> Response:
        layout = predictor.layout_for(query.options)
        reading = predictor.reading(with_charset(query, charset))
        if media_type == JSON:
            limits.check_json_size(body)
            table = _read_json(as_utf8(body, reading.encoding), predictor, reading)
            if isinstance(frame := table, Frame):
                BodyLimits.from_table_limits(limits).check_shape(frame.n_rows, 1)
            else:
                frame = read_parsed(table, layout, reading, limits)[0]
        else:
            frame, _ = read_frame(body, layout, reading, limits)
        answer = counted(request, predictor, frame, query.options)
        return json_response({"predictions": answer.values[0]})

    return await serve(request, ref, query.options, answer)


@router.post(
    "/invocations", response_model=InvocationResult, openapi_extra=examples.INVOCATION_BODY
)
async def invoke_default_model(request: Request, query: InvocationOptions) -> Response:
    """Invoke the model that `LEASTWISE_DEFAULT_MODEL` names."""
    reference = service_of(request).settings.default_model
    if reference is None:
        detail = "Set LEASTWISE_DEFAULT_MODEL, or post to /v1/models/{ref}/invocations."
        raise NotFoundError("no_default_model", detail)
    return await invoke_model(request, reference, query)


def _read_json(body: bytes, predictor: Predictor, reading: ReadOptions) -> Any:
    try:
        document = pydantic_core.from_json(body)  # It takes the NaN that pandas users send.
    except ValueError as error:
        raise bad_input(f"The body is not valid JSON: {error}.") from None
    given = [form for form in FORMS if form in document] if type(document) is dict else []
    if len(given) != 1:
        raise bad_input(f"The body must be an object with exactly one of {', '.join(FORMS)}.")
    return _table(given[0], document[given[0]], predictor, reading)


def _table(form: str, content: Any, predictor: Predictor, reading: ReadOptions) -> Any:
    """Return a list of rows, columns by name, or the frame of an unnamed array."""
    layout, names = predictor.layout, None
    if form == "dataframe_split":
        if type(content) is not dict or type(content.get("data")) is not list:
            raise bad_input("dataframe_split must be an object whose data is a list of rows.")
        content, names = content["data"], content.get("columns")
    elif type(content) is dict and form != "dataframe_records":
        return {name: _column(cells) for name, cells in content.items()}
    if type(content) is not list:
        raise bad_input(f"{form} must be a list.")
    if not content or type(content[0]) is dict:
        return content
    if type(content[0]) is list:
        cells, width = flatten(content)
    elif type(names) is list and len(names) != 1:
        raise bad_input(f"With {len(names)} columns, data must be a list of rows.")
    else:  # One row, or the one column of a simple regression.
        cells = content
        width = len(content) if names is None and len(layout.names) > 1 else 1
    if names is None or names == list(range(width)):
        return by_position(cells, width, predictor, reading)
    if type(names) is not list or len(names) != width or len(set(map(str, names))) != width:
        raise bad_input(f"columns must name each of a row's {width} cells, once.")
    return {str(name): cells[index::width] for index, name in enumerate(names)}


def _column(cells: Any) -> list[Any]:
    if type(cells) is not list:
        return [cells]
    return [cell[0] if type(cell) is list and len(cell) == 1 else cell for cell in cells]
