"""Measuring a workbook before it is loaded, as loading lays out every cell up to the farthest."""

import re
import zipfile
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from app.data.schema import TableLimits

_REFERENCE = re.compile(r"\$?([A-Za-z]{0,7})\$?(\d{0,12})")


Spans = dict[str, list[tuple[int, int, int]]]


def check_workbook_size(archive: zipfile.ZipFile, limits: TableLimits) -> Spans:
    """Return an ods file's merged cells by sheet, as calamine does not: top, bottom and column."""
    limits.check_decoded(sum(part.file_size for part in archive.infolist()))
    # Shared strings come first, since sheets refer to them.
    parts = sorted(archive.namelist(), key=lambda name: "sharedstrings" not in name.lower())
    meter = _Meter(limits.with_file_size(sum(part.compress_size for part in archive.infolist())))
    for name in parts:
        with archive.open(name) as part:
            start = part.peek(8)  # type: ignore[attr-defined]
            # OpenOffice and LibreOffice may leave a part empty.
            if start.startswith(b"<?xml") or (start and name.lower().endswith(".xml")):
                meter.measure(part)
    return meter.spans


class _Meter:
    def __init__(self, limits: TableLimits) -> None:
        self._limits = limits
        self._string_sizes: list[int] = []
        self._n_bytes = self._n_empty = self._n_loaded = 0
        self.spans: Spans = {}

    def measure(self, part: IO[bytes]) -> None:
        self._row = self._column = self._height = self._width = 0
        self._is_shared = self._in_strings = False
        self._rows_alike = self._copies = 0
        self._spans: list[tuple[int, int, int]] = []
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = self._text
        parser.ParseFile(part)
        self._n_empty += self._height * self._width
        subject = "Between A1 and their farthest cells, the sheets leave empty"
        self._limits.check_sheet(self._n_empty, subject)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._column += 1
            self._move_to(attributes.get("r", ""))
            self._is_shared = attributes.get("t") == "s"
        elif tag in ("v", "is"):
            self._fill(1)
        elif tag == "row":
            self._row, self._column = self._row + 1, 0
            self._move_to(attributes.get("r", ""))
        elif tag == "si":
            self._in_strings = True
            self._string_sizes.append(0)
            self._limits.check_sheet(len(self._string_sizes))
        elif tag in ("table", "table-row", "table-cell", "covered-table-cell", "s"):
            self._start_ods(tag, {key.rpartition(":")[2]: text for key, text in attributes.items()})

    def _start_ods(self, tag: str, attributes: dict[str, str]) -> None:
        """An ods file writes alike rows, cells and spaces once, and all its sheets load at once."""

        def count(name: str) -> int:
            return max(int(attributes.get(name, 1)), 1)

        if tag == "table":
            self._n_loaded += self._height * self._width
            self._row = self._height = self._width = 0
            self._spans = self.spans.setdefault(attributes.get("name", ""), [])
        elif tag == "table-row":
            self._rows_alike = count("number-rows-repeated")
            self._row, self._column = self._row + self._rows_alike, 0
        elif tag == "s":  # Outside a cell, it is an item of an xlsx pivot table.
            self._add_text(self._copies and count("c") * self._copies)
        else:
            self._column += (alike := count("number-columns-repeated"))
            self._copies = self._rows_alike * alike
            if any("value" in key or key == "formula" for key in attributes):
                self._fill(self._copies)
                self._add_text(len(attributes.get("string-value", "")) * self._copies)
                if (n_rows := count("number-rows-spanned")) > 1:
                    self._spans.append((self._row - 1, self._row + n_rows - 2, self._column - 1))

    def _fill(self, n_cells: int) -> None:
        self._n_empty -= n_cells
        if self._row > self._height or self._column > self._width:
            self._height, self._width = max(self._height, self._row), max(self._width, self._column)
            self._limits.check_sheet(self._n_loaded + self._height * self._width)

    def _add_text(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        self._limits.check_text(self._n_bytes)

    def _text(self, text: str) -> None:
        if self._in_strings:
            self._string_sizes[-1] += len(text)
        elif self._is_shared and text.isdecimal() and int(text[:12]) < len(self._string_sizes):
            self._add_text(self._string_sizes[int(text[:12])])
        elif self._copies > 1:
            self._add_text(len(text.strip()) * self._copies)

    def _move_to(self, reference: str) -> None:
        if match := _REFERENCE.match(reference):
            self._column = _column_number(match[1]) or self._column
            self._row = int(match[2] or self._row)


@lru_cache(maxsize=4096)
def _column_number(letters: str) -> int:
    return sum((ord(c) - ord("A") + 1) * 26**i for i, c in enumerate(letters.upper()[::-1]))
