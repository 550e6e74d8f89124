"""The storage format of a table: uncompressed Parquet, laid out for fast reads."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_ROW_GROUP_CELLS = 65_536 * 21
_MIN_ROW_GROUP_ROWS = 2_048
_MAX_ROW_GROUP_BYTES = 128 << 20  # Only long strings approach this limit.
_MIN_BYTES_OF_TWO_PAGE_HEADERS = 44


def compute_row_group_size(column_count: int) -> int:
    """Return the number of rows per row group for a table of `column_count` columns."""
    return max(_MIN_ROW_GROUP_ROWS, _ROW_GROUP_CELLS // max(column_count, 1))


def write_batches(batches: Iterable[pa.RecordBatch], destination: Path) -> None:
    """Write typed batches that share a schema to `destination`. A failure leaves no file."""
    batches = iter(batches)
    first_batch = next(batches, pa.record_batch([]))
    text_names = [
        field.name
        for field in first_batch.schema
        if pa.types.is_string(field.type) or pa.types.is_dictionary(field.type)
    ]
    row_group_size = compute_row_group_size(first_batch.num_columns)
    try:
        with pq.ParquetWriter(
            destination,
            first_batch.schema,
            compression="none",
            write_statistics=False,
            use_dictionary=text_names,
            dictionary_pagesize_limit=1 << 17,
            write_batch_size=8_192,
            # One page per column chunk keeps its values contiguous. See `find_plain_data_offset`.
            data_page_size=2 * _MAX_ROW_GROUP_BYTES,
            max_rows_per_page=row_group_size,
        ) as writer:
            for group in _iter_row_groups(chain([first_batch], batches), row_group_size):
                writer.write_table(group, row_group_size=row_group_size)
                pa.default_memory_pool().release_unused()  # Arrow would release it only later.
    except BaseException:
        destination.unlink(missing_ok=True)
        raise


def find_plain_data_offset(chunk: pq.ColumnChunkMetaData) -> int | None:
    """Return the file offset of a chunk's raw doubles, or None if they need decoding.

    The chunk must have no nulls. If it is one PLAIN-encoded, uncompressed page, it ends with the
    raw values. Decoding that page costs several times as much as copying it, and more than the
    arithmetic of a fit.
    """
    header_bytes = chunk.total_compressed_size - 8 * chunk.num_values
    is_raw_double = chunk.physical_type == "DOUBLE" and chunk.compression == "UNCOMPRESSED"
    is_plain = set(chunk.encodings) - {"RLE"} == {"PLAIN"}  # RLE encodes the definition levels.
    is_single_page = (
        not chunk.has_dictionary_page and 0 < header_bytes < _MIN_BYTES_OF_TWO_PAGE_HEADERS
    )
    if is_raw_double and is_plain and is_single_page:
        return int(chunk.data_page_offset + header_bytes)
    return None


def _iter_row_groups(batches: Iterable[pa.RecordBatch], row_group_size: int) -> Iterator[pa.Table]:
    """Regroup `batches` into tables of `row_group_size` rows, or fewer at the byte limit."""
    pending: list[pa.RecordBatch] = []
    row_count = 0
    byte_count = 0
    for batch in batches:
        while batch.num_rows:
            head = batch.slice(0, row_group_size - row_count)
            batch = batch.slice(head.num_rows)
            pending.append(head)
            row_count += head.num_rows
            byte_count += head.nbytes
            if row_count == row_group_size or byte_count > _MAX_ROW_GROUP_BYTES:
                yield pa.Table.from_batches(pending)
                pending = []
                row_count = 0
                byte_count = 0
    if pending:
        yield pa.Table.from_batches(pending)
