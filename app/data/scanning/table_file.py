"""Reading selected rows and columns of a stored dataset."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from app.arrays import Floats, Ints
from app.data.frame import Frame, Layout
from app.data.reading import convert_batch_to_frame
from app.data.rereading import ColumnRereader
from app.data.scanning.row_groups import (
    DecodedColumnCache,
    InMemoryReader,
    ParquetReader,
    ReadableStore,
    open_parquet,
)
from app.data.schema import NO_ZONE, Column
from app.data.type_inference.conversion import as_floats
from app.data.utc_offsets import (
    UTC,
    ZERO_OFFSET,
    compute_offsets,
    get_offset_name,
    list_offset_names,
)
from app.sampling import sample_rows

MAX_CACHED_LEVEL_BYTES = 20_000
GATHER_CELLS = 4_000_000
"""The number of cells in a partition of reordered rows, which may span the whole file."""


@dataclass(frozen=True, slots=True)
class Rows:
    """Row indices of a dataset: a range, which takes no memory, or an array.

    An array is ascending unless `reordered`.
    """

    indices: range | Ints
    reordered: bool = False

    def __len__(self) -> int:
        return len(self.indices)

    def to_array(self) -> Ints:
        """Return the indices as an array."""
        indices = self.indices
        return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices

    def select_from(self, values: np.ndarray) -> np.ndarray:
        """Select these rows along the last axis of `values`."""
        indices = self.indices
        if isinstance(indices, range):
            return values[..., indices.start : indices.stop]
        return np.asarray(values.take(indices, -1))

    def count_before(self, boundaries: Ints) -> list[int]:
        """Return how many of these rows, which must be ascending, precede each boundary."""
        indices = self.indices
        if isinstance(indices, range):
            counts = np.minimum(np.maximum(boundaries - indices.start, 0), len(self))
        else:
            counts = np.searchsorted(indices, boundaries.astype(indices.dtype))
        return list(counts.tolist())

    def sample(self, size: float) -> Rows:
        """Return a reproducible random sample of about `size` rows, or all if there are no more."""
        if size < len(self):
            indices = self.to_array()
            return Rows(indices[sample_rows(indices, size / len(indices))])
        return self

    def slice(self, start: int, stop: int) -> Rows:
        """Return the entries from `start` up to `stop`."""
        return Rows(self.indices[start:stop], self.reordered)


@dataclass(frozen=True, slots=True)
class TableFile:
    """A handle to a stored table, small enough to send to a worker, which opens the file itself.

    `complete_names` are the columns without missing values. `naive_datetime_names` are the datetime
    columns without a time zone, which are read in the zone that a layout gives them. `rereaders`
    correct every frame, so a file that has them can be read only with their layout.
    """

    store: ReadableStore
    keys: tuple[str, ...]
    n_rows: int
    complete_names: frozenset[str]
    naive_datetime_names: frozenset[str]
    datetime_columns: Mapping[str, Column] = field(compare=False)
    in_memory_reader: InMemoryReader | None = None
    column_cache: DecodedColumnCache | None = field(default=None, compare=False)
    rereaders: Sequence[ColumnRereader] = field(default=(), compare=False)

    @classmethod
    def from_store(
        cls, store: ReadableStore, keys: Sequence[str], row_count: int, columns: Collection[Column]
    ) -> TableFile:
        """Return a handle to the files `keys` in `store`, which have the given `columns`."""
        complete_names = frozenset(column.name for column in columns if not column.n_missing)
        naive_names = frozenset(column.name for column in columns if column.zone == NO_ZONE)
        datetime_columns = {column.name: column for column in columns if column.type == "datetime"}
        return cls(store, tuple(keys), row_count, complete_names, naive_names, datetime_columns)

    @contextmanager
    def cache_decoded_columns(self) -> Iterator[TableFile]:
        """Yield a copy of this handle that caches decoded columns until the context exits."""
        cache = DecodedColumnCache(self._reader)
        try:
            yield replace(self, column_cache=cache)
        finally:
            cache.close()

    def load_subset(self, names: Sequence[str], rows: Rows) -> TableFile:
        """Load `rows` of the named columns into memory, as a table of their own."""
        offset_names = list_offset_names(
            self.datetime_columns[name] for name in names if name in self.datetime_columns
        )
        batch = self.read([*names, *offset_names], rows)
        reader = InMemoryReader(
            pa.Table.from_batches([batch]), self.get_original_rows(rows).to_array()
        )
        return replace(self, n_rows=len(rows), in_memory_reader=reader, column_cache=None)

    def locate_rows(self, original_indices: Ints) -> Rows:
        """Return the rows of this table that have `original_indices` in the stored dataset."""
        indices = original_indices
        if self.in_memory_reader:
            loaded_indices = self.in_memory_reader.original_indices
            order = np.argsort(loaded_indices)
            indices = order[np.searchsorted(loaded_indices, original_indices, sorter=order)]
        is_reordered = bool((np.diff(indices) < 0).any())
        return Rows(indices, reordered=is_reordered)

    def get_original_rows(self, rows: Rows) -> Rows:
        """Return the indices that `rows` of this table have in the stored dataset."""
        return (
            Rows(rows.select_from(self.in_memory_reader.original_indices))
            if self.in_memory_reader
            else rows
        )

    def split(self, rows: Rows, column_count: int, max_rows: int) -> Iterator[tuple[int, int]]:
        """Yield the (start, stop) bounds, within `rows`, of the ranges that are read together.

        A range of ascending rows has at most `max_rows`, and crosses no read boundary of the file.
        A range of reordered rows is limited by `GATHER_CELLS` instead.
        """
        if rows.reordered:
            boundaries = [0, len(rows)]
            max_rows = max(GATHER_CELLS // max(column_count, 1), 1)
        else:
            boundaries = rows.count_before(self._reader.read_boundaries)
        for lower, upper in pairwise(boundaries):
            for start in range(lower, upper, max_rows):
                yield start, min(start + max_rows, upper)

    def read(self, names: Sequence[str], rows: Rows) -> pa.RecordBatch:
        """Read `rows` of the named columns, both in the order given."""
        distinct_names = list(dict.fromkeys(names))
        rows_by_group, inverse_order = self._split_by_row_group(rows)
        reader = self.column_cache or self._reader
        group_tables = [
            reader.read_arrow(group, distinct_names, indices) for group, indices in rows_by_group
        ]
        table = pa.concat_tables(group_tables).select(names).combine_chunks()
        group_tables.clear()  # Frees their memory before `take` makes another copy.
        if inverse_order is not None:
            table = table.take(inverse_order)
        return table.to_batches()[0]

    def read_frame(self, layout: Layout, rows: Rows, names: Sequence[str] = ()) -> Frame:
        """Read `rows` as a frame. `names` are the stored columns, if not those of `layout`."""
        frame = self._read_stored_frame(layout, rows, names)
        for rereader in self.rereaders:
            rereader.update_frame(frame, self.read(rereader.stored_names, rows))
        return frame

    def _read_stored_frame(self, layout: Layout, rows: Rows, names: Sequence[str]) -> Frame:
        """Copy PLAIN-encoded number columns directly from the file, and decode the others."""
        rows_by_group, inverse_order = self._split_by_row_group(rows)
        plain_names = self.complete_names.intersection(
            *(self._reader.find_plain_offsets(group) for group, _ in rows_by_group)
        )
        requested = list(zip(names or layout.names, layout.columns, strict=True))
        to_decode = [
            (name, column)
            for name, column in requested
            if name not in plain_names or column.type != "number"
        ]
        frame = self._decode_frame(to_decode, rows)
        if len(to_decode) == len(requested):
            return frame

        decoded_numbers = iter(frame.numbers)
        frame.numbers = np.empty((len(layout.numbers), len(rows)))
        to_copy = []
        for index, output in zip(layout.number_indices, frame.numbers, strict=True):
            name, column = requested[index]
            if name in plain_names and column.type == "number":
                to_copy.append((name, output))
            else:
                output[:] = next(decoded_numbers)
        start = 0
        for group, indices in rows_by_group:
            stop = start + len(indices)
            outputs = [(name, output[start:stop]) for name, output in to_copy]
            self._reader.read_plain(group, outputs, indices)
            start = stop
        if inverse_order is not None:
            for _, output in to_copy:
                output[:] = output[inverse_order]
        return frame

    def _decode_frame(self, columns: Sequence[tuple[str, Column]], rows: Rows) -> Frame:
        """Read through Arrow. `columns` pairs each stored name with the column to read it as."""
        if not columns:
            return Frame(np.empty((0, len(rows))), [], {})
        batch = self.read([name for name, _ in columns], rows)
        for index, (name, column) in enumerate(columns):
            if column.zone and name in self.naive_datetime_names:
                # As strings, the values show that they have no time zone.
                batch = batch.set_column(index, name, batch.column(index).cast(pa.string()))
        frame = convert_batch_to_frame(batch, Layout([column for _, column in columns]))
        for name, column in columns:
            if column.has_utc_offsets and name in self.datetime_columns:
                offsets = self._read_utc_offsets(self.datetime_columns[name], rows)
                frame.utc_offsets[get_offset_name(column.name)] = as_floats(offsets)
        return frame

    def _read_utc_offsets(self, stored: Column, rows: Rows) -> pa.Array:
        """Read a column's UTC offsets, or derive them from its zone if none are stored."""
        if stored.has_utc_offsets:
            return self.read([get_offset_name(stored.name)], rows).column(0)
        zone = UTC if stored.zone == ZERO_OFFSET else stored.zone
        zones = pa.repeat(pa.scalar(zone, pa.string()), len(rows))
        return compute_offsets(self.read([stored.name], rows).column(0), zones)

    def are_plain_encoded(self, names: Sequence[str]) -> bool:
        """Return whether rows of these columns can be read without decoding a whole row group."""
        if not self.complete_names.issuperset(names):
            return False
        return self._reader.find_plain_offsets(0).keys() >= set(names)

    def iter_batches(
        self, names: Sequence[str], rows: Rows | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield `rows`, by default all rows, of the named columns in batches."""
        rows = Rows(range(self.n_rows)) if rows is None else rows
        for start, stop in self.split(rows, len(names), self.n_rows):
            yield self.read(names, rows.slice(start, stop))

    def read_numbers(self, column: Column) -> Floats:
        """Read a whole column as a vector, with NaN for missing values."""
        return self.compute_column(Layout([column]), itemgetter(column.name))

    def compute_column(self, layout: Layout, compute: Callable[[dict[str, Any]], Floats]) -> Floats:
        """Compute a value for every row. `compute` receives a batch of columns by name."""
        values = np.empty(self.n_rows)
        rows = Rows(range(self.n_rows))
        for start, stop in self.split(rows, 1, self.n_rows):
            frame = self.read_frame(layout, rows.slice(start, stop))
            values[start:stop] = compute(layout.get_values_by_name(frame))
        return values

    def read_codes(self, name: str) -> tuple[Ints, pa.Array]:
        """Read a whole column as codes, with -1 for missing values, and the levels they index."""
        cells = pa.chunked_array([batch.column(0) for batch in self.iter_batches([name])])
        if not pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_encode()
        encoded = cells.unify_dictionaries().combine_chunks()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary

    def count_levels(self, name: str) -> tuple[Ints, pa.Array]:
        """Return a column's counts (of missing values, then of each level) and its levels."""
        cache_key = ("counts", name)
        result = self.statistics_cache.get(cache_key)
        if result is None:
            codes, levels = self.read_codes(name)
            counts = np.bincount(codes + 1, minlength=len(levels) + 1)
            result = (counts, levels)
            if levels.nbytes <= MAX_CACHED_LEVEL_BYTES:
                self.statistics_cache[cache_key] = result
        return result

    @property
    def statistics_cache(self) -> dict[tuple[str, str], Any]:
        """Small column statistics by (kind, column name). Stored columns never change."""
        return self._reader.statistics_cache

    @property
    def _reader(self) -> ParquetReader:
        return self.in_memory_reader or open_parquet(self.store, *self.keys)

    def _split_by_row_group(self, rows: Rows) -> tuple[list[tuple[int, range | Ints]], Ints | None]:
        """Return each row group with the ascending indices of `rows` within it.

        Also return the permutation that restores the order of `rows`, or None if they are sorted.
        """
        inverse_order = None
        if rows.reordered:
            order = np.argsort(rows.to_array())
            rows = Rows(rows.to_array()[order])
            inverse_order = np.empty_like(order)
            inverse_order[order] = np.arange(len(order))
        boundaries = self._reader.group_boundaries
        rows_by_group: list[tuple[int, range | Ints]] = []
        for group, (start, stop) in enumerate(pairwise(rows.count_before(boundaries))):
            if start == stop:
                continue
            indices = rows.indices[start:stop]
            first_row = int(boundaries[group])
            span = range(indices[0] - first_row, indices[-1] - first_row + 1)
            is_contiguous = len(span) == len(indices)
            relative_indices = span if is_contiguous else np.subtract(indices, first_row)
            rows_by_group.append((group, relative_indices))
        return rows_by_group, inverse_order
