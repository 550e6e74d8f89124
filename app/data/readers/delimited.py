"""CSV, TSV and their kin.

Arrow splits the chunks in which each line is one full row. Any other chunk goes to the standard
library, which is slower but can tell a blank line, a note or a trailing separator from a fault.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.data.names import quote
from app.data.readers.delimiter import find_delimiter, spaced
from app.data.readers.grid import Grid
from app.data.readers.header import HEAD_ROWS, Heading, Row, find_heading, is_value
from app.data.readers.raw import RawBlock, RawTable, ReadRequest
from app.data.readers.text import Text
from app.data.type_inference.cells import trim_cell
from app.errors import InvalidError, notice

_CHUNK = 1 << 20
_HEAD_CHUNK = 1 << 14
_CHUNK_PER_COLUMN = 1 << 13
_LINE_PER_COLUMN = 1 << 10
_SHORTEST_LINE_LIMIT = 1 << 20
_MOST_SHEET_COLUMNS = 16_384
_JOINT = re.compile(r"[,;\t](?=\S)")
_SEP_LINE = re.compile(r'"?sep=([\t!#-~])"?[,;\t]*\n', re.IGNORECASE)


def _check_not_wrapped(heading: Heading) -> None:
    """A spreadsheet that opened a file as one column saves each line within quotes."""
    joint = _JOINT.search(heading.cells[0]) if len(heading.cells) == 1 else None
    if joint and heading.sample and all(joint[0] in row.cells[0] for row in heading.sample):
        raise InvalidError(
            "bad_quoting",
            f"Each line, starting with {quote(heading.cells[0])}, is one quoted cell. Split it "
            "into columns and save it again, or set delimiter if there is only one column.",
        )


class _Lines:
    """Chunks of text, to be taken whole or line by line."""

    def __init__(self, chunks: Iterator[str], n_skipped: int) -> None:
        self._chunks = chunks
        self._pending: deque[str] = deque()
        self.n_taken = 0
        for _ in range(n_skipped):
            self.take_line()

    def take_chunk(self) -> str:
        chunk = "".join(self._pending) or next(self._chunks, "")
        self._pending.clear()
        return chunk

    def put_back(self, chunk: str) -> None:
        self._pending.extend(io.StringIO(chunk))

    def take_line(self) -> str:
        if not self._pending:
            self.put_back(next(self._chunks, ""))
        self.n_taken += bool(self._pending)
        return self._pending.popleft() if self._pending else ""

    def rows(self, delimiter: str, *, to_end_of_chunk: bool = False) -> Iterator[Row]:
        source: list[str] = []
        split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)

        def lines() -> Iterator[str]:
            while line := self.take_line():
                source.append(line)
                yield spaced(line) if delimiter == " " else line

        try:
            for cells in split(lines()):
                if len(source) > 1:
                    # A stray quote swallows the rows below it, and only strict rules show that.
                    list(split(source, strict=True))
                yield Row(self.n_taken - len(source) + 1, cells)
                source.clear()
                if to_end_of_chunk and not self._pending:
                    return
        except csv.Error as error:
            raise InvalidError(
                "bad_quoting",
                f"Line {self.n_taken - len(source) + 1} opens a quote that is not closed, or has "
                f"an oversized cell ({error}). Close the quote, and double any quote within it.",
            ) from error


class DelimitedFile:
    def __init__(self, text: Text, request: ReadRequest) -> None:
        self._text = text
        self._request = request
        n_head = HEAD_ROWS + (request.options.header_row or 0)
        first = self._lines(_HEAD_CHUNK)
        lines = [first.take_line() for _ in range(n_head)]
        declared = _SEP_LINE.fullmatch(lines[0])
        from_header = lines[max((request.options.header_row or 0) - 1, 0) :]
        self._delimiter = request.options.delimiter or (
            declared[1] if declared else find_delimiter(from_header, request.wanted or ())
        )
        source = self._lines(_HEAD_CHUNK, n_skipped=bool(declared))
        head = []
        for row in islice(source.rows(self._delimiter), n_head):
            if len(row.cells) > _MOST_SHEET_COLUMNS:
                request.limits.check_shape(0, len(row.cells))
            head.append(Row(row.line, [trim_cell(cell) for cell in row.cells]))
        heading = find_heading(head, request)
        below = [row.line for row in head if row.line > heading.last_line]
        self._n_skipped = below[0] - 1 if below else source.n_taken
        if self._has_row_names(heading, "".join(lines[self._n_skipped :])):
            heading.cells.insert(0, "")
        self._n_named = max(i for i, cell in enumerate(heading.cells, 1) if cell)
        self._width = len(heading.cells)
        self._n_fields = len(heading.sample[0].cells) if heading.sample else self._width
        if request.options.delimiter is None:
            _check_not_wrapped(heading)
        self._grid = Grid(heading, self._width, request)

    def table(self) -> RawTable:
        notices = list(self._text.notices)
        if self._delimiter == " " and self._request.options.delimiter is None:
            message = (
                "Fields were split at spaces. Set delimiter=comma if there is only one column."
            )
            notices.append(notice("delimiter_assumed", message))
        return self._grid.table(self._blocks, notices, self._delimiter)

    def _lines(self, size: int, n_skipped: int = 0) -> _Lines:
        longest = max(_SHORTEST_LINE_LIMIT, _LINE_PER_COLUMN * self._request.limits.max_columns)
        chunks = self._text.chunks(size, longest, "A line has", "characters", "MAX_COLUMNS")
        return _Lines(chunks, n_skipped)

    def _has_row_names(self, heading: Heading, data: str) -> bool:
        """R's `write.table` starts each row with its name, and gives those no header."""
        rows = [row.cells for row in heading.sample]
        if {len(row) for row in rows} != {len(heading.cells) + 1} or not heading.cells[0]:
            return False
        names = [row[0] for row in rows]
        if len(set(names)) < len(names) or not any(row[-1] for row in rows):
            return False
        counts = names == [str(i + 1) for i in range(len(names))]
        # An unquoted comma within a cell also makes rows one field too long.
        unquoted = self._delimiter != "," and (counts or not any(map(is_value, names)))
        return data.startswith('"') or unquoted

    def _blocks(self) -> Iterator[RawBlock]:
        size = max(_CHUNK, _CHUNK_PER_COLUMN * min(self._width, 2_000))
        source = self._lines(size, self._n_skipped)
        note: Row | None = None
        while chunk := source.take_chunk():
            block = None if note else self._split_regular(chunk)
            if block is not None:
                source.n_taken += len(block[0])
                yield block
                continue
            source.put_back(chunk)
            rows = []
            for row in source.rows(self._delimiter, to_end_of_chunk=True):
                cells = row.cells
                if not self._fits(cells):
                    cells = [trim_cell(cell) for cell in cells]
                    if any(cells) and not self._grid.is_note(cells):
                        raise self._ragged(note or row)
                    if any(cells):
                        note = note or row
                    elif len(cells) <= 1 < self._width:
                        continue  # A blank line is a row only where one empty cell would be.
                elif note and any(map(trim_cell, cells)):
                    raise self._ragged(note)
                rows.append(cells[: self._width] + [""] * (self._width - len(cells)))
            if rows:
                columns = zip(*rows, strict=True)
                yield [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self._n_named and not any(map(trim_cell, cells[self._width :]))

    def _split_regular(self, chunk: str) -> RawBlock | None:
        if self._n_fields < self._width or self._delimiter == " ":
            return None
        data = chunk.encode(errors="replace")
        if (b'"' in data and f'{self._delimiter} "'.encode() in data) or data.startswith(b"\xef"):
            return None  # Arrow would keep those quotes, and drop what looks like a BOM.
        names = [str(i) for i in range(self._n_fields)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")):
            return None
        block = [column.chunk(0) for column in table.combine_chunks().columns]
        ends_in_quote = (block[-1][-1].as_py() or "").endswith("\n")
        if ends_in_quote or any(extra.null_count < len(extra) for extra in block[self._width :]):
            return None
        return block[: self._width]

    def _ragged(self, row: Row) -> InvalidError:
        return InvalidError(
            "ragged_row",
            f"The row on line {row.line} ({quote(self._delimiter.join(row.cells))}) has "
            f"{len(row.cells)} field(s), but the header has {self._width}. Correct the row, quote "
            "cells that hold the separator, or set delimiter or header_row.",
        )
