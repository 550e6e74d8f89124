"""The cells of one column in one block of rows, with a parser for each column type."""

from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Mask
from app.data.names import format_number_label, quote
from app.data.schema import MIDDLE_YEAR, DateOrder, DecimalMark
from app.data.type_inference import dates
from app.data.type_inference.characters import TextBuffer
from app.data.type_inference.numbers import NumberParts, parse_floats, strip_affixes
from app.data.type_inference.words import BOOLEAN_CODES, BOOLEAN_WORDS, CURRENCY, MISSING_WORDS

MIXED = pa.struct([("text", pa.string()), ("number", pa.float64())])
"""The type of a column that mixes text and numbers, as JSON and workbooks allow.

A cell that arrived as a number keeps its value, so its decimal mark need not be inferred.
"""

_WHITESPACE = " \t\r\n\v\f\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_NUMBER_OR_DATE_PREFILTER = (
    rf"^(?:[^A-Za-z]|{CURRENCY}|(?i:inf|infinity)$|{dates.STARTS_WITH_MONTH_OR_WEEKDAY})"
)
_PROBE_CELL_COUNT = 8
_UTC_OFFSET_LENGTH = len("+09:00")


def trim_cell(cell: str) -> str:
    """Strip leading and trailing whitespace, including invisible Unicode characters."""
    return cell.strip(_WHITESPACE)


def trim_cells(text: pa.Array) -> pa.Array:
    """Trim every cell, and replace empty strings with null."""
    if TextBuffer(text).is_trimmed():
        return text
    trimmed = pc.utf8_trim(text, _WHITESPACE)
    return _set_null_where(pc.equal(trimmed, ""), trimmed)


def format_cell(value: object) -> str | None:
    """Format a scalar as text, or return None if it is missing.

    Raise TypeError for a nested value, such as a list.
    """
    if isinstance(value, str):
        return trim_cell(value) or None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        is_nan = value != value  # math.isnan overflows on very large integers.
        return None if is_nan else format_number_label(value)
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, timedelta):
        return str(value)
    if value is None:
        return None
    raise TypeError(f"a {type(value).__name__} is not a cell")


def build_cell_array(values: Sequence[Any]) -> pa.Array:
    """Build the Arrow array that `Cells` takes from Python scalars.

    Raise TypeError for a nested value, such as a list.
    """
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {str}:
        return pa.array(values, pa.string())
    if value_types == {bool}:
        return pa.array(values, pa.bool_())
    if value_types <= {int, float}:
        try:
            return pa.array(values, pa.float64())
        except pa.ArrowInvalid, OverflowError:
            pass  # An integer too long for a double may be an identifier, so keep its digits.
    text = pa.array([format_cell(value) for value in values], pa.string())
    is_number = pa.array([type(value) in (int, float) for value in values])
    numbers = pc.if_else(is_number, text, None).cast(pa.float64())
    return _build_mixed_array(text, numbers)


def as_mask(flags: pa.Array) -> Mask:
    """Convert an Arrow boolean array to a NumPy mask, with False for null."""
    if flags.null_count:
        flags = flags.fill_null(False)
    mask: Mask = flags.to_numpy(zero_copy_only=False)
    return mask


def mask_non_null(values: pa.Array) -> Mask:
    """Return a NumPy mask that is True where `values` is not null."""
    if values.null_count:
        return as_mask(values.is_valid())
    return np.ones(len(values), bool)


class CellReference(NamedTuple):
    """The row index and text of a cell, for use in messages."""

    row: int
    text: str

    def __str__(self) -> str:
        return f"{quote(self.text)} (row {self.row})"


class Cells:
    """Unconverted cells: text, numbers, booleans, timestamps or `MIXED`.

    Each parser returns null where a cell is missing or unparseable. Parsers run once per distinct
    string and cache their results, so that type inference and conversion share the work.
    `affixes` is a prefix and a suffix to strip from numbers.
    """

    def __init__(
        self, array: pa.Array, na_values: Sequence[str] = (), affixes: tuple[str, str] = ("", "")
    ) -> None:
        self._source = array
        self._source_zone: str | None = getattr(array.type, "tz", None)
        if self._source_zone:
            array = array.cast(dates.TIMESTAMP)
        if any(affixes):
            array = _strip_cell_affixes(array, *affixes)
        self._array = array
        self._na_values = na_values
        self._parse_cache: dict[str, pa.Array] = {}
        self.first_row = 0  # The table's row index of the first cell.
        self.is_text = pa.types.is_string(array.type)
        self.is_float = pa.types.is_floating(array.type)
        self.is_number = self.is_float or pa.types.is_integer(array.type)

    def __len__(self) -> int:
        return len(self._array)

    def get_text(self, index: int) -> str:
        """Return the text of the cell at `index`, or "" if it is missing."""
        value = self._array[index].as_py()
        if self._array.type == MIXED:
            value = value["text"]
        return format_cell(value) or ""

    def slice_source(self, length: int) -> pa.Array:
        """Return the first `length` cells of the unmodified input."""
        return self._source[:length]

    def get_reference(self, index: int) -> CellReference:
        """Return a reference to the cell at `index` in this block."""
        return CellReference(self.first_row + index, self.get_text(index))

    def find_first(self, mask: Mask) -> CellReference | None:
        """Find the first cell where `mask` is True."""
        if not mask.any():
            return None
        return self.get_reference(int(mask.argmax()))

    @cached_property
    def text(self) -> pa.Array:
        """The trimmed text, null where a cell is empty or in `na_values`."""
        array = self._array
        if array.type == MIXED:
            array = array.field("text")
        elif pa.types.is_floating(array.type) or pa.types.is_timestamp(array.type):
            encoded = array.dictionary_encode()
            formatted = [format_cell(value) for value in encoded.dictionary.to_pylist()]
            array = pa.array(formatted, pa.string()).take(encoded.indices)
        if array.type != pa.string():
            array = array.cast(pa.string())
        text = trim_cells(array)
        if self._na_values:
            text = _set_null_where(pc.is_in(text, pa.array(self._na_values)), text)
        return text

    @property
    def source_text(self) -> pa.Array:
        """The trimmed text including affixes, null where the input cell was not text."""
        source = self._source
        if source.type == MIXED:
            source = pc.if_else(source.field("number").is_null(), source.field("text"), None)
        if source.type != pa.string():
            return pa.nulls(len(self), pa.string())
        return trim_cells(source)

    @cached_property
    def distinct(self) -> pa.DictionaryArray:
        """The dictionary encoding of `text`."""
        return self.text.dictionary_encode()

    @cached_property
    def may_contain_numbers_or_dates(self) -> bool:
        """False if a cheap prefilter shows that no cell is a number or a date."""
        is_candidate = pc.match_substring_regex(self.distinct.dictionary, _NUMBER_OR_DATE_PREFILTER)
        return bool(is_candidate.true_count)

    @cached_property
    def is_missing_word(self) -> pa.Array:
        """For each distinct string, whether it is a word such as NA.

        These words are missing values in every column type except category.
        """
        return pc.is_in(self._distinct_lowercase, pa.array(MISSING_WORDS))

    @cached_property
    def non_missing_mask(self) -> Mask:
        """A mask of the cells that a number, datetime or boolean column has to parse."""
        if self.is_number and self.floats is not None:
            return mask_non_null(self.floats)
        if self.timestamps is not None:
            return mask_non_null(self.timestamps)
        is_present = as_mask(self._expand_distinct(pc.invert(self.is_missing_word)))
        if self._na_numbers:
            for decimal in (".", ","):
                is_na_number = self._is_na_number(self._parse_formatted_numbers(decimal))
                is_present = is_present & ~as_mask(is_na_number)
        return is_present

    @cached_property
    def float_text(self) -> tuple[pa.Array, pa.Array] | None:
        """The text and its values, if Arrow can cast every non-missing string to a float."""
        if not self.is_text:
            return None
        values = parse_floats(self._array)
        if values is not None:
            return self._array, values
        probe = _without_missing_words(self.text[:_PROBE_CELL_COUNT])
        if parse_floats(probe) is None:
            return None
        text = _without_missing_words(self.text)
        if text.null_count == len(text):
            return None
        values = parse_floats(text)
        return None if values is None else (text, values)

    @cached_property
    def floats(self) -> pa.Array | None:
        """The values, if every non-missing cell is numeric or can be cast to a float."""
        if self.is_number:
            values = self._array.cast(pa.float64(), safe=False)
        elif self.float_text is not None:
            _, values = self.float_text
        else:
            return None
        values = _set_null_where(pc.is_nan(values), values)
        return self._without_na_numbers(values)

    @cached_property
    def decimal_comma_floats(self) -> pa.Array | None:
        """The values, if the cells can be cast to floats once their commas become points."""
        if not self.is_text or self._na_values or TextBuffer(self._array).count("."):
            return None
        return Cells(pc.replace_substring(self._array, ",", ".")).floats

    @cached_property
    def timestamps(self) -> pa.Array | None:
        """The values, if every cell is a timestamp or an ISO 8601 string."""
        if pa.types.is_timestamp(self._array.type) and not self._na_values:
            return self._array
        if self._iso_timestamps is None:
            return None
        return self._iso_timestamps.cast(dates.TIMESTAMP)

    @cached_property
    def zones(self) -> pa.Array:
        """The time zone of each cell, null where it has none."""
        is_naive_iso = self._iso_timestamps and not self._iso_timestamps.type.tz
        if pa.types.is_timestamp(self._array.type) or is_naive_iso:
            return pa.repeat(pa.scalar(self._source_zone, pa.string()), len(self))
        # Fast path: ISO 8601 strings usually all end with the same zone.
        if self._iso_timestamps and (first_cell := self.text.drop_null()[:1]):
            first_text = first_cell[0].as_py()
            suffix = "Z" if first_text.endswith("Z") else first_text[-_UTC_OFFSET_LENGTH:]
            if not pc.ends_with(self.text, suffix).false_count:
                return pa.repeat(dates.extract_zones(first_cell)[0], len(self))
        return self._expand_distinct(dates.extract_zones(self.distinct.dictionary))

    @cached_property
    def units(self) -> pa.Array | None:
        """The currency, percent sign or unit of each number, or None if no cell has one."""
        if self.floats is not None or self._number_parts.units is None:
            return None
        return self._expand_distinct(self._number_parts.units)

    def parse_numbers(self, decimal: DecimalMark | None) -> pa.Array:
        """Parse the cells as numbers. If `decimal` is None, ambiguous cells are null."""
        if self.floats is not None and (decimal == "." or self.is_number):
            return self.floats
        if decimal == "," and self.decimal_comma_floats is not None:
            return self.decimal_comma_floats
        if decimal is None:
            return _merge_unambiguous(self.parse_numbers("."), self.parse_numbers(","))
        return self._without_na_numbers(self._parse_formatted_numbers(decimal))

    def parse_dates(self, order: DateOrder | None, middle_year: int = MIDDLE_YEAR) -> pa.Array:
        """Parse the cells as timestamps. If `order` is None, ambiguous cells are null."""
        if self.timestamps is not None:
            return self.timestamps
        if order is None:
            day_first = self.parse_dates("dmy", middle_year)
            month_first = self.parse_dates("mdy", middle_year)
            return _merge_unambiguous(day_first, month_first)
        parse_distinct = partial(dates.parse_dates, self.distinct.dictionary, order, middle_year)
        return self._parse_cached(f"{order}{middle_year}", parse_distinct)

    def parse_datetime_column(
        self, order: DateOrder | None, middle_year: int, zone: str | None
    ) -> pa.Array:
        """Parse a column whose type is known to be datetime, so that 20240131 is a date too.

        Naive times are interpreted in `zone`.
        """
        timestamps = self.parse_dates(order, middle_year)
        if self.timestamps is None and timestamps.null_count > self.text.null_count:
            compact_dates = dates.parse_compact_dates(self.distinct.dictionary)
            timestamps = pc.coalesce(timestamps, self._expand_distinct(compact_dates))
        if zone and self.zones.null_count:
            return pc.if_else(
                self.zones.is_null(), dates.convert_local_to_utc(timestamps, zone), timestamps
            )
        return timestamps

    def parse_booleans(self) -> pa.Array:
        """Parse the cells as booleans, accepting words such as yes and codes such as 1."""
        if pa.types.is_boolean(self._array.type) and not self._na_values:
            return self._array
        value_by_word = BOOLEAN_WORDS | BOOLEAN_CODES
        word_indices = pc.index_in(self._distinct_lowercase, pa.array(list(value_by_word)))
        distinct_values = pa.array(list(value_by_word.values())).take(word_indices)
        return self._expand_distinct(distinct_values)

    @cached_property
    def _iso_timestamps(self) -> pa.Array | None:
        if not self.is_text:
            return None
        return dates.parse_iso_dates(self.text if self._na_values else self._array)

    @cached_property
    def _distinct_lowercase(self) -> pa.Array:
        return pc.ascii_lower(self.distinct.dictionary)

    @cached_property
    def _number_parts(self) -> NumberParts:
        return NumberParts.from_text(self.distinct.dictionary)

    @cached_property
    def _na_numbers(self) -> list[float]:
        """The numeric `na_values`, so that -999 also matches -999.0."""
        parsed = (parse_floats(pa.array([na_value])) for na_value in self._na_values)
        return [values[0].as_py() for values in parsed if values is not None]

    def _parse_formatted_numbers(self, decimal: DecimalMark) -> pa.Array:
        """Parse numbers that may have thousands separators or units."""
        values = self._parse_cached(decimal, lambda: self._number_parts.parse(decimal))
        if self._array.type != MIXED:
            return values
        return pc.coalesce(self._array.field("number"), values)

    def _is_na_number(self, values: pa.Array) -> pa.Array:
        return pc.is_in(values, pa.array(self._na_numbers))

    def _without_na_numbers(self, values: pa.Array) -> pa.Array:
        if not self._na_numbers:
            return values
        return _set_null_where(self._is_na_number(values), values)

    def _parse_cached(self, cache_key: str, parse_distinct: Callable[[], pa.Array]) -> pa.Array:
        if cache_key not in self._parse_cache:
            self._parse_cache[cache_key] = self._expand_distinct(parse_distinct())
        return self._parse_cache[cache_key]

    def _expand_distinct(self, distinct_values: pa.Array) -> pa.Array:
        """Expand one value per distinct string to one value per cell."""
        return distinct_values.take(self.distinct.indices)


def _build_mixed_array(text: pa.Array, numbers: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays([text, numbers], fields=list(MIXED))


def _strip_cell_affixes(array: pa.Array, prefix: str, suffix: str) -> pa.Array:
    if array.type == pa.string():
        return strip_affixes(trim_cells(array), prefix, suffix)
    if array.type == MIXED:
        text = strip_affixes(trim_cells(array.field("text")), prefix, suffix)
        return _build_mixed_array(text, array.field("number"))
    return array


def _set_null_where(condition: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(condition, None, values) if condition.true_count else values


def _without_missing_words(text: pa.Array) -> pa.Array:
    is_missing_word = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS))
    return _set_null_where(is_missing_word, text)


def _merge_unambiguous(first_values: pa.Array, second_values: pa.Array) -> pa.Array:
    """Coalesce two parses of the same cells, with null where they give different values."""
    is_ambiguous = pc.not_equal(first_values, second_values).fill_null(False)
    return _set_null_where(is_ambiguous, pc.coalesce(first_values, second_values))
