"""A fast path for small prediction bodies of simple delimited text.

For a few rows, the per-call overhead of Arrow would dominate. Any other input is left to the
general reader, and a test checks that both readers return the same frames.
"""

import re
from operator import attrgetter
from typing import Any

from app.data.frame import Frame, Layout
from app.data.options import ReadOptions
from app.data.parsed import read_columns
from app.data.type_inference.conversion import build_assumed_format_warning
from app.data.type_inference.words import SUMMARY_LABEL, TRUE_FALSE
from app.errors import Notice

_MAX_BODY_BYTES = 4096
_get_unsupported_options = attrgetter(*ReadOptions.model_fields.keys() - {"decimal", "date_order"})
_HEADER = re.compile(r'[^,;\t|"\n]+(?:([,;\t])[^,;\t|"\n]+(?:\1[^,;\t|"\n]+)*)?')
_UNSUPPORTED_CHARACTER = re.compile('["\ufffd\0]|\r(?!\n)')
_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:%s[0-9]{1,20})?(?:e[+-]?[0-9]{1,2})?"
_NUMBER_LINES = {mark: re.compile(f"(?:(?:{_NUMBER % re.escape(mark)})?\n)*") for mark in ".,"}
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}(?:e.*)?")
"""A number such as 1,234, whose separator may be a decimal mark or a thousands separator."""


def read_few_rows(
    body: bytes, layout: Layout, options: ReadOptions
) -> tuple[Frame, list[Notice]] | None:
    """Return the frame and its warnings, or None if `body` needs the general reader."""
    if len(body) > _MAX_BODY_BYTES:
        return None
    if any(value is not None for value in _get_unsupported_options(options)):
        return None
    text = body.decode(errors="replace")
    header, *lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    header_match = _HEADER.fullmatch(header) if lines else None
    if header_match is None or _UNSUPPORTED_CHARACTER.search(text):
        return None

    header_delimiter = header_match[1]  # None if there is only one column.
    delimiter = header_delimiter or ","
    names = header.split(delimiter)
    rows = [line.split(delimiter) for line in lines]
    distinct_names = set(names)
    if len(distinct_names) != len(names) or not distinct_names.issuperset(layout.names):
        return None
    if set(map(len, rows)) != {len(names)}:
        return None
    if any(SUMMARY_LABEL.fullmatch(cell.strip()) for cell in rows[-1]):
        return None

    columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=False))
    float_columns = [columns[name] for name in layout.float_names]
    number_lines = "\n".join(cell for cells in float_columns for cell in cells) + "\n"
    decimal_mark = "," if "," in number_lines else "."
    # A row without any number could be a note or a second header row.
    has_number_in_every_row = all(map(any, zip(*float_columns, strict=True)))
    are_numbers_valid = float_columns and _NUMBER_LINES[decimal_mark].fullmatch(number_lines)
    matches_decimal_option = options.decimal in (None, decimal_mark)
    if not (has_number_in_every_row and are_numbers_valid and matches_decimal_option):
        return None
    is_mark_known = header_delimiter == "," or options.decimal
    decimal_warnings = [] if is_mark_known else _check_decimal_mark(columns, layout, decimal_mark)
    if decimal_warnings is None:
        return None

    for name in layout.float_names:
        columns[name] = [float(cell.replace(",", ".")) if cell else None for cell in columns[name]]
    for index in layout.non_float_indices:
        column = layout.numbers[index]
        booleans = TRUE_FALSE if column.type == "boolean" else {}
        columns[column.name] = [booleans.get(cell.lower(), cell) for cell in columns[column.name]]
    frame, conversion_warnings = read_columns(columns, layout, options)
    return frame, decimal_warnings + conversion_warnings


def _check_decimal_mark(columns: dict[str, Any], layout: Layout, mark: str) -> list[Notice] | None:
    """Warn about columns in which a decimal comma is inferred only from the other columns.

    Return None if `mark` is ambiguous in every column that contains it.
    """
    cells_with_mark = {
        name: cells
        for name in layout.float_names
        if (cells := [cell for cell in columns[name] if mark in cell])
    }
    ambiguous_names = [
        name
        for name, cells in cells_with_mark.items()
        if all(map(_AMBIGUOUS_NUMBER.fullmatch, cells))
    ]
    if ambiguous_names and len(ambiguous_names) == len(cells_with_mark):
        return None
    if mark != ",":
        return []
    return [
        build_assumed_format_warning(name, cells_with_mark[name][0], "decimal", mark)
        for name in ambiguous_names
    ]
