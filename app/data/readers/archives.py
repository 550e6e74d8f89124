"""Files that hold one table compressed, or in a zip archive."""

import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

import pyarrow as pa
import xz

from app.data.names import quote_all
from app.data.readers.damage import refusing_damage
from app.data.readers.raw import Opener, file_opener
from app.data.schema import TableLimits
from app.errors import InvalidError

ZIP_MAGIC = b"PK\x03\x04"
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    ZstdError,
    EOFError,
    RuntimeError,
    UnicodeError,
)
_DECOMPRESSION_ERRORS = (*ZIP_ERRORS, gzip.BadGzipFile, pa.ArrowException, xz.XZError)
_ZSTD_SKIPPABLE_FRAMES = tuple(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60))
# The standard library's bz2, lzma and zstd readers ignore a damaged stream after the first.
_STREAMS: dict[tuple[bytes, ...], Callable[[BinaryIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): partial(
        pa.input_stream, compression="bz2"
    ),
    (b"\xfd7zXZ",): xz.open,
    (b"\x28\xb5\x2f\xfd", *_ZSTD_SKIPPABLE_FRAMES): partial(pa.input_stream, compression="zstd"),
}
_TABLE_SUFFIXES = ".csv .tsv .data .xlsx .xls .ods .parquet .arrow .feather .json .jsonl".split()
_OTHER_TABLE_SUFFIXES = ".tab .psv .dat .ndjson .xlsm .gz .bz2 .xz .zst .dta .sav .sas7bdat".split()
_TEXT_SUFFIXES = ("", ".txt")
_SNIFFED_BYTES = 16_384
_MIN_REGULAR_LINE_FRACTION = 0.6
_WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml", "[Content_Types].xml"}
_MOST_PACKING = 200
_CHUNK = 1 << 20


@contextmanager
def unpacked(opener: Opener, limits: TableLimits, folder: Path | None = None) -> Iterator[Opener]:
    """Yield the table that a file holds, from `folder` or else memory; or the file as it is."""
    with opener() as file:
        limits = limits.with_file_size(file.seek(0, io.SEEK_END), _MOST_PACKING)
        with refusing_damage(*_DECOMPRESSION_ERRORS):
            inner = _inner(file)
        if inner is None:
            yield opener
            return
        with inner, tempfile.NamedTemporaryFile(dir=folder) if folder else io.BytesIO() as copy:
            while True:
                with refusing_damage(*_DECOMPRESSION_ERRORS):
                    if not (chunk := inner.read(_CHUNK)):
                        break
                limits.check_text(copy.tell() + len(chunk))
                copy.write(chunk)
            if isinstance(copy, io.BytesIO):
                yield lambda: io.BytesIO(copy.getvalue())
            else:
                copy.flush()
                yield file_opener(Path(copy.name))


def _inner(file: BinaryIO) -> IO[bytes] | None:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    for marks, unpack in _STREAMS.items():
        if start.startswith(marks):
            stream: IO[bytes] = unpack(file)
            return stream
    if not start.startswith(ZIP_MAGIC):
        return None
    archive = zipfile.ZipFile(file)
    return None if _WORKBOOK_PARTS & set(archive.namelist()) else archive.open(_member(archive))


def _member(archive: zipfile.ZipFile) -> str:
    """Return the only file, or the only table among notes. macOS adds dotted files."""
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    tables = [name for name in names if name.lower().endswith(tuple(_TABLE_SUFFIXES))]
    # A table often comes with a copy in another format, but its JSON namesake may be metadata.
    stems = {PurePosixPath(name).stem for name in tables if not name.lower().endswith(".json")}
    others = [name for name in names if PurePosixPath(name).stem not in stems]
    tables += [name for name in others if _may_be_table(archive, name)]
    tables = tables or names
    if len(tables) != 1:
        held = quote_all(tables) or "nothing"
        detail = f"The zip archive holds {held}. Send one table, alone or in an archive of its own."
        raise InvalidError("unsupported_format", detail)
    if archive.getinfo(tables[0]).flag_bits & 1:
        raise InvalidError("unsupported_format", "The zip archive has a password. Unpack it first.")
    return tables[0]


def _may_be_table(archive: zipfile.ZipFile, name: str) -> bool:
    """Judge a member by its suffix or, where that could also be a note's, by its first lines."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in _TEXT_SUFFIXES or archive.getinfo(name).flag_bits & 1:
        return suffix in _OTHER_TABLE_SUFFIXES
    with archive.open(name) as member:
        lines = [line for line in member.read(_SNIFFED_BYTES).splitlines() if line.strip()]
    word_counts = Counter(len(line.split()) for line in lines)
    delimiter_counts = Counter(len(re.findall(rb"[\t;|,]", line)) for line in lines)
    del delimiter_counts[0]
    regular_line_count = max([*word_counts.values(), *delimiter_counts.values()], default=0)
    return regular_line_count >= max(_MIN_REGULAR_LINE_FRACTION * len(lines), 2)
