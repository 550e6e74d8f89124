"""The statistics from which a column's type is inferred, accumulated block by block."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.arrays import Floats, Ints, Mask
from app.data.names import format_number_label
from app.data.schema import NO_ZONE, Column, ColumnType, DateOrder, DecimalMark
from app.data.type_inference.cells import CellReference, Cells, as_mask, mask_non_null, trim_cell
from app.data.type_inference.characters import TextBuffer
from app.data.type_inference.extremes import Extremes
from app.data.type_inference.numbers import find_common_affixes
from app.data.type_inference.spellings import Spellings
from app.data.type_inference.words import UNIT_SYMBOL
from app.errors import MAX_LISTED

_PROBE_CELL_COUNT = 8
_SAMPLE_CELL_COUNT = 1_000
_MAX_PLAUSIBLE_LEVELS = 64
_EXACT_INTEGER_LIMIT = 2.0**53  # A double represents every integer below this magnitude.

_UNAMBIGUOUS_DECIMAL_POINT = re.compile(r"(?![+-]?[1-9]\d{0,2}\.\d{3}$).*\.")
_INTEGER = r"^[+-]?\d+(?:\.0*)?$"
_TWO_DIGIT_YEAR = r"^(?:\D*\d\d?\D+(?:\d\d?\D+)?)\d\d(?:$|[T, ]+\d\d?:)"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class FormatCounts[Format: (DecimalMark, DateOrder)]:
    """The results of parsing a column in two alternative formats.

    Attributes
    ----------
    n_read
        The number of cells that parse in at least one format.
    only
        For each format, the first cell that parses in that format only.
    disputed
        The first ambiguous cell: one that parses to different values in the two formats.
    last_disputed
        The first ambiguous cell of the latest block that has one.
    stray
        The first unparseable cell: one that parses in neither format.
    """

    def __init__(self, first_format: Format, second_format: Format) -> None:
        self.formats: tuple[Format, Format] = (first_format, second_format)
        self.n_read = 0
        self.only: dict[Format, CellReference] = {}
        self.disputed: CellReference | None = None
        self.last_disputed: CellReference | None = None
        self.stray: CellReference | None = None

    def record_ambiguous_cell(self, cell: CellReference | None) -> None:
        """Record the first ambiguous cell of a block, if it has one."""
        self.disputed = self.disputed or cell
        self.last_disputed = cell or self.last_disputed

    def add(self, cells: Cells, first_values: pa.Array, second_values: pa.Array) -> None:
        """Count a block, given its values in the first and in the second format."""
        parses_in_first = mask_non_null(first_values)
        parses_in_second = mask_non_null(second_values)
        is_parsed = parses_in_first | parses_in_second
        self.n_read += int(np.count_nonzero(is_parsed))
        exclusive_masks = (parses_in_first & ~parses_in_second, parses_in_second & ~parses_in_first)
        for cell_format, is_exclusive in zip(self.formats, exclusive_masks, strict=True):
            if cell_format not in self.only and (
                cell := cells.find_first(is_exclusive & cells.non_missing_mask)
            ):
                self.only[cell_format] = cell
        is_ambiguous = as_mask(pc.not_equal(first_values, second_values))
        self.record_ambiguous_cell(cells.find_first(is_ambiguous))
        self.stray = self.stray or cells.find_first(cells.non_missing_mask & ~is_parsed)


def find_unanimous_format[Format: (DecimalMark, DateOrder)](
    column_counts: Iterable[FormatCounts[Format]],
) -> Format | None:
    """Return the format that some column requires, unless any column requires the other."""
    required_formats = {cell_format for counts in column_counts for cell_format in counts.only}
    return required_formats.pop() if len(required_formats) == 1 else None


class ColumnStatistics:
    """Everything that type inference needs to know about a column's cells.

    Attributes
    ----------
    forced_type
        The type that the `types` option assigns to the column.
    delimiter
        The delimiter of the first file in which the column has a decimal mark.
    existing_column
        The stored column whose type an extension has to keep.
    n_filled
        The number of non-missing cells.
    units
        The first number with each unit. The key "" means no unit.
    n_worded
        The number of numbers whose unit is a word, not a symbol.
    affixes
        The prefix and suffix to strip from a column whose forced type is number.
    zones
        The first timestamp in each time zone.
    short_year
        The first date with a two-digit year.
    full_years
        The frequency of each year among the first dates with four-digit years.
    leading_zero, long_integer
        The first number such as 007, and the first integer that a double cannot represent.
    counts_rows, first_count
        Whether the values are consecutive row numbers, and whether they start at 0 or at 1.
    has_source_text
        Whether the earlier rows were stored with their source text.
    """

    def __init__(
        self, name: str, forced_type: ColumnType | None = None, delimiter: str | None = None
    ) -> None:
        self.name = name
        self.forced_type = forced_type
        self.delimiter = delimiter
        self.existing_column: Column | None = None
        self.n_rows = 0
        self.n_filled = 0
        self.numbers = FormatCounts[DecimalMark](".", ",")
        self.dates = FormatCounts[DateOrder]("dmy", "mdy")
        self.levels = Spellings()
        self.units: dict[str, CellReference] = {}
        self.n_worded = 0
        self.affixes: tuple[str, str] | None = None
        self.extremes = Extremes()
        self.zones: dict[str, CellReference] = {}
        self.short_year: CellReference | None = None
        self.full_years: Counter[int] = Counter()
        self.missing_words: set[str] = set()
        self.leading_zero: CellReference | None = None
        self.long_integer: CellReference | None = None
        self.has_commas = False
        self.has_fractions = False
        self.counts_rows = True
        self.first_count = 0.0
        self.has_noncanonical_levels = False
        self.has_source_text = False

    def build_cells(self, array: pa.Array, na_values: Sequence[str]) -> Cells:
        """Build the `Cells` of one block of this column.

        If the forced type is number, strip the prefix and suffix that the first cells share.
        """
        cells = Cells(array, na_values)
        if self.forced_type != "number" or cells.floats is not None:
            return cells
        if self.affixes is None and cells.non_missing_mask.any():
            sample = cells.text.filter(cells.non_missing_mask)[:_SAMPLE_CELL_COUNT]
            self.affixes = find_common_affixes(sample.to_pylist())
        return Cells(array, na_values, self.affixes or ("", ""))

    def add(self, cells: Cells) -> None:
        """Update the statistics with the next block, and set its `first_row`."""
        cells.first_row = self.n_rows
        if self.forced_type != "category" and not self._is_free_text:
            self._add_cells(cells)
        if self.n_rows == 0 and cells.is_text:
            self.has_noncanonical_levels = _has_noncanonical_levels(cells)
        self.n_rows += len(cells)

    @property
    def known_type(self) -> ColumnType | None:
        """The type of the existing column, or else the forced type."""
        return self.existing_column.type if self.existing_column else self.forced_type

    @property
    def middle_year(self) -> int | None:
        """The median four-digit year, which determines the century of two-digit years."""
        if not self.full_years:
            return None
        return int(np.median(list(self.full_years.elements())))

    @property
    def _is_free_text(self) -> bool:
        """Whether there are too many distinct strings to count, and no number or date.

        That many strings cannot be isolated errors in a number or datetime column.
        """
        return not (self.levels.is_complete or self.numbers.n_read or self.dates.n_read)

    def _add_cells(self, cells: Cells) -> None:
        """Count a block with the fastest parser that accepts it."""
        if cells.floats is not None and self.forced_type != "boolean":
            self._add_floats(cells, cells.floats)
        elif "," in self.numbers.only and cells.decimal_comma_floats is not None:
            self._add_unitless_numbers(cells, cells.decimal_comma_floats)
        elif cells.timestamps is not None:
            self._add_homogeneous_block(cells, cells.timestamps, self.dates, self.numbers)
            self._record_zones_and_years(cells, cells.timestamps)
        else:
            self._add_text(cells)

    def _add_homogeneous_block(
        self,
        cells: Cells,
        values: pa.Array,
        matching_counts: FormatCounts[Any],
        other_counts: FormatCounts[Any],
    ) -> None:
        """Count a block whose cells all have the type that `matching_counts` describes."""
        non_missing_count = len(values) - values.null_count
        self.n_filled += non_missing_count
        matching_counts.n_read += non_missing_count
        if non_missing_count and other_counts.stray is None:
            other_counts.stray = cells.find_first(mask_non_null(values))
        if self.known_type in ("category", "boolean"):
            self.levels.add(cells)

    def _add_unitless_numbers(self, cells: Cells, values: pa.Array) -> None:
        self._add_homogeneous_block(cells, values, self.numbers, self.dates)
        if "" not in self.units:
            is_nonzero = np.abs(values.to_numpy(zero_copy_only=False)) > 0  # Zero needs no unit.
            if first_nonzero := cells.find_first(is_nonzero):
                self.units[""] = first_nonzero
        self._record_numeric_values(cells, values)

    def _add_floats(self, cells: Cells, values: pa.Array) -> None:
        self._add_unitless_numbers(cells, values)
        if cells.float_text is not None and "." not in self.numbers.only:
            text, _ = cells.float_text
            self._inspect_float_text(cells, text)
        has_identifiers = self.leading_zero or self.long_integer
        if has_identifiers and not self.has_fractions and not self.existing_column:
            self.levels.add(cells)

    def _inspect_float_text(self, cells: Cells, text: pa.Array) -> None:
        """Look for leading zeros, and for a point that can only be a decimal mark."""
        for row, cell_text in enumerate(text[:_PROBE_CELL_COUNT].to_pylist(), self.n_rows):
            if cell_text and _UNAMBIGUOUS_DECIMAL_POINT.match(cell_text):
                self.numbers.only["."] = CellReference(row, cell_text)
                return
        buffer = TextBuffer(text)
        self._record_leading_zero(cells, buffer.find_leading_zeros())
        point_count = buffer.count(".")
        if not point_count:
            return
        is_ambiguous = buffer.mask_ambiguous_points()
        self.numbers.record_ambiguous_cell(cells.find_first(is_ambiguous))
        if np.count_nonzero(is_ambiguous) < point_count:
            has_point = as_mask(pc.match_substring(text, "."))
            if unambiguous_cell := cells.find_first(has_point & ~is_ambiguous):
                self.numbers.only["."] = unambiguous_cell

    def _add_text(self, cells: Cells) -> None:
        """Count a block of arbitrary text, trying both decimal marks and both date orders."""
        self.levels.add(cells)
        missing_words = cells.distinct.dictionary.filter(cells.is_missing_word)
        self.missing_words.update(missing_words.to_pylist())
        self.n_filled += int(np.count_nonzero(cells.non_missing_mask))
        if cells.may_contain_numbers_or_dates:
            self._add_formatted_dates(cells)
            self._add_formatted_numbers(cells)
            return
        unparseable_cell = cells.find_first(cells.non_missing_mask)
        self.numbers.stray = self.numbers.stray or unparseable_cell
        self.dates.stray = self.dates.stray or unparseable_cell
        self.counts_rows = False

    def _add_formatted_dates(self, cells: Cells) -> None:
        day_first = cells.parse_dates("dmy")
        month_first = cells.parse_dates("mdy")
        self.dates.add(cells, day_first, month_first)
        timestamps = pc.coalesce(day_first, month_first)
        if timestamps.null_count < len(cells):
            self._record_zones_and_years(cells, timestamps)

    def _add_formatted_numbers(self, cells: Cells) -> None:
        point_values = cells.parse_numbers(".")
        comma_values = cells.parse_numbers(",")
        self.numbers.add(cells, point_values, comma_values)
        values = pc.coalesce(point_values, comma_values)
        self._record_numeric_values(cells, values)
        is_number = mask_non_null(values)
        if TextBuffer(cells.text.filter(is_number)).count(","):
            self.has_commas = True
        leading_zero_indices = TextBuffer(cells.text).find_leading_zeros()
        self._record_leading_zero(cells, leading_zero_indices[is_number[leading_zero_indices]])
        self._record_units(cells, values, is_number)

    def _record_units(self, cells: Cells, values: pa.Array, is_number: Mask) -> None:
        units = pa.repeat("", len(cells)) if cells.units is None else cells.units.fill_null("")
        # Zero needs no unit, so a zero without one does not count as a unitless number.
        is_nonzero_or_has_unit = pc.or_(pc.not_equal(values, 0), pc.not_equal(units, ""))
        is_counted = is_number & as_mask(is_nonzero_or_has_unit)
        for frequency in units.filter(is_counted).value_counts().to_pylist():
            unit = frequency["values"]
            if unit and not UNIT_SYMBOL.fullmatch(unit):
                self.n_worded += frequency["counts"]
            if len(self.units) < MAX_LISTED and unit not in self.units:
                self.units[unit] = _find_first_equal(cells, is_counted, units, unit)

    def _record_zones_and_years(self, cells: Cells, timestamps: pa.Array) -> None:
        is_date = mask_non_null(timestamps)
        zones = cells.zones.fill_null(NO_ZONE)
        block_zones = zones.filter(is_date).unique().to_pylist()[:MAX_LISTED]
        for zone in set(block_zones) - self.zones.keys():
            self.zones[zone] = _find_first_equal(cells, is_date, zones, zone)
        has_full_year = is_date
        if cells.timestamps is None:
            matches_short_year = pc.match_substring_regex(cells.text, _TWO_DIGIT_YEAR)
            has_short_year = is_date & as_mask(matches_short_year)
            self.short_year = self.short_year or cells.find_first(has_short_year)
            has_full_year = is_date & ~has_short_year
        remaining_capacity = _SAMPLE_CELL_COUNT - self.full_years.total()
        if remaining_capacity > 0:
            sample = timestamps.filter(has_full_year)[:remaining_capacity]
            self.full_years.update(pc.year(sample).to_pylist())

    def _record_leading_zero(self, cells: Cells, indices: Ints) -> None:
        if self.leading_zero is None and indices.size:
            self.leading_zero = cells.get_reference(int(indices[0]))

    def _record_numeric_values(self, cells: Cells, values: pa.Array) -> None:
        numbers = values.to_numpy(zero_copy_only=False)
        self.extremes.add(numbers)
        self.long_integer = self.long_integer or _find_inexact_integer(cells, numbers)
        if self.has_fractions:
            return
        self.has_fractions = bool((np.floor(numbers) < numbers).any())
        if self.n_rows == 0:
            self.first_count = 1.0 if numbers[0] == 1 else 0.0
        if self.counts_rows:
            row_numbers = np.arange(len(numbers)) + (self.first_count + self.n_rows)
            self.counts_rows = np.array_equal(numbers, row_numbers)


def _find_inexact_integer(cells: Cells, numbers: Floats) -> CellReference | None:
    """Return the first integer cell that differs from its double in `numbers`."""
    if cells.is_float or np.fmax.reduce(np.abs(numbers), initial=0) < _EXACT_INTEGER_LIMIT:
        return None
    indices = np.flatnonzero(np.abs(numbers) >= _EXACT_INTEGER_LIMIT)
    texts = cells.text.take(indices)
    is_integer = as_mask(pc.match_substring_regex(texts, _INTEGER))
    for index, text in zip(indices[is_integer], texts.filter(is_integer), strict=True):
        if Decimal(text.as_py()) != Decimal(numbers[index]):
            return cells.get_reference(int(index))
    return None


def _has_noncanonical_levels(cells: Cells) -> bool:
    """Return whether the cells could be a model's levels, in spellings that parsing would lose."""
    distinct_texts = cells.slice_source(_SAMPLE_CELL_COUNT).unique()
    if len(distinct_texts) > _MAX_PLAUSIBLE_LEVELS:
        return False
    return not all(_is_canonical(trim_cell(text or "")) for text in distinct_texts.to_pylist())


def _is_canonical(text: str) -> bool:
    """Return whether formatting the parsed value of `text` reproduces it."""
    if not text or _ISO_DATE.fullmatch(text) or text.lower() in ("true", "false"):
        return True
    try:
        return format_number_label(float(text)) == text.removesuffix(".0")
    except ValueError:
        return False


def _find_first_equal(cells: Cells, mask: Mask, values: pa.Array, target: str) -> CellReference:
    """Return the first cell in `mask` where `values` equals `target`. One must exist."""
    is_match = mask & as_mask(pc.equal(values, target))
    return cells.get_reference(int(is_match.argmax()))
