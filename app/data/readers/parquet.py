"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from app.data.names import quote_all
from app.data.readers.columnar import ARROW_ERRORS, columnar_table, family, is_text, text_sizes
from app.data.readers.damage import refusing_damage
from app.data.readers.raw import Opener, RawTable, block_rows, no_rows
from app.data.schema import TableLimits, check_limit
from app.errors import InvalidError

_BUFFER_BYTES = 1 << 16
_LONG_ENTRY = 256
_DELTA_ROWS = 256
# In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
_open = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


def is_parquet_start(start: bytes) -> bool:
    return start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable()


def read_parquet(sources: Sequence[Opener], limits: TableLimits) -> RawTable:
    """Read files that have the same columns, in any order, as one table."""
    if not sources:
        raise no_rows()
    schemas = []
    n_rows = n_bytes = n_packed = 0
    with refusing_damage(*ARROW_ERRORS):
        for opener in sources:
            with opener() as file:
                parquet = _open(file)
                groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
                schemas.append(parquet.schema_arrow)
                n_packed += file.seek(0, 2)
            n_rows += sum(group.num_rows for group in groups)
            n_bytes += sum(group.total_byte_size for group in groups)
            limits.check_shape(n_rows, len(schemas[-1]))
            limits.check_decoded(n_bytes)
            for group in groups:
                row_bytes = group.total_byte_size // max(group.num_rows, 1)
                check_limit(row_bytes, limits.max_json_bytes, "One row has", "bytes")
            _check_alike(schemas[0], schemas[-1], len(schemas))

        def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            for opener in sources:
                yield from _batches(opener, names)

        return columnar_table(schemas[0], batches, limits.with_file_size(n_packed))


def _batches(opener: Opener, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Read without asking for a column chunk's metadata: if that is damaged, Arrow aborts."""
    with opener() as file:
        whole = _open(file)
        texts = [field.name for field in whole.schema_arrow if is_text(field.type)]

        def read(
            group: int, columns: list[str], packed: list[str], size: int
        ) -> Iterator[pa.RecordBatch]:
            parquet = _open(
                file,
                metadata=whole.metadata,
                read_dictionary=packed,
                pre_buffer=False,
                buffer_size=_BUFFER_BYTES,
            )
            for batch in parquet.iter_batches(size, [group], columns, use_threads=False):
                batch.validate(full=True)
                yield batch.select(columns)

        for group in range(whole.num_row_groups):
            try:
                # One row brings each dictionary. Long entries stay packed until they are counted.
                first = next(read(group, texts, texts, 1), None) if texts else None
            except OSError, pa.ArrowNotImplementedError:
                # Delta-coded text cannot stay packed, so it comes a little at a time.
                yield from read(group, names, [], _DELTA_ROWS)
            else:
                packed = [name for name in texts if first and _has_long_entries(first[name])]
                yield from read(group, names, packed, block_rows(len(names)))


def _has_long_entries(column: pa.Array) -> bool:
    entries = column.dictionary if pa.types.is_dictionary(column.type) else column
    return int(text_sizes(entries).max(initial=0)) > _LONG_ENTRY


def _check_alike(first: pa.Schema, other: pa.Schema, number: int) -> None:
    ours, theirs = ({field.name: family(field.type) for field in s} for s in (first, other))
    differing = sorted(ours.keys() ^ theirs.keys()) or [
        name for name in ours if len({ours[name], theirs[name]} - {"null"}) > 1
    ]
    if differing:
        raise InvalidError(
            "mismatched_files",
            f"File {number} differs from the first in the presence or type of "
            f"{quote_all(differing)}. The files of one table must have the same columns.",
        )
