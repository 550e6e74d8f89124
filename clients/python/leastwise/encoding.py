"""Convert pandas and NumPy values to what JSON and query strings can hold."""

import datetime
from collections.abc import Iterable, Mapping
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from leastwise.errors import Json, LeastwiseError


def convert_to_json(value: Any) -> Any:
    """Return `value` as builtins. A missing value is None, and a time is in ISO 8601."""
    if isinstance(value, Mapping):
        return {str(key): convert_to_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return convert_to_json(value[()])
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [convert_to_json(item) for item in value]
    return None if pd.isna(value) else _convert_scalar(value)


def _convert_scalar(value: Any) -> Any:
    match value:
        case float() | np.floating() | Decimal():
            number = float(str(value))  # The shortest decimal widens a float32's 0.1 to 0.1.
            return number if isfinite(number) else str(number)
        case np.datetime64():
            return pd.Timestamp(value).isoformat()
        case np.bool() | np.integer() if not isinstance(value, np.timedelta64):
            return value.item()
        case bool() | int() | str():
            return value
        case datetime.date() | datetime.time():
            return value.isoformat()
        case pd.Period():
            return value.start_time.isoformat()
        case pd.Interval() | pd.Timedelta():
            return str(value)
    detail = f"A value of type {type(value).__name__} cannot be sent. Convert it to str or float."
    raise LeastwiseError("invalid_request", detail)


def convert_to_query(options: Json) -> Json:
    """Return query parameters: without None, and with lists and mappings comma-separated."""
    query = {}
    for name, value in convert_to_json(options).items():
        if isinstance(value, dict):
            value = [f"{key}:{item}" for key, item in value.items()]
        if isinstance(value, list):
            value = _join_items(name, [str(item) for item in value])
        if value is not None:
            query[name] = value
    return query


def _join_items(name: str, items: list[str]) -> str:
    if name == "na_values" and any("," in item for item in items):
        detail = f"An item of {name} cannot contain a comma, which separates the items: {items}."
        raise LeastwiseError("invalid_request", detail)
    return ",".join(items)
