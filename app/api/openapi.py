"""What FastAPI cannot see for the OpenAPI document, and what client generators misread."""

from typing import Any

import orjson
from fastapi import FastAPI
from pydantic import TypeAdapter

from app.api.examples import DATASET_NAMES
from app.api.middleware.access import OPEN
from app.errors import Problem
from app.schemas.predictions import JsonTable
from app.schemas.protocols import InferenceRequest, Invocation


def complete_openapi(app: FastAPI) -> None:
    """Add the keys, and the bodies that routes read for themselves."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        if "security" not in document:
            unseen = [Problem, JsonTable, InferenceRequest, Invocation]
            _, found = TypeAdapter.json_schemas(
                [(body, "validation", TypeAdapter(body)) for body in unseen],
                ref_template="#/components/schemas/{model}",
            )
            components = document["components"]
            components["schemas"] = found["$defs"] | components["schemas"]
            for schema in components["schemas"].values():
                _describe_defaults(schema)
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            upload = document["paths"]["/v1/datasets"]["post"]["parameters"]
            next(each for each in upload if each["name"] == "name")["examples"] = DATASET_NAMES
            document["security"] = [{"key": []}, {}]
            for path in filter(OPEN.fullmatch, document["paths"]):
                document["paths"][path]["get"]["security"] = []
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _describe_defaults(schema: dict[str, Any]) -> None:
    """openapi-typescript makes a field with a `default` required, so that goes into words."""
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) is not None:
            words = f"Default: `{orjson.dumps(default).decode()}`."
            field["description"] = f"{field.get('description', '')} {words}".lstrip()
