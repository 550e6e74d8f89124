"""A table's own rows: a page of them, or the whole as a download."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from app.data.export import decode_dictionaries, iter_csv_chunks, iter_parquet_chunks, to_json_rows
from app.data.readers.columnar import slices
from app.data.scanning.table import Table
from app.data.scanning.table_file import TableFile
from app.data.source_text import list_hidden_names
from app.schemas.datasets import RowPage

CHUNK_BYTES = 1 << 20
CSV_CHUNK_CELLS = 200_000
PAGE_CELLS, PAGE_BYTES = 1_000_000, 32 << 20


def read_rows(dataset: Table, offset: int, limit: int) -> RowPage:
    limit = min(limit, max(PAGE_CELLS // len(dataset.columns), 1))
    rows = dataset.all_rows.slice(offset, offset + limit)
    found, room = [], PAGE_BYTES
    keys = sum(len(name.encode()) for name in dataset.columns)  # Each row repeats them.
    batches = dataset.file.iter_batches(list(dataset.columns), rows) if rows else []
    for batch, size in (each for b in batches for each in slices(b, PAGE_BYTES // 4, keys)):
        found.append(decode_dictionaries(batch))
        if (room := room - size) <= 0:
            break
    following = offset + sum(map(len, found))
    return {
        "rows": to_json_rows(pa.Table.from_batches(found)) if found else [],
        "next_offset": following if following < dataset.file.n_rows else None,
    }


def download(dataset: Table, format: str) -> Iterator[bytes]:
    """Anything that can be refused is refused before the first byte."""
    batches = dataset.file.iter_batches(list(dataset.columns))
    first = next(batches)
    has_hidden_columns = bool(list_hidden_names(dataset.columns.values()))
    if format == "parquet" and len(dataset.file.keys) == 1 and not has_hidden_columns:
        return _file_chunks(dataset.file)
    if format == "parquet":
        return iter_parquet_chunks(map(decode_dictionaries, chain([first], batches)))
    return iter_csv_chunks(
        _small_batches(chain([first], batches)), decode_dictionaries(first[:0]).schema
    )


def _file_chunks(table: TableFile) -> Iterator[bytes]:
    with table.store.open(table.keys[0]) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _small_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        size = max(CSV_CHUNK_CELLS // batch.num_columns, 1)
        for start in range(0, len(batch), size):
            for part, _ in slices(batch.slice(start, size), 4 * CHUNK_BYTES):
                yield decode_dictionaries(part)
