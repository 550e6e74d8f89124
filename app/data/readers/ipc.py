"""Arrow IPC streams and files."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from app.data.readers.columnar import ARROW_ERRORS, columnar_table
from app.data.readers.damage import refusing_damage
from app.data.readers.raw import Opener, RawTable
from app.data.schema import TableLimits

FILE_MAGIC = b"ARROW1\0\0"
STREAM_MAGIC = b"\xff\xff\xff\xff"

# Field positions in Arrow's Message.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3
# And in its File.fbs.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3


def read_ipc(opener: Opener, limits: TableLimits) -> RawTable:
    def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
        with opener() as file:
            reader = _reader(file)
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                batch = batch.select(names)
                batch.validate(full=True)
                yield batch

    with refusing_damage(*ARROW_ERRORS, struct.error, EOFError), opener() as file:
        n_bytes, text_limits = 0, limits.with_file_size(file.seek(0, 2))
        for message in _messages(file):
            n_bytes += _unpacked_size(message)
            limits.check_decoded(n_bytes)
        return columnar_table(_reader(file).schema, batches, text_limits)


def _is_file(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(len(FILE_MAGIC)) == FILE_MAGIC


def _from(file: BinaryIO, offset: int = 0) -> pa.NativeFile:
    """A bounded stream, so that a damaged length cannot ask for more memory than the file has."""
    return pa.PythonFile(file, "r").get_stream(offset, file.seek(0, 2) - offset)


def _reader(file: BinaryIO) -> Any:
    return pa.ipc.open_file(file) if _is_file(file) else pa.ipc.open_stream(_from(file))


def _messages(file: BinaryIO) -> Iterator[pa.Message]:
    """Yield a stream's messages, or those that a file's footer points at, in whatever order."""
    if not _is_file(file):
        yield from pa.ipc.MessageReader.open_stream(_from(file))
        return
    _reader(file)  # Verifies the footer.
    end = file.seek(-10, 2)
    file.seek(end - struct.unpack("<i", file.read(4))[0])
    footer = memoryview(file.read())
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        if start := _child(footer, _integer(footer, "<I", 0), field):
            blocks = footer[start + 4 : start + 4 + 24 * _integer(footer, "<I", start)]
            for offset, *_ in struct.iter_unpack("<qqq", blocks):
                yield pa.ipc.read_message(_from(file, offset))


def _unpacked_size(message: pa.Message) -> int:
    """Arrow has no call for this: each compressed buffer starts with its unpacked length."""
    if message.type == "schema" or message.body is None:
        return 0
    metadata = memoryview(message.metadata)
    batch = _child(metadata, _integer(metadata, "<I", 0), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child(metadata, batch, _DICTIONARY_DATA)
    if not _child(metadata, batch, _BATCH_COMPRESSION):
        return int(message.body.size)
    start = _child(metadata, batch, _BATCH_BUFFERS) + 4
    buffers = metadata[start : start + 16 * _integer(metadata, "<I", start - 4)]
    return sum(
        max(_integer(memoryview(message.body), "<q", offset), length)
        for offset, length in struct.iter_unpack("<qq", buffers)
        if length
    )


def _child(data: memoryview, table: int, field: int) -> int:
    """Return where a field of a FlatBuffers table points, or 0 if it is absent."""
    directory = table - _integer(data, "<i", table)
    entry = 4 + 2 * field
    if entry >= _integer(data, "<H", directory):
        return 0
    offset = _integer(data, "<H", directory + entry)
    return offset and table + offset + _integer(data, "<I", table + offset)


def _integer(data: memoryview, layout: str, position: int) -> int:
    return int(struct.unpack_from(layout, data, position)[0])
