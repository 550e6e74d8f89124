"""The existing rows of a table that is being extended: their statistics, and rarely their cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Mask
from app.data.options import ReadOptions
from app.data.readers.columnar import simplify
from app.data.rereading import find_na_cells
from app.data.scanning.table_file import TableFile
from app.data.schema import NO_ZONE, Column, ColumnType
from app.data.source_text import extract_source_text, list_source_names
from app.data.type_inference.cells import Cells, as_mask
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.statistics_state import (
    get_state_options,
    has_omitted_levels,
    restore_statistics,
)


@dataclass(frozen=True, slots=True)
class EarlierColumn:
    """A stored column, and the statistics that the new rows continue."""

    column: Column
    statistics: ColumnStatistics
    na_values: Sequence[str]
    """The extension's new `na_values`, if they apply to cells of this column."""

    def read_cells(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the column's cells in `batch`: text as it was written, or else stored values."""
        values = simplify(batch[self.column.name])
        if self.column.type in ("category", "unresolved"):
            values = extract_source_text(batch, self.column.name)
        if not self.na_values:
            return values
        return pc.if_else(_find_na_rows(batch, self.column, self.na_values), None, values)


def resume_column(
    file: TableFile,
    column: Column,
    forced_type: ColumnType | None,
    new_na_values: Sequence[str],
    request_options: ReadOptions,
) -> EarlierColumn:
    """Restore the statistics of `column`, reading its cells only if the saved state is incomplete.

    `request_options` are those of the extension's request, without the inherited ones.
    """
    state = column.survey_state
    is_affected = bool(new_na_values) and (
        column.type == "unresolved"
        or any(
            _find_na_rows(batch, column, new_na_values).any()
            for batch in _read_batches(file, column)
        )
    )
    is_restorable = state is not None and not is_affected
    if state and is_restorable:
        statistics = restore_statistics(column.name, state)
    else:
        statistics = ColumnStatistics(column.name)
    statistics.forced_type = forced_type
    statistics.has_source_text = column.has_source_text
    earlier = EarlierColumn(column, statistics, new_na_values if is_affected else ())
    if not is_restorable:
        for batch in _read_batches(file, column):
            statistics.add(Cells(earlier.read_cells(batch), earlier.na_values))
        _restore_conventions(statistics, column)
    elif state and has_omitted_levels(state):
        for batch in _read_batches(file, column):
            statistics.levels.add(Cells(earlier.read_cells(batch)))
    if column.type != "unresolved" and statistics.n_filled:
        statistics.existing_column = column
        _discard_overridden_formats(statistics, get_state_options(state), request_options)
    return earlier


def _read_batches(file: TableFile, column: Column) -> Iterator[pa.RecordBatch]:
    return file.iter_batches([column.name, *list_source_names([column])])


def _find_na_rows(batch: pa.RecordBatch, column: Column, na_values: Sequence[str]) -> Mask:
    is_named = pc.is_in(extract_source_text(batch, column.name), pa.array(na_values, pa.string()))
    return as_mask(is_named) | find_na_cells(simplify(batch[column.name]), column, na_values)


def _restore_conventions(statistics: ColumnStatistics, column: Column) -> None:
    """Add the source format that `column` records to statistics computed from stored values."""
    if column.survey_state:
        statistics.delimiter = column.survey_state["delimiter"]
    if column.type == "number" and (first_number := statistics.units.get("")):
        statistics.affixes = (column.prefix, column.suffix)
        statistics.units = {column.unit or "": first_number}
        if column.decimal:
            statistics.numbers.only[column.decimal] = first_number
    if column.type == "datetime" and (first_date := statistics.zones.get(NO_ZONE)):
        statistics.full_years = Counter({column.middle_year: statistics.full_years.total()})
        statistics.zones = {} if column.zone is None else {column.zone: first_date}
        if column.date_order:
            statistics.dates.only[column.date_order] = first_date


def _discard_overridden_formats(
    statistics: ColumnStatistics, earlier: ReadOptions, requested: ReadOptions
) -> None:
    """Let `decimal` or `date_order` describe the new rows alone, if the earlier format is known."""
    for format_counts, earlier_format, requested_format in (
        (statistics.numbers, earlier.decimal, requested.decimal),
        (statistics.dates, earlier.date_order, requested.date_order),
    ):
        resolved_format = earlier_format or next(iter(format_counts.only), None)
        if requested_format and resolved_format not in (None, requested_format):
            format_counts.only.clear()
            format_counts.disputed = None
