"""Column statistics as JSON, so that an extension infers types without rereading earlier rows."""

from collections.abc import Mapping
from typing import Any

from app.data.options import ReadOptions
from app.data.schema import ColumnType
from app.data.type_inference.cells import CellReference
from app.data.type_inference.column_statistics import ColumnStatistics, FormatCounts
from app.data.type_inference.extremes import Extremes
from app.data.type_inference.spellings import MAX_LEVELS

StatisticsState = dict[str, Any]

# The state is part of a dataset's database row, so it has to stay small.
MAX_STATE_LEVELS = 2_000
_MAX_LEVEL_CHARACTERS = 32_000
_MAX_CELL_CHARACTERS = 64

# Each name is both an attribute of `ColumnStatistics` and a stored key.
_SCALAR_FIELDS = (
    "n_rows",
    "n_filled",
    "n_worded",
    "has_commas",
    "has_fractions",
    "counts_rows",
    "first_count",
    "delimiter",
    "has_noncanonical_levels",
)
_CELL_FIELDS = ("short_year", "leading_zero", "long_integer")


def dump_statistics(
    statistics: ColumnStatistics, column_type: ColumnType, options: ReadOptions
) -> StatisticsState:
    """Serialize `statistics`, with the options that resolved the column's ambiguous cells."""
    state = {field: getattr(statistics, field) for field in _SCALAR_FIELDS}
    state |= {field: _dump_cell(getattr(statistics, field)) for field in _CELL_FIELDS}
    level_counts = statistics.levels.counts
    # An empty column has no type yet. Any other number or datetime column keeps its type.
    needs_levels = column_type not in ("number", "datetime") or not statistics.n_filled
    has_all_levels = (
        needs_levels and statistics.levels.is_complete and len(level_counts) < MAX_LEVELS
    )
    is_within_size_limits = (
        len(level_counts) <= MAX_STATE_LEVELS
        and sum(map(len, level_counts)) <= _MAX_LEVEL_CHARACTERS
    )
    return state | {
        "numbers": _dump_format_counts(statistics.numbers),
        "dates": _dump_format_counts(statistics.dates),
        "units": _dump_cells(statistics.units),
        "zones": _dump_cells(statistics.zones),
        "affixes": list(statistics.affixes) if statistics.affixes else None,
        "extremes": statistics.extremes.dump_counts(),
        "full_years": [[year, count] for year, count in statistics.full_years.items()],
        "missing_words": sorted(statistics.missing_words),
        "has_all_levels": has_all_levels,
        "levels": dict(level_counts) if has_all_levels and is_within_size_limits else None,
        "options": options.model_dump(include={"decimal", "date_order"}, exclude_none=True),
    }


def restore_statistics(name: str, state: StatisticsState) -> ColumnStatistics:
    """Deserialize the statistics of the column `name`. See also `has_omitted_levels`."""
    statistics = ColumnStatistics(name)
    for field in _SCALAR_FIELDS:
        setattr(statistics, field, state[field])
    for field in _CELL_FIELDS:
        setattr(statistics, field, _restore_cell(state[field]))
    _restore_format_counts(statistics.numbers, state["numbers"])
    _restore_format_counts(statistics.dates, state["dates"])
    statistics.units = _restore_cells(state["units"])
    statistics.zones = _restore_cells(state["zones"])
    statistics.affixes = tuple(state["affixes"]) if state["affixes"] else None
    statistics.extremes = Extremes(state["extremes"])
    statistics.full_years.update(dict(state["full_years"]))
    statistics.missing_words = set(state["missing_words"])
    statistics.levels.is_complete = state["has_all_levels"]
    statistics.levels.counts.update(state["levels"] or {})
    return statistics


def has_omitted_levels(state: StatisticsState) -> bool:
    """Return whether the levels exceeded the size limits, and so have to be counted again."""
    return bool(state["has_all_levels"]) and state["levels"] is None


def get_state_options(state: StatisticsState | None) -> ReadOptions:
    """Return the `decimal` and `date_order` options that were saved in `state`."""
    return ReadOptions(**state["options"]) if state else ReadOptions()


def _dump_format_counts(counts: FormatCounts[Any]) -> StatisticsState:
    return {
        "n_read": counts.n_read,
        "only": _dump_cells(counts.only),
        "disputed": _dump_cell(counts.disputed),
        "stray": _dump_cell(counts.stray),
    }


def _restore_format_counts(counts: FormatCounts[Any], state: StatisticsState) -> None:
    counts.n_read = state["n_read"]
    counts.only = _restore_cells(state["only"])
    counts.disputed = _restore_cell(state["disputed"])
    counts.stray = _restore_cell(state["stray"])


def _dump_cell(cell: CellReference | None) -> list[Any] | None:
    return None if cell is None else [cell.row, cell.text[:_MAX_CELL_CHARACTERS]]


def _restore_cell(state: list[Any] | None) -> CellReference | None:
    return None if state is None else CellReference(*state)


def _dump_cells(cells: Mapping[str, CellReference]) -> StatisticsState:
    return {key: _dump_cell(cell) for key, cell in cells.items()}


def _restore_cells(state: StatisticsState) -> dict[str, CellReference]:
    return {key: CellReference(*cell) for key, cell in state.items()}
