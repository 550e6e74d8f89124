"""Finding what separates the fields of a delimited file."""

import csv
import re
from collections.abc import Sequence
from itertools import groupby

from app.data.names import match_name
from app.data.readers.header import is_value

# In a tie the comma loses, as it also turns up inside numbers and names.
_MARKS = "\t;|,"
_ABSENT = "\x1f"
_TWO_NUMBERS = re.compile(r"[-+.\d]+ +[-+.\d]+(?: |$)")


def find_delimiter(lines: Sequence[str], wanted: Sequence[str] = ()) -> str:
    """Return the delimiter that gives the longest run of rows of one width."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not re.match(r"#+\s", line)] or lines
    one_name = len(lines) > 1 and not any(mark in lines[0] for mark in _MARKS)
    if one_name and all(is_value(line.strip()) for line in lines[1:]):
        return _ABSENT  # One column, whose commas and spaces are within its numbers.
    runs = {mark: _longest_run(lines, mark) for mark in _MARKS}
    best = max(runs, key=runs.__getitem__)
    if (runs[best] > 1 or (lines and best in lines[0])) and not _joins_numbers(lines, best):
        return best
    is_spaced = _is_spaced(lines) and not match_name(lines[0].strip(), wanted)
    return " " if is_spaced else best if runs[best] else ","


def spaced(line: str) -> str:
    """Prepare a line to be split at spaces. Tabs among them part fields too."""
    return line.replace("\t", " ").strip(" \n") + "\n"


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def _longest_run(lines: Sequence[str], delimiter: str) -> int:
    if not any(delimiter in line for line in lines):
        return 0
    runs = groupby(map(len, _split(lines, delimiter)))
    return max((len(list(run)) for width, run in runs if width > 1), default=0)


def _joins_numbers(lines: Sequence[str], delimiter: str) -> bool:
    """Whether splitting there would leave the last row starting with several numbers in a cell."""
    first = (_split(lines[-1:], delimiter) or [[""]])[0][0].strip()
    return bool(_TWO_NUMBERS.match(first)) and not is_value(first)


def _is_spaced(lines: Sequence[str]) -> bool:
    """Whether spaces set off columns. R's `write.table` gives its row names no header."""
    rows = _split(list(map(spaced, lines)), " ")
    if len(rows) < 2 or len(rows[-1]) < 2:
        return False
    n_regular = len(list(next(groupby(reversed(rows), len))[1]))
    if n_regular == len(rows) or not any(map(is_value, rows[-1])):
        return n_regular == len(rows)
    # Numbers may have titles above them, or a header that is one name short.
    top, above = rows[-n_regular], rows[-n_regular - 1]
    has_header = n_regular > 1 and not any(map(is_value, top))
    return has_header or 1 < len(above) == len(top) - 1
