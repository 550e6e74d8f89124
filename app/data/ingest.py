"""Ingestion: parse an uploaded file, infer its column types and store it as Parquet."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from app.data.names import build_unknown_column_error, match_columns, match_name, quote_all
from app.data.options import ReadOptions
from app.data.readers.archives import unpacked
from app.data.readers.formats import open_table
from app.data.readers.json_tables import LateKeyError
from app.data.readers.parquet import read_parquet
from app.data.readers.raw import Opener, RawTable, ReadRequest, file_opener, no_rows
from app.data.schema import ColumnType, TableInfo, TableLimits
from app.data.source_text import list_hidden_names
from app.data.store import write_batches
from app.data.type_inference.cells import Cells
from app.data.type_inference.column_statistics import ColumnStatistics
from app.data.type_inference.conversion_counter import ConversionCounter
from app.data.type_inference.statistics_state import dump_statistics
from app.data.type_inference.type_inferrer import TypedColumn, infer_column_types
from app.errors import InvalidError

_PREFETCHED_BLOCKS = 2


class IngestResult(NamedTuple):
    """`info` counts only the new rows. `statistics` and `typed_columns` also cover earlier ones."""

    info: TableInfo
    statistics: list[ColumnStatistics]
    typed_columns: list[TypedColumn]
    delimiter: str | None


def ingest_file(
    source: Path, destination: Path, options: ReadOptions, limits: TableLimits
) -> TableInfo:
    """Store a file in any supported format as typed Parquet."""
    return ingest_rows(source, destination, options, limits).info


def ingest_rows(
    source: Path,
    destination: Path,
    options: ReadOptions,
    limits: TableLimits,
    earlier_statistics: Sequence[ColumnStatistics] = (),
) -> IngestResult:
    """Store a file's rows, inferring types from them together with `earlier_statistics`."""
    category_names = [
        column.name for column in earlier_statistics if column.known_type == "category"
    ]
    request = ReadRequest(options, limits, category_names=category_names)
    with unpacked(file_opener(source), limits, destination.parent) as opener:
        with suppress(LateKeyError):
            return _store_table(
                open_table(opener, request), destination, request, earlier_statistics
            )
        request = replace(request, has_late_keys=True)
        return _store_table(open_table(opener, request), destination, request, earlier_statistics)


def ingest_parquet(
    sources: Sequence[Opener], destination: Path, options: ReadOptions, limits: TableLimits
) -> TableInfo:
    """Store several Parquet files as one table."""
    table = read_parquet(sources, limits)
    return _store_table(table, destination, ReadRequest(options, limits)).info


def _store_table(
    table: RawTable,
    destination: Path,
    request: ReadRequest,
    earlier_statistics: Sequence[ColumnStatistics] = (),
) -> IngestResult:
    """Write `table` with the types of its first block, and rewrite it if later blocks differ."""
    options = request.options
    request.limits.check_shape(0, len(table.names))
    if earlier_statistics:
        table = _reorder_columns(table, [column.name for column in earlier_statistics])
    all_statistics = _initialize_statistics(table, options, earlier_statistics)
    first_row = all_statistics[0].n_rows if all_statistics else 0

    def read_and_accumulate() -> Iterator[list[Cells]]:
        for block in _read_blocks(table, request, all_statistics, first_row):
            for statistics, cells in zip(all_statistics, block, strict=True):
                statistics.add(cells)
            yield block

    blocks = read_and_accumulate()
    first_block = next(blocks, None)
    if first_block is None:
        raise no_rows()
    provisional_columns = infer_column_types(all_statistics, options)
    try:
        all_blocks = chain([first_block], blocks)
        counters = _write_blocks(all_blocks, provisional_columns, all_statistics, destination)
        row_count = all_statistics[0].n_rows - first_row
        is_single_block = row_count == len(first_block[0])
        typed_columns = (
            provisional_columns if is_single_block else infer_column_types(all_statistics, options)
        )
        provisional_converters = [typed.converter for typed in provisional_columns]
        final_converters = [typed.converter for typed in typed_columns]
        if final_converters != provisional_converters:
            blocks = _read_blocks(table, request, all_statistics, first_row)
            counters = _write_blocks(blocks, typed_columns, all_statistics, destination)

        warnings = [*table.notices]
        columns = []
        for statistics, typed, counter in zip(all_statistics, typed_columns, counters, strict=True):
            warnings += typed.warnings + counter.build_warnings()
            column = replace(
                typed.column,
                n_missing=counter.n_missing,
                role="index" if counter.name == table.index_name else typed.column.role,
                survey_state=dump_statistics(statistics, typed.column.type, options),
                **counter.bounds,
            )
            columns.append(column)
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    info = TableInfo(row_count, columns, warnings)
    return IngestResult(info, all_statistics, typed_columns, table.delimiter)


def _initialize_statistics(
    table: RawTable, options: ReadOptions, earlier_statistics: Sequence[ColumnStatistics]
) -> list[ColumnStatistics]:
    """Return empty statistics for each column, or a copy of `earlier_statistics` to continue."""
    if not earlier_statistics:
        forced_types = _resolve_forced_types(table.names, options)
        return [
            ColumnStatistics(name, forced_types.get(name), table.delimiter) for name in table.names
        ]
    all_statistics = deepcopy(list(earlier_statistics))
    for statistics in all_statistics:
        if not (statistics.numbers.only or statistics.numbers.disputed):
            statistics.delimiter = table.delimiter
    return all_statistics


def _reorder_columns(table: RawTable, names: Sequence[str]) -> RawTable:
    """Return `table` with its columns in the order of `names`, which must match them all."""
    matches = match_columns(names, table.names)
    absent_names = [name for name in names if name not in matches]
    extra_names = sorted(set(table.names) - set(matches.values()))
    differences = []
    if absent_names:
        differences.append(f"lack {quote_all(absent_names)}")
    if extra_names:
        differences.append(f"add {quote_all(extra_names)}")
    if differences:
        summary = " and ".join(differences)
        detail = f"The new rows {summary}. They must have the columns of the dataset."
        raise InvalidError("different_columns", detail)
    source_indices = [table.names.index(matches[name]) for name in names]

    def iter_reordered_blocks() -> Iterator[list[pa.Array]]:
        return ([block[index] for index in source_indices] for block in table.blocks())

    return replace(table, headers=names, blocks=iter_reordered_blocks)


def _resolve_forced_types(names: Sequence[str], options: ReadOptions) -> dict[str, ColumnType]:
    forced_types = {}
    for requested_name, column_type in options.column_types.items():
        name = match_name(requested_name, names)
        if name is None:
            raise build_unknown_column_error(requested_name, names)
        forced_types[name] = column_type
    return forced_types


def _read_blocks(
    table: RawTable,
    request: ReadRequest,
    all_statistics: Sequence[ColumnStatistics],
    first_row: int,
) -> Iterator[list[Cells]]:
    na_values = request.options.missing_cells
    for arrays in _iter_with_prefetch(table.blocks()):
        block_row_count = len(arrays[0])
        request.limits.check_shape(first_row + block_row_count, len(arrays))
        block = [
            statistics.build_cells(array, na_values)
            for statistics, array in zip(all_statistics, arrays, strict=True)
        ]
        for cells in block:
            cells.first_row = first_row
        first_row += block_row_count
        yield block


def _write_blocks(
    blocks: Iterator[list[Cells]],
    typed_columns: Sequence[TypedColumn],
    all_statistics: Sequence[ColumnStatistics],
    destination: Path,
) -> list[ConversionCounter]:
    """Convert and write `blocks`, and return each column's conversion counts."""
    counters = [
        ConversionCounter(statistics, typed.converter)
        for statistics, typed in zip(all_statistics, typed_columns, strict=True)
    ]
    names = [counter.name for counter in counters]
    names += list_hidden_names(typed.column for typed in typed_columns)

    def convert_block(block: list[Cells]) -> pa.RecordBatch:
        values = [counter.convert(cells) for counter, cells in zip(counters, block, strict=True)]
        offsets = [
            typed.converter.read_offsets(cells)
            for typed, cells in zip(typed_columns, block, strict=True)
            if typed.converter.has_utc_offsets
        ]
        source_texts = [
            cells.source_text
            for typed, cells in zip(typed_columns, block, strict=True)
            if typed.converter.has_source_text
        ]
        return pa.record_batch(values + offsets + source_texts, names)

    write_batches(_iter_with_prefetch(map(convert_block, blocks)), destination)
    return counters


def _iter_with_prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, computing the next ones on another thread while the caller uses this one.

    A table of one block would gain nothing, so it starts no thread.
    """
    first_two = list(islice(items, 2))
    prefetch_count = _PREFETCHED_BLOCKS if len(first_two) == 2 else 0
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(prefetch_count))
        while first_two:
            yield first_two.pop(0)
        while pending and (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
