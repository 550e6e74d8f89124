"""What Parquet and Arrow IPC share: typed columns, which may unpack to many times their size."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Ints
from app.data.names import quote
from app.data.readers.damage import refusing_damage
from app.data.readers.periods import convert_periods, get_period_metadata
from app.data.readers.raw import RawBlock, RawTable, block_rows, check_distinct
from app.data.schema import TableLimits
from app.data.type_inference.cells import mask_non_null
from app.data.type_inference.dates import mask_out_of_range_dates
from app.data.widening import convert_arrow_to_float64
from app.errors import InvalidError, notice

ARROW_ERRORS = (pa.ArrowException, UnicodeError)
_VIEWS = (pa.string_view(), pa.binary_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_CELL_FAMILIES = ("number", "datetime", "text", "bool", "null")
_BLOCK_BYTES = 16 << 20


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind) in (pa.string(), pa.large_string(), pa.string_view(), *_BYTES)


def family(kind: pa.DataType) -> str:
    """Name a type so that those which are read alike share a name."""
    kind = value_type(kind)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "datetime"
    return "text" if is_text(kind) else str(kind)


def simplify(column: pa.Array) -> pa.Array:
    """Return a column of cells as one of the kinds that `Cells` takes."""
    if pa.types.is_dictionary(column.type):
        return simplify(column.dictionary).take(column.indices)
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zoned = pa.timestamp("us", getattr(kind, "tz", None))
        return pc.cast(
            mask_out_of_range_dates(column), options=pc.CastOptions(zoned, allow_time_truncate=True)
        )
    if pa.types.is_decimal(kind) and kind.scale == 0:
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            return column.cast(pa.string())  # Identifiers past 64 bits keep their digits.
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # A direct cast rounds twice.
    if pa.types.is_floating(kind):
        return convert_arrow_to_float64(column)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column
    if kind in _VIEWS:
        _, _, *data = column.buffers()
        buffers = [
            pa.array(mask_non_null(column)).buffers()[1],
            pa.py_buffer(_views(column)),
            *data,
        ]
        column = pa.Array.from_buffers(kind, len(column), buffers)
    return column.cast(pa.string())


def columnar_table(
    schema: pa.Schema, batches: Callable[[list[str]], Iterable[pa.RecordBatch]], limits: TableLimits
) -> RawTable:
    """`batches` reads the columns that it is given the names of."""

    def holds_cells(name: str, kind: pa.DataType) -> bool:
        if kind not in _BYTES:
            return family(kind) in _CELL_FAMILIES or pa.types.is_time(kind)
        # Hive and Impala write text as bytes, but so are pictures and geometries written.
        n_bytes = 0
        for batch in batches([name]):
            for part, size in slices(batch, _BLOCK_BYTES):
                limits.check_text(n_bytes := n_bytes + size)
                try:
                    simplify(part.column(0)).validate(full=True)
                except pa.ArrowInvalid:
                    return False
        return True

    limits.check_shape(0, len(schema))
    check_distinct(schema.names)
    names = [
        field.name
        for field in schema
        if get_period_metadata(field) is not None or holds_cells(field.name, value_type(field.type))
    ]
    notices = [
        notice(
            "column_skipped",
            f"{quote(field.name)} was left out, as its type ({field.type}) is not a number, text, "
            "a boolean or a date.",
            column=field.name,
        )
        for field in schema
        if field.name not in names
    ]

    if notices and not names:
        raise InvalidError(
            "empty_table", f"The table has no usable column. {notices[0]['message']}"
        )

    def blocks() -> Iterator[RawBlock]:
        n_rows, n_bytes, step = 0, 0, block_rows(len(names))
        with refusing_damage(*ARROW_ERRORS):
            for batch in batches(names) if names else ():
                n_rows += batch.num_rows
                limits.check_shape(n_rows, len(names))
                for start in range(0, batch.num_rows, step):
                    for part, size in slices(batch.slice(start, step), _BLOCK_BYTES):
                        n_bytes += size
                        limits.check_text(n_bytes)
                        yield list(map(_read_field, part.schema, part.columns, strict=True))

    return RawTable(names, blocks, notices)


def _read_field(field: pa.Field, column: pa.Array) -> pa.Array:
    if (metadata := get_period_metadata(field)) is not None:
        column = convert_periods(field.name, column, metadata)
    return simplify(column)


def slices(
    batch: pa.RecordBatch, n_bytes: int, per_row: int = 0
) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Cut a batch into runs with about `n_bytes` of text once unpacked, with their sizes."""
    sizes = [text_sizes(column) for column in batch.columns if is_text(column.type)]
    ends = np.append(0, np.cumsum(sum(sizes, np.full(batch.num_rows, per_row))))
    cuts = (np.flatnonzero(np.diff(ends[1:] // n_bytes)) + 1).tolist()
    for first, last in pairwise([0, *cuts, batch.num_rows]):
        yield batch[first:last], int(ends[last] - ends[first])


def text_sizes(column: pa.Array) -> Ints:
    """Return the bytes that each cell will take, without unpacking any."""
    sizes: Ints
    if pa.types.is_dictionary(column.type):
        known = pa.array(text_sizes(column.dictionary))
        sizes = known.take(column.indices).fill_null(0).to_numpy()
    elif column.type in _VIEWS:
        sizes = _views(column)[:, 0]
    else:
        sizes = pc.binary_length(column).fill_null(0).to_numpy()
    return sizes


def _views(column: pa.Array) -> Ints:
    """Return shape (n, 4), length first. Nulls are zeroed: Arrow crashes on junk left in them."""
    views = np.frombuffer(column.buffers()[1] or b"", np.int32, 4 * len(column), 16 * column.offset)
    return views.reshape(-1, 4) * mask_non_null(column)[:, None]
