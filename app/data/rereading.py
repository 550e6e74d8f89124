"""Reading a stored table's cells as a prediction would have read them from the uploaded file.

An upload's types are inferred from it alone. A model has its own units, `na_values`, decimal marks,
date order and levels, which apply to a dataset that it scores just as to a request body.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Mask
from app.data.frame import Frame, Labels, Layout, Unreadable
from app.data.options import ReadOptions
from app.data.readers.columnar import simplify
from app.data.schema import NO_ZONE, Column
from app.data.source_text import extract_source_text, list_source_names
from app.data.type_inference.cells import Cells, as_mask, mask_non_null
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.conventions import Conventions
from app.data.type_inference.conversion import NumberReader, as_labels
from app.data.type_inference.statistics_state import get_state_options, restore_statistics
from app.data.type_inference.words import UNIT_SYMBOL


@dataclass(frozen=True, slots=True)
class ColumnRereader:
    """Corrects one column of a frame, at `frame_index` in its `numbers` or its `labels`."""

    stored: Column
    expected: Column
    frame_index: int
    options: ReadOptions
    delimiter: str | None
    changes_values: bool
    """Whether a cell may get another value, rather than only become missing or invalid."""

    @property
    def stored_names(self) -> list[str]:
        return [self.stored.name, *list_source_names([self.stored])]

    def update_frame(self, frame: Frame, batch: pa.RecordBatch) -> None:
        """Update `frame` in place from `batch`, which has the `stored_names` of its rows."""
        values = simplify(batch[self.stored.name])
        text = extract_source_text(batch, self.stored.name)
        if self.stored.type == self.expected.type:
            text = pc.if_else(values.is_valid(), text, None)  # What `types` made missing stays so.
        is_missing = find_na_cells(
            values, self.stored, self.options.missing_cells
        ) & ~mask_non_null(text)
        if self.expected.type == "category":
            frame.labels[self.frame_index] = self._read_labels(values, text, is_missing)
        else:
            self._update_numbers(frame, text, is_missing)

    def _read_labels(self, values: pa.Array, text: pa.Array, is_missing: Mask) -> Labels:
        formatted = pc.if_else(is_missing, None, Cells(values).text)
        return as_labels([pc.coalesce(text, formatted)], self.options.missing_cells)

    def _update_numbers(self, frame: Frame, text: pa.Array, is_missing: Mask) -> None:
        name = self.expected.name
        numbers = frame.numbers[self.frame_index]
        has_text = mask_non_null(text)
        reasons = frame.unreadable.pop(name, np.zeros(len(numbers), np.int8))
        numbers[is_missing] = np.nan
        reasons[is_missing] = 0
        if _has_other_unit(self.stored, self.expected):
            reasons[~has_text & ~np.isnan(numbers)] = Unreadable.NUMBER
            numbers[~has_text] = np.nan
        if has_text.any():
            reread = np.empty((1, len(numbers)))
            reader = NumberReader([self.expected], [[text]], self.options, self.delimiter)
            reasons = np.where(has_text, reader.read_into(reread).get(name, 0), reasons)
            is_replaced = has_text if self.changes_values else has_text & np.isnan(reread[0])
            numbers[is_replaced] = reread[0, is_replaced]
            for offset_name, offsets in reader.utc_offsets.items():
                current = frame.utc_offsets.get(offset_name, np.nan)
                frame.utc_offsets[offset_name] = np.where(is_replaced, offsets, current)
        if reasons.any():
            frame.unreadable[name] = reasons


def build_rereaders(
    stored_columns: Sequence[Column], layout: Layout, na_values: str | None, has_new_na_values: bool
) -> list[ColumnRereader]:
    """Return a rereader for each of `stored_columns` that `layout` may read differently."""
    all_statistics = [
        restore_statistics(column.name, column.survey_state)
        if column.survey_state
        else ColumnStatistics(column.name)
        for column in stored_columns
    ]
    upload_options = get_state_options(stored_columns[0].survey_state if all_statistics else None)
    conventions = Conventions([all_statistics[i] for i in layout.number_indices], upload_options)
    frame_indices = {
        index: frame_index
        for indices in (layout.number_indices, layout.label_indices)
        for frame_index, index in enumerate(indices)
    }
    rereaders = []
    for index, (stored, expected) in enumerate(zip(stored_columns, layout.columns, strict=True)):
        statistics = all_statistics[index]
        resolved_options: dict[str, str | None] = {"na_values": na_values}
        if statistics.numbers.n_read:
            resolved_options["decimal"] = conventions.resolve_decimal(statistics, expected.decimal)
        if statistics.dates.n_read:
            resolved_options["date_order"] = conventions.resolve_date_order(
                statistics, expected.date_order
            )
        options = upload_options.model_copy(update=resolved_options)
        changes_values = _can_change_values(stored, expected, statistics, options)
        if changes_values or has_new_na_values or stored.unit != expected.unit:
            rereaders.append(
                ColumnRereader(
                    stored,
                    expected,
                    frame_indices[index],
                    options,
                    statistics.delimiter,
                    changes_values,
                )
            )
    return rereaders


def find_na_cells(values: pa.Array, column: Column, na_values: Sequence[str]) -> Mask:
    """Mark the stored `values` of `column` that `na_values` would have made missing."""
    if not na_values:
        return np.zeros(len(values), bool)
    codes = Cells(pa.array(na_values, pa.string()))
    if column.type == "datetime":
        timestamps = codes.parse_datetime_column(column.date_order, column.middle_year, column.zone)
        return as_mask(pc.is_in(values, timestamps.drop_null()))
    cells = Cells(values, na_values)
    if column.type != "number":
        return mask_non_null(values) & ~mask_non_null(cells.text)
    is_code = as_mask(pc.is_in(values, codes.parse_numbers(column.decimal or ".").drop_null()))
    return is_code | (mask_non_null(values) & ~cells.non_missing_mask)


def _can_change_values(
    stored: Column, expected: Column, statistics: ColumnStatistics, options: ReadOptions
) -> bool:
    if stored.type != expected.type:
        return True
    if not stored.has_source_text:
        return False
    if stored.type == "number":
        has_other_mark = stored.decimal not in (options.decimal, expected.decimal)
        has_other_affixes = (stored.prefix, stored.suffix) != (expected.prefix, expected.suffix)
        return has_other_affixes or (has_other_mark and statistics.numbers.disputed is not None)
    if stored.type == "datetime":
        return (
            stored.date_order not in (None, options.date_order)
            or (statistics.short_year is not None and stored.middle_year != expected.middle_year)
            or (NO_ZONE in statistics.zones and stored.zone != expected.zone)
        )
    return stored.type == "category"


def _has_other_unit(stored: Column, expected: Column) -> bool:
    """Whether a prediction rejects the unit of `stored`. A model without one accepts a sign."""
    if stored.unit is None or stored.unit == expected.unit:
        return False
    return expected.unit is not None or not UNIT_SYMBOL.fullmatch(stored.unit)
