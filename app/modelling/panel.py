"""Panel data: several series that share the values of `order_by`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from app.arrays import Floats, Ints, code_order
from app.data.export import to_json_rows
from app.data.names import format_number_label, quote, quote_all
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.errors import InvalidError
from app.formula.nodes import Variable
from app.modelling.plan import Plan
from app.modelling.selection import Selection, order_keys
from app.regression.sandwich import MAX_HAC_LAGS


@dataclass(frozen=True)
class Panel:
    """The training rows sorted by series, and within each series by time.

    `series_codes` and `time_ranks` have shape (row_count,), in the order of `rows`. A time's rank
    is among the distinct times of all the series.
    """

    columns: Sequence[Column]
    rows: Rows
    series_codes: Ints
    time_ranks: Ints

    @cached_property
    def continues_series(self) -> Ints:
        """The indices of the rows that the next row follows within one series."""
        return np.flatnonzero(np.diff(self.series_codes) == 0)

    @cached_property
    def rank_steps(self) -> Ints:
        """The increase in time rank from each of `continues_series` to the next row."""
        return np.diff(self.time_ranks)[self.continues_series]

    @property
    def series_count(self) -> int:
        return len(self.rows) - len(self.continues_series)

    @cached_property
    def has_common_periods(self) -> bool:
        """Whether the series share a grid of times, so that a skipped time is a gap."""
        return bool(self.rank_steps.size == 0 or np.median(self.rank_steps) == 1)

    @property
    def period_count(self) -> int:
        if self.has_common_periods:
            return int(self.time_ranks.max()) + 1
        return int(np.bincount(self.series_codes).max())

    def find_repeated_time(self) -> int | None:
        """Return a row of the dataset whose series has another row at the same time, if any."""
        repeats = self.continues_series[self.rank_steps == 0]
        return int(self.rows.to_array()[repeats[0] + 1]) if repeats.size else None

    def compute_time_indices(self, dataset_row_count: int) -> Ints:
        """Put all series on one integer time axis, further apart than any HAC lag.

        The result has an index for each row of the dataset; only the training rows' are set.
        """
        steps = np.full(len(self.rows), MAX_HAC_LAGS + 1)
        steps[self.continues_series + 1] = self.rank_steps if self.has_common_periods else 1
        time_indices = np.zeros(dataset_row_count, dtype=np.int64)
        time_indices[self.rows.to_array()] = np.cumsum(steps)
        return time_indices


def find_panel(plan: Plan, selection: Selection) -> Panel | None:
    """Return the series within which rows are neighbors in time, or None for a single series.

    Without `panel_id`, tied times are resolved by the groups, a fixed effect or the clusters.
    """
    candidates = list(_list_candidate_columns(plan))
    if not candidates or (plan.order_by is None and plan.panel_id is None):
        return None
    times = _read_times(plan, selection)
    if plan.panel_id is None and (np.diff(times) > 0).all():
        return None
    panels = (_sort_by_series(plan, selection, columns, times) for columns in candidates)
    unique_panel = next((panel for panel in panels if panel.find_repeated_time() is None), None)
    if unique_panel is None and plan.panel_id is not None:
        return _sort_by_series(plan, selection, [plan.panel_id, *plan.groups], times)
    return unique_panel


def has_tied_values(plan: Plan, selection: Selection, column_name: str) -> bool:
    """Whether two training rows have the same value in this column."""
    values = selection.train.select_from(
        order_keys(plan.dataset.file, plan.dataset.get_column(column_name))
    )
    return bool((np.diff(np.sort(values)) == 0).any())


def require_unique_times(plan: Plan, selection: Selection, panel: Panel | None) -> None:
    """Reject the fit, whose covariance needs lags, if two rows of one series have the same time."""
    covariance = plan.recipe.covariance
    if plan.order_by is None:
        return
    time_name = plan.order_by.name
    declared_columns = {plan.panel_id, *plan.groups}
    if panel is not None and declared_columns.issuperset(panel.columns):
        if (row := panel.find_repeated_time()) is None:
            return
        names = [*(column.name for column in panel.columns), time_name]
        batch = plan.dataset.file.read(list(dict.fromkeys(names)), Rows(range(row, row + 1)))
        (cells,) = to_json_rows(pa.Table.from_batches([batch]))
        values = ", ".join(f"{name} = {_format_cell(value)}" for name, value in cells.items())
        raise InvalidError(
            "repeated_time",
            f"Covariance {covariance} needs one row for each time within a series, but several "
            f"rows have {values}. Aggregate those rows, or set cluster instead.",
        )
    if panel is not None or (np.diff(_read_times(plan, selection)) == 0).any():
        example = f", probably {quote_all([c.name for c in panel.columns])}" if panel else ""
        raise InvalidError(
            "repeated_time",
            f"Several rows have the same value of {quote(time_name)} (order_by), so they are not "
            f"one series, as covariance {covariance} assumes. For panel data, use HAC with "
            f"panel_id set to the column that identifies each series{example}, or set cluster. If "
            "the file is one series in chronological order, omit order_by.",
        )


def _format_cell(value: object) -> str:
    return format_number_label(value) if isinstance(value, float) else str(value)


def _list_candidate_columns(plan: Plan) -> Iterator[list[Column]]:
    """Yield the sets of columns that may identify a series, the declared ones first."""
    declared = [plan.panel_id] if plan.panel_id else []
    if declared:
        yield declared
    if plan.groups:
        yield [*declared, *plan.groups]
    if declared:
        return
    effect_names = [
        parts[0].name
        for parts in plan.formula.absorbed
        if len(parts) == 1 and isinstance(parts[0], Variable)
    ]
    for column in [*map(plan.dataset.get_column, effect_names), *plan.clusters]:
        if column != plan.order_by:
            yield [column]


def _read_times(plan: Plan, selection: Selection) -> Floats:
    """Return the training rows' times in increasing order; without `order_by`, their positions."""
    if plan.order_by is None:
        return np.arange(len(selection.ordered), dtype=float)
    return selection.ordered.select_from(order_keys(plan.dataset.file, plan.order_by))


def _sort_by_series(
    plan: Plan, selection: Selection, columns: Sequence[Column], times: Floats
) -> Panel:
    series_codes = np.zeros(len(times), dtype=np.int64)
    for column in columns:
        codes = selection.ordered.select_from(plan.dataset.file.read_codes(column.name)[0])
        _, series_codes = np.unique(series_codes * (codes.max() + 1) + codes, return_inverse=True)
    order = code_order(series_codes)
    series_codes = series_codes[order]
    if plan.order_by is None:
        time_ranks = np.arange(len(order)) - np.searchsorted(series_codes, series_codes)
    else:
        time_ranks = np.cumsum(np.diff(times, prepend=times[0]) > 0)[order]
    rows = Rows(selection.ordered.to_array()[order], reordered=True)
    return Panel(columns, rows, series_codes, time_ranks)
