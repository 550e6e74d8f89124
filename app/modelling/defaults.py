"""Which columns are left out when the caller names no features, and why."""

from functools import lru_cache

import numpy as np

from app.data.frame import Layout
from app.data.names import match_name
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows, TableFile
from app.data.schema import Column
from app.formula.nodes import (
    Call,
    Expression,
    Numeral,
    String,
    Variable,
    unwrap_expression,
)
from app.modelling.computed_columns import condition
from app.schemas.fit_request import AUTO, FitRequest

FEW_LEVELS = 4
GLANCE_ROWS = 64
_BY_ROLE = {"index": "is an unnamed row index", "identifier": "is text that differs in every row"}


def reasons_to_leave_out(
    request: FitRequest, dataset: Table, target: str, *, intercept: bool
) -> dict[str, str]:
    """Without an intercept, a constant column may be meant as one."""
    table, columns = dataset.file, dataset.columns.values()
    varying = _varying(table, tuple(c for c in columns if c.type not in ("category", "unresolved")))
    n_usable, most = table.n_rows - dataset.columns[target].n_missing, dataset.settings.max_levels

    def reason_for(column: Column) -> str | None:
        n_filled = table.n_rows - column.n_missing
        gaps_count = request.missing == "impute" and column.n_missing > 0
        if request.method == AUTO and column.type == "unresolved":
            return "cannot be read as one type"
        if request.method == AUTO and column.role == "counter" and not _is_clock(request, column):
            return "counts the rows (name it in order_by if it stands for time)"
        if column.role in _BY_ROLE or column.type == "unresolved":
            return _BY_ROLE.get(column.role or "")
        if not n_filled:
            return "has no values"
        if request.missing == "drop" and 2 * n_filled < n_usable:
            missing = f"{column.n_missing:,} of {table.n_rows:,} rows"
            return f"is missing in {missing} (try missing: impute)"
        varies = column.name in varying
        if column.type == "category":
            n_levels, n_kept = _count_levels(table, column.name, request.min_level_count or 1)
            if n_levels > max(n_filled / 2, FEW_LEVELS):
                return (
                    f"is text that is nearly unique, with {n_levels:,} values in {n_filled:,} rows"
                )
            # An automatic model gives such a category random intercepts.
            if request.method != AUTO and n_kept + (n_kept < n_levels) + gaps_count > most:
                return f"has more than {most:,} levels (absorb it, as in y ~ x | g)"
            varies = n_levels != 1
        return "is the same in every row" if intercept and not (varies or gaps_count) else None

    reasons = {column.name: reason for column in columns if (reason := reason_for(column))}
    clusters = [request.cluster] if isinstance(request.cluster, str) else request.cluster or []
    weights = filter(None, [match_name(request.weights or "", dataset.columns)])
    roles = {"the weights": weights, "the clusters": clusters, "the groups": request.group_by or []}
    if request.panel_id is not None:
        roles["the series (panel_id)"] = [request.panel_id]
    for role, names in roles.items():
        reasons |= {dataset.get_column(name).name: f"holds {role}" for name in names}
    pinned = _pinned(condition(dataset, request.where).expression) if request.where else []
    return reasons | dict.fromkeys(pinned, "is the same in every row that where leaves")


def _is_clock(request: FitRequest, column: Column) -> bool:
    return column.is_time or bool(match_name(request.order_by or "", [column.name]))


def _pinned(test: Expression) -> list[str]:
    match unwrap_expression(test):
        case Call("&", (first, second)):
            return _pinned(first) + _pinned(second)
        case Call("==" | "%in%", (Variable(name), Numeral() | String())) | Variable(name):
            return [name]
    return []


@lru_cache(maxsize=64)
def _varying(table: TableFile, columns: tuple[Column, ...]) -> frozenset[str]:
    """A glance settles most columns. The rest are read whole."""
    layout, rows = Layout(columns), Rows(range(min(GLANCE_ROWS, table.n_rows)))
    glances = table.read_frame(layout, rows).numbers
    return frozenset(
        column.name
        for column, glance in zip(columns, glances, strict=True)
        if _varies(glance) or (table.n_rows > GLANCE_ROWS and _varies(table.read_numbers(column)))
    )


def _varies(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


@lru_cache(maxsize=4096)
def _count_levels(table: TableFile, name: str, min_count: int) -> tuple[int, int]:
    """Return the number of levels, and of those that have so many rows."""
    counts = table.count_levels(name)[0][1:]
    return int(np.count_nonzero(counts)), int(np.count_nonzero(counts >= min_count))
