"""The examples that Swagger UI offers. Taken in order, they run as they stand."""

from typing import Any

from app.api import pages

_HOUSES = pages.FILES["houses.csv"].read_text()
_HOUSE = {"area": 100, "age": 10, "district": "Centre"}
BINARY = {"schema": {"type": "string", "format": "binary"}}


def named(**values: Any) -> dict[str, Any]:
    return {name: {"value": value} for name, value in values.items()}


_FIT = {"dataset_id": "houses", "name": "house-prices"}
FITS = named(
    formula=_FIT | {"formula": "price ~ area + age + district"},
    columns=_FIT | {"target": "price", "test_size": 0.2},
    descent=_FIT | {"target": "price", "method": "gradient_descent"},
    lasso={"dataset_id": "houses", "target": "price", "penalty": {"kind": "lasso", "alpha": "cv"}},
    auto={"dataset_id": "houses", "target": "price", "method": "auto"},
    groups=_FIT | {"name": "by-district", "formula": "price ~ area", "group_by": ["district"]},
)
ON_HOUSES = named(houses={"dataset_id": "houses"})
HYPOTHESES = named(districts={"hypotheses": ["district[North] = district[South]", "age = 0"]})
EFFECTS = named(levels={"variable": "district"}, slope={"variable": "area"})
DATASET_NAMES = {"own": {"summary": "The file's own name", "value": ""}} | named(houses="houses")
MOVES = named(first={"version": 1}, second={"version": 2})
COMPARISON = named(versions={"models": ["house-prices:1", "house-prices"]})
INFERENCE = {
    "inputs": [
        {"name": "rows", "datatype": "BYTES", "shape": [1, 3], "data": ["100", "10", "Centre"]}
    ]
}
INVOCATION = {"dataframe_records": [_HOUSE]}


def request_body(content: dict[str, Any], *, required: bool = True) -> dict[str, Any]:
    """Describe a body that a route reads for itself."""
    return {"requestBody": {"required": required, "content": content}}


def reference(schema: str, example: Any) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{schema}"}, "example": example}


def _csv(example: str) -> dict[str, Any]:
    return {"text/csv": {"schema": {"type": "string"}, "example": example}}


# With a type of `string`, a generated TypeScript client could not pass a File.
_FILE = {"format": "binary", "contentMediaType": "application/octet-stream"}
FILES = {
    "multipart/form-data": {
        "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
    },
    "application/octet-stream": {"schema": _FILE},
}
_ONE_HOUSE = _csv("area,age,district\n100,10,Centre\n")
_JSON_HOUSES = {"rows": [{"area": 62, "price": 191}, {"area": 85, "price": 352}]}

UPLOAD_BODY = request_body(
    FILES | _csv(_HOUSES) | {"application/json": reference("JsonTable", _JSON_HOUSES)},
    required=False,
)
PREDICT_BODY = request_body(
    {"application/json": reference("JsonTable", _HOUSE)} | _ONE_HOUSE | FILES
)
INFER_BODY = request_body({"application/json": reference("InferenceRequest", INFERENCE)})
INVOCATION_BODY = request_body(
    {"application/json": reference("Invocation", INVOCATION)}
    | _ONE_HOUSE
    | {"application/vnd.apache.parquet": {"schema": _FILE}}
)
