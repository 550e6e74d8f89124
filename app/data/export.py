"""Serialization of typed tables to CSV, Arrow IPC, Parquet and JSON."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from app.data.readers.columnar import is_text

# Text that a spreadsheet would evaluate as a formula (CSV injection). A signed number is safe.
_FORMULA_PREFIX = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_BLANK_LINE = re.compile(rb'("[^"]*")|^\n', re.MULTILINE)


def iter_csv_chunks(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[bytes]:
    """Yield the CSV header, then each batch. Spreadsheet formulas are escaped with a leading '."""
    names = _escape_formulas(pa.array(schema.names, pa.string())).to_pylist()
    yield (",".join(map(_quote_header_cell, names)) + "\n").encode()
    for batch in batches:
        columns = [_to_csv_column(column) for column in batch.columns]
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.record_batch(columns, names), sink, options)
        lines = sink.getvalue().to_pybytes()
        if len(columns) == 1:  # Readers skip blank lines, so write a missing cell as "".
            lines = _BLANK_LINE.sub(lambda match: match[1] or b'""\n', lines)
        yield lines


def serialize_arrow(table: pa.Table, *, as_file: bool = False) -> bytes:
    """Serialize `table` in the Arrow IPC stream format, or the file format if `as_file`."""
    sink = pa.BufferOutputStream()
    open_writer = pa.ipc.new_file if as_file else pa.ipc.new_stream
    with open_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def iter_parquet_chunks(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    """Yield the bytes of a Parquet file, one batch at a time."""
    first_batch = next(batches)
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, first_batch.schema) as writer:
        for batch in chain([first_batch], batches):
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def decode_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return `batch` with its dictionary-encoded columns decoded."""
    columns = [
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)


def to_json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Convert `table` to strict JSON records: dates are ISO 8601, non-finite numbers are null."""
    columns = [_to_json_values(column) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _quote_header_cell(name: str) -> str:
    needs_quotes = any(character in name for character in ',;\t"\r\n')
    return '"' + name.replace('"', '""') + '"' if needs_quotes else name


def _to_csv_column(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return pa.array(_format_iso_dates(column), pa.string())
    if pa.types.is_floating(column.type):
        return _cast_whole_numbers(column)
    return _escape_formulas(column.cast(pa.string())) if is_text(column.type) else column


def _to_json_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        return _format_iso_dates(column)
    if pa.types.is_floating(column.type):
        column = _cast_whole_numbers(pc.if_else(pc.is_finite(column), column, None))
    return list(column.to_pylist())


def _cast_whole_numbers(column: pa.Array) -> pa.Array:
    """Cast to integers if all values are whole, so that no identifier is written as 1.2e+10."""
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column


def _escape_formulas(text: pa.Array) -> pa.Array:
    has_formula_prefix = pc.match_substring_regex(text, _FORMULA_PREFIX)
    is_number = pc.match_substring_regex(text, _SIGNED_NUMBER)
    is_formula = pc.and_not(has_formula_prefix, is_number)
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _format_iso_dates(timestamps: pa.Array | pa.ChunkedArray) -> list[str | None]:
    midnights = pc.floor_temporal(timestamps, unit="day")
    has_times = pc.any(pc.not_equal(midnights, timestamps)).as_py()
    return [
        None if timestamp is None else (timestamp if has_times else timestamp.date()).isoformat()
        for timestamp in timestamps.to_pylist()
    ]
