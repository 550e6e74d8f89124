"""Readers for a dataset's Parquet files, one row group at a time."""

import os
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Protocol, override

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.arrays import Floats, Ints
from app.data.source_text import get_hidden_type
from app.data.store import compute_row_group_size, find_plain_data_offset
from app.errors import ConflictError

MAX_GAP_BYTES = 256
MAX_CACHE_BYTES = 64 << 20
MAX_BUFFERS_PER_READ = 1_000


class ReadableStore(Hashable, Protocol):
    """A store of table files. `directory` is None unless they are on the local file system."""

    @property
    def directory(self) -> Path | None: ...
    def open(self, key: str) -> BinaryIO: ...


class ParquetReader:
    """Reads one Parquet file, and caches its footer.

    A `rows` argument is ascending, and relative to the start of the row group `group`.
    `group_boundaries` has the first row of each row group, and then the row count.
    `read_boundaries` likewise delimits the ranges of rows that are read together.
    """

    def __init__(self, store: ReadableStore, key: str) -> None:
        self.store = store
        self.key = key
        with self._open() as source:
            try:
                self.metadata = pq.read_metadata(source)
            except (pa.ArrowInvalid, OSError) as error:
                raise build_corrupt_file_error("cannot be read") from error
        schema = self.metadata.schema
        self.names = [column.path for column in schema]
        self.text_names = [column.path for column in schema if column.physical_type == "BYTE_ARRAY"]
        groups = range(self.metadata.num_row_groups)
        group_sizes = [self.metadata.row_group(group).num_rows for group in groups]
        self.group_boundaries = np.cumsum([0, *group_sizes])
        self.read_boundaries = self.group_boundaries
        self._plain_offsets: dict[int, dict[str, int]] = {}
        self.statistics_cache: dict[tuple[str, str], Any] = {}

    def read_arrow(self, group: int, names: Sequence[str], rows: range | Ints) -> pa.Table:
        """Decode `rows` of the named columns."""
        with self._open() as source:
            file = pq.ParquetFile(
                source,
                metadata=self.metadata,
                read_dictionary=self.text_names,
                # Over a network, fetching adjacent columns together saves round trips.
                pre_buffer=self.store.directory is None,
            )
            table = file.read_row_group(group, names, use_threads=False)
        if table.num_columns < len(names):  # An extended table's earlier files lack hidden columns.
            row_count = self.metadata.row_group(group).num_rows
            columns = {
                name: pa.nulls(row_count, hidden_type)
                for name in names
                if (hidden_type := get_hidden_type(name))
            }
            columns |= zip(table.column_names, table.columns, strict=True)
            table = pa.table({name: columns[name] for name in names})
        return _select_rows(table, rows)

    def find_plain_offsets(self, group: int) -> dict[str, int]:
        """Return the file offsets of the columns that `read_plain` can copy, barring nulls."""
        if self.store.directory is None or not hasattr(os, "preadv"):
            return {}
        if group not in self._plain_offsets:
            group_metadata = self.metadata.row_group(group)
            self._plain_offsets[group] = {
                name: offset
                for index, name in enumerate(self.names)
                if (offset := find_plain_data_offset(group_metadata.column(index)))
            }
        return self._plain_offsets[group]

    def read_plain(
        self, group: int, outputs: Sequence[tuple[str, Floats]], rows: range | Ints
    ) -> None:
        """Copy `rows` of PLAIN-encoded columns, without decoding, into (name, array) `outputs`."""
        offsets = self.find_plain_offsets(group)
        first_row = int(rows[0])
        reads = [(offsets[name] + 8 * first_row, output) for name, output in outputs]
        with self._open() as source:
            if isinstance(rows, range):
                for offset, buffers in _merge_adjacent_reads(reads):
                    _read_into_buffers(source, offset, buffers)
                return
            spanned_values = np.empty(rows[-1] - first_row + 1)
            indices = rows - first_row
            for offset, output in reads:
                _read_into_buffers(source, offset, [spanned_values])
                spanned_values.take(indices, out=output, mode="clip")  # Other modes buffer `out`.

    def _open(self) -> pa.NativeFile:
        try:
            if self.store.directory is None:
                return pa.PythonFile(self.store.open(self.key), "r")
            return pa.OSFile(f"{self.store.directory}/{self.key}")
        except FileNotFoundError:
            raise build_missing_file_error() from None


class InMemoryReader(ParquetReader):
    """Rows that are already loaded, as one row group. `original_indices` index the source file."""

    def __init__(self, table: pa.Table, original_indices: Ints) -> None:
        self.table = table
        self.original_indices = original_indices
        self.group_boundaries = np.array([0, len(table)])
        self.read_boundaries = self.group_boundaries
        self.statistics_cache = {}

    @override
    def read_arrow(self, group: int, names: Sequence[str], rows: range | Ints) -> pa.Table:
        return _select_rows(self.table.select(names), rows)

    @override
    def find_plain_offsets(self, group: int) -> dict[str, int]:
        return {}


class MultiFileReader(ParquetReader):
    """Reads several files as one table. Small adjacent row groups are read together."""

    def __init__(self, files: Sequence[ParquetReader]) -> None:
        self._groups: list[tuple[ParquetReader, int]] = []
        group_sizes = []
        for file in files:
            for file_group, size in enumerate(np.diff(file.group_boundaries)):
                self._groups.append((file, file_group))
                group_sizes.append(size)
        self.group_boundaries = np.cumsum([0, *group_sizes])

        max_rows = compute_row_group_size(len(files[0].names))
        read_starts = [0]
        for start, stop in pairwise(self.group_boundaries.tolist()):
            if start > read_starts[-1] and stop - read_starts[-1] > max_rows:
                read_starts.append(start)
        self.read_boundaries = np.append(read_starts, self.group_boundaries[-1])
        self.statistics_cache = {}

    @override
    def read_arrow(self, group: int, names: Sequence[str], rows: range | Ints) -> pa.Table:
        file, file_group = self._groups[group]
        return file.read_arrow(file_group, names, rows)

    @override
    def find_plain_offsets(self, group: int) -> dict[str, int]:
        file, file_group = self._groups[group]
        return file.find_plain_offsets(file_group)

    @override
    def read_plain(
        self, group: int, outputs: Sequence[tuple[str, Floats]], rows: range | Ints
    ) -> None:
        file, file_group = self._groups[group]
        file.read_plain(file_group, outputs, rows)


class DecodedColumnCache:
    """Caches the columns that need decoding: categories, dates and columns with missing values.

    Nothing is evicted; no column is added once the cache holds `MAX_CACHE_BYTES`.
    """

    def __init__(self, reader: ParquetReader) -> None:
        self._reader = reader
        self._remaining_bytes = MAX_CACHE_BYTES
        self._columns: dict[tuple[int, str], pa.ChunkedArray] = {}

    def read_arrow(self, group: int, names: Sequence[str], rows: range | Ints) -> pa.Table:
        """Return `rows` of the named columns, decoding only the columns that are not cached."""
        columns = {name: self._columns.get((group, name)) for name in names}
        uncached_names = [name for name, column in columns.items() if column is None]
        if uncached_names:
            boundaries = self._reader.group_boundaries
            group_size = int(boundaries[group + 1] - boundaries[group])
            table = self._reader.read_arrow(group, uncached_names, range(group_size))
            plain_offsets = self._reader.find_plain_offsets(group)
            for name, column in zip(uncached_names, table.columns, strict=True):
                columns[name] = column
                if self._remaining_bytes > 0 and (column.null_count or name not in plain_offsets):
                    self._columns[group, name] = column
                    self._remaining_bytes -= column.get_total_buffer_size()
        return _select_rows(pa.table(columns), rows)

    def close(self) -> None:
        """Release the cached columns, and stop caching."""
        self._remaining_bytes = 0
        self._columns.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Unpickles as None, so cluster workers read the file directly.


def _select_rows(table: pa.Table, rows: range | Ints) -> pa.Table:
    return table.slice(rows.start, len(rows)) if isinstance(rows, range) else table.take(rows)


@lru_cache(maxsize=32)
def open_parquet(store: ReadableStore, *keys: str) -> ParquetReader:
    """Return a cached reader of the files `keys`, concatenated in that order."""
    if len(keys) == 1:
        return ParquetReader(store, keys[0])
    return MultiFileReader([open_parquet(store, key) for key in keys])


def _merge_adjacent_reads(
    reads: Sequence[tuple[int, Floats]],
) -> list[tuple[int, list[np.ndarray]]]:
    """Merge reads separated only by a page header, so that one system call reads many columns."""
    merged: list[tuple[int, list[np.ndarray]]] = []
    discard_buffer = np.empty(MAX_GAP_BYTES, np.uint8)
    previous_end = -MAX_GAP_BYTES
    for offset, output in reads:
        gap_bytes = offset - previous_end
        if 0 < gap_bytes < MAX_GAP_BYTES and len(merged[-1][1]) < MAX_BUFFERS_PER_READ:
            _, buffers = merged[-1]
            buffers.extend([discard_buffer[:gap_bytes], output])
        else:
            merged.append((offset, [output]))
        previous_end = offset + output.nbytes
    return merged


def _read_into_buffers(source: pa.NativeFile, offset: int, buffers: list[np.ndarray]) -> None:
    bytes_read = os.preadv(source.fileno(), [buffer.data for buffer in buffers], offset)
    if bytes_read != sum(buffer.nbytes for buffer in buffers):
        raise build_corrupt_file_error("is cut short")


def build_missing_file_error() -> ConflictError:
    """Build the error for a dataset whose file is not in the store."""
    detail = "The dataset's file is not in the store. Restore it from a backup, or upload it again."
    return ConflictError("dataset_file_missing", detail)


def build_corrupt_file_error(problem: str) -> ConflictError:
    """Build the error for a corrupt dataset file. `problem` completes "The file ..."."""
    detail = f"The dataset's file {problem}. Restore it from a backup, or upload it again."
    return ConflictError("corrupt_dataset", detail)
