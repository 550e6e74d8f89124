"""Reading of request bodies and stored batches as the column types that a model was trained on."""

import io
from collections.abc import Mapping

import numpy as np
import orjson
import pyarrow as pa

from app.data.few_rows import read_few_rows
from app.data.frame import Frame, Labels, Layout
from app.data.options import ReadOptions
from app.data.parsed import NO_OPTIONS, find_columns, read_columns, read_records
from app.data.readers.archives import unpacked
from app.data.readers.columnar import is_text, simplify
from app.data.readers.formats import open_source
from app.data.readers.json_tables import Columns, Records, count_rows, parse_json, unwrap
from app.data.readers.raw import RawTable, ReadRequest
from app.data.schema import BodyLimits, TableLimits
from app.data.type_inference.conversion import (
    NumberReader,
    as_days,
    as_labels,
    convert_dictionary_to_labels,
)
from app.errors import Notice

_STORED_TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "datetime": pa.timestamp("us")}
# Smaller inputs skip the size checks, which keeps one-row predictions fast.
_MAX_UNCHECKED_ROWS = 100
_MAX_UNCHECKED_BYTES = 4096


def read_frame(
    body: bytes, layout: Layout, options: ReadOptions, limits: TableLimits
) -> tuple[Frame, list[Notice]]:
    """Read a prediction body in any supported format, one frame row per data row."""
    if len(body) <= limits.max_json_bytes and options.encoding is None:
        if len(body) > _MAX_UNCHECKED_BYTES and body[:64].lstrip().startswith((b"{", b"[")):
            limits.check_json_size(body)
        try:
            document = orjson.loads(body)
        except orjson.JSONDecodeError:
            pass
        else:
            is_single_row = type(document) is dict and b"[" not in body and body.rfind(b"{") == 0
            if is_single_row:
                return read_records([document], layout, options)
            return read_parsed(unwrap(document, layout.names), layout, options, limits)
    return read_few_rows(body, layout, options) or read_any(body, layout, options, limits)


def read_any(
    body: bytes, layout: Layout, options: ReadOptions, limits: TableLimits
) -> tuple[Frame, list[Notice]]:
    """Read `body` with the general reader, which detects its compression and format."""
    limits = BodyLimits.from_table_limits(limits)
    with unpacked(lambda: io.BytesIO(body), limits) as opener:
        source = open_source(opener, ReadRequest(options, limits, layout.names))
        if isinstance(source, RawTable):
            return _read_table(source, layout, options, limits)
        content = parse_json(source, limits, layout.names)
        parsed = content if isinstance(content, Mapping) else list(content)
    frame, warnings = read_parsed(parsed, layout, options, limits)
    return frame, source.notices + warnings


def convert_batch_to_frame(batch: pa.RecordBatch, layout: Layout) -> Frame:
    """Convert a batch of a stored table, with columns in the order of `layout`, to a frame."""
    labels = [_read_stored_labels(batch.column(index)) for index in layout.label_indices]
    if layout.labels:
        batch = batch.select(layout.number_indices)
    if (
        layout.numbers
        and not layout.non_float_indices
        and set(batch.schema.types) == {pa.float64()}
    ):
        tensor = batch.to_tensor(null_to_nan=True, row_major=False)
        return Frame(tensor.to_numpy().T, labels, {})

    numbers = np.empty((len(layout.numbers), batch.num_rows))
    unparsed_arrays: list[list[pa.Array]] = [[] for _ in layout.numbers]
    for index, (column, array) in enumerate(zip(layout.numbers, batch.columns, strict=True)):
        if array.type == _STORED_TYPES.get(column.type):
            is_date = column.type == "datetime"
            numbers[index] = as_days(array) if is_date else array.cast(pa.float64()).to_numpy(False)
        elif batch.num_rows:
            unparsed_arrays[index].append(simplify(array))
    reader = NumberReader(layout.numbers, unparsed_arrays, NO_OPTIONS)
    unreadable = reader.read_into(numbers)
    return Frame(numbers, labels, unreadable, reader.utc_offsets)


def _read_stored_labels(array: pa.Array) -> Labels:
    if not is_text(array.type):
        return as_labels([simplify(array)])
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    elif len(array.dictionary) > len(array):
        # A slice keeps the whole dictionary but uses few of its levels.
        array = array.dictionary_decode().dictionary_encode()
    return convert_dictionary_to_labels(array)


def read_parsed(
    content: Records | Columns, layout: Layout, options: ReadOptions, limits: TableLimits
) -> tuple[Frame, list[Notice]]:
    """Convert parsed records or columns to a frame, after checking their size."""
    if isinstance(content, dict):
        limits.check_shape(0, len(content))
        if (row_count := count_rows(content)) > _MAX_UNCHECKED_ROWS:
            BodyLimits.from_table_limits(limits).check_shape(row_count, len(layout.names))
        return read_columns(content, layout, options)
    # Records that omit most keys are small in the request but large as a frame.
    if len(content) > _MAX_UNCHECKED_ROWS:
        BodyLimits.from_table_limits(limits).check_shape(len(content), len(layout.names))
    return read_records(content, layout, options)  # type: ignore[arg-type]


def _read_table(
    table: RawTable, layout: Layout, options: ReadOptions, limits: TableLimits
) -> tuple[Frame, list[Notice]]:
    matches, warnings = find_columns(layout, table.names)
    source_indices = {name: table.names.index(match) for name, match in matches.items()}
    chunks_by_name: dict[str, list[pa.Array]] = {name: [] for name in layout.names}
    row_count = 0
    for block in table.blocks():
        block_row_count = len(block[0])
        row_count += block_row_count
        for name, chunks in chunks_by_name.items():
            if name in source_indices:
                chunks.append(block[source_indices[name]])
            else:
                chunks.append(pa.nulls(block_row_count, pa.string()))
        limits.check_shape(row_count, len(layout.names))

    numbers = np.empty((len(layout.numbers), row_count))
    number_chunks = [chunks_by_name[column.name] for column in layout.numbers]
    reader = NumberReader(layout.numbers, number_chunks, options, table.delimiter)
    unreadable = reader.read_into(numbers)
    labels = [
        as_labels(chunks_by_name[column.name], options.missing_cells) for column in layout.labels
    ]
    # A warning that a column was renamed or dropped matters only if the model uses that column.
    warnings += [warning for warning in table.notices if "column" not in warning]
    return Frame(numbers, labels, unreadable, reader.utc_offsets), warnings + reader.warnings
