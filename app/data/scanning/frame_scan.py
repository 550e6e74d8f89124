"""Map-reduce over a dataset's rows: each task reads one partition and visits its chunks."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from app.arrays import Ints
from app.cancellation import raise_if_cancelled
from app.data.frame import Frame, Layout
from app.data.scanning.external_shuffle import SpilledPartitions
from app.data.scanning.progress import Progress
from app.data.scanning.scanner import Scanner
from app.data.scanning.table_file import Rows, TableFile

CHUNKS_PER_PARTITION = 32
MIN_SINGLE_CHUNK_PARTITION_ROWS = 16_384
MAX_GATHERED_PARTITIONS = 6
"""Gathering a partition of reordered rows reads the whole file, so more than this are spilled."""


class Chunk(NamedTuple):
    """Consecutive rows of a scan.

    `rows` are their indices in the dataset, `start` is the number of rows before them in the scan,
    and `tags` has their entries of `FrameScan.tags`.
    """

    frame: Frame
    rows: Ints
    start: int
    tags: dict[str, Ints]


@dataclass(frozen=True, slots=True)
class _Partition:
    """The rows that one task reads. It is pickled if the task runs on a cluster."""

    read_frame: Callable[[Rows], Frame]
    rows: Rows
    original_rows: Rows
    start: int
    tags: dict[str, Ints]
    chunk_size: int

    def iter_chunks(self, generator: np.random.Generator | None = None) -> Iterator[Chunk]:
        """Read the partition and yield its chunks. With a `generator`, shuffle the rows first."""
        frame = self.read_frame(self.rows)
        row_indices = self.original_rows.to_array()
        tags = self.tags
        row_count = len(row_indices)
        if generator is not None:
            order = generator.permutation(row_count)
            frame = frame.take(order)
            row_indices = row_indices[order]
            tags = {name: values[..., order] for name, values in tags.items()}
        chunk_size = row_count if row_count < 2 * self.chunk_size else self.chunk_size
        for start in range(0, row_count, chunk_size):
            raise_if_cancelled()
            rows = slice(start, start + chunk_size)
            chunk_tags = {name: values[..., rows] for name, values in tags.items()}
            yield Chunk(frame.take(rows), row_indices[rows], self.start + start, chunk_tags)

    def sum_chunks[T](self, visit: Callable[[Chunk], T]) -> T:
        """Return the sum of `visit` over the chunks."""
        return reduce(operator.add, map(visit, self.iter_chunks()))


@dataclass(frozen=True, slots=True)
class FrameScan:
    """A repeatable scan of `rows` of `table`, as frames of `layout`.

    `names` are the stored columns that fill `layout`. `width` is the number of columns after
    encoding, which determines the chunk size. `stretch` multiplies that size, because cheap work
    needs longer chunks to benefit from a thread. Each of `tags` has an entry per dataset row.
    """

    scanner: Scanner
    table: TableFile
    names: list[str]
    layout: Layout
    rows: Rows
    width: int
    progress: Progress = field(default_factory=Progress)
    tags: Mapping[str, Ints] = field(default_factory=dict)
    stretch: int = 1

    def iter_partition_sums[T](self, visit: Callable[[Chunk], T]) -> Iterator[T]:
        """Yield the sum of `visit` over each partition's chunks, in row order."""
        tasks = [partial(partition.sum_chunks, visit) for partition in self._build_partitions()]
        return self.scanner.map(tasks, self.table.n_rows, self.progress)

    def scan[T](self, visit: Callable[[Chunk], T]) -> T:
        """Return the sum of `visit` over all chunks."""
        return reduce(operator.add, self.iter_partition_sums(visit))

    def iter_shuffled_chunks(self, generator: np.random.Generator) -> Iterator[Chunk]:
        """Yield chunks with the partitions in random order, and the rows shuffled within each."""
        partitions = self._build_partitions()
        for index in generator.permutation(len(partitions)):
            self.progress.report()
            yield from partitions[index].iter_chunks(generator)

    def _spill_partitions(self, partition_size: int) -> SpilledPartitions:
        """Read the rows once in file order, and write them to a temporary file by partition."""
        spilled = SpilledPartitions(
            self.rows, partition_size, self.table.n_rows, self.scanner.scratch_directory
        )
        sequential_scan = replace(
            self, rows=spilled.rows_in_file_order, tags={}, width=0, stretch=2
        )
        sequential_scan.scan(lambda chunk: spilled.add(chunk.frame, chunk.rows))
        return spilled

    def _build_partitions(self) -> list[_Partition]:
        chunk_size = self.scanner.compute_block_rows(self.width, self.stretch)
        # A chunk that is read by itself stays in the CPU cache.
        is_large_chunk = chunk_size >= MIN_SINGLE_CHUNK_PARTITION_ROWS
        if is_large_chunk and self.table.are_plain_encoded(self.names):
            max_partition_size = chunk_size
        else:
            max_partition_size = chunk_size * CHUNKS_PER_PARTITION
        bounds = list(self.table.split(self.rows, len(self.names), max_partition_size))

        read: Callable[[Rows], Frame] = partial(
            self.table.read_frame, self.layout, names=self.names
        )
        is_local_file_scan = not (
            self.table.in_memory_reader or self.scanner.select_cluster(self.table.n_rows)
        )
        if self.rows.reordered and len(bounds) > MAX_GATHERED_PARTITIONS and is_local_file_scan:
            _, partition_size = bounds[0]  # The first partition starts at 0.
            read = self._spill_partitions(partition_size).read_frame

        partitions = []
        for start, stop in bounds:
            rows = self.rows.slice(start, stop)
            original_rows = self.table.get_original_rows(rows)
            tags = {name: rows.select_from(values) for name, values in self.tags.items()}
            partitions.append(_Partition(read, rows, original_rows, start, tags, chunk_size))
        return partitions
