"""The table in a workbook."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from app.data.names import match_name, quote, quote_all
from app.data.readers.damage import refusing_damage
from app.data.readers.grid import Grid
from app.data.readers.header import HEAD_ROWS, Row, find_heading, is_value
from app.data.readers.raw import Opener, RawBlock, RawTable, ReadRequest, block_rows, no_rows
from app.data.readers.sheets import ERRORS, Sheet, open_sheets
from app.data.type_inference.cells import build_cell_array, format_cell
from app.errors import InvalidError, notice


def read_workbook(opener: Opener, request: ReadRequest) -> RawTable:
    with refusing_damage(*ERRORS), opener() as file:
        sheets = open_sheets(file, request.limits)
        limits = request.limits.with_file_size(file.seek(0, 2))
        sheet = _choose(sheets, request.options.sheet)
    heading = find_heading(_head(sheet, HEAD_ROWS + (request.options.header_row or 0)), request)

    def blocks() -> Iterator[RawBlock]:
        rows = (
            row for line, row in _rows(sheet, blank=request.keep_rows) if line > heading.last_line
        )
        n_characters = 0
        while some := list(islice(rows, block_rows(sheet.width))):
            # Shared and merged cells repeat a text at no cost, until it is copied here.
            n_characters += sum(len(cell) for row in some for cell in row if type(cell) is str)
            limits.check_text(n_characters)
            yield [build_cell_array(cells) for cells in zip(*some, strict=True)]

    notices = []
    if len(sheets) > 1 and request.options.sheet is None:
        message = (
            f"Of the sheets {quote_all(sheets)}, {sheet.name!r} was read. Set sheet for another."
        )
        notices.append(notice("sheet_assumed", message))
    return Grid(heading, sheet.width, request).table(blocks, notices)


def _choose(sheets: Mapping[str, Callable[[], Sheet]], wanted: str | None) -> Sheet:
    if wanted is not None:
        by_position = {str(number): name for number, name in enumerate(sheets, 1)}
        name = match_name(wanted, sheets) or by_position.get(wanted)
        if name is None:
            raise InvalidError(
                "unknown_sheet",
                f"There is no sheet {quote(wanted)}. Choose {quote_all(sheets)}.",
            )
        return sheets[name]()
    first_filled = None
    for sheet in (sheet for load in sheets.values() if (sheet := load()).is_visible):
        rows = [row.filled for row in _head(sheet, HEAD_ROWS)]
        # A sheet of notes has few rows that hold a number beside something else.
        if sum(len(row) > 1 and any(map(is_value, row)) for row in rows) > 1:
            return sheet
        if first_filled is None and any(rows):
            first_filled = sheet
    if first_filled is None:
        raise no_rows()
    return first_filled


def _head(sheet: Sheet, n_rows: int) -> list[Row]:
    rows = (Row(line, [format_cell(cell) or "" for cell in cells]) for line, cells in _rows(sheet))
    return list(islice((row for row in rows if any(row.cells)), n_rows))


def _rows(sheet: Sheet, *, blank: bool = False) -> Iterator[tuple[int, list[Any]]]:
    """Yield each row with its number. A cell merged downwards stands in each row with others."""
    waiting = sorted((m for m in sheet.merges if 0 <= m.column < sheet.width), reverse=True)
    merged: dict[int, tuple[int, Any]] = {}
    with refusing_damage(*ERRORS):
        for line, cells in enumerate(sheet.rows(), 1):
            while waiting and waiting[-1].first_line <= line:
                _, last_line, column = waiting.pop()
                merged[column] = last_line, cells[column]
            if cells.count(None) < len(cells):
                for column, (last_line, value) in merged.items():
                    cells[column] = value if line <= last_line else cells[column]
            elif not blank:
                continue
            yield line, cells
