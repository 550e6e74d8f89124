"""Summary statistics of each column, one column in memory at a time."""

from typing import Any, cast

import numpy as np

from app.arrays import Floats, quantiles
from app.cancellation import raise_if_cancelled
from app.data.names import quote
from app.data.scanning.table import Table
from app.data.schema import Column
from app.errors import Notice, notice
from app.formula.levels import get_label_formatter
from app.jsontext import Number
from app.schemas.datasets import ColumnProfile, Profile

MAX_LEVELS = 100
CHUNK = 1 << 16
STATISTICS = [name for name, kind in ColumnProfile.__annotations__.items() if kind == Number]


def profile(dataset: Table) -> Profile:
    warnings: list[Notice] = []
    columns = [_profile(dataset, column, warnings) for column in dataset.columns.values()]
    return {"n_rows": dataset.file.n_rows, "columns": columns, "warnings": warnings}


def _profile(dataset: Table, column: Column, warnings: list[Notice]) -> ColumnProfile:
    count = dataset.file.n_rows - column.n_missing
    body: dict[str, Any] = {"name": column.name, "type": column.type, "count": count}
    body |= {"n_missing": column.n_missing, "n_levels": None, "levels": None}
    body |= dict.fromkeys(STATISTICS)
    if column.type in ("number", "datetime", "boolean"):
        values = dataset.file.read_numbers(column)
        values.sort()  # Missing values go to the end.
        values = values[np.searchsorted(values, -np.inf, "right") : np.searchsorted(values, np.inf)]
        body |= _statistics(values)
        if len(values) < count:
            message = f"The statistics of {quote(column.name)} leave out its infinite values."
            warnings.append(notice("non_finite", message, column=column.name))
        if not np.isfinite(body["kurtosis"]):
            message = f"{quote(column.name)} varies too little to have every statistic."
            warnings.append(notice("undefined_statistic", message, column=column.name))
    if column.role == "identifier":
        body["n_levels"] = count
    elif column.type not in ("number", "datetime"):
        body["n_levels"], body["levels"] = count_levels(dataset, column, MAX_LEVELS)
    return cast(ColumnProfile, body)


def count_levels(dataset: Table, column: Column, most: int) -> tuple[int, dict[str, int]]:
    """Return the number of levels, and the counts of the commonest."""
    raise_if_cancelled()
    counts, values = dataset.file.count_levels(column.name)
    counts = counts[1:]
    top = np.argsort(-counts, kind="stable")[:most]
    labels = values.take(top).to_pylist()
    labels = list(map(get_label_formatter(column), labels)) if column.type == "boolean" else labels
    found = zip(labels, counts[top].tolist(), strict=True)
    return int(np.count_nonzero(counts)), {label: count for label, count in found if count}


def _statistics(ordered: Floats) -> dict[str, float]:
    """As pandas has them: divisor n − 1, adjusted skewness and excess kurtosis, R's quartiles."""
    n = len(ordered)
    if not n:
        return dict.fromkeys(STATISTICS, np.nan)
    with np.errstate(all="ignore"):
        quartiles = quantiles(ordered, 0, 0.25, 0.5, 0.75, 1)
        mean, span = ordered.mean().clip(ordered[0], ordered[-1]), ordered[-1] - ordered[0] or 1
        sums = np.zeros(3)
        for start in range(0, n, CHUNK):
            deviations = (ordered[start : start + CHUNK] - mean) / span
            squares = deviations * deviations
            sums += squares.sum(), squares @ deviations, squares @ squares
        m2, m3, m4 = sums / n
        std = np.sqrt(sums[0] / (n - 1)) * span
        skewness = m3 / m2**1.5 * np.sqrt(n * (n - 1)) / (n - 2) if n > 2 else np.nan
        excess = (n + 1) * (m4 / m2**2 - 3) + 6
        kurtosis = excess * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else np.nan
        found = [mean, std, std * std, *quartiles, skewness, kurtosis]
    return dict(zip(STATISTICS, map(float, found), strict=True))
