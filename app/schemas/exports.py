"""What a caller may ask of an export."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.schemas.fit_request import RequestModel
from app.schemas.predict_options import Centre, PredictOptions

Dialect = Literal["postgres", "duckdb", "sqlite"]
Identifier = Annotated[str, Field(min_length=1, max_length=1_000, pattern=r"^[^\x00]*$")]
DEFAULT_OUTPUT_COLUMN = "prediction"


class ExportRequest(RequestModel):
    format: Literal["bundle", "sql", "javascript"] = "bundle"
    dialect: Dialect | None = None
    """SQL needs it."""
    table: Identifier | None = None
    """The table that the SQL reads, as `table` or `schema.table`."""
    table_schema: Identifier | None = None
    """That table's schema. With it, `table` is one name even if it has a dot."""
    output_column: Identifier | None = None
    """The name of the SQL's added column. By default, `prediction`."""
    scale: Literal["target", "model"] = "target"
    estimate: Centre | None = None
    """Of code, as in a prediction."""

    @property
    def options(self) -> PredictOptions:
        return PredictOptions(scale=self.scale, estimate=self.estimate)

    @property
    def table_path(self) -> list[str]:
        """The identifiers that name the table, the outermost first."""
        table = self.table or ""
        if self.table_schema:
            return [self.table_schema, table]
        parts = table.split(".")
        return parts if all(parts) else [table]

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.format == "sql" and not (self.dialect and self.table):
            raise ValueError("format sql needs a table, and a dialect: postgres, duckdb or sqlite")
        has_sql_options = self.dialect or self.table or self.table_schema or self.output_column
        if self.format != "sql" and has_sql_options:
            raise ValueError("dialect, table and output_column need format sql")
        if self.format == "bundle" and self.options != PredictOptions():
            raise ValueError("a bundle takes scale and estimate when it predicts")
        return self
