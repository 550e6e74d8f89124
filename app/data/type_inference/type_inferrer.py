"""Inference of each column's type and converter from its statistics."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from app.data.names import format_number_label, normalize_name, quote_all
from app.data.options import ReadOptions
from app.data.schema import (
    MIDDLE_YEAR,
    NO_ZONE,
    SEVERAL_ZONES,
    Column,
    ColumnType,
    DateOrder,
    DecimalMark,
)
from app.data.type_inference.cells import CellReference, Cells
from app.data.type_inference.column_statistics import ColumnStatistics, FormatCounts
from app.data.type_inference.conventions import Conventions
from app.data.type_inference.words import (
    BOOLEAN_WORDS,
    MISSING_WORDS,
    TOTAL_LABEL,
    UNIT_SYMBOL,
    YES_NO,
)
from app.data.utc_offsets import UTC, choose_zone, compute_offsets
from app.data.zones import describe_unknown_zone, is_known_zone, parse_offset
from app.errors import Notice, notice

_MIN_COUNTER_ROWS = 3
_MAX_UNIT_WORDS = 3
_YEAR_SPAN = re.compile(r"\d\d(?P<start>\d\d)-(?P<end>\d\d)")
_DATE_COLUMN_NAME = re.compile(r"(?:.*[\W_])?(?:date|datum|fecha)(?:[\W_].*)?", re.IGNORECASE)
_SPREADSHEET_DATE_SERIAL = re.compile(r"[2-5]\d{4}(?:\.\d+)?")


@dataclass(frozen=True, slots=True)
class ColumnConverter:
    """The parameters that convert a column's cells to stored values."""

    type: ColumnType
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    middle_year: int = MIDDLE_YEAR
    zone: str | None = None
    merged_levels: Mapping[str, str] = field(default_factory=dict)
    has_utc_offsets: bool = False
    default_offset: int = 0
    has_source_text: bool = False

    def read_offsets(self, cells: Cells) -> pa.Array:
        """Return the UTC offset to store for each cell of a datetime column."""
        timestamps = cells.parse_dates(self.date_order, self.middle_year)
        offsets = compute_offsets(timestamps, cells.zones)
        return offsets.fill_null(self.default_offset) if self.default_offset else offsets

    def convert(self, cells: Cells) -> pa.Array:
        """Convert `cells` to stored values, with null where a cell is missing or unparseable."""
        if self.type == "number":
            return cells.parse_numbers(self.decimal)
        if self.type == "datetime":
            return cells.parse_datetime_column(self.date_order, self.middle_year, self.zone)
        if self.type == "boolean":
            return cells.parse_booleans()
        if not self.merged_levels:
            return cells.text
        variant_indices = pc.index_in(cells.text, pa.array(list(self.merged_levels)))
        replacements = pa.array(list(self.merged_levels.values())).take(variant_indices)
        return pc.coalesce(replacements, cells.text)


@dataclass(frozen=True, slots=True)
class TypedColumn:
    """The result of type inference for one column."""

    column: Column
    converter: ColumnConverter
    warnings: list[Notice]


def infer_column_types(
    table_statistics: Sequence[ColumnStatistics], options: ReadOptions
) -> list[TypedColumn]:
    """Infer the type of each column of a table."""
    conventions = Conventions(table_statistics, options)
    return [_TypeInferrer(statistics, conventions).infer() for statistics in table_statistics]


def build_unit_warning(column_name: str, units: Sequence[str]) -> Notice:
    """Build the warning that `units` were removed from a column's numbers."""
    effect = "percentages were divided by 100" if "%" in units else "the unit was left off"
    message = f"The numbers in {column_name!r} are written with {quote_all(units)}: {effect}."
    return notice("unit_removed", message, column=column_name)


class _TypeInferrer:
    """Infer the type of one column, and collect the warnings about it."""

    def __init__(self, statistics: ColumnStatistics, conventions: Conventions) -> None:
        self._statistics = statistics
        self._conventions = conventions
        self._name = statistics.name
        self._warnings: list[Notice] = []

    def infer(self) -> TypedColumn:
        """Return the typed column. It is unresolved if its cells are ambiguous or inconsistent."""
        builder_by_type = {
            "number": self._build_number_column,
            "datetime": self._build_datetime_column,
            "boolean": self._build_boolean_column,
            "category": self._build_category_column,
        }
        inferred_type = self._statistics.forced_type or self._choose_type()
        build_column = builder_by_type[self._statistics.known_type or inferred_type]
        typed = build_column()
        if typed.column.type not in (inferred_type, "unresolved"):
            typed = self._build_type_conflict(typed.column.type, inferred_type)
        has_source_text = self._needs_source_text(typed)
        return TypedColumn(
            replace(typed.column, has_source_text=has_source_text),
            replace(typed.converter, has_source_text=has_source_text),
            typed.warnings,
        )

    def _build_type_conflict(self, earlier_type: ColumnType, new_type: ColumnType) -> TypedColumn:
        """Return an extended column as unresolved, because its new cells change its type."""
        statistics = self._statistics
        identifier_cell = statistics.leading_zero or statistics.long_integer
        cause = ""
        if earlier_type == "boolean":
            non_boolean_levels = [
                level for level in statistics.levels.counts if level.lower() not in BOOLEAN_WORDS
            ]
            if non_boolean_levels:
                cause = f", because of {quote_all(non_boolean_levels)}"
        elif earlier_type == "number" and identifier_cell:
            cause = f", because of {identifier_cell}"
        return self._build_unresolved_column(
            "wrong_type",
            f"One upload of all the rows would make {self._name!r} a {new_type}{cause}. "
            f"{self._format_types_option(earlier_type)} reads the new cells as a {earlier_type}.",
        )

    def _needs_source_text(self, typed: TypedColumn) -> bool:
        """Return whether a model could parse the cells to values other than the stored ones."""
        statistics = self._statistics
        column_type = typed.column.type
        if statistics.has_source_text:
            return True
        if column_type in ("category", "unresolved"):
            return bool(typed.converter.merged_levels)
        if column_type == "boolean":
            return any(level.lower() not in ("true", "false") for level in statistics.levels.counts)
        if statistics.has_noncanonical_levels:
            return True
        if column_type == "datetime":
            is_order_dependent = bool(statistics.dates.disputed or statistics.dates.only)
            has_mixed_zones = NO_ZONE in statistics.zones and len(statistics.zones) > 1
            return is_order_dependent or has_mixed_zones or statistics.short_year is not None
        if any(statistics.units) or any(statistics.affixes or ()):
            return True
        # In a comma-delimited file, every model parses 1.234 with a decimal point.
        may_have_decimal_comma = statistics.has_commas or statistics.delimiter != ","
        is_ambiguous = statistics.numbers.disputed is not None and may_have_decimal_comma
        is_decimal_certain = statistics.numbers.only or self._conventions.options.decimal
        return is_ambiguous and not is_decimal_certain

    def _choose_type(self) -> ColumnType:
        """Choose number or datetime if at least half of the cells parse as one."""
        statistics = self._statistics
        if not statistics.n_filled:
            return "category" if statistics.missing_words else "number"
        if self._is_at_least_half(statistics.numbers.n_read) and not self._has_numbered_labels():
            identifier_cell = statistics.leading_zero or statistics.long_integer
            if identifier_cell is None or statistics.has_fractions:
                return "number"
            self._warn(
                "leading_zeros" if statistics.leading_zero else "long_integers",
                f"{self._name!r} is a category, as it has codes such as {identifier_cell}, whose "
                f"digits a number would not keep. {self._format_types_option('number')} reads it "
                "as numbers.",
            )
            return "category"
        if self._is_at_least_half(statistics.dates.n_read) and not self._has_only_year_spans():
            return "datetime"
        if self._has_only_boolean_words():
            return "boolean"
        is_partly_numeric = 5 * self._count_wordless_numbers() >= statistics.n_filled
        if is_partly_numeric and statistics.has_fractions:
            self._warn(
                "mixed_cells",
                f"{self._name!r} is a category, though {statistics.numbers.n_read:,} of its cells "
                f"are numbers. {self._format_types_option('number')} keeps those and makes the "
                "rest missing.",
            )
        return "category"

    def _is_at_least_half(self, cell_count: int) -> bool:
        return 2 * cell_count >= self._statistics.n_filled

    def _count_wordless_numbers(self) -> int:
        """Count the numbers that have no unit, or only a symbol such as % or $."""
        return self._statistics.numbers.n_read - self._statistics.n_worded

    def _has_numbered_labels(self) -> bool:
        """Return whether the words after the numbers belong to labels, and are not units.

        Examples are "12A", "10 Downing", and "1 year" in a column that also has "monthly".
        """
        statistics = self._statistics
        if self._is_at_least_half(self._count_wordless_numbers()):
            return False
        unit_word_cells = [
            cell
            for unit, cell in statistics.units.items()
            if unit and not UNIT_SYMBOL.fullmatch(unit)
        ]
        has_alphanumeric_codes = any(re.search(r"\d[A-Z]", cell.text) for cell in unit_word_cells)
        if has_alphanumeric_codes and not statistics.has_fractions:
            return True
        if len(unit_word_cells) > _MAX_UNIT_WORDS:
            return True
        is_irregular = len(unit_word_cells) > 1 or statistics.numbers.stray is not None
        has_repeated_levels = 2 * len(statistics.levels.counts) <= statistics.n_filled
        return is_irregular and has_repeated_levels

    def _has_only_year_spans(self) -> bool:
        """Return whether every cell is a span such as 2008-09, which would parse as September."""
        levels = self._statistics.levels.counts.keys() - self._statistics.missing_words
        return bool(levels) and all(map(_is_year_span, levels))

    def _has_only_boolean_words(self) -> bool:
        statistics = self._statistics
        if (
            not statistics.levels.is_complete
            or statistics.numbers.n_read
            or statistics.dates.n_read
        ):
            return False
        lowercase_levels = {level.lower() for level in statistics.levels.counts}
        # With Yes and No, None is a third level and not a missing value.
        if "none" in lowercase_levels and not lowercase_levels.isdisjoint(YES_NO):
            return False
        return lowercase_levels <= BOOLEAN_WORDS.keys() | MISSING_WORDS

    def _build_number_column(self) -> TypedColumn:
        statistics = self._statistics
        decimal = self._conventions.resolve_decimal(statistics)
        units = [unit for unit in statistics.units if unit]
        unresolved = (
            self._detect_ambiguity(statistics.numbers, decimal, "number", "decimal")
            or self._detect_mixed_units(units)
            or self._detect_sentinels()
        )
        if unresolved:
            return unresolved
        self._warn_about_numbers(decimal, units)

        is_counter = (
            statistics.counts_rows
            and not statistics.has_fractions
            and statistics.numbers.n_read == statistics.n_rows
            and statistics.n_rows >= _MIN_COUNTER_ROWS
        )
        depends_on_decimal = statistics.numbers.only or statistics.numbers.disputed
        table_decimal = self._conventions.options.decimal or self._conventions.decimal
        prefix, suffix = statistics.affixes or ("", "")
        column = Column(
            self._name,
            "number",
            role="counter" if is_counter else None,
            decimal=decimal if depends_on_decimal else table_decimal,
            unit=units[0] if len(units) == 1 else None,
            prefix=prefix,
            suffix=suffix,
        )
        return TypedColumn(column, ColumnConverter("number", decimal=decimal), self._warnings)

    def _detect_mixed_units(self, units: list[str]) -> TypedColumn | None:
        """Return the column as unresolved if its numbers have different units."""
        statistics = self._statistics
        # A spreadsheet may show its currency in some cells only.
        has_single_currency = (
            len(units) == 1 and units[0] != "%" and UNIT_SYMBOL.fullmatch(units[0])
        )
        if len(statistics.units) <= 1 or has_single_currency or statistics.forced_type:
            return None
        first_cell, second_cell, *_ = statistics.units.values()
        return self._build_unresolved_column(
            "mixed_units",
            f"{self._name!r} mixes units: {first_cell} and {second_cell}. Convert them to one, or "
            f"upload with {self._format_types_option('number')} to take the numbers as they are.",
        )

    def _detect_sentinels(self) -> TypedColumn | None:
        """Return the column as unresolved if a value such as -999 may mean missing."""
        if self._statistics.forced_type:
            return None
        sentinels = self._statistics.extremes.find_sentinels()
        if not sentinels:
            return None
        na_values = ",".join(map(format_number_label, sentinels))
        return self._build_unresolved_column(
            "missing_code",
            f"In {self._name!r}, {na_values} recurs far outside all other values, as a code for "
            f"missing would. Upload with na_values={na_values} if it is one, or with "
            f"{self._format_types_option('number')} if it is a real value.",
        )

    def _warn_about_numbers(self, decimal: DecimalMark | None, units: list[str]) -> None:
        statistics = self._statistics
        affixes = [affix for affix in statistics.affixes or () if affix]
        if affixes or units:
            self._warnings.append(build_unit_warning(self._name, affixes + units))
        if decimal == "," or statistics.has_commas:
            self._warn_if_assumed(statistics.numbers, decimal, "decimal")
        if statistics.long_integer:
            self._warn(
                "digits_lost",
                f"{self._name!r} has integers too long to keep exactly, such as "
                f"{statistics.long_integer}. If they are codes, use "
                f"{self._format_types_option('category')}.",
            )
        first_unitless_cell = statistics.units.get("")
        if (
            first_unitless_cell
            and _DATE_COLUMN_NAME.fullmatch(self._name)
            and _SPREADSHEET_DATE_SERIAL.fullmatch(first_unitless_cell.text)
        ):
            self._warn(
                "date_serials",
                f"{self._name!r} was read as numbers, though {first_unitless_cell} may be a "
                "spreadsheet's count of days. If so, format the column as dates and save it again.",
            )
        if not statistics.n_filled:
            self._warn("empty_column", f"{self._name!r} has no values.")

    def _build_datetime_column(self) -> TypedColumn:
        statistics = self._statistics
        order = self._conventions.resolve_date_order(statistics)
        if unresolved := self._detect_ambiguity(statistics.dates, order, "datetime", "date_order"):
            return unresolved
        self._warn_if_assumed(statistics.dates, order, "date_order")
        if statistics.short_year and statistics.middle_year is None:
            self._warn(
                "short_years",
                f"In {self._name!r}, dates such as {statistics.short_year} were read as ending "
                "in a year from 1969 to 2068. Write years in full if that is wrong.",
            )

        explicit_zones = [zone for zone in statistics.zones if zone]
        zone, has_utc_offsets = choose_zone(explicit_zones, statistics.existing_column)
        naive_cell = statistics.zones.get(NO_ZONE)
        if naive_cell and zone == SEVERAL_ZONES and not statistics.forced_type:
            return self._build_unresolved_column(
                "ambiguous_date",
                f"In {self._name!r}, {naive_cell} has no zone, and other times have several. "
                f"Give it one, or upload with {self._format_types_option('datetime')} to make "
                "such cells missing.",
                naive_cell,
            )
        if zone not in (NO_ZONE, SEVERAL_ZONES) and not is_known_zone(zone):
            self._warn("unknown_time_zone", f"In {self._name!r}: {describe_unknown_zone(zone)}")

        middle_year = statistics.middle_year or MIDDLE_YEAR
        column = Column(
            self._name,
            "datetime",
            date_order=order,
            zone=zone,
            has_utc_offsets=has_utc_offsets,
            middle_year=middle_year,
        )
        needs_default_offset = has_utc_offsets and (naive_cell or UTC in explicit_zones)
        # A changed converter costs another pass, so omit the parameters that no cell needs.
        converter = ColumnConverter(
            "datetime",
            date_order=order,
            middle_year=middle_year if statistics.short_year else MIDDLE_YEAR,
            zone=zone if naive_cell else None,
            has_utc_offsets=has_utc_offsets,
            default_offset=parse_offset(zone) if needs_default_offset else 0,
        )
        return TypedColumn(column, converter, self._warnings)

    def _build_boolean_column(self) -> TypedColumn:
        column = Column(self._name, "boolean")
        if existing := self._statistics.existing_column:
            column = replace(column, false_word=existing.false_word, true_word=existing.true_word)
        # In ascending order of frequency, so that the most frequent spelling is assigned last.
        word_by_value = {
            YES_NO[level.lower()]: level
            for level, _ in reversed(self._statistics.levels.counts.most_common())
            if level.lower() in YES_NO
        }
        if word_by_value:
            example_word = next(iter(word_by_value.values()))
            column = replace(
                column,
                false_word=word_by_value.get(False, _match_case("no", example_word)),
                true_word=word_by_value.get(True, _match_case("yes", example_word)),
            )
        return TypedColumn(column, ColumnConverter("boolean"), self._warnings)

    def _build_category_column(self) -> TypedColumn:
        statistics = self._statistics
        if statistics.forced_type:
            return TypedColumn(Column(self._name, "category"), ColumnConverter("category"), [])
        levels = statistics.levels
        variant_groups = levels.group_variants()
        self._warn_about_suspicious_levels()
        self._warn_about_case_variants(variant_groups)

        counted_cell_count = levels.counts.total()
        is_sample_sufficient = counted_cell_count >= statistics.n_filled or not levels.is_complete
        are_cells_unique = 1 < len(levels.counts) == counted_cell_count
        has_variants = any(len(group) > 1 for group in variant_groups)
        is_identifier = is_sample_sufficient and are_cells_unique and not has_variants
        column = Column(self._name, "category", role="identifier" if is_identifier else None)
        converter = ColumnConverter("category", merged_levels=levels.build_merges())
        return TypedColumn(column, converter, self._warnings)

    def _warn_about_suspicious_levels(self) -> None:
        """Warn about levels that may be missing values, totals or typing errors."""
        levels = self._statistics.levels
        if missing_words := sorted(self._statistics.missing_words):
            self._warn(
                "missing_as_level",
                f"In the text column {self._name!r}, {quote_all(missing_words)} is kept as a "
                f"level. Upload with na_values={','.join(missing_words)} if it means missing.",
            )
        if levels.is_complete and (
            total_labels := list(filter(TOTAL_LABEL.fullmatch, levels.counts))
        ):
            self._warn(
                "totals_kept",
                f"Rows where {self._name!r} is {quote_all(total_labels)} were kept. If they sum "
                "other rows, remove them.",
            )
        if punctuation_variants := levels.find_punctuation_variants():
            self._warn(
                "similar_levels",
                f"In {self._name!r}, {quote_all(punctuation_variants)} differs from another level "
                "only in its last mark, and was kept apart.",
            )

    def _warn_about_case_variants(self, variant_groups: list[list[str]]) -> None:
        """Warn about levels that differ only in case or Unicode form, whether merged or not."""
        merges = {
            variant: preferred for preferred, *variants in variant_groups for variant in variants
        }
        if merges:
            self._warn(
                "levels_merged",
                f"In {self._name!r}, levels that differ only in case or Unicode form were merged: "
                f"{quote_all(merges)} into {quote_all(merges.values())}. "
                f"{self._format_types_option('category')} keeps them apart.",
            )
        preferred_levels = [group[0] for group in variant_groups]
        folded_counts = Counter(map(normalize_name, preferred_levels))
        unmerged_levels = [
            level for level in preferred_levels if folded_counts[normalize_name(level)] > 1
        ]
        if unmerged_levels:
            self._warn(
                "similar_levels",
                f"In {self._name!r}, {quote_all(unmerged_levels)} differ only in case, and were "
                "kept apart as codes. If they mean the same, write them alike.",
            )

    def _detect_ambiguity[Format: (DecimalMark, DateOrder)](
        self,
        counts: FormatCounts[Format],
        chosen_format: Format | None,
        column_type: ColumnType,
        option: str,
    ) -> TypedColumn | None:
        """Return the column as unresolved if a cell is unparseable or its format is ambiguous.

        `option` names the read option that sets the format.
        """
        unparseable_cell = counts.stray
        qualifier = ""
        if unparseable_cell is None and chosen_format:
            other_format_cells = (
                cell for cell_format, cell in counts.only.items() if cell_format != chosen_format
            )
            unparseable_cell = next(other_format_cells, None)
            qualifier = f" under {option}={chosen_format}"
        if unparseable_cell and not self._statistics.forced_type:
            return self._build_unresolved_column(
                "stray_text",
                f"In {self._name!r}, {unparseable_cell} is not a {column_type}{qualifier}. "
                "Correct it, name it in na_values, or upload with "
                f"{self._format_types_option(column_type)} to make such cells missing or "
                f"{self._format_types_option('category')} to keep the column as text.",
                unparseable_cell,
            )
        if chosen_format is not None:
            return None

        code = "ambiguous_number" if column_type == "number" else "ambiguous_date"
        hint = "upload with " + " or ".join(f"{option}={value}" for value in counts.formats)
        if len(counts.only) > 1:
            first_cell, second_cell = counts.only.values()
            return self._build_unresolved_column(
                code,
                f"{self._name!r} is written in two ways: {first_cell} and {second_cell}. Correct "
                f"it, or {hint} and {self._format_types_option(column_type)} to make the others "
                "missing.",
                second_cell,
            )
        if counts.disputed:
            return self._build_unresolved_column(
                code,
                f"In {self._name!r}, {counts.disputed} has two readings, and no other "
                f"cell shows which is meant: {hint}.",
                counts.disputed,
            )
        return None

    def _warn_if_assumed[Format: (DecimalMark, DateOrder)](
        self, counts: FormatCounts[Format], chosen_format: Format | None, option: str
    ) -> None:
        """Warn if an ambiguous cell was parsed in a format that only other columns imply."""
        requested_format = getattr(self._conventions.options, option)
        if counts.disputed and not counts.only and not requested_format:
            self._warn(
                f"{option}_assumed",
                f"In {self._name!r}, {counts.disputed} was read with {option}={chosen_format}, "
                "as other columns are written. Set that option if it is wrong.",
            )

    def _build_unresolved_column(
        self, code: str, problem: str, cell: CellReference | None = None
    ) -> TypedColumn:
        """Return a column that is stored as text, with `problem` as its only warning."""
        rows = [cell.row] if cell else None
        warning = notice(code, problem, column=self._name, rows=rows)
        column = Column(self._name, "unresolved", problem=problem)
        return TypedColumn(column, ColumnConverter("category"), [warning])

    def _warn(self, code: str, message: str) -> None:
        self._warnings.append(notice(code, message, column=self._name))

    def _format_types_option(self, column_type: ColumnType) -> str:
        return f"types={self._name}:{column_type}"


def _is_year_span(text: str) -> bool:
    match = _YEAR_SPAN.fullmatch(text)
    return match is not None and (int(match["start"]) + 1) % 100 == int(match["end"])


def _match_case(lowercase_word: str, example: str) -> str:
    """Return `lowercase_word` in the letter case of `example`."""
    if example.isupper():
        return lowercase_word.upper()
    if example.istitle():
        return lowercase_word.title()
    return lowercase_word
