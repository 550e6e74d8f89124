"""The JSON Schema of a prediction row: enough to build a form from."""

import math
from typing import Any

from app.data.schema import Column
from app.formula.levels import Levels, format_date_label, format_utc_time
from app.jsontext import Body
from app.modelling.fitted_model import FittedModel
from app.modelling.prediction.predictor import Predictor
from app.schemas.predictions import RowSchema

MAX_EXAMPLES = 500


def row_schema(predictor: Predictor) -> RowSchema:
    model = predictor.model
    properties = {column.name: _property(model, column) for column in predictor.layout.columns}
    required = [] if model.encoder.state.medians is not None else list(properties)
    for column in model.weights.columns if model.weights else ():
        found = properties.setdefault(column.name, _property(model, column))
        found["description"] = "Gives the row's weight. Prediction and adaptive intervals need it."
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": predictor.name or predictor.id,
        "description": str(model.encoder.formula),
        "type": "object",
        "properties": properties,
        "required": required,
        "examples": [{name: found["examples"][0] for name, found in properties.items()}],
    }


def _property(model: FittedModel, column: Column) -> Body:
    """Training ranges are annotations, not bounds: a row outside them is still answered."""
    kind = {"number": "number", "boolean": "boolean"}.get(column.type, "string")
    imputes = model.encoder.state.medians is not None
    found: Body = {"title": column.name, "type": [kind, "null"] if imputes else kind}
    if levels := model.encoder.state.levels.get(column.name):
        return found | _levels(levels, column, imputes, column.name not in model.encoder.categories)
    if column.name not in model.ranges:
        for each in (k for k in model.keys if k.name == column.name):
            shown = range(min(len(each), MAX_EXAMPLES))
            found["x-levels"] = [each.decode_key(code)[column.name] for code in shown]
        return found | {"examples": [model.example[column.name]]}
    low, high, mean, _ = model.ranges[column.name]
    typical = (model.encoder.state.medians or {}).get(column.name, float(f"{mean:.4g}"))
    typical = typical if low <= typical <= high and column.type == "number" else mean
    values: list[Any] = [typical, low, high]
    # Whole extremes are taken for a column of whole numbers, or of days without times.
    is_whole = low % 1 == high % 1 == 0 and max(-low, high) < 2**53
    if is_whole:  # A weight of 0 would get no interval.
        is_weight = model.weights and column in model.weights.columns
        values[0] = math.ceil(typical) if is_weight else round(typical)
    if column.type == "datetime":
        values[0] = min(max(round(typical), low), high)
        values = list(map(format_date_label if is_whole else format_utc_time, values))
        found["format"] = "date" if is_whole else "date-time"
    elif column.type == "boolean":
        values = [mean > 0.5, bool(low), bool(high)]
    return found | {"examples": values[:1], "x-training-range": values[1:]}


def _levels(levels: Levels, column: Column, imputes: bool, is_open: bool) -> Body:
    def value(label: str) -> Any:
        if column.type == "boolean":
            return label == column.true_word
        return float(label) if column.type == "number" else label

    commonest = sorted(levels.counts, key=lambda label: -levels.counts[label])
    typical = {"examples": [value(commonest[0]) if commonest else None]}
    if levels.min_count or is_open:  # Any other level is welcome too.
        return typical | {"x-levels": list(map(value, commonest[:MAX_EXAMPLES]))}
    return typical | {"enum": [*map(value, levels.counts), *[None] * imputes]}
