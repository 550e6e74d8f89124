"""Request options that override the inferred format and column types of a table."""

import io
import re

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.data.schema import ColumnType, DateOrder, DecimalMark

_DELIMITER_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": " ",
}
# A name may contain commas and colons. Invalid trailing text matches with an empty name.
_TYPE_ENTRY = re.compile(r"(.+?):\s*(number|category|boolean|datetime)\s*(?:,|\Z)|.+", re.DOTALL)


class ReadOptions(BaseModel):
    """Each option overrides what would be judged from the table itself."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    delimiter: str | None = None
    """What separates fields: one character, or `comma`, `semicolon`, `tab`, `pipe` or `space`."""
    decimal: DecimalMark | None = None
    """The decimal mark. It settles whether `1,234` is 1234 or 1.234."""
    encoding: str | None = None
    """The text encoding, such as `cp1251`. UTF-8, UTF-16 and cp1252 are recognised."""
    header_row: int | None = Field(None, ge=0, le=10_000)
    """The line or sheet row that holds the column names, counting from 1. 0 says that there is
    none, and names the columns `column_1`, `column_2` and so on."""
    sheet: str | None = None
    """The sheet of a workbook: its name, or its position counting from 1."""
    date_order: DateOrder | None = None
    """Whether `02/01/2024` has the day first (`dmy`) or the month (`mdy`)."""
    na_values: str | None = None
    """Cells that are missing in every column, comma-separated: `NA,-999`."""
    types: str | None = None
    """Column types, as in `zip:category,price:number`. A type is `number`, `category`, `boolean`
    or `datetime`. Cells that do not fit it become missing."""

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter is None:
            return None
        delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("give one ASCII character, other than a quote or a line end")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except LookupError, ValueError:
            raise ValueError("give a text encoding, such as utf-8 or cp1252") from None
        return encoding

    @field_validator("types")
    @classmethod
    def _validate_types(cls, types: str | None) -> str | None:
        if not all(name for name, _ in _TYPE_ENTRY.findall(types or "")):
            raise ValueError(
                "give name:type pairs, where a type is number, category, boolean or datetime"
            )
        return types

    @property
    def missing_cells(self) -> list[str]:
        """The entries of `na_values`."""
        return [cell.strip() for cell in self.na_values.split(",")] if self.na_values else []

    @property
    def column_types(self) -> dict[str, ColumnType]:
        """The entries of `types`, by column name."""
        return {name.strip(): kind for name, kind in _TYPE_ENTRY.findall(self.types or "")}

    def with_defaults(self, defaults: ReadOptions) -> ReadOptions:
        """Fill unset options from `defaults`. The lists `na_values` and `types` are merged."""
        overrides = self.model_dump(exclude_none=True)
        inherited = defaults.model_dump(exclude_none=True)
        for name in {"na_values", "types"} & overrides.keys() & inherited.keys():
            entries = f"{inherited[name]},{overrides[name]}".split(",")
            overrides[name] = ",".join(dict.fromkeys(entries))
        return ReadOptions(**inherited | overrides)
