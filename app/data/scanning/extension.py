"""Appending rows to a table, stored as its next file.

The result equals that of one upload of all the rows; otherwise the new rows are rejected. Type
inference resumes from each column's saved statistics, so earlier rows are rarely read or rewritten.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.data.export import decode_dictionaries
from app.data.ingest import ingest_rows
from app.data.names import quote
from app.data.options import ReadOptions
from app.data.scanning.earlier_rows import EarlierColumn, resume_column
from app.data.scanning.table import Table, build_table_limits
from app.data.scanning.table_file import TableFile
from app.data.schema import NO_ZONE, SEVERAL_ZONES, Column, ColumnType, DecimalMark, TableInfo
from app.data.source_text import extract_source_text, get_source_name, list_hidden_names
from app.data.store import write_batches
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.conversion_counter import ConversionCounter
from app.data.type_inference.type_inferrer import ColumnConverter, TypedColumn
from app.data.utc_offsets import ZERO_OFFSET, get_offset_name
from app.errors import InvalidError

_TYPE_CHANGE_HINT = "New rows keep their dataset's types; to change one, upload all the rows."
_DEFAULT_DECIMAL_BY_DELIMITER: dict[str | None, DecimalMark] = {",": ".", ";": ","}


class Extension(NamedTuple):
    """`info` describes all the rows. The new file has them all if `replaces_earlier_files`."""

    info: TableInfo
    replaces_earlier_files: bool


def ingest_extension(
    table: Table,
    source: Path,
    destination: Path,
    options: ReadOptions,
    request_options: ReadOptions,
) -> Extension:
    """Store the new rows. `options` are `request_options` merged with the inherited options."""
    limits = build_table_limits(table.settings)
    forced = _resolve_forced_types(table, options)
    applied_na_values = ReadOptions(na_values=table.na_values).missing_cells
    new_na_values = [cell for cell in options.missing_cells if cell not in applied_na_values]
    earlier_columns = [
        resume_column(table.file, column, forced.get(name), new_na_values, request_options)
        for name, column in table.columns.items()
    ]
    earlier_statistics = [earlier.statistics for earlier in earlier_columns]
    added = ingest_rows(source, destination, options, limits, earlier_statistics)
    row_count = table.file.n_rows + added.info.n_rows
    limits.check_shape(row_count, len(table.columns))

    restated_names = _resolve_forced_types(table, request_options).keys()
    columns = {}
    converters = {}
    for earlier, statistics, typed, new in zip(
        earlier_columns, added.statistics, added.typed_columns, added.info.columns, strict=True
    ):
        _check_type(earlier, new)
        if earlier.statistics.existing_column and new.type == "number":
            _check_decimal(earlier, statistics, typed, options, added.delimiter)
            if new.name not in restated_names:
                _check_units(earlier, statistics)
        if earlier.statistics.existing_column and new.type == "datetime":
            _check_dates(table.file, earlier, new)
        columns[new.name] = _merge_columns(earlier, new)
        if _needs_conversion(earlier, typed):
            converters[new.name] = _EarlierRowConverter(earlier, statistics, typed.converter, new)

    warnings = added.info.warnings
    if converters:
        names = [*columns, *list_hidden_names(columns.values())]
        converted = _convert_batches(table.file, names, converters)
        _rewrite_file(destination, chain(converted, _read_batches(destination)))
        for name, converter in converters.items():
            columns[name] = converter.build_column()
            warnings += converter.counter.build_warnings()
    return Extension(TableInfo(row_count, list(columns.values()), warnings), bool(converters))


def prepend_rows(earlier: TableFile, path: Path) -> None:
    """Rewrite the file at `path` with the rows of `earlier` before its own."""
    batches = map(decode_dictionaries, earlier.iter_batches(pq.read_schema(path).names))
    _rewrite_file(path, chain(batches, _read_batches(path)))


def _resolve_forced_types(table: Table, options: ReadOptions) -> dict[str, ColumnType]:
    forced = {
        table.get_column(name).name: column_type
        for name, column_type in options.column_types.items()
    }
    for name, column_type in forced.items():
        column = table.columns[name]
        if column.type not in (column_type, "unresolved") and column.n_missing < table.file.n_rows:
            detail = f"{quote(name)} is a {column.type}, not a {column_type}. {_TYPE_CHANGE_HINT}"
            raise InvalidError("wrong_type", detail)
    return forced


def _check_type(earlier: EarlierColumn, new: Column) -> None:
    if earlier.statistics.existing_column and new.type != earlier.column.type:
        first_row = earlier.statistics.n_rows
        detail = f"{new.problem} The new rows start at row {first_row}. {_TYPE_CHANGE_HINT}"
        raise InvalidError("wrong_type", detail)


def _check_decimal(
    earlier: EarlierColumn,
    statistics: ColumnStatistics,
    typed: TypedColumn,
    options: ReadOptions,
    delimiter: str | None,
) -> None:
    """Reject new rows whose decimal mark appears to differ from that of the earlier rows."""
    decimal = typed.converter.decimal
    if earlier.statistics.numbers.disputed and decimal != earlier.column.decimal:
        raise _build_conflict_error(
            statistics.name, f"{earlier.statistics.numbers.disputed} with decimal={decimal}"
        )
    disputed = statistics.numbers.last_disputed
    default_decimal = _DEFAULT_DECIMAL_BY_DELIMITER.get(delimiter, decimal)
    if (
        disputed
        and not options.decimal
        and delimiter != statistics.delimiter
        and default_decimal != decimal
    ):
        raise InvalidError(
            "ambiguous_number",
            f"In {quote(statistics.name)}, {disputed} has two readings: the earlier rows have "
            f"decimal={decimal} but the delimiter {delimiter!r} suggests "
            f"decimal={default_decimal} for the new rows. Set decimal to say which is meant.",
        )


def _check_units(earlier: EarlierColumn, statistics: ColumnStatistics) -> None:
    """Reject a new unit that only an inherited `types` would accept."""
    if not statistics.forced_type:
        return
    known_units = earlier.statistics.units
    for unit, cell in statistics.units.items():
        if unit and unit not in known_units:
            raise InvalidError(
                "wrong_type",
                f"In {quote(statistics.name)}, {cell} has a unit that the earlier rows lack. "
                f"Convert it, or send types={statistics.name}:number again to take the numbers "
                "as they are.",
            )


def _check_dates(file: TableFile, earlier: EarlierColumn, new: Column) -> None:
    """Reject new rows that would change the date order, zone or century of earlier cells."""
    old = earlier.column
    statistics = earlier.statistics
    if statistics.dates.disputed and new.date_order != old.date_order:
        change = f"{statistics.dates.disputed} with date_order={new.date_order}"
        raise _build_conflict_error(old.name, change)
    if NO_ZONE in statistics.zones and new.zone == SEVERAL_ZONES != old.zone:
        change = f"{statistics.zones[NO_ZONE]}, which has no zone, as missing"
        raise _build_conflict_error(old.name, change)
    if statistics.short_year and new.middle_year != old.middle_year:
        for batch in file.iter_batches([old.name]):
            distances = pc.year(batch[old.name].drop_null()).to_numpy() - new.middle_year
            if np.any((distances < -50) | (distances >= 50)):
                raise _build_conflict_error(old.name, "two-digit years in another century")


def _build_conflict_error(name: str, change: str) -> InvalidError:
    detail = (
        f"In {quote(name)}, the new rows contradict how the earlier rows were read: one upload "
        f"would read {change}. Upload all the rows, or correct the new ones."
    )
    return InvalidError("wrong_type", detail)


def _needs_conversion(earlier: EarlierColumn, typed: TypedColumn) -> bool:
    """Whether one upload of all the rows would store other values for the earlier ones."""
    old = earlier.column
    new = typed.column
    if earlier.na_values or old.type != new.type:
        return True
    if old.type == "category":
        levels = earlier.statistics.levels
        applied = levels.build_merges() if old.has_source_text else {}
        return any(
            applied.get(level) != typed.converter.merged_levels.get(level)
            for level in levels.counts
        )
    return _has_gained_zone(old, new)


def _has_gained_zone(old: Column, new: Column) -> bool:
    return old.zone == NO_ZONE and new.zone not in (NO_ZONE, ZERO_OFFSET)


def _merge_columns(earlier: EarlierColumn, new: Column) -> Column:
    """Describe all the rows. `new` was inferred from them all, but counts only the new ones."""
    old = earlier.column
    merged = replace(new, n_missing=old.n_missing + new.n_missing, low=None, high=None)
    bounds = [bound for bound in (old.low, old.high, new.low, new.high) if bound is not None]
    if len(bounds) == 4:
        merged = replace(merged, low=min(bounds), high=max(bounds))
    has_uncounted_levels = (
        old.type == new.type == "category" and not earlier.statistics.levels.is_complete
    )
    if old.role == "index" or has_uncounted_levels:
        merged = replace(merged, role=old.role)
    if old.type == "datetime" and old.zone is None:  # It was stored without its zone.
        merged = replace(merged, zone=None)
    return merged


class _EarlierRowConverter:
    """Converts a column's earlier cells to what they are in the extended table."""

    def __init__(
        self,
        earlier: EarlierColumn,
        statistics: ColumnStatistics,
        converter: ColumnConverter,
        new: Column,
    ) -> None:
        old = earlier.column
        if old.type == new.type == "datetime" and not _has_gained_zone(old, new):
            converter = ColumnConverter("datetime")  # Keeps the stored timestamps and offsets.
        self.counter = ConversionCounter(statistics, converter)
        self._earlier = earlier
        self._statistics = statistics
        self._converter = converter
        self._new = new

    def convert_cells(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        """Return the column and its hidden columns, by name."""
        name = self._new.name
        cells = self._statistics.build_cells(
            self._earlier.read_cells(batch), self._earlier.na_values
        )
        cells.first_row = first_row
        arrays = {name: self.counter.convert(cells)}
        if self._converter.has_utc_offsets:
            arrays[get_offset_name(name)] = self._converter.read_offsets(cells)
        if self._new.has_source_text:
            arrays[get_source_name(name)] = extract_source_text(batch, name)
        return arrays

    def build_column(self) -> Column:
        """Describe all the rows, once the earlier ones are converted."""
        bounds = {"low": None, "high": None} | self.counter.bounds
        converted = replace(
            self._earlier.column,
            n_missing=self.counter.n_missing,
            low=bounds["low"],
            high=bounds["high"],
        )
        return _merge_columns(replace(self._earlier, column=converted), self._new)


def _convert_batches(
    file: TableFile, names: Sequence[str], converters: Mapping[str, _EarlierRowConverter]
) -> Iterator[pa.RecordBatch]:
    first_row = 0
    for batch in map(decode_dictionaries, file.iter_batches(names)):
        arrays = dict(zip(names, batch.columns, strict=True))
        for converter in converters.values():
            arrays |= converter.convert_cells(batch, first_row)
        first_row += len(batch)
        yield pa.record_batch(arrays)


def _read_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with pq.ParquetFile(path) as file:
        yield from file.iter_batches()


def _rewrite_file(path: Path, batches: Iterator[pa.RecordBatch]) -> None:
    temporary_path = path.with_suffix(".new")
    write_batches(batches, temporary_path)
    temporary_path.replace(path)
