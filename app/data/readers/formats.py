"""Telling a table's format from its content."""

from app.data.readers import ipc
from app.data.readers.archives import ZIP_MAGIC
from app.data.readers.delimited import DelimitedFile
from app.data.readers.json_tables import JSON_START, read_json
from app.data.readers.parquet import is_parquet_start, read_parquet
from app.data.readers.raw import Opener, RawTable, ReadRequest
from app.data.readers.sheets import OLE_MAGIC
from app.data.readers.text import Text
from app.data.readers.workbook import read_workbook
from app.errors import InvalidError

_START = 4096
_UNSUPPORTED = {
    (
        b"<stata_dta>",
        *(bytes([v, order, 1]) for v in range(104, 116) for order in (1, 2)),
    ): "in Stata's format",
    (b"$FL2", b"$FL3"): "in SPSS's format",
    (bytes(12) + b"\xc2\xea\x81\x60", b"HEADER RECORD***"): "in SAS's format",
    (b"RDX2", b"RDX3", b"X\n\0\0\0"): "in R's own format",
    (b"7z\xbc\xaf", b"Rar!\x1a"): "a 7z or RAR archive",
    (b"%PDF-",): "a PDF",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF89a"): "an image",
    (b"SQLite format 3",): "a database",
    (b"<?xml", b"<!DOCTYPE", b"<!doctype", b"<html", b"<table"): "HTML or XML",
}


def open_table(opener: Opener, request: ReadRequest) -> RawTable:
    source = open_source(opener, request)
    return read_json(source, request) if isinstance(source, Text) else source


def open_source(opener: Opener, request: ReadRequest) -> RawTable | Text:
    """Return the table, or the text if it is JSON."""
    with opener() as file:
        start = file.read(_START)
    if is_parquet_start(start):
        return read_parquet([opener], request.limits)
    if start.startswith((ipc.FILE_MAGIC, ipc.STREAM_MAGIC)):
        return ipc.read_ipc(opener, request.limits)
    if start.startswith((ZIP_MAGIC, OLE_MAGIC)):
        return read_workbook(opener, request)
    for marks, kind in _UNSUPPORTED.items():
        if start.startswith(marks):
            raise _unsupported(kind)
    text = Text.of(opener, request.options.encoding)
    try:
        opening = text.start(_START)
    except InvalidError:
        if b"\0" in start and request.options.encoding is None:
            raise _unsupported("not text, nor in a format that is known") from None
        raise
    if JSON_START.match(opening):
        return text
    if "\0" in opening.partition("\n")[0].rstrip("\0"):
        raise _unsupported(f"not {text.encoding} text (the encoding option names another)")
    return DelimitedFile(text, request).table()


def _unsupported(kind: str) -> InvalidError:
    return InvalidError(
        "unsupported_format",
        f"The file is {kind}. Save the table as CSV, xlsx, Parquet, Arrow or JSON, and send that.",
    )
