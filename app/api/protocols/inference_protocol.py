"""The Open Inference Protocol, version 2, over REST."""

from functools import partial
from typing import Annotated, Any

from fastapi import Path, Query, Request, Response

from app.api import examples
from app.api.bodies import header
from app.api.charsets import as_utf8
from app.api.middleware.logs import request_id
from app.api.protocols.tensors import bad_input, parse_tensors, tensor_frame
from app.api.routing import ServiceDep, json_response, new_router, service_of
from app.api.serving import counted, serve
from app.data.schema import TableLimits
from app.jsontext import to_json
from app.modelling.prediction.predictor import Predictor
from app.schemas.protocols import (
    InferenceError,
    InferenceQuery,
    InferenceResponse,
    ModelMetadata,
    ModelReadiness,
    ServerMetadata,
)
from app.services.registry import models
from app.services.service import Service
from app.settings import VERSION

_ERRORS = {status: {"model": InferenceError} for status in ("4XX", "503")}
router = new_router("Open Inference Protocol", "/v2", _ERRORS)

OUTPUT = "predict"
JSON_LENGTH = "Inference-Header-Content-Length"
DATATYPES = {"number": "FP64", "boolean": "BOOL"}

InferenceOptions = Annotated[InferenceQuery, Query()]
ServedName = Annotated[str, Path(openapi_examples=examples.named(name="house-prices"))]
Version = Annotated[
    str,
    Path(
        description="A version's number, or an alias.", openapi_examples=examples.named(first="1")
    ),
]


@router.get("")
def get_server_metadata() -> ServerMetadata:
    return ServerMetadata(name="leastwise", version=VERSION, extensions=["binary_tensor_data"])


@router.get("/models/{name}", response_model=ModelMetadata)
def get_model_metadata(service: ServiceDep, name: ServedName) -> Response:
    return _metadata(service, name, name)


@router.get("/models/{name}/versions/{version}", response_model=ModelMetadata)
def get_version_metadata(service: ServiceDep, name: ServedName, version: Version) -> Response:
    return _metadata(service, name, _reference(name, version))


@router.get("/models/{name}/ready", response_model=ModelReadiness)
def check_model_ready(service: ServiceDep, name: ServedName) -> Response:
    service.loaded.load(name)
    return json_response({"name": name, "ready": True})


@router.get("/models/{name}/versions/{version}/ready", response_model=ModelReadiness)
def check_version_ready(service: ServiceDep, name: ServedName, version: Version) -> Response:
    service.loaded.load(_reference(name, version))
    return json_response({"name": name, "ready": True})


@router.post(
    "/models/{name}/infer", response_model=InferenceResponse, openapi_extra=examples.INFER_BODY
)
async def infer(request: Request, name: ServedName, query: InferenceOptions) -> Response:
    """Send a tensor per named column, or one [n, k] tensor in the order of the model's schema."""
    return await serve(request, name, query.options, partial(_infer, request, name, query))


@router.post(
    "/models/{name}/versions/{version}/infer",
    response_model=InferenceResponse,
    openapi_extra=examples.INFER_BODY,
)
async def infer_version(
    request: Request, name: ServedName, version: Version, query: InferenceOptions
) -> Response:
    reference = _reference(name, version)
    return await serve(request, reference, query.options, partial(_infer, request, name, query))


def _reference(name: str, version: str) -> str:
    return f"{name}{':' if version.isdecimal() else '@'}{version}"


def _metadata(service: Service, name: str, reference: str) -> Response:
    predictor = service.loaded.load(reference)
    versions = models.ready_versions(service.backend, predictor.name) if predictor.name else []
    inputs = [
        {"name": column.name, "datatype": DATATYPES.get(column.type, "BYTES"), "shape": [-1, 1]}
        for column in predictor.layout.columns
    ]
    return json_response(
        {
            "name": name,
            "versions": list(map(str, versions)),
            "platform": "leastwise",
            "inputs": inputs,
            "outputs": [{"name": OUTPUT, "datatype": "FP64", "shape": [-1, 1]}],
        }
    )


def _infer(
    request: Request,
    name: str,
    query: InferenceQuery,
    predictor: Predictor,
    body: bytes,
    charset: str | None,
) -> Response:
    json_length = header(request, b"inference-header-content-length")
    limits = service_of(request).backend.limits
    document, binary = _parse(body, json_length, charset, limits)
    frame = tensor_frame(document.get("inputs"), binary, predictor, query.options, limits)
    values = counted(request, predictor, frame, query.options).values[0]
    output: dict[str, Any] = {"name": OUTPUT, "shape": [len(values), 1], "datatype": "FP64"}
    reply = {
        "model_name": name,
        "model_version": str(predictor.version or ""),
        "id": document.get("id") or request_id.get(),
        "outputs": [output],
    }
    if not _wants_binary(document):
        output["data"] = values
        return json_response(reply)
    tensor = values.astype("<f8", copy=False).tobytes()
    output["parameters"] = {"binary_data_size": len(tensor)}
    head = to_json(reply)
    return Response(head + tensor, 200, {JSON_LENGTH: str(len(head))}, "application/octet-stream")


def _wants_binary(document: dict[str, Any]) -> bool:
    """An output's own choice overrides the request's."""
    wanted = _flag(document, "binary_data_output", False)
    outputs = document.get("outputs")
    return _flag(outputs[0], "binary_data", wanted) if outputs else wanted


def _flag(owner: dict[str, Any], name: str, default: bool) -> bool:
    parameters = owner.get("parameters") or {}
    value = parameters.get(name, default) if type(parameters) is dict else None
    if type(value) is not bool:
        raise bad_input(f"parameters must be an object, and its {name} true or false.")
    return value


def _parse(
    body: bytes, json_length: bytes, charset: str | None, limits: TableLimits
) -> tuple[dict[str, Any], memoryview]:
    """Return the request's JSON, and any binary tensors after it."""
    try:
        length = int(json_length) if json_length else len(body)
        limits.check_json_size(text := as_utf8(body[:length], charset))
        document = parse_tensors(text)
    except ValueError:
        detail = f"The body, or its first {JSON_LENGTH} bytes, must be JSON."
        raise bad_input(detail) from None
    if type(document) is not dict or not isinstance(document.get("id"), str | None):
        raise bad_input("The request must be an object, and its id a string.")
    outputs = document.get("outputs") or []
    if type(outputs) is not list or any(
        type(o) is not dict or o.get("name") != OUTPUT for o in outputs
    ):
        raise bad_input(f"The only output is named {OUTPUT}.")
    return document, memoryview(body)[length:]
