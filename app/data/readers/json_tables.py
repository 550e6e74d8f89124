"""JSON documents and JSON Lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json

from app.data.names import match_columns, quote, quote_all
from app.data.readers.raw import RawBlock, RawTable, ReadRequest, block_rows
from app.data.readers.text import Text
from app.data.schema import TableLimits, check_limit
from app.data.type_inference.cells import build_cell_array
from app.errors import InvalidError

Records = Sequence[Mapping[str, Any]]
Columns = Mapping[str, Any]

_SHAPES = 'Send one row {...}, [{...}], {"rows": [{...}]}, {"columns": {"x": [...]}} or JSON Lines.'
_READ_WHOLE = "A JSON document, which unlike JSON Lines or CSV is read whole, has"
JSON_START = re.compile(
    r"""\s*(?:(?://|```)[^\n]*\n\s*)*(?:\{\s*(?:["'}]|\w+\s*:|\Z)|\[\s*(?:[\[\]{"]|-?\d|\Z))"""
)
_NEXT_OBJECT = re.compile(r"\}[ \t]*\n\s*\{")
_STRING_OR_NON_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"?|(NaN|-?Infinity)')
_CHUNK = 1 << 20
_FIRST_LINES = 1_000
_NESTED = frozenset({list, dict})


def read_json(text: Text, request: ReadRequest) -> RawTable:
    content = parse_json(text, request.limits)
    if isinstance(content, Mapping):
        return _columns_table(content, text)
    keys: dict[str, None] = {}
    is_hopeful = isinstance(content, _JsonLines) and not request.has_late_keys
    first = list(islice(content, _FIRST_LINES)) if is_hopeful else []
    for n_rows, row in enumerate(first or content, 1):
        if not row.keys() <= keys.keys():
            keys.update(dict.fromkeys(row))
            request.limits.check_shape(n_rows, len(keys))

    if isinstance(content, _JsonLines) and len(first) == _FIRST_LINES and keys:
        return RawTable(
            list(keys), partial(content.blocks, _schema(first, keys)), list(text.notices)
        )
    return RawTable(list(keys), partial(_blocks, content, list(keys)), list(text.notices))


class LateKeyError(Exception):
    """A line has a key that the first lines lacked. Read again, with `has_late_keys`."""


def _schema(rows: Records, keys: Iterable[str]) -> pa.Schema:
    types = {float: pa.float64(), int: pa.float64(), bool: pa.bool_()}
    firsts = {
        key: next((row[key] for row in rows if row.get(key) is not None), None) for key in keys
    }
    return pa.schema({key: types.get(type(cell), pa.string()) for key, cell in firsts.items()})


def _blocks(rows: Iterable[Mapping[str, Any]], keys: Sequence[str]) -> Iterator[RawBlock]:
    rows, known = iter(rows), set(keys)
    while keys and (some := list(islice(rows, block_rows(len(keys))))):
        if not all(map(known.issuperset, some)):
            raise LateKeyError
        yield [_array(key, [row.get(key) for row in some]) for key in keys]


def parse_json(
    text: Text, limits: TableLimits, wanted: Sequence[str] = ()
) -> Iterable[Mapping[str, Any]] | Columns:
    """Return columns, or rows that may be gone through more than once."""
    lines = _JsonLines(text, limits.max_json_bytes)
    pieces: list[str] = []
    size = 0
    for chunk in lines.chunks():
        # One object right after another cannot be part of a single document.
        pieces.append(chunk)
        start = "".join(pieces) if len(pieces) <= 2 else ""
        if start.lstrip().startswith("{") and _NEXT_OBJECT.search(start):
            return lines
        size += len(chunk)
        check_limit(size - 1, limits.max_json_bytes, _READ_WHOLE, "bytes")
    document = "".join(pieces)
    limits.check_json_size(document.encode(errors="replace"))
    return unwrap(_loads(document), wanted)


def unwrap(document: Any, wanted: Sequence[str] = ()) -> Records | Columns:
    """Return the rows or the columns in a parsed document. `wanted` are the names to be read."""
    if type(document) is dict:
        rows, columns = document.get("rows"), document.get("columns")
        is_column = type(rows) is list and rows and type(rows[0]) not in _NESTED  # Named rows
        if is_column or (type(rows) is not list and type(columns) is not dict):
            return _row_or_columns(document, wanted)
        key = "rows" if type(rows) is list else "columns"
        if len(document) > 1:
            others = quote_all([name for name in document if name != key])
            raise _bad_shape(f"{others} cannot stand beside {key!r}; options go in the query.")
        if key == "columns":
            return dict(columns or {})
        document = rows
    if type(document) is not list or not {dict}.issuperset(map(type, document)):
        raise _bad_shape("Each row must be an object whose keys are column names.")
    return document


def _row_or_columns(document: dict[str, Any], wanted: Sequence[str]) -> Records | Columns:
    """Tell pandas' `to_dict()` and `to_dict("list")` from a row with some nested field to spare."""
    used = {name: document[name] for name in match_columns(wanted, document).values()}
    kinds = set(map(type, (used or document).values()))
    if used and kinds == {dict}:
        index = dict.fromkeys(chain.from_iterable(used.values()))
        return {name: list(map(cells.get, index)) for name, cells in used.items()}
    if kinds == {list} or (used and list in kinds):
        return used or document
    return [document]


def count_rows(columns: Columns) -> int:
    """Return the length that all columns share."""
    lengths = {}
    for name, values in columns.items():
        if not isinstance(values, list | tuple) and getattr(values, "ndim", None) != 1:
            raise _bad_shape(f"The column {quote(name)} is not a list of cells.")
        lengths[len(values)] = name
    if len(lengths) > 1:
        sizes = " and ".join(f"{quote(name)} has {n}" for n, name in islice(lengths.items(), 2))
        raise InvalidError("ragged_columns", f"Columns must be equally long, but {sizes} cells.")
    return next(iter(lengths), 0)


@dataclass(frozen=True, slots=True)
class _JsonLines:
    text: Text
    longest: int

    def chunks(self, size: int = _CHUNK) -> Iterator[str]:
        return self.text.chunks(size, self.longest, "A line of JSON has", "bytes")

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        lines = chain.from_iterable(chunk[:-1].split("\n") for chunk in self.chunks())
        return _parsed(lines, 1)

    def blocks(self, schema: pa.Schema) -> Iterator[RawBlock]:
        """Arrow takes the chunks whose cells have the first lines' types, and Python the rest."""
        number = 1
        for chunk in self.chunks(8 * _CHUNK):
            n_lines = chunk.count("\n")
            is_dense = n_lines * len(schema) <= len(chunk)  # Else its block would dwarf it.
            block = _regular(chunk, schema) if is_dense else None
            if block and len(block[0]) == n_lines:
                yield block
            else:
                yield from _blocks(_parsed(chunk[:-1].split("\n"), number), schema.names)
            number += n_lines


def _parsed(lines: Iterable[str], first: int) -> Iterator[Mapping[str, Any]]:
    for number, line in enumerate(lines, first):
        if line.strip():
            row = _loads(line, number)
            if type(row) is not dict:
                raise _bad_shape(f"Line {number} is not an object.")
            yield row


def _regular(chunk: str, schema: pa.Schema) -> RawBlock | None:
    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(chunk.encode()), parse_options=options)
        table.validate(full=True)
    except pa.ArrowException, UnicodeError:
        return None
    block = [column.combine_chunks() for column in table.columns]
    # Python keeps a long integer's digits, in case it is a code.
    numbers = (column.fill_null(0).to_numpy() for column in block if column.type == pa.float64())
    return block if all((np.abs(each) < 2**53).all() for each in numbers) else None


def _columns_table(columns: Columns, text: Text) -> RawTable:
    n_rows, step = count_rows(columns), block_rows(len(columns))

    def blocks() -> Iterator[RawBlock]:
        for start in range(0, n_rows, step):
            yield [_array(name, cells[start : start + step]) for name, cells in columns.items()]

    return RawTable(list(columns), blocks, list(text.notices))


def _loads(text: str, first_line: int = 1) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return orjson.loads(_STRING_OR_NON_FINITE.sub(_spell_non_finite, text))
    except orjson.JSONDecodeError as error:
        raise InvalidError(
            "invalid_json",
            f"The JSON is not valid at line {first_line + error.lineno - 1}, column {error.colno}: "
            f"{error.msg}. {_SHAPES}",
        ) from error


def _spell_non_finite(match: re.Match[str]) -> str:
    """Python's own JSON writer leaves NaN and Infinity bare."""
    if match[1] is None:
        return match[0]
    return "null" if match[1] == "NaN" else f'"{match[1]}"'


def _array(name: str, values: Sequence[Any]) -> pa.Array:
    try:
        return build_cell_array(values)
    except TypeError:
        raise InvalidError(
            "nested_value", f"{quote(name)} holds a list or an object, not a cell. {_SHAPES}"
        ) from None


def _bad_shape(problem: str) -> InvalidError:
    return InvalidError("invalid_shape", f"{problem} {_SHAPES}")
