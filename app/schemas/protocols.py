"""The bodies of the Open Inference Protocol and of MLflow scoring."""

from functools import cached_property
from typing import Any

from pydantic import BaseModel

from app.data.options import ReadOptions
from app.jsontext import Number, Reply
from app.schemas.common import Health
from app.schemas.fit_request import RequestModel
from app.schemas.predict_options import OnInvalid, PredictOptions


class InferenceQuery(RequestModel):
    """What a refusal may advise, so that its advice can be followed."""

    on_invalid: OnInvalid = "error"
    """`null` answers null for a row that cannot be used, rather than refusing the request."""

    @cached_property
    def options(self) -> PredictOptions:
        return PredictOptions(on_invalid=self.on_invalid)


class InvocationQuery(InferenceQuery, ReadOptions):
    pass


class Liveness(Health):
    live: bool


class Readiness(Health):
    ready: bool


class ServerMetadata(Reply):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(Reply):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReadiness(Reply):
    name: str
    ready: bool


class InputTensor(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class RequestedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[InputTensor]
    outputs: list[RequestedOutput] | None = None


class OutputTensor(TensorMetadata):
    data: list[Number]


class InferenceResponse(Reply):
    model_name: str
    model_version: str
    id: str
    outputs: list[OutputTensor]


class InferenceError(Reply):
    error: str


class SplitFrame(BaseModel):
    data: list[list[Any]]
    columns: list[str | int] | None = None
    index: list[Any] | None = None


class Invocation(BaseModel):
    """Give exactly one of the first four."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[dict[str, Any]] | None = None
    instances: list[Any] | dict[str, Any] | None = None
    inputs: list[Any] | dict[str, Any] | None = None
    params: dict[str, Any] | None = None


class InvocationResult(Reply):
    predictions: list[Number]


class InvocationError(Reply):
    error_code: str
    message: str
