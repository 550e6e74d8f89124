"""JSON, as it is stored and sent."""

from typing import Annotated, Any, TypeVar

import orjson
from pydantic import ConfigDict, GetPydanticSchema, with_config
from pydantic_core.core_schema import nullable_schema
from typing_extensions import TypedDict

Body = dict[str, Any]
"""JSON of no fixed shape: a row's values, a job's stored request, or part of a schema."""

T = TypeVar("T")
Nullable = Annotated[T, GetPydanticSchema(lambda kind, schema_of: nullable_schema(schema_of(kind)))]
"""A caller may be sent null, where the code that makes the value has none to handle."""

Number = Nullable[float]
"""NaN, and so null, where it is undefined; a warning says why."""


@with_config(ConfigDict(extra="forbid", use_attribute_docstrings=True))
class Reply(TypedDict):
    pass


def to_json(value: Any) -> bytes:
    """Strict JSON: NaN and infinities become null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def as_stored[T](value: T) -> T:
    """Return what a database would give back: builtins, with None for NaN."""
    stored: T = orjson.loads(to_json(value))
    return stored


def shaped_as(kind: type) -> GetPydanticSchema:
    """Describe JSON that was stored from a `kind`, and is not validated again."""
    return GetPydanticSchema(lambda _, schema_of: schema_of(kind))


def fields_of(instance: Any) -> Body:
    """`dataclasses.asdict`, without the deep copy that takes most of its time."""
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}
