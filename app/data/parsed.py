"""Conversion of parsed Python values, such as decoded JSON, to frames.

A value is native if it already has its column's type. Native values take a fast path that avoids
the per-call overhead of Arrow.
"""

import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import numpy as np

from app.arrays import Floats
from app.data.frame import Frame, Labels, Layout, Unreadable
from app.data.names import (
    build_missing_column_error,
    find_nearest_name,
    index_by_normalized_name,
    match_columns,
    normalize_name,
    quote,
)
from app.data.options import ReadOptions
from app.data.readers.json_tables import Columns, Records, count_rows
from app.data.schema import Column
from app.data.type_inference.cells import build_cell_array, format_cell
from app.data.type_inference.conversion import NumberReader
from app.data.type_inference.dates import EPOCH, parse_date
from app.data.widening import convert_to_float64
from app.errors import InvalidError, Notice, notice

NO_OPTIONS = ReadOptions()

_NUMBER_TYPES = frozenset({int, float})
_NATIVE_TYPES = {"number": _NUMBER_TYPES | {type(None)}, "boolean": frozenset({bool, type(None)})}
_MAX_FAST_PATH_DATES = 32
_MAX_CELLS_ALWAYS_TYPE_CHECKED = 256
_MAX_ABSENT_COLUMN_WARNINGS = 5
_MAX_SPELLINGS_PER_COLUMN = 32
_ONE_DAY = timedelta(days=1)
_INVALID_CELL = "[nested value]"


def read_records(rows: Records, layout: Layout, options: ReadOptions) -> tuple[Frame, list[Notice]]:
    """Convert row-oriented data, one mapping per row, to a frame and its warnings."""
    try:
        if options.na_values is None and (frame := _read_native_records(rows, layout)):
            return frame, []
        columns = [[row[name] for row in rows] for name in layout.names]
    except KeyError, TypeError, IndexError:
        columns, warnings = _match_record_keys(rows, layout)
        return _convert_columns(columns, len(rows), layout, options, warnings)
    return _convert_columns(columns, len(rows), layout, options, [])


def read_columns(data: Columns, layout: Layout, options: ReadOptions) -> tuple[Frame, list[Notice]]:
    """Convert column-oriented data, one sequence per name, to a frame and its warnings."""
    row_count = count_rows(data)
    try:
        if options.na_values is None and (frame := _read_native_columns(data, row_count, layout)):
            return frame, []
    except KeyError:
        pass  # The column is absent or spelled differently, which `find_columns` handles.
    matches, warnings = find_columns(layout, data.keys())
    columns = [
        data[matches[name]] if name in matches else [None] * row_count for name in layout.names
    ]
    return _convert_columns(columns, row_count, layout, options, warnings)


def read_cells(cells: Any, layout: Layout, options: ReadOptions) -> Frame:
    """Convert a flat row-major sequence, with columns in the order of `layout`, to a frame."""
    column_count = len(layout.names)
    if options.na_values is None and len(layout.float_names) == column_count:
        floats: Floats | None
        if _is_numeric_array(cells):
            floats = np.array(convert_to_float64(cells))
        else:
            floats = _pack_matrix([cells], len(cells))
        if floats is not None:
            return Frame(floats.reshape(-1, column_count).T, [], {})
    columns = {name: cells[index::column_count] for index, name in enumerate(layout.names)}
    frame, _ = read_columns(columns, layout, options)
    return frame


def find_columns(
    layout: Layout, input_names: Collection[str]
) -> tuple[dict[str, str], list[Notice]]:
    """Map each name in `layout` to its match in `input_names`, and warn about absent columns."""
    matches = match_columns(list(dict.fromkeys(layout.names)), input_names)
    matched_names = set(matches.values())
    unused_names = [name for name in input_names if name not in matched_names]
    return matches, _check_absent_columns(layout, matches, unused_names)


def _check_absent_columns(
    layout: Layout, present_names: Collection[str], unused_names: list[str]
) -> list[Notice]:
    """Raise if a required column, or every column, is absent. Warn about likely misspellings."""
    warnings: list[Notice] = []
    for name in layout.names:
        if name in present_names:
            continue
        if name not in layout.optional or not present_names:
            raise build_missing_column_error(name, unused_names, layout.purposes.get(name, ""))
        can_warn = unused_names and len(warnings) < _MAX_ABSENT_COLUMN_WARNINGS
        if can_warn and (nearest := find_nearest_name(name, unused_names)):
            message = f"No row has {quote(name)}, so it is missing. Is {quote(nearest)} meant?"
            warnings.append(notice("absent_column", message, column=name))
    return warnings


def _read_native_records(rows: Records, layout: Layout) -> Frame | None:
    """Return the frame, or None if a value is not native."""
    float_getter = layout.float_getter
    float_count = len(layout.float_indices)
    floats: Floats | None
    if float_getter is None:
        floats = np.empty((0, len(rows)))
    elif float_count == 1:  # An itemgetter of one key returns the value, not a tuple.
        floats = _pack_matrix([list(map(float_getter, rows))], len(rows))
    else:
        row_major = _pack_matrix(list(map(float_getter, rows)), float_count)
        floats = None if row_major is None else np.ascontiguousarray(row_major.T)
    if floats is None:
        return None
    if float_count == len(layout.names):
        return Frame(floats, [], {})
    non_float_columns = [
        [row[layout.numbers[index].name] for row in rows] for index in layout.non_float_indices
    ]
    label_columns = [[row[column.name] for row in rows] for column in layout.labels]
    return _build_native_frame(floats, non_float_columns, label_columns, layout)


def _read_native_columns(data: Columns, row_count: int, layout: Layout) -> Frame | None:
    """Return the frame, or None if a value is not native."""
    float_columns: list[Any] = [data[name] for name in layout.float_names]
    if float_columns and type(float_columns[0]) is np.ndarray:
        are_numeric = all(map(_is_numeric_array, float_columns))
        floats = np.array(list(map(convert_to_float64, float_columns))) if are_numeric else None
    else:
        floats = _pack_matrix(float_columns, row_count)
    if floats is None:
        return None
    non_float_columns = [
        _to_python_values(data[layout.numbers[index].name]) for index in layout.non_float_indices
    ]
    label_columns = [_to_python_values(data[column.name]) for column in layout.labels]
    return _build_native_frame(floats, non_float_columns, label_columns, layout)


def _pack_matrix(vectors: Sequence[Sequence[Any]], length: int) -> Floats | None:
    """Return `vectors` with shape (len(vectors), length), or None if a cell is not a number."""
    try:
        # `struct` converts Python numbers faster than NumPy does.
        packed = bytearray().join(starmap(_build_packer(length), vectors))
    except struct.error, TypeError, ValueError:
        return None
    matrix = np.ndarray((len(vectors), length), np.float64, packed)
    # `struct` packs booleans as 0 and 1, so check the types wherever a cell could be a boolean.
    needs_type_check = (
        matrix.size <= _MAX_CELLS_ALWAYS_TYPE_CHECKED or ((matrix == 0) | (matrix == 1)).any()
    )
    if needs_type_check and not _NUMBER_TYPES.issuperset(map(type, chain.from_iterable(vectors))):
        return None
    return matrix


@lru_cache(maxsize=256)
def _build_packer(length: int) -> Callable[..., bytes]:
    return struct.Struct(f"{length}d").pack


def _build_native_frame(
    floats: Floats,
    non_float_columns: Sequence[Sequence[Any]],
    label_columns: Sequence[Sequence[Any]],
    layout: Layout,
) -> Frame | None:
    """Add the boolean, datetime and categorical columns, or return None if one is not native."""
    numbers = floats
    if non_float_columns:
        numbers = np.empty((len(layout.numbers), floats.shape[1]))
        numbers[layout.float_indices] = floats
        for index, cells in zip(layout.non_float_indices, non_float_columns, strict=True):
            if not _try_fill_native(numbers[index], cells, layout.numbers[index]):
                return None
    try:
        return Frame(numbers, [_encode_labels(cells) for cells in label_columns], {})
    except TypeError, ValueError:
        return None


def _try_fill_native(output: Floats, cells: Sequence[Any], column: Column) -> bool:
    """Write `cells` to `output`, and return whether they were all native."""
    is_naive = not (column.zone or column.has_utc_offsets)
    if column.type == "datetime" and is_naive and len(cells) <= _MAX_FAST_PATH_DATES:
        for index, cell in enumerate(cells):
            is_iso = type(cell) is str and cell[4:5] == "-" and cell[:4].isdecimal()
            timestamp = parse_date(cell, "dmy") if is_iso else None
            if timestamp is None:
                return False
            output[index] = (timestamp - EPOCH) / _ONE_DAY
        return True
    if not _NATIVE_TYPES.get(column.type, frozenset()).issuperset(map(type, cells)):
        return False
    try:
        output[:] = cells
    except OverflowError:
        return False
    return True


def _encode_labels(cells: Sequence[Any], na_values: Sequence[str] = ()) -> Labels:
    """Dictionary-encode a categorical column, with its levels in order of first appearance."""
    if len(cells) == 1 and not na_values and (only_level := format_cell(cells[0])):
        return Labels(np.zeros(1, np.int32), [only_level])
    # 1, 1.0 and True are equal as dictionary keys, so only strings can be deduplicated first.
    texts = cells if {str}.issuperset(map(type, cells)) else [format_cell(cell) for cell in cells]
    code_by_level: dict[str, int] = {}
    code_by_text = {}
    for text in dict.fromkeys(texts):
        level = format_cell(text)
        if level is None or level in na_values:
            code_by_text[text] = -1
        else:
            code_by_text[text] = code_by_level.setdefault(level, len(code_by_level))
    codes = np.fromiter(map(code_by_text.__getitem__, texts), np.int32, len(texts))
    return Labels(codes, list(code_by_level))


def _match_record_keys(rows: Records, layout: Layout) -> tuple[list[list[Any]], list[Notice]]:
    """Extract the columns of `layout` from rows whose keys are absent or spelled differently."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise InvalidError("invalid_shape", "Each row must be an object keyed by column name.")
    all_keys = dict.fromkeys(chain.from_iterable(rows))
    # Rows may differ in how they spell a name, so each spelling is matched separately.
    spellings = {name: [name] if name in all_keys else [] for name in layout.names}
    inexact_keys = [key for key in all_keys if key not in spellings]
    name_by_normalized = index_by_normalized_name(tuple(spellings))
    for key in inexact_keys:
        name = name_by_normalized.get(normalize_name(key))
        if name and len(spellings[name]) < _MAX_SPELLINGS_PER_COLUMN:
            spellings[name].append(key)
    present_names = {name for name, keys in spellings.items() if keys}
    matched_keys = set(chain.from_iterable(spellings.values()))
    unused_keys = [key for key in inexact_keys if key not in matched_keys]
    warnings = _check_absent_columns(layout, present_names, unused_keys)

    columns = []
    for name in layout.names:
        keys = spellings[name]
        if len(keys) > 1 and any(_is_ambiguous_row(row, name, keys) for row in rows):
            raise build_missing_column_error(name, inexact_keys)
        cells = [None] * len(rows)
        for key in reversed(keys):  # The exact spelling is applied last, so it takes precedence.
            cells = [row.get(key, cell) for row, cell in zip(rows, cells, strict=True)]
        columns.append(cells)
    return columns, warnings


def _is_ambiguous_row(row: Mapping[str, Any], name: str, spellings: Sequence[str]) -> bool:
    """Return whether `row` has several `spellings` of `name`, none of them exact."""
    return name not in row and len([key for key in spellings if key in row]) > 1


def _convert_columns(
    columns: Sequence[Any],
    row_count: int,
    layout: Layout,
    options: ReadOptions,
    warnings: list[Notice],
) -> tuple[Frame, list[Notice]]:
    """Convert `columns`, in the order of `layout`, parsing with Arrow those that are not native."""
    numbers = np.empty((len(layout.numbers), row_count))
    unparsed_arrays = []
    for column, index, output in zip(layout.numbers, layout.number_indices, numbers, strict=True):
        cells = _to_python_values(columns[index])
        is_filled = not row_count or (
            not options.na_values and _try_fill_native(output, cells, column)
        )
        unparsed_arrays.append(
            [] if is_filled else [build_cell_array([_to_cell(cell) for cell in cells])]
        )
    reader = NumberReader(layout.numbers, unparsed_arrays, options)
    unreadable = reader.read_into(numbers)

    labels = []
    for column, index in zip(layout.labels, layout.label_indices, strict=True):
        cells = [_to_cell(cell) for cell in _to_python_values(columns[index])]
        is_invalid = [cell is _INVALID_CELL for cell in cells]
        if any(is_invalid):
            unreadable[column.name] = np.where(is_invalid, Unreadable.TEXT, 0)
        cells = [None if cell is _INVALID_CELL else cell for cell in cells]
        labels.append(_encode_labels(cells, options.missing_cells))
    return Frame(numbers, labels, unreadable, reader.utc_offsets), warnings + reader.warnings


def _to_cell(value: Any) -> Any:
    """Return `value` as a built-in scalar, or `_INVALID_CELL`, which no column type can parse."""
    if type(value) is float or value is None:
        return value
    if isinstance(value, np.floating):
        return float(convert_to_float64(np.array([value]))[0])
    try:
        value = value.item() if isinstance(value, np.generic) else value
        value = value.decode() if isinstance(value, bytes) else value
        (format_cell(value) or "").encode()  # Raises for a nested value or a lone surrogate.
    except TypeError, ValueError:
        return _INVALID_CELL
    return value


def _is_numeric_array(column: Any) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in "fiu"


def _to_python_values(column: Any) -> Sequence[Any]:
    if not isinstance(column, np.ndarray):
        return column  # type: ignore[no-any-return]
    if column.dtype.kind == "M":
        column = column.astype("datetime64[us]")
    if column.dtype.kind == "f":
        column = convert_to_float64(column)
    return list(column.tolist())
