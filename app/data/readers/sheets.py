"""The sheets of an xlsx, ods or xls workbook, behind one interface."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from xml.parsers.expat import ExpatError

import python_calamine as calamine
import xlrd

from app.data.readers.archives import ZIP_ERRORS
from app.data.readers.sheet_size import check_workbook_size
from app.data.schema import TableLimits
from app.errors import InvalidError

OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_XLS_ERRORS = (
    xlrd.XLRDError,
    xlrd.compdoc.CompDocError,
    struct.error,
    AssertionError,
    ArithmeticError,
)
ERRORS = (*ZIP_ERRORS, *_XLS_ERRORS, ExpatError, ValueError, LookupError, calamine.CalamineError)
"""What the libraries raise on a damaged workbook."""


class Merge(NamedTuple):
    """The left column of merged cells. Lines count from 1, and `column` within a row's cells."""

    first_line: int
    last_line: int
    column: int


@dataclass(frozen=True, slots=True)
class Sheet:
    """`rows` start at line 1 and have `width` cells. An error is the text that Excel shows."""

    name: str
    is_visible: bool
    width: int
    rows: Callable[[], Iterable[list[Any]]]
    merges: Sequence[Merge]


def open_sheets(file: BinaryIO, limits: TableLimits) -> dict[str, Callable[[], Sheet]]:
    """Return a way to load each sheet, by name."""
    if file.read(len(OLE_MAGIC)) == OLE_MAGIC:
        file.seek(0)
        return _xls_sheets(file.read(), limits)
    with zipfile.ZipFile(file) as archive:
        is_ods = "xl/workbook.xml" not in archive.namelist()
        if is_ods and "content.xml" not in archive.namelist():
            raise _no_workbook("is a document, or a binary xlsb workbook")
        ods_merges = check_workbook_size(archive, limits)
    file.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(file)

    def load(index: int) -> Sheet:
        about = book.sheets_metadata[index]
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
        left, width = (sheet.start or (0, 0))[1], sheet.width

        def rows() -> Iterator[list[Any]]:
            for cells in sheet.iter_rows(preserve_errors=True, empty_as_none=True) if width else ():
                if calamine.CellError in set(map(type, cells)):
                    cells = [c.value if type(c) is calamine.CellError else c for c in cells]
                yield cells[-width:]

        ranges = [] if is_ods else sheet.merged_cell_ranges or []
        spans = ods_merges.get(about.name) or [(top, end, c) for (top, c), (end, _) in ranges]
        merges = [Merge(top + 1, bottom + 1, column - left) for top, bottom, column in spans]
        is_visible = about.visible == calamine.SheetVisibleEnum.Visible
        return Sheet(about.name, is_visible, width, rows, merges)

    return {name: partial(load, index) for index, name in enumerate(book.sheet_names)}


def _xls_sheets(content: bytes, limits: TableLimits) -> dict[str, Callable[[], Sheet]]:
    """Unlike calamine, xlrd loads one sheet at a time, and lays out only the cells that it has."""
    try:
        book = xlrd.open_workbook(
            file_contents=content,
            logfile=io.StringIO(),
            on_demand=True,
            ragged_rows=True,
            formatting_info=True,
        )
    except xlrd.XLRDError:
        raise _no_workbook("has a password, or is a document of another kind") from None
    n_cells = 0

    def load(name: str) -> Sheet:
        nonlocal n_cells
        sheet = book.sheet_by_name(name)
        limits.check_sheet(n_cells := n_cells + sheet.nrows * sheet.ncols)

        def rows() -> Iterator[list[Any]]:
            for row in sheet.get_rows():
                padding = [None] * (sheet.ncols - len(row))
                yield [_xls_value(cell, book.datemode) for cell in row] + padding

        merges = [Merge(top + 1, end, column) for top, end, column, _ in sheet.merged_cells]
        return Sheet(name, not sheet.visibility, sheet.ncols, rows, merges)

    return {name: partial(load, name) for name in book.sheet_names()}


def _xls_value(cell: Any, date_mode: int) -> Any:
    match cell.ctype:
        case xlrd.XL_CELL_DATE if 0 <= cell.value < 2_950_000:  # Up to the year 9976
            moment = xlrd.xldate_as_datetime(cell.value, date_mode)
            return moment if cell.value >= 1 else moment.time()
        case xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value)
    return None if cell.value == "" else cell.value


def _no_workbook(reason: str) -> InvalidError:
    return InvalidError("unsupported_format", f"The file {reason}. Save the table as xlsx or CSV.")
