"""Conversion of a column's cells to stored values, with counts of the missing results."""

from typing import Any

import numpy as np
import pyarrow as pa

from app.data.names import quote
from app.data.type_inference.cells import Cells, mask_non_null
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.type_inferrer import ColumnConverter
from app.errors import MAX_LISTED, InvalidError, Notice, notice


class ConversionCounter:
    """Convert a column block by block, tracking its missing cells, parse failures and range."""

    def __init__(self, statistics: ColumnStatistics, converter: ColumnConverter) -> None:
        self.name = statistics.name
        self.n_missing = 0
        self._converter = converter
        # Without a forced type, a column with unparseable cells is unresolved instead.
        self._can_fail_to_parse = (
            statistics.forced_type is not None and converter.type != "category"
        )
        self._row_count = 0
        self._block_bounds: list[float] = []
        self._unparseable_count = 0
        self._unparseable_rows: list[int] = []
        self._first_unparseable_text = ""

    def convert(self, cells: Cells) -> pa.Array:
        """Convert one block of cells, and update the counts."""
        values = self._converter.convert(cells)
        if self._can_fail_to_parse and values.null_count:
            self._record_unparseable_cells(cells, values)
        self._row_count += len(values)
        self.n_missing += values.null_count
        if self._converter.type == "number" and not values.null_count and len(values):
            numbers = values.to_numpy()
            self._block_bounds += [numbers.min(), numbers.max()]
        return values

    @property
    def bounds(self) -> dict[str, Any]:
        """The minimum `low` and maximum `high`; empty unless every value is a finite number."""
        bounds = self._block_bounds
        if not bounds or self.n_missing or not np.isfinite(bounds).all():
            return {}
        return {"low": float(min(bounds)), "high": float(max(bounds))}

    def build_warnings(self) -> list[Notice]:
        """Build the warning about unparseable cells. Raise InvalidError if no cell parsed."""
        if not self._unparseable_count:
            return []
        column_type = self._converter.type
        example = f"{quote(self._first_unparseable_text)} (row {self._unparseable_rows[0]})"
        if self.n_missing == self._row_count:
            raise InvalidError(
                "wrong_type",
                f"No cell of {self.name!r} is a {column_type}; the first is {example}. "
                "Change types, or set decimal or date_order.",
            )
        message = (
            f"{self._unparseable_count:,} cell(s) of {self.name!r} are not a {column_type} and "
            f"became missing, such as {example}."
        )
        return [
            notice("cells_made_missing", message, column=self.name, rows=self._unparseable_rows)
        ]

    def _record_unparseable_cells(self, cells: Cells, values: pa.Array) -> None:
        indices = np.flatnonzero(cells.non_missing_mask & ~mask_non_null(values))
        if indices.size and not self._unparseable_count:
            self._first_unparseable_text = cells.get_text(int(indices[0]))
        self._unparseable_count += indices.size
        remaining_capacity = MAX_LISTED - len(self._unparseable_rows)
        self._unparseable_rows += (indices[:remaining_capacity] + cells.first_row).tolist()
