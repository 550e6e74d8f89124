"""Column metadata, and limits on the size of a table."""

import re
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Literal, Self

from app.errors import Notice, TooLargeError

ColumnType = Literal["number", "category", "boolean", "datetime", "unresolved"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

_TIME_COLUMN_NAME = re.compile(
    r"(?:.*[\W_])?(?:year|yr|date|time|timestamp|month|week|day|quarter|period|trend|t)(?:[\W_].*)?",
    re.IGNORECASE,
)
NO_ZONE = ""
SEVERAL_ZONES = "several"
MIDDLE_YEAR = 2019
"""Unless other dates indicate the century, two-digit years mean 1969 to 2068, as in POSIX."""

_MAX_BODY_EXPANSION_RATIO = 8
# Dividing `max_json_bytes` by these gives the limits on rows, JSON values and cells.
_BYTES_PER_ROW = 16
_BYTES_PER_VALUE = 4
_BYTES_PER_CELL = 2
_MAX_TEXT_EXPANSION_RATIO = 1_000
_BASE_TEXT_FRACTION = 1 / 32  # Of `max_decoded_bytes`; allowed whatever the size of the file.


@dataclass(frozen=True, slots=True)
class Column:
    """Metadata inferred from all cells of a column. It is stored, so fields have built-in types."""

    name: str
    type: ColumnType
    n_missing: int = 0
    # index: written without a name by pandas or R. identifier: text whose values are all
    # distinct. counter: a named column that counts the rows from 0 or 1.
    role: Literal["index", "identifier", "counter"] | None = None
    # Why the type is unresolved: an example cell, and the option that resolves it.
    problem: str | None = None
    # The source file's format, which resolves ambiguous cells in later predictions.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    false_word: str = "false"
    true_word: str = "true"
    # The currency, percent sign or unit that accompanied the numbers in the source file.
    unit: str | None = None
    # Other text around the numbers, stripped because `types` forced the column to be numeric.
    prefix: str = ""
    suffix: str = ""
    # The time zone, NO_ZONE or SEVERAL_ZONES. None for a table stored without this field.
    zone: str | None = None
    # Whether local time follows each cell's own UTC offset, rather than `zone` alone.
    has_utc_offsets: bool = field(default=False, kw_only=True)
    # A two-digit year resolves to the matching year nearest to this one.
    middle_year: int = MIDDLE_YEAR
    # The minimum and maximum of a number column with no missing or infinite values. None for a
    # table stored without these fields.
    low: float | None = field(default=None, compare=False)
    high: float | None = field(default=None, compare=False)
    # Stored with a dataset, never with a model. See `source_text` and `statistics_state`.
    has_source_text: bool = field(default=False, compare=False, kw_only=True)
    survey_state: dict[str, Any] | None = field(
        default=None, compare=False, repr=False, kw_only=True
    )

    @property
    def is_time(self) -> bool:
        """Whether the column represents time, according to its type or its name."""
        return self.type == "datetime" or bool(_TIME_COLUMN_NAME.fullmatch(self.name))


@dataclass(frozen=True, slots=True)
class TableInfo:
    """The row count and columns of a stored table, and the warnings from reading it."""

    n_rows: int
    columns: list[Column]
    warnings: list[Notice]


@dataclass(frozen=True, slots=True)
class TableLimits:
    """Size limits for an input table. Each check raises TooLargeError if its limit is exceeded."""

    max_columns: int
    max_cells: int
    max_sheet_cells: int
    max_json_bytes: int
    max_decoded_bytes: int
    max_text_bytes: float = float("inf")

    def with_file_size(self, file_bytes: int, ratio: int = _MAX_TEXT_EXPANSION_RATIO) -> Self:
        """Return these limits with `max_text_bytes` scaled to the size of a compressed file.

        Repeated values compress to almost nothing, so a small file could expand without bound.
        """
        base_bytes = _BASE_TEXT_FRACTION * self.max_decoded_bytes
        return replace(self, max_text_bytes=base_bytes + ratio * file_bytes)

    def check_text(self, byte_count: int) -> None:
        """Check the size of the decompressed text."""
        self.check_decoded(byte_count)
        if byte_count > self.max_text_bytes:
            raise TooLargeError(
                "too_large",
                f"The file unpacks to over {self.max_text_bytes:,.0f} bytes, far more than its "
                "size warrants. Send it as plain CSV, or raise LEASTWISE_MAX_UPLOAD_BYTES.",
            )

    def check_shape(self, row_count: int, column_count: int) -> None:
        """Check the numbers of columns and cells."""
        check_limit(column_count, self.max_columns, "The table has", "columns", "MAX_COLUMNS")
        check_limit(row_count * column_count, self.max_cells, "The table has", "cells", "MAX_CELLS")

    def check_sheet(
        self, cell_count: int, subject: str = "From A1 to its farthest cell, a sheet spans"
    ) -> None:
        """Check the number of cells in a worksheet."""
        check_limit(cell_count, self.max_sheet_cells, subject, "cells", "MAX_SHEET_CELLS")

    def check_json_size(self, document: bytes) -> None:
        """Check the numbers of values and containers in a JSON document before it is parsed.

        A parsed list or object takes about 25 times the bytes of an empty one in JSON. Parsing also
        holds the GIL, so the number of values is limited too.
        """
        max_values = self.max_json_bytes // _BYTES_PER_VALUE
        if len(document) > 2 * max_values:
            check_limit(document.count(b","), max_values, "The JSON has", "values")
        max_containers = self.max_json_bytes // _BYTES_PER_ROW
        if len(document) > 2 * max_containers:
            container_count = document.count(b"{") + document.count(b"[")
            check_limit(container_count - 16, max_containers, "The JSON has", "lists and objects")

    def check_decoded(self, byte_count: int) -> None:
        """Check the size of the decompressed file."""
        check_limit(
            byte_count, self.max_decoded_bytes, "The file unpacks to", "bytes", "MAX_UPLOAD_BYTES"
        )


class BodyLimits(TableLimits):
    """Stricter limits for a prediction body, which is loaded into memory in full.

    A compressed body may contain little more than an uncompressed one could.
    """

    @classmethod
    def from_table_limits(cls, limits: TableLimits) -> BodyLimits:
        """Return body limits with the same values as `limits`."""
        return cls(*astuple(limits))

    def check_shape(self, row_count: int, column_count: int) -> None:
        """Check the numbers of rows, columns and cells."""
        super().check_shape(row_count, column_count)
        max_rows = self.max_json_bytes // _BYTES_PER_ROW
        max_cells = self.max_json_bytes // _BYTES_PER_CELL
        check_limit(row_count, max_rows, "The body has", "rows")
        check_limit(row_count * column_count, max_cells, "The body has", "cells")

    def check_decoded(self, byte_count: int) -> None:
        """Check the size of the decompressed body."""
        super().check_decoded(byte_count)
        max_bytes = _MAX_BODY_EXPANSION_RATIO * self.max_json_bytes
        check_limit(byte_count, max_bytes, "The body unpacks to", "bytes")


def check_limit(
    count: int, limit: int, subject: str, unit: str, setting: str = "MAX_BODY_BYTES"
) -> None:
    """Raise TooLargeError if `count` exceeds `limit`, naming the `setting` that controls it."""
    if count > limit:
        detail = f"{subject} more than {limit:,} {unit}. Send less, or raise LEASTWISE_{setting}."
        raise TooLargeError("too_large", detail)
