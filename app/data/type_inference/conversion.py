"""Conversion of cells to the column types that a model was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Floats, Ints
from app.data.frame import Labels, Unreadable
from app.data.names import quote
from app.data.options import ReadOptions
from app.data.schema import SEVERAL_ZONES, Column
from app.data.type_inference.cells import CellReference, Cells, as_mask, mask_non_null
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.conventions import Conventions
from app.data.type_inference.dates import MICROSECONDS_PER_DAY
from app.data.type_inference.type_inferrer import build_unit_warning
from app.data.type_inference.words import UNIT_SYMBOL
from app.data.utc_offsets import compute_offsets, get_offset_name
from app.errors import Notice, notice


def as_labels(chunks: Sequence[pa.Array], na_values: Sequence[str] = ()) -> Labels:
    """Convert the chunks of a column to category labels."""
    text = pa.chunked_array([Cells(chunk, na_values).text for chunk in chunks], pa.string())
    return convert_dictionary_to_labels(text.combine_chunks().dictionary_encode())


def convert_dictionary_to_labels(array: pa.DictionaryArray) -> Labels:
    """Convert an Arrow dictionary array to category labels, with the code -1 for null."""
    codes = array.indices
    if array.null_count:
        codes = codes.cast(pa.int32()).fill_null(-1)
    return Labels(np.array(codes.to_numpy(), np.int32), array.dictionary.to_pylist())


def as_days(timestamps: pa.Array) -> Floats:
    """Convert timestamps to days since the Unix epoch, with NaN for null."""
    microseconds = timestamps.cast(pa.int64()).to_numpy(zero_copy_only=False)
    days: Floats = microseconds / MICROSECONDS_PER_DAY
    return days


def as_floats(values: pa.Array) -> Floats:
    """Convert numbers to a NumPy array, with NaN for null."""
    return np.asarray(values.cast(pa.float64()).to_numpy(zero_copy_only=False))


def build_assumed_format_warning(
    column_name: str, cell: str, option: str, assumed_format: str
) -> Notice:
    """Build the warning that the ambiguous `cell` was parsed with `option`=`assumed_format`."""
    message = (
        f"In {column_name!r}, {quote(cell)} has two readings, and was read with "
        f"{option}={assumed_format} like other columns or the training data."
    )
    return notice(f"{option}_assumed", message, column=column_name)


class _InputColumn(NamedTuple):
    """A column to convert, with the index of its row in the output matrix."""

    output_index: int
    column: Column
    statistics: ColumnStatistics
    blocks: list[Cells]


class NumberReader:
    """Convert the number, datetime and boolean columns of one request body to floats.

    The columns are converted together, because one may determine the format of another.
    `arrays` holds the chunks of each column. A column without chunks is skipped.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        arrays: Sequence[Sequence[pa.Array]],
        options: ReadOptions,
        delimiter: str | None = None,
    ) -> None:
        self.warnings: list[Notice] = []
        self.utc_offsets: dict[str, Floats] = {}
        self._inputs: list[_InputColumn] = []
        for output_index, (column, chunks) in enumerate(zip(columns, arrays, strict=True)):
            if not chunks:
                continue
            statistics = ColumnStatistics(column.name, delimiter=delimiter)
            affixes = (column.prefix, column.suffix)
            blocks = [Cells(chunk, options.missing_cells, affixes) for chunk in chunks]
            if column.type != "boolean":
                for cells in blocks:
                    statistics.add(cells)
            self._inputs.append(_InputColumn(output_index, column, statistics, blocks))
        table_statistics = [input_column.statistics for input_column in self._inputs]
        self._conventions = Conventions(table_statistics, options)

    def read_into(self, output: Floats) -> dict[str, Ints]:
        """Write each column's values to its row of `output`, and fill `utc_offsets`.

        `output` has shape (column_count, row_count). For each column with unparseable cells,
        return an array with the `Unreadable` reason of those cells and 0 elsewhere.
        """
        reasons_by_column = {}
        for output_index, column, statistics, blocks in self._inputs:
            block_values = [self._convert_block(column, statistics, cells) for cells in blocks]
            values = np.concatenate(block_values, out=output[output_index])
            if column.has_utc_offsets:
                offsets = [self._compute_utc_offsets(column, statistics, cells) for cells in blocks]
                self.utc_offsets[get_offset_name(column.name)] = np.concatenate(offsets)
            is_nan = np.isnan(values)
            if not is_nan.any():
                continue
            is_unparseable = is_nan & np.concatenate([cells.non_missing_mask for cells in blocks])
            if is_unparseable.any():
                reasons = [_classify_parse_failures(column, cells) for cells in blocks]
                reasons_by_column[column.name] = np.where(
                    is_unparseable, np.concatenate(reasons), 0
                )
        return reasons_by_column

    def _compute_utc_offsets(
        self, column: Column, statistics: ColumnStatistics, cells: Cells
    ) -> Floats:
        order = self._conventions.resolve_date_order(statistics, column.date_order)
        timestamps = cells.parse_dates(order, column.middle_year)
        return as_floats(compute_offsets(timestamps, cells.zones))

    def _convert_block(self, column: Column, statistics: ColumnStatistics, cells: Cells) -> Floats:
        if column.type == "datetime":
            return as_days(self._parse_dates(column, statistics, cells))
        if column.type == "boolean":
            values = cells.parse_booleans().cast(pa.float64())
        else:
            values = self._parse_numbers(column, statistics, cells)
        floats: Floats = values.to_numpy(zero_copy_only=False)
        return floats

    def _parse_dates(self, column: Column, statistics: ColumnStatistics, cells: Cells) -> pa.Array:
        order = self._conventions.resolve_date_order(statistics, column.date_order)
        is_order_certain = order in statistics.dates.only or self._conventions.options.date_order
        if not is_order_certain:
            self._warn_assumed_format(column, statistics.dates.disputed, "date_order", order)
        return cells.parse_datetime_column(order, column.middle_year, column.zone)

    def _parse_numbers(
        self, column: Column, statistics: ColumnStatistics, cells: Cells
    ) -> pa.Array:
        decimal = self._conventions.resolve_decimal(statistics, column.decimal)
        is_decimal_certain = statistics.numbers.only or self._conventions.options.decimal
        if not is_decimal_certain and (decimal == "," or statistics.has_commas):
            self._warn_assumed_format(column, statistics.numbers.disputed, "decimal", decimal)
        values = cells.parse_numbers(decimal)
        if cells.units is None:
            return values
        # A unit other than that of the training data would change the meaning of the number.
        allowed_units = [""]
        first_unit = next((unit for unit in statistics.units if unit), None)
        if column.unit:
            allowed_units.append(column.unit)
        elif first_unit and UNIT_SYMBOL.fullmatch(first_unit):
            allowed_units.append(first_unit)
            self._add_warning(build_unit_warning(column.name, [first_unit]))
        has_allowed_unit = pc.is_in(cells.units.fill_null(""), pa.array(allowed_units))
        return pc.if_else(as_mask(has_allowed_unit), values, None)

    def _warn_assumed_format(
        self,
        column: Column,
        ambiguous_cell: CellReference | None,
        option: str,
        assumed_format: str | None,
    ) -> None:
        if ambiguous_cell and assumed_format:
            warning = build_assumed_format_warning(
                column.name, ambiguous_cell.text, option, assumed_format
            )
            self._add_warning(warning)

    def _add_warning(self, warning: Notice) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _classify_parse_failures(column: Column, cells: Cells) -> Ints:
    """Return the `Unreadable` reason that applies to each cell if it fails to parse."""
    if column.type != "datetime":
        reason = Unreadable.BOOLEAN if column.type == "boolean" else Unreadable.NUMBER
        return np.full(len(cells), reason, np.int8)
    is_date = mask_non_null(pc.coalesce(cells.parse_dates("dmy"), cells.parse_dates("mdy")))
    lacks_required_zone = (column.zone == SEVERAL_ZONES) & ~mask_non_null(cells.zones)
    date_reasons = np.where(lacks_required_zone, Unreadable.ZONE, Unreadable.DATE_ORDER)
    return np.where(is_date, date_reasons, Unreadable.DATE).astype(np.int8)
