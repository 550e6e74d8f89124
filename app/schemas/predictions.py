"""Tables as JSON, and predictions."""

from typing import Any, Literal

from pydantic import RootModel
from typing_extensions import TypedDict

from app.errors import Notice
from app.jsontext import Number, Reply
from app.schemas.datasets import JsonCell
from app.schemas.predict_options import Centre

JsonRow = dict[str, JsonCell]


class TableOfRows(Reply):
    rows: list[JsonRow]


class TableOfColumns(Reply):
    columns: dict[str, list[JsonCell]]


class JsonTable(
    RootModel[JsonRow | list[JsonRow] | dict[str, list[JsonCell]] | TableOfRows | TableOfColumns]
):
    """One row, a list of rows, or a list for each column; the last two may be wrapped."""


class Predictions(Reply):
    model_id: str
    version: int | None
    estimate: Centre
    """What the predictions are of. Where the two are the same, `mean`."""
    predictions: list[Number]
    lower: list[Number] | None
    upper: list[Number] | None
    contributions: list[dict[str, Number] | None] | None
    """For each row, what each term adds. They sum to the prediction on the model's scale."""
    warnings: list[Notice]


RowSchema = TypedDict(
    "RowSchema",
    {
        "$schema": str,
        "title": str,
        "description": str,
        "type": Literal["object"],
        "properties": dict[str, dict[str, Any]],
        "required": list[str],
        "examples": list[JsonRow],
    },
)
