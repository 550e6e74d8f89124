"""The rows below the header of a delimited file or a sheet, less those that are not data."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from app.arrays import Mask
from app.data.names import quote
from app.data.readers.header import Heading, holds_values, is_stated, is_value
from app.data.readers.raw import RawBlock, RawTable, ReadRequest
from app.data.type_inference.cells import Cells, mask_non_null
from app.data.type_inference.words import SUMMARY_LABEL, TOTAL_LABEL
from app.errors import InvalidError, Notice, notice

_NOTE = re.compile(
    r"(?:sources?|notes?|quelle|generated|exported|printed|copyright)\b.|[*©]|```|# |.+: ."
    r"|\(?\d+ (?:rows?|records?)\b",
    re.IGNORECASE,
)
_MOST_FOOTER_ROWS = 10
_FEWEST_SUMMED = 4


class Grid:
    """Turns blocks of `width` columns, cut below a heading, into a table."""

    def __init__(self, heading: Heading, width: int, request: ReadRequest) -> None:
        self._request = request
        self._notices = list(heading.notices)
        headers = heading.cells + [""] * (width - len(heading.cells))
        used = {i for row in heading.sample for i, cell in enumerate(row.cells) if cell}
        self._kept = [i for i in range(width) if headers[i] or i in used]
        self._unused = sorted(set(range(width)).difference(self._kept))
        request.limits.check_shape(0, len(self._kept))
        self._headers = [headers[i] for i in self._kept]
        self._sample = heading.sample

    def table(
        self,
        blocks: Callable[[], Iterator[RawBlock]],
        notices: Iterable[Notice],
        delimiter: str | None = None,
    ) -> RawTable:
        self._notices[:0] = notices
        delimiter = delimiter if len(self._kept) > 1 else None
        return RawTable(self._headers, lambda: self._data(blocks()), self._notices, delimiter)

    def is_note(self, cells: list[str]) -> bool:
        """Whether a row, if it comes last, is a remark under the table."""
        if not cells[0] or any(cells[1:]) or len(self._kept) == 1:
            return False
        is_prose = " " in cells[0] and not is_value(cells[0])
        is_misplaced = is_prose and holds_values(self._sample, self._kept[0])
        return is_misplaced or _NOTE.match(cells[0]) is not None

    def _data(self, blocks: Iterator[RawBlock]) -> Iterator[RawBlock]:
        # The end of the table is held back until it is known to be the end.
        held: list[RawBlock] = []
        is_whole = True
        for wide in blocks:
            self._check_unused(wide)
            block = [wide[i] for i in self._kept]
            blank = _blank_rows(block)
            if blank.any() and not self._request.keep_rows:
                block = [column.filter(~blank) for column in block]
            if np.count_nonzero(~blank) > _MOST_FOOTER_ROWS and held:
                yield from held
                held, is_whole = [], False
            if len(block[0]):
                held.append(block)
        yield from self._without_footer(held, is_whole)

    def _check_unused(self, block: RawBlock) -> None:
        for position in self._unused:
            cells = Cells(block[position])
            if cell := cells.find_first(mask_non_null(cells.text)):
                raise InvalidError(
                    "ragged_row",
                    f"Column {position + 1} has no name, but holds {quote(cell.text)} further "
                    "down. Name the column, or correct that row.",
                )

    def _without_footer(self, blocks: list[RawBlock], is_whole: bool) -> list[RawBlock]:
        for _ in range(_MOST_FOOTER_ROWS):
            self._drop_blank_end(blocks)
            if not blocks:
                break
            last = len(blocks[-1][0]) - 1
            cells = [Cells(column).get_text(last) for column in blocks[-1]]
            label = next(cell for cell in cells if cell)
            if self.is_note(cells):
                self._note("footer_row", f"The note {quote(label)} below the table was skipped.")
            elif self._is_totals(cells, blocks[-1], is_whole and len(blocks) == 1):
                self._note("totals_row", f"The last row ({quote(label)}) was left out as totals.")
            else:
                break
            blocks[-1] = [column[:last] for column in blocks[-1]]
        return [block for block in blocks if len(block[0])]

    def _is_totals(self, last: list[str], block: RawBlock, is_whole: bool) -> bool:
        """Sums can be checked only where `block` is the whole table."""
        if not any(map(is_value, last)) or len(block[0]) < 2:
            return False
        if words := _words(last):
            position, label = words[0]
            if not SUMMARY_LABEL.fullmatch(label):
                return False
            if label in Cells(block[position][:-1]).distinct.dictionary.to_pylist():
                return False  # It is a level of its column.
            return (
                holds_values(self._sample, self._kept[position])
                or (len(words) == 1 and TOTAL_LABEL.fullmatch(label) is not None)
                or (is_whole and any(map(_ends_with_sum, block)))
            )
        # Arithmetic alone is too little to deny a row its prediction, or to drop a complete row.
        if self._request.keep_rows or not is_whole or not _ends_with_sums(last, block):
            return False
        if last[0]:
            message = "The last row is the sum of those above. If it holds totals, remove it."
            self._note("totals_kept", message)
        return not last[0]

    def _drop_blank_end(self, blocks: list[RawBlock]) -> None:
        while blocks:
            filled = np.flatnonzero(~_blank_rows(blocks[-1]))
            end = int(filled[-1]) + 1 if filled.size else 0
            if end < len(blocks[-1][0]):
                self._note("blank_rows", "Blank rows at the end of the table were skipped.")
            if end:
                blocks[-1] = [column[:end] for column in blocks[-1]]
                return
            blocks.pop()

    def _note(self, code: str, message: str) -> None:
        if (made := notice(code, message)) not in self._notices:
            self._notices.append(made)


def _blank_rows(block: RawBlock) -> Mask:
    blank = np.ones(len(block[0]), bool)
    for column in block:
        cells = Cells(column)
        blank &= ~mask_non_null(column if cells.is_number else cells.text)
        if not blank.any():
            break
    return blank


def _words(cells: list[str]) -> list[tuple[int, str]]:
    return [(i, cell) for i, cell in enumerate(cells) if is_stated(cell) and not is_value(cell)]


def _ends_with_sums(last: list[str], block: RawBlock) -> bool:
    summed = [column for column, cell in zip(block, last, strict=True) if is_value(cell)]
    return len(block[0]) > _FEWEST_SUMMED and all(map(_ends_with_sum, summed))


def _ends_with_sum(column: pa.Array) -> bool:
    cells = Cells(column)
    numbers = cells.floats if cells.floats is not None else cells.parse_numbers(None)
    values = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        return bool(values[-1] and abs(np.nansum(values[:-1]) / values[-1] - 1) < 1e-6)
