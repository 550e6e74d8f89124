"""Plots of a dataset's columns."""

from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.scanning.frame_scan import Chunk
from app.data.scanning.table import Table
from app.data.schema import Column
from app.modelling.exploration.correlations import (
    correlate,
    numeric_column,
    numeric_columns,
    numeric_frames,
)
from app.modelling.exploration.profile import count_levels
from app.plots import distributions, scatter
from app.plots.distributions import Distribution
from app.plots.heatmap import heatmap as draw_heatmap
from app.plots.sample import N_ENDS, Sample, drawable
from app.plots.vega import Axis, Spec, short
from app.regression.scan import Block, Shown, Top
from app.schemas.datasets import CorrelationKind

MAX_HEATMAP_COLUMNS = 40
DEFAULT_PAIRS, MAX_PAIRS = 4, 6
MAX_BARS = 30
SAMPLE_ROWS = 20_000


def axis_of(column: Column) -> Axis:
    return Axis(column.name, is_date=column.type == "datetime")


def heatmap(dataset: Table, names: str | None, method: CorrelationKind) -> Spec:
    columns, note = _columns(dataset, names, MAX_HEATMAP_COLUMNS, MAX_HEATMAP_COLUMNS)
    found = correlate(numeric_frames(dataset, columns), method)
    warnings = [each["message"] for each in found["warnings"] if each["code"] == "sampled"]
    matrix = np.array(found["matrix"], dtype=np.float64)
    return draw_heatmap(found["columns"], matrix, method, note, *warnings)


def pairs(dataset: Table, names: str | None) -> Spec:
    columns, note = _columns(dataset, names, DEFAULT_PAIRS, MAX_PAIRS)
    return scatter.pairs(*_sample(dataset, columns), list(map(axis_of, columns)), note)


def plot_scatter(dataset: Table, x: str, y: str) -> Spec:
    across, up = numeric_column(dataset, x), numeric_column(dataset, y)
    return scatter.scatter(*_sample(dataset, [across, up]), axis_of(across), axis_of(up))


def histogram(dataset: Table, name: str) -> Spec:
    column = dataset.get_column(name)
    if column.type in ("number", "datetime"):
        found = Distribution.sorting(dataset.file.read_numbers(column))
        return distributions.histogram(found, axis_of(column))
    n_levels, counts = count_levels(dataset, column, MAX_BARS)
    return distributions.level_counts(column.name, counts, n_levels)


def qq(dataset: Table, name: str) -> Spec:
    column = numeric_column(dataset, name)
    found = Distribution.sorting(dataset.file.read_numbers(column))
    return distributions.normal_quantiles(found, axis_of(column), short(column.name))


def _columns(dataset: Table, names: str | None, few: int, most: int) -> tuple[list[Column], str]:
    """Without names, take the first few and the last, which is often the target."""
    columns = numeric_columns(dataset, names, len(dataset.columns) if names is None else most)
    if names is not None or len(columns) <= few:
        return columns, ""
    note = f"Some of the {len(columns):,} numeric columns; name others in columns."
    measured = [column for column in columns if column.role is None] or columns
    return [*measured[:-1][: few - 1], measured[-1]], note


def _sample(dataset: Table, columns: list[Column]) -> tuple[Sample, Floats]:
    n_rows = dataset.file.n_rows
    share = SAMPLE_ROWS / max(n_rows - max(column.n_missing for column in columns), 1)
    # A column that is nearly all missing must not bring every row of the others with it.
    visit = partial(_rows_to_show, share=min(share, 10 * SAMPLE_ROWS / n_rows))
    sample, block = Sample.join(numeric_frames(dataset, columns).scan(visit), n_rows)
    return sample, block.data


def _rows_to_show(piece: Chunk, share: float) -> Shown:
    block = Block(piece.frame.numbers, piece.rows)
    ends = [np.where(drawable(v), side * v, -np.inf) for v in block.data for side in (1, -1)]
    return Shown(block.sample(share), Top.of(block, ends, N_ENDS))
