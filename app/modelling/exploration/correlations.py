"""Correlations between numeric columns, each pair over the rows that have both."""

from functools import partial

import numpy as np

from app.arrays import Floats
from app.data.frame import Layout
from app.data.names import normalize_name, quote, quote_all
from app.data.scanning.frame_scan import Chunk, FrameScan
from app.data.scanning.table import Table
from app.data.schema import Column
from app.errors import InvalidError, notice
from app.regression.correlation import PairSums, high_pairs
from app.sampling import sample_rows
from app.schemas.common import described_pairs
from app.schemas.datasets import CorrelationKind, Correlations

MAX_COLUMNS = 1_000
MAX_COMMA_COUNTS = 8
RANKED_CELLS = 4_000_000
RERANKED_CELLS = 20_000_000
NUMERIC = ("number", "boolean", "datetime")


def correlations(dataset: Table, names: str | None, method: CorrelationKind) -> Correlations:
    columns = numeric_columns(dataset, names, MAX_COLUMNS)
    return correlate(numeric_frames(dataset, columns), method)


def numeric_columns(dataset: Table, names: str | None, most: int) -> list[Column]:
    """Return the columns in a comma-separated list, or by default every numeric one."""
    if names is None:
        columns = [c for c in dataset.columns.values() if c.type in NUMERIC and c.role != "index"]
    else:
        columns = [numeric_column(dataset, name) for name in _split(names, dataset)]
    if not 1 <= len(columns) <= most:
        detail = (
            f"This takes 1 to {most} numeric columns, not {len(columns)}. Name them in columns."
        )
        raise InvalidError("column_count", detail)
    return columns


def numeric_column(dataset: Table, name: str) -> Column:
    column = dataset.get_column(name)
    if column.type not in NUMERIC:
        detail = column.problem or f"{quote(column.name)} is a category, and this needs numbers."
        raise InvalidError("not_numeric", detail)
    return column


def _split(names: str, dataset: Table) -> list[str]:
    """Split at commas, except those that are part of a column's name."""
    parts, found, start = names.split(","), dict[str, None](), 0
    known = {normalize_name(name) for name in dataset.columns if "," in name}
    sizes = sorted({name.count(",") + 1 for name in known}, reverse=True)[-MAX_COMMA_COUNTS:]
    while start < len(parts):
        size = next(
            (n for n in sizes if normalize_name(",".join(parts[start : start + n])) in known), 1
        )
        found[dataset.get_column(",".join(parts[start : start + size])).name] = None
        start += size
    return list(found)


def numeric_frames(dataset: Table, columns: list[Column]) -> FrameScan:
    layout = Layout(columns)
    return FrameScan(
        dataset.scanner, dataset.file, layout.names, layout, dataset.all_rows, len(columns)
    )


def sample(frames: FrameScan, size: int) -> Floats:
    """Return about `size` seeded rows, shape (n_columns, n_rows), NaN where not finite."""
    values = np.hstack(frames.scan(partial(_sample, share=size / len(frames.rows))))
    return np.where(np.isfinite(values), values, np.nan)


def _sample(piece: Chunk, share: float) -> list[Floats]:
    return [piece.frame.numbers[:, sample_rows(piece.rows, share)]]


def correlate(frames: FrameScan, method: CorrelationKind) -> Correlations:
    names, warnings = frames.names, []
    if method == "pearson":
        matrix = frames.scan(_pair_sums).correlation()
    else:
        matrix, n_ranked = _spearman(frames)
        if n_ranked < len(frames.rows):
            message = f"The ranks are those of a seeded sample of {n_ranked:,} rows."
            warnings.append(notice("sampled", message))
    if undefined := [name for name, row in zip(names, matrix, strict=True) if np.isnan(row).any()]:
        constant = [name for name, r in zip(names, matrix.diagonal(), strict=True) if np.isnan(r)]
        message = (
            f"Some pairs with {quote_all(constant or undefined)} do not vary, so have no value."
        )
        warnings.append(notice("undefined_statistic", message))
    return {
        "method": method,
        "columns": list(names),
        "matrix": matrix.tolist(),
        "high_pairs": described_pairs(high_pairs(matrix, names)),
        "warnings": warnings,
    }


def _pair_sums(piece: Chunk) -> PairSums:
    return PairSums.of(piece.frame.numbers)


def _spearman(frames: FrameScan) -> tuple[Floats, int]:
    import pandas as pd  # Slow to import, and needed only here.

    width = len(frames.names)
    has_gaps = any(column.n_missing for column in frames.layout.columns)
    # With gaps, each pair of columns is ranked afresh.
    size = min(RANKED_CELLS // width, RERANKED_CELLS // width**2 if has_gaps else RANKED_CELLS)
    table = pd.DataFrame(sample(frames, max(size, 3_000 if width <= 200 else 200)).T)
    if has_gaps:
        return table.corr("spearman").to_numpy(), len(table)
    return PairSums.of(table.rank().to_numpy().T).correlation(), len(table)
