"""An external shuffle: rows are partitioned into a requested order through a temporary file.

The table is then read once, however many partitions there are.
"""

import os
import pickle
import threading
import weakref
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from app.arrays import Ints, code_order
from app.data.frame import Frame, Labels
from app.data.scanning.table_file import Rows
from app.errors import UnavailableError


class SpilledPartitions:
    """Consecutive partitions of `rows`, of `partition_size` rows each, stored in a temporary file.

    Pass every row of `rows_in_file_order` to `add`, then call `read_frame` for each partition.
    """

    def __init__(
        self, rows: Rows, partition_size: int, table_row_count: int, directory: Path | None
    ) -> None:
        index_type = np.int32 if table_row_count < 2**31 else np.int64
        # For each row of the table, its index in `rows`, or -1 if it is not selected.
        self._output_indices: Ints = np.full(table_row_count, -1, index_type)
        self._output_indices[rows.to_array()] = np.arange(len(rows), dtype=index_type)
        if len(rows) == table_row_count:
            self.rows_in_file_order = Rows(range(table_row_count))
        else:
            self.rows_in_file_order = Rows(np.flatnonzero(self._output_indices >= 0))
        self._partition_size = partition_size
        self._lock = threading.Lock()
        # For each partition, the byte offset and length of each of its fragments in the file.
        self._extents: list[list[tuple[int, int]]] = [
            [] for _ in range(0, len(rows), partition_size)
        ]
        if directory:
            directory.mkdir(exist_ok=True)  # Temporary-file cleaners remove empty directories.
        self._file = TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, frame: Frame, row_indices: Ints) -> int:
        """Write each row of `frame` to its partition, and return the number of rows."""
        partitions, indices = np.divmod(self._output_indices[row_indices], self._partition_size)
        order = code_order(partitions)
        frame = frame.take(order)
        indices = indices[order]
        start = 0
        for partition, row_count in enumerate(np.bincount(partitions).tolist()):
            if not row_count:
                continue
            fragment_rows = slice(start, start + row_count)
            start += row_count
            content = pickle.dumps((frame.take(fragment_rows), indices[fragment_rows]), protocol=5)
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._extents[partition].append((offset, len(content)))
                try:
                    self._file.write(content)
                    self._file.flush()
                except OSError as error:
                    detail = "Ordering the rows needs scratch space as large as their columns."
                    raise UnavailableError("disk_full", detail) from error
        return len(row_indices)

    def read_frame(self, rows: Rows) -> Frame:
        """Read the partition that consists of `rows`, in their order."""
        partition = self._output_indices[rows.indices[0]] // self._partition_size
        fragments: list[Frame] = []
        inverse_order = np.empty(len(rows), np.intp)
        start = 0
        for offset, byte_count in self._extents[partition]:
            with self._lock:
                self._file.seek(offset)
                content = self._file.read(byte_count)
            fragment, indices = pickle.loads(content)
            inverse_order[indices] = np.arange(start, start + len(indices))
            start += len(indices)
            fragments.append(fragment)

        numbers = np.empty((len(fragments[0].numbers), len(rows)))
        for index, output in enumerate(numbers):  # One column at a time fits in the CPU cache.
            values = np.concatenate([fragment.numbers[index] for fragment in fragments])
            values.take(inverse_order, out=output, mode="clip")
        label_columns = zip(*(fragment.labels for fragment in fragments), strict=True)
        labels = [_concatenate_labels(column).take(inverse_order) for column in label_columns]
        utc_offsets = {}
        for name in fragments[0].utc_offsets:
            offsets = np.concatenate([fragment.utc_offsets[name] for fragment in fragments])
            utc_offsets[name] = offsets[inverse_order]
        return Frame(numbers, labels, {}, utc_offsets)


def _concatenate_labels(fragments: tuple[Labels, ...]) -> Labels:
    """Concatenate categorical columns, recoding them to the union of their levels."""
    code_by_level: dict[str, int] = {}
    codes = []
    for fragment in fragments:
        new_codes = [
            code_by_level.setdefault(level, len(code_by_level)) for level in fragment.values
        ]
        new_codes.append(-1)  # The missing code, -1, indexes this last entry.
        codes.append(np.array(new_codes)[fragment.codes])
    return Labels(np.concatenate(codes), list(code_by_level))
