"""Finding the column names among the first rows of a delimited file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import takewhile
from typing import NamedTuple

from app.data.names import match_columns, quote, quote_all
from app.data.readers.raw import ReadRequest, no_rows
from app.data.type_inference.dates import is_date_text
from app.data.type_inference.numbers import is_number_text
from app.data.type_inference.words import CURRENCY, MISSING_WORDS
from app.errors import InvalidError, Notice, notice

HEAD_ROWS = 60
"""How many rows are examined, past any that `header_row` skips."""
_SAMPLE_ROWS = 8
_LONGEST_VALUE = 64
_RULE = re.compile(r":?[-=]{3,}:?")
_DASHES = re.compile(r"[-–—=]+")
_UNIT = re.compile(rf"[(\[].+[)\]]|%|{CURRENCY}|°.|\w{{1,2}}[²³]?(?:/\w+)?")
_COMMENT = re.compile(r"#+(?:\s|$)")
_MOST_SUBHEADERS = 3


class Row(NamedTuple):
    """Trimmed cells, and the line or sheet row on which they start, counting from 1."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


@dataclass(frozen=True, slots=True)
class Heading:
    """`cells` is the header as written. The data are the rows below `last_line`."""

    cells: list[str]
    last_line: int
    sample: list[Row]
    notices: list[Notice]


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    return len(cell) <= _LONGEST_VALUE and _is_value(cell)


def holds_values(rows: Sequence[Row], position: int) -> bool:
    """Whether a column starts with numbers or dates, for the most part."""
    cells = [cell for row in rows[:_SAMPLE_ROWS] if is_stated(cell := row.cell(position))]
    return 2 * sum(map(is_value, cells)) > len(cells)


def find_heading(head: Sequence[Row], request: ReadRequest) -> Heading:
    header_row = request.options.header_row
    rows = [row for row in head if any(row.cells)]
    if not rows:
        raise no_rows()
    comments = list(takewhile(lambda row: _COMMENT.match(row.filled[0]), rows[:-1]))
    if comments and header_row is None and _names_in_comment(rows, len(comments)):
        comments.pop()
    if header_row == 0:
        rows = rows[len(comments) :]
        width = max(i for row in rows for i, cell in enumerate(row.cells, 1) if cell)
        return Heading([f"column_{i + 1}" for i in range(width)], rows[0].line - 1, rows, [])

    start = len(comments)
    position = _row_at(rows, header_row) if header_row else start + _guess_header(rows[start:])
    above, header, below = rows[:position], rows[position], rows[position + 1 :]
    if header.cells[0] == "#" and below and len(header.cells) == len(below[0].cells) + 1:
        header = Row(header.line, header.cells[1:])  # As NumPy writes names, between spaces
    notices = []
    if above:
        message = (
            f"The column names are on line {header.line}; {len(above)} row(s) above them were "
            f"skipped, starting with {quote(above[0].filled[0])}. Set header_row if that is wrong."
        )
        notices.append(notice("rows_above_header", message))
    if _could_be_data(header, below):
        if header_row is None and not _is_series(header):
            raise InvalidError(
                "no_header",
                f"Line {header.line} ({quote_all(header.filled)}) looks like data, not column "
                f"names. Add a header, or set header_row=0 if there is none, or "
                f"header_row={header.line} if these are the names.",
            )
        message = (
            f"Line {header.line} ({quote_all(header.filled)}) was taken as the column names. "
            "Set header_row=0 if it is data; header_row counts from 1."
        )
        notices.append(notice("numeric_header", message))
    wordy = list(takewhile(lambda r: not any(map(is_value, r.filled)), below[:_MOST_SUBHEADERS]))
    data = below[len(wordy) :]
    categories = match_columns(request.category_names, header.cells).values()
    category_indices = {header.cells.index(name) for name in categories}
    is_units = partial(
        _is_units, below=data, category_indices=category_indices, strict=request.keep_rows
    )
    skipped = list(takewhile(is_units, wordy))
    for row in skipped:
        message = (
            f"Line {row.line} ({quote_all(row.filled)}) was skipped as units, labels or a rule."
        )
        notices.append(notice("units_row", message))
    return Heading(header.cells, [header, *skipped][-1].line, below[len(skipped) :], notices)


def _names_in_comment(rows: Sequence[Row], n_comments: int) -> bool:
    """Whether the last comment is the header: as wide as the row below, and no sentence."""
    last, first = rows[n_comments - 1], rows[n_comments]
    fits = len(first.cells) in (len(last.cells), len(last.cells) - (last.cells[0] == "#"))
    return fits and not _is_names(first) and not last.filled[-1].endswith((".", "!"))


def _row_at(rows: Sequence[Row], line: int) -> int:
    for position, row in enumerate(rows):
        if row.line >= line:
            return position
    raise InvalidError("bad_header_row", f"header_row is {line}, but the table ends above it.")


def _guess_header(rows: Sequence[Row]) -> int:
    """Return the first row that is as wide as the table, unless it is data or export details."""
    n_comments = next((i for i, row in enumerate(rows) if row.filled[0][0] != "#"), 0)
    if n_comments and _is_names(rows[n_comments]) and _is_typed(rows[n_comments + 1 :]):
        return n_comments + _guess_header(rows[n_comments:])
    spans = Counter(len(row.filled) for row in rows)
    width = max(spans, key=lambda span: (spans[span] * (span > 1), span))
    first_wide = next(i for i, row in enumerate(rows) if _spans(row, width))
    for position, row in enumerate(rows[:-1]):
        if not (position and _spans(row, width) and _is_names(row)) or _is_detail(row):
            continue
        above, below = rows[:position], rows[position + 1 :]
        n_typed = sum(holds_values(below, i) for i, cell in enumerate(row.cells) if cell)
        after_gap = row.line > above[-1].line + 1
        if position == first_wide:
            if n_typed or after_gap or all(len(title.filled) == 1 for title in above):
                return position
        elif n_typed and _is_preamble(above[first_wide:], row, below[0], n_typed):
            return position
    # A header may be narrower than its rows, as R's is; it then follows any one-cell titles.
    narrow = (i for i, row in enumerate(rows[:first_wide]) if len(row.filled) > 1)
    return next(narrow, first_wide if width > 2 else 0)


def _is_preamble(rows: Sequence[Row], names: Row, data: Row, n_typed: int) -> bool:
    """Whether `rows`, though as wide as the table, are group names or export details."""
    if all(map(_is_detail, rows)):
        return True
    if len(rows) == 1 and len(set(rows[0].filled)) < len(rows[0].filled):
        return _is_names(rows[0])
    shape = [is_value(cell) for cell in data.filled]
    if names.line == rows[-1].line + 1 or any([*map(is_value, r.filled)] == shape for r in rows):
        return False
    narrower = all(len(row.filled) < len(names.filled) for row in rows)
    return narrower or not _is_names(rows[0]) or (n_typed > 1 and len(rows) > 1)


def _spans(row: Row, width: int) -> bool:
    """An index column has no name, so a header may leave its corner empty."""
    n_filled = len(row.filled)
    return n_filled >= width or (n_filled == width - 1 and not row.cells[0])


def _is_names(row: Row) -> bool:
    return all(is_stated(cell) and not is_value(cell) for cell in row.filled) or _is_series(row)


def _is_detail(row: Row) -> bool:
    """Whether a row reads like "Exported by:, Ann"."""
    return row.filled[0].endswith(":") and not all(cell.endswith(":") for cell in row.filled)


def _is_typed(rows: Sequence[Row]) -> bool:
    return any(is_value(cell) for row in rows[:_SAMPLE_ROWS] for cell in row.filled)


def _is_series(row: Row) -> bool:
    """Whether the numbers in a row are years, or positions as pandas names unnamed columns."""
    values = [cell for cell in row.filled if cell.isdecimal() and len(cell) <= 4]
    if len(values) < 2 or any(is_value(cell) for cell in row.filled if cell not in values):
        return False
    numbers = [int(cell) for cell in values]
    if numbers == list(range(len(row.filled))):
        return len(row.cells) > 2
    return numbers == sorted(set(numbers)) and numbers[0] >= 1900 and numbers[-1] <= 2100


def _could_be_data(row: Row, below: Sequence[Row]) -> bool:
    if not any(map(is_value, row.filled)):
        return False
    return not _words_over_values(row, below) and (bool(below) or all(map(is_value, row.filled)))


def _is_units(
    row: Row, below: Sequence[Row], category_indices: Collection[int], *, strict: bool
) -> bool:
    rules = [_RULE] if strict else [_RULE, _DASHES]
    if any(all(map(rule.fullmatch, row.filled)) for rule in rules):
        return True
    cells = ["" if index in category_indices else cell for index, cell in enumerate(row.cells)]
    words = _words_over_values(Row(row.line, cells), below)
    return any(map(_UNIT.fullmatch, words)) or (len(words) > 1 and not strict)


def _words_over_values(row: Row, below: Sequence[Row]) -> list[str]:
    return [
        cell
        for position, cell in enumerate(row.cells)
        if is_stated(cell) and not is_value(cell) and holds_values(below, position)
    ]


def is_stated(cell: str) -> bool:
    return bool(cell) and cell.lower() not in MISSING_WORDS


@lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool:
    return is_number_text(cell) or (cell[-1:].isalnum() and is_date_text(cell))
