"""The dataset's columns that may tell which rows belong together, or in what order."""

import numpy as np

from app.arrays import Floats, Ints
from app.data.frame import Labels, Layout
from app.data.scanning.table import Table
from app.data.scanning.table_file import Rows
from app.data.schema import Column
from app.diagnostics.examined_model import Companion
from app.modelling.training import Training

GLANCE_ROWS = 2_000
READ_CELLS = 30_000_000
"""A few rows of a column cost nearly what all of it does, so a long table has fewer read."""


def companions(training: Training, rows: Ints) -> list[Companion]:
    """`rows` are numbered as the caller knows them. A column with gaps would cost rows to use."""
    plan, table = training.plan, training.plan.dataset
    taken = [*plan.targets, *plan.groups]
    usable = [
        column
        for column in table.columns.values()
        if column.type in ("number", "category", "datetime")
        and column.role not in ("index", "identifier")
        and not (column.n_missing or column in taken)
    ]
    _glance(table, [c for c in usable if ("glance", c.name) not in table.file.statistics_cache])
    glances = {column: table.file.statistics_cache["glance", column.name] for column in usable}
    chosen = [
        c for c, (is_coded, *_) in glances.items() if is_coded or c in plan.clusters or c.is_time
    ]
    chosen.sort(key=lambda c: (c not in plan.clusters, not glances[c][1], c.type == "number"))
    layout = Layout(chosen[: max(READ_CELLS // table.file.n_rows, 4)])
    if not layout.columns:
        return []
    values = layout.get_values_by_name(table.file.read_frame(layout, table.file.locate_rows(rows)))
    return [
        Companion(
            column.name,
            np.unique(_ordinal(values[column.name]), return_inverse=True)[1],
            column.type != "category",
            column.is_time,
            column.name in plan.formula.inputs,
            *glances[column][1:],
        )
        for column in layout.columns
    ]


def _ordinal(cells: Floats | Labels) -> Floats:
    if not isinstance(cells, Labels):
        return cells
    ranks: Floats = np.argsort(np.argsort(np.array(cells.values, object))).astype(float)
    return ranks[cells.codes]


def _glance(table: Table, columns: list[Column]) -> None:
    """Note whether each column's first rows are codes, come in runs, and are sorted."""
    if not columns:
        return
    layout, rows = Layout(columns), Rows(range(min(GLANCE_ROWS, table.file.n_rows)))
    for name, cells in layout.get_values_by_name(table.file.read_frame(layout, rows)).items():
        values = _ordinal(cells)
        with np.errstate(invalid="ignore"):
            steps, is_whole = np.diff(values), bool((values == np.floor(values)).all())
        shares = np.unique(values, return_counts=True)[1] / len(values) if is_whole else np.zeros(1)
        chance = shares @ shares
        in_runs = np.count_nonzero(steps == 0) > len(steps) * (0.5 + chance / 2)
        is_sorted = bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))
        table.file.statistics_cache["glance", name] = is_whole, bool(in_runs), is_sorted
